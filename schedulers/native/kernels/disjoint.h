// The passes of `overlaps.h` on CPU threads. They are skipped if the segments are in row order.
#pragma once
#include "segments.h"
#include "team.h"

// Whether each of the segments [first, last) starts after the one before it has ended.
INLINE bool are_in_order(const Program& program, i64 first, i64 last) {
    i64 reached = 0;
    for (i64 k = first; k < last; ++k) {
        const Starts own(program, k);
        if (own.begin == own.end) continue;
        for (i64 earlier = first - 1; !reached && earlier >= 0; --earlier) reached = Starts(program, earlier).end;
        if (own.begin < reached) return false;
        reached = own.end;
    }
    return true;
}

INLINE void check_overlaps(Member& member) {
    const Program& program = *member.program;
    const i64 count = program.count(), tasks = ceil_div(count, CHUNK);
    u64* const is_shuffled = (u64*)scratch_of(program);  // The fold has yet to use this word.
    member.phase(1, [&](i64) { *is_shuffled = 0; });
    member.phase(tasks, [&](i64 task) {
        if (!are_in_order(program, task * CHUNK, least((task + 1) * CHUNK, count))) fetch_or(is_shuffled, 1);
    });

    const auto pass = [&](auto visit) {
        member.phase(tasks, [&](i64 task) {
            if (!*is_shuffled) return;
            Folder folder{program};
            for (i64 k = task * CHUNK; k < least((task + 1) * CHUNK, count); ++k) visit(folder, k);
            folder.report();
        });
    };
    pass([&](Folder&, i64 k) { Starts(program, k).clear(); });
    pass([](Folder& folder, i64 k) { check_overlap<true>(folder, k); });
    pass([](Folder& folder, i64 k) { check_overlap<false>(folder, k); });
}
