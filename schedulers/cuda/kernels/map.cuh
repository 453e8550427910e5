// Calls the program once for each index. A thread takes up to BATCH of them, a block's width
// apart, and starts all their loads before it works on the first.
#pragma once

INLINE void let_next_begin() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

INLINE bool takes_turn(const Launch& launch) { return !launch.is_skipped(launch.wait_for_turn()); }

INLINE bool looks_for_stop(const Launch& launch) { return launch.ends_round && blockIdx.x == 0 && threadIdx.x == 0; }

INLINE void finish(const Launch& launch) {
    if (looks_for_stop(launch)) launch.look_for_stop();
}

INLINE void report(const Launch& launch, Program::Fault fault, i64 index, bool may_be_early) {
    // A kernel that is skipped must leave no trace.
    if (may_be_early && !takes_turn(launch)) return;
    launch.report(fault, index);
    finish(launch);
}

// A call compiles faster than inlining `report` at each check, but it keeps local arrays out of
// registers.
__device__ __noinline__ void report_by_call(const Launch& launch, Program::Fault fault, i64 index, bool may_be_early) {
    report(launch, fault, index, may_be_early);
}

// A thread that fails exits at once. If it jumped to the kernel's end instead, a warp's threads
// would reconverge only there, and not after each loop that they leave at different times.
struct Exit {
    const Launch& launch;
    i64 index;
    bool may_be_early = false;  // whether the thread may not have waited for its turn

    template <class... Numbers> INLINE bool raise(u32 site, Numbers... numbers) const {
        Program::Fault fault = {};
        fault.raise(site, numbers...);
        if constexpr (Program::has_local_arrays) report(launch, fault, index, may_be_early);
        else report_by_call(launch, fault, index, may_be_early);
        asm volatile("exit;");
        __builtin_unreachable();
    }
};

// `program` may be a specialized copy, so the kernel's own `launch` is passed separately. An
// error's index counts from `origin`.
template <int Batch, int Apart, bool IsPacked, bool IsProven = false, class Index>
INLINE void apply_batch(const Launch& launch, const Program& program, Index first, Index size, i64 origin = 0) {
    Program::Inputs inputs[Batch];
    if constexpr (Batch > 1 && Program::holds_stores) {
        // Past the end, a thread repeats its first index and stores nothing, to avoid a branch.
        Program::Stores stores[Batch] = {};
#pragma unroll
        for (int k = 0; k < Batch; ++k) {
            const Index index = first + k * Apart < size ? first + k * Apart : first;
            const Exit exit{launch, origin + index};
            program.apply(index, program.fetch(index), exit, IsPacked, false, IsProven, stores + k);
        }
#pragma unroll
        for (int k = 0; k < Batch; ++k)
            if (!k || first + k * Apart < size) stores[k].commit();
    } else {
#pragma unroll
        for (int k = 0; k < Batch; ++k)
            if (!k || first + k * Apart < size) inputs[k] = program.fetch(first + k * Apart, Batch > 1 && Apart == THREADS);
#pragma unroll
        for (int k = 0; k < Batch; ++k) {
            const Index index = first + k * Apart;
            const Exit exit{launch, origin + index};
            if (!k || index < size) program.apply(index, inputs[k], exit, IsPacked, false, IsProven);
        }
    }
}

// The host chooses one of these entries. Each is compiled with no more registers than it needs.

#if WANTED(map)
extern "C" __global__ void __launch_bounds__(THREADS) map(const __grid_constant__ Program program) {
    const Launch& launch = program.launch;
    let_next_begin();
    if (!takes_turn(launch)) return;
#pragma unroll 1
    for (i64 index = i64(blockIdx.x) * THREADS + threadIdx.x; index < launch.size; index += i64(gridDim.x) * blockDim.x)
        apply_batch<1, THREADS, false>(launch, program, index, launch.size);
    finish(launch);
}
#endif

#if WANTED(map_one)
// One index for each thread. A small kernel is over in microseconds, so it computes and checks its
// indices before it waits for the previous kernel.
extern "C" __global__ void __launch_bounds__(MOST_THREADS) map_one(const __grid_constant__ Program program) {
    if constexpr (Program::has_arrays && !Program::sequential) {
        const Launch& launch = program.launch;
        const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
        let_next_begin();
        if (index >= u32(launch.size) || (!Program::can_wait && !takes_turn(launch))) return;
        const Program packed = program.packed();
        const Exit exit{launch, index, Program::can_wait};
        packed.apply(index, packed.fetch(index), exit, true, Program::can_wait);
        if (looks_for_stop(launch) && (!Program::can_wait || takes_turn(launch))) launch.look_for_stop();
    }
}
#endif

#if WANTED(map_batch)
extern "C" __global__ void __launch_bounds__(THREADS) map_batch(const __grid_constant__ Program program) {
    if constexpr (Program::has_arrays && !Program::sequential && (BATCH > 1 || Program::has_proof)) {
        const Launch& launch = program.launch;
        const Program packed = program.packed();
        const u32 first = blockIdx.x * THREADS * BATCH + threadIdx.x, size = launch.size;
        let_next_begin();
        if (first >= size || !takes_turn(launch)) return;
        if (packed.is_in_bounds()) {
            apply_batch<BATCH, THREADS, true, true>(launch, packed, first, size);
        } else {
#pragma unroll
            for (int k = 1; k < BATCH; ++k) packed.fetch(first + k * THREADS, true);
#pragma unroll 1
            for (u32 index = first; index < least(first + BATCH * THREADS, size); index += THREADS)
                apply_batch<1, THREADS, true>(launch, packed, index, size);
        }
        finish(launch);
    }
}
#endif

#if WANTED(map_lines)
// A warp takes up to LINE_PIECE elements of one line, and a block's warps take neighbouring lines.
template <class P> INLINE void apply_lines(const P& program) {
    if constexpr (P::has_lines && P::rank_of_rows > 1) {
        const Launch& launch = program.launch;
        let_next_begin();
        if (!takes_turn(launch)) return;
        const u32 length = last_extent(program.extents_of_rows()), pieces = (length - 1) / LINE_PIECE + 1;
        const u32 line = blockIdx.x / pieces * (THREADS / 32) + threadIdx.x / 32;
        const u32 begin = blockIdx.x % pieces * LINE_PIECE, end = least(begin + LINE_PIECE, length);
        if (i64(line) * length < launch.size) {
            const P on_line = program.on_line(line, length);
#pragma unroll 1
            for (u32 first = begin + threadIdx.x % 32; first < end; first += 32 * BATCH)
                apply_batch<BATCH, 32, false>(launch, on_line, first, end, i64(line) * length);
        }
        finish(launch);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) map_lines(const __grid_constant__ Program program) {
    apply_lines(program);
}
#endif

#if WANTED(map_private)
// Each block adds into its own copy, in shared memory, of the arrays that are only added to.
template <class P> INLINE void apply_with_private_copies(const P& program) {
    if constexpr (P::has_tallies) {
        __shared__ u64 memory[PRIVATE_BYTES / 8];
        const Launch& launch = program.launch;
        let_next_begin();
        for (int k = threadIdx.x; k < PRIVATE_BYTES / 8; k += THREADS) memory[k] = 0;
        if (!__syncthreads_and(takes_turn(launch))) return;
        const P own = program.with_private((char*)memory);
        const u32 size = launch.size;
#pragma unroll 1
        for (u32 first = blockIdx.x * THREADS * BATCH + threadIdx.x; first < size; first += gridDim.x * THREADS * BATCH)
            apply_batch<BATCH, THREADS, true>(launch, own, first, size);
        __syncthreads();  // This does not wait for threads that have exited.
        program.add_private((const char*)memory, threadIdx.x, THREADS);
        finish(launch);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) map_private(const __grid_constant__ Program program) {
    apply_with_private_copies(program);
}
#endif
