// What scans and reductions share on every processor.
//
// The work is a sequence of *positions*, in the order of folding. Each position maps to a row:
// backwards if the scan is reversed, and through the segment's own beginning if segments are
// *gathered*, that is, given by `begins` and `ends`. Segments are *placed* if `out_offsets` says
// where their results go. They are *counted* unless they are given by keys or flags.
//
// A *head* is the first position of a segment. Position 0 is always a head. The *carry* into some
// positions is the fold of the earlier positions of their segment.
//
// Along an axis, the lines follow each other, and each has the same segments. Rows and segments are
// then numbered through all lines. `Program::on_line` makes a copy that folds one line alone.
#pragma once
#include "overlaps.h"

using Row = Program::Row;
using Total = Program::Total;  // what one thread carries along: a row, perhaps of wider floats

// Converts a row to a total, or a total to a row.
template <class To, class From> INLINE To carried_as(const From& from) {
    if constexpr (is_same<To, From>) return from;
    else if constexpr (is_same<To, Row>) return Program::rounded(from);
    else return Program::total_of(from);
}

struct Layout {
    const Program& program;
    i64 lines = program.lines();
    // For one line: the first row that is in any segment, the number of positions, and the number
    // of segments.
    i64 first = 0, span = program.rows(), each = program.count();
    i64 positions, count;

    INLINE Layout(const Program& program) : program(program) {
        if constexpr (Program::gathered) {
            span = program.offset(each);
        } else if constexpr (Program::counted && !Program::is_whole) {
            // The offsets may not have been checked yet, so clamp them.
            first = greatest(0LL, least(program.offset(0), span));
            span = greatest(first, least(program.offset(each), span)) - first;
        }
        positions = lines * span;
        count = lines * each;
    }

    INLINE bool has_one_line() const { return !Program::has_axis || lines == 1; }
    INLINE i64 line_of(i64 segment) const { return has_one_line() || !each ? 0 : u64(segment) / each; }
    // Whether neighbouring positions are always neighbouring rows, unless segments are gathered.
    INLINE bool is_unbroken() const { return has_one_line() || span == program.rows(); }

    // The number of positions before a segment, in forward order.
    INLINE i64 offset(i64 segment) const {
        if constexpr (Program::is_whole) return segment * span;
        const i64 line = line_of(segment);
        return line * span + (program.offset(segment - line * each) - first);
    }

    // Where the k-th segment to be folded begins. `boundary(count)` is the end.
    INLINE i64 boundary(i64 k) const { return Program::reverse ? positions - offset(count - k) : offset(k); }

    // The first k in [low, high] whose boundary is not before `position`.
    INLINE i64 first_boundary_from(i64 position, i64 low, i64 high) const {
        while (low < high) {
            const i64 middle = low + (high - low) / 2;
            if (boundary(middle) < position) low = middle + 1;
            else high = middle;
        }
        return low;
    }

    // Returns the segment of position `begin + j`, for j < 32. `heads` has a bit for each of up to
    // 32 positions from `begin`. `before` is the segment of position `begin - 1`, and `last` is the
    // segment of the last of those positions.
    INLINE i64 segment_among(i64 begin, u32 heads, i64 before, i64 last, int j) const {
        if (last - before == count_bits(heads)) return before + count_bits(heads << (31 - j));
        // Some of the segments are empty, so counting heads is not enough.
        return first_boundary_from(begin + j + 1, before + 1, last + 1) - 1;
    }

    // Where segments are not counted: whether one begins at `position`.
    INLINE bool is_head(i64 position) const {
        const i64 later = Program::reverse ? positions - position : position;
        const bool breaks = program.breaks(position ? later - 1 : 0, position ? later : 0);
        return breaks | !(has_one_line() ? position : u64(position) % span);
    }

    INLINE i64 segment(i64 k) const { return Program::reverse ? count - 1 - k : k; }
    // The argument of `initial` for the k-th segment, which begins at `position`.
    INLINE i64 origin(i64 position, i64 k) const { return Program::counted ? segment(k) : forwards(position); }

    INLINE i64 unreversed(i64 position) const { return Program::reverse ? positions - 1 - position : position; }
    INLINE i64 forwards(i64 position) const {
        const i64 at = unreversed(position);
        if (Program::gathered || Program::is_whole || !Program::counted || is_unbroken()) return first + at;
        return first + at + u64(at) / span * (program.rows() - span);
    }
    INLINE i64 source(i64 position, i64 k) const {
        if constexpr (!Program::gathered) return forwards(position);
        const i64 line = line_of(segment(k));
        return line * program.rows() + program.begin(segment(k) - line * each) + (unreversed(position) - offset(segment(k)));
    }
    INLINE i64 target(i64 position, i64 k) const {
        if constexpr (!Program::placed) return source(position, k);
        const i64 line = line_of(segment(k));
        return line * program.room() + program.place(segment(k) - line * each) + (unreversed(position) - offset(segment(k)));
    }
};

constexpr i64 STEP = Program::reverse ? -1 : 1;  // from a row to the next, within a segment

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
    INLINE void write(i64 row, const Program::Inputs& inputs, const Row& total) {
        if (ok) note(program.write(row, inputs, total, fault), row);
    }
    INLINE void write(i64 row, const Row& total) {
        write(row, Program::rereads && !Program::placed ? program.fetch(row) : Program::Inputs{}, total);
    }

    // Returns the total with which segment k starts. That is `init` if there is one. Otherwise it
    // is the segment's first row, and `begin` moves past that row.
    template <bool Writes> INLINE Row start(const Layout& layout, i64 k, i64& begin) {
        if (Program::has_init) return initial(layout.origin(begin, k));
        const Row first = read(layout.source(begin, k));
        if (Writes) write(layout.target(begin, k), first);
        ++begin;
        return first;
    }

    // Folds [begin, end), the first positions of segment k, into a `Row` or a `Total`.
    template <bool Writes, class T = Row> INLINE T run(const Layout& layout, i64 k, i64 begin, i64 end) {
        const T first = carried_as<T>(start<Writes>(layout, k, begin));
        return extend<Writes>(layout, k, begin, end, first);
    }

    // Folds later positions of segment k on to `total`.
    template <bool Writes, class T> INLINE T extend(const Layout& layout, i64 k, i64 begin, i64 end, T total) {
        if (begin >= end) return total;
        const i64 source = layout.source(begin, k), target = layout.target(begin, k);
        for (i64 done = 0; done < end - begin && ok; ++done) {
            const i64 row = source + STEP * done;
            const T next = combine(total, carried_as<T>(read(row)), row);
            if (Writes) write(target + STEP * done, carried_as<Row>(Program::exclusive ? total : next));
            total = next;
        }
        return total;
    }
};

// Whether segment k of a line is empty and belongs to a reduction, so that it needs `fill_empty`.
INLINE bool needs_filling(const Program& program, i64 k) {
    return Program::fills_empty && k < program.count() && program.offset(k) == program.offset(k + 1);
}

INLINE void fill_empty(Folder& folder, i64 k, i64 line) {
    const i64 segment = line * folder.program.count() + k;
    folder.write(segment, folder.initial(segment));
}

// Checks segment k before the fold. Without an axis, it also fills the segment if that is empty.
INLINE void prepare_segment(Folder& folder, i64 k) {
    const Program& program = folder.program;
    if (folder.ok) folder.note(program.check(k, folder.fault), k);
    if (!Program::has_axis && needs_filling(program, k)) fill_empty(folder, k, 0);
}

// Runs segment k's part of the marking pass or of the checking pass of `overlaps.h`.
template <bool Marks> INLINE void check_overlap(Folder& folder, i64 k) {
    if constexpr (Program::may_overlap) {
        const Starts starts(folder.program, k);
        if (folder.ok && (Marks ? starts.mark() : starts.holds_another()))
            folder.note(folder.program.refuse_overlap(k, starts.begin, starts.end, folder.fault), k);
    }
}

// The fold's own scratch memory, which comes after that of `overlaps.h`.
INLINE char* scratch_of(const Program& program) { return program.launch.scratch + Starts::bytes(program); }

// Whether `prepare_segment` has nothing to do. This has no branch, so that its loads overlap.
INLINE bool is_plain_segment(const Program& program, i64 k) {
    if constexpr (Program::gathered || Program::placed) return false;
    const i64 begin = program.offset(k), end = program.offset(least(k + 1, program.count()));
    return (begin >= 0) & (end <= program.rows()) & (Program::fills_empty ? begin < end : begin <= end);
}

// Counts the rows that are in no segment. They still go through any fused transform, and into a
// scan's new columns.
INLINE i64 count_outside(const Layout& layout) {
    if constexpr (Program::gathered) return Program::passes_through ? layout.lines * layout.program.rows() : 0;
    return layout.lines * layout.program.rows() - layout.positions;
}

INLINE void prepare_outside(Folder& folder, const Layout& layout, i64 k) {
    i64 line = 0, row = k;
    if (!layout.has_one_line()) {
        const i64 outside = layout.program.rows() - (Program::gathered ? 0 : layout.span);
        const bool is_across = layout.program.launch.way == ACROSS_LINES;
        line = is_across ? u64(k) % layout.lines : u64(k) / outside;
        row = is_across ? u64(k) / layout.lines : u64(k) % outside;
    }
    row += line * layout.program.rows() + (Program::gathered || row < layout.first ? 0 : layout.span);
    const Row unchanged = folder.read(row);
    if constexpr (Program::passes_through) folder.write(row, unchanged);
}
