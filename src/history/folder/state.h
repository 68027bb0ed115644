/* The source of a run's folder: members.c finds its files and gathers what they say, rows.c makes
 * their items the whole's, summary.c sums it up, and source.c drives these. */
#ifndef TALLY_HISTORY_FOLDER_STATE_H
#define TALLY_HISTORY_FOLDER_STATE_H

#include "base/array.h"
#include "history/join.h"
#include "history/runlog_source.h"

/* What this pass knows of a series, as bits. */
enum { TALLY_IN_A_LOG = 1, TALLY_GIVEN_BY_A_LOG = 2, TALLY_GIVEN_BY_EVENTS = 4 };

typedef struct tally_run_folder {
    tally_source base;
    tally_join join;
    uint64_t config_version; /* Changes with any member's. */

    bool main_has_rows;
    int64_t main_epoch;
    tally_names logged;   /* The series that the logs had when this pass began. */
    tally_names attached; /* The attachments that they have given. */
    uint8_t *series;
    size_t series_count, series_capacity;
    uint64_t repeats; /* What event files hold under such names, and is left out. */
    const char *first_repeat;

    tally_row row;
    tally_point *points;
    size_t point_capacity;
    tally_attachment *attachments;
    size_t attachment_capacity;
    tally_event event;
    tally_buffer message;
} tally_run_folder;

static inline bool tally_is_log(const tally_member *member) {
    return member->format == &tally_runlog_format;
}

/* The findings of a member, of which 0 is the main log. NULL if it is not open. */
static inline const tally_findings *tally_folder_member(const tally_run_folder *self,
                                                        size_t member) {
    const tally_reader *reader = self->join.members[member]->reader;
    return reader ? &reader->findings : NULL;
}

/* Gives the point the whole's number and name. False if memory is short. */
static inline bool tally_folder_adopt(tally_run_folder *self, tally_member *member,
                                      tally_point *point) {
    tally_names *names = &self->base.findings->names;
    point->series = tally_renumber(&member->series, names, point->series, point->name);
    if (point->series == TALLY_NO_NAME ||
        !TALLY_EXTEND(self->series, self->series_count, self->series_capacity, names->count, 0))
        return false;
    point->name = names->texts[point->series];
    return true;
}

typedef struct tally_census {
    tally_join *join; /* Is told of the logs, unless it is NULL. */
    bool has_main, has_parts, has_events;
} tally_census;

/* A folder that cannot be listed holds nothing. It fails only for want of memory. */
tally_status tally_folder_census(const char *folder, tally_census *found, tally_error *error);
/* The join's `search`. */
tally_status tally_folder_search(tally_source *source, tally_error *error);
/* Sets the whole's id, state and config. */
tally_status tally_folder_gather(tally_run_folder *self, tally_error *error);

/* The format's calls of these names. */
tally_status tally_folder_next(tally_source *source, tally_item *item, tally_error *error);
tally_status tally_folder_summarize(tally_source *source, const tally_row **latest,
                                    tally_error *error);

#endif
