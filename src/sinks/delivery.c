#include "sinks/delivery.h"

#include "base/crc32c.h"
#include "base/secrets.h"
#include "formats/json_writer.h"
#include "sinks/saving.h"
#include "sinks/starting.h"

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
        TALLY_TRY(tally_delivery_check_wanted(delivery, error));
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
    TALLY_TRY(tally_delivery_check_wanted(delivery, error));
    double began = tally_steady_time();
    const char *note = NULL;
    if (delivery->sink.save)
        TALLY_TRY(delivery->sink.save(delivery->sink.self, &note, error));
    if (delivery->start_over)
        return TALLY_OK;
    bool advanced =
        delivery->main.given.sequence != delivery->saved.main.sequence || delivery->has_part_rows;
    const char *last_note = delivery->disowned ? NULL : delivery->saved.note;
    TALLY_TRY(tally_delivery_store(delivery, note ? note : last_note, error));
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
    TALLY_TRY(tally_delivery_check_wanted(delivery, error));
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
    TALLY_TRY(tally_delivery_check_wanted(delivery, error));
    if (delivery->sink.finish)
        TALLY_TRY(delivery->sink.finish(delivery->sink.self, outcome, error));
    if (delivery->start_over || !delivery->sink.durable)
        return TALLY_OK;
    delivery->main.given.finished_at = tally_log_reader_size(delivery->main.reader);
    return tally_delivery_store(delivery, delivery->saved.note, error);
}

static tally_status deliver_once(tally_delivery *delivery, const tally_outcome *outcome,
                                 tally_error *error) {
    if (!delivery->started)
        TALLY_TRY(tally_delivery_start(delivery, error));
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
    if (delivery->started && tally_delivery_is_outdated(delivery, outcome != NULL))
        delivery->started = false;
    tally_status status;
    do
        status = deliver_once(delivery, outcome, error);
    while (status == TALLY_OK && !delivery->started);
    if (status != TALLY_OK)
        delivery->started = delivery->start_over = delivery->save_soon = false;
    return status;
}
