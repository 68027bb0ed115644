#include "view/runs/overview.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/rows.h"
#include "history/reader.h"

enum { FEWEST_BUCKETS = 8, ATTACHMENT_KINDS = 4, KEPT_EVENTS = 100 };

/* While it is read, `series` is indexed by the reader's numbers. */
static bool meet_series(tally_overview *seen, const tally_point *point, int64_t step) {
    tally_overview_options *options = &seen->options;
    if (!TALLY_EXTEND(seen->series, seen->series_count, seen->series_capacity,
                      (size_t)point->series + 1, 0))
        return false;
    bool chosen = tally_is_kept(options->choice, point->name);
    seen->chosen_count += chosen;
    seen->series[point->series] = (tally_series_overview){.name = point->name,
                                                          .number = point->series,
                                                          .chosen = chosen,
                                                          .first_step = step,
                                                          .shape.limit = options->buckets};
    if (seen->chosen_count * options->buckets > options->total_buckets &&
        options->buckets >= 2 * (size_t)FEWEST_BUCKETS) {
        options->buckets /= 2;
        for (size_t index = 0; index < seen->series_count; index++)
            tally_thinning_limit(&seen->series[index].shape, options->buckets);
    }
    return true;
}

/* While it is read, `attachments` has a place for each kind of each name. */
static bool add_attachment(tally_overview *seen, const tally_attachment *listed, int64_t step) {
    size_t name = tally_names_add(&seen->attachment_names, listed->name, strlen(listed->name));
    if (name == TALLY_NO_NAME ||
        !TALLY_EXTEND(seen->attachments, seen->attachment_count, seen->attachment_capacity,
                      (name + 1) * ATTACHMENT_KINDS, 0))
        return false;
    tally_attachment_overview *all =
        &seen->attachments[name * ATTACHMENT_KINDS + (size_t)__builtin_ctz(listed->kind)];
    *all = (tally_attachment_overview){*listed, all->count + 1, step};
    return true;
}

static int by_name_and_kind(const void *left, const void *right) {
    const tally_attachment *first = &((const tally_attachment_overview *)left)->last,
                           *second = &((const tally_attachment_overview *)right)->last;
    int order = tally_compare_names(first->name, second->name);
    return order ? order : (int)first->kind - (int)second->kind;
}

static void choose_attachments(tally_overview *seen) {
    size_t kept = 0;
    for (size_t index = 0; index < seen->attachment_count; index++) {
        const tally_attachment_overview *all = &seen->attachments[index];
        if (all->count && tally_is_kept(seen->options.choice, all->last.name))
            seen->attachments[kept++] = *all;
    }
    seen->attachment_count = kept;
    if (kept)
        qsort(seen->attachments, kept, sizeof *seen->attachments, by_name_and_kind);
}

static bool add_row(tally_overview *seen, const tally_row *row, bool is_beside) {
    for (size_t index = 0; index < row->attachment_count; index++)
        if (!add_attachment(seen, &row->attachments[index], row->step))
            return false;
    if (row->attachment_count && !row->count)
        return true;
    tally_extent_add(&seen->extent, row, is_beside);

    for (const tally_point *point = row->points; point != tally_points_end(row); point++) {
        if ((point->series >= seen->series_count || !seen->series[point->series].name) &&
            !meet_series(seen, point, row->step))
            return false;
        tally_series_overview *series = &seen->series[point->series];
        if (!series->chosen)
            continue;
        if (seen->options.buckets &&
            !tally_thinning_add(&series->shape, tally_to_double(point->value)))
            return false;
        tally_summarize(&series->summary, row->step, &point->value);
    }
    return true;
}

static int by_name(const void *left, const void *right) {
    return tally_compare_names(((const tally_series_overview *)left)->name,
                               ((const tally_series_overview *)right)->name);
}

static void free_contents(tally_overview *seen) {
    for (size_t index = 0; index < seen->series_count; index++)
        free(seen->series[index].shape.buckets);
    tally_latest_events_free(&seen->events);
    free(seen->series);
    free(seen->attachments);
    tally_names_free(&seen->attachment_names);
}

typedef struct reading {
    tally_overview *seen;
    tally_overview_options options;
} reading;

static tally_status read_all(tally_reader *reader, void *context, tally_error *error) {
    const reading *given = context;
    tally_overview *seen = given->seen;
    free_contents(seen);
    *seen = (tally_overview){
        .options = given->options, .extent = TALLY_NO_EXTENT, .events.limit = KEPT_EVENTS};
    if (!TALLY_RESERVE(seen->series, seen->series_capacity, 1))
        return tally_fail_memory(error);
    for (;;) {
        tally_item item;
        TALLY_TRY(tally_reader_next(reader, &item, error));
        if (!item.row && !item.event)
            break;
        if (!(item.row ? add_row(seen, item.row, tally_reader_is_beside(reader))
                       : tally_keep_event(&seen->events, item.event)))
            return tally_fail_memory(error);
    }
    size_t kept = 0;
    for (size_t index = 0; index < seen->series_count; index++)
        if (seen->series[index].summary.count)
            seen->series[kept++] = seen->series[index];
    seen->series_count = kept;
    qsort(seen->series, kept, sizeof *seen->series, by_name);
    choose_attachments(seen);
    return TALLY_OK;
}

tally_status tally_overview_read(tally_reader *reader, tally_overview_options options,
                                 tally_overview **overview, tally_error *error) {
    tally_overview *seen = calloc(1, sizeof *seen);
    *overview = NULL;
    if (!seen)
        return tally_fail_memory(error);
    tally_status status = tally_reader_pass(reader, read_all, &(reading){seen, options}, error);
    if (status == TALLY_OK)
        *overview = seen;
    else
        tally_overview_free(seen);
    return status;
}

void tally_overview_free(tally_overview *seen) {
    if (seen)
        free_contents(seen);
    free(seen);
}

const tally_series_overview *tally_overview_find(const tally_overview *seen, const char *name) {
    return bsearch(&(tally_series_overview){.name = name}, seen->series, seen->series_count,
                   sizeof *seen->series, by_name);
}

void tally_json_add_run(tally_json *document, const char *path, const tally_run_info *info,
                        const tally_overview *seen) {
    tally_json_string(document, "path", path);
    tally_json_add_status(document, info, &seen->extent);
    tally_json_add_events(document, "events", &seen->events);
    tally_json_int(document, "event_count", (int64_t)seen->events.count);
    tally_json_open(document, "notes", '[');
    for (size_t index = 0; index < info->note_count; index++)
        tally_json_string(document, NULL, info->notes[index].message);
    tally_json_close(document, ']');
}

void tally_json_add_series(tally_json *document, const tally_series_overview *series) {
    tally_json_string(document, "name", series->name);
    tally_json_add_summary(document, &series->summary);
}
