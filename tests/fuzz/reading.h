/* What the targets for outside formats share: reading a path in every way, and checking the rows.
 */
#ifndef TESTS_FUZZ_READING_H
#define TESTS_FUZZ_READING_H

#include <string.h>

#include "base/utf8.h"
#include "fuzzing.h"
#include "steptally/read.h"

static inline void check_row(tally_reader *reader, const tally_row *row) {
    tally_run_info info = {.size = sizeof info};
    tally_reader_info(reader, &info);
    require(row->count > 0);
    for (size_t i = 0; i < row->count; i++) {
        const tally_point *point = &row->points[i];
        require(point->series < info.name_count && point->name == info.names[point->series]);
        require(*point->name && tally_utf8_is_valid(point->name, strlen(point->name)));
        for (size_t j = 0; j < i; j++)
            require(row->points[j].series != point->series);
    }
}

/* Up to the end. False if the input is refused. */
static inline bool count_points(tally_reader *reader, size_t *points) {
    tally_error error;
    tally_item item;
    do {
        if (tally_reader_next(reader, &item, &error) != TALLY_OK) {
            require(error.status == TALLY_FORMAT && *error.message);
            return false;
        }
        if (item.row) {
            check_row(reader, item.row);
            *points += item.row->count;
        }
    } while (item.row || item.event);
    return true;
}

/* Whatever is listed can be fetched or is called damaged, and can be written as an event file. */
static inline void read_attachments(tally_reader *reader) {
    tally_reader_list_attachments(reader, TALLY_ALL_ATTACHMENTS);
    tally_reader_restart(reader, NULL);
    size_t count = 0;
    for (tally_item item;
         tally_reader_next(reader, &item, NULL) == TALLY_OK && (item.row || item.event);) {
        for (size_t i = 0; item.row && i < item.row->attachment_count; i++, count++) {
            tally_attachment copy = item.row->attachments[i];
            tally_status status = tally_reader_fetch(reader, &copy, NULL);
            require(status == TALLY_OK ? copy.content != NULL : status == TALLY_FORMAT);
        }
    }
    if (!count)
        return;
    FILE *nowhere = fopen("/dev/null", "w");
    require(nowhere && tally_export_stream(reader, "tensorboard", nowhere, NULL) == TALLY_OK);
    fclose(nowhere);
}

/* Following a file that has not grown gives nothing, and a second pass gives the same points. */
static inline void read_in_every_way(const char *path) {
    tally_reader *reader;
    tally_history *history;
    size_t points = 0, later = 0;
    if (tally_reader_open(path, &reader, NULL) != TALLY_OK)
        return;
    if (count_points(reader, &points)) {
        require(count_points(reader, &later) && !later);
        require(tally_history_load(reader, &history, NULL) == TALLY_OK);
        tally_run_info info = {.size = sizeof info};
        tally_reader_info(reader, &info);
        for (uint32_t i = 0; i < info.name_count; i++)
            later += tally_history_count(history, i);
        require(later == points);
        tally_history_free(history);
        read_attachments(reader);
    }
    tally_reader_free(reader);
}

#endif
