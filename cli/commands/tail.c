#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "arguments/patterns.h"
#include "base/run_state.h"
#include "commands/commands.h"
#include "runs/source.h"
#include "terminal/rows.h"
#include "view/runs/superseded.h"

enum { POLL_MILLISECONDS = 200, MOST_ROWS = 10000000 };
enum { UNSEEN = 0, CHOSEN, PASSED_OVER };

/* A copy of a row, with only its chosen points and attachments. */
typedef struct kept_row {
    tally_row row;
    tally_point *points;
    size_t capacity;
    tally_attachment *attachments;
} kept_row;

typedef struct follower {
    source run;
    const strings *patterns;
    char *choices; /* By series number. */
    size_t choice_capacity;
    bool of_superseded; /* Those rows, in place of the live ones. */
    row_printer printer;
} follower;

static void free_copy(kept_row *copy) {
    free(copy->points);
    free(copy->attachments);
}

static void copy_attachments(const follower *reading, const tally_row *row, kept_row *copy) {
    copy->attachments =
        allocated(realloc(copy->attachments, row->attachment_count * sizeof *copy->attachments));
    copy->row.attachments = copy->attachments;
    copy->row.attachment_count = 0;
    for (size_t index = 0; index < row->attachment_count; index++)
        if (is_chosen(reading->patterns, row->attachments[index].name))
            copy->attachments[copy->row.attachment_count++] = row->attachments[index];
}

/* False if nothing of the row is chosen. */
static bool copy_chosen(follower *reading, const tally_row *row, kept_row *copy) {
    if (row->count > copy->capacity) { /* With no room to spare, as millions may be kept. */
        copy->points = allocated(realloc(copy->points, row->count * sizeof *copy->points));
        copy->capacity = row->count;
    }
    size_t count = 0;
    for (size_t index = 0; index < row->count; index++) {
        const tally_point *point = &row->points[index];
        RESERVE(reading->choices, reading->choice_capacity, (size_t)point->series + 1);
        char *choice = &reading->choices[point->series];
        if (*choice == UNSEEN)
            *choice = is_chosen(reading->patterns, point->name) ? CHOSEN : PASSED_OVER;
        if (*choice == CHOSEN)
            copy->points[count++] = *point;
    }
    copy->row = *row;
    copy->row.points = copy->points;
    copy->row.count = count;
    if (row->attachment_count)
        copy_attachments(reading, row, copy);
    return count || copy->row.attachment_count;
}

static void learn_fields(follower *reading) {
    tally_run_info info = source_info(&reading->run);
    reading->printer.has_epochs = info.has_epochs;
    reading->printer.has_times = info.has_wall_times;
}

/* The ring has a slot more than is wanted, into which the next row is copied. */
static void print_last_rows(follower *reading, size_t wanted) {
    kept_row *ring = NULL;
    size_t capacity = 0, slots = wanted + 1, count = 0;
    for (const tally_row *row; (row = source_next_row(&reading->run));) {
        if (reading->of_superseded && !tally_was_superseded(reading->run.reader))
            continue;
        RESERVE(ring, capacity, count % slots + 1);
        count += copy_chosen(reading, row, &ring[count % slots]);
    }
    if (reading->of_superseded && !count)
        notify("%s has no superseded rows%s", reading->run.path,
               reading->patterns->count ? " with those series" : "");
    learn_fields(reading);
    size_t first = count > wanted ? count - wanted : 0;
    for (size_t index = first; index < count; index++)
        rows_prepare(&reading->printer, &ring[index % slots].row);
    for (size_t index = first; index < count; index++)
        rows_print(&reading->printer, &ring[index % slots].row);
    for (size_t index = 0; index < capacity; index++)
        free_copy(&ring[index]);
    free(ring);
}

/* A write would show that the pipe is closed, but a quiet run may give nothing to write. */
static void wait_for_more(void) {
    if (fflush(stdout) != 0)
        fail("cannot write to standard output");
    struct pollfd output = {.fd = STDOUT_FILENO};
    if (poll(&output, 1, POLL_MILLISECONDS) > 0) {
        raise(SIGPIPE);
        exit(EXIT_CLEAN);
    }
}

static void print_new_items(follower *reading) {
    kept_row copy = {0};
    for (tally_item item; source_next(&reading->run, &item);) {
        if (item.event) {
            notify("%s at step %s: %s", item.event->kind, tally_grouped(item.event->step).text,
                   item.event->message);
        } else if (copy_chosen(reading, item.row, &copy)) {
            if (!reading->printer.column_count)
                learn_fields(reading);
            rows_print(&reading->printer, &copy.row);
        }
    }
    free_copy(&copy);
    source_tell_notes(&reading->run);
}

static bool is_open(tally_run_info info) {
    return info.state == TALLY_STATE_RUNNING || info.state == TALLY_STATE_UNKNOWN ||
           info.running_parts;
}

static void follow(follower *reading) {
    strings names = {0};
    source_add_names(&reading->run, &names);
    char *unmatched = explain_unmatched(reading->patterns, &names);
    if (unmatched)
        notify("so far, %s", unmatched);
    free(unmatched);
    strings_free(&names);

    for (;; wait_for_more()) {
        /* The state first: rows may be written between the last read and the run's end. */
        tally_run_info before = source_info(&reading->run);
        print_new_items(reading);
        if (!is_open(before) && !source_info(&reading->run).running_parts) {
            notify("the run has ended: %s", tally_run_state_name(before.state));
            return;
        }
    }
}

static int tail(const arguments *given) {
    size_t wanted = (size_t)option_count(given, "rows", 10, 0, MOST_ROWS);
    static follower reading;
    reading = (follower){.run = source_open(given->operands.items[0]),
                         .patterns = option_values(given, "metric"),
                         .of_superseded = option_is_set(given, "superseded"),
                         .printer.as_json = option_is_set(given, "json")};
    if (reading.of_superseded && option_is_set(given, "follow"))
        fail("new rows are never superseded yet; give --superseded or --follow, not both");
    if (reading.of_superseded)
        tally_include_superseded(reading.run.reader);
    reading.printer.reader = reading.run.reader;
    tally_reader_list_attachments(reading.run.reader, TALLY_ALL_ATTACHMENTS);
    print_last_rows(&reading, wanted);
    if (option_is_set(given, "follow"))
        follow(&reading);
    else
        source_require_matches(&reading.run, reading.patterns);
    if (!source_info(&reading.run).name_count && !reading.run.attached.count)
        notify("%s has no rows", reading.run.path);
    source_close(&reading.run);
    return EXIT_CLEAN;
}

const command TAIL_COMMAND = {
    .name = "tail",
    .operands = "PATH",
    .summary = "Print a run's last rows, and follow it",
    .details = "Following stops when the run and its parts end, where the format records that.\n",
    .examples = "  steptally tail runs/digits -n 20\n"
                "  steptally tail -f runs/digits -m '*loss'\n",
    .options = {{"rows", 'n', "N", "How many rows; 10 if not given"},
                {"follow", 'f', NULL, "Go on printing rows as they are written"},
                {"metric", 'm', "NAME", "Only these series: a name or a glob; repeatable"},
                {"superseded", 0, NULL, "Only the rows that a rollback or a resume hid"},
                {"json", 0, NULL, "Print a JSON object a line"}},
    .run = tail};
