/* TensorBoard's event files as a source, read in order of name.
 *
 * A restart supersedes points that came before it. So that none has to be held back, a first pass
 * finds the restarts. A caller that minds rollbacks is spared that pass, and told of any restart.
 *
 * - A restart (purge_step) supersedes the earlier points at or after its step. Steps that go
 *   back without one are all kept. EventAccumulator does the same.
 * - Scalars are simple values, or tensors of any real type. The first record of hyperparameters
 *   is the config. Both checksums of each record are checked.
 * - A text's name loses "/text_summary", and a grid of strings is a table with numbered columns.
 *   TensorFlow 2 keeps no sum of a histogram, so that is NaN.
 * - What steptally wrote reads back as it was logged, from a field that TensorBoard passes over. */
#include "base/array.h"
#include "formats/events/files.h"
#include "formats/events/listing.h"
#include "formats/grouping.h"

typedef struct restart {
    size_t file;
    uint64_t offset;
    int64_t step;
} restart;

typedef struct tag_state {
    uint32_t series; /* TALLY_NO_NAME until it has a point. */
    tally_plugin plugin;
    size_t length;
    uint32_t follower; /* The tag that came after it last time. */
} tag_state;

typedef struct events_source {
    tally_grouping grouping;
    tally_event_files files;

    /* Their steps rise: a later restart at a lower step makes an earlier one needless. */
    restart *restarts;
    size_t restart_count;
    size_t restart_capacity;
    size_t next_restart;
    uint64_t searched;   /* A fingerprint of the files in which they were found. */
    bool knows_restarts; /* Of all that this pass reads. */
    bool has_points;
    int64_t top_step; /* Of those points, which this pass has read. */

    tally_names tags;
    tag_state *tag_states;
    size_t tag_capacity;
    uint32_t last_tag;

    tally_events_listing listing;

    uint64_t superseded;
    uint64_t others;
    uint32_t first_other_tag;
    bool has_hparams;
} events_source;

/* ---- Restarts ---- */

static tally_status find_restarts(events_source *self, tally_error *error) {
    self->restart_count = 0;
    for (;;) {
        tally_event_message event = {0};
        TALLY_TRY(tally_event_files_next(&self->files, &event, error));
        if (tally_event_files_have_ended(&self->files))
            break;
        if (!event.is_restart)
            continue;
        while (self->restart_count && self->restarts[self->restart_count - 1].step >= event.step)
            self->restart_count--;
        if (!TALLY_RESERVE(self->restarts, self->restart_capacity, self->restart_count + 1))
            return tally_fail_memory(error);
        self->restarts[self->restart_count++] =
            (restart){self->files.current, self->files.all[self->files.current].offset, event.step};
    }
    tally_event_files_rewind(&self->files);
    return TALLY_OK;
}

/* For the event that was just read. */
static bool is_superseded(events_source *self, int64_t step) {
    for (; self->next_restart < self->restart_count; self->next_restart++) {
        const restart *ahead = &self->restarts[self->next_restart];
        if (ahead->file > self->files.current ||
            (ahead->file == self->files.current &&
             ahead->offset > self->files.all[self->files.current].offset))
            return step >= ahead->step;
    }
    return false;
}

static uint64_t fingerprint(const events_source *self) {
    uint64_t mixed = 1;
    for (size_t i = 0; i < self->files.paths.count; i++)
        mixed = (mixed ^ self->files.all[i].size) * 0x9E3779B97F4A7C15U + 1;
    return mixed;
}

static tally_status start(tally_source *source, tally_error *error) {
    events_source *self = (events_source *)source;
    tally_names_truncate(&self->files.paths, 0);
    TALLY_TRY(tally_event_files_find(&self->files, error));
    self->knows_restarts = !source->findings->minds_rollbacks;
    if (self->knows_restarts && self->searched != fingerprint(self)) {
        TALLY_TRY(find_restarts(self, error));
        self->searched = fingerprint(self);
    }
    self->has_points = false;
    tally_names_truncate(&self->tags, 0); /* A tag's plugin counts only from where it is named. */
    self->next_restart = 0;
    self->superseded = self->others = 0;
    self->first_other_tag = TALLY_NO_NAME;
    tally_grouping_start(&self->grouping);
    return TALLY_OK;
}

static tally_status follow(tally_source *source, tally_error *error) {
    events_source *self = (events_source *)source;
    self->next_restart = self->restart_count;
    self->knows_restarts = false;
    TALLY_TRY(tally_event_files_find(&self->files, error));
    for (size_t i = 0; i < self->files.paths.count; i++)
        source->findings->rollbacks += self->files.all[i].size < self->files.all[i].offset;
    return TALLY_OK;
}

static void mind_restart(events_source *self, const tally_event_message *event) {
    if (event->is_restart && !self->knows_restarts && self->has_points &&
        event->step <= self->top_step) {
        self->grouping.source.findings->rollbacks++;
    } else if (tally_cursor_left(&event->summary)) {
        if (!self->has_points || event->step > self->top_step)
            self->top_step = event->step;
        self->has_points = true;
    }
}

/* ---- Points ---- */

/* Each step mostly logs the same tags in the same order, so a guess saves the search. */
static tally_status find_tag(events_source *self, const char *text, size_t length, uint32_t *number,
                             tally_error *error) {
    size_t known = self->tags.count;
    if (known) {
        *number = self->tag_states[self->last_tag].follower;
        if (self->tag_states[*number].length == length &&
            memcmp(self->tags.texts[*number], text, length) == 0)
            return TALLY_OK;
    }
    if (!TALLY_RESERVE(self->tag_states, self->tag_capacity, known + 1))
        return tally_fail_memory(error);
    length = strnlen(text, length);
    *number = tally_names_add(&self->tags, text, length);
    if (*number == TALLY_NO_NAME)
        return tally_fail_memory(error);
    if (*number == known)
        self->tag_states[known] = (tag_state){TALLY_NO_NAME, TALLY_PLUGIN_NONE, length, 0};
    self->tag_states[self->last_tag].follower = *number;
    return TALLY_OK;
}

/* For a value of the last tag that is no scalar. */
static tally_status take_other(events_source *self, tally_cursor value, bool superseded,
                               tally_error *error) {
    const tally_findings *findings = self->grouping.source.findings;
    const tally_found_value found = {
        .bytes = value,
        .tag = self->tags.texts[self->last_tag],
        .plugin = self->tag_states[self->last_tag].plugin,
        .input = &self->files.input,
        .is_wanted = !superseded || findings->gives_superseded,
    };
    bool is_left_out = false;
    TALLY_TRY(tally_events_list(&self->listing, &found, &self->grouping, &is_left_out, error));
    self->others += is_left_out;
    if (is_left_out && self->first_other_tag == TALLY_NO_NAME)
        self->first_other_tag = self->last_tag;
    return TALLY_OK;
}

static tally_status take_value(events_source *self, const tally_summary_value *value,
                               const tally_cursor *rest, bool superseded, tally_error *error) {
    tally_findings *findings = self->grouping.source.findings;
    /* As in TensorBoard, only a run's first hyperparameters count. */
    if (value->plugin == TALLY_PLUGIN_HPARAMS)
        return self->has_hparams ? TALLY_OK
                                 : tally_decode_hparams(value->plugin_content, findings,
                                                        &self->has_hparams, error);
    uint32_t number = 0;
    TALLY_TRY(find_tag(self, (const char *)value->tag.at, tally_cursor_left(&value->tag), &number,
                       error));
    self->last_tag = number;
    tag_state *tag = &self->tag_states[number];
    if (tag->plugin == TALLY_PLUGIN_NONE)
        tag->plugin = value->plugin;
    if (value->form != TALLY_SUMMARY_SIMPLE &&
        (value->form != TALLY_SUMMARY_TENSOR || tag->plugin != TALLY_PLUGIN_SCALARS))
        return take_other(self, (tally_cursor){value->start, rest->at, false}, superseded, error);
    if (superseded && !findings->gives_superseded) {
        self->superseded++;
        return TALLY_OK;
    }
    if (tag->series == TALLY_NO_NAME) {
        const char *text = self->tags.texts[number];
        TALLY_TRY(tally_grouping_series(&self->grouping, text, strlen(text), &tag->series, error));
    }
    if (superseded && tag->series == TALLY_EPOCH_SERIES)
        return TALLY_OK; /* It would go on into the live rows. */
    if (!tally_cursor_left(rest) &&
        tally_grouping_join(&self->grouping, tag->series, &value->number))
        return TALLY_OK;
    return tally_grouping_offer(&self->grouping, tag->series, value->number)
               ? TALLY_OK
               : tally_fail_memory(error);
}

static tally_status offer_next(tally_source *source, tally_error *error) {
    events_source *self = (events_source *)source;
    tally_event_message event = {0};
    while (!tally_grouping_has_offer(&self->grouping)) {
        TALLY_TRY(tally_event_files_next(&self->files, &event, error));
        if (tally_event_files_have_ended(&self->files))
            break;
        self->others += event.is_other;
        self->grouping.offered.step = event.step;
        self->grouping.offered_time = event.wall_time;
        mind_restart(self, &event);
        bool superseded = self->grouping.offered.superseded = is_superseded(self, event.step);
        for (tally_summary_value value;
             tally_cursor_left(&event.summary) && tally_decode_value(&event.summary, &value);)
            TALLY_TRY(take_value(self, &value, &event.summary, superseded, error));
        self->files.all[self->files.current].malformed += event.summary.failed;
    }
    return TALLY_OK;
}

/* ---- The rest of a source ---- */

static void report(tally_source *source) {
    events_source *self = (events_source *)source;
    tally_findings *findings = source->findings;
    tally_event_files_report(&self->files);
    tally_grouping_report(&self->grouping);
    if (self->superseded)
        tally_add_note(findings, TALLY_NOTE_INFO,
                       "%s: left out %" PRIu64 " point%s that a restart superseded", source->path,
                       self->superseded, tally_plural(self->superseded));
    if (self->others) {
        bool has_tag = self->first_other_tag != TALLY_NO_NAME;
        tally_add_note(findings, TALLY_NOTE_INFO,
                       "%s: left out %" PRIu64 " item%s other than scalars, such as %s%.200s%s",
                       source->path, self->others, tally_plural(self->others), has_tag ? "\"" : "",
                       has_tag ? self->tags.texts[self->first_other_tag] : "a graph",
                       has_tag ? "\"" : "");
    }
}

static tally_status fetch_attachment(tally_source *source, const tally_attachment *listed,
                                     tally_attachments *fetched, tally_error *error) {
    return tally_events_fetch(&((events_source *)source)->listing, source->findings, listed,
                              fetched, error);
}

static void close_source(tally_source *source) {
    events_source *self = (events_source *)source;
    tally_event_files_free(&self->files);
    tally_names_free(&self->tags);
    tally_events_listing_free(&self->listing);
    tally_grouping_free(&self->grouping);
    free(self->restarts);
    free(self->tag_states);
}

static tally_status open_files(tally_source *source, bool (*reads)(const char *name),
                               tally_error *error) {
    events_source *self = (events_source *)source;
    self->grouping.fetch = offer_next;
    struct stat file;
    bool is_folder = stat(source->path, &file) == 0 && S_ISDIR(file.st_mode);
    self->files = (tally_event_files){.source = source, .reads = is_folder ? reads : NULL};
    source->findings->format = "tensorboard";
    source->findings->has_wall_times = true;
    return tally_event_files_find(&self->files, error);
}

static tally_status open_source(tally_source *source, tally_error *error) {
    return open_files(source, tally_is_event_file_name, error);
}

static tally_status open_foreign(tally_source *source, tally_error *error) {
    return open_files(source, tally_is_foreign_event_file_name, error);
}

static void rest(tally_source *source) {
    tally_event_files_rest(&((events_source *)source)->files);
}

const tally_format tally_events_format = {.size = sizeof(events_source),
                                          .open = open_source,
                                          .start = start,
                                          .next = tally_grouping_next,
                                          .follow = follow,
                                          .report = report,
                                          .fetch = fetch_attachment,
                                          .close = close_source,
                                          .rest = rest};

const tally_format tally_foreign_events_format = {.size = sizeof(events_source),
                                                  .open = open_foreign,
                                                  .start = start,
                                                  .next = tally_grouping_next,
                                                  .follow = follow,
                                                  .report = report,
                                                  .fetch = fetch_attachment,
                                                  .close = close_source,
                                                  .rest = rest};
