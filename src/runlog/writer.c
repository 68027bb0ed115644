/* Gathering records, and handing them to the appender. */
#include <inttypes.h>
#include <stdio.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/utf8.h"
#include "runlog/attached.h"
#include "runlog/rows.h"
#include "runlog/writer_state.h"

enum {
    ROW_BACKLOG = 64 << 20,
    OTHER_BACKLOG = ROW_BACKLOG + (4 << 20), /* Events and counters outlast rows. */
    CONTENTS_BACKLOG = 256 << 20, /* Apart from the others, so that no image costs a scalar. */
    GATHER_LIMIT = 1 << 20,
    KEPT_GATHERING = 8 << 20,
    MAX_EVENT_TEXT = 16 << 20,
    /* Digests take at most one part in DIGEST_SHARE of a long file. */
    DIGEST_SHARE = 64,
    DIGEST_SPACING = 32 << 10,
    /* Readers leap over attachments but read digests, so those count for this much less. */
    CONTENTS_DISCOUNT = 16,
    DIGEST_BYTES_PER_SERIES = 10
};

tally_feed *tally_writer_feed(const tally_writer *writer) { return writer->feed; }

double tally_writer_time(const tally_writer *writer) {
    return writer->importing ? writer->replay.digest.last_time : tally_wall_time();
}

static bool has_room(tally_writer *writer, uint64_t limit) {
    uint64_t waiting = tally_appender_waiting(writer->appender) + writer->gathered.length;
    if (writer->contents_waiting > waiting)
        writer->contents_waiting = waiting;
    return waiting - writer->contents_waiting < limit;
}

void tally_writer_report_missing(tally_writer *writer, const char *what) {
    writer->lost_record = true;
    tally_warn(writer->warnings, "out of memory: %s missing from \"%s\"", what, writer->path);
}

/* ---- Digests ---- */

static uint64_t bytes_since_digest(const tally_writer *writer) {
    return writer->end + writer->gathered.length - writer->digest_end;
}

/* Makes a record of each waiting change from `start` on: a change record, or with `step` its event.
 */
static void add_changes(tally_writer *writer, size_t start, const int64_t *step) {
    tally_cursor changes = tally_cursor_of(&writer->replay.changes);
    for (tally_get_bytes(&changes, start); tally_cursor_left(&changes);) {
        tally_cursor change = tally_get_sized(&changes);
        size_t record = tally_record_begin(&writer->gathered);
        if (step)
            tally_put_signed(&writer->gathered, *step);
        tally_put_bytes(&writer->gathered, change.at, tally_cursor_left(&change));
        tally_record_type type = step ? TALLY_RECORD_EVENT : TALLY_RECORD_CHANGE;
        if (!tally_record_end(&writer->gathered, record, type) && step)
            tally_writer_report_missing(writer, "an event is");
    }
}

static void tell_changes(tally_writer *writer) {
    add_changes(writer, 0, &writer->changes_step);
    tally_buffer_clear(&writer->replay.changes);
}

void tally_writer_add_digest(tally_writer *writer) {
    tally_buffer *gathered = &writer->gathered;
    size_t start = tally_record_begin(gathered);
    tally_put_digest(gathered, &writer->replay.digest);
    writer->digest_size = gathered->length - start;
    if (tally_record_end(gathered, start, TALLY_RECORD_DIGEST)) {
        writer->digest_owed = false;
        add_changes(writer, 0, NULL); /* The next opening reads nothing before the digest. */
    }
    writer->digest_end = writer->end + gathered->length;
    writer->contents_since_digest = 0;
}

bool tally_writer_is_digest_due(const tally_writer *writer) {
    uint64_t contents = writer->contents_since_digest;
    uint64_t bytes = bytes_since_digest(writer) - contents + contents / CONTENTS_DISCOUNT;
    return bytes >= DIGEST_SPACING && bytes / DIGEST_SHARE >= writer->digest_size;
}

/* ---- Events and counters ---- */

/* The text, with "?" for each byte that is not UTF-8. */
static void put_valid_text(tally_buffer *buffer, const char *text) {
    size_t length = text ? strnlen(text, MAX_EVENT_TEXT) : 0;
    tally_put_sized(buffer, text, length);
    if (buffer->failed)
        return;
    char *copy = (char *)buffer->data + buffer->length - length;
    for (size_t at = 0; at < length;) {
        uint32_t code_point;
        size_t width = tally_utf8_decode(copy + at, length - at, &code_point);
        if (!width)
            copy[at++] = '?';
        at += width;
    }
}

/* All but the step. */
static void put_event(tally_buffer *buffer, const tally_event *event) {
    tally_put_f64(buffer, event->wall_time);
    put_valid_text(buffer, event->kind);
    put_valid_text(buffer, event->message);
    if (event->name || event->rank != TALLY_NO_RANK) {
        put_valid_text(buffer, event->name);
        tally_put_signed(buffer, event->rank);
    }
}

void tally_writer_add_event(tally_writer *writer, const tally_event *event) {
    if (!has_room(writer, OTHER_BACKLOG))
        return;
    tally_buffer *gathered = &writer->gathered;
    size_t start = tally_record_begin(gathered);
    tally_put_signed(gathered, event->step);
    put_event(gathered, event);
    if (tally_record_end(gathered, start, TALLY_RECORD_EVENT))
        writer->replay.digest.last_time = event->wall_time;
    else
        tally_writer_report_missing(writer, "an event is");
}

bool tally_writer_reach(tally_writer *writer, int64_t place) {
    if (place <= writer->place)
        return false;
    writer->place = place;
    return true;
}

void tally_writer_add_counters(tally_writer *writer, const tally_counters *counters) {
    writer->replay.digest.counters = *counters;
    if (!has_room(writer, OTHER_BACKLOG))
        return;
    size_t start = tally_record_begin(&writer->gathered);
    tally_put_log_counters(&writer->gathered, counters);
    tally_put_varint(&writer->gathered, (uint64_t)writer->place);
    tally_digest_note_sequence(&writer->replay.digest, writer->place - 1);
    writer->digest_owed |= !tally_record_end_twice(&writer->gathered, start, TALLY_RECORD_COUNTERS);
}

/* ---- Rows ---- */

static void add_dropped_event(tally_writer *writer, int64_t step, int64_t count, const char *what) {
    char message[128];
    snprintf(message, sizeof message,
             "%" PRId64 " %s were dropped, for want of room on the disk and in memory", count,
             what);
    tally_event event = {sizeof event, "dropped", step,         tally_writer_time(writer),
                         message,      NULL,      TALLY_NO_RANK};
    tally_writer_add_event(writer, &event);
}

static void report_dropped(tally_writer *writer, int64_t step) {
    add_dropped_event(writer, step, writer->dropped_rows - writer->dropped_reported, "rows");
    writer->dropped_reported = writer->dropped_rows;
}

static bool number_points(tally_writer *writer, const tally_row *row) {
    if (!TALLY_RESERVE(writer->numbers, writer->numbers_capacity, row->count))
        return false;
    for (size_t i = 0; i < row->count; i++) {
        const tally_point *point = &row->points[i];
        if (tally_number_at(&writer->known, point->series) == TALLY_NO_NAME &&
            !tally_set_number(&writer->known, point->series,
                              tally_series_number(&writer->replay.digest.series, point->name)))
            return false;
        writer->numbers[i] = writer->known.items[point->series];
    }
    return true;
}

static bool add_new_names(tally_writer *writer) {
    const tally_series_table *table = &writer->replay.digest.series;
    if (writer->named == table->count)
        return true;
    size_t start = tally_record_begin(&writer->gathered);
    tally_put_names(&writer->gathered, table, writer->named);
    size_t size = writer->gathered.length - start;
    if (!tally_record_end_twice(&writer->gathered, start, TALLY_RECORD_NAMES))
        return false;
    writer->digest_size += size + (table->count - writer->named) * DIGEST_BYTES_PER_SERIES;
    writer->named = table->count;
    return true;
}

/* Gives how many bytes they take. */
static size_t gather_attachments(tally_writer *writer, const tally_row *row) {
    size_t start = writer->gathered.length;
    if (writer->contents_waiting < CONTENTS_BACKLOG && tally_put_attached(&writer->gathered, row))
        return writer->gathered.length - start;
    add_dropped_event(writer, row->step, (int64_t)row->attachment_count, "attachments");
    writer->dropped_attachments += (int64_t)row->attachment_count;
    return 0;
}

/* Its loss would cost only the mark. */
static void mark_aside(tally_writer *writer, const tally_row *row) {
    size_t start = tally_record_begin(&writer->gathered);
    tally_put_varint(&writer->gathered, (uint64_t)row->sequence);
    tally_record_end(&writer->gathered, start, TALLY_RECORD_ASIDE);
}

static bool gather_row(tally_writer *writer, const tally_row *row) {
    if (!has_room(writer, ROW_BACKLOG) || !number_points(writer, row) || !add_new_names(writer))
        return false;
    if (writer->dropped_rows != writer->dropped_reported)
        report_dropped(writer, row->step);
    if (row->is_aside)
        mark_aside(writer, row);
    size_t contents = row->attachment_count ? gather_attachments(writer, row) : 0;
    writer->contents_waiting += contents;
    writer->contents_since_digest += contents;
    size_t start = tally_record_begin(&writer->gathered);
    tally_put_row(&writer->gathered, row, writer->numbers);
    return tally_record_end(&writer->gathered, start, TALLY_RECORD_ROW);
}

void tally_writer_add_row(tally_writer *writer, const tally_row *row) {
    if (writer->replay.changes.length && row->step >= writer->changes_step)
        tell_changes(writer);
    if (!gather_row(writer, row)) {
        writer->dropped_rows++;
        return;
    }
    tally_digest *digest = &writer->replay.digest;
    tally_digest_note_row(digest, row);
    writer->place = row->sequence + 1;
    for (size_t i = 0; i < row->count; i++)
        tally_digest_note_point(digest, writer->numbers[i], &row->points[i]);
    if (tally_writer_is_digest_due(writer))
        tally_writer_add_digest(writer);
    if (writer->gathered.length > GATHER_LIMIT)
        tally_writer_append(writer);
}

/* ---- Changes of the config ---- */

void tally_writer_hold_change(tally_writer *writer, const char *key, const char *message,
                              int64_t step) {
    if (!has_room(writer, OTHER_BACKLOG))
        return;
    tally_writer_move_changes(writer, step, step);
    tally_event event = {sizeof event, "config", step,         tally_writer_time(writer),
                         message,      key,      TALLY_NO_RANK};
    TALLY_SCOPED(tally_buffer_free) tally_buffer change = {0};
    put_event(&change, &event);
    size_t start = writer->replay.changes.length;
    if (!change.failed &&
        tally_replay_keep_change(&writer->replay, tally_cursor_of(&change)) == TALLY_OK)
        add_changes(writer, start, NULL);
    else
        tally_writer_report_missing(writer, "an event is");
}

void tally_writer_move_changes(tally_writer *writer, int64_t from, int64_t to) {
    if (from != writer->changes_step)
        tell_changes(writer);
    writer->changes_step = to;
}

/* ---- Appending ---- */

void tally_writer_append(tally_writer *writer) {
    tally_buffer *gathered = &writer->gathered;
    if (writer->digest_owed)
        tally_writer_add_digest(writer);
    if (gathered->length &&
        tally_appender_put(writer->appender, gathered->data, gathered->length)) {
        writer->end += gathered->length;
        gathered->length = 0;
        if (gathered->capacity > KEPT_GATHERING)
            tally_buffer_shrink(gathered, GATHER_LIMIT);
    }
}

bool tally_writer_append_waits(const tally_writer *writer) {
    return tally_appender_is_queueing(writer->appender);
}

/* The rows among these records that end after `safe`. */
static int64_t count_rows(const uint8_t *records, size_t count, uint64_t offset, uint64_t safe) {
    int64_t rows = 0;
    for (size_t at = 0; at < count;) {
        tally_record record = tally_record_at(records + at, offset + at);
        at += record.size;
        rows += record.type == TALLY_RECORD_ROW && offset + at > safe;
    }
    return rows;
}

static int64_t count_waiting_rows(tally_writer *writer) {
    uint64_t safe;
    const tally_chunk *chunk = tally_appender_pin(writer->appender, &safe);
    int64_t rows = count_rows(writer->gathered.data, writer->gathered.length, writer->end, safe);
    for (; chunk; chunk = chunk->next)
        rows += count_rows(chunk->bytes, chunk->length, chunk->offset, safe);
    tally_appender_unpin(writer->appender);
    return rows;
}

static bool append_and_sync(tally_writer *writer) {
    tally_writer_append(writer);
    bool synced = tally_appender_wait(writer->appender, true);
    if (synced && writer->gathered.length) { /* There was no memory to queue them. */
        tally_writer_append(writer);
        synced = tally_appender_wait(writer->appender, true);
    }
    return synced;
}

void tally_writer_flush(tally_writer *writer) {
    tell_changes(writer);
    bool synced = append_and_sync(writer);
    if (!synced && !writer->warned_of_wait)
        tally_warn(writer->warnings,
                   "the disk takes nothing of \"%s\"; going on without it, with "
                   "%" PRId64 " rows waiting in memory",
                   writer->path, count_waiting_rows(writer));
    writer->warned_of_wait = !synced;
}

static void add_end(tally_writer *writer, const tally_counters *counters, tally_outcome outcome) {
    tally_digest *digest = &writer->replay.digest;
    digest->last_time = tally_writer_time(writer);
    digest->counters = *counters;
    /* For a quick summary; but a log that is mostly names should not double for it. */
    if (bytes_since_digest(writer) >= DIGEST_SPACING / 8 &&
        bytes_since_digest(writer) / 16 >= writer->digest_size)
        tally_writer_add_digest(writer);
    size_t start = tally_record_begin(&writer->gathered);
    tally_put_u8(&writer->gathered, (uint8_t)outcome);
    tally_put_f64(&writer->gathered, digest->last_time);
    tally_put_log_counters(&writer->gathered, counters);
    tally_put_varint(&writer->gathered, (uint64_t)writer->place);
    if (!tally_record_end_twice(&writer->gathered, start, TALLY_RECORD_END))
        tally_writer_report_missing(writer, "the run's end is");
}

void tally_writer_end(tally_writer *writer, const tally_counters *counters, tally_outcome outcome) {
    tell_changes(writer);
    tally_writer_append(writer);
    if (writer->dropped_rows != writer->dropped_reported)
        report_dropped(writer, counters->last_step);
    add_end(writer, counters, outcome);
    bool synced = append_and_sync(writer);
    if (writer->dropped_attachments && !writer->importing)
        tally_warn(writer->warnings,
                   "%" PRId64 " attachments were dropped from \"%s\": there was no room for them "
                   "on the disk or in memory",
                   writer->dropped_attachments, writer->path);
    int64_t lost = writer->dropped_rows + count_waiting_rows(writer);
    if (lost && !writer->importing)
        tally_warn(writer->warnings, "%" PRId64 " rows were dropped from \"%s\": %s", lost,
                   writer->path,
                   synced ? "there was no room for them on the disk or in memory"
                          : "the disk takes nothing");
    else if (!synced)
        tally_warn(writer->warnings, "the disk takes nothing of \"%s\", so its end may be lost",
                   writer->path);
}

tally_status tally_writer_check(tally_writer *writer, tally_error *error) {
    int cause = tally_appender_failure(writer->appender);
    if (cause)
        return tally_fail_errno(error, cause, "cannot write \"%s\"", writer->path);
    if (writer->dropped_rows)
        return tally_fail(error, TALLY_NO_MEMORY,
                          "%" PRId64 " rows were dropped from \"%s\": memory is short, or a name "
                          "is empty, too long or not UTF-8",
                          writer->dropped_rows, writer->path);
    return writer->lost_record || writer->dropped_attachments ? tally_fail_memory(error) : TALLY_OK;
}
