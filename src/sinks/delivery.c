#include "sinks/delivery.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/crc32c.h"
#include "base/secrets.h"
#include "formats/json_writer.h"

static tally_delivery *delivery_of(tally_sink_context *context) {
    return (tally_delivery *)context;
}

static tally_status check_wanted(const tally_delivery *delivery, tally_error *error) {
    return tally_sink_is_abandoned(&delivery->context)
               ? tally_fail(error, TALLY_CLOSED, "the run has stopped waiting for it")
               : TALLY_OK;
}

/* ---- The saved position ---- */

static tally_position_key key_of(const tally_delivery *delivery) {
    return (tally_position_key){delivery->run.dir, delivery->run.run_id, delivery->sink.name};
}

static tally_status store(tally_delivery *delivery, tally_position position, const char *note,
                          tally_error *error) {
    /* The folder may have a new writer by now. */
    TALLY_TRY(check_wanted(delivery, error));
    char *copy = note ? strdup(note) : NULL;
    if (note && !copy)
        return tally_fail_memory(error);
    /* A file can be made again from the run log, so only other sinks wait for the disk. */
    tally_status status =
        delivery->sink.durable
            ? tally_position_save(key_of(delivery), &position, copy, !delivery->sink.local, error)
            : TALLY_OK;
    free(status == TALLY_OK ? delivery->note : copy);
    if (status == TALLY_OK) {
        delivery->note = copy;
        delivery->saved = position;
        delivery->disowned = false;
    }
    return status;
}

tally_status tally_delivery_load(tally_delivery *delivery, tally_error *error) {
    if (delivery->loaded || !delivery->sink.durable)
        return TALLY_OK;
    bool found;
    TALLY_TRY(
        tally_position_load(key_of(delivery), &delivery->saved, &delivery->note, &found, error));
    if (!found)
        TALLY_TRY(store(delivery, delivery->saved, NULL, error));
    delivery->loaded = true;
    return TALLY_OK;
}

/* ---- Starting ---- */

/* That of the file which has the run log's name now, or 0 if there is none. */
static uint64_t log_inode(const tally_delivery *delivery) {
    char path[PATH_MAX];
    struct stat file;
    int length = snprintf(path, sizeof path, "%s/" TALLY_RUN_LOG_NAME, delivery->run.dir);
    return length < (int)sizeof path && stat(path, &file) == 0 ? file.st_ino : 0;
}

static bool log_was_replaced(const tally_delivery *delivery) {
    uint64_t inode = delivery->reader ? log_inode(delivery) : 0;
    return inode && inode != delivery->log_inode;
}

/* A folder may be removed or renamed under a job, and a new job started in its place. */
static tally_status check_run_id(tally_delivery *delivery, tally_error *error) {
    const char *found = tally_log_reader_run_id(delivery->reader);
    if (!*found || strcmp(found, delivery->run.run_id) == 0)
        return TALLY_OK;
    delivery->given_up = true;
    atomic_store(&delivery->displaced, true);
    return tally_fail(error, TALLY_IO, "\"%s\" now holds another run", delivery->run.dir);
}

static tally_status open_reader(tally_delivery *delivery, tally_error *error) {
    tally_log_reader_free(delivery->reader);
    delivery->reader = NULL;
    delivery->entry_waits = false;
    delivery->announced_cut = delivery->run.feed ? delivery->run.feed->last_cut : -1;
    delivery->log_inode = log_inode(delivery);
    TALLY_TRY(tally_log_reader_open(delivery->run.dir, TALLY_READ_FOLLOW | TALLY_READ_SUPERSEDED,
                                    &delivery->reader, error));
    tally_log_reader_list(delivery->reader, TALLY_ALL_ATTACHMENTS);
    return check_run_id(delivery, error);
}

static tally_status call_start(tally_delivery *delivery, const char *note, tally_error *error) {
    TALLY_TRY(check_wanted(delivery, error));
    if (!delivery->sink.start)
        return TALLY_OK;
    /* A copy, since the sink may keep another note while it still reads this one. */
    char *copy = note ? strdup(note) : NULL;
    tally_status status = note && !copy ? tally_fail_memory(error)
                                        : delivery->sink.start(delivery->sink.self, copy, error);
    free(copy);
    return status;
}

static tally_status start_from_saved(tally_delivery *delivery, tally_error *error) {
    bool superseded;
    TALLY_TRY(tally_position_seek(&delivery->saved, delivery->reader, &superseded, error));
    delivery->given = delivery->saved;
    delivery->disowned = false;
    TALLY_TRY(call_start(delivery, delivery->note, error));
    if (superseded && delivery->sink.supersede && !delivery->start_over)
        TALLY_TRY(delivery->sink.supersede(delivery->sink.self, error));
    return TALLY_OK;
}

static tally_status start_durable(tally_delivery *delivery, tally_error *error) {
    TALLY_TRY(tally_delivery_load(delivery, error));
    TALLY_TRY(open_reader(delivery, error));
    if (!delivery->start_over)
        TALLY_TRY(start_from_saved(delivery, error));
    if (delivery->start_over) {
        tally_log_reader_seek(delivery->reader, 0);
        delivery->given = TALLY_FIRST_POSITION;
        delivery->disowned = true;
        TALLY_TRY(call_start(delivery, NULL, error));
        delivery->start_over = false;
    }
    delivery->given.last_cut = tally_log_reader_last_cut(delivery->reader);
    delivery->given.finished_at = 0;
    delivery->config_checksum = 0;
    delivery->config_due = delivery->unsaved = true;
    return TALLY_OK;
}

static tally_status start_transient(tally_delivery *delivery, tally_error *error) {
    if (!delivery->queue && !delivery->reader) {
        TALLY_TRY(open_reader(delivery, error));
        /* While the disk is full, the opening is not in the file yet. */
        if (!tally_log_reader_seek(delivery->reader, delivery->run.opening_offset))
            tally_log_reader_seek(delivery->reader, tally_log_reader_size(delivery->reader));
        delivery->config_due = true;
    }
    return call_start(delivery, delivery->note, error);
}

/* ---- Giving ---- */

static tally_status give_config(tally_delivery *delivery, tally_error *error) {
    if (!delivery->config_due || !delivery->sink.write_config)
        return TALLY_OK;
    TALLY_SCOPED(tally_config_free) tally_config masked = {0};
    const tally_config *config = &masked;
    TALLY_TRY(tally_mask_config(delivery->queue ? tally_queue_config(delivery->queue)
                                                : tally_log_reader_config(delivery->reader),
                                &masked, error));
    /* A reader knows the newest config early, and then meets the entries that led to it. */
    TALLY_SCOPED(tally_buffer_free) tally_buffer text = {0};
    tally_json_put_config(&text, config->settings, config->count);
    if (text.failed)
        return tally_fail_memory(error);
    uint32_t checksum = tally_crc32c(0, text.data, text.length);
    if (config->count && checksum != delivery->config_checksum) {
        TALLY_TRY(check_wanted(delivery, error));
        TALLY_TRY(delivery->sink.write_config(delivery->sink.self, config->settings, config->count,
                                              error));
        delivery->config_checksum = checksum;
        delivery->unsaved = true;
    }
    delivery->config_due = false;
    return TALLY_OK;
}

static tally_status save(tally_delivery *delivery, tally_error *error) {
    if (!delivery->unsaved || delivery->start_over)
        return TALLY_OK;
    TALLY_TRY(check_wanted(delivery, error));
    double began = tally_steady_time();
    const char *note = NULL;
    if (delivery->sink.save)
        TALLY_TRY(delivery->sink.save(delivery->sink.self, &note, error));
    if (delivery->start_over)
        return TALLY_OK;
    bool advanced = delivery->given.sequence != delivery->saved.sequence;
    const char *last_note = delivery->disowned ? NULL : delivery->note;
    TALLY_TRY(store(delivery, delivery->given, note ? note : last_note, error));
    delivery->unsaved = delivery->save_soon = false;
    delivery->save_seconds = tally_steady_time() - began;
    if (advanced) {
        delivery->failures = 0;
        tally_delivery_mark_progress(delivery);
    }
    return TALLY_OK;
}

static void warn_of_damage(tally_delivery *delivery) {
    if (!delivery->warned_of_damage)
        tally_warn(delivery->run.warnings,
                   "the sink \"%s\" skips a damaged stretch of the run log in \"%s\"; "
                   "`steptally check` says more",
                   delivery->sink.name, delivery->run.dir);
    delivery->warned_of_damage = true;
}

static void refuse_kind(tally_delivery *delivery, const tally_attachment *attachment) {
    if (!(delivery->refused_kinds & attachment->kind))
        tally_warn(delivery->run.warnings,
                   "the sink \"%s\" cannot take %ss, such as \"%.200s\"; %s", delivery->sink.name,
                   tally_attachment_word(attachment->kind), attachment->name,
                   delivery->queue ? "give the run a folder to keep them" : "the run log has them");
    delivery->refused_kinds |= attachment->kind;
}

/* Leaves the row with the attachments that the sink takes, each with its content. */
static tally_status fetch_attachments(tally_delivery *delivery, tally_row *row,
                                      tally_error *error) {
    tally_attachments *fetched = &delivery->fetched;
    tally_attachments_clear(fetched);
    for (size_t i = 0; i < row->attachment_count; i++) {
        const tally_attachment *listed = &row->attachments[i];
        tally_status status = TALLY_OK;
        if (!(delivery->sink.attachment_kinds & listed->kind))
            refuse_kind(delivery, listed);
        else if (delivery->queue)
            status = tally_queue_fetch(delivery->queue, listed, fetched, error);
        else
            status = tally_log_reader_fetch(delivery->reader, listed, fetched, error);
        if (status == TALLY_FORMAT)
            warn_of_damage(delivery);
        else
            TALLY_TRY(status);
    }
    row->attachment_count = fetched->count;
    row->attachments = fetched->items;
    return TALLY_OK;
}

static tally_status write_row(tally_delivery *delivery, tally_error *error) {
    tally_row row = delivery->entry.row;
    if (row.attachment_count)
        TALLY_TRY(fetch_attachments(delivery, &row, error));
    tally_status status = row.count || row.attachment_count
                              ? delivery->sink.write_row(delivery->sink.self, &row, error)
                              : TALLY_OK;
    if (row.attachment_count)
        tally_attachments_clear(&delivery->fetched);
    return status;
}

static tally_status give_row(tally_delivery *delivery, tally_error *error) {
    const tally_row *row = &delivery->entry.row;
    TALLY_TRY(give_config(delivery, error));
    if (delivery->start_over)
        return TALLY_OK;
    TALLY_TRY(check_wanted(delivery, error));
    bool was_refused = delivery->entry_was_offered;
    delivery->entry_was_offered = true;
    TALLY_TRY(write_row(delivery, error));
    delivery->entry_waits = false;
    delivery->unsaved = true;
    delivery->given.sequence = row->sequence;
    delivery->given.offset = delivery->entry.offset;

    /* Taking the same rows again before each failure is no progress. */
    bool is_new = row->sequence > delivery->furthest;
    if (is_new || !delivery->failures) {
        delivery->furthest = is_new ? row->sequence : delivery->furthest;
        atomic_fetch_add_explicit(&delivery->rows, 1, memory_order_relaxed);
        tally_delivery_mark_progress(delivery);
    }
    if (was_refused)
        delivery->failures = 0;
    return delivery->save_soon ? save(delivery, error) : TALLY_OK;
}

static tally_status read_entry(tally_delivery *delivery, tally_error *error) {
    tally_entry *entry = &delivery->entry;
    TALLY_TRY(delivery->queue ? tally_queue_next(delivery->queue, entry, error)
                              : tally_log_reader_next(delivery->reader, entry, error));
    if (entry->kind == TALLY_ENTRY_CONFIG)
        delivery->config_due = true;
    if (entry->kind == TALLY_ENTRY_DAMAGE)
        warn_of_damage(delivery);
    delivery->entry_was_offered = false;
    delivery->entry_waits = entry->kind == TALLY_ENTRY_ROW &&
                            entry->row.sequence > delivery->given.sequence &&
                            !(entry->superseded && delivery->sink.durable);
    return TALLY_OK;
}

/* Whether the reader was opened before a cut, and so cannot tell which rows are live. */
static bool missed_cut(const tally_delivery *delivery) {
    const tally_feed *feed = delivery->run.feed;
    return delivery->sink.durable &&
           (tally_log_reader_last_cut(delivery->reader) != delivery->given.last_cut ||
            (feed && feed->last_cut != delivery->announced_cut));
}

/* Stops at `limit`, so that a sink which is slower than the run still saves. */
static tally_status give_entries(tally_delivery *delivery, uint64_t limit, tally_error *error) {
    while (!delivery->start_over && !missed_cut(delivery)) {
        if (delivery->entry_waits) {
            TALLY_TRY(give_row(delivery, error));
            continue;
        }
        if (delivery->reader && tally_log_reader_position(delivery->reader) >= limit)
            break;
        TALLY_TRY(read_entry(delivery, error));
        if (delivery->entry.kind == TALLY_ENTRY_NONE)
            break;
    }
    return TALLY_OK;
}

static tally_status give_backlog(tally_delivery *delivery, tally_error *error) {
    if (!delivery->queue) {
        const tally_feed *feed = delivery->run.feed;
        return give_entries(delivery, feed ? feed->written : UINT64_MAX, error);
    }
    TALLY_TRY(give_entries(delivery, UINT64_MAX, error));
    tally_queue_refill(delivery->queue);
    return give_entries(delivery, UINT64_MAX, error);
}

static tally_status finish(tally_delivery *delivery, tally_outcome outcome, tally_error *error) {
    TALLY_TRY(check_wanted(delivery, error));
    if (delivery->sink.finish)
        TALLY_TRY(delivery->sink.finish(delivery->sink.self, outcome, error));
    if (delivery->start_over || !delivery->sink.durable)
        return TALLY_OK;
    delivery->given.finished_at = tally_log_reader_size(delivery->reader);
    return store(delivery, delivery->given, delivery->note, error);
}

static tally_status deliver_once(tally_delivery *delivery, const tally_outcome *outcome,
                                 tally_error *error) {
    if (!delivery->started)
        TALLY_TRY(delivery->sink.durable ? start_durable(delivery, error)
                                         : start_transient(delivery, error));
    TALLY_TRY(give_backlog(delivery, error));
    if (!delivery->start_over)
        TALLY_TRY(give_config(delivery, error));
    bool stale = missed_cut(delivery);
    /* A file that is about to be made again need not be brought up to date first. */
    if (!(stale && delivery->sink.local))
        TALLY_TRY(save(delivery, error));
    if (outcome && !stale && !delivery->start_over)
        TALLY_TRY(finish(delivery, *outcome, error));
    delivery->started = !stale && !delivery->start_over;
    return TALLY_OK;
}

tally_status tally_deliver(tally_delivery *delivery, const tally_outcome *outcome,
                           tally_error *error) {
    if (delivery->sink.durable && log_was_replaced(delivery))
        delivery->started = false;
    tally_status status;
    do
        status = deliver_once(delivery, outcome, error);
    while (status == TALLY_OK && !delivery->started);
    if (status != TALLY_OK)
        delivery->started = delivery->start_over = delivery->save_soon = false;
    return status;
}

/* ---- What a sink may ask for ---- */

void tally_sink_warn(tally_sink_context *context, const char *message) {
    tally_warn(delivery_of(context)->run.warnings, "%s", message);
}

void tally_sink_retry_after(tally_sink_context *context, double seconds) {
    delivery_of(context)->retry_after = seconds;
}

void tally_sink_give_up(tally_sink_context *context) { delivery_of(context)->given_up = true; }

void tally_sink_save_soon(tally_sink_context *context) { delivery_of(context)->save_soon = true; }

tally_status tally_sink_keep_note(tally_sink_context *context, const char *note,
                                  tally_error *error) {
    tally_delivery *delivery = delivery_of(context);
    return store(delivery, delivery->disowned ? TALLY_FIRST_POSITION : delivery->saved, note,
                 error);
}

void tally_sink_start_over(tally_sink_context *context) {
    delivery_of(context)->start_over = delivery_of(context)->sink.durable;
}

void tally_sink_report_progress(tally_sink_context *context) {
    tally_delivery *delivery = delivery_of(context);
    tally_delivery_mark_progress(delivery);
    /* A durable sink may have to do the same work again, so only a save ends its back-off. */
    if (!delivery->sink.durable)
        delivery->failures = 0;
}

bool tally_sink_is_abandoned(const tally_sink_context *context) {
    return atomic_load(&((const tally_delivery *)context)->abandoned);
}
