// Threads that share one launch. Each claims tasks until none is left.
#pragma once
#include "pool.h"

struct Tickets {
    alignas(64) u64 claimed;
    alignas(64) u64 finished;
};

// One thread's way through the phases of a launch.
struct Member {
    const Program* program;
    Tickets* tickets;
    int threads;
    u64 begin = 0;

    // Tasks start only when those of the phase before have finished.
    template <class Work> INLINE void phase(i64 tasks, Work work) {
        wait_until([&] { return fresh(&tickets->finished) >= begin; });
        const u64 end = begin + tasks;
        for (u64 ticket = fresh(&tickets->claimed); ticket < end;) {
            if (!__atomic_compare_exchange_n(&tickets->claimed, &ticket, ticket + 1, true, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
                continue;
            if (!program->launch.is_skipped()) work(i64(ticket - begin));
            fetch_add(&tickets->finished, 1);
            ticket = fresh(&tickets->claimed);
        }
        begin = end;
    }
};

static void work(Member member);

EXPORT void run(const Program* program, Pool* pool, int threads) {
    Tickets tickets = {};
    Member member = {program, &tickets, threads};
    pool->share([](void* given) { work(*(Member*)given); }, &member, threads - 1);
}
