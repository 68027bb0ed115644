/* A .wandb file as a source.
 *
 * An axis may be declared after its points, so a first pass finds the axes. A caller that minds
 * rollbacks is spared that pass, and is told if points turn out to lie on the wrong axis.
 *
 * - A row without a value of its axis has the last one. Nested keys are joined with "/".
 * - System figures keep W&B's names under "system/", at the step of the last row. The few that
 *   SDK 0.32 stores only in its typed samples are not read, nor is "_runtime".
 * - W&B keeps no sum of a histogram, so that is NaN, and the outer edges stand for the least and
 *   greatest values.
 * - The status follows the exit code. A run without one is running, and killed once its last row
 *   is 30 minutes old. */
#include <math.h>

#include "base/utf8.h"
#include "formats/config/json.h"
#include "formats/wandb/fields.h"
#include "formats/wandb/histograms.h"
#include "formats/wandb/rows.h"

/* The file does not show whether its writer lives. That keeps up to a block in memory, but fills
 * one with system figures well within this time. */
enum { SILENT_MINUTES = 30 };

typedef struct wandb_source {
    tally_grouping grouping;
    tally_wandb_chunks chunks;
    tally_wandb_rows rows;
    tally_wandb_histograms histograms;

    /* The file as the first pass found it. All that it declares is known. */
    uint64_t searched_size;
    struct timespec searched_time;

    /* In this pass. */
    bool has_exit;
    double last_time; /* That any record has; 0 for none. */
    uint64_t malformed;
    tally_error config_failure; /* The last. */
} wandb_source;

/* ---- What describes the run ---- */

static double seconds_of(tally_cursor time) {
    return (double)(int64_t)find_field(time, TIME_SECONDS).bits +
           (double)find_field(time, TIME_NANOSECONDS).bits / 1e9;
}

static tally_status list_item(tally_setting_list *list, tally_cursor item, tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer key = {0};
    tally_text json = {"", 0};
    for (field each = {0}; next_field(&item, &each);) {
        tally_text text = {(const char *)each.bytes.at, tally_cursor_left(&each.bytes)};
        if (each.key == ITEM_VALUE_JSON) {
            json = text;
        } else if (each.key == ITEM_KEY || each.key == ITEM_NESTED_KEY) {
            if (!key.length && tally_cursor_is(each.bytes, "_wandb"))
                return TALLY_OK;
            if (key.length)
                tally_put_u8(&key, '/');
            tally_put_key_level(&key, text);
        }
    }
    if (key.failed)
        return tally_fail_memory(error);
    return key.length ? tally_list_json(list, tally_text_of(&key), json, error) : TALLY_OK;
}

/* A setting that cannot be read becomes a note. */
static tally_status take_config(wandb_source *self, tally_cursor config, tally_error *error) {
    TALLY_SCOPED(tally_setting_list_free) tally_setting_list list = {0};
    for (field each = {0}; next_field(&config, &each);) {
        size_t count = list.count;
        tally_status status = each.key == CONFIG_ITEM
                                  ? list_item(&list, each.bytes, &self->config_failure)
                                  : TALLY_OK;
        if (status == TALLY_NO_MEMORY)
            return tally_fail_memory(error);
        if (status != TALLY_OK)
            tally_truncate_settings(&list, count);
    }
    if (tally_config_check(list.settings, list.count, &self->config_failure) != TALLY_OK)
        return TALLY_OK;
    return tally_config_merge(&self->grouping.source.findings->config, list.settings, list.count,
                              error);
}

static tally_status take_run(wandb_source *self, tally_cursor run, tally_error *error) {
    tally_findings *findings = self->grouping.source.findings;
    tally_cursor id = find_field(run, RUN_ID).bytes;
    if (tally_cursor_left(&id)) {
        snprintf(findings->run_id, sizeof findings->run_id, "%.*s", (int)tally_cursor_left(&id),
                 id.at);
        tally_utf8_make_printable(findings->run_id);
    }
    field start = find_field(run, RUN_START_TIME);
    if (start.key) {
        findings->start_time = seconds_of(start.bytes);
        self->last_time = fmax(self->last_time, findings->start_time);
    }
    return take_config(self, find_field(run, RUN_CONFIG).bytes, error);
}

static void take_exit(wandb_source *self, tally_cursor exit) {
    self->has_exit = true;
    self->grouping.source.findings->state =
        find_field(exit, EXIT_CODE).bits ? TALLY_STATE_FAILED : TALLY_STATE_FINISHED;
}

/* ---- Records ---- */

static tally_status take_row(wandb_source *self, const field *content, tally_error *error) {
    tally_wandb_rows *rows = &self->rows;
    if (content->key == RECORD_HISTORY) {
        TALLY_TRY(tally_wandb_take_history(rows, content->bytes, error));
    } else {
        field time = find_field(content->bytes, STATS_TIME);
        TALLY_TRY(tally_wandb_take_system(rows, content->bytes,
                                          time.key ? seconds_of(time.bytes) : (double)NAN, error));
    }
    self->malformed += rows->items.is_malformed;
    self->last_time = fmax(self->last_time, rows->time);
    return TALLY_OK;
}

static tally_status take_content(wandb_source *self, const field *content, tally_error *error) {
    switch (content->key) {
    case RECORD_HISTORY:
    case RECORD_STATS:
        return take_row(self, content, error);
    case RECORD_METRIC:
        return tally_input_offset(&self->chunks.input) <= self->searched_size
                   ? TALLY_OK
                   : tally_wandb_declare(&self->rows.axes, content->bytes, error);
    case RECORD_CONFIG:
        return take_config(self, content->bytes, error);
    case RECORD_RUN:
        return take_run(self, content->bytes, error);
    case RECORD_EXIT:
        take_exit(self, content->bytes);
        return TALLY_OK;
    default:
        return TALLY_OK;
    }
}

static tally_status with_place(const wandb_source *self, tally_status status,
                               const tally_error *cause, tally_error *error) {
    if (status != TALLY_FORMAT)
        return tally_fail(error, status, "%s", cause->message);
    return tally_fail(error, status, "%s, byte %" PRIu64 ": %s", self->grouping.source.path,
                      self->chunks.start, cause->message);
}

/* Takes records until one has leaves to offer. None wait at the end. */
static tally_status read_row(wandb_source *self, tally_error *error) {
    for (self->rows.waiting_count = 0; !self->rows.waiting_count;) {
        tally_cursor record;
        TALLY_TRY(tally_wandb_next_record(&self->chunks, &record, error));
        if (record.failed)
            break;
        for (field each = {0}; next_field(&record, &each);) {
            tally_error cause;
            tally_status status = take_content(self, &each, &cause);
            if (status != TALLY_OK)
                return with_place(self, status, &cause, error);
        }
        self->malformed += record.failed;
    }
    return TALLY_OK;
}

static tally_status fetch(tally_source *source, tally_error *error) {
    wandb_source *self = (wandb_source *)source;
    while (!tally_grouping_has_offer(&self->grouping)) {
        if (!self->rows.waiting_count)
            TALLY_TRY(read_row(self, error));
        if (!self->rows.waiting_count) {
            source->findings->rollbacks += tally_wandb_has_moved_points(&self->rows.axes);
            break;
        }
        tally_error cause;
        tally_status status =
            tally_wandb_offer(&self->rows, &self->chunks, &self->grouping, &cause);
        if (status != TALLY_OK)
            return with_place(self, status, &cause, error);
    }
    return TALLY_OK;
}

/* ---- Passes ---- */

static tally_status open_file(wandb_source *self, tally_error *error) {
    const tally_source *source = &self->grouping.source;
    return tally_wandb_open_chunks(&self->chunks, source->path, 0, source->findings, error);
}

static tally_status begin_pass(wandb_source *self, tally_error *error) {
    tally_wandb_rows *rows = &self->rows;
    rows->waiting_count = 0;
    rows->others = rows->early = (tally_sightings){0};
    self->has_exit = false;
    self->last_time = 0;
    self->malformed = 0;
    self->config_failure.status = TALLY_OK;
    tally_config_free(&self->grouping.source.findings->config);
    tally_grouping_start(&self->grouping);
    return tally_wandb_reset_axes(&rows->axes, self->searched_size) ? TALLY_OK
                                                                    : tally_fail_memory(error);
}

/* The next pass reads no more than this one has, though the file may grow meanwhile. */
static tally_status find_axes(wandb_source *self, tally_error *error) {
    tally_input *input = &self->chunks.input;
    TALLY_TRY(begin_pass(self, error));
    do
        TALLY_TRY(read_row(self, error));
    while (self->rows.waiting_count);
    self->searched_size = input->size;
    self->searched_time = input->change_time;
    TALLY_TRY(open_file(self, error));
    if (input->size > self->searched_size)
        input->size = self->searched_size;
    return TALLY_OK;
}

static tally_status start(tally_source *source, tally_error *error) {
    wandb_source *self = (wandb_source *)source;
    const tally_input *input = &self->chunks.input;
    TALLY_TRY(open_file(self, error));
    if (input->size != self->searched_size ||
        memcmp(&input->change_time, &self->searched_time, sizeof self->searched_time) != 0)
        self->searched_size = 0;
    if (!self->searched_size && !source->findings->minds_rollbacks)
        TALLY_TRY(find_axes(self, error));
    return begin_pass(self, error);
}

static tally_status follow(tally_source *source, tally_error *error) {
    tally_input *input = &((wandb_source *)source)->chunks.input;
    TALLY_TRY(tally_input_measure(input, error));
    source->findings->rollbacks += input->size < tally_input_offset(input);
    return TALLY_OK;
}

/* ---- The rest of a source ---- */

static void guess_state(const wandb_source *self) {
    const tally_source *source = &self->grouping.source;
    double last = self->last_time > 0 ? self->last_time : source->findings->update_time;
    bool is_silent = tally_wall_time() - last > SILENT_MINUTES * 60;
    source->findings->state = is_silent ? TALLY_STATE_KILLED : TALLY_STATE_RUNNING;
    if (is_silent)
        tally_add_note(source->findings, TALLY_NOTE_INFO,
                       "%s has no end, and no row from the last %d minutes, so the run is taken "
                       "to have been killed",
                       source->path, SILENT_MINUTES);
}

static void report(tally_source *source) {
    const wandb_source *self = (wandb_source *)source;
    tally_findings *findings = source->findings;
    if (!self->has_exit)
        guess_state(self);
    tally_wandb_report_chunks(&self->chunks, findings->state == TALLY_STATE_RUNNING);
    if (self->malformed)
        tally_add_note(findings, TALLY_NOTE_DAMAGE,
                       "%s: left out what is not valid in %" PRIu64 " record%s", source->path,
                       self->malformed, tally_plural(self->malformed));
    if (self->config_failure.status != TALLY_OK)
        tally_add_note(findings, TALLY_NOTE_SKIPPED, "%s: left out a part of the config: %s",
                       source->path, self->config_failure.message);
    tally_grouping_report(&self->grouping);
    tally_wandb_report_rows(&self->rows, source);
}

static tally_status fetch_attachment(tally_source *source, const tally_attachment *listed,
                                     tally_attachments *fetched, tally_error *error) {
    return tally_wandb_fetch_histogram(&((wandb_source *)source)->histograms, source, listed,
                                       fetched, error);
}

static tally_status open_source(tally_source *source, tally_error *error) {
    wandb_source *self = (wandb_source *)source;
    self->grouping.fetch = fetch;
    source->findings->format = "wandb";
    source->findings->has_wall_times = true;
    return open_file(self, error);
}

static void close_source(tally_source *source) {
    wandb_source *self = (wandb_source *)source;
    tally_wandb_chunks_free(&self->chunks);
    tally_wandb_rows_free(&self->rows);
    tally_wandb_histograms_free(&self->histograms);
    tally_grouping_free(&self->grouping);
}

/* Leaves that wait point into their record, so that stays while there are any. */
static void rest(tally_source *source) {
    wandb_source *self = (wandb_source *)source;
    tally_wandb_histograms_free(&self->histograms);
    tally_wandb_rest_chunks(&self->chunks, self->rows.waiting_count);
}

static tally_status wake(tally_source *source, tally_error *error) {
    return tally_input_wake(&((wandb_source *)source)->chunks.input, error);
}

const tally_format tally_wandb_format = {.size = sizeof(wandb_source),
                                         .open = open_source,
                                         .start = start,
                                         .next = tally_grouping_next,
                                         .follow = follow,
                                         .report = report,
                                         .fetch = fetch_attachment,
                                         .close = close_source,
                                         .rest = rest,
                                         .wake = wake};
