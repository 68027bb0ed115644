/* The sink "csv": <dir>/metrics.csv, a line a row and a column a series.
 *
 * A new column needs a new header and one more comma on every line, so the file is copied into a
 * temporary file, a piece at a time. Columns that come before the temporary file is saved cost one
 * more copy in all. The output's mark is the length of the header.
 *
 * The file is UTF-8 and follows RFC 4180, with CRLF line ends. A number is as Python's repr writes
 * it. A name that starts with =, +, -, @, a tab or a line break, after any spaces and apostrophes,
 * gets an apostrophe in front, which importing removes. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/csv_writer.h"
#include "sinks/catalog.h"
#include "sinks/files/output.h"

enum { COMMAS_OF_FIELDS = 2 };

typedef struct csv_sink {
    tally_output output;
    tally_csv_writer table;
    size_t header_columns; /* Fewer than the table's only in a temporary file. */
} csv_sink;

/* The lines of a narrower table, on their way into a temporary file. */
typedef struct widening {
    csv_sink *sink;
    size_t commas; /* On the line that is being copied, so far. */
} widening;

/* A line below the header holds only numbers, so no comma or line end in it is quoted. */
static tally_status copy_lines(widening *copy, const uint8_t *at, size_t count,
                               tally_error *error) {
    tally_buffer *out = &copy->sink->output.pending;
    size_t wanted = COMMAS_OF_FIELDS + copy->sink->table.columns.count;
    while (count) {
        const uint8_t *line_end = memchr(at, TALLY_CSV_LINE_END[0], count);
        size_t length = line_end ? (size_t)(line_end - at) : count;
        uint32_t commas = 0;
        for (size_t index = 0; index < length; index++)
            commas += at[index] == ',';
        copy->commas += commas;
        tally_put_bytes(out, at, length);
        if (!line_end)
            break;
        for (; copy->commas < wanted; copy->commas++)
            tally_put_u8(out, ',');
        tally_put_u8(out, *line_end);
        copy->commas = 0;
        at += length + 1;
        count -= length + 1;
        TALLY_TRY(tally_output_spill(&copy->sink->output, error));
    }
    return TALLY_OK;
}

static tally_status copy_file(widening *copy, int fd, uint64_t offset, uint64_t end,
                              tally_error *error) {
    uint8_t *piece = malloc(TALLY_OUTPUT_PIECE);
    tally_status status = piece ? TALLY_OK : tally_fail_memory(error);
    for (size_t count; status == TALLY_OK && offset < end; offset += count) {
        count = end - offset < TALLY_OUTPUT_PIECE ? (size_t)(end - offset) : TALLY_OUTPUT_PIECE;
        int64_t got = tally_read_at(fd, piece, count, offset);
        status = got == (int64_t)count
                     ? copy_lines(copy, piece, count, error)
                     : tally_fail_errno(error, got < 0 ? errno : 0, "cannot read all of \"%s\"",
                                        copy->sink->output.path);
    }
    free(piece);
    return status;
}

static void put_header(csv_sink *sink) {
    tally_csv_put_header(&sink->output.pending, &sink->table);
    sink->output.mark = sink->output.pending.length;
    sink->header_columns = sink->table.columns.count;
}

static tally_status widen(csv_sink *sink, tally_error *error) {
    tally_output *output = &sink->output;
    if (output->pending.failed)
        return tally_fail_memory(error);
    if (!tally_output_is_intact(output))
        return TALLY_OK;
    uint64_t header = output->mark, written = output->length;
    int former;
    TALLY_TRY(tally_output_begin_temporary(output, &former, error));
    TALLY_SCOPED(tally_buffer_free) tally_buffer unwritten = output->pending;
    output->pending = (tally_buffer){0};
    put_header(sink);

    widening copy = {sink, 0};
    tally_status status = copy_file(&copy, former, header, written, error);
    close(former);
    TALLY_TRY(status);
    size_t skipped = written ? 0 : (size_t)header;
    return copy_lines(&copy, unwritten.data + skipped, unwritten.length - skipped, error);
}

static tally_status read_header(csv_sink *sink, tally_error *error) {
    tally_output *output = &sink->output;
    size_t length = output->mark < output->length ? output->mark : output->length;
    char *header = malloc(length + 1);
    if (!header)
        return tally_fail_memory(error);
    tally_status status = tally_read_at(output->fd, header, length, 0) == (int64_t)length
                              ? tally_csv_adopt_header(&sink->table, header, length)
                              : TALLY_FORMAT;
    free(header);
    sink->header_columns = sink->table.columns.count;
    if (status == TALLY_FORMAT)
        tally_sink_start_over(output->context);
    return status == TALLY_NO_MEMORY ? tally_fail_memory(error) : TALLY_OK;
}

static tally_status start(void *self, const char *note, tally_error *error) {
    csv_sink *sink = self;
    tally_csv_writer_free(&sink->table);
    TALLY_TRY(tally_output_start(&sink->output, "metrics.csv", note, error));
    if (sink->output.is_temporary)
        put_header(sink);
    else if (sink->output.fd >= 0)
        return read_header(sink, error);
    return TALLY_OK;
}

static bool is_ragged(const csv_sink *sink) {
    return sink->header_columns != sink->table.columns.count;
}

static tally_status write_row(void *self, const tally_row *row, tally_error *error) {
    csv_sink *sink = self;
    tally_output *output = &sink->output;
    bool is_first = !output->length && output->pending.length == output->mark;
    tally_csv_put_row(&output->pending, &sink->table, row);
    if (is_ragged(sink) && (is_first || !output->is_temporary))
        TALLY_TRY(widen(sink, error));
    return tally_output_spill(output, error);
}

static tally_status save(void *self, const char **note, tally_error *error) {
    csv_sink *sink = self;
    if (is_ragged(sink))
        TALLY_TRY(widen(sink, error));
    return tally_output_save(&sink->output, note, error);
}

static void release(void *self) {
    tally_csv_writer_free(&((csv_sink *)self)->table);
    tally_output_release(self);
}

tally_status tally_csv_sink(tally_sink *sink, tally_error *error) {
    const tally_sink format = {
        .name = "csv", .start = start, .write_row = write_row, .save = save, .release = release};
    return tally_output_sink(&format, sizeof(csv_sink), sink, error);
}
