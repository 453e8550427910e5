// Helper threads that all kernels of the process share. They are not Python's, which would each
// take the GIL twice a launch. One ends when it has been idle for a second.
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

struct Job {
    void (*work)(void*);
    void* argument;
    u64 wanted, active;  // helpers
    Job* next;
};

struct Pool {
    alignas(64) char mutex[128], condition[128];  // Roomier than any system's.
    Job* jobs;
    u64 threads, engaged;  // how many helpers there are, and how many the jobs have asked for

    // Needs the mutex.
    Job* claim() {
        Job* job = jobs;
        while (job && !job->wanted) job = job->next;
        if (job) --job->wanted, fetch_add(&job->active, 1);
        return job;
    }

    static void* serve(void* given) {
        Pool& pool = *(Pool*)given;
        pthread_mutex_lock(pool.mutex);
        for (bool is_patient = true;;) {
            if (Job* job = pool.claim()) {
                pthread_mutex_unlock(pool.mutex);
                job->work(job->argument);
                fetch_add(&job->active, -1);
                pthread_mutex_lock(pool.mutex);
                is_patient = true;
            } else if (is_patient) {
                Moment deadline;
                clock_gettime(0, &deadline);
                ++deadline.seconds;
                is_patient = !pthread_cond_timedwait(pool.condition, pool.mutex, &deadline);
            } else {
                --pool.threads;
                pthread_mutex_unlock(pool.mutex);
                return nullptr;
            }
        }
    }

    // Calls `work` here, and on up to so many helpers, and waits for those that have begun.
    void share(void (*work)(void*), void* argument, u64 helpers) {
        if (!helpers) return work(argument);
        pthread_mutex_lock(mutex);
        Job job = {work, argument, helpers, 0, jobs};
        jobs = &job;
        for (engaged += helpers; threads < engaged; ++threads) {
            void* thread;
            if (pthread_create(&thread, nullptr, serve, this)) break;
            pthread_detach(thread);
        }
        pthread_mutex_unlock(mutex);
        pthread_cond_broadcast(condition);

        work(argument);

        pthread_mutex_lock(mutex);
        Job** link = &jobs;
        while (*link != &job) link = &(*link)->next;
        *link = job.next;
        engaged -= helpers;
        pthread_mutex_unlock(mutex);
        wait_until([&] { return !fresh(&job.active); });
    }
};

#define EXPORT extern "C" __attribute__((visibility("default")))

// It is never freed, since its helpers may outlive the interpreter.
EXPORT Pool* new_pool() {
    Pool* pool = (Pool*)((u64(__builtin_calloc(1, sizeof(Pool) + 64)) + 63) / 64 * 64);
    pthread_mutex_init(pool->mutex, nullptr);
    pthread_cond_init(pool->condition, nullptr);
    return pool;
}
