/* The series of a scope: each one's latest result, and its running total if it is one. */
#ifndef TALLY_EXCHANGE_SERIES_H
#define TALLY_EXCHANGE_SERIES_H

#include "base/attachments.h"
#include "base/names.h"
#include "reduce/window.h"

#define TALLY_NO_OWNER UINT32_MAX

typedef struct tally_series_state {
    int64_t latest_bits;
    uint64_t row;        /* The row that gave the latest result, counted from 1; 0 if none has. */
    tally_window *total; /* NULL unless it is a total. */
    uint32_t owner;      /* The shared metric that gives it, or TALLY_NO_OWNER. */
    uint8_t latest_kind;
    bool changed; /* It waits in the set's `changes`. */
    bool logger;
    bool prog_bar : 1;
    bool plain : 1;            /* The plain name of a pair, which is never written. */
    bool marked : 1;           /* For whoever walks the series, and false between walks. */
    bool is_source : 1;        /* A derived series has asked for it. */
    bool total_is_local : 1;   /* Each rank has its own. */
    bool total_is_writers : 1; /* It came from the run log, which holds the writer's. */
} tally_series_state;

static inline tally_value tally_series_latest(const tally_series_state *series) {
    return (tally_value){.kind = (tally_kind)series->latest_kind, .as_int = series->latest_bits};
}

/* All zeros is an empty set. A name may be entered before anything gives it. */
typedef struct tally_series_set {
    tally_names names;
    tally_series_state *items;
    size_t capacity;
    uint32_t *changes; /* A queue, with room for all series. */
    size_t change_count;
    size_t changes_taken;
    size_t change_capacity;

    /* The row that is being formed. It too has room for all series. */
    uint64_t row;
    tally_point *points;
    size_t point_count;
    size_t point_capacity;
    tally_attachments attachments;
} tally_series_set;

void tally_series_free(tally_series_set *set);

/* The series' number, or TALLY_NO_NAME if memory is short. `items` may move. */
uint32_t tally_series_enter(tally_series_set *set, const char *name, size_t length);

static inline void tally_series_start_row(tally_series_set *set) {
    set->row++;
    set->point_count = 0;
    if (set->attachments.count)
        tally_attachments_clear(&set->attachments);
}

static inline bool tally_series_is_in_row(const tally_series_set *set, uint32_t number) {
    return set->items[number].row == set->row;
}

/* Gives a series its value in this row. */
static inline void tally_series_give(tally_series_set *set, uint32_t number, tally_value value,
                                     uint32_t flags) {
    tally_series_state *series = &set->items[number];
    if (series->row == set->row)
        return; /* Only a damaged frame could give one twice. */
    series->row = set->row;
    series->latest_bits = value.as_int;
    series->latest_kind = (uint8_t)value.kind;
    if (!series->changed) {
        series->changed = true;
        set->changes[set->change_count++] = number;
    }
    if (series->logger)
        set->points[set->point_count++] =
            (tally_point){set->names.texts[number], number, flags, value};
}

/* Adds a copy of the attachment, name and content, to this row. False if memory is short. */
static inline bool tally_series_attach(tally_series_set *set, const tally_attachment *attachment) {
    return tally_attachments_add(&set->attachments, attachment) == TALLY_OK;
}

/* The number of the next series that has changed since it was last taken, or TALLY_NO_NAME. */
uint32_t tally_series_take_change(tally_series_set *set);

/* The series' running total, which starts empty. NULL if memory is short. */
tally_window *tally_series_total(tally_series_state *series);

#endif
