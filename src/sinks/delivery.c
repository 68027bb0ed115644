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

/* It copies what it keeps. */
static tally_status store(tally_delivery *delivery, tally_position main, tally_cursor parts,
                          const char *note, tally_error *error) {
    /* The folder may have a new writer by now. */
    TALLY_TRY(check_wanted(delivery, error));
    TALLY_SCOPED(tally_saved_position_free)
    tally_saved_position next = {.main = main, .note = note ? strdup(note) : NULL};
    tally_put_bytes(&next.parts, parts.at, tally_cursor_left(&parts));
    if ((note && !next.note) || parts.failed || next.parts.failed)
        return tally_fail_memory(error);
    /* A file can be made again from the run log, so only other sinks wait for the disk. */
    if (delivery->sink.durable)
        TALLY_TRY(
            tally_position_save(tally_delivery_key(delivery), &next, !delivery->sink.local, error));
    tally_saved_position last = delivery->saved;
    delivery->saved = next;
    next = last;
    delivery->disowned = false;
    return TALLY_OK;
}

static tally_status store_given(tally_delivery *delivery, const char *note, tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer parts = {0};
    tally_put_part_positions(&parts, &delivery->parts);
    return store(delivery, delivery->main.given, tally_cursor_of(&parts), note, error);
}

static tally_status store_first(tally_delivery *delivery, const char *note, tally_error *error) {
    return store(delivery, TALLY_FIRST_POSITION, (tally_cursor){0}, note, error);
}

tally_status tally_delivery_wait(tally_delivery *delivery, tally_error *error) {
    delivery->is_waiting = true;
    return tally_fail(error, TALLY_BUSY, "another process is delivering to it");
}

tally_status tally_delivery_load(tally_delivery *delivery, tally_error *error) {
    if (delivery->loaded || !delivery->sink.durable)
        return TALLY_OK;
    tally_position_key key = tally_delivery_key(delivery);
    tally_status status = delivery->run.part ? TALLY_OK : tally_position_check_free(key, error);
    if (status != TALLY_OK)
        return status == TALLY_BUSY ? tally_delivery_wait(delivery, error) : status;
    bool found;
    TALLY_TRY(tally_position_load(key, &delivery->saved, &found, error));
    if (!found)
        TALLY_TRY(store_first(delivery, NULL, error));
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
    uint64_t inode = delivery->main.reader ? log_inode(delivery) : 0;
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
    delivery->log_inode = log_inode(delivery);
    TALLY_FREED char *path = tally_log_path(delivery->run.dir, log->part);
    if (!path)
        return tally_fail_memory(error);
    TALLY_TRY(tally_log_reader_open(path, TALLY_READ_FOLLOW | TALLY_READ_SUPERSEDED, &log->reader,
                                    error));
    tally_log_reader_list(log->reader, TALLY_ALL_ATTACHMENTS);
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

/* ---- Giving ---- */

static tally_status mask_config(const tally_delivery *delivery, tally_config *masked,
                                tally_error *error) {
    const tally_config *main = delivery->queue ? tally_queue_config(delivery->queue)
                                               : tally_log_reader_config(delivery->main.reader);
    if (!delivery->parts.count)
        return tally_mask_config(main, masked, error);
    TALLY_SCOPED(tally_config_free) tally_config whole = {0};
    TALLY_TRY(tally_config_merge(&whole, main->settings, main->count, error));
    for (size_t index = 0; index < delivery->parts.count; index++) {
        const tally_config *part = tally_log_reader_config(delivery->parts.items[index].reader);
        TALLY_TRY(tally_config_merge(&whole, part->settings, part->count, error));
    }
    /* As for readers, the main log's keys come first, and its values win. */
    TALLY_TRY(tally_config_merge(&whole, main->settings, main->count, error));
    return tally_mask_config(&whole, masked, error);
}

static tally_status give_config(tally_delivery *delivery, tally_error *error) {
    if (!delivery->config_due || !delivery->sink.write_config)
        return TALLY_OK;
    TALLY_SCOPED(tally_config_free) tally_config masked = {0};
    const tally_config *config = &masked;
    TALLY_TRY(mask_config(delivery, &masked, error));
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
    bool advanced =
        delivery->main.given.sequence != delivery->saved.main.sequence || delivery->has_part_rows;
    const char *last_note = delivery->disowned ? NULL : delivery->saved.note;
    TALLY_TRY(store_given(delivery, note ? note : last_note, error));
    delivery->unsaved = delivery->save_soon = delivery->has_part_rows = false;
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
            status = tally_log_reader_fetch(delivery->log->reader, listed, fetched, error);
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
    if (delivery->parts.count && !tally_part_logs_renumber(&delivery->parts, delivery->log, &row))
        return tally_fail_memory(error);
    delivery->context.part = delivery->log->part;
    if (row.attachment_count)
        TALLY_TRY(fetch_attachments(delivery, &row, error));
    tally_status status = row.count || row.attachment_count
                              ? delivery->sink.write_row(delivery->sink.self, &row, error)
                              : TALLY_OK;
    if (row.attachment_count)
        tally_attachments_clear(&delivery->fetched);
    return status;
}

/* A server may keep rows that the sink has not saved. So the position says whose rows come next
 * before the first is given, and after a failure the same ones come again. */
static tally_status take_turn(tally_delivery *delivery, tally_error *error) {
    if (!delivery->parts.count || delivery->parts.turn == delivery->log->part)
        return TALLY_OK;
    delivery->parts.turn = delivery->log->part;
    delivery->unsaved = true;
    return delivery->sink.local ? TALLY_OK : save(delivery, error);
}

static tally_status give_row(tally_delivery *delivery, tally_error *error) {
    const tally_row *row = &delivery->entry.row;
    TALLY_TRY(give_config(delivery, error));
    TALLY_TRY(take_turn(delivery, error));
    if (delivery->start_over)
        return TALLY_OK;
    TALLY_TRY(check_wanted(delivery, error));
    bool was_refused = delivery->entry_was_offered;
    delivery->entry_was_offered = true;
    TALLY_TRY(write_row(delivery, error));
    delivery->entry_waits = false;
    delivery->unsaved = true;
    delivery->log->given.sequence = row->sequence;
    delivery->log->given.offset = delivery->entry.offset;
    bool is_main = delivery->log == &delivery->main;
    delivery->has_part_rows |= !is_main;

    /* Taking the same rows again before each failure is no progress. */
    bool is_new = is_main && row->sequence > delivery->furthest;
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
                              : tally_log_reader_next(delivery->log->reader, entry, error));
    if (entry->kind == TALLY_ENTRY_CONFIG)
        delivery->config_due = true;
    if (entry->kind == TALLY_ENTRY_DAMAGE)
        warn_of_damage(delivery);
    delivery->entry_was_offered = false;
    delivery->entry_waits = entry->kind == TALLY_ENTRY_ROW &&
                            entry->row.sequence > delivery->log->given.sequence &&
                            !(entry->superseded && delivery->sink.durable);
    return TALLY_OK;
}

static bool has_met_cut(const tally_followed_log *log) {
    return tally_log_reader_last_cut(log->reader) != log->given.last_cut;
}

/* Whether the log in hand was opened before a cut, and so cannot tell which rows are live. */
static bool missed_cut(const tally_delivery *delivery) {
    const tally_feed *feed = delivery->run.feed;
    return delivery->sink.durable &&
           (has_met_cut(delivery->log) || (feed && feed->last_cut != delivery->announced_cut));
}

/* Stops at `limit`, so that a sink which is slower than the run still saves. */
static tally_status give_entries(tally_delivery *delivery, uint64_t limit, tally_error *error) {
    while (!delivery->start_over && !missed_cut(delivery)) {
        if (delivery->entry_waits) {
            TALLY_TRY(give_row(delivery, error));
            continue;
        }
        if (!delivery->queue && tally_log_reader_position(delivery->log->reader) >= limit)
            break;
        TALLY_TRY(read_entry(delivery, error));
        if (delivery->entry.kind == TALLY_ENTRY_NONE)
            break;
    }
    return TALLY_OK;
}

static tally_status give_log(tally_delivery *delivery, tally_followed_log *log,
                             tally_error *error) {
    delivery->log = log;
    const tally_followed *run = &delivery->run;
    if (log == &delivery->main)
        return give_entries(delivery,
                            run->feed && !run->part ? run->feed->written
                                                    : tally_log_reader_file_size(log->reader),
                            error);
    TALLY_TRY(tally_log_reader_wake(log->reader, error));
    TALLY_TRY(give_entries(delivery, tally_log_reader_file_size(log->reader), error));
    uint64_t position = tally_log_reader_position(log->reader);
    if (!delivery->start_over && !missed_cut(delivery) && position != log->given.finished_at) {
        log->given.finished_at = position;
        delivery->unsaved = true;
    }
    tally_log_reader_rest(log->reader);
    return TALLY_OK;
}

/* Each log in turn, from the one that gave the last row. It stops at one that has met a cut. */
static tally_status give_logs(tally_delivery *delivery, tally_error *error) {
    tally_part_logs *parts = &delivery->parts;
    size_t first = parts->turn ? tally_names_find(&parts->names, parts->turn, strlen(parts->turn))
                               : parts->count;
    for (size_t done = 0; done <= parts->count && !delivery->start_over && !missed_cut(delivery);
         done++) {
        size_t index = (first + done) % (parts->count + 1);
        TALLY_TRY(give_log(delivery, index < parts->count ? &parts->items[index] : &delivery->main,
                           error));
    }
    return TALLY_OK;
}

static tally_status give_backlog(tally_delivery *delivery, tally_error *error) {
    if (!delivery->queue)
        return give_logs(delivery, error);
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
    delivery->main.given.finished_at = tally_log_reader_size(delivery->main.reader);
    return store_given(delivery, delivery->saved.note, error);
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
    if (delivery->sink.durable && delivery->started &&
        (log_was_replaced(delivery) ||
         tally_part_logs_changed(&delivery->parts, &delivery->run, outcome != NULL)))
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
    const tally_saved_position *saved = &delivery->saved;
    return delivery->disowned
               ? store_first(delivery, note, error)
               : store(delivery, saved->main, tally_cursor_of(&saved->parts), note, error);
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
