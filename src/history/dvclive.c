#include "history/dvclive.h"

#include "base/file.h"
#include "formats/grouping.h"
#include "history/join.h"

#define ENDING ".tsv"

typedef struct dvclive_source {
    tally_grouping grouping;
    tally_join join;
} dvclive_source;

/* ---- Finding the tables ---- */

typedef struct walk {
    tally_join *join; /* NULL to stop at the first table. */
    bool has_table;
} walk;

/* It follows no link to a folder, since that may lead in a circle. */
static tally_status meet_entry(void *context, const tally_listed *entry, tally_error *error) {
    walk *state = context;
    if (state->has_table && !state->join)
        return TALLY_OK;
    struct stat itself;
    if (S_ISDIR(entry->file.st_mode) && lstat(entry->path, &itself) == 0 && S_ISDIR(itself.st_mode))
        return tally_visit_folder(entry->path, tally_is_visible, meet_entry, state, error);
    const char *ending = strrchr(entry->name, '.');
    if (!S_ISREG(entry->file.st_mode) || !ending || strcmp(ending, ENDING) != 0)
        return TALLY_OK;
    state->has_table = true;
    return state->join ? tally_join_find(state->join, entry, &tally_metric_table_format, error)
                       : TALLY_OK;
}

tally_status tally_has_metric_table(const char *tables, bool *has_table, tally_error *error) {
    walk state = {0};
    if (tally_visit_folder(tables, tally_is_visible, meet_entry, &state, NULL) == TALLY_NO_MEMORY)
        return tally_fail_memory(error);
    *has_table = state.has_table;
    return TALLY_OK;
}

static tally_status search(tally_source *source, tally_error *error) {
    dvclive_source *self = (dvclive_source *)source;
    walk state = {.join = &self->join};
    return tally_visit_folder(source->path, tally_is_visible, meet_entry, &state, error);
}

/* ---- Points ---- */

/* A table's header has only the last part of its metric's name. */
static tally_status find_series(dvclive_source *self, tally_member *table, uint32_t *series,
                                tally_error *error) {
    *series = tally_number_at(&table->series, 0);
    if (*series != TALLY_NO_NAME)
        return TALLY_OK;
    const char *name = table->path + strlen(self->join.source->path);
    TALLY_TRY(
        tally_grouping_series(&self->grouping, name, strlen(name) - strlen(ENDING), series, error));
    return tally_set_number(&table->series, 0, *series) ? TALLY_OK : tally_fail_memory(error);
}

static tally_status offer_point(tally_source *source, tally_error *error) {
    dvclive_source *self = (dvclive_source *)source;
    tally_member *table;
    tally_item item;
    TALLY_TRY(tally_join_next(&self->join, &table, &item, error));
    if (!table)
        return TALLY_OK;
    uint32_t series = 0;
    TALLY_TRY(find_series(self, table, &series, error));
    source->findings->has_wall_times |= table->reader->findings.has_wall_times;
    self->grouping.offered.step = item.row->step;
    self->grouping.offered_time = item.row->wall_time;
    return tally_grouping_offer(&self->grouping, series,
                                item.row->points[item.row->count - 1].value)
               ? TALLY_OK
               : tally_fail_memory(error);
}

/* ---- The rest of a source ---- */

static tally_status start(tally_source *source, tally_error *error) {
    dvclive_source *self = (dvclive_source *)source;
    tally_grouping_start(&self->grouping);
    return tally_join_start(&self->join, error);
}

static tally_status follow(tally_source *source, tally_error *error) {
    return tally_join_follow(&((dvclive_source *)source)->join, error);
}

static void report(tally_source *source) {
    const dvclive_source *self = (dvclive_source *)source;
    tally_join_report(&self->join);
    tally_grouping_report(&self->grouping);
}

static void rest(tally_source *source) { tally_join_rest(&((dvclive_source *)source)->join); }

static void close_source(tally_source *source) {
    dvclive_source *self = (dvclive_source *)source;
    tally_join_free(&self->join);
    tally_grouping_free(&self->grouping);
}

static tally_status open_source(tally_source *source, tally_error *error) {
    dvclive_source *self = (dvclive_source *)source;
    source->findings->format = "dvclive";
    self->grouping.fetch = offer_point;
    self->join = (tally_join){.source = source, .search = search};
    return start(source, error);
}

const tally_format tally_dvclive_format = {.size = sizeof(dvclive_source),
                                           .open = open_source,
                                           .start = start,
                                           .next = tally_grouping_next,
                                           .follow = follow,
                                           .report = report,
                                           .close = close_source,
                                           .rest = rest};
