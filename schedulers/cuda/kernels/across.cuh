// A fold along an axis, in one pass, where lines lie side by side. A thread keeps a *strip* of one
// line's positions in its registers, and its neighbours take the neighbouring lines. A block's tile
// is `launch.width` lines wide. STRIP and ACROSS_BLOCKS come from `plan/families/_across.py`.
#pragma once
#include "fold.cuh"
#include "tree.cuh"

// What all lines share of a strip, where segments are counted.
struct Strip {
    i64 before;  // the segment of the position before it
    u32 heads;
};
constexpr bool HAS_STRIPS = Program::counted && !Program::is_whole;

struct Tiling {
    u32 width, strips;  // of a tile
    i64 lines, tiles;   // down a line
    State* states;
    Strip* table;

    INLINE Tiling(const Program& program) : width(program.launch.width), strips(THREADS / width), lines(program.lines()) {
        tiles = ceil_div(program.rows(), i64(strips * STRIP));
        states = (State*)scratch_of(program);
        table = (Strip*)(states + (tiles - 1) * lines);
    }
};

#if WANTED(prepare_across)
// The offsets are not checked yet. Whatever they are, this ends and stays in bounds.
INLINE Strip strip_from(const Layout& layout, i64 begin) {
    i64 k = layout.first_boundary_from(least(begin, layout.positions), 0, layout.count);
    Strip strip{k - 1, 0};
    for (int found = 0; found < STRIP && k < layout.count; ++found) {
        const i64 head = layout.boundary(k++);
        if (head < begin || head >= least(begin + STRIP, layout.positions)) break;
        strip.heads |= 1u << (head - begin);
        if (layout.boundary(k) == head) k = layout.first_boundary_from(head + 1, k, layout.count);
    }
    return strip;
}

extern "C" __global__ void __launch_bounds__(256) prepare_across(const __grid_constant__ Program program) {
    if (__syncthreads_or(program.launch.is_skipped())) return;
    const Tiling tiling(program);
    for (i64 k = grid_thread(); k < (tiling.tiles - 1) * tiling.lines * WORDS; k += grid_threads()) ((u64*)tiling.states)[k] = UNSET;
    if constexpr (HAS_STRIPS) {
        const Program line = program.on_line(0, 0);
        const Layout layout(line);
        for (i64 k = grid_thread(); k <= ceil_div(layout.positions, STRIP); k += grid_threads())
            tiling.table[k] = strip_from(layout, k * STRIP);
    }
    prepare_segments(program, Layout(program));
}
#endif

#if WANTED(across)
struct Exchange {
    u32 planes[WORDS][THREADS];
    bool closed[THREADS];
    bool ends[THREADS];  // whether a segment ends with the strip

    INLINE Row get(int thread) const {
        Words words;
#pragma unroll
        for (int k = 0; k < WORDS; ++k) words.at[k] = planes[k][thread];
        return bit_cast<Row>(words);
    }

    INLINE void set(int thread, const Row& row) {
        const Words words = words_of(row);
#pragma unroll
        for (int k = 0; k < WORDS; ++k) planes[k][thread] = words.at[k];
    }
};

struct Thread {
    Folder& folder;
    const Layout& layout;
    i64 begin;
    int size;
    u32 heads = 0, ends = 0;
    i64 before = -1, last = 0;  // segments, as `segment_among` takes them
    Program::Inputs inputs[STRIP];
    Row totals[STRIP];  // from the strip's start, or from its last head
    Row total = {}, lead = {};  // the last of those, and the last before the first head

    INLINE i64 row(int j) const { return layout.forwards(begin) + STEP * j; }
    INLINE bool is_in_lead(int j) const { return !(heads << (31 - j)); }
    INLINE i64 segment(int j) const { return HAS_STRIPS ? layout.segment_among(begin, heads, before, last, j) : 0; }
    INLINE Row initial(int j) { return folder.initial(Program::init_varies ? layout.origin(begin + j, segment(j)) : 0); }

    INLINE void load(const Strip* strip) {
        bool ends_last = begin + size == layout.positions;
#pragma unroll
        for (int j = 0; j < STRIP; ++j) {
            if (j >= size) continue;
            inputs[j] = folder.program.fetch(row(j));
            if constexpr (!Program::counted) heads |= u32(layout.is_head(begin + j)) << j;
        }
        if (!size) return;
        if constexpr (Program::is_whole) heads = !begin;
        if constexpr (HAS_STRIPS) {
            heads = strip[0].heads, before = strip[0].before, last = strip[1].before;
            ends_last |= strip[1].heads & 1;
        }
        ends = heads >> 1 | u32(ends_last) << (size - 1);
    }

    INLINE void gather() {
#pragma unroll
        for (int j = 0; j < STRIP; ++j) {
            if (j >= size) continue;
            const Row item = folder.read(row(j), inputs[j]);
            if (heads >> j & 1) total = Program::has_init ? folder.combine(initial(j), item, row(j)) : item;
            else total = j ? folder.combine(total, item, row(j)) : item;
            if constexpr (!Program::reduces) totals[j] = total;
            else if (is_in_lead(j)) lead = total;
            else if (ends >> j & 1) folder.write(segment(j), total);
        }
    }

    INLINE void finish(const Row& carry) {
        if constexpr (Program::reduces) {
            if (ends && !(heads & 1)) folder.write(HAS_STRIPS ? before : 0, folder.combine(carry, lead, row(0)));
        } else {
            Row previous = carry;
#pragma unroll
            for (int j = 0; j < STRIP; ++j) {
                if (j >= size) continue;
                const Row result = is_in_lead(j) ? folder.combine(carry, totals[j], row(j)) : totals[j];
                if (Program::exclusive && heads >> j & 1) previous = initial(j);
                folder.write(row(j), inputs[j], Program::exclusive ? previous : result);
                previous = result;
            }
        }
    }
};

INLINE void fold_tile(Exchange& exchange, Folder& folder, const Tiling& tiling, i64 tile, i64 line, u32 strip) {
    const Layout layout(folder.program);
    const i64 number = tile * tiling.strips + strip, begin = number * STRIP;
    const bool is_used = strip < tiling.strips && line < tiling.lines;
    const bool is_spare = tile * tiling.strips * STRIP >= layout.positions;
    if (__syncthreads_or(is_spare || folder.program.launch.is_skipped())) return;
    Thread thread{folder, layout, begin, is_used ? int(greatest(0LL, least(layout.positions - begin, i64(STRIP)))) : 0};
    thread.load(tiling.table + number);
    thread.gather();

    // Each strip gets the fold from the tile's top, or from the last head, to its own end.
    const int me = threadIdx.x, width = tiling.width;
    Row total = thread.total;
    bool closed = thread.heads || !thread.size;
    for (u32 distance = 1;; distance *= 2) {
        exchange.set(me, total);
        exchange.closed[me] = closed;
        if constexpr (Program::reduces) exchange.ends[me] = thread.ends;
        if (!all_ok(folder)) return;
        if (distance >= tiling.strips) break;
        if (!closed && strip >= distance) {
            total = folder.combine(exchange.get(me - distance * width), total, thread.row(0));
            closed = exchange.closed[me - distance * width];
        }
        __syncthreads();
    }

    const bool needs_carry = thread.size && !(thread.heads & 1);
    const bool is_closed_above = needs_carry && strip && exchange.closed[me - width];
    Row carry = needs_carry && strip ? exchange.get(me - width) : Row{};
    if (tiling.tiles > 1) {
        // The top strip speaks for its line, and leaves the carry in the place of the bottom one.
        const int bottom = me % width + (tiling.strips - 1) * width;
        if (!strip && thread.size) {
            Tree tree{folder, tiling.states + line, tiling.lines, tile};
            const bool has_head = exchange.closed[bottom];
            if (tile + 1 < tiling.tiles) tree.publish(tile, exchange.get(bottom), has_head, thread.row(0));
            if (needs_carry && (!Program::reduces || has_head || exchange.ends[bottom])) tree.gather_from(0, thread.row(0));
            exchange.set(bottom, tree.carry);
        }
        if (!__syncthreads_and(folder.ok)) return;
        if (needs_carry && !is_closed_above && (!Program::reduces || thread.ends))
            carry = strip ? folder.combine(exchange.get(bottom), carry, thread.row(0)) : exchange.get(bottom);
    }
    thread.finish(carry);
}

extern "C" __global__ void __launch_bounds__(THREADS, ACROSS_BLOCKS) across(const __grid_constant__ Program program) {
    __shared__ Exchange exchange;
    const Tiling tiling(program);
    const u32 across = ceil_div(tiling.lines, i64(tiling.width));
    const i64 line = i64(blockIdx.x % across) * tiling.width + threadIdx.x % tiling.width;
    const Program on_line = program.on_line(least(line, tiling.lines - 1), 0);
    Folder folder{on_line};
    fold_tile(exchange, folder, tiling, blockIdx.x / across, line, threadIdx.x / tiling.width);
    folder.report();
}
#endif
