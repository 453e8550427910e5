// One block's work on a tile of positions, which it keeps in shared memory.
//
// Global memory is read and written a warp's width at a time, whatever the strides. In between,
// each thread owns ITEMS consecutive positions, and folds them serially.
#pragma once
#include "warp.cuh"

constexpr int WARPS = THREADS / 32;
constexpr int TILE = THREADS * ITEMS;
constexpr int INPUT_WORDS = (sizeof(Program::Inputs) + 3) / 4 + (Program::counted ? 0 : 2);
constexpr int BATCH = LOADS / INPUT_WORDS >= ITEMS ? ITEMS
                      : LOADS / INPUT_WORDS >= 16  ? 16
                      : LOADS / INPUT_WORDS >= 8   ? 8
                      : LOADS / INPUT_WORDS >= 4   ? 4
                      : LOADS / INPUT_WORDS >= 2   ? 2 : 1;
constexpr int UNROLL = Program::is_short ? ITEMS : 1;
// Whether items need the numbers of their segments.
constexpr bool NUMBERED = Program::gathered || Program::placed || (Program::counted && Program::init_varies);

struct Shared {
    // A slot of padding after each thread's items avoids bank conflicts.
    Planes<(ITEMS > 1 ? TILE + THREADS : TILE)> rows;
    u32 heads[TILE / 32];
    // For each word of `heads`, the segment of the item before that word.
    i64 segments[NUMBERED ? TILE / 32 + 1 : 1];
    i64 sources[Program::gathered ? TILE / 32 : 1];  // the row of each word's first item
    Words warp_rows[WARPS];
    bool warp_closed[WARPS];
};

INLINE int warp() { return threadIdx.x / 32; }

struct Tile {
    Shared& shared;
    Folder& folder;
    const Layout& layout;
    i64 begin;
    int size;
    // The first segments that begin at or after the tile's start, and at or after its end.
    i64 first_boundary, last_boundary;
    u32 heads = 0;         // a bit for each of this thread's items that is a head
    u32 closed_lanes = 0;  // a bit for each lane of this warp that has a head
    // The fold from the warp's start, or from the last head, to this thread's last item.
    Row lanes_total = {};

    static INLINE int slot(u32 item) { return ITEMS > 1 ? item + item / ITEMS : item; }
    static INLINE int own_slot(int k) { return threadIdx.x * (ITEMS > 1 ? ITEMS + 1 : 1) + k; }
    static INLINE int striped(int k) { return warp() * 32 * ITEMS + lane() + k * 32; }
    static INLINE int striped_slot(int k) { return slot(striped(0)) + k * slot(32); }

    INLINE Row get(int slot) const { return shared.rows.get(slot); }
    INLINE void set(int slot, const Row& row) { shared.rows.set(slot, row); }

    INLINE i64 segment_at(int item) const {
        if constexpr (!NUMBERED) return 0;
        const int word = u32(item) / 32;
        return layout.segment_among(begin + word * 32, shared.heads[word], shared.segments[word], shared.segments[word + 1], item % 32);
    }
    INLINE i64 source(int item) const {
        if constexpr (!Program::gathered) return layout.forwards(begin + item);
        if (shared.heads[u32(item) / 32] < 2) return shared.sources[u32(item) / 32] + STEP * (item % 32);
        return layout.source(begin + item, segment_at(item));
    }
    INLINE i64 near(int item) const { return layout.forwards(begin + least(item, size - 1)); }
    INLINE bool starts_with_head() const { return shared.heads[0] & 1; }

    // Calls `visit(k, item)` for the segment boundaries from the tile's start to its end. Where
    // empty segments make several coincide, it visits the first, and perhaps others.
    template <class Visit> INLINE void for_each_boundary(Visit visit) const {
        if (last_boundary - first_boundary <= 8 * TILE) {
            const int count = last_boundary - first_boundary + 1;
#pragma unroll 1
            for (int first = threadIdx.x; first < count; first += 4 * THREADS) {
                i64 items[4];
#pragma unroll
                for (int k = 0; k < 4; ++k)
                    items[k] = layout.boundary(first_boundary + least(first + k * THREADS, count - 1)) - begin;
#pragma unroll
                for (int k = 0; k < 4; ++k)
                    if (first + k * THREADS < count && items[k] <= size)
                        visit(first_boundary + first + k * THREADS, int(items[k]));
            }
        } else {  // Crowded with empty segments: search, rather than walk through them all.
#pragma unroll 1
            for (int item = threadIdx.x; item <= size; item += THREADS) {
                const i64 k = layout.first_boundary_from(begin + item, first_boundary, last_boundary);
                if (layout.boundary(k) == begin + item) visit(k, item);
            }
        }
    }

    // Whether the tile is full and its arrays are contiguous, as for most tiles. Its items'
    // addresses then differ only by constants.
    INLINE bool is_plain() const {
        if (!Program::is_short || Program::gathered || Program::placed) return false;
        // These two kinds of program treat a line's first and last rows specially, so their fast
        // path is only for tiles that have neither.
        if ((Program::compacts || Program::commutes) && !(layout.has_one_line() && begin && begin + TILE < layout.positions)) return false;
        return size == TILE && folder.program.launch.is_packed && layout.is_unbroken();
    }
    INLINE Program plain_program() const {
        Program packed = folder.program.packed();
        if (Program::compacts) packed.launch.way = AWAY_FROM_EDGES;
        return packed;
    }
    INLINE i64 plain_row(int k) const {
        return layout.first + layout.unreversed(begin + striped(0)) + STEP * 32 * k;
    }

    template <bool Plain, int Batch> INLINE void load_items(const Program& program, int first) {
        Program::Inputs inputs[Batch];
        u32 flags = 0;
#pragma unroll
        for (int k = 0; k < Batch; ++k) {
            const int item = Plain ? striped(first + k) : least(striped(first + k), size - 1);
            inputs[k] = program.fetch(Plain ? plain_row(first + k) : source(item));
            if constexpr (!Program::counted) flags |= u32(Layout(program).is_head(begin + item)) << k;
        }
#pragma unroll
        for (int k = 0; k < Batch; ++k) {
            const i64 row = Plain ? plain_row(first + k) : near(striped(first + k));
            const Row item = folder.read(row, inputs[k]);
            // Where order does not matter, a thread folds the rows that it has loaded.
            if (Plain && Program::commutes) lanes_total = first + k ? folder.combine(lanes_total, item, row) : item;
            else set(striped_slot(first + k), item);
            if constexpr (!Program::counted) {
                const u32 word = __ballot_sync(ALL_LANES, flags >> k & 1);
                if (lane() == 0) shared.heads[warp() * ITEMS + first + k] = word;
            }
        }
    }

    // `shared.heads` must be clear. Items past the end repeat the last item, and count as heads.
    INLINE void load() {
        if constexpr (Program::gathered) {
            find_segments();
            __syncthreads();
            for (int item = threadIdx.x * 32; item < size; item += THREADS * 32)
                shared.sources[item / 32] = layout.source(begin + item, segment_at(item));
            __syncthreads();
        }
        if (is_plain()) {
#pragma unroll
            for (int first = 0; first < ITEMS; first += BATCH) load_items<true, BATCH>(plain_program(), first);
        } else {
            constexpr int MOST = Program::gathered && Program::is_short ? 8 : 4, FEW = BATCH < MOST ? BATCH : MOST;
#pragma unroll 1
            for (int first = 0; first < ITEMS; first += FEW) load_items<false, FEW>(folder.program, first);
        }
        if constexpr (Program::counted && !Program::gathered) find_segments();
    }

    INLINE void find_segments() {
        for_each_boundary([&](i64, int item) {
            if (item < size) atomicOr(&shared.heads[item / 32], 1u << item % 32);
        });
        if constexpr (NUMBERED) {
            for (int word = threadIdx.x; word <= TILE / 32; word += THREADS)
                shared.segments[word] = layout.first_boundary_from(begin + least(word * 32, size), first_boundary, last_boundary) - 1;
        }
    }

    INLINE Row initial(int item) {
        return folder.initial(Program::init_varies ? layout.origin(begin + item, segment_at(item)) : 0);
    }

    INLINE Row seeded(const Row& row, int item) {
        if (!Program::has_init || item >= size) return row;
        return folder.combine(initial(item), row, near(item));
    }

    // Folds each thread's items, then each warp's. Leaves the warps' totals in shared memory.
    INLINE void gather() {
        const int first = threadIdx.x * ITEMS;
        heads = shared.heads[first / 32] >> first % 32;
        if (size - first < ITEMS) heads |= ALL_LANES << greatest(size - first, 0);
        heads &= ALL_LANES >> (32 - ITEMS);

        Row total = lanes_total;
        if (!(Program::commutes && is_plain())) {
            total = get(own_slot(0));
            if (heads & 1) total = seeded(total, first);
#pragma unroll UNROLL
            for (int k = 1; k < ITEMS; ++k) {
                const Row row = get(own_slot(k));
                total = heads >> k & 1 ? seeded(row, first + k) : folder.combine(total, row, near(first + k));
            }
        }
        closed_lanes = __ballot_sync(ALL_LANES, heads != 0);
        lanes_total = scan_lanes(folder, total, closed_lanes, near(first));
        if (lane() == 31) {
            shared.warp_rows[warp()] = words_of(lanes_total);
            shared.warp_closed[warp()] = closed_lanes != 0;
        }
    }

    // Run by one warp. Lane k gets the fold up to the end of warp k.
    INLINE Row scan_warps(u32& closed_warps) {
        const int mine = least(lane(), WARPS - 1);
        closed_warps = __ballot_sync(ALL_LANES, lane() < WARPS && shared.warp_closed[mine]);
        const Row row = bit_cast<Row>(shared.warp_rows[mine]);
        return scan_lanes<WARPS>(folder, row, closed_warps | ALL_LANES << WARPS, near(0));
    }

    // Run by the same warp. Leaves each warp's carry in shared memory.
    INLINE void share_carry(const Row& carry, const Row& warps_total, u32 closed_warps) {
        const Row mine = carried(carry, warps_total, closed_warps, lane() < WARPS, 0);
        __syncwarp();
        if (lane() < WARPS) shared.warp_rows[lane()] = words_of(mine);
    }

    // Returns a lane's own carry: the total of the lanes below it, folded on to `carry` unless one
    // of those lanes has a head.
    INLINE Row carried(const Row& carry, const Row& total, u32 closed, bool is_used, int item) {
        const Row below = from_lane(total, lane() - 1);
        if (lane() == 0) return carry;
        return !is_used || closed & lanes_below(lane()) ? below : folder.combine(carry, below, near(item));
    }

    // Replaces each item with its result.
    INLINE void scan() {
        const int first = threadIdx.x * ITEMS;
        Row total = carried(bit_cast<Row>(shared.warp_rows[warp()]), lanes_total, closed_lanes, true, first);
#pragma unroll UNROLL
        for (int k = 0; k < ITEMS; ++k) {
            const int item = first + k;
            const bool is_head = heads >> k & 1;
            const Row row = get(own_slot(k));
            if (Program::has_init && is_head && item < size) total = initial(item);
            const bool is_alone = is_head && (!Program::has_init || item >= size);
            const Row next = is_alone ? row : folder.combine(total, row, near(item));
            set(own_slot(k), Program::exclusive ? total : next);
            total = next;
        }
    }

    INLINE void store_rows() {
        if (is_plain()) {
            const Program packed = plain_program();
#pragma unroll
            for (int first = 0; first < ITEMS; first += BATCH) {
                Program::Inputs inputs[BATCH] = {};
#pragma unroll
                for (int k = 0; k < BATCH && Program::rereads; ++k) inputs[k] = packed.fetch(plain_row(first + k));
#pragma unroll
                for (int k = 0; k < BATCH; ++k) {
                    const i64 row = plain_row(first + k);
                    if (folder.ok) folder.note(packed.write(row, inputs[k], get(striped_slot(first + k)), folder.fault), row);
                }
            }
            return;
        }
#pragma unroll 1
        for (int k = 0; k < ITEMS; ++k) {
            const int item = striped(k);
            if (item >= size) continue;
            const i64 segment = Program::gathered || Program::placed ? segment_at(item) : 0;
            folder.write(layout.target(begin + item, segment), get(striped_slot(k)));
        }
    }

    INLINE bool ends_a_segment() const {
        return layout.boundary(last_boundary) == begin + size ||
               (last_boundary > first_boundary && layout.boundary(last_boundary - 1) > begin);
    }

    INLINE void store_totals() {
        for_each_boundary([&](i64 k, int item) {
            if (item > 0 && layout.boundary(k - 1) < begin + item) folder.write(k - 1, get(slot(item - 1)));
        });
    }
};
