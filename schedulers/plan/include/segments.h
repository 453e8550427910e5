// What scans and reductions share on every processor.
//
// The work is a run of *positions*, in the order of folding. Each maps to a row: backwards if the
// scan is reversed, and through the segment's own beginning where segments are gathered.
// Position 0 always begins a segment.
#pragma once
#include "overlaps.h"

using Row = Program::Row;
using Total = Program::Total;  // what one thread carries along: a row, perhaps of wider floats

// A row as a total, or a total as a row.
template <class To, class From> INLINE To carried_as(const From& from) {
    if constexpr (is_same<To, From>) return from;
    else if constexpr (is_same<To, Row>) return Program::rounded(from);
    else return Program::total_of(from);
}

struct Layout {
    const Program& program;
    i64 first = 0, positions, count;

    INLINE Layout(const Program& program) : program(program), positions(program.rows()), count(program.count()) {
        if constexpr (Program::gathered) {
            positions = program.offset(count);
        } else if constexpr (Program::counted) {
            // These may not be checked yet.
            first = greatest(0LL, least(program.offset(0), positions));
            positions = greatest(first, least(program.offset(count), positions)) - first;
        }
    }

    // Where the k-th segment to be folded begins. `boundary(count)` is the end.
    INLINE i64 boundary(i64 k) const {
        if constexpr (Program::reverse) return positions - (program.offset(count - k) - first);
        else return program.offset(k) - first;
    }

    // The first k in [low, high] whose boundary is not before `position`.
    INLINE i64 first_boundary_from(i64 position, i64 low, i64 high) const {
        while (low < high) {
            const i64 middle = low + (high - low) / 2;
            if (boundary(middle) < position) low = middle + 1;
            else high = middle;
        }
        return low;
    }

    // Where segments are not counted: whether one begins at `position`.
    INLINE bool is_head(i64 position) const {
        const i64 later = Program::reverse ? positions - position : position;
        const bool breaks = program.breaks(position ? later - 1 : 0, position ? later : 0);
        return breaks | !position;
    }

    INLINE i64 segment(i64 k) const { return Program::reverse ? count - 1 - k : k; }
    INLINE i64 forwards(i64 position) const {
        return first + (Program::reverse ? positions - 1 - position : position);
    }
    INLINE i64 source(i64 position, i64 k) const {
        if constexpr (!Program::gathered) return forwards(position);
        else return program.begin(segment(k)) + (forwards(position) - program.offset(segment(k)));
    }
    INLINE i64 target(i64 position, i64 k) const {
        if constexpr (!Program::placed) return source(position, k);
        else return program.place(segment(k)) + (forwards(position) - program.offset(segment(k)));
    }
};

// Calls the program's functions until one fails. From then on it calls none, so nothing that a
// failure left undefined reaches the operator.
struct Folder {
    const Program& program;
    bool ok = true, failed_here = false;
    i64 failed_at = 0;
    Program::Fault fault = {};

    INLINE void note(bool succeeded, i64 index) {
        if (succeeded) return;
        ok = false;
        failed_here = true;
        failed_at = index;
    }
    INLINE void report() const {
        if (failed_here) program.launch.report(fault, failed_at);
    }

    INLINE Row read(i64 row, const Program::Inputs& inputs) {
        Row made = {};
        if (ok) note(program.read(row, inputs, made, fault), row);
        return made;
    }
    INLINE Row read(i64 row) { return read(row, program.fetch(row)); }
    template <class T> INLINE T combine(const T& left, const T& right, i64 near) {
        T made = right;
        if (ok) note(program.combine(left, right, made, fault), near);
        return made;
    }
    INLINE Row initial(i64 segment) {
        Row made = {};
        if (ok) note(program.initial(segment, made, fault), segment);
        return made;
    }
    INLINE void write(i64 row, const Row& total) {
        if (ok) note(program.write(row, total, fault), row);
    }

    // The row with which segment k starts: `init`, or else its first, which `begin` moves past.
    template <bool Writes> INLINE Row start(const Layout& layout, i64 k, i64& begin) {
        if (Program::has_init) return initial(layout.segment(k));
        const Row first = read(layout.source(begin, k));
        if (Writes) write(layout.target(begin, k), first);
        ++begin;
        return first;
    }

    // Folds the positions [begin, end) with which segment k starts, in a `Row` or a `Total`.
    template <bool Writes, class T = Row> INLINE T run(const Layout& layout, i64 k, i64 begin, i64 end) {
        const T first = carried_as<T>(start<Writes>(layout, k, begin));
        return extend<Writes>(layout, k, begin, end, first);
    }

    // Folds later positions of segment k on to `total`.
    template <bool Writes, class T> INLINE T extend(const Layout& layout, i64 k, i64 begin, i64 end, T total) {
        for (i64 position = begin; position < end && ok; ++position) {
            const i64 row = layout.source(position, k);
            const T next = combine(total, carried_as<T>(read(row)), row);
            if (Writes) write(layout.target(position, k), carried_as<Row>(Program::exclusive ? total : next));
            total = next;
        }
        return total;
    }
};

// Item `k` of the work that comes before the fold: checking segment k, and giving it its result
// if it is an empty one of a reduction.
INLINE void prepare_segment(Folder& folder, i64 k) {
    const Program& program = folder.program;
    if (folder.ok) folder.note(program.check(k, folder.fault), k);
    if constexpr (Program::reduces) {
        if (k < program.count() && program.offset(k) == program.offset(k + 1))
            folder.write(k, folder.initial(k));
    }
}

// Item `k` of each of the two passes that follow `Starts::clear`, where segments could write the same rows.
template <bool Marks> INLINE void check_overlap(Folder& folder, i64 k) {
    if constexpr (Program::may_overlap) {
        const Starts starts(folder.program, k);
        if (folder.ok && (Marks ? starts.mark() : starts.holds_another()))
            folder.note(folder.program.refuse_overlap(k, starts.begin, starts.end, folder.fault), k);
    }
}

// The launch's scratch, after what those passes use.
INLINE char* scratch_of(const Program& program) { return program.launch.scratch + Starts::bytes(program); }

// Whether `prepare_segment` has nothing to do. This has no branch, so that its loads overlap.
INLINE bool is_plain_segment(const Program& program, i64 k) {
    if constexpr (Program::gathered || Program::placed) return false;
    const i64 begin = program.offset(k), end = program.offset(least(k + 1, program.count()));
    return (begin >= 0) & (end <= program.rows()) & (Program::reduces ? begin < end : begin <= end);
}

// Rows in no segment still go through any fused transform, and into a scan's new columns.
INLINE i64 count_outside(const Layout& layout) {
    if constexpr (Program::gathered) return Program::passes_through ? layout.program.rows() : 0;
    return layout.program.rows() - layout.positions;
}

INLINE void prepare_outside(Folder& folder, const Layout& layout, i64 k) {
    const i64 row = Program::gathered || k < layout.first ? k : k + layout.positions;
    const Row unchanged = folder.read(row);
    if constexpr (Program::passes_through) folder.write(row, unchanged);
}
