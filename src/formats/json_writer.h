/* Rows, configs, tables and histograms as strict JSON. When memory is short, `out` fails. */
#ifndef TALLY_FORMATS_JSON_WRITER_H
#define TALLY_FORMATS_JSON_WRITER_H

#include "base/json.h"
#include "formats/labels.h"

/* A line of JSONL: a flat object of step, epoch, wall_time and the row's series. */
void tally_json_put_row(tally_buffer *out, tally_labels *labels, const tally_row *row);

/* A config as one object, nested as its keys say. */
void tally_json_put_config(tally_buffer *out, const tally_setting *settings, size_t count);

/* An object of "columns" and "data", as pandas and MLflow's own log_table write one. */
void tally_json_put_table(tally_buffer *out, const tally_media_table *table);

/* An object of "name", "edges", "counts" and the histogram's other fields. */
void tally_json_put_histogram(tally_buffer *out, const char *name,
                              const tally_histogram *histogram);

#endif
