// Finds segments of a scan that would write the same rows, in whatever order they come.
//
// Two ranges overlap if they start at the same row, or if one starts inside the other. So the
// starts are marked in a tree of bits: a bit for each row, then a bit for each nonzero word of
// those, and so on. A range touches only the words above its two ends, so the work does not depend
// on its length.
//
// `clear` must finish for all segments before any `mark`, and `mark` before any `holds_another`.
// `plan/families/_overlaps.py` reserves the memory.
#pragma once

struct Starts {
    const Program& program;
    i64 begin, end;  // the rows that one segment writes

    static INLINE i64 bytes(const Program& program) { return Program::may_overlap ? 8 * (program.room() / 63 + 12) : 0; }

    // A range that is out of bounds counts as empty. Another check reports it.
    INLINE Starts(const Program& program, i64 k) : program(program), begin(0), end(0) {
        if (k >= program.count()) return;
        const i64 first = Program::placed ? program.place(k) : program.begin(k);
        const i64 length = u64(program.offset(k + 1)) - u64(program.offset(k));
        if (length <= 0 || first < 0 || first > program.room() - length) return;
        begin = first;
        end = first + length;
    }

    // Calls `visit(word, bit, end_word, end_bit)` for each level of the tree, from the rows up,
    // until it returns false.
    template <class Visit> INLINE void climb(Visit visit) const {
        if (begin == end) return;
        u64* level = (u64*)program.launch.scratch;
        for (u64 low = begin, high = end, last = program.room() / 64;; low /= 64, high /= 64, last /= 64) {
            if (!visit(level + low / 64, 1ull << low % 64, level + high / 64, 1ull << high % 64) || !last) return;
            level += last + 1;
        }
    }

    INLINE void clear() const {
        climb([](volatile u64* word, u64, volatile u64* end_word, u64) {
            // All threads share the upper words, where a store costs far more than a load.
            if (*word) *word = 0;
            if (*end_word) *end_word = 0;
            return true;
        });
    }

    // Returns whether another segment starts at the same row.
    INLINE bool mark() const {
        bool is_taken = false;
        climb([&](u64* word, u64 bit, u64*, u64) {
            const u64 before = fetch_or(word, bit);
            is_taken = before & bit;
            return !before;  // Otherwise another thread has marked the levels above, or will.
        });
        return is_taken;
    }

    INLINE bool holds_another() const {
        bool found = false;
        climb([&](const u64* word, u64 bit, const u64* end_word, u64 end_bit) {
            const u64 after = *word & ~(bit | (bit - 1)), before = *end_word & (end_bit - 1);
            found = word == end_word ? after & before : after | before;
            return !found && word != end_word;
        });
        return found;
    }
};
