// A line is the elements along an array's last axis. The positions on the other axes are computed
// once for each line, not for each element.
#pragma once
#include "arrays.h"

template <int Rank> struct Coordinates { i64 of[Rank]; };

// The coordinates of the first element of line number `line`, counting in C order.
template <int Rank, class Address> INLINE Coordinates<Rank> coordinates_of(const Array<Rank, Address>& extents, u64 line) {
    Coordinates<Rank> at = {};
    for (int axis = Rank - 2; axis > 0; --axis) {
        at.of[axis] = line % extents.shape[axis];
        line /= extents.shape[axis];
    }
    if (Rank > 1) at.of[0] = line;
    return at;
}

// The byte offset of the line at these coordinates, in an array that is broadcast to their shape.
template <int Rank, int Joint, class Address>
INLINE i64 offset_of(const Array<Rank, Address>& array, const Coordinates<Joint>& at) {
    i64 offset = 0;
    for (int axis = 0; axis < Rank - 1; ++axis)
        if (array.shape[axis] != 1) offset += at.of[axis + Joint - Rank] * array.strides[axis];
    return offset;
}

template <int Rank, class Address> INLINE i64 last_extent(const Array<Rank, Address>& array) { return array.shape[Rank - 1]; }
