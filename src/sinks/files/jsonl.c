/* The sink "jsonl": <dir>/metrics.jsonl, a flat object a row. */
#include <stdlib.h>

#include "formats/json_writer.h"
#include "sinks/catalog.h"
#include "sinks/files/output.h"

typedef struct jsonl_sink {
    tally_output output;
    tally_labels labels;
} jsonl_sink;

static tally_status start(void *self, const char *note, tally_error *error) {
    jsonl_sink *sink = self;
    tally_labels_free(&sink->labels);
    return tally_output_start(&sink->output, "metrics.jsonl", note, error);
}

static tally_status write_row(void *self, const tally_row *row, tally_error *error) {
    jsonl_sink *sink = self;
    tally_json_put_row(&sink->output.pending, &sink->labels, row);
    return tally_output_spill(&sink->output, error);
}

static tally_status save(void *self, const char **note, tally_error *error) {
    return tally_output_save(&((jsonl_sink *)self)->output, note, error);
}

static void release(void *self) {
    jsonl_sink *sink = self;
    tally_output_free(&sink->output);
    tally_labels_free(&sink->labels);
    free(sink);
}

tally_status tally_jsonl_sink(tally_sink *sink, tally_error *error) {
    const tally_sink format = {
        .name = "jsonl", .start = start, .write_row = write_row, .save = save, .release = release};
    return tally_output_sink(&format, sizeof(jsonl_sink), sink, error);
}
