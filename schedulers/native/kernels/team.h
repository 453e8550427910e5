// Threads that share one launch. Each does its own share of the tasks, then helps with the others'.
// So a thread gets the same data at each launch, which may still be in its caches.
#pragma once
#include "pool.h"

constexpr int MOST_SHARES = 64;

// Hands out tasks. Their numbers continue from phase to phase, so nothing here is ever reset.
struct Tickets {
    struct { alignas(64) u64 next; } shares[MOST_SHARES];
    alignas(64) u64 finished;
};

// One thread's progress through the phases of a launch.
struct Member {
    const Program* program;
    Tickets* tickets;
    int threads;
    int seat = 0;
    u64 begin = 0;

    // Tasks start only when those of the phase before have finished, and in no fixed order.
    template <class Work> INLINE void phase(i64 tasks, Work work) {
        wait_until([&] { return fresh(&tickets->finished) >= begin; });
        const i64 shares = least(least(i64(threads), i64(MOST_SHARES)), tasks);
        const auto start_of = [&](i64 share) { return begin + tasks / shares * share + least(share, tasks % shares); };
        u64 done = 0;
        for (i64 turn = 0; turn < shares; ++turn) {
            const i64 share = (seat + turn) % shares;
            const u64 first = start_of(share), end = start_of(share + 1);
            u64* const next = &tickets->shares[share].next;
            for (u64 seen = fresh(next); seen < end;) {
                const u64 ticket = greatest(seen, first);
                if (!__atomic_compare_exchange_n(next, &seen, ticket + 1, true, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) continue;
                if (!program->launch.is_skipped()) work(i64(ticket - begin));
                ++done;
                seen = fresh(next);
            }
        }
        if (done) fetch_add(&tickets->finished, done);
        begin += tasks;
    }
};

static void work(Member member);

EXPORT void run(const Program* program, Pool* pool, int threads) {
    Tickets tickets = {};
    Member member = {program, &tickets, threads};
    const auto take_part = [](void* given, int seat) {
        Member member = *(Member*)given;
        member.seat = seat;
        work(member);
    };
    pool->share(take_part, &member, threads - 1);
}
