/* Any bytes as an event file, and again with their checksums mended, so that changes to a record
 * reach the decoder. */
#include "formats/events_writer.h"
#include "reading.h"

enum { HEAD_BYTES = 12, FRAME_BYTES = 16 };

static void mend(uint8_t *bytes, size_t size) {
    for (size_t at = 0; at + FRAME_BYTES <= size;) {
        uint64_t length = bytes[at] | (uint64_t)bytes[at + 1] << 8;
        if (length > size - at - FRAME_BYTES)
            length = size - at - FRAME_BYTES;
        uint32_t head = tally_events_checksum(&length, sizeof length);
        uint32_t body = tally_events_checksum(bytes + at + HEAD_BYTES, length);
        memcpy(bytes + at, &length, sizeof length);
        memcpy(bytes + at + sizeof length, &head, sizeof head);
        memcpy(bytes + at + HEAD_BYTES + length, &body, sizeof body);
        at += FRAME_BYTES + length;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tally_buffer file = {0};
    tally_put_bytes(&file, data, size);
    read_in_every_way(fuzz_file("tfevents", file.data, file.length));
    mend(file.data, file.length);
    read_in_every_way(fuzz_file("tfevents", file.data, file.length));
    tally_buffer_free(&file);
    return 0;
}
