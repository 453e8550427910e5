// Lines along the last axis. The other axes are worked out once for a line, not for each element.
#pragma once
#include "arrays.h"

template <int Rank> struct Coordinates { i64 of[Rank]; };

// Of the first element of the line that is `line`-th in C order.
template <int Rank, class Address> INLINE Coordinates<Rank> coordinates_of(const Array<Rank, Address>& extents, u64 line) {
    Coordinates<Rank> at = {};
    for (int axis = Rank - 2; axis > 0; --axis) {
        at.of[axis] = line % extents.shape[axis];
        line /= extents.shape[axis];
    }
    if (Rank > 1) at.of[0] = line;
    return at;
}

// In bytes, for an array that is broadcast to those coordinates.
template <int Rank, int Joint, class Address>
INLINE i64 offset_of(const Array<Rank, Address>& array, const Coordinates<Joint>& at) {
    i64 offset = 0;
    for (int axis = 0; axis < Rank - 1; ++axis)
        if (array.shape[axis] != 1) offset += at.of[axis + Joint - Rank] * array.strides[axis];
    return offset;
}

template <int Rank, class Address> INLINE i64 last_extent(const Array<Rank, Address>& array) { return array.shape[Rank - 1]; }
