#include "sinks/part_logs.h"

#include <sys/stat.h>

#include "base/array.h"

void tally_part_logs_free(tally_part_logs *logs) {
    for (size_t index = 0; index < logs->count; index++) {
        tally_log_reader_free(logs->items[index].reader);
        free(logs->items[index].series.items);
    }
    free(logs->items);
    free(logs->points);
    tally_names_free(&logs->names);
    tally_names_free(&logs->series);
    *logs = (tally_part_logs){0};
}

/* ---- Finding them ---- */

/* `*reader` is NULL if the file is no log of this run, or not yet. */
static tally_status open_part(const tally_followed *run, const char *part,
                              tally_log_reader **reader, tally_error *error) {
    *reader = NULL;
    TALLY_FREED char *path = tally_log_path(run->dir, part);
    if (!path)
        return tally_fail_memory(error);
    struct stat file;
    if (lstat(path, &file) == 0 && (stat(path, &file) != 0 || !S_ISREG(file.st_mode)))
        return TALLY_OK;
    tally_status status =
        tally_log_reader_open(path, TALLY_READ_FOLLOW | TALLY_READ_SUPERSEDED, reader, error);
    if (status == TALLY_OK &&
        !tally_is_part_of(run->run_id, run->start_time, tally_log_reader_run_id(*reader),
                          tally_log_reader_start_time(*reader))) {
        tally_log_reader_free(*reader);
        *reader = NULL;
    }
    return status == TALLY_FORMAT ? TALLY_OK : status;
}

tally_status tally_part_logs_open(tally_part_logs *logs, const tally_followed *run,
                                  tally_error *error) {
    tally_part_logs_free(logs);
    TALLY_SCOPED(tally_names_free) tally_names parts = {0};
    TALLY_TRY(tally_list_parts(run->dir, &parts, error));
    if (parts.count && !TALLY_RESERVE(logs->items, logs->capacity, parts.count))
        return tally_fail_memory(error);
    for (size_t index = 0; index < parts.count; index++) {
        const char *part = parts.texts[index];
        tally_followed_log *log = &logs->items[logs->count];
        *log = (tally_followed_log){.given = TALLY_FIRST_POSITION};
        TALLY_TRY(open_part(run, part, &log->reader, error));
        if (!log->reader)
            continue;
        logs->count++;
        tally_log_reader_list(log->reader, TALLY_ALL_ATTACHMENTS);
        tally_log_reader_rest(log->reader);
        uint32_t number = tally_names_add(&logs->names, part, strlen(part));
        if (number == TALLY_NO_NAME)
            return tally_fail_memory(error);
        log->part = logs->names.texts[number];
    }
    return TALLY_OK;
}

static bool has_new_part(tally_part_logs *logs, const tally_followed *run, bool surely) {
    if (surely)
        logs->folder_time = 0;
    if (!tally_folder_may_have_changed(run->dir, &logs->folder_time))
        return false;
    TALLY_SCOPED(tally_names_free) tally_names parts = {0};
    if (tally_list_parts(run->dir, &parts, NULL) != TALLY_OK)
        return true;
    for (size_t index = 0; index < parts.count; index++) {
        const char *part = parts.texts[index];
        if (tally_names_find(&logs->names, part, strlen(part)) != TALLY_NO_NAME)
            continue;
        tally_log_reader *reader;
        bool is_new = open_part(run, part, &reader, NULL) != TALLY_OK || reader;
        tally_log_reader_free(reader);
        if (is_new)
            return true;
        logs->folder_time = 0; /* It may yet get its header. */
    }
    return false;
}

bool tally_part_logs_changed(tally_part_logs *logs, const tally_followed *run, bool surely) {
    for (size_t index = 0; index < logs->count; index++) {
        tally_log_reader *reader = logs->items[index].reader;
        bool is_current =
            tally_log_reader_wake(reader, NULL) == TALLY_OK && tally_log_reader_is_current(reader);
        tally_log_reader_rest(reader);
        if (!is_current)
            return true;
    }
    return has_new_part(logs, run, surely);
}

/* ---- Their positions ---- */

/* Its start time tells a part from an earlier one of that name, which was removed. */
typedef struct saved_part {
    tally_cursor name;
    double start_time;
    tally_position position;
} saved_part;

/* The name of the part whose turn it is, or an empty one, and then a saved_part for each. */
void tally_put_part_positions(tally_buffer *out, const tally_part_logs *logs) {
    if (logs->count)
        tally_put_sized(out, logs->turn, logs->turn ? strlen(logs->turn) : 0);
    for (size_t index = 0; index < logs->count; index++) {
        const tally_followed_log *log = &logs->items[index];
        tally_put_sized(out, log->part, strlen(log->part));
        tally_put_f64(out, tally_log_reader_start_time(log->reader));
        tally_put_position(out, &log->given);
    }
}

static bool get_part(tally_cursor *in, saved_part *part) {
    part->name = tally_get_sized(in);
    part->start_time = tally_get_f64(in);
    part->position = tally_get_position(in);
    return !in->failed;
}

static tally_followed_log *find(const tally_part_logs *logs, tally_cursor name) {
    for (size_t index = 0; index < logs->count; index++)
        if (tally_cursor_is(name, logs->items[index].part))
            return &logs->items[index];
    return NULL;
}

tally_status tally_part_logs_seek(tally_part_logs *logs, tally_cursor saved, bool *superseded,
                                  tally_error *error) {
    const tally_followed_log *turn = find(logs, tally_get_sized(&saved));
    logs->turn = turn ? turn->part : NULL;
    for (size_t index = 0; index < logs->count; index++)
        logs->items[index].given = TALLY_FIRST_POSITION;
    for (saved_part part; get_part(&saved, &part);) {
        tally_followed_log *log = find(logs, part.name);
        if (log && tally_log_reader_start_time(log->reader) == part.start_time)
            log->given = part.position;
        else
            *superseded |= part.position.sequence >= 0;
    }
    for (size_t index = 0; index < logs->count; index++) {
        tally_followed_log *log = &logs->items[index];
        bool is_cut;
        TALLY_TRY(tally_log_reader_wake(log->reader, error));
        TALLY_TRY(tally_position_seek(&log->given, log->reader, &is_cut, error));
        tally_log_reader_rest(log->reader);
        log->given.last_cut = tally_log_reader_last_cut(log->reader);
        *superseded |= is_cut;
    }
    return TALLY_OK;
}

uint64_t tally_part_bytes_given(tally_cursor saved, const char *part, double start_time) {
    tally_get_sized(&saved);
    for (saved_part each; get_part(&saved, &each);)
        if (tally_cursor_is(each.name, part) && each.start_time == start_time)
            return each.position.finished_at;
    return 0;
}

/* ---- Their series ---- */

bool tally_part_logs_renumber(tally_part_logs *logs, tally_followed_log *log, tally_row *row) {
    if (row->count && !TALLY_RESERVE(logs->points, logs->point_capacity, row->count))
        return false;
    for (size_t index = 0; index < row->count; index++) {
        tally_point *point = &logs->points[index];
        *point = row->points[index];
        point->series = tally_renumber(&log->series, &logs->series, point->series, point->name);
        if (point->series == TALLY_NO_NAME)
            return false;
    }
    row->points = logs->points;
    return true;
}
