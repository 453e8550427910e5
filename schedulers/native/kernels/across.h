// A fold along an axis, where lines lie side by side. A task goes down a few neighbouring lines
// together, through the segments that begin in its rows.
#pragma once
#include "segments.h"
#include "team.h"

// The bounds on the number of lines in a task. Long runs of memory are read faster, but there must
// be enough tasks to share. The lines' totals are on the stack, so large totals allow fewer lines.
constexpr i64 LEAST_WIDTH = 16, MOST_WIDTH = sizeof(Total) <= 32 ? 512 : 32;

// Folds [begin, end), the first positions of segment k, in `width` lines from `first` on.
template <class T, class P> INLINE bool fold_beside(const P& first, i64 width, i64 k, i64 begin, i64 end) {
    P line = first;
    const Layout layout(line);
    Folder folder{line};
    T totals[MOST_WIDTH];
    for (i64 position = begin; position < end; ++position, line.move_across(-width)) {
        const i64 row = layout.forwards(position);
        for (i64 j = 0; j < width; ++j, line.move_across(1)) {
            const bool is_head = P::counted ? position == begin : layout.is_head(position);
            const T item = carried_as<T>(folder.read(row));
            T before = item;
            if (!is_head) before = totals[j];
            else if (P::has_init) before = carried_as<T>(folder.initial(layout.origin(position, k)));
            totals[j] = is_head && !P::has_init ? item : folder.combine(before, item, row);
            if (!P::reduces) folder.write(row, carried_as<Row>(P::exclusive ? before : totals[j]));
            else if (position + 1 == end) folder.write(k, carried_as<Row>(totals[j]));
            if (folder.ok) continue;
            folder.report();
            return false;
        }
    }
    return true;
}

// This works on a local copy of the program. No store can alias it, so its fields stay in
// registers.
template <class P> __attribute__((noinline)) static void fold_lines(const P& program, i64 line, i64 width, i64 begin, i64 end) {
    const P first = program.on_line(line, 0);
    const Layout layout(first);
    if constexpr (!P::counted) {
        fold_beside<Total>(first, width, 0, 0, layout.positions);
    } else {
        const i64 last = layout.first_boundary_from(least(end, layout.positions), 0, layout.count);
        for (i64 k = layout.first_boundary_from(begin, 0, last); k < last; ++k) {
            const i64 head = layout.boundary(k), stop = layout.boundary(k + 1);
            const bool is_short = !is_same<Total, Row> && stop - head <= P::short_run;
            if (!(is_short ? fold_beside<Row>(first, width, k, head, stop) : fold_beside<Total>(first, width, k, head, stop))) return;
        }
    }
}

template <class P> INLINE void fold_across(const P& program, Member& member) {
    if constexpr (P::has_axis) {
        const i64 beside = program.extents_of_rows().shape[P::rank_of_rows - 2];
        const i64 share = program.lines() * greatest(program.count(), 1LL) / (4 * member.threads);
        const i64 width = least(ceil_div(share + 1, LEAST_WIDTH) * LEAST_WIDTH, MOST_WIDTH);
        const i64 across = ceil_div(beside, width), rows = CHUNK / least(width, beside);
        const i64 down = P::counted && !P::is_whole ? ceil_div(program.rows(), rows) : 1;
        member.phase(program.lines() / beside * down * across, [&](i64 task) {
            const i64 first = task % across * width, begin = task / across % down * rows;
            fold_lines(program, task / across / down * beside + first, least(width, beside - first), begin, begin + rows);
        });
    }
}
