// A fold along an axis, in one pass, where lines lie side by side. A thread keeps a *strip* of one
// line's positions in its registers, and its neighbours take the neighbouring lines. The constants
// come from `plan/families/_across.py`. `segments.h` defines the other terms.
#pragma once
#include "fold.cuh"
#include "tree.cuh"

// Short lines have an entry of their own, whose threads need fewer registers.
#if WANTED(across)
#define ENTRY across
constexpr int STRIP = LONG_STRIP, ACROSS_BLOCKS = LONG_BLOCKS;
#else
#define ENTRY across_short
constexpr int STRIP = (LONG_STRIP + (LONG_STRIP == 1)) / 2, ACROSS_BLOCKS = SHORT_BLOCKS;
#endif

// Where segments begin within a strip. If segments are counted, this is the same for all lines.
struct Strip {
    i64 before;  // the segment of the position before it
    u32 heads;
};
constexpr bool HAS_STRIPS = Program::counted && !Program::is_whole;
// For `spread` with counted segments: each element just looks up its total by the segment's number.
constexpr bool LOOKS_UP = Program::spreads && Program::counted;
// A thread that must keep its inputs anyway saves registers by keeping no totals. It folds its
// strip again once it has its carry.
constexpr bool FOLDS_TWICE = Program::rereads && !Program::spreads;

INLINE i64 count_states(const Program& program) { return (program.launch.tiling.down - 1) * program.lines(); }
INLINE State states_of(const Program& program) { return {(u64*)scratch_of(program), count_states(program)}; }
INLINE Strip* strips_of(const Program& program) { return (Strip*)((u64*)scratch_of(program) + count_states(program) * WORDS); }

#if WANTED(prepare_across)
// The offsets are not checked yet. Whatever they hold, this terminates and stays in bounds.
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
    for (i64 k = grid_thread(); k < count_states(program) * WORDS && !LOOKS_UP; k += grid_threads()) ((u64*)scratch_of(program))[k] = UNSET;
    if constexpr (HAS_STRIPS) {
        const Program line = program.on_line(0, 0);
        const Layout layout(line);
        for (i64 k = grid_thread(); k <= ceil_div(layout.positions, STRIP); k += grid_threads())
            strips_of(program)[k] = strip_from(layout, k * STRIP);
    }
    prepare_segments(program, Layout(program));
}
#endif

#if WANTED(across) || WANTED(across_short)
// A row's inputs with no gaps between narrow numbers, so that they take few registers.
struct Packed {
    u32 words[(sizeof(Program::Inputs) + 3) / 4];

    INLINE void set(const Program::Inputs& inputs) { memcpy(words, &inputs, sizeof inputs); }

    // Passing a `zero` that the compiler cannot see through makes it compute from the inputs again.
    // It would otherwise keep its earlier results in registers.
    INLINE Program::Inputs get(u32 zero = 0) const {
        Packed copy = *this;
#pragma unroll
        for (u32& word : copy.words) word ^= zero;
        Program::Inputs inputs;
        memcpy(&inputs, copy.words, sizeof inputs);
        return inputs;
    }
};

struct Exchange : Planes<ACROSS_THREADS> {
    bool closed[ACROSS_THREADS];
    bool ends[ACROSS_THREADS];  // whether a segment ends in the thread's rows
};

// One thread's work. The parameter `Full` says that a strip has all its rows, as nearly all do.
struct Thread {
    Folder& folder;
    const Layout& layout;
    // These describe the current strip.
    i64 begin = 0;
    int size = 0;
    u32 heads = 0, ends = 0;
    i64 before = -1, last = 0;  // the arguments of `segment_among`
    Packed inputs[STRIP];
    Row totals[STRIP];  // the fold up to each row, from the strip's start or its last head
    // These describe all the thread's strips so far. The *lead* is the rows before their first
    // head.
    bool has_rows = false, has_lead = false, has_head = false, has_end = false;
    i64 lead_segment = 0;
    Row total = {}, lead = {};

    INLINE bool is_in_lead(int j) const { return !(heads << (31 - j)); }
    INLINE i64 segment(int j) const { return HAS_STRIPS ? layout.segment_among(begin, heads, before, last, j) : 0; }
    INLINE Row initial(int j) { return folder.initial(Program::init_varies ? layout.origin(begin + j, segment(j)) : 0); }

    INLINE Row read(const Program& here, const Program::Inputs& given) {
        Row item = {};
        if (folder.ok) folder.note(here.read(0, given, item, folder.fault), 0);
        return item;
    }

    // Returns a copy of the program whose index 0 is the strip's first row. Stepping that along
    // costs less than computing each row's addresses.
    INLINE Program at_first_row() const { return folder.program.further(layout.forwards(begin)); }

    INLINE void take(const Strip* strips, i64 number) {
        begin = number * STRIP;
        size = least(layout.positions - begin, i64(STRIP));
        bool ends_last = begin + size == layout.positions;
        if constexpr (Program::is_whole) heads = !begin;
        if constexpr (HAS_STRIPS) {
            heads = strips[number].heads, before = strips[number].before, last = strips[number + 1].before;
            ends_last |= strips[number + 1].heads & 1;
        }
        ends = heads >> 1 | u32(ends_last) << (size - 1);
        size == STRIP ? gather<true>() : gather<false>();
        if (!has_rows) has_lead = !(heads & 1), lead_segment = HAS_STRIPS ? before : 0;
        has_rows = true, has_head |= heads != 0, has_end |= ends != 0;
    }

    template <bool Full> INLINE void load() {
        Program here = at_first_row();
#pragma unroll
        for (int j = 0; j < STRIP && (Full || j < size); ++j, here = here.further(STEP)) {
            inputs[j].set(here.fetch(0));
            if constexpr (!Program::counted)
                heads |= u32((!j && !begin) || (Program::reverse ? here.breaks(0, 1) : here.breaks(-1, 0))) << j;
            if (LOOKS_UP && (!j || heads >> j & 1)) totals[j] = initial(j);
        }
    }

    template <bool Full> INLINE void gather() {
        load<Full>();
        if constexpr (LOOKS_UP) return;
        // These totals are written afterwards, in a loop, to keep the unrolled code short.
        Row ended[STRIP];
        int count = 0;
        Program here = at_first_row();
#pragma unroll
        for (int j = 0; j < STRIP && (Full || j < size); ++j, here = here.further(STEP)) {
            const Row item = read(here, inputs[j].get());
            if (heads >> j & 1) total = Program::has_init ? folder.combine(initial(j), item, 0) : item;
            else total = j || has_rows ? folder.combine(total, item, 0) : item;
            if constexpr (!Program::reduces) totals[j] = total;
            else if (HAS_STRIPS && ends >> j & 1) ended[count++] = total;
        }
        if constexpr (Program::reduces && HAS_STRIPS) {
            count = 0;
#pragma unroll 1
            for (u32 left = ends; left; left &= left - 1) {
                const int j = __ffs(left) - 1;
                if (!has_head && is_in_lead(j)) lead = ended[count++];
                else folder.write(segment(j), ended[count++]);
            }
        }
    }

    template <bool Full> INLINE void write_rows(const Row& carry) {
        Row previous = carry;
        Program here = at_first_row();
#pragma unroll
        for (int j = 0; j < STRIP && (Full || j < size); ++j, here = here.further(STEP)) {
            const bool is_head = heads >> j & 1;
            const Program::Inputs given = inputs[j].get(FOLDS_TWICE ? here.launch.tiling.rounds - 1 : 0);
            if (Program::has_init && is_head && (Program::exclusive || FOLDS_TWICE)) previous = initial(j);
            Row result;
            if constexpr (LOOKS_UP) {
                result = !j || is_head ? totals[j] : previous;
            } else if constexpr (FOLDS_TWICE) {
                result = read(here, given);
                if (Program::has_init || !is_head) result = folder.combine(previous, result, 0);
            } else {
                result = is_in_lead(j) ? folder.combine(carry, totals[j], 0) : totals[j];
            }
            if (folder.ok) folder.note(here.write(0, given, Program::exclusive ? previous : result, folder.fault), 0);
            previous = result;
        }
    }

    INLINE bool needs_carry() const { return has_lead && (!Program::reduces || has_end); }

    INLINE void finish(const Row& carry) {
        if constexpr (!Program::reduces) size == STRIP && folder.program.stores_all() ? write_rows<true>(carry) : write_rows<false>(carry);
        else if (needs_carry()) folder.write(lead_segment, folder.combine(carry, HAS_STRIPS ? lead : total, 0));
        else if (!HAS_STRIPS && has_end) folder.write(0, total);
    }
};

// Sets `carry` to the fold of all that comes before the thread's rows in their segment. Returns
// false if any thread failed.
INLINE bool find_carry(const Program& program, const Thread& thread, u32 tile, i64 line, u32 level, Row& carry) {
    __shared__ Exchange exchange;
    const Tiling& tiling = program.launch.tiling;
    const int me = threadIdx.x, width = tiling.width;
    Folder& folder = thread.folder;

    // Each thread gets the fold from the tile's top, or from the last head, to its own end.
    Row total = thread.total;
    bool closed = thread.has_head || !thread.has_rows;
    for (u32 distance = 1;; distance *= 2) {
        exchange.set(me, total);
        exchange.closed[me] = closed;
        if constexpr (Program::reduces) exchange.ends[me] = thread.has_end;
        if (!all_ok(folder)) return false;
        if (distance >= tiling.depth) break;
        if (!closed && level >= distance) {
            total = folder.combine(exchange.get(me - distance * width), total, 0);
            closed = exchange.closed[me - distance * width];
        }
        __syncthreads();
    }
    const bool is_closed_above = thread.has_lead && level && exchange.closed[me - width];
    if (thread.has_lead && level) carry = exchange.get(me - width);
    if (tiling.down == 1) return true;

    // The top thread of each line exchanges totals with the other tiles. It leaves the line's carry
    // in the bottom thread's slot.
    const int bottom = me + (int(tiling.depth) - 1 - int(level)) * width;
    if (!level && thread.has_rows) {
        Tree tree{folder, states_of(program)[line], program.lines(), tile};
        const bool has_head = exchange.closed[bottom];
        if (tile + 1 < tiling.down) tree.publish(tile, exchange.get(bottom), has_head);
        if (thread.has_lead && (!Program::reduces || has_head || exchange.ends[bottom])) tree.gather_from(0);
        exchange.set(bottom, tree.carry);
    }
    if (!__syncthreads_and(folder.ok)) return false;
    if (thread.needs_carry() && !is_closed_above) carry = level ? folder.combine(exchange.get(bottom), carry, 0) : exchange.get(bottom);
    return true;
}

extern "C" __global__ void __launch_bounds__(ACROSS_THREADS, ACROSS_BLOCKS) ENTRY(const __grid_constant__ Program program) {
    const Tiling& tiling = program.launch.tiling;
    const u32 tile = blockIdx.x / tiling.across, level = threadIdx.x / tiling.width, rounds = Program::reduces ? tiling.rounds : 1;
    const i64 line = i64(blockIdx.x % tiling.across) * tiling.width + threadIdx.x % tiling.width;
    const Program on_line = program.on_line(least(line, program.lines() - 1), 0);
    const Layout layout(on_line);
    const i64 top = i64(tile) * tiling.depth * rounds, first = top + level * rounds;
    if (__syncthreads_or(top * STRIP >= layout.positions || program.launch.is_skipped())) return;

    Folder folder{on_line};
    Thread thread{folder, layout};
    if (level < tiling.depth && line < program.lines()) {
#pragma unroll 1
        for (u32 round = 0; round < rounds && (first + round) * STRIP < layout.positions; ++round)
            thread.take(strips_of(program), first + round);
    }
    Row carry = {};
    if constexpr (!LOOKS_UP) {
        if (!find_carry(program, thread, tile, line, level, carry)) return folder.report();
        folder.ok = true;  // No thread has failed, and saying so lets the compiler drop its tests.
    }
    thread.finish(carry);
    folder.report();
}
#endif
