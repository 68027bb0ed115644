/* What a run's frame holds. Only ranks of one release ever read it, and gather.c checks that.
 *
 * body     varint  the number of metrics that the ranks have agreed on
 *          sized   declarations of this rank's other metrics, which take the next numbers
 *          varint  nanoseconds that the step rates have been open, then the same for the epoch's
 *          u8      1 if this rank has a value in an open step window
 *          sized   a section for each commit
 *          sized   a section of the step rates' values from those commits
 * tail     sized   three times, from a rank in end_epoch or close: a section each of the step
 *                  rates' values with the open ones, the open step windows, the epoch windows
 *
 * section  u8      tally_field bits, and TALLY_STAMPED; then each of those fields that is given
 *          varint  (a metric's number + 1) * 4 + a tally_oddity; if that is 0, a window follows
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

/* `wall_time` is when the commit was made. Any that was logged wins over it. */
#define TALLY_STAMPED 8U

static inline void tally_put_fields(tally_buffer *out, const tally_fields *fields) {
    tally_put_u8(out, (uint8_t)fields->given);
    if (fields->given & TALLY_FIELD_STEP)
        tally_put_signed(out, fields->step);
    if (fields->given & TALLY_FIELD_EPOCH)
        tally_put_signed(out, fields->epoch);
    if (fields->given & (TALLY_FIELD_WALL_TIME | TALLY_STAMPED))
        tally_put_f64(out, fields->wall_time);
}

static inline tally_fields tally_get_fields(tally_cursor *in) {
    tally_fields fields = {.given = tally_get_u8(in)};
    if (fields.given & TALLY_FIELD_STEP)
        fields.step = tally_get_signed(in);
    if (fields.given & TALLY_FIELD_EPOCH)
        fields.epoch = tally_get_signed(in);
    if (fields.given & (TALLY_FIELD_WALL_TIME | TALLY_STAMPED))
        fields.wall_time = tally_get_f64(in);
    if (fields.given >= 2 * TALLY_STAMPED || !isfinite(fields.wall_time))
        tally_cursor_fail(in);
    return fields;
}

static inline void tally_put_entry(tally_buffer *out, uint32_t reference, tally_oddity oddity) {
    tally_put_varint(out, ((uint64_t)reference + 1) << 2 | oddity);
}

/* False at the end of the section, and when the cursor fails. */
static inline bool tally_get_entry(tally_cursor *in, uint64_t *reference, tally_oddity *oddity) {
    uint64_t tag = tally_get_varint(in);
    *reference = (tag >> 2) - 1;
    *oddity = (tally_oddity)(tag & 3);
    return tag != 0;
}

#endif
