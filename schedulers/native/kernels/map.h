// Calls the program once for each index.
#pragma once
#include "team.h"

// The last task to end keeps the other threads waiting, so each task is a small part of a thread's
// share.
constexpr i64 TASKS_A_THREAD = 32;

// The program is passed by value. No store can alias the copy, so its fields stay in registers.
template <bool IsProven = false, class P> INLINE bool apply_range(const P program, i64 begin, i64 end, i64 first_index = 0) {
    typename P::Fault fault = {};
    for (i64 index = begin; index < end; ++index) {
        if (program.apply(index, program.fetch(index), fault, false, false, IsProven)) continue;
        Launch(program.launch).report(fault, first_index + index);
        return false;
    }
    return true;
}

// Each loop has a function to itself, or they would compete for registers.
#define LOOP template <class P> __attribute__((noinline)) static

LOOP void apply_any(const P& program, i64 begin, i64 end) { apply_range(program, begin, end); }
LOOP void apply_packed(const P& program, i64 begin, i64 end) { apply_range(program.packed(), begin, end); }
LOOP void apply_proven(const P& program, i64 begin, i64 end) { apply_range<true>(program.packed(), begin, end); }
LOOP void apply_in_private(const P& program, char* memory, i64 begin, i64 end) {
    apply_range(program.with_private(memory), begin, end);
}
// The loop counts from 0, or each array would need a second register for its range's start.
LOOP bool apply_on_line(const P& line, i64 count, i64 first_index) {
    P program = line;
    program.launch.way = ON_LINE;  // Setting it again lets the compiler treat it as a constant.
    return apply_range(program, 0, count, first_index);
}

LOOP void apply_lines(const P& program, i64 begin, i64 end) {
    const auto extents = program.extents_of_rows();
    const i64 length = program.launch.way == AS_ONE_LINE ? program.launch.size : last_extent(extents);
    const i64 height = P::rank_of_rows > 1 ? extents.shape[P::rank_of_rows - 2] : 1;
    while (begin < end) {
        const i64 number = begin / length, skipped = begin % length;
        P line = program.on_line(number, length);
        move_along(line, skipped);
        for (i64 left = skipped ? 1 : height - number % height; left && begin < end; --left) {
            const i64 count = least(length - skipped, end - begin);
            if (!apply_on_line(line, count, begin)) return;
            begin += count;
            move_down(line, length);
        }
    }
}

template <class P> INLINE void work_on(const P& program, Member& member) {
    const i64 size = program.launch.size;
    // Long code may cost more at some indices than at others, so it is cut into more tasks.
    const i64 tasks = greatest(TASKS_A_THREAD * member.threads, P::is_short ? 0LL : 256LL);
    const i64 span = P::sequential ? size : P::groups_indices ? ceil_div(size, tasks) : 1;
    const auto each_range = [&](auto apply) {
        member.phase(ceil_div(size, span), [&](i64 task) { apply(task * span, task * span + least(span, size - task * span)); });
    };
    if constexpr (P::has_tallies) {
        if (program.launch.way == WITH_PRIVATE_COPIES) {
            alignas(64) char memory[PRIVATE_BYTES] = {};
            each_range([&](i64 begin, i64 end) { apply_in_private(program, memory, begin, end); });
            return program.add_private(memory, 0, 1);
        }
    }
    each_range([&](i64 begin, i64 end) {
        if constexpr (P::has_lines) {
            if (program.launch.way != BY_INDEX) return apply_lines(program, begin, end);
        } else if constexpr (P::has_arrays && !P::has_tallies) {
            if constexpr (P::has_proof)
                if (program.launch.is_packed && program.is_in_bounds()) return apply_proven(program, begin, end);
            if (program.launch.is_packed) return apply_packed(program, begin, end);
        }
        apply_any(program, begin, end);
    });
}

static void work(Member member) { work_on(*member.program, member); }
