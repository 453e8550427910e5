// A fold whose operator is not associative: a thread folds each segment from end to end.
#pragma once
#include "prepare.cuh"
#include "warp.cuh"

extern "C" __global__ void __launch_bounds__(256) prepare(const __grid_constant__ Program program) {
    if (!__syncthreads_or(program.launch.is_skipped())) prepare_segments(program, Layout(program));
}

constexpr int INPUT_BYTES = sizeof(Program::Inputs);
// The number of rows that a thread loads at once.
constexpr int AT_ONCE = !Program::is_short || INPUT_BYTES > 16 ? 1 : INPUT_BYTES > 4 ? 8 : 16;

// A segment that one thread is folding. If segments are not counted, `k` is a position, and the
// segment is empty unless that is a head.
struct Segment {
    Folder& folder;
    i64 k, left = 0, source = 0, target = 0;
    bool is_empty = true;
    Row total = {};

    INLINE Segment(Folder& folder, const Layout& layout, i64 k) : folder(folder), k(k) {
        if (k >= (Program::counted ? layout.count : layout.positions)) return;
        i64 begin = k, end = k;
        if constexpr (Program::counted) {
            begin = layout.boundary(k);
            end = layout.boundary(k + 1);
        } else if (layout.is_head(k)) {
            do ++end;
            while (end < layout.positions && !layout.is_head(end));
        }
        if ((is_empty = begin >= end)) return;
        total = folder.start<!Program::reduces>(layout, k, begin);
        if (!(left = end - begin)) return;
        source = layout.source(begin, k);
        target = layout.target(begin, k);
    }

    // Folds in the j-th of the rows that are left, and returns what a scan writes for it.
    INLINE Row take(const Row& item, int j) {
        const Row before = total;
        total = folder.combine(before, item, source + STEP * j);
        return Program::exclusive ? before : total;
    }

    INLINE void advance(i64 rows) {
        rows = least(rows, left);
        left -= rows, source += STEP * rows, target += STEP * rows;
    }

    INLINE void finish() {
        for (; left && folder.ok; advance(AT_ONCE)) {
            Program::Inputs inputs[AT_ONCE];
#pragma unroll
            for (int j = 0; j < AT_ONCE; ++j)
                if (j < left) inputs[j] = folder.program.fetch(source + STEP * j);
#pragma unroll
            for (int j = 0; j < AT_ONCE; ++j) {
                if (j >= left) continue;
                const Row result = take(folder.read(source + STEP * j, inputs[j]), j);
                if (!Program::reduces) folder.write(target + STEP * j, inputs[j], result);
            }
        }
        if (Program::reduces && !is_empty) folder.write(k, total);
    }
};

#if WANTED(serial)
constexpr bool IS_STAGED = WORDS <= 4;
constexpr int SHORTEST_STAGED = 16;

// Shared memory for the next 32 rows of each of a warp's segments. The whole warp loads and stores
// one segment's rows at a time, so that the accesses coalesce.
struct Stage {
    // A stride of 33 avoids bank conflicts, both along a segment and across segments.
    Planes<IS_STAGED ? 32 * 33 : 1> rows;
    i64 sources[32], targets[32];
    int sizes[32];

    INLINE Row get(int segment, int j) const { return rows.get(segment * 33 + j); }
    INLINE void set(int segment, int j, const Row& row) { rows.set(segment * 33 + j, row); }

    INLINE void fold_next_rows(Segment& mine) {
        Folder& folder = mine.folder;
        const int size = least(mine.left, 32LL);
        const u32 active = __ballot_sync(ALL_LANES, size > 0);
        sources[lane()] = size ? mine.source : 0, targets[lane()] = mine.target, sizes[lane()] = size;
        __syncwarp();
#pragma unroll 1
        for (int first = 0; first < 32; first += AT_ONCE) {
            if (!(active >> first & lanes_below(AT_ONCE))) continue;
            Program::Inputs inputs[AT_ONCE];
            // A branch around each load would keep the loads from overlapping.
#pragma unroll
            for (int k = 0; k < AT_ONCE; ++k)
                inputs[k] = folder.program.fetch(sources[first + k] + (lane() < sizes[first + k] ? STEP * lane() : 0));
#pragma unroll
            for (int k = 0; k < AT_ONCE; ++k)
                if (lane() < sizes[first + k]) set(first + k, lane(), folder.read(sources[first + k] + STEP * lane(), inputs[k]));
        }
        __syncwarp();
        folder.ok = __all_sync(ALL_LANES, folder.ok);
#pragma unroll AT_ONCE
        for (int j = 0; j < size; ++j) set(lane(), j, mine.take(get(lane(), j), j));
        __syncwarp();
        folder.ok = __all_sync(ALL_LANES, folder.ok);
        if constexpr (!Program::reduces) {
#pragma unroll AT_ONCE
            for (int k = 0; k < 32; ++k)
                if (lane() < sizes[k]) folder.write(targets[k] + STEP * lane(), get(k, lane()));
        }
        __syncwarp();
        mine.advance(32);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) serial(const __grid_constant__ Program program) {
    __shared__ Stage stages[THREADS / 32];
    if (__syncthreads_or(program.launch.is_skipped())) return;
    const Layout layout(program);
    Folder folder{program};
    const i64 candidates = Program::counted ? layout.count : layout.positions;
    for (i64 first = grid_thread() - lane(); first < candidates && __all_sync(ALL_LANES, folder.ok); first += grid_threads()) {
        Segment segment(folder, layout, first + lane());
        if constexpr (IS_STAGED) {
            while (__any_sync(ALL_LANES, segment.left >= SHORTEST_STAGED) && __all_sync(ALL_LANES, folder.ok))
                stages[threadIdx.x / 32].fold_next_rows(segment);
        }
        segment.finish();
    }
    folder.report();
}
#endif

#if WANTED(serial_across)
// Neighbouring threads take the same segment of neighbouring lines.
template <class P> INLINE void fold_lines(const P& program) {
    if constexpr (P::has_axis) {
        if (program.launch.is_skipped()) return;
        const u64 lines = program.lines();
        for (u64 item = grid_thread(); item < lines * (P::counted ? program.count() : program.rows()); item += grid_threads()) {
            const P line = program.on_line(item % lines, 0);
            Folder folder{line};
            Segment(folder, Layout(line), item / lines).finish();
            if (!folder.ok) return folder.report();
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) serial_across(const __grid_constant__ Program program) {
    fold_lines(program);
}
#endif
