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
/* Those two lists alone. With `quotes_json` a cell of JSON is a string, to be shown as it stands.
 */
void tally_json_put_columns(tally_buffer *out, const tally_media_table *table);
void tally_json_put_cells(tally_buffer *out, const tally_media_table *table, bool quotes_json);

/* An object of "name", "edges", "counts" and the histogram's other fields. */
void tally_json_put_histogram(tally_buffer *out, const char *name,
                              const tally_histogram *histogram);
/* The same without its braces and its name. */
void tally_json_put_histogram_members(tally_buffer *out, const tally_histogram *histogram,
                                      bool with_buckets);

#endif
