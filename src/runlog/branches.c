#include "runlog/branches.h"

#include <stdlib.h>

#include "base/array.h"
#include "runlog/rows.h"

enum {
    LEAST_BLOCK = 16 << 10,
    MOST_BLOCK = 1 << 20,
    BLOCK_SHARE = 16,
    STANDING_BYTES_PER_SERIES = 9
};

/* A cut has a block of its own, with no bytes. */
typedef struct tally_block {
    int64_t sequence; /* Of its first row, or of its cut. */
    uint64_t start, end;
    size_t before; /* The tip before that row, or after that cut. */
} block;

/* A block's rows below a place and up to a step, after the rows of `parent`, whose block is older.
 */
typedef struct tally_part {
    size_t parent, block;
    int64_t place, top_step;
    int64_t chain_top_step; /* The highest step of any row here or in the parents. */
    size_t standing;        /* Where that of all those rows is in `standings`. */
} part;

/* The digest's standing is the scratch in which a part's is added up. */
typedef struct work {
    tally_branches *tree;
    tally_replay *replay;
    tally_written *log;
    tally_error *error;
} work;

void tally_branches_free(tally_branches *branches) {
    free(branches->blocks);
    free(branches->parts);
    free(branches->reaches);
    tally_buffer_free(&branches->standings);
    *branches = (tally_branches){0};
}

/* ---- Parts ---- */

static bool holds(const part *rows, const tally_row *row) {
    return row->sequence < rows->place && row->step <= rows->top_step;
}

static tally_status stand_at(const work *at, size_t tip) {
    tally_cursor in = tally_cursor_of(&at->tree->standings);
    in.at += at->tree->parts[tip].standing;
    return tally_get_standing(&in, &at->replay->digest) ? tally_fail_memory(at->error) : TALLY_OK;
}

static tally_status add_part(const work *at, part added, size_t *tip) {
    tally_branches *tree = at->tree;
    added.chain_top_step = at->replay->digest.live.top_step;
    added.standing = tree->standings.length;
    tally_put_standing(&tree->standings, &at->replay->digest);
    if (tree->standings.failed ||
        !TALLY_RESERVE(tree->parts, tree->part_capacity, tree->part_count + 1))
        return tally_fail_memory(at->error);
    *tip = tree->part_count++;
    tree->parts[*tip] = added;
    return TALLY_OK;
}

static tally_status add_block(const work *at, block added) {
    tally_branches *tree = at->tree;
    if (!TALLY_RESERVE(tree->blocks, tree->block_capacity, tree->block_count + 1))
        return tally_fail_memory(at->error);
    tree->blocks[tree->block_count++] = added;
    return TALLY_OK;
}

/* The record's type is TALLY_RECORD_NONE after the last row before `end`. */
static tally_status next_row(const work *at, uint64_t end, tally_record *record, tally_row *row) {
    while (at->log->position < end) {
        TALLY_TRY(tally_written_next(at->log, record, at->error));
        if (record->type == TALLY_RECORD_NONE)
            break;
        if (record->offset < end && tally_replay_row_head(at->replay, record, row))
            return TALLY_OK;
    }
    record->type = TALLY_RECORD_NONE;
    return TALLY_OK;
}

/* Puts the rows on top of their parent. `*tip` is that parent if there are none. */
static tally_status grow(const work *at, part rows, size_t *tip) {
    const block *source = &at->tree->blocks[rows.block];
    *tip = rows.parent;
    TALLY_TRY(stand_at(at, rows.parent));
    int64_t count = at->replay->digest.live.count;
    for (at->log->position = source->start;;) {
        tally_record record;
        tally_row row;
        TALLY_TRY(next_row(at, source->end, &record, &row));
        if (record.type == TALLY_RECORD_NONE || row.sequence >= rows.place)
            break;
        if (holds(&rows, &row))
            TALLY_TRY(tally_replay_count_row(at->replay, &record, &row, at->error));
    }
    return at->replay->digest.live.count > count ? add_part(at, rows, tip) : TALLY_OK;
}

/* ---- Cuts ---- */

static tally_status restore(const work *at, int64_t place, size_t *tip) {
    const block *blocks = at->tree->blocks;
    size_t low = 0, high = at->tree->block_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (blocks[middle].sequence < place)
            low = middle + 1;
        else
            high = middle;
    }
    *tip = 0;
    return low ? grow(at, (part){blocks[low - 1].before, low - 1, place, INT64_MAX, 0, 0}, tip)
               : TALLY_OK;
}

static tally_status rewind_to(const work *at, int64_t step, size_t *tip) {
    const tally_branches *tree = at->tree;
    TALLY_FREED size_t *taken_off = NULL;
    size_t count = 0, capacity = 0;
    for (*tip = tree->tip; *tip && tree->parts[*tip].chain_top_step >= step;
         *tip = tree->parts[*tip].parent) {
        if (!TALLY_RESERVE(taken_off, capacity, count + 1))
            return tally_fail_memory(at->error);
        taken_off[count++] = *tip;
    }
    while (step != INT64_MIN && count--) {
        part rows = tree->parts[taken_off[count]];
        rows.parent = *tip;
        rows.top_step = rows.top_step < step ? rows.top_step : step - 1;
        TALLY_TRY(grow(at, rows, tip));
    }
    return TALLY_OK;
}

static tally_status find_tip_after(const work *at, const tally_cut *cut, size_t *tip) {
    return cut->kind == TALLY_CUT_RESTORE ? restore(at, cut->target, tip)
                                          : rewind_to(at, cut->target, tip);
}

static tally_status take_cut(const work *at, const tally_cut *cut, size_t tip) {
    at->tree->tip = tip;
    at->tree->cut_count++;
    return add_block(at, (block){.sequence = cut->sequence, .before = tip});
}

static tally_status compare_in_block(const work *at, const block *source, const part *old,
                                     const part *new, tally_cut_effect *effect) {
    bool is_first = true;
    for (at->log->position = source->start;;) {
        tally_record record;
        tally_row row;
        TALLY_TRY(next_row(at, source->end, &record, &row));
        if (record.type == TALLY_RECORD_NONE)
            return TALLY_OK;
        if (holds(old, &row) == holds(new, &row))
            continue;
        if (is_first)
            effect->first_epoch = row.epoch;
        if (!effect->changed || row.step < effect->least_step)
            effect->least_step = row.step;
        effect->revives |= holds(new, &row);
        effect->changed = true;
        is_first = false;
    }
}

/* Walks back along both chains, a block at a time, to where they meet. */
static tally_status compare(const work *at, size_t old, size_t new, tally_cut_effect *effect) {
    const part *parts = at->tree->parts;
    while (old != new) {
        size_t newest = parts[old].block > parts[new].block ? parts[old].block : parts[new].block;
        size_t in_old = parts[old].block == newest ? old : 0;
        size_t in_new = parts[new].block == newest ? new : 0;
        TALLY_TRY(compare_in_block(at, &at->tree->blocks[newest], &parts[in_old], &parts[in_new],
                                   effect));
        old = in_old ? parts[old].parent : old;
        new = in_new ? parts[new].parent : new;
    }
    return TALLY_OK;
}

static tally_status freshen(const work *at) {
    TALLY_TRY(stand_at(at, at->tree->tip));
    at->replay->digest.stale = false;
    return TALLY_OK;
}

tally_status tally_branches_cut(tally_branches *branches, tally_replay *replay, tally_written *log,
                                const tally_cut *cut, tally_cut_effect *effect,
                                tally_error *error) {
    work at = {branches, replay, log, error};
    *effect = (tally_cut_effect){0};
    replay->digest.stale = true;
    size_t tip;
    TALLY_TRY(find_tip_after(&at, cut, &tip));
    TALLY_TRY(compare(&at, branches->tip, tip, effect));
    if (effect->changed)
        TALLY_TRY(take_cut(&at, cut, tip));
    return freshen(&at);
}

/* ---- How far each opening came ---- */

static tally_reach last_reach(const tally_branches *tree) {
    return tree->reach_count ? tree->reaches[tree->reach_count - 1] : (tally_reach){0};
}

static tally_status note_reach(const work *at, int64_t place, tally_counters counters) {
    tally_branches *tree = at->tree;
    int64_t opening = place >> TALLY_OPENING_BITS;
    if (!tree->reach_count || opening != last_reach(tree).opening) {
        if (!TALLY_RESERVE(tree->reaches, tree->reach_capacity, tree->reach_count + 1))
            return tally_fail_memory(at->error);
        tree->reach_count++;
    }
    tree->reaches[tree->reach_count - 1] = (tally_reach){opening, place, counters};
    return TALLY_OK;
}

static void note_step(tally_branches *tree, int64_t step) {
    if (tree->rise_count && step <= tree->top_step)
        return;
    tree->skips_steps |= tree->rise_count && step - 1 > tree->top_step;
    tree->top_step = step;
    tree->rise_count++;
}

static tally_status note_other_record(const work *at, tally_record *record) {
    tally_reach reach = last_reach(at->tree);
    tally_cursor *in = &record->payload;
    if (record->type == TALLY_RECORD_OPENING) {
        tally_digest opened = {0};
        if (tally_get_opening(in, &opened) != TALLY_OK)
            return TALLY_OK;
        return note_reach(at, opened.sequence, reach.counters);
    }
    if (record->type == TALLY_RECORD_END) {
        tally_get_bytes(in, sizeof(uint8_t) + sizeof(double));
        /* The first release gave no place. What it ended has lost no tail. */
        reach.place |= ((int64_t)1 << TALLY_OPENING_BITS) - 1;
    } else if (record->type != TALLY_RECORD_COUNTERS) {
        return TALLY_OK;
    }
    tally_counters counters = tally_get_log_counters(in);
    int64_t place = tally_get_place(in, reach.place);
    return in->failed ? TALLY_OK : note_reach(at, place, counters);
}

tally_reach tally_branches_reach(const tally_branches *branches, int64_t place) {
    for (size_t i = branches->reach_count; i--;)
        if (branches->reaches[i].opening <= place >> TALLY_OPENING_BITS)
            return branches->reaches[i];
    return (tally_reach){0};
}

/* ---- Catching up ---- */

/* A share of what is left to read, so that a long log has few blocks, and short ones near its end,
 * where runs go back to. Each cut that is yet to be applied reads a block again, so they share it.
 * A block also outweighs its standing. */
static uint64_t next_block_size(const work *at) {
    const tally_digest *digest = &at->replay->digest;
    uint64_t left = at->log->gathered_offset + at->log->gathered->length - at->tree->end;
    uint64_t share = left / (BLOCK_SHARE + digest->cuts.count - at->tree->cut_count);
    uint64_t least = LEAST_BLOCK + digest->series.count * STANDING_BYTES_PER_SERIES * BLOCK_SHARE;
    share = share < MOST_BLOCK ? share : MOST_BLOCK;
    return share > least ? share : least;
}

/* Reads on until the block is full, or up to the rows from `place` on, or to the end. */
static tally_status read_block(const work *at, int64_t place, bool *is_full) {
    tally_branches *tree = at->tree;
    block read = {.before = tree->tip};
    uint64_t size = next_block_size(at), mark = tree->end;
    TALLY_TRY(stand_at(at, tree->tip));
    *is_full = false;
    for (at->log->position = tree->end; !*is_full; tree->end = at->log->position) {
        tally_record record;
        tally_row row;
        TALLY_TRY(tally_written_next(at->log, &record, at->error));
        bool is_row = tally_replay_row_head(at->replay, &record, &row);
        if (record.type == TALLY_RECORD_NONE || (is_row && row.sequence >= place))
            break;
        if (record.type == TALLY_RECORD_ASIDE) { /* It belongs in the block of its row. */
            if (at->replay->after_aside > (uint64_t)place)
                break;
            mark = record.offset;
        }
        if (!is_row) {
            TALLY_TRY(note_other_record(at, &record));
            continue;
        }
        if (!read.end)
            read = (block){row.sequence, row.is_aside ? mark : record.offset, 0, tree->tip};
        read.end = at->log->position;
        *is_full = read.end - read.start >= size;
        if (!row.is_aside)
            note_step(tree, row.step);
        TALLY_TRY(
            note_reach(at, row.sequence + 1,
                       row.is_aside ? last_reach(tree).counters : tally_counters_after(&row)));
        TALLY_TRY(tally_replay_count_row(at->replay, &record, &row, at->error));
    }
    if (!read.end)
        return TALLY_OK;
    TALLY_TRY(add_block(at, read));
    return add_part(at, (part){tree->tip, tree->block_count - 1, INT64_MAX, INT64_MAX, 0, 0},
                    &tree->tip);
}

tally_status tally_branches_catch_up(tally_branches *branches, tally_replay *replay,
                                     tally_written *log, tally_error *error) {
    work at = {branches, replay, log, error};
    const tally_cuts *cuts = &replay->digest.cuts;
    replay->digest.stale = true;
    if (!branches->part_count) {
        branches->end = TALLY_HEADER_BYTES;
        tally_digest_forget_rows(&replay->digest);
        TALLY_TRY(add_part(&at, (part){0}, &branches->tip));
    }
    for (;;) {
        const tally_cut *cut =
            branches->cut_count < cuts->count ? &cuts->items[branches->cut_count] : NULL;
        for (bool is_full = true; is_full;)
            TALLY_TRY(read_block(&at, cut ? cut->sequence : INT64_MAX, &is_full));
        if (!cut)
            return freshen(&at);
        size_t tip;
        TALLY_TRY(find_tip_after(&at, cut, &tip));
        TALLY_TRY(take_cut(&at, cut, tip));
    }
}
