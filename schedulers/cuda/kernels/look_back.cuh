// How a tile learns the fold of what comes before it, while those tiles are still at work.
//
// Tiles form groups of 32. Within a group, totals are combined by a fixed tree; across groups,
// strictly from left to right. So the order of association never depends on timing, and floats
// repeat bit for bit.
#pragma once
#include "warp.cuh"

// OPEN: the state is the fold of a whole tile or group, which has no head.
// CLOSED: it is the fold from the last head on, so nothing earlier is needed.
enum Tag : u32 { UNSET, OPEN, CLOSED };

// A *state* is a row that a tile publishes, with a tag. Each word carries the tag, so no fence is
// needed: a state is complete when its tags agree. For wide rows, word k of all the states is
// stored together, in a *plane*, so that a warp reads 32 states in few requests.
struct State {
    volatile u64* first;
    i64 plane;  // the distance from one word of a state to the next
    int step = 1;  // the distance from one state to the next

    INLINE State operator[](i64 later) const { return {first + later * step, plane, step}; }

    INLINE void write(const Row& row, Tag tag) const {
        const Words given = words_of(row);
#pragma unroll
        for (int k = 0; k < WORDS; ++k) first[k * plane] = u64(tag) << 32 | given.at[k];
    }

    // Called by a whole warp, in which every lane has the same row.
    INLINE void publish(const Row& row, Tag tag) const {
        if (lane() == 0) write(row, tag);
    }

    INLINE Tag read(Row& row) const {
        Words found;
        u32 all = ~0u;
#pragma unroll
        for (int k = 0; k < WORDS; ++k) {
            const u64 word = first[k * plane];
            found.at[k] = u32(word);
            all &= word >> 32;
        }
        row = bit_cast<Row>(found);
        return Tag(all);
    }
};

// Each lane in `wanted` polls one state, until the last CLOSED state and all after it are set.
// Returns the lane of that state, or -1 if `must_close` is false and none is CLOSED.
INLINE int await_states(Folder& folder, State mine, u32 wanted, bool must_close, Row& row) {
    for (u32 spins = 1; folder.ok; ++spins) {
        const Tag tag = wanted >> lane() & 1 ? mine.read(row) : UNSET;
        const int last_closed = highest(__ballot_sync(ALL_LANES, tag == CLOSED));
        const int last_unset = highest(__ballot_sync(ALL_LANES, tag == UNSET) & wanted);
        if (last_closed > last_unset || (last_unset < 0 && !must_close)) return last_closed;
        // A tile that has failed publishes nothing.
        if (spins % 16 == 0) folder.ok = !__any_sync(ALL_LANES, folder.program.launch.has_ended());
    }
    return 31;
}

struct LookBack {
    State tiles, groups;  // the first state of each table

    // Run by one whole warp. Publishes the tile's total, and returns the carry if it is wanted.
    INLINE Row exchange(Folder& folder, i64 tile, const Row& total, bool closed, bool wants_carry, i64 near) {
        const i64 group = tile / 32;
        const int member = tile % 32;
        const bool completes_group = member == 31 && !closed;
        if (!folder.ok) return total;
        if (member < 31) tiles[tile].publish(total, closed ? CLOSED : OPEN);
        else if (closed) groups[group].publish(total, CLOSED);
        if (!wants_carry && !completes_group) return total;

        // The earlier tiles of this group.
        Row inner = {}, group_total = total;
        if (member > 0) {
            const State mine = tiles[group * 32 + lane()];
            const int last_closed = await_states(folder, mine, lanes_below(member), false, inner);
            const u32 apart = ~lanes_below(member) | (last_closed < 0 ? 0 : ALL_LANES >> (31 - last_closed));
            inner = from_lane(scan_lanes(folder, inner, apart, near), member - 1);
            if (completes_group) {
                group_total = folder.combine(inner, total, near);
                if (folder.ok) groups[group].publish(group_total, last_closed < 0 ? OPEN : CLOSED);
            }
            if (last_closed >= 0) return inner;
        }

        // The earlier groups.
        Row theirs = {};
        const u32 existing = group >= 32 ? ALL_LANES : ~lanes_below(32 - int(group));
        const int last_closed = await_states(folder, groups[group - 32 + lane()], existing, true, theirs);
        Row outer = from_lane(theirs, last_closed);
#pragma unroll 1
        for (int next = last_closed + 1; next < 32; ++next)
            outer = folder.combine(outer, from_lane(theirs, next), near);
        if (completes_group) {
            group_total = folder.combine(outer, group_total, near);
            if (folder.ok) groups[group].publish(group_total, CLOSED);
        }
        return member > 0 ? folder.combine(outer, inner, near) : outer;
    }
};
