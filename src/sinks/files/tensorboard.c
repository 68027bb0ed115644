/* The sink "tensorboard": an event file in <dir>, which a resumed run continues.
 *
 * TensorBoard's three readers disagree on how to take points back, and all heed only the first
 * hyperparameters. So when either must change, the live history goes into a new file, and the old
 * one is emptied. It is not removed, because a reader that follows it would never move on.
 * The output's mark is the checksum of the hyperparameters in the file, or 0.
 *
 * If another writer's event files share the folder, a running Python server is not told to forget
 * superseded points, since it would forget that writer's too. The data server keeps a series'
 * superseded points until it has a live one, and drops later points when a step goes back.
 *
 * "tensorboard:suffix=TEXT" ends the file's name with that text. A late result in epoch 0 has no
 * scalar "epoch". Of the config, lists, null, numbers that are not finite and ints beyond 2^53 are
 * shown as text.
 *
 * A text or table is NAME/text_summary, as torch has it, and unchanged by Markdown. More images in
 * a row are NAME/2 and so on, and a caption is TAG/caption. A tag serves one dashboard, so an image
 * or histogram with a scalar's name goes to NAME/image or NAME/histogram. The sink sees that only
 * among the rows that one process delivers. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "formats/events/attachment_writer.h"
#include "formats/events_writer.h"
#include "formats/input.h"
#include "sinks/catalog.h"
#include "sinks/files/output.h"

#define PREFIX "events.out.tfevents."
#define NAME_FORMAT PREFIX "%010llu.steptally.%.8s.%06llu"

enum { MAX_SUFFIX_BYTES = 128, NAME_SIZE = 96 + MAX_SUFFIX_BYTES, VERSION_RECORD_BYTES = 40 };

typedef struct tensorboard_sink {
    tally_output output;
    tally_events_tags tags;
    char name[NAME_SIZE];
    char suffix[MAX_SUFFIX_BYTES + 1];
    uint64_t config_checksum; /* Of the newest hyperparameters, or 0. */
    bool has_older_files;     /* Earlier files of this run may still hold points. */
} tensorboard_sink;

/* Readers go through a folder's files in order of name, and these two numbers decide it. */
typedef struct file_name {
    unsigned long long seconds;
    unsigned long long generation; /* From 1. */
    char suffix[MAX_SUFFIX_BYTES + 1];
} file_name;

typedef struct folder_contents {
    file_name newest; /* Of this run's event files; zeros if it has none. */
    bool has_other_runs;
} folder_contents;

/* A suffix comes with its length, so that a user's copy, such as NAME.bak, is not taken for ours.
 */
static void spell(const tensorboard_sink *sink, file_name name, char text[NAME_SIZE]) {
    int length = snprintf(text, NAME_SIZE, NAME_FORMAT, name.seconds, sink->output.context->run_id,
                          name.generation);
    if (*name.suffix)
        snprintf(text + length, NAME_SIZE - (size_t)length, ".%zu.%s", strlen(name.suffix),
                 name.suffix);
}

static bool is_own(const tensorboard_sink *sink, const char *text, file_name *name) {
    if (strncmp(text, PREFIX, strlen(PREFIX)) != 0)
        return false;
    char *rest;
    *name = (file_name){.seconds = strtoull(text + strlen(PREFIX), &rest, 10)};
    size_t middle = strlen(".steptally.01234567.");
    if (strlen(rest) < middle)
        return false;
    name->generation = strtoull(rest + middle, &rest, 10);
    if (*rest && (rest = strchr(rest + 1, '.')))
        snprintf(name->suffix, sizeof name->suffix, "%s", rest + 1);
    char spelled[NAME_SIZE];
    spell(sink, *name, spelled);
    return !strcmp(text, spelled);
}

static tally_status empty_file(const char *dir, const char *name, tally_error *error) {
    TALLY_FREED char *path = tally_path_join(dir, name);
    if (!path)
        return tally_fail_memory(error);
    struct stat info;
    bool is_empty = lstat(path, &info) != 0 || !S_ISREG(info.st_mode) ||
                    info.st_size <= VERSION_RECORD_BYTES ||
                    truncate(path, VERSION_RECORD_BYTES) == 0;
    return is_empty ? TALLY_OK : tally_fail_errno(error, errno, "cannot empty \"%s\"", path);
}

/* With `emptying`, also empties all of the run's event files but the one that is being written. */
static tally_status list_folder(const tensorboard_sink *sink, bool emptying, folder_contents *found,
                                tally_error *error) {
    const char *dir = sink->output.context->dir;
    *found = (folder_contents){0};
    TALLY_SCOPED(tally_names_free) tally_names files = {0};
    TALLY_TRY(tally_list_folder(dir, NULL, &files, error));
    for (size_t i = 0; i < files.count; i++) {
        file_name name;
        if (!is_own(sink, files.texts[i], &name)) {
            found->has_other_runs |= strstr(files.texts[i], "tfevents") != NULL;
            continue;
        }
        if (name.generation > found->newest.generation)
            found->newest = name;
        if (emptying && strcmp(files.texts[i], sink->name) != 0)
            TALLY_TRY(empty_file(dir, files.texts[i], error));
    }
    return TALLY_OK;
}

static tally_status start(void *self, const char *note, tally_error *error) {
    tensorboard_sink *sink = self;
    folder_contents found;
    TALLY_TRY(list_folder(sink, false, &found, error));
    file_name name = found.newest;
    double now = tally_wall_time();
    if (!note) {
        name.seconds = (unsigned long long)fmax(now, (double)name.seconds);
        name.generation++;
        if (*sink->suffix)
            memcpy(name.suffix, sink->suffix, sizeof name.suffix);
    }
    spell(sink, name, sink->name);
    sink->has_older_files = name.generation > 1;
    sink->config_checksum = 0;
    sink->tags.known_label_bytes = 0;
    TALLY_TRY(tally_output_start(&sink->output, sink->name, note, error));
    if (!sink->output.is_temporary)
        return TALLY_OK;

    double start_time = sink->output.context->start_time;
    tally_events_put_version(&sink->output.pending, start_time);
    /* For a TensorBoard that is running. It would hide the points of other writers too. */
    if (sink->has_older_files && !found.has_other_runs)
        tally_events_put_purge(&sink->output.pending, INT64_MIN, start_time);
    return TALLY_OK;
}

static tally_status write_config(void *self, const tally_setting *settings, size_t count,
                                 tally_error *error) {
    tensorboard_sink *sink = self;
    tally_buffer *out = &sink->output.pending;
    size_t before = out->length;
    tally_events_put_config(out, settings, count, sink->output.context->start_time);
    if (out->failed)
        return tally_fail_memory(error);
    /* A record ends with the checksum of its content. */
    uint32_t checksum;
    memcpy(&checksum, out->data + out->length - sizeof checksum, sizeof checksum);
    sink->config_checksum = (uint64_t)checksum + 1;
    if (sink->output.mark)
        out->length = before;
    else
        sink->output.mark = sink->config_checksum;
    return TALLY_OK;
}

static tally_status write_row(void *self, const tally_row *row, tally_error *error) {
    tensorboard_sink *sink = self;
    /* A part's epoch at an earlier step would make the data server drop the run's later ones. */
    tally_events_put_row(&sink->output.pending, &sink->output.labels, row,
                         !sink->output.context->part);
    tally_events_put_attachments(&sink->output.pending, &sink->tags, &sink->output.labels, row);
    if (sink->tags.has_clash)
        tally_sink_start_over(sink->output.context);
    sink->tags.has_clash = false;
    return tally_output_spill(&sink->output, error);
}

static tally_status save(void *self, const char **note, tally_error *error) {
    tensorboard_sink *sink = self;
    TALLY_TRY(tally_output_save(&sink->output, note, error));
    folder_contents found;
    if (sink->has_older_files)
        TALLY_TRY(list_folder(sink, true, &found, error));
    sink->has_older_files = false;
    return TALLY_OK;
}

/* However often the config has changed, the file is made again only once. */
static tally_status finish(void *self, tally_outcome outcome, tally_error *error) {
    (void)outcome;
    (void)error;
    tensorboard_sink *sink = self;
    if (sink->output.mark != sink->config_checksum)
        tally_sink_start_over(sink->output.context);
    return TALLY_OK;
}

static void release(void *self) {
    tally_events_tags_free(&((tensorboard_sink *)self)->tags);
    tally_output_release(self);
}

tally_status tally_tensorboard_sink(tally_sink *sink, tally_error *error) {
    const tally_sink format = {.name = "tensorboard",
                               .start = start,
                               .write_config = write_config,
                               .write_row = write_row,
                               .save = save,
                               .finish = finish,
                               .release = release,
                               .attachment_kinds = TALLY_ALL_ATTACHMENTS};
    return tally_output_sink(&format, sizeof(tensorboard_sink), sink, error);
}

tally_status tally_suffixed_tensorboard_sink(const char *suffix, tally_sink *sink,
                                             tally_error *error) {
    if (strlen(suffix) > MAX_SUFFIX_BYTES || strchr(suffix, '/'))
        return tally_fail(error, TALLY_INVALID,
                          "an event file's suffix may have up to %d bytes, and no slash; change "
                          "\"%.200s\"",
                          MAX_SUFFIX_BYTES, suffix);
    TALLY_TRY(tally_tensorboard_sink(sink, error));
    memcpy(((tensorboard_sink *)sink->self)->suffix, suffix, strlen(suffix) + 1);
    return TALLY_OK;
}
