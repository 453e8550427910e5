// Questions about the memory of views, for a thread that works on several elements of them.
#pragma once
#include "arrays.h"

template <class T, int Count> INLINE bool is_within(const char* at, const T (&storage)[Count]) {
    return u64(at) - u64(storage) < sizeof storage;
}

struct ByteRange { u64 begin, end; };

template <int Rank> INLINE ByteRange bytes_of(const Array<Rank>& array, i64 itemsize) {
    ByteRange range = {u64(array.data), u64(array.data) + itemsize};
    if constexpr (Rank > 0) {
        if (is_empty(array)) return {0, 0};
        for (int axis = 0; axis < Rank; ++axis)
            (array.strides[axis] < 0 ? range.begin : range.end) += (array.shape[axis] - 1) * array.strides[axis];
    }
    return range;
}

// Whether writing `target` in order could change an element of `source` before it is read.
// `is_in_step` means that `source` is read only at the position that is being written.
template <int Rank, int Other>
INLINE bool would_overwrite(const Array<Rank>& target, const Array<Other>& source, i64 target_itemsize,
                            i64 source_itemsize, bool is_in_step) {
    const ByteRange one = bytes_of(target, target_itemsize), other = bytes_of(source, source_itemsize);
    if (one.end <= other.begin || other.end <= one.begin) return false;
    if constexpr (Rank == Other) {
        bool is_alike = true;
        for (int axis = 0; axis < Rank; ++axis) is_alike &= target.strides[axis] == source.strides[axis];
        const i64 distance = source.data - target.data, stride = target.strides[Rank - 1];
        bool has_shape = is_in_step && is_alike;
        for (int axis = 0; axis < Rank; ++axis) has_shape &= target.shape[axis] == source.shape[axis];
        if (has_shape && !distance) return false;
        if (Rank == 1 && is_alike && stride) {
            // Each element is read before the writes reach it.
            if (has_shape && distance % stride == 0 && distance / stride > 0) return false;
            // The arrays may be interleaved without overlapping, like two columns of a matrix.
            const i64 offset = np::remainder(distance, np::absolute(stride));
            return offset < target_itemsize || offset + source_itemsize > np::absolute(stride);
        }
    }
    return true;
}

// Whether one stride leads from each element to the next in C order. `spacing_of` gives it.
template <int Rank> INLINE bool is_evenly_spaced(const Array<Rank>& array) {
    i64 expected = 0;
    bool has_begun = false, is_even = true;
    for (int axis = Rank - 1; axis >= 0; --axis) {
        if (array.shape[axis] == 1) continue;
        is_even &= !has_begun || array.strides[axis] == expected;
        expected = array.strides[axis] * array.shape[axis];
        has_begun = true;
    }
    return is_even || is_empty(array);
}

template <int Rank> INLINE i64 spacing_of(const Array<Rank>& array) {
    i64 spacing = array.strides[Rank - 1];
    for (int axis = 0; axis < Rank; ++axis)
        if (array.shape[axis] != 1) spacing = array.strides[axis];
    return spacing;
}
