/* Reads a run log as it is, and again with its checksums made right, so that the decoders behind
 * them see the mutations too. Some inputs are then continued by a writer. */
#include "base/crc32c.h"
#include "base/utf8.h"
#include "fuzzing.h"
#include "runlog/format.h"
#include "runlog/reader.h"
#include "runlog/writer.h"

static void seal(uint8_t *bytes, size_t count) {
    uint32_t checksum = tally_crc32c(0, bytes, count - 4);
    memcpy(bytes + count - 4, &checksum, 4);
}

static size_t find_marker(const uint8_t *bytes, size_t size, size_t from) {
    static const uint8_t marker[] = {TALLY_MARKER_0, TALLY_MARKER_1};
    const uint8_t *found = from < size ? memmem(bytes + from, size - from, marker, 2) : NULL;
    return found ? (size_t)(found - bytes) : size;
}

/* Each record is made to reach the next marker, so bytes may also be inserted and removed. */
static void mend(uint8_t *bytes, size_t size) {
    if (size < TALLY_HEADER_BYTES)
        return;
    seal(bytes, 16);
    seal(bytes + 16, TALLY_HEADER_BYTES - 16);
    for (size_t at = find_marker(bytes, size, TALLY_HEADER_BYTES), end;
         at + TALLY_FRAME_BYTES <= size; at = end) {
        end = find_marker(bytes, size, at + TALLY_FRAME_BYTES);
        memcpy(bytes + at + 3, &(uint32_t){(uint32_t)(end - at - TALLY_FRAME_BYTES)}, 4);
        bytes[at + 7] = tally_frame_check(bytes + at);
        seal(bytes + at, end - at);
    }
}

static void check_points(const tally_point *points, size_t count) {
    for (size_t i = 0; i < count; i++) {
        require(tally_utf8_is_valid(points[i].name, strlen(points[i].name)));
        for (size_t k = 0; k < i; k++)
            require(strcmp(points[i].name, points[k].name) != 0);
    }
}

static void fetch_attachments(const tally_log_reader *reader, const tally_row *row) {
    TALLY_SCOPED(tally_attachments_free) tally_attachments fetched = {0};
    for (size_t i = 0; i < row->attachment_count; i++) {
        tally_status status = tally_log_reader_fetch(reader, &row->attachments[i], &fetched, NULL);
        require(status == TALLY_OK || status == TALLY_FORMAT);
    }
}

/* Gives the step of the last row. */
static int64_t read_to_end(tally_log_reader *reader, size_t size) {
    int64_t step = 0;
    tally_entry entry;
    do {
        uint64_t before = tally_log_reader_position(reader);
        require(tally_log_reader_next(reader, &entry, NULL) == TALLY_OK);
        require(tally_log_reader_position(reader) >= before);
        require(tally_log_reader_position(reader) <= size);
        if (entry.kind == TALLY_ENTRY_ROW) {
            check_points(entry.row.points, entry.row.count);
            fetch_attachments(reader, &entry.row);
            step = entry.row.step;
        } else if (entry.kind == TALLY_ENTRY_EVENT) {
            require(tally_utf8_is_valid(entry.event.message, strlen(entry.event.message)));
            const char *name = entry.event.name;
            require(!name || (*name && tally_utf8_is_valid(name, strlen(name))));
        }
    } while (entry.kind != TALLY_ENTRY_NONE);
    return step;
}

static int64_t read_log(unsigned flags, size_t size) {
    tally_log_reader *reader;
    tally_status status = tally_log_reader_open(fuzz_dir(), flags, &reader, NULL);
    require(status == TALLY_OK || status == TALLY_FORMAT);
    if (status != TALLY_OK)
        return 0;
    tally_log_reader_list(reader, TALLY_ALL_ATTACHMENTS);
    int64_t step = read_to_end(reader, size);
    const tally_config *config = tally_log_reader_config(reader);
    for (size_t i = 0; i < config->count; i++)
        require(tally_config_check(&config->settings[i], 1, NULL) == TALLY_OK);
    tally_log_summary summary;
    require(tally_log_reader_summary(reader, &summary, NULL) == TALLY_OK);
    check_points(summary.points, summary.count);
    tally_log_reader_seek(reader, size / 2);
    read_to_end(reader, size);
    tally_log_reader_free(reader);
    return step;
}

/* Whatever came before, a row that a writer adds can be read. */
static void continue_log(void) {
    tally_warnings *warnings = tally_warnings_new();
    tally_writer *writer;
    tally_writer_start start;
    if (tally_writer_open(fuzz_dir(), NULL, true, warnings, &writer, &start, NULL) == TALLY_OK) {
        int64_t epoch;
        require(tally_writer_rewind(writer, start.sequence, 2, &epoch, NULL) == TALLY_OK);
        tally_point point = {"added", 0, 0, tally_int(1)};
        tally_row row = {sizeof row, start.sequence + 1, 12345, 0, 0, 1, &point, 0, NULL, false};
        tally_writer_add_row(writer, &row);
        tally_writer_end(writer, &start.counters, TALLY_FINISHED);
        tally_writer_free(writer);
        require(read_log(0, SIZE_MAX) == row.step);
    }
    tally_warnings_release(warnings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_file(TALLY_RUN_LOG_NAME, data, size);
    read_log(TALLY_READ_FOLLOW, size);

    uint8_t *mended = malloc(size + 1);
    require(mended);
    mend(memcpy(mended, data, size), size);
    fuzz_file(TALLY_RUN_LOG_NAME, mended, size);
    free(mended);
    read_log(size % 2 ? TALLY_READ_SUPERSEDED : 0, size);
    if (tally_crc32c(0, data, size) % 8 == 0)
        continue_log();
    return 0;
}
