/* Any bytes as a .wandb file; then with their checksums mended, so that changes to a record reach
 * the decoder; and then with the end of a block among them, whose place their length sets. */
#include "base/buffer.h"
#include "base/crc32c.h"
#include "reading.h"

enum { HEADER_BYTES = 7, HEAD_BYTES = 7, BLOCK_BYTES = 32 << 10 };

static void mend(uint8_t *bytes, size_t size) {
    for (size_t at = HEADER_BYTES; at + HEAD_BYTES <= size;) {
        size_t length = bytes[at + 4] | (size_t)bytes[at + 5] << 8;
        if (length > size - at - HEAD_BYTES)
            return;
        uint32_t checksum = tally_crc32(bytes + at + HEAD_BYTES - 1, 1 + length);
        memcpy(bytes + at, &checksum, sizeof checksum);
        at += HEAD_BYTES + length;
    }
}

static void read_mended(tally_buffer *file) {
    mend(file->data, file->length);
    read_in_every_way(fuzz_file("run.wandb", file->data, file->length));
    tally_buffer_free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_in_every_way(fuzz_file("run.wandb", data, size));
    tally_buffer file = {0};
    tally_put_bytes(&file, data, size);
    read_mended(&file);
    if (size < HEADER_BYTES)
        return 0;

    static const uint8_t zeros[BLOCK_BYTES];
    size_t filler = BLOCK_BYTES - HEADER_BYTES - HEAD_BYTES - size % 64;
    const uint8_t head[HEAD_BYTES] = {[4] = filler & 0xFF, (uint8_t)(filler >> 8), 1};
    tally_put_bytes(&file, data, HEADER_BYTES);
    tally_put_bytes(&file, head, sizeof head);
    tally_put_bytes(&file, "\x07", 1); /* No valid field, so the rest is not looked at. */
    tally_put_bytes(&file, zeros, filler - 1);
    tally_put_bytes(&file, data + HEADER_BYTES, size - HEADER_BYTES);
    read_mended(&file);
    return 0;
}
