// Calls the program once for each index. A thread takes up to BATCH of them, a block's width
// apart, and starts all their loads before it works on the first.
#pragma once

template <int Batch, bool IsPacked, int Apart = THREADS, class Index>
INLINE bool apply_batch(const Program& program, Index first, Index size, Program::Fault& fault, i64& failed_at) {
    Program::Inputs inputs[Batch];
#pragma unroll
    for (int k = 0; k < Batch; ++k)
        if (first + k * Apart < size) inputs[k] = program.fetch(first + k * Apart, Batch > 1 && Apart == THREADS);
#pragma unroll
    for (int k = 0; k < Batch; ++k) {
        const i64 index = first + k * Apart;
        if (first + k * Apart < size && !program.apply(index, inputs[k], fault, IsPacked)) {
            failed_at = index;
            return false;
        }
    }
    return true;
}

INLINE void let_next_begin() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

INLINE bool takes_turn(const Launch& launch) { return !launch.is_skipped(launch.wait_for_turn()); }

INLINE bool looks_for_stop(const Launch& launch) { return launch.ends_round && blockIdx.x == 0 && threadIdx.x == 0; }

INLINE void finish(const Launch& launch, bool ok, const Program::Fault& fault, i64 failed_at) {
    if (!ok) launch.report(fault, failed_at);
    if (looks_for_stop(launch)) launch.look_for_stop();
}

// The host chooses one of these entries. Each is compiled with no more registers than it needs.

extern "C" __global__ void __launch_bounds__(THREADS) map(const __grid_constant__ Program program) {
    const Launch& launch = program.launch;
    let_next_begin();
    if (!takes_turn(launch)) return;
    Program::Fault fault = {};
    i64 failed_at = 0;
    bool ok = true;
#pragma unroll 1
    for (i64 index = i64(blockIdx.x) * THREADS + threadIdx.x; ok && index < launch.size; index += i64(gridDim.x) * blockDim.x)
        ok = apply_batch<1, false>(program, index, launch.size, fault, failed_at);
    finish(launch, ok, fault, failed_at);
}

// A small kernel is over in microseconds, so it works out and checks its indices before its turn.
extern "C" __global__ void __launch_bounds__(MOST_THREADS) map_one(const __grid_constant__ Program program) {
    if constexpr (Program::has_arrays && !Program::sequential) {
        const Launch& launch = program.launch;
        const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
        let_next_begin();
        if (index >= u32(launch.size) || (!Program::can_wait && !takes_turn(launch))) return;
        const Program packed = program.packed();
        Program::Fault fault = {};
        const bool ok = packed.apply(index, packed.fetch(index), fault, true, Program::can_wait);
        // It may have failed before its turn, and a kernel that is skipped must leave no trace.
        if ((!ok || looks_for_stop(launch)) && (!Program::can_wait || takes_turn(launch))) finish(launch, ok, fault, index);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) map_batch(const __grid_constant__ Program program) {
    if constexpr (Program::has_arrays && !Program::sequential && BATCH > 1) {
        let_next_begin();
        if (!takes_turn(program.launch)) return;
        Program::Fault fault = {};
        i64 failed_at = 0;
        const u32 first = blockIdx.x * THREADS * BATCH + threadIdx.x;
        const bool ok = apply_batch<BATCH, true>(program.packed(), first, u32(program.launch.size), fault, failed_at);
        finish(program.launch, ok, fault, failed_at);
    }
}

// A warp takes up to LINE_PIECE elements of one line, and a block's warps take neighbouring lines.
template <class P> INLINE void apply_lines(const P& program) {
    if constexpr (P::has_lines && P::rank_of_rows > 1) {
        const Launch& launch = program.launch;
        let_next_begin();
        if (!takes_turn(launch)) return;
        const u32 length = last_extent(program.extents_of_rows()), pieces = (length - 1) / LINE_PIECE + 1;
        const i64 line = i64(blockIdx.x / pieces) * (THREADS / 32) + threadIdx.x / 32;
        const u32 begin = blockIdx.x % pieces * LINE_PIECE, end = least(begin + LINE_PIECE, length);
        typename P::Fault fault = {};
        i64 failed_at = 0;
        bool ok = true;
        if (line * length < launch.size) {
            const P on_line = program.on_line(line, length);
#pragma unroll 1
            for (u32 first = begin + threadIdx.x % 32; ok && first < end; first += 32 * BATCH)
                ok = apply_batch<BATCH, false, 32>(on_line, first, end, fault, failed_at);
        }
        finish(launch, ok, fault, line * length + failed_at);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) map_lines(const __grid_constant__ Program program) {
    apply_lines(program);
}

// Each block adds to its own copy of the tallied arrays, in shared memory.
template <class P> INLINE void apply_with_private_copies(const P& program) {
    if constexpr (P::has_tallies) {
        __shared__ u64 memory[PRIVATE_BYTES / 8];
        const Launch& launch = program.launch;
        let_next_begin();
        for (int k = threadIdx.x; k < PRIVATE_BYTES / 8; k += THREADS) memory[k] = 0;
        if (!__syncthreads_and(takes_turn(launch))) return;
        const P own = program.with_private((char*)memory);
        const u32 size = launch.size;
        typename P::Fault fault = {};
        i64 failed_at = 0;
        bool ok = true;
#pragma unroll 1
        for (u32 first = blockIdx.x * THREADS * BATCH + threadIdx.x; ok && first < size; first += gridDim.x * THREADS * BATCH)
            ok = apply_batch<BATCH, true>(own, first, size, fault, failed_at);
        __syncthreads();
        program.add_private((const char*)memory, threadIdx.x, THREADS);
        finish(launch, ok, fault, failed_at);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) map_private(const __grid_constant__ Program program) {
    apply_with_private_copies(program);
}
