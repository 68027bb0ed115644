#include "sinks/starting.h"

#include "runlog/parts.h"
#include "sinks/saving.h"

static bool log_was_replaced(const tally_delivery *delivery) {
    uint64_t inode = delivery->main.reader ? tally_log_inode(delivery->run.dir) : 0;
    return inode && inode != delivery->log_inode;
}

/* A folder may be removed or renamed under a job, and a new job started in its place. */
static tally_status check_run_id(tally_delivery *delivery, tally_error *error) {
    const char *found = tally_log_reader_run_id(delivery->main.reader);
    if (!*found || strcmp(found, delivery->run.run_id) == 0)
        return TALLY_OK;
    delivery->given_up = true;
    atomic_store(&delivery->displaced, true);
    return tally_fail(error, TALLY_IO, "\"%s\" now holds another run", delivery->run.dir);
}

/* Of the main log, or for a sink that is not durable, of this process's. */
static tally_status open_reader(tally_delivery *delivery, tally_error *error) {
    tally_followed_log *log = delivery->log = &delivery->main;
    tally_log_reader_free(log->reader);
    log->reader = NULL;
    log->series.count = 0;
    log->part = delivery->sink.durable ? NULL : delivery->run.part;
    delivery->entry_waits = false;
    delivery->announced_cut = delivery->run.feed ? delivery->run.feed->last_cut : -1;
    delivery->log_inode = tally_log_inode(delivery->run.dir);
    TALLY_FREED char *path = tally_log_path(delivery->run.dir, log->part);
    if (!path)
        return tally_fail_memory(error);
    TALLY_TRY(tally_log_reader_open(path, TALLY_READ_FOLLOW | TALLY_READ_SUPERSEDED, &log->reader,
                                    error));
    tally_log_reader_list(log->reader, TALLY_ALL_ATTACHMENTS);
    return check_run_id(delivery, error);
}

static tally_status call_start(tally_delivery *delivery, const char *note, tally_error *error) {
    TALLY_TRY(tally_delivery_check_wanted(delivery, error));
    if (!delivery->sink.start)
        return TALLY_OK;
    /* A copy, since the sink may keep another note while it still reads this one. */
    char *copy = note ? strdup(note) : NULL;
    tally_status status = note && !copy ? tally_fail_memory(error)
                                        : delivery->sink.start(delivery->sink.self, copy, error);
    free(copy);
    return status;
}

static tally_status go_to(tally_delivery *delivery, const tally_saved_position *saved,
                          bool *superseded, tally_error *error) {
    tally_followed_log *log = &delivery->main;
    TALLY_TRY(tally_position_seek(&saved->main, log->reader, superseded, error));
    log->given = saved->main;
    log->given.last_cut = tally_log_reader_last_cut(log->reader);
    log->given.finished_at = 0;
    return tally_part_logs_seek(&delivery->parts, tally_cursor_of(&saved->parts), superseded,
                                error);
}

static tally_status start_durable(tally_delivery *delivery, tally_error *error) {
    TALLY_TRY(tally_delivery_load(delivery, error));
    TALLY_TRY(open_reader(delivery, error));
    TALLY_TRY(tally_part_logs_open(&delivery->parts, &delivery->run, error));
    bool superseded;
    if (!delivery->start_over) {
        TALLY_TRY(go_to(delivery, &delivery->saved, &superseded, error));
        delivery->disowned = false;
        TALLY_TRY(call_start(delivery, delivery->saved.note, error));
        if (superseded && delivery->sink.supersede && !delivery->start_over)
            TALLY_TRY(delivery->sink.supersede(delivery->sink.self, error));
    }
    if (delivery->start_over) {
        tally_saved_position first = {.main = TALLY_FIRST_POSITION};
        TALLY_TRY(go_to(delivery, &first, &superseded, error));
        delivery->disowned = true;
        TALLY_TRY(call_start(delivery, NULL, error));
        delivery->start_over = false;
    }
    delivery->config_checksum = 0;
    delivery->has_part_rows = false;
    delivery->config_due = delivery->unsaved = true;
    return TALLY_OK;
}

static tally_status start_transient(tally_delivery *delivery, tally_error *error) {
    if (!delivery->queue && !delivery->main.reader) {
        TALLY_TRY(open_reader(delivery, error));
        tally_log_reader *reader = delivery->main.reader;
        /* While the disk is full, the opening is not in the file yet. */
        if (!tally_log_reader_seek(reader, delivery->run.opening_offset))
            tally_log_reader_seek(reader, tally_log_reader_size(reader));
        delivery->config_due = true;
    }
    return call_start(delivery, delivery->saved.note, error);
}

tally_status tally_delivery_start(tally_delivery *delivery, tally_error *error) {
    return delivery->sink.durable ? start_durable(delivery, error)
                                  : start_transient(delivery, error);
}

bool tally_delivery_is_outdated(tally_delivery *delivery, bool surely) {
    return delivery->sink.durable &&
           (log_was_replaced(delivery) ||
            tally_part_logs_changed(&delivery->parts, &delivery->run, surely));
}
