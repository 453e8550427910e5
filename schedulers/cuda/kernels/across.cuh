// A fold along an axis, in one pass, where lines lie side by side. A thread keeps a *strip* of one
// line's positions in its registers, and its neighbours take the neighbouring lines.
// STRIP and ACROSS_BLOCKS come from `plan/families/_across.py`.
#pragma once
#include "fold.cuh"
#include "tree.cuh"

// What all lines share of a strip, where segments are counted.
struct Strip {
    i64 before;  // the segment of the position before it
    u32 heads;
};
constexpr bool HAS_STRIPS = Program::counted && !Program::is_whole;

INLINE State* states_of(const Program& program) { return (State*)scratch_of(program); }
INLINE i64 count_states(const Program& program) { return (program.launch.tiling.down - 1) * program.lines(); }
INLINE Strip* strips_of(const Program& program) { return (Strip*)(states_of(program) + count_states(program)); }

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
    for (i64 k = grid_thread(); k < count_states(program) * WORDS; k += grid_threads()) ((u64*)states_of(program))[k] = UNSET;
    if constexpr (HAS_STRIPS) {
        const Program line = program.on_line(0, 0);
        const Layout layout(line);
        for (i64 k = grid_thread(); k <= ceil_div(layout.positions, STRIP); k += grid_threads())
            strips_of(program)[k] = strip_from(layout, k * STRIP);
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

// `Whole` says that the strip has all its rows, as nearly every one has.
struct Thread {
    Folder& folder;
    const Layout& layout;
    i64 begin;
    int size;
    u32 heads = 0, ends = 0;
    i64 before = -1, last = 0;  // segments, as `segment_among` takes them
    Program::Inputs inputs[STRIP];
    Row totals[STRIP];          // from the strip's start, or from its last head
    Row total = {}, lead = {};  // the last of those, and the last before the first head

    INLINE bool is_in_lead(int j) const { return !(heads << (31 - j)); }
    INLINE i64 segment(int j) const { return HAS_STRIPS ? layout.segment_among(begin, heads, before, last, j) : 0; }
    INLINE Row initial(int j) { return folder.initial(Program::init_varies ? layout.origin(begin + j, segment(j)) : 0); }

    // Going on from this by steps costs less than working out each row's addresses.
    INLINE Program at_first_row() const { return folder.program.further(layout.forwards(begin)); }

    INLINE void find_segments(const Strip* strip) {
        bool ends_last = begin + size == layout.positions;
        if constexpr (Program::is_whole) heads = !begin;
        if constexpr (HAS_STRIPS) {
            heads = strip[0].heads, before = strip[0].before, last = strip[1].before;
            ends_last |= strip[1].heads & 1;
        }
        ends = heads >> 1 | u32(ends_last) << (size - 1);
    }

    template <bool Whole> INLINE void gather() {
        Program here = at_first_row();
#pragma unroll
        for (int j = 0; j < STRIP && (Whole || j < size); ++j, here = here.further(STEP)) {
            inputs[j] = here.fetch(0);
            if constexpr (!Program::counted)
                heads |= u32((!j && !begin) || (Program::reverse ? here.breaks(0, 1) : here.breaks(-1, 0))) << j;
        }
        here = at_first_row();
#pragma unroll
        for (int j = 0; j < STRIP && (Whole || j < size); ++j, here = here.further(STEP)) {
            Row item = {};
            if (folder.ok) folder.note(here.read(0, inputs[j], item, folder.fault), 0);
            if (heads >> j & 1) total = Program::has_init ? folder.combine(initial(j), item, 0) : item;
            else total = j ? folder.combine(total, item, 0) : item;
            if constexpr (!Program::reduces) {
                totals[j] = total;
            } else if (HAS_STRIPS && ends >> j & 1) {
                if (is_in_lead(j)) lead = total;
                else folder.write(segment(j), total);
            }
        }
    }

    template <bool Whole> INLINE void write_rows(const Row& carry) {
        Row previous = carry;
        Program here = at_first_row();
#pragma unroll
        for (int j = 0; j < STRIP && (Whole || j < size); ++j, here = here.further(STEP)) {
            const Row result = is_in_lead(j) ? folder.combine(carry, totals[j], 0) : totals[j];
            if (Program::exclusive && heads >> j & 1) previous = initial(j);
            if (folder.ok) folder.note(here.write(0, inputs[j], Program::exclusive ? previous : result, folder.fault), 0);
            previous = result;
        }
    }

    INLINE void finish(const Row& carry) {
        if constexpr (!Program::reduces) size == STRIP && folder.program.stores_all() ? write_rows<true>(carry) : write_rows<false>(carry);
        else if (Program::is_whole && ends) folder.write(0, heads ? total : folder.combine(carry, total, 0));
        else if (ends && !(heads & 1)) folder.write(before, folder.combine(carry, lead, 0));
    }
};

INLINE void fold_tile(Exchange& exchange, const Program& program, Folder& folder, u32 tile, i64 line, u32 strip) {
    const Tiling& tiling = program.launch.tiling;
    const Layout layout(folder.program);
    const i64 top = i64(tile) * tiling.strips, begin = (top + strip) * STRIP;
    if (__syncthreads_or(top * STRIP >= layout.positions || program.launch.is_skipped())) return;
    const bool is_used = strip < tiling.strips && line < program.lines() && begin < layout.positions;
    Thread thread{folder, layout, begin, is_used ? int(least(layout.positions - begin, i64(STRIP))) : 0};
    if (is_used) thread.find_segments(strips_of(program) + top + strip);
    thread.size == STRIP ? thread.gather<true>() : thread.gather<false>();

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
            total = folder.combine(exchange.get(me - distance * width), total, 0);
            closed = exchange.closed[me - distance * width];
        }
        __syncthreads();
    }

    const bool needs_carry = thread.size && !(thread.heads & 1);
    const bool is_closed_above = needs_carry && strip && exchange.closed[me - width];
    Row carry = needs_carry && strip ? exchange.get(me - width) : Row{};
    if (tiling.down > 1) {
        // The top strip speaks for its line, and leaves the carry in the place of the bottom one.
        const int bottom = me % width + (tiling.strips - 1) * width;
        if (!strip && thread.size) {
            Tree tree{folder, states_of(program) + line, program.lines(), tile};
            const bool has_head = exchange.closed[bottom];
            if (tile + 1 < tiling.down) tree.publish(tile, exchange.get(bottom), has_head);
            if (needs_carry && (!Program::reduces || has_head || exchange.ends[bottom])) tree.gather_from(0);
            exchange.set(bottom, tree.carry);
        }
        if (!__syncthreads_and(folder.ok)) return;
        folder.ok = true;  // The compiler can now drop its tests.
        if (needs_carry && !is_closed_above && (!Program::reduces || thread.ends))
            carry = strip ? folder.combine(exchange.get(bottom), carry, 0) : exchange.get(bottom);
    }
    thread.finish(carry);
}

extern "C" __global__ void __launch_bounds__(THREADS, ACROSS_BLOCKS) across(const __grid_constant__ Program program) {
    __shared__ Exchange exchange;
    const Tiling& tiling = program.launch.tiling;
    const i64 line = i64(blockIdx.x % tiling.across) * tiling.width + threadIdx.x % tiling.width;
    const Program on_line = program.on_line(least(line, program.lines() - 1), 0);
    Folder folder{on_line};
    fold_tile(exchange, program, folder, blockIdx.x / tiling.across, line, threadIdx.x / tiling.width);
    folder.report();
}
#endif
