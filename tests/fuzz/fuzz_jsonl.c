/* Any bytes after a first line that makes the file JSONL. */
#include "base/buffer.h"
#include "reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tally_buffer file = {0};
    tally_put_text(&file, "{\"a\": 1}\n");
    tally_put_bytes(&file, data, size);
    read_in_every_way(fuzz_file("table", file.data, file.length));
    tally_buffer_free(&file);
    return 0;
}
