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
#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "formats/events/frames.h"
#include "formats/events/listing.h"
#include "formats/grouping.h"

typedef struct event_file {
    uint64_t size;
    ino_t inode;
    uint64_t offset; /* Of the first record that has not been read. */
    tally_frame_faults faults;
    uint64_t malformed;
} event_file;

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
    bool is_folder;
    bool (*reads)(const char *name); /* Which of a folder's files. */

    tally_names paths;
    event_file *files; /* Numbered as the paths are. */
    size_t file_capacity;
    size_t current;
    bool is_open; /* The input is on the current file. */
    tally_input input;
    uint64_t total_bytes;
    uint64_t passed_bytes;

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

/* ---- Files and records ---- */

static tally_status add_file(void *context, const tally_listed *entry, tally_error *error) {
    events_source *self = context;
    if (!S_ISREG(entry->file.st_mode))
        return TALLY_OK;
    size_t known = self->paths.count;
    if (!TALLY_RESERVE(self->files, self->file_capacity, known + 1))
        return tally_fail_memory(error);
    uint32_t number = tally_names_add(&self->paths, entry->path, strlen(entry->path));
    if (number == TALLY_NO_NAME)
        return tally_fail_memory(error);
    if (number == known)
        self->files[number] = (event_file){0};
    event_file *file = &self->files[number];
    self->grouping.source.findings->rollbacks += file->offset && file->inode != entry->file.st_ino;
    file->inode = entry->file.st_ino;
    file->size = (uint64_t)entry->file.st_size;
    self->total_bytes += (uint64_t)entry->file.st_size;
    tally_note_change_time(self->grouping.source.findings, &entry->file);
    return TALLY_OK;
}

static void go_to_first_file(events_source *self) {
    self->current = 0;
    self->is_open = false;
    self->passed_bytes = 0;
}

static tally_status find_files(events_source *self, tally_error *error) {
    go_to_first_file(self);
    self->total_bytes = 0;
    for (size_t i = 0; i < self->paths.count; i++)
        self->files[i].size = 0; /* Which it keeps if it has gone. */
    tally_listed given = {.path = self->grouping.source.path};
    if (self->is_folder)
        return tally_visit_folder(given.path, self->reads, add_file, self, error);
    if (stat(given.path, &given.file) != 0)
        return tally_fail_errno(error, errno, "cannot read %s", given.path);
    return add_file(self, &given, error);
}

static tally_status open_current(events_source *self, tally_error *error) {
    const event_file *file = &self->files[self->current];
    tally_input *input = &self->input;
    TALLY_TRY(tally_input_open(input, self->paths.texts[self->current],
                               self->grouping.source.findings, error));
    if (input->size > file->size)
        input->size = file->size;
    input->bytes_before = self->passed_bytes;
    input->bytes_after = self->total_bytes - self->passed_bytes - file->size;
    tally_input_seek(input, file->offset);
    self->is_open = true;
    return TALLY_OK;
}

/* At the end of the last file, `current` passes it. */
static inline __attribute__((always_inline)) tally_status
next_event(events_source *self, tally_event_message *event, tally_error *error) {
    while (self->current < self->paths.count) {
        event_file *file = &self->files[self->current];
        if (!self->is_open && file->offset < file->size)
            TALLY_TRY(open_current(self, error));
        if (self->is_open) {
            tally_cursor payload;
            TALLY_TRY(tally_next_frame(&self->input, &file->faults, &payload, error));
            file->offset = tally_input_offset(&self->input);
            if (!payload.failed) {
                if (tally_decode_event(payload.at, tally_cursor_left(&payload), event))
                    break;
                file->malformed++;
                continue;
            }
        }
        self->is_open = false;
        self->passed_bytes += file->size;
        self->current++;
    }
    return TALLY_OK;
}

/* ---- Restarts ---- */

static tally_status find_restarts(events_source *self, tally_error *error) {
    self->restart_count = 0;
    for (;;) {
        tally_event_message event = {0};
        TALLY_TRY(next_event(self, &event, error));
        if (self->current == self->paths.count)
            break;
        if (!event.is_restart)
            continue;
        while (self->restart_count && self->restarts[self->restart_count - 1].step >= event.step)
            self->restart_count--;
        if (!TALLY_RESERVE(self->restarts, self->restart_capacity, self->restart_count + 1))
            return tally_fail_memory(error);
        self->restarts[self->restart_count++] =
            (restart){self->current, self->files[self->current].offset, event.step};
    }
    for (size_t i = 0; i < self->paths.count; i++)
        self->files[i] = (event_file){.size = self->files[i].size, .inode = self->files[i].inode};
    go_to_first_file(self);
    return TALLY_OK;
}

/* For the event that was just read. */
static bool is_superseded(events_source *self, int64_t step) {
    for (; self->next_restart < self->restart_count; self->next_restart++) {
        const restart *ahead = &self->restarts[self->next_restart];
        if (ahead->file > self->current ||
            (ahead->file == self->current && ahead->offset > self->files[self->current].offset))
            return step >= ahead->step;
    }
    return false;
}

static uint64_t fingerprint(const events_source *self) {
    uint64_t mixed = 1;
    for (size_t i = 0; i < self->paths.count; i++)
        mixed = (mixed ^ self->files[i].size) * 0x9E3779B97F4A7C15U + 1;
    return mixed;
}

static tally_status start(tally_source *source, tally_error *error) {
    events_source *self = (events_source *)source;
    tally_names_truncate(&self->paths, 0);
    TALLY_TRY(find_files(self, error));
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
    TALLY_TRY(find_files(self, error));
    for (size_t i = 0; i < self->paths.count; i++)
        source->findings->rollbacks += self->files[i].size < self->files[i].offset;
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
        .input = &self->input,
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

static tally_status fetch(tally_source *source, tally_error *error) {
    events_source *self = (events_source *)source;
    tally_event_message event = {0};
    while (!tally_grouping_has_offer(&self->grouping)) {
        TALLY_TRY(next_event(self, &event, error));
        if (self->current == self->paths.count)
            break;
        self->others += event.is_other;
        self->grouping.offered.step = event.step;
        self->grouping.offered_time = event.wall_time;
        mind_restart(self, &event);
        bool superseded = self->grouping.offered.superseded = is_superseded(self, event.step);
        for (tally_summary_value value;
             tally_cursor_left(&event.summary) && tally_decode_value(&event.summary, &value);)
            TALLY_TRY(take_value(self, &value, &event.summary, superseded, error));
        self->files[self->current].malformed += event.summary.failed;
    }
    return TALLY_OK;
}

/* ---- The rest of a source ---- */

static void report(tally_source *source) {
    events_source *self = (events_source *)source;
    tally_findings *findings = source->findings;
    for (size_t i = 0; i < self->paths.count; i++) {
        const event_file *file = &self->files[i];
        tally_report_frame_faults(findings, self->paths.texts[i], &file->faults);
        if (file->malformed)
            tally_add_note(findings, TALLY_NOTE_DAMAGE,
                           "%s: left out %" PRIu64 " record%s with no valid event",
                           self->paths.texts[i], file->malformed, tally_plural(file->malformed));
    }
    if (!self->total_bytes)
        tally_add_note(findings, TALLY_NOTE_CUT, "%s: the event files are empty", source->path);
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
    tally_input_free(&self->input);
    tally_names_free(&self->paths);
    tally_names_free(&self->tags);
    tally_events_listing_free(&self->listing);
    tally_grouping_free(&self->grouping);
    free(self->files);
    free(self->restarts);
    free(self->tag_states);
}

static tally_status open_files(tally_source *source, bool (*reads)(const char *name),
                               tally_error *error) {
    events_source *self = (events_source *)source;
    self->reads = reads;
    self->grouping.fetch = fetch;
    struct stat file;
    self->is_folder = stat(source->path, &file) == 0 && S_ISDIR(file.st_mode);
    source->findings->format = "tensorboard";
    source->findings->has_wall_times = true;
    return find_files(self, error);
}

static tally_status open_source(tally_source *source, tally_error *error) {
    return open_files(source, tally_is_event_file_name, error);
}

static tally_status open_foreign(tally_source *source, tally_error *error) {
    return open_files(source, tally_is_foreign_event_file_name, error);
}

static void rest(tally_source *source) {
    events_source *self = (events_source *)source;
    tally_input_free(&self->input);
    self->is_open = false;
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
