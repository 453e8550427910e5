// Rows within one warp: moving them between lanes, and a segmented scan across the lanes.
#pragma once
#include "segments.h"

constexpr u32 ALL_LANES = ~0u;
constexpr int WORDS = (sizeof(Row) + 3) / 4;

struct Words { u32 at[WORDS]; };

INLINE int lane() { return threadIdx.x % 32; }
INLINE u32 lanes_below(int lane) { return (1u << lane) - 1; }
INLINE int highest(u32 lanes) { return 31 - __clz(lanes); }

INLINE Words words_of(const Row& row) {
    Words words = {};
    memcpy(&words, &row, sizeof row);
    return words;
}

// Rows in shared memory. Word k of all rows is stored together, in a *plane*, so that neighbouring
// slots lie in different banks.
template <int Slots> struct Planes {
    u32 planes[WORDS][Slots];

    INLINE Row get(int slot) const {
        Words words;
#pragma unroll
        for (int k = 0; k < WORDS; ++k) words.at[k] = planes[k][slot];
        return bit_cast<Row>(words);
    }

    INLINE void set(int slot, const Row& row) {
        const Words words = words_of(row);
#pragma unroll
        for (int k = 0; k < WORDS; ++k) planes[k][slot] = words.at[k];
    }
};

INLINE Row from_lane(const Row& row, int source) {
    Words words = words_of(row);
#pragma unroll
    for (u32& word : words.at) word = __shfl_sync(ALL_LANES, word, source);
    return bit_cast<Row>(words);
}

// A failure in one lane stops them all before they exchange rows.
INLINE void agree(Folder& folder) {
    if constexpr (Program::may_fail) folder.ok = __all_sync(ALL_LANES, folder.ok);
}

// A barrier that also tells every thread whether none has failed.
INLINE bool all_ok(Folder& folder) {
    if constexpr (Program::may_fail) return folder.ok = __syncthreads_and(folder.ok);
    __syncthreads();
    return true;
}

// A segmented scan across the warp. `closed` has a bit for each lane that holds a head. Each lane
// gets the fold from the nearest such lane at or below it, up to itself.
template <int Lanes = 32> INLINE Row scan_lanes(Folder& folder, Row row, u32 closed, i64 near) {
    const int reach = lane() - highest(closed << (31 - lane()) >> (31 - lane()) | 1);
#pragma unroll(WORDS <= 4 ? 5 : 1)
    for (int distance = 1; distance < Lanes; distance *= 2) {
        agree(folder);
        const Row left = from_lane(row, lane() - distance);
        if (distance <= reach) row = folder.combine(left, row, near);
    }
    agree(folder);
    return row;
}
