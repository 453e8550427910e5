// Additions to a private copy of an array. `_tallies.py` finds the arrays that can have one.
#pragma once
#include "arrays.h"

// Only a CPU thread's private copy needs no atomic addition. On a GPU, a block shares the copy.
template <class T> INLINE T tally(char* at, T amount, bool is_private) {
    if (ON_DEVICE || !is_private) return atomic_add<T>(at, amount);
    store<T>(at, np::add(load<T>(at), amount));
    return T();
}

// Adds every `step`-th element of a copy to the contiguous array that it stands for.
template <class T, int Rank> INLINE void add_tallies(const Array<Rank>& array, const char* copy, i64 first, i64 step) {
    i64 size = 1;
    for (i64 extent : array.shape) size *= extent;
    for (i64 k = first; k < size; k += step)
        if (const T amount = load<T>(copy + k * sizeof(T)); amount != 0) atomic_add<T>(array.data + k * sizeof(T), amount);
}
