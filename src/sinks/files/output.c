#include "sinks/files/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crc32c.h"
#include "base/file.h"
#include "sinks/position.h"

/* The note of a sink that owns its path, but has saved nothing there. */
#define CLAIM "claimed"

enum { CHECKED_BYTES = 4096 };

static tally_status open_output(void *self, tally_sink_context *context, tally_error *error) {
    (void)error;
    ((tally_output *)self)->context = context;
    return TALLY_OK;
}

static tally_status supersede_output(void *self, tally_error *error) {
    (void)error;
    tally_sink_start_over(((tally_output *)self)->context);
    return TALLY_OK;
}

tally_status tally_output_sink(const tally_sink *format, size_t size, tally_sink *sink,
                               tally_error *error) {
    tally_output *output = calloc(1, size);
    if (!output)
        return tally_fail_memory(error);
    output->fd = -1;
    output->sink_name = format->name;
    *sink = *format;
    sink->size = sizeof *sink;
    sink->self = output;
    sink->durable = sink->local = true;
    sink->open = open_output;
    sink->supersede = supersede_output;
    sink->save = format->save ? format->save : tally_output_save;
    sink->release = format->release ? format->release : tally_output_release;
    return TALLY_OK;
}

/* Once the run has let go of the folder, another process may be writing these very files. */
static tally_status check_held(const tally_output *output, tally_error *error) {
    return tally_sink_is_abandoned(output->context)
               ? tally_fail(error, TALLY_CLOSED, "the run has let go of its folder")
               : TALLY_OK;
}

static void close_output(tally_output *output) {
    if (output->fd >= 0)
        close(output->fd);
    if (output->is_temporary && !tally_sink_is_abandoned(output->context))
        unlink(output->temporary_path);
    output->fd = -1;
    output->is_temporary = false;
    output->length = output->mark = 0;
    tally_buffer_clear(&output->pending);
    tally_labels_free(&output->labels);
}

void tally_output_release(void *self) {
    tally_output *output = self;
    close_output(output);
    tally_buffer_free(&output->pending);
    free(output->path);
    free(output->temporary_path);
    free(output);
}

static tally_status fail_to(const char *verb, const tally_output *output, tally_error *error) {
    return tally_fail_errno(error, errno, "cannot %s \"%s\"", verb, output->path);
}

/* Fills the note from the file's first `length` bytes, or as many as it has. */
static tally_status describe(tally_output *output, tally_error *error) {
    uint8_t end[CHECKED_BYTES];
    size_t wanted = output->length < sizeof end ? (size_t)output->length : sizeof end;
    int64_t count = tally_read_at(output->fd, end, wanted, output->length - wanted);
    if (count < 0)
        return fail_to("read", output, error);
    snprintf(output->note, sizeof output->note, "%" PRIu64 " %" PRIu64 " %08" PRIx32,
             output->length, output->mark, tally_crc32c(0, end, (size_t)count));
    return TALLY_OK;
}

static tally_status continue_file(tally_output *output, const char *note, tally_error *error) {
    char *rest;
    output->length = strtoull(note, &rest, 10);
    output->mark = strtoull(rest, NULL, 10);
    output->fd = tally_open_file(output->path, O_RDWR);
    struct stat info = {0};
    if (output->fd < 0 ? errno != ENOENT : fstat(output->fd, &info) != 0)
        return fail_to("open", output, error);
    bool is_long_enough = output->fd >= 0 && (uint64_t)info.st_size >= output->length;
    if (is_long_enough)
        TALLY_TRY(describe(output, error));
    if (!is_long_enough || strcmp(note, output->note) != 0) {
        close_output(output);
        tally_sink_start_over(output->context);
        return TALLY_OK;
    }
    TALLY_TRY(check_held(output, error));
    if ((uint64_t)info.st_size > output->length &&
        ftruncate(output->fd, (off_t)output->length) != 0)
        return fail_to("write", output, error);
    return TALLY_OK;
}

/* A file of this name that the run did not write is somebody's data. */
static tally_status move_stranger_aside(const tally_output *output, tally_error *error) {
    struct stat info;
    if (lstat(output->path, &info) != 0 || !(S_ISREG(info.st_mode) || S_ISLNK(info.st_mode)))
        return TALLY_OK;
    TALLY_SCOPED(tally_buffer_free) tally_buffer text = {0};
    const char *aside;
    unsigned number = 1;
    do {
        tally_buffer_clear(&text);
        tally_put_format(&text, "%s.old%u", output->path, number++);
        aside = tally_buffer_text(&text);
    } while (aside && lstat(aside, &info) == 0);
    if (!aside)
        return tally_fail_memory(error);
    if (rename(output->path, aside) != 0)
        return fail_to("move", output, error);
    char message[sizeof error->message];
    snprintf(message, sizeof message, "this run did not write \"%s\", so that is now \"%s\"",
             output->path, aside);
    tally_sink_warn(output->context, message);
    return TALLY_OK;
}

static tally_status set_paths(tally_output *output, const char *name, tally_error *error) {
    /* One name in every release, so that the temporary files of killed jobs do not pile up. */
    char temporary[64];
    snprintf(temporary, sizeof temporary, TALLY_SINKS_FOLDER "/%s.draft", output->sink_name);
    free(output->path);
    free(output->temporary_path);
    output->path = tally_path_join(output->context->dir, name);
    output->temporary_path = tally_path_join(output->context->dir, temporary);
    return output->path && output->temporary_path ? TALLY_OK : tally_fail_memory(error);
}

tally_status tally_output_start(tally_output *output, const char *name, const char *note,
                                tally_error *error) {
    close_output(output);
    TALLY_TRY(set_paths(output, name, error));
    if (note) {
        output->claimed = true;
        unlink(output->temporary_path);
        return continue_file(output, note, error);
    }
    if (!output->claimed)
        TALLY_TRY(move_stranger_aside(output, error));
    TALLY_TRY(tally_sink_keep_note(output->context, CLAIM, error));
    output->claimed = true;
    int none;
    return tally_output_begin_temporary(output, &none, error);
}

tally_status tally_output_begin_temporary(tally_output *output, int *former, tally_error *error) {
    TALLY_TRY(check_held(output, error));
    /* An earlier temporary file lives on without its name, for as long as it is open. */
    unlink(output->temporary_path);
    int fd = tally_open_file(output->temporary_path, O_RDWR | O_CREAT | O_EXCL);
    if (fd < 0)
        return tally_fail_errno(error, errno, "cannot write \"%s\"", output->temporary_path);
    *former = output->fd;
    output->fd = fd;
    output->is_temporary = true;
    output->length = 0;
    return TALLY_OK;
}

bool tally_output_is_intact(tally_output *output) {
    struct stat held, named;
    if (output->is_temporary || fstat(output->fd, &held) != 0)
        return true;
    bool is_intact = stat(output->path, &named) == 0
                         ? held.st_ino == named.st_ino && (uint64_t)held.st_size == output->length
                         : errno != ENOENT;
    if (!is_intact)
        tally_sink_start_over(output->context);
    return is_intact;
}

tally_status tally_output_write(tally_output *output, tally_error *error) {
    tally_buffer *pending = &output->pending;
    if (pending->failed)
        return tally_fail_memory(error);
    if (!tally_output_is_intact(output) || !pending->length)
        return TALLY_OK;
    TALLY_TRY(check_held(output, error));
    if (tally_write_at(output->fd, pending->data, pending->length, output->length) <
        pending->length) {
        tally_status status = fail_to("write", output, error);
        /* A full disk leaves neither half a row, nor a temporary file in the last space. */
        if (ftruncate(output->fd, output->is_temporary ? 0 : (off_t)output->length) != 0)
            close_output(output);
        return status;
    }
    output->length += pending->length;
    tally_buffer_clear(pending);
    tally_sink_report_progress(output->context);
    return TALLY_OK;
}

static tally_status publish(tally_output *output, tally_error *error) {
    /* Not even a power cut may trade a whole file for an empty one. */
    struct stat former;
    if (stat(output->path, &former) == 0 && S_ISREG(former.st_mode)) {
        fchmod(output->fd, former.st_mode & 0777);
        if (!tally_sync_file(output->fd))
            return fail_to("write", output, error);
    }
    TALLY_TRY(check_held(output, error));
    if (rename(output->temporary_path, output->path) != 0)
        return fail_to("write", output, error);
    output->is_temporary = false;
    return TALLY_OK;
}

tally_status tally_output_save(void *self, const char **note, tally_error *error) {
    tally_output *output = self;
    TALLY_TRY(tally_output_write(output, error));
    if (output->is_temporary)
        TALLY_TRY(publish(output, error));
    *note = output->note;
    return describe(output, error);
}
