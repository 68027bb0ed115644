/* The file of a file sink. It only ever gains whole rows, or is replaced whole by a temporary one.
 *
 * Its note holds its length and a checksum of its end. So a later process can cut off what was
 * written after the last save, and can tell when the file must be made again from the run log. */
#ifndef TALLY_SINKS_FILES_OUTPUT_H
#define TALLY_SINKS_FILES_OUTPUT_H

#include "formats/labels.h"
#include "steptally/sink.h"

enum { TALLY_OUTPUT_PIECE = 128 << 10 };

typedef struct tally_output {
    tally_sink_context *context;
    const char *sink_name;
    char *path;
    char *temporary_path;
    int fd; /* Of the temporary file if `is_temporary`, else of `path`; or -1. */
    bool is_temporary;
    bool claimed;    /* Whatever is at `path` is this run's. */
    uint64_t length; /* Of what has been written to `fd`. */
    uint64_t mark;   /* A number of the format's own, which travels in the note. */
    tally_buffer pending;
    tally_labels labels;
    char note[64];
} tally_output;

/* Makes a sink whose `self` is `size` zeroed bytes that start with a tally_output. It gets the
 * functions that the formats share, and keeps those of `format`. */
tally_status tally_output_sink(const tally_sink *format, size_t size, tally_sink *sink,
                               tally_error *error);
/* The `release` of a format that has none. */
void tally_output_release(void *self);

/* For `start`: takes the file `name` in the run's folder as the note left it, or without a note
 * begins a temporary one. If it no longer matches the note, the sink starts over and `fd` is -1. */
tally_status tally_output_start(tally_output *output, const char *name, const char *note,
                                tally_error *error);

/* Begins an empty temporary file, and hands the caller the descriptor that was written until now.
 * On failure nothing is changed. */
tally_status tally_output_begin_temporary(tally_output *output, int *former, tally_error *error);

/* False if somebody has removed, replaced or resized the file. The sink then starts over. */
bool tally_output_is_intact(tally_output *output);

tally_status tally_output_write(tally_output *output, tally_error *error);

/* Writes `pending` once it is worth a system call. */
static inline tally_status tally_output_spill(tally_output *output, tally_error *error) {
    bool is_due = output->pending.length >= TALLY_OUTPUT_PIECE || output->pending.failed;
    return is_due ? tally_output_write(output, error) : TALLY_OK;
}

/* The `save` of a format that has none: writes `pending`, and puts a temporary file in place. */
tally_status tally_output_save(void *self, const char **note, tally_error *error);

#endif
