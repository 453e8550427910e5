// What every kernel is told, and how it reports errors and printed lines to the host.
// `_mailbox.py` reads and writes the same layouts.
#pragma once
#include "fault.h"

constexpr int BRANCHES = 64;
constexpr u64 LOG_WORDS = 1 << 17;
constexpr u64 LOOK_EVERY = 500000;

// A run's status, in the kernels' own memory. `failed` and `halted` have a bit for each branch.
struct Status {
    u64 failed;
    u64 halted;  // by a stop request, or by another branch's error
    u64 next_look;  // when to look for a stop request again, in nanoseconds
    u64 printed;
    u32 halted_by[BRANCHES];
    alignas(16) char spare[16];  // a safe address to use for the element of an empty array
};

// The first two words of a status.
struct Ended {
    u64 failed, halted;
};

struct Report {
    u32 launch, site;
    i64 index;
    u64 words[30];
};

// Lives in memory that the host can read and write directly, with no driver call.
struct Mailbox {
    u32 stop_requested, halted, log_overflowed, unused;
    Report reports[BRANCHES];
};

#ifdef __CUDACC__
INLINE u64 fetch_or(u64* word, u64 bits) { return atomicOr(word, bits); }
INLINE u64 fetch_add(u64* word, u64 amount) { return atomicAdd(word, amount); }
INLINE int count_bits(u64 bits) { return __popcll(bits); }
template <class T> INLINE T fresh(const T* word) { return *(const volatile T*)word; }
// Loads through the nearest cache, so it may miss what the running kernel has written.
INLINE u64 at_launch(const u64* word) {
    u64 found;
    asm volatile("ld.global.ca.u64 %0, [%1];" : "=l"(found) : "l"(word));
    return found;
}
INLINE Ended ended_at_launch(const Status* status) {
    Ended found;
    asm volatile("ld.global.ca.v2.u64 {%0, %1}, [%2];" : "=l"(found.failed), "=l"(found.halted) : "l"(status));
    return found;
}
#else
INLINE u64 fetch_or(u64* word, u64 bits) { return __atomic_fetch_or(word, bits, __ATOMIC_ACQ_REL); }
INLINE u64 fetch_add(u64* word, u64 amount) { return __atomic_fetch_add(word, amount, __ATOMIC_ACQ_REL); }
INLINE int count_bits(u64 bits) { return __builtin_popcountll(bits); }
template <class T> INLINE T fresh(const T* word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }
INLINE Ended ended_at_launch(const Status* status) { return {fresh(&status->failed), fresh(&status->halted)}; }
#endif

// How a kernel goes through its arrays. The host chooses among the first five. The others are set
// only in specialized copies of the program, where the compiler sees them as constants.
enum Way : u8 { BY_INDEX, BY_LINES, AS_ONE_LINE, WITH_PRIVATE_COPIES, ACROSS_LINES, ON_LINE, IN_PRIVATE, AWAY_FROM_EDGES };

// How a fold that goes across lines is cut into tiles.
struct Tiling {
    u16 width, depth;  // a tile's lines, and its threads for each line
    u32 rounds;        // the strips of rows that each thread takes
    u32 across, down;  // how many tiles there are
};

struct Launch {
    Status* status;
    Mailbox* mailbox;
    u64* log;
    char* scratch;
    u64 watched;  // a bit for each branch on which this kernel depends
    i64 size;
    Tiling tiling;
    u32 id;
    u8 branch;
    bool ends_round;
    bool is_packed;  // whether the arrays allow the faster copy `Program::packed()`
    Way way;

    INLINE bool is_on_line() const { return way == ON_LINE; }

    // Whether an earlier step has failed or halted, so that this one must not run.
    INLINE bool is_skipped() const { return is_skipped(ended_at_launch(status)); }
    INLINE bool is_skipped(Ended ended) const {
        if (!((ended.failed | ended.halted) & watched)) return false;
        if (!(ended.halted & watched)) return true;
        // The kernel that halted its branch must still finish. The next kernel clears that
        // exemption, which would otherwise apply again when a graph is replayed.
        if (fresh(&status->halted_by[branch]) == id) return ended.failed & watched;
        status->halted_by[branch] = 0;
        return true;
    }

    // In a graph, a map may start while the kernel before it is still running, which hides the time
    // to launch it. The map must call this before it touches memory.
    INLINE Ended wait_for_turn() const {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
        asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
        return ended_at_launch(status);
    }

    INLINE bool has_failed() const { return fresh(&status->failed) & watched; }
    INLINE bool has_ended() const { return (fresh(&status->failed) | fresh(&status->halted)) & watched; }

    // Keeps the first error of each branch.
    template <int Words> INLINE void report(const FaultOf<Words>& fault, i64 index) const {
        if (has_failed()) return;
        const u64 before = fetch_or(&status->failed, 1ull << branch);
        if (before >> branch & 1) return;
        Report& report = mailbox->reports[count_bits(before)];
        report.launch = id;
        report.site = fault.site;
        report.index = index;
        for (int k = 0; k < Words; ++k) report.words[k] = fault.words[k];
    }

#ifdef __CUDACC__
    // Halts the branch if a stop was requested or a kernel has failed. One thread of a round's last
    // kernel calls it. That kernel finishes, and the next is skipped.
    INLINE void look_for_stop() const {
        u64 now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
        // Reading the mailbox crosses the bus, which would slow down short rounds.
        if (at_launch(&status->next_look) - now < LOOK_EVERY) return;
        status->next_look = now + LOOK_EVERY;
        if (!fresh(&mailbox->stop_requested) && !fresh(&status->failed)) return;
        status->halted_by[branch] = id;
        __threadfence();
        fetch_or(&status->halted, 1ull << branch);
        mailbox->halted = 1;
    }
#endif

    template <class... Numbers> INLINE void print(u32 site, Numbers... numbers) const {
        constexpr u64 length = (1 + ... + words_in<Numbers>);
        const u64 at = fetch_add(&status->printed, length);
        if (at + length > LOG_WORDS) {
            mailbox->log_overflowed = 1;
            return;
        }
        [[maybe_unused]] u64* next = put(log + at, u64(site) << 32 | id);
        ((next = put(next, numbers)), ...);
    }
};
