// Helper threads that all kernels of the process share. They are not Python threads, which would
// each take the GIL twice a launch. A helper ends when it has been idle for a second.
#pragma once

struct Moment { __PTRDIFF_TYPE__ seconds; long nanoseconds; };  // Windows has a 32-bit long.

extern "C" {
int clock_gettime(int clock, Moment*);
int pthread_cond_init(void* condition, const void* attributes);
int pthread_cond_broadcast(void* condition);
int pthread_cond_timedwait(void* condition, void* mutex, const Moment* deadline);
int pthread_create(void** thread, const void* attributes, void* (*body)(void*), void* argument);
int pthread_detach(void* thread);
int pthread_mutex_init(void* mutex, const void* attributes);
int pthread_mutex_lock(void* mutex);
int pthread_mutex_unlock(void* mutex);
int sched_yield();
int usleep(unsigned);
}

template <class Condition> INLINE void wait_until(Condition holds) {
    for (u64 spins = 0; !holds(); ++spins) {
        if (spins > (1 << 17) + 4096) usleep(100);
        else if (spins > 1 << 17) sched_yield();
    }
}

INLINE i64 nanoseconds_now() {
    Moment now;
    clock_gettime(0, &now);
    return now.seconds * 1000000000LL + now.nanoseconds;
}

// A helper stays awake this long after a job. Launches tend to follow each other, and waking the
// helpers can take as long as a launch.
constexpr u64 NANOSECONDS_AWAKE = 300000;

struct Job {
    void (*work)(void*, int seat);
    void* argument;
};

struct Pool;

// A launch hands its job to each helper separately, so helpers that are awake need no lock.
struct Helper {
    enum : u64 { IDLE, OFFERED, WORKING };

    alignas(64) u64 state;
    const Job* job;  // the job that has engaged this helper, if any
    // The helper's thread number in that job. The launching thread has seat 0.
    int seat;
    Helper* next_in_job;
    // The pool's mutex guards these.
    bool has_thread, is_asleep;
    Helper* next;
    Pool* pool;

    bool changes(u64 from, u64 to) {
        return fresh(&state) == from && __atomic_compare_exchange_n(&state, &from, to, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    }

    bool takes_job_soon() {
        for (const i64 began = nanoseconds_now(); !changes(OFFERED, WORKING); sched_yield())
            if (u64(nanoseconds_now() - began) > NANOSECONDS_AWAKE) return false;
        return true;
    }
};

// Returns zeroed, aligned memory. It is never freed, since helpers may outlive the interpreter.
template <class T> static T* new_zeroed() { return (T*)((u64(__builtin_calloc(1, sizeof(T) + 64)) + 63) / 64 * 64); }

struct Pool {
    alignas(64) char mutex[128], condition[128];  // larger than these types on any system
    Helper* helpers;

    // Sleeps until a job is offered. Returns false if none came for a second, so the thread must
    // end.
    bool sleep(Helper& helper) {
        Moment deadline;
        clock_gettime(0, &deadline);
        ++deadline.seconds;
        pthread_mutex_lock(mutex);
        helper.is_asleep = fresh(&helper.state) != Helper::OFFERED;
        while (helper.is_asleep && !pthread_cond_timedwait(condition, mutex, &deadline)) {}
        const bool goes_on = helper.has_thread = !helper.is_asleep;
        helper.is_asleep = false;
        pthread_mutex_unlock(mutex);
        return goes_on;
    }

    static void* serve(void* given) {
        Helper& helper = *(Helper*)given;
        do {
            while (helper.takes_job_soon()) {
                helper.job->work(helper.job->argument, helper.seat);
                __atomic_store_n(&helper.state, Helper::IDLE, __ATOMIC_RELEASE);
            }
        } while (helper.pool->sleep(helper));
        return nullptr;
    }

    // Offers the job to the first `count` free helpers, and returns them as a list. The order is
    // fixed, so that each helper tends to keep its seat.
    Helper* engage(const Job& job, int count) {
        Helper* engaged = nullptr;
        bool must_wake = false;
        pthread_mutex_lock(mutex);
        for (Helper** link = &helpers; count; link = &(*link)->next) {
            // With no memory for another helper, the job makes do with fewer.
            if (!*link && !(*link = new_zeroed<Helper>())) break;
            Helper& helper = **link;
            if (fresh(&helper.job)) continue;
            if (!helper.has_thread) {
                void* thread;
                helper.pool = this;
                if (pthread_create(&thread, nullptr, serve, &helper)) break;
                pthread_detach(thread);
                helper.has_thread = true;
            }
            helper.job = &job;
            helper.seat = engaged ? engaged->seat + 1 : 1;
            helper.next_in_job = engaged;
            __atomic_store_n(&helper.state, Helper::OFFERED, __ATOMIC_RELEASE);
            must_wake |= helper.is_asleep;
            helper.is_asleep = false;
            engaged = &helper;
            --count;
        }
        pthread_mutex_unlock(mutex);
        if (must_wake) pthread_cond_broadcast(condition);
        return engaged;
    }

    // Calls `work` on this thread in seat 0, and on up to `count` helpers. It waits only for the
    // helpers that have begun.
    void share(void (*work)(void*, int seat), void* argument, int count) {
        const Job job = {work, argument};
        Helper* next = count > 0 ? engage(job, count) : nullptr;
        work(argument, 0);
        while (Helper* helper = next) {
            next = helper->next_in_job;
            if (!helper->changes(Helper::OFFERED, Helper::IDLE)) wait_until([&] { return fresh(&helper->state) == Helper::IDLE; });
            __atomic_store_n(&helper->job, nullptr, __ATOMIC_RELEASE);
        }
    }
};

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT Pool* new_pool() {
    Pool* pool = new_zeroed<Pool>();
    pthread_mutex_init(pool->mutex, nullptr);
    pthread_cond_init(pool->condition, nullptr);
    return pool;
}
