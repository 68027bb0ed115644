/* A sink's saved position, framed with a right checksum, and a CSV header that is taken up again.
 */
#include "fuzzing.h"

#include "base/crc32c.h"
#include "base/file.h"
#include "formats/csv_writer.h"
#include "sinks/part_logs.h"

static void load_position(const uint8_t *data, size_t size) {
    tally_position_key key = {fuzz_dir(), "run", "csv"};
    tally_saved_position saved = {.main = TALLY_FIRST_POSITION};
    require(tally_position_save(key, &saved, false, NULL) == TALLY_OK);
    tally_buffer file = {0};
    tally_put_text(&file, "steptally position 1\n");
    tally_put_u32(&file, (uint32_t)size);
    tally_put_u32(&file, tally_crc32c(0, data, size));
    tally_put_bytes(&file, data, size);
    char name[64];
    snprintf(name, sizeof name, TALLY_SINKS_FOLDER "/csv-%08x.position", tally_crc32c(0, "csv", 3));
    fuzz_file(name, file.data, file.length);
    tally_buffer_free(&file);

    bool found;
    tally_names sinks = {0};
    require(tally_position_load(key, &saved, &found, NULL) == TALLY_OK);
    require(tally_position_list(key.dir, key.run_id, &sinks, NULL) == TALLY_OK);
    require(found == (tally_names_find(&sinks, "csv", 3) != TALLY_NO_NAME));
    require(found || (!saved.note && saved.main.sequence == -1));
    tally_part_bytes_given(tally_cursor_of(&saved.parts), "eval", 0);
    tally_names_free(&sinks);
    tally_saved_position_free(&saved);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    load_position(data, size);
    tally_csv_writer table = {0};
    tally_status status = tally_csv_adopt_header(&table, (const char *)data, size);
    require(status == TALLY_OK || status == TALLY_FORMAT);
    tally_csv_writer_free(&table);
    return 0;
}
