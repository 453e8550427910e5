// Scans and reductions, balanced by elements. The chunks do not depend on the number of threads, so
// neither do the results. `segments.h` defines the terms.
//
// The first pass finishes everything in a chunk from its first head on. The rows before that head
// are the chunk's *lead*. They need the carry from the earlier chunks, so a second pass finishes
// them.
//
// Along a long segment, the rounding errors of 32-bit floats would add up. So a built-in operator
// carries a `Total` of doubles, and a user's is applied pairwise where `Program::pairwise` says so.
#pragma once
#include "across.h"
#include "disjoint.h"
#include "pairwise.h"
#include "team.h"

struct Chunk {
    Total tail;   // the fold from the last head, or of the whole chunk if it has none
    Total carry;  // the fold of the lead's segment up to this chunk
    i64 segment, lead_end;
    bool tail_is_long, lead_is_long;  // whether those segments are folded pairwise
};
static_assert(sizeof(Chunk) <= 4 * sizeof(Row) + 40, "the host reserves this much");

struct Chunks {
    const Program program;  // No store can alias this copy, so its fields stay in registers.
    const Layout layout{program};
    Folder folder{program};
    Chunk* const chunks = (Chunk*)scratch_of(program);
    const i64 span = greatest(CHUNK, ceil_div(layout.positions, count(program.launch)));

    static INLINE i64 count(const Launch& launch) { return greatest(1LL, ceil_div(launch.size, CHUNK)); }
    INLINE ~Chunks() { folder.report(); }

    INLINE i64 begin_of(i64 chunk) const { return least(chunk * span, layout.positions); }

    // Returns the end of the segment that continues at `position`, or `limit` if that is sooner.
    INLINE i64 end_of(i64 k, i64 position, i64 limit) const {
        if constexpr (Program::counted) return least(layout.boundary(k + 1), limit);
        while (position < limit && !layout.is_head(position)) ++position;
        return position;
    }

    INLINE void finish(i64 k, i64 end, const Total& total) {
        if (Program::reduces && layout.boundary(k + 1) == end) folder.write(k, carried_as<Row>(total));
    }

    // Whether the segment is long enough to fold pairwise. A shorter one is scanned in order,
    // exactly as a plain loop would.
    INLINE bool is_long(i64 k, i64 head, i64 stop) const {
        const i64 limit = head + 2 * span + 1;
        return limit <= layout.positions && end_of(k, stop, limit) == limit;
    }

    template <bool Writes> INLINE Total extend(i64 k, i64 begin, i64 end, const Total& total, bool is_long) {
        // The CPU can overlap the work of independent leaves. So if nothing is written, pairwise
        // folding also makes up for the cost of a wider `Total`.
        if constexpr (Program::pairwise || (!Writes && !is_same<Total, Row>))
            if (is_long) return extend_pairwise<Writes>(program, folder, k, begin, end, total);
        return folder.extend<Writes>(layout, k, begin, end, total);
    }

    INLINE void prepare(i64 task, i64 tasks) {
        const i64 segments = ceil_div(layout.each + 1, tasks), outside = ceil_div(count_outside(layout), tasks);
        for (i64 k = task * segments; k < least((task + 1) * segments, layout.each + 1); ++k) {
            if (is_plain_segment(program, k)) continue;
            prepare_segment(folder, k);
            if (Program::has_axis && needs_filling(program, k))
                for (i64 line = 0; line < layout.lines; ++line) fill_empty(folder, k, line);
        }
        for (i64 k = task * outside; k < least((task + 1) * outside, count_outside(layout)); ++k)
            prepare_outside(folder, layout, k);
    }

    INLINE void first_pass(i64 number) {
        Chunk& chunk = chunks[number];
        const i64 begin = begin_of(number), end = begin_of(number + 1);
        chunk.lead_end = begin;
        if (begin == end) return;
        i64 k = Program::counted ? layout.first_boundary_from(begin, 0, layout.count) - 1 : 0;
        chunk.segment = k;
        chunk.lead_end = end_of(k, begin, end);
        if (chunk.lead_end == end && !Program::sequential)
            chunk.tail = extend<false>(k, begin + 1, end, carried_as<Total>(folder.read(layout.source(begin, k))), true);

        i64 head = chunk.lead_end;
        chunk.tail_is_long = false;
        while (head < end && folder.ok) {
            const i64 stop = end_of(++k, head + 1, Program::sequential ? layout.positions : end);
            if (stop == head) continue;
            if (Program::pairwise && stop == end && is_long(k, head, stop)) break;
            if (!is_same<Total, Row> && stop - head <= Program::short_run)
                chunk.tail = carried_as<Total>(folder.run<!Program::reduces>(layout, k, head, stop));
            else chunk.tail = folder.run<!Program::reduces, Total>(layout, k, head, stop);
            finish(k, stop, chunk.tail);
            head = stop;
        }
        if (Program::pairwise && head < end && folder.ok) {
            const Total first = carried_as<Total>(folder.start<!Program::reduces>(layout, k, head));
            chunk.tail = extend<!Program::reduces>(k, head, end, first, chunk.tail_is_long = true);
        }
    }

    INLINE bool has_lead_only(i64 number) const {
        return begin_of(number) < layout.positions && chunks[number].lead_end == begin_of(number + 1);
    }

    // Gives each of the chunks [first, last) its carry, and returns the fold of their tails.
    Total carry_across(i64 first, i64 last, const Total& carry) {
        if (last - first == 1) {
            chunks[first].carry = carry;
            return chunks[first].tail;
        }
        const i64 middle = first + (last - first) / 2, near = layout.forwards(begin_of(middle));
        const Total left = carry_across(first, middle, carry);
        const Total right = carry_across(middle, last, folder.combine(carry, left, near));
        return folder.combine(left, right, near);
    }

    // Finds every chunk's carry. It takes each chunk that has a head together with the chunks after
    // it that have none.
    INLINE void find_carries() {
        for (i64 head = 0, next; begin_of(head) < layout.positions; head = next) {
            Total carry = chunks[head].tail;
            for (next = head + 1; has_lead_only(next);) ++next;
            if (next > head + 1) {
                carry = folder.combine(carry, carry_across(head + 1, next, carry), layout.forwards(begin_of(head + 1)));
                finish(chunks[next - 1].segment, begin_of(next), carry);
            }
            if (begin_of(next) < layout.positions) chunks[next].carry = carry;
            for (i64 later = head + 1; later <= next && begin_of(later) < layout.positions; ++later)
                chunks[later].lead_is_long = chunks[head].tail_is_long;
        }
    }

    INLINE void second_pass(i64 number) {
        const Chunk& chunk = chunks[number];
        const i64 begin = begin_of(number), end = chunk.lead_end;
        if (begin == end || (Program::reduces && end == begin_of(number + 1))) return;
        finish(chunk.segment, end, extend<!Program::reduces>(chunk.segment, begin, end, chunk.carry, chunk.lead_is_long));
    }
};

static void work(Member member) {
    const Program& program = *member.program;
    const i64 chunks = Chunks::count(program.launch);
    if constexpr (Program::counted) {
        const i64 tasks = ceil_div(greatest(program.launch.size / 8, program.count()) + 1, CHUNK);
        member.phase(tasks, [&](i64 task) { Chunks{program}.prepare(task, tasks); });
    }
    if constexpr (Program::may_overlap) check_overlaps(member);
    if (Program::has_axis && program.launch.way == ACROSS_LINES) return fold_across(program, member);
    member.phase(chunks, [&](i64 number) { Chunks{program}.first_pass(number); });
    if constexpr (!Program::sequential) {
        member.phase(1, [&](i64) { Chunks{program}.find_carries(); });
        member.phase(chunks, [&](i64 number) { Chunks{program}.second_pass(number); });
    }
}
