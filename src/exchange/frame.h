/* What a reducer's frame holds. Only ranks of one release ever read it, and blocks.c checks that.
 * A commit's section may also be part of a saved state, so its layout can only be added to.
 *
 * body     varint  the place of this rank's call; then for each scope:
 *          varint  the number of metrics that the ranks have agreed on
 *          sized   declarations of this rank's other metrics, which take the next numbers
 *          varint  nanoseconds that the step rates have been open, then the same for the epoch's
 *          sized   a section for each commit
 *          sized   a section of the step rates' values from those commits
 * tail     from a rank that closes its open windows, for each scope:
 *          u8      what the step that it closes has: TALLY_OPEN_VALUES and TALLY_OPEN_MEDIA
 *          sized   three times, each a section or nothing: the step rates' values with the open
 *                  ones, the open step windows, the epoch windows
 *
 * A section is what one rank, or several ranks in a row, give to one row. It counts ranks from the
 * first of them.
 *
 * section  u8      tally_field bits, TALLY_STAMPED and TALLY_DISPUTED; then each that is given,
 *                  a step with its rank
 *          varint  (a metric's number + 1) * 4 + a tally_met. A rank follows, or if that is 0 a
 *                  window; with `across`, the ranks' own results under each reducer (across.h)
 *          varint  TALLY_MEDIA_TAG, and what media.h describes
 *          ...     and a 0 at the end
 *
 * Metrics that stay on their rank are declared like any other. Their windows go into a second frame
 * that has only the sections, and never travels. */
#ifndef TALLY_EXCHANGE_FRAME_H
#define TALLY_EXCHANGE_FRAME_H

#include <math.h>

#include "reduce/table.h"

typedef enum tally_part {
    TALLY_PART_COMMITS,
    TALLY_PART_RATES,
    TALLY_PART_OPEN_STEP,
    TALLY_PART_OPEN_EPOCH,
    TALLY_PART_COUNT
} tally_part;

enum { TALLY_OPEN_VALUES = 1, TALLY_OPEN_MEDIA = 2 };

/* How long the rates have been open. */
typedef struct tally_seconds {
    double step;
    double epoch;
} tally_seconds;

typedef struct tally_nanoseconds {
    uint64_t step;
    uint64_t epoch;
} tally_nanoseconds;

/* What a body has for a scope, before its sections. */
typedef struct tally_scope_head {
    uint64_t agreed_count;
    tally_cursor declarations;
    tally_nanoseconds open;
} tally_scope_head;

static inline tally_scope_head tally_get_scope_head(tally_cursor *in) {
    tally_scope_head head;
    head.agreed_count = tally_get_varint(in);
    head.declarations = tally_get_sized(in);
    head.open.step = tally_get_varint(in);
    head.open.epoch = tally_get_varint(in);
    return head;
}

enum {
    TALLY_STAMPED = 8,  /* `wall_time` is when the commit was made. A logged one wins over it. */
    TALLY_DISPUTED = 16 /* A rank gave another step. */
};

typedef struct tally_ranks_step {
    int64_t step;
    int rank;
} tally_ranks_step;

/* The fields that some ranks gave a row, each from the lowest rank that gave it. */
typedef struct tally_row_fields {
    unsigned given;
    tally_ranks_step step, other_step;
    int64_t epoch;
    double wall_time;
} tally_row_fields;

static inline void tally_put_fields(tally_buffer *out, const tally_row_fields *fields,
                                    int first_rank) {
    tally_put_u8(out, (uint8_t)fields->given);
    const tally_ranks_step *steps[] = {&fields->step, &fields->other_step};
    for (size_t i = 0; i < 2 && fields->given & (i ? TALLY_DISPUTED : TALLY_FIELD_STEP); i++) {
        tally_put_signed(out, steps[i]->step);
        tally_put_varint(out, (uint64_t)(steps[i]->rank - first_rank));
    }
    if (fields->given & TALLY_FIELD_EPOCH)
        tally_put_signed(out, fields->epoch);
    if (fields->given & (TALLY_FIELD_WALL_TIME | TALLY_STAMPED))
        tally_put_f64(out, fields->wall_time);
}

static inline int tally_get_rank(tally_cursor *in, int first_rank) {
    uint64_t further = tally_get_varint(in);
    if (further <= (uint64_t)(INT32_MAX - first_rank))
        return first_rank + (int)further;
    tally_cursor_fail(in);
    return 0;
}

static inline tally_row_fields tally_get_fields(tally_cursor *in, int first_rank) {
    tally_row_fields fields = {.given = tally_get_u8(in)};
    tally_ranks_step *steps[] = {&fields.step, &fields.other_step};
    for (size_t i = 0; i < 2 && fields.given & (i ? TALLY_DISPUTED : TALLY_FIELD_STEP); i++) {
        steps[i]->step = tally_get_signed(in);
        steps[i]->rank = tally_get_rank(in, first_rank);
    }
    if (fields.given & TALLY_FIELD_EPOCH)
        fields.epoch = tally_get_signed(in);
    if (fields.given & (TALLY_FIELD_WALL_TIME | TALLY_STAMPED))
        fields.wall_time = tally_get_f64(in);
    if (fields.given >= 2 * TALLY_FIELD_ASIDE || !isfinite(fields.wall_time))
        tally_cursor_fail(in);
    return fields;
}

static inline void tally_put_entry(tally_buffer *out, uint32_t reference, tally_met met) {
    tally_put_varint(out, ((uint64_t)reference + 1) << 2 | met);
}

/* No metric has this tag, and tally_get_entry gives it as this reference. */
enum { TALLY_MEDIA_TAG = 1 };
#define TALLY_MEDIA_REFERENCE UINT64_MAX

/* False at the end of the section, and when the cursor fails. */
static inline bool tally_get_entry(tally_cursor *in, uint64_t *reference, tally_met *met) {
    uint64_t tag = tally_get_varint(in);
    *reference = (tag >> 2) - 1;
    *met = (tally_met)(tag & 3);
    return tag != 0;
}

#endif
