/* Making rows of points that a format stores one by one.
 *
 * Neighbouring points of one step form a group, until a series repeats. A point named "epoch" sets
 * the epoch of its group and of those after it. A group gives a row for each time that it has,
 * where times within a second count as one unless the findings ask for exact times. The
 * attachments of the step come after its points, and likewise share a row by their times. */
#ifndef TALLY_FORMATS_GROUPING_H
#define TALLY_FORMATS_GROUPING_H

#include "formats/source.h"

/* In place of a series' number. */
#define TALLY_EPOCH_SERIES (TALLY_NO_NAME - 1)

typedef struct tally_point_list {
    tally_point *points;
    size_t count;
    size_t capacity;
    size_t used; /* How many have been passed on. */
    int64_t step;
    bool superseded;
} tally_point_list;

typedef struct tally_grouped_attachments {
    tally_attachment *items;
    size_t count, capacity, used;
} tally_grouped_attachments;

/* The first member of such a format's own struct. */
typedef struct tally_grouping {
    tally_source source;
    /* Offers the next points and attachments that were written together, or nothing at the end. */
    tally_status (*fetch)(tally_source *source, tally_error *error);

    tally_point_list offered; /* `fetch` sets its step. */
    double offered_time;      /* And this. */
    tally_grouped_attachments offered_attachments;

    tally_grouped_attachments attachments; /* The group's. */
    double *attachment_times;
    size_t attachment_time_capacity;

    tally_point_list group;
    double *times; /* Of the group's points. */
    size_t time_capacity;
    bool closed;
    uint64_t group_number; /* From 1. */
    uint64_t *seen_in;     /* By series: the last group that had it. */
    size_t seen_count;
    size_t seen_capacity;
    uint64_t epoch_seen_in;

    tally_row row;
    uint64_t floored_epochs;
    uint64_t unusable_epochs;
} tally_grouping;

void tally_grouping_start(tally_grouping *grouping);
void tally_grouping_free(tally_grouping *grouping);

/* As tally_find_series, but "epoch" gives TALLY_EPOCH_SERIES. */
tally_status tally_grouping_series(tally_grouping *grouping, const char *text, size_t length,
                                   uint32_t *series, tally_error *error);
/* For `fetch`. False if memory is short. */
bool tally_grouping_offer(tally_grouping *grouping, uint32_t series, tally_value value);
bool tally_grouping_attach(tally_grouping *grouping, const tally_attachment *listed);

static inline bool tally_grouping_has_offer(const tally_grouping *grouping) {
    return grouping->offered.used < grouping->offered.count || grouping->offered_attachments.count;
}

/* For `fetch`: spares the offer of a point that was written alone. False unless it fits. */
static inline bool tally_grouping_join(tally_grouping *grouping, uint32_t series,
                                       const tally_value *value) {
    tally_point_list *group = &grouping->group;
    if (grouping->closed || tally_grouping_has_offer(grouping) || series == TALLY_EPOCH_SERIES ||
        grouping->offered.step != group->step ||
        grouping->offered.superseded != group->superseded || grouping->attachments.count ||
        grouping->seen_in[series] == grouping->group_number || group->count == group->capacity ||
        group->count == grouping->time_capacity)
        return false;
    grouping->seen_in[series] = grouping->group_number;
    grouping->times[group->count] = grouping->offered_time;
    group->points[group->count++] = (tally_point){
        grouping->source.findings->names.texts[series], series, 0, {value->kind, {value->as_int}}};
    return true;
}

tally_status tally_grouping_next(tally_source *source, tally_item *item, tally_error *error);
void tally_grouping_report(const tally_grouping *grouping);

/* The greatest int64 that is not above `value`. False if there is none. */
bool tally_floor_value(tally_value value, int64_t *floored);

#endif
