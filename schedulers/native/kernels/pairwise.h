// Folds a run of one segment by halves, so that rounding grows with the logarithm of its length.
#pragma once
#include "segments.h"

constexpr i64 LEAF = 32;  // positions that are folded one after another

struct Pairwise {
    const Program program;
    const i64 k;
    const Layout layout{program};
    Folder folder{program};

    // Returns the fold of [begin, end) alone. The results that it writes also include `before`, the
    // fold of the earlier positions.
    template <bool Writes> Total fold(i64 begin, i64 end, const Total before) {
        if (end - begin <= LEAF) return leaf<Writes>(begin, end, before);
        const i64 middle = begin + ceil_div(end - begin, 2 * LEAF) * LEAF, near = layout.source(middle, k);
        const Total left = fold<Writes>(begin, middle, before);
        const Total right = fold<Writes>(middle, end, Writes ? folder.combine(before, left, near) : before);
        return folder.combine(left, right, near);
    }

    template <bool Writes> INLINE Total leaf(i64 begin, i64 end, const Total& before) {
        Total own = {}, running = before;
        for (i64 position = begin; position < end && folder.ok; ++position) {
            const i64 row = layout.source(position, k);
            const Total item = carried_as<Total>(folder.read(row));
            own = position == begin ? item : folder.combine(own, item, row);
            if constexpr (Writes) {
                const Total next = folder.combine(before, own, row);
                folder.write(layout.target(position, k), carried_as<Row>(Program::exclusive ? running : next));
                running = next;
            }
        }
        return own;
    }
};

// Like `Folder::extend`, but pairwise. It works on copies of the program and the folder, so that
// the caller's can stay in registers.
template <bool Writes>
INLINE Total extend_pairwise(const Program& program, Folder& folder, i64 k, i64 begin, i64 end, const Total& total) {
    if (begin == end || !folder.ok) return total;
    Pairwise halves{program, k};
    const Total rest = halves.fold<Writes>(begin, end, total);
    halves.folder.report();
    folder.ok = halves.folder.ok;
    return folder.combine(total, rest, halves.layout.source(begin, k));
}
