// Scans and reductions, balanced by elements. The chunks do not depend on the number of threads,
// so neither do the results.
//
// A chunk finishes at once all that follows its first head. What comes before that is its *lead*,
// which needs the carry from the chunks before, and is finished in a second pass.
#pragma once
#include "segments.h"
#include "team.h"

struct Chunk {
    Row tail;   // the fold from the last head, or of the whole chunk if it has none
    Row carry;  // the fold of the lead's segment up to this chunk
    i64 segment, lead_end;
};
static_assert(sizeof(Chunk) <= 2 * sizeof(Row) + 32, "the host reserves this much");

struct Chunks {
    const Program program;  // No store can change a copy, so its fields stay in registers.
    const Layout layout{program};
    Folder folder{program};
    Chunk* const chunks = (Chunk*)scratch_of(program);
    const i64 span = greatest(CHUNK, ceil_div(layout.positions, count(program.launch)));

    static INLINE i64 count(const Launch& launch) { return greatest(1LL, ceil_div(launch.size, CHUNK)); }
    INLINE ~Chunks() { folder.report(); }

    INLINE i64 begin_of(i64 chunk) const { return least(chunk * span, layout.positions); }

    // The end of the segment that goes on at `position`, or `limit` if that is sooner.
    INLINE i64 end_of(i64 k, i64 position, i64 limit) const {
        if constexpr (Program::counted) return least(layout.boundary(k + 1), limit);
        while (position < limit && !layout.is_head(position)) ++position;
        return position;
    }

    INLINE void finish(i64 k, i64 end, const Row& total) {
        if (Program::reduces && layout.boundary(k + 1) == end) folder.write(k, total);
    }

    INLINE void prepare(i64 task, i64 tasks) {
        const i64 segments = ceil_div(layout.count + 1, tasks), outside = ceil_div(count_outside(layout), tasks);
        for (i64 k = task * segments; k < least((task + 1) * segments, layout.count + 1); ++k)
            if (!is_plain_segment(program, k)) prepare_segment(folder, k);
        for (i64 k = task * outside; k < least((task + 1) * outside, count_outside(layout)); ++k)
            prepare_outside(folder, layout, k);
    }

    template <bool Marks> INLINE void check_overlaps(i64 task) {
        for (i64 k = task * CHUNK; k < least((task + 1) * CHUNK, layout.count); ++k) check_overlap<Marks>(folder, k);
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
            chunk.tail = folder.extend<false>(layout, k, begin + 1, end, folder.read(layout.source(begin, k)));

        for (i64 head = chunk.lead_end; head < end && folder.ok;) {
            const i64 stop = end_of(++k, head + 1, Program::sequential ? layout.positions : end);
            if (stop == head) continue;
            chunk.tail = folder.run<!Program::reduces>(layout, k, head, stop);
            finish(k, stop, chunk.tail);
            head = stop;
        }
    }

    INLINE void find_carries() {
        Row carry = {};
        for (i64 number = 0; begin_of(number) < layout.positions; ++number) {
            Chunk& chunk = chunks[number];
            chunk.carry = carry;
            const bool has_head = chunk.lead_end < begin_of(number + 1);
            carry = has_head ? chunk.tail : folder.combine(carry, chunk.tail, layout.forwards(begin_of(number)));
            if (!has_head) finish(chunk.segment, chunk.lead_end, carry);
        }
    }

    INLINE void second_pass(i64 number) {
        const Chunk& chunk = chunks[number];
        const i64 begin = begin_of(number), end = chunk.lead_end;
        if (begin == end || (Program::reduces && end == begin_of(number + 1))) return;
        finish(chunk.segment, end, folder.extend<!Program::reduces>(layout, chunk.segment, begin, end, chunk.carry));
    }
};

static void work(Member member) {
    const Program& program = *member.program;
    const i64 chunks = Chunks::count(program.launch);
    if constexpr (Program::counted) {
        const i64 tasks = ceil_div(greatest(program.rows() / 8, program.count()) + 1, CHUNK);
        member.phase(tasks, [&](i64 task) { Chunks{program}.prepare(task, tasks); });
    }
    if constexpr (Program::may_overlap) {
        const i64 tasks = ceil_div(program.count(), CHUNK);
        member.phase(tasks, [&](i64 task) { Chunks{program}.check_overlaps<true>(task); });
        member.phase(tasks, [&](i64 task) { Chunks{program}.check_overlaps<false>(task); });
    }
    member.phase(chunks, [&](i64 number) { Chunks{program}.first_pass(number); });
    if constexpr (!Program::sequential) {
        member.phase(1, [&](i64) { Chunks{program}.find_carries(); });
        member.phase(chunks, [&](i64 number) { Chunks{program}.second_pass(number); });
    }
}
