/* The sink "jsonl": <dir>/metrics.jsonl, a flat object a row. */
#include "formats/json_writer.h"
#include "sinks/catalog.h"
#include "sinks/files/output.h"

static tally_status start(void *self, const char *note, tally_error *error) {
    return tally_output_start(self, "metrics.jsonl", note, error);
}

static tally_status write_row(void *self, const tally_row *row, tally_error *error) {
    tally_output *output = self;
    tally_json_put_row(&output->pending, &output->labels, row);
    return tally_output_spill(output, error);
}

tally_status tally_jsonl_sink(tally_sink *sink, tally_error *error) {
    const tally_sink format = {.name = "jsonl", .start = start, .write_row = write_row};
    return tally_output_sink(&format, sizeof(tally_output), sink, error);
}
