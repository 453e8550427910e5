// Scans and reductions in one pass, balanced by elements: each block takes an equal run of
// positions, however the segments fall. THREADS, ITEMS, LOADS and BLOCKS come from
// `plan/families/_fold.py`. `segments.h` defines the terms.
#pragma once
#include "look_back.cuh"
#include "prepare.cuh"
#include "tile.cuh"

struct Scratch {
    i64 blocks;
    // The tiles for each block. It is above 1 only if gathered segments overlap, which the host
    // cannot foresee.
    i64 tiles_each;
    i64* first_boundaries;
    LookBack look_back;

    INLINE i64 states() const { return blocks + ceil_div(blocks, 32); }

    INLINE Scratch(const Launch& launch, const Layout& layout) {
        blocks = greatest(1LL, ceil_div(launch.size, TILE));
        tiles_each = Program::gathered ? greatest(1LL, ceil_div(layout.positions, blocks * TILE)) : 1;
        first_boundaries = (i64*)scratch_of(layout.program);
        u64* const words = (u64*)(first_boundaries + blocks + 1);
        look_back.tiles = WORDS > 2 ? State{words, states()} : State{words, 1, WORDS};
        look_back.groups = look_back.tiles[blocks];
    }
};

#if WANTED(prepare)
// Checks the segments, finds each block's first one, and clears the states.
extern "C" __global__ void __launch_bounds__(256) prepare(const __grid_constant__ Program program) {
    if (__syncthreads_or(program.launch.is_skipped())) return;
    const Layout layout(program);
    const Scratch scratch(program.launch, layout);

    u64* states = (u64*)scratch.look_back.tiles.first;
    const i64 words = scratch.states() * WORDS;
    for (i64 k = grid_thread(); k < words; k += grid_threads()) states[k] = UNSET;
    if constexpr (Program::counted) {
        for (i64 block = grid_thread(); block <= scratch.blocks; block += grid_threads()) {
            const i64 begin = least(block * scratch.tiles_each * TILE, layout.positions);
            scratch.first_boundaries[block] = layout.first_boundary_from(begin, 0, layout.count);
        }
    }
    prepare_segments(program, layout);
}
#endif

struct Block {
    Shared& shared;
    Folder& folder;
    const Layout& layout;
    Scratch scratch;

    INLINE Tile tile(i64 number) const {
        const i64 begin = (blockIdx.x * scratch.tiles_each + number) * TILE;
        Tile tile{shared, folder, layout, begin, int(least(layout.positions - begin, i64(TILE)))};
        if constexpr (Program::counted) {
            i64 first = scratch.first_boundaries[blockIdx.x], last = scratch.first_boundaries[blockIdx.x + 1];
            if (scratch.tiles_each > 1) {
                first = layout.first_boundary_from(begin, first, last);
                last = layout.first_boundary_from(begin + tile.size, first, last);
            }
            tile.first_boundary = first;
            tile.last_boundary = last;
        }
        return tile;
    }

    INLINE bool gather(Tile& tile) {
        if (Program::gathered) __syncthreads();  // Wait until no thread reads the previous tile.
        for (int k = threadIdx.x; k < TILE / 32; k += THREADS) shared.heads[k] = 0;
        if (!__syncthreads_and(!folder.program.launch.is_skipped() && folder.ok)) return false;
        tile.load();
        if (!all_ok(folder)) return false;
        tile.gather();
        return all_ok(folder);
    }

    INLINE void run() {
        const i64 first = blockIdx.x * scratch.tiles_each * TILE;
        const i64 tiles = least(scratch.tiles_each, ceil_div(layout.positions - first, TILE));
        // With several tiles, a first pass finds the total that later blocks are waiting for.
        const bool has_first_pass = Program::gathered && tiles > 1;
        Row carry = {};  // These are kept by warp 0.
        bool closed = false, starts_with_head = false;

        for (i64 turn = has_first_pass ? -tiles : 0; turn < (Program::gathered ? tiles : 1); ++turn) {
            Tile tile = this->tile(turn < 0 ? turn + tiles : turn);
            if (tile.size <= 0 || !gather(tile)) return;
            const bool writes = turn >= 0 && (!Program::reduces || tile.ends_a_segment());

            if (warp() == 0) {
                u32 closed_warps;
                const Row warps_total = tile.scan_warps(closed_warps);
                Row total = from_lane(warps_total, WARPS - 1);
                const bool is_first = tile.begin == first;
                if (is_first) starts_with_head = tile.starts_with_head();
                closed |= closed_warps != 0;
                if (turn < 0) carry = total = is_first || closed_warps ? total : folder.combine(carry, total, tile.near(0));
                if (turn == (has_first_pass ? -1 : 0)) {
                    const bool wants_carry = !starts_with_head && (writes || has_first_pass);
                    carry = scratch.look_back.exchange(folder, blockIdx.x, total, closed, wants_carry, tile.near(0));
                }
                if (writes) tile.share_carry(carry, warps_total, closed_warps);
                if (has_first_pass && turn >= 0) carry = closed_warps ? total : folder.combine(carry, total, tile.near(0));
            }
            if (!writes) continue;
            if (!__syncthreads_and(folder.ok)) return;

            tile.scan();
            if constexpr (Program::reduces) {
                if (!all_ok(folder)) return;
                tile.store_totals();
            } else {
                __syncwarp();
                agree(folder);
                tile.store_rows();
            }
        }
    }
};

#if WANTED(fold)
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) fold(const __grid_constant__ Program program) {
    __shared__ Shared shared;
    // Gathered segments are searched right away, so first make sure that they passed their checks.
    if (Program::gathered && __syncthreads_or(program.launch.is_skipped())) return;
    const Layout layout(program);
    Folder folder{program};
    Block{shared, folder, layout, Scratch(program.launch, layout)}.run();
    folder.report();
}
#endif
