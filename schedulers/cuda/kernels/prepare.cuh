// The work before a fold, shared by all threads of a grid.
#pragma once
#include "segments.h"

INLINE i64 grid_thread() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
INLINE i64 grid_threads() { return i64(gridDim.x) * blockDim.x; }

// Writes the results of empty segments in all lines. A warp checks 32 items at a time, each a
// segment and a piece of the lines. Its lanes then share the lines of each empty one.
INLINE void fill_across_lines(Folder& folder, const Layout& layout) {
    constexpr i64 PIECE = 256;
    const i64 pieces = ceil_div(layout.lines, PIECE), items = pieces * layout.each;
    const int lane = threadIdx.x % 32;
    for (i64 first = grid_thread() - lane; first < items; first += grid_threads()) {
        const bool is_empty = first + lane < items && needs_filling(folder.program, u64(first + lane) / pieces);
        for (u32 pending = __ballot_sync(~0u, is_empty); pending; pending &= pending - 1) {
            const u64 item = first + __ffs(pending) - 1;
            const i64 begin = item % pieces * PIECE;
            for (i64 line = begin + lane; line < least(begin + PIECE, layout.lines); line += 32)
                fill_empty(folder, item / pieces, line);
        }
    }
}

// All threads of a warp call it together.
INLINE void prepare_segments(const Program& program, const Layout& layout) {
    Folder folder{program};
    if constexpr (Program::counted) {
        constexpr int AT_ONCE = 8;
        for (i64 first = grid_thread(); first <= layout.each; first += AT_ONCE * grid_threads()) {
            u32 pending = 0;
#pragma unroll
            for (int k = 0; k < AT_ONCE; ++k) {
                const i64 segment = first + k * grid_threads();
                pending |= u32(!is_plain_segment(program, least(segment, layout.each)) & (segment <= layout.each)) << k;
            }
            for (; pending; pending &= pending - 1)
                prepare_segment(folder, first + (__ffs(pending) - 1) * grid_threads());
        }
        if constexpr (Program::has_axis && Program::fills_empty) fill_across_lines(folder, layout);
        if constexpr (Program::may_overlap)
            for (i64 k = grid_thread(); k < layout.each; k += grid_threads()) Starts(program, k).clear();
        for (i64 k = grid_thread(); k < count_outside(layout); k += grid_threads())
            prepare_outside(folder, layout, k);
    }
    folder.report();
}

template <bool Marks> INLINE void check_overlaps(const Program& program) {
    if (!Program::may_overlap || program.launch.is_skipped()) return;
    Folder folder{program};
    for (i64 k = grid_thread(); k < program.count(); k += grid_threads()) check_overlap<Marks>(folder, k);
    folder.report();
}

#if WANTED(mark_starts)
extern "C" __global__ void __launch_bounds__(256) mark_starts(const __grid_constant__ Program program) {
    check_overlaps<true>(program);
}

extern "C" __global__ void __launch_bounds__(256) find_overlaps(const __grid_constant__ Program program) {
    check_overlaps<false>(program);
}
#endif
