// How a tile learns the fold of the tiles above it, for one line, while those are still at work.
//
// The states form a Fenwick tree: the n-th, from 1, is the fold of the tiles (n & (n - 1), n].
// So no chain of waits is long, and the order of association never depends on timing.
#pragma once
#include "look_back.cuh"

struct Tree {
    Folder& folder;
    State states;  // this line's first state
    i64 lines;
    i64 next;  // the tiles before this one are not yet in `carry`
    Row carry = {};
    bool has_carry = false, closed = false;

    // Folds earlier tiles into `carry`, going back as far as tile `stop` or the nearest head.
    INLINE void gather_from(i64 stop) {
        constexpr int AHEAD = WORDS == 1 ? 4 : WORDS == 2 ? 2 : 1;  // states that are read at once
#pragma unroll 1
        for (u32 spins = 1; next > stop && !closed && folder.ok; ++spins) {
            Row rows[AHEAD];
            Tag tags[AHEAD];
            i64 node = next;
#pragma unroll
            for (int k = 0; k < AHEAD; ++k, node &= node - 1)
                tags[k] = node > stop ? states[(node - 1) * lines].read(rows[k]) : UNSET;
#pragma unroll
            for (int k = 0; k < AHEAD; ++k) {
                if (tags[k] == UNSET || closed) break;
                carry = has_carry ? folder.combine(rows[k], carry, 0) : rows[k];
                has_carry = true;
                closed = tags[k] == CLOSED;
                next &= next - 1;
            }
            // A tile that has failed publishes nothing.
            if (spins % 16 == 0 && folder.program.launch.has_ended()) folder.ok = false;
        }
    }

    INLINE void publish(i64 tile, Row total, bool has_head) {
        if (!has_head) {
            gather_from((tile + 1) & tile);
            if (has_carry) total = folder.combine(carry, total, 0);
        }
        if (folder.ok) states[tile * lines].write(total, has_head || closed ? CLOSED : OPEN);
    }
};
