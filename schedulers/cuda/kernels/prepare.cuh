// The work before a fold, shared by all threads of a grid.
#pragma once
#include "segments.h"

INLINE i64 grid_thread() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
INLINE i64 grid_threads() { return i64(gridDim.x) * blockDim.x; }

INLINE void prepare_segments(const Program& program, const Layout& layout) {
    Folder folder{program};
    if constexpr (Program::counted) {
        constexpr int AT_ONCE = 8;
        for (i64 first = grid_thread(); first <= layout.count; first += AT_ONCE * grid_threads()) {
            u32 pending = 0;
#pragma unroll
            for (int k = 0; k < AT_ONCE; ++k) {
                const i64 segment = first + k * grid_threads();
                pending |= u32(!is_plain_segment(program, least(segment, layout.count)) & (segment <= layout.count)) << k;
            }
            for (; pending; pending &= pending - 1)
                prepare_segment(folder, first + (__ffs(pending) - 1) * grid_threads());
        }
        if constexpr (Program::may_overlap)
            for (i64 k = grid_thread(); k < layout.count; k += grid_threads()) Starts(program, k).clear();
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

extern "C" __global__ void __launch_bounds__(256) mark_starts(const __grid_constant__ Program program) {
    check_overlaps<true>(program);
}

extern "C" __global__ void __launch_bounds__(256) find_overlaps(const __grid_constant__ Program program) {
    check_overlaps<false>(program);
}
