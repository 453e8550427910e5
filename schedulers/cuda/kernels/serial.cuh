// A fold whose operator is not associative: a thread folds each segment from end to end.
#pragma once
#include "prepare.cuh"

extern "C" __global__ void __launch_bounds__(256) prepare(const __grid_constant__ Program program) {
    if (!program.launch.is_skipped()) prepare_segments(program, Layout(program));
}

extern "C" __global__ void __launch_bounds__(THREADS) serial(const __grid_constant__ Program program) {
    if (program.launch.is_skipped()) return;
    const Layout layout(program);
    Folder folder{program};
    const i64 candidates = Program::counted ? layout.count : layout.positions;
    for (i64 k = grid_thread(); k < candidates && folder.ok; k += grid_threads()) {
        i64 begin = k, end = k;
        if constexpr (Program::counted) {
            begin = layout.boundary(k);
            end = layout.boundary(k + 1);
        } else if (layout.is_head(k)) {
            do ++end;
            while (end < layout.positions && !layout.is_head(end));
        }
        if (begin >= end) continue;
        const Row total = folder.run<!Program::reduces>(layout, k, begin, end);
        if constexpr (Program::reduces) folder.write(k, total);
    }
    folder.report();
}
