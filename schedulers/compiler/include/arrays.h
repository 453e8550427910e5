// Strided arrays: addressing, loads, stores and atomic updates.
#pragma once
#include "ufuncs.h"

// Strides are in bytes. The element's type is named at each load and store. If `Address` is an
// integer, each element's value is its address, so a range of integers needs no memory.
template <int Rank, class Address = char*> struct Array {
    Address data;
    i64 shape[Rank];
    i64 strides[Rank];
};
template <class Address> struct Array<0, Address> { Address data; };

template <class T> INLINE T load(const char* at) {
    if constexpr (is_bool<T>) return *at != 0;
    else return *(const T*)at;
}
template <class T> INLINE void store(char* at, T value) { *(T*)at = value; }

// A store that is held back until `commit`, which makes it only if `is_due`.
template <class T> struct Held {
    bool is_due;
    char* at;
    T value;

    INLINE void commit() const {
        if (is_due) store(at, value);
    }
};

template <class T> INLINE T load_unaligned(const char* at) {
    T value;
    memcpy(&value, at, sizeof value);
    return value;
}
template <class T> INLINE void store_unaligned(char* at, T value) { memcpy(at, &value, sizeof value); }

// An unsigned index too large for an i64 must stay out of range, not turn negative.
INLINE i64 saturated(u64 index) { return i64(least(index, ~0ull >> 1)); }
#ifdef __CUDACC__
INLINE i64 from_end(i64 index, i64 extent) { return index < 0 ? index + extent : index; }
INLINE bool outside(i64 index, i64 extent) { return u64(index) >= u64(extent); }
#else
// Both functions make the same test, so a non-negative index in bounds costs only one comparison.
INLINE bool outside(i64 index, i64 extent) { return __builtin_expect(u64(index) >= u64(extent), false); }
INLINE i64 from_end(i64 index, i64 extent) { return outside(index, extent) && index < 0 ? index + extent : index; }
#endif

INLINE i64 range_length(i64 start, i64 stop, i64 step) {
    if (step > 0) return start < stop ? saturated((u64(stop) - start - 1) / step + 1) : 0;
    return start > stop ? saturated((u64(start) - stop - 1) / (0 - u64(step)) + 1) : 0;
}

INLINE i64 slice_bound(i64 bound, i64 extent, i64 step) {
    const i64 lowest = step < 0 ? -1 : 0;
    return greatest(lowest, least(from_end(bound, extent), extent + lowest));
}

// The address of the element at these positions, which are in bounds.
template <class T, int Rank, class... Positions>
INLINE char* element_at(const Array<Rank>& array, [[maybe_unused]] bool is_packed, Positions... positions) {
    const i64 at[Rank] = {i64(positions)...};
#ifdef __CUDACC__
    // Use PTX, because the compiler would widen plain 32-bit arithmetic to 64 bits again.
    if (is_packed) {
        u32 row = at[0];
        for (int axis = 1; axis < Rank; ++axis)
            asm("mad.lo.u32 %0, %0, %1, %2;" : "+r"(row) : "r"(u32(array.shape[axis])), "r"(u32(at[axis])));
        return (char*)((T*)array.data + row);
    }
#endif
    char* found = array.data;
    for (int axis = 0; axis < Rank; ++axis) found += at[axis] * array.strides[axis];
    return found;
}

// The address of element number `row`, counting all elements in C order.
template <int Rank, class Address> INLINE Address row_of(const Array<Rank, Address>& array, i64 row) {
    if constexpr (Rank == 0) {
        return array.data;
    } else {
        bool evenly_spaced = true;
        for (int axis = 1; axis < Rank; ++axis)
            evenly_spaced &= array.strides[axis - 1] == array.strides[axis] * array.shape[axis];
        if (evenly_spaced) return array.data + row * array.strides[Rank - 1];
        Address at = array.data;
        for (int axis = Rank - 1; axis > 0; --axis) {
            at += u64(row) % array.shape[axis] * array.strides[axis];
            row = u64(row) / array.shape[axis];
        }
        return at + row * array.strides[0];
    }
}

// `array`, broadcast against `other` as NumPy would.
template <int Rank, int Other, class Address, class Any>
INLINE auto broadcast(const Array<Rank, Address>& array, const Array<Other, Any>& other) {
    constexpr int rank = Rank > Other ? Rank : Other;
    Array<rank, Address> wide{array.data};
    for (int axis = 0; axis < rank; ++axis) {
        const int mine = axis - (rank - Rank), theirs = axis - (rank - Other);
        if (mine >= 0 && array.shape[mine] != 1) {
            wide.shape[axis] = array.shape[mine];
            wide.strides[axis] = array.strides[mine];
        } else {
            wide.shape[axis] = theirs >= 0 ? other.shape[theirs] : 1;
        }
    }
    return wide;
}

// Recomputes an array's shape and strides, so that the C++ compiler can see that it is contiguous.
// The array must be in C order, with the shape of `like` and a size that fits in 32 bits.
template <class T, int Rank> INLINE void pack(Array<Rank>& array, const Array<Rank>& like) {
    i64 stride = sizeof(T);
    for (int axis = Rank - 1; axis >= 0; --axis) {
        array.shape[axis] = u32(like.shape[axis]);
        array.strides[axis] = stride;
        stride *= array.shape[axis];
    }
}

template <int Rank> INLINE bool is_empty(const Array<Rank>& array) {
    for (i64 extent : array.shape)
        if (!extent) return true;
    return false;
}

INLINE void prefetch(const Array<1>& array, i64 index) {
#ifdef __CUDACC__
    if (index < array.shape[0]) asm volatile("prefetch.global.L2 [%0];" ::"l"(row_of(array, index)));
#endif
}

// Atomically replaces the element with `change(element)`, and returns the old value.
template <class T, class Change> INLINE T atomic_update(char* at, Change change) {
#ifdef __CUDACC__
    // The GPU swaps whole words, so a narrower element is replaced within its word.
    using Word = Wrapping<T>;
    Word* word = (Word*)(u64(at) / sizeof(Word) * sizeof(Word));
    const int shift = 8 * (u64(at) % sizeof(Word));
    for (Word seen = *(volatile Word*)word;;) {
        const Bits<T> old = Bits<T>(seen >> shift);
        const Word flipped = Word(old ^ bit_cast<Bits<T>>(change(bit_cast<T>(old)))) << shift;
        if (!flipped) return bit_cast<T>(old);
        const Word found = atomicCAS(word, seen, seen ^ flipped);
        if (found == seen) return bit_cast<T>(old);
        seen = found;
    }
#else
    Bits<T>* word = (Bits<T>*)at;
    Bits<T> seen = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(word, &seen, bit_cast<Bits<T>>(change(bit_cast<T>(seen))),
                                        true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {}
    return bit_cast<T>(seen);
#endif
}

template <class T> INLINE auto computable(T x) {
    if constexpr (is_half<T>) return widened(x);
    else return x;
}

FUNCTION atomic_add(char* at, T value) {
#ifdef __CUDACC__
    // The instruction flushes subnormals to zero, which can change a sum only if `value` is tiny.
    if constexpr (is_same<T, f32>) {
        if (np::fabs(value) < 0x1p-100f) return atomic_update<T>(at, [=](T old) { return old + value; });
    }
    if constexpr (is_float<T>) return atomicAdd((T*)at, value);
    else if constexpr (sizeof(T) >= 4) return atomicAdd((Bits<T>*)at, Bits<T>(value));
    else
#else
    if constexpr (!is_float<T> && !is_half<T> && !is_bool<T>) return __atomic_fetch_add((T*)at, value, __ATOMIC_ACQ_REL);
    else
#endif
    return atomic_update<T>(at, [=](T old) { return cast<T>(np::add(computable(old), computable(value))); });
}

FUNCTION atomic_min(char* at, T value) {
#ifdef __CUDACC__
    if constexpr (sizeof(T) >= 4 && !is_float<T>) return atomicMin((T*)at, value);
    else
#endif
    return atomic_update<T>(at, [=](T old) { return cast<T>(np::minimum(computable(old), computable(value))); });
}

FUNCTION atomic_max(char* at, T value) {
#ifdef __CUDACC__
    if constexpr (sizeof(T) >= 4 && !is_float<T>) return atomicMax((T*)at, value);
    else
#endif
    return atomic_update<T>(at, [=](T old) { return cast<T>(np::maximum(computable(old), computable(value))); });
}
