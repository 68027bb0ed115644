/* Runs beside a second rank whose frames are this rank's own, with the input's edits and with their
 * checksums made right. An edit is four bytes: which gather, where in the block, and the new byte.
 */
#include <string.h>

#include "base/crc32c.h"
#include "fuzzing.h"
#include "steptally/transport.h"
#include "workload.h"

/* The header, as six words. */
enum { START, BODY_LENGTH, TAIL_LENGTH, BODY_CRC, TAIL_CRC, CRC, WORD_COUNT };
enum { HEADER_BYTES = 4 * WORD_COUNT, MAGIC = 0x7954 };

typedef struct forger {
    const uint8_t *edits;
    size_t size;
    unsigned gather_count;
} forger;

static void seal(uint8_t *block, size_t block_size) {
    uint32_t header[WORD_COUNT];
    memcpy(header, block, sizeof header);
    size_t body = header[BODY_LENGTH] &= 0xFFFF;
    size_t tail = header[TAIL_LENGTH] &= 0xFFFF;
    if (HEADER_BYTES + body <= block_size)
        header[BODY_CRC] = tally_crc32c(0, block + HEADER_BYTES, body);
    if (HEADER_BYTES + body + tail <= block_size)
        header[TAIL_CRC] = tally_crc32c(0, block + HEADER_BYTES + body, tail);
    header[CRC] = tally_crc32c(0, header, 4 * CRC);
    memcpy(block, header, sizeof header);
}

static tally_status all_gather(void *self, const void *block, size_t block_size, void *blocks,
                               tally_error *error) {
    (void)error;
    forger *other = self;
    memcpy(blocks, block, block_size);
    uint8_t *forged = memcpy((uint8_t *)blocks + block_size, block, block_size);
    bool has_header = (forged[0] | forged[1] << 8) == MAGIC;
    for (const uint8_t *edit = other->edits; edit + 4 <= other->edits + other->size; edit += 4)
        if (edit[0] % 32 == other->gather_count)
            forged[(size_t)(edit[1] | edit[2] << 8) % block_size] = edit[3];
    if (has_header)
        seal(forged, block_size);
    require(other->gather_count++ < 100);
    return TALLY_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    forger other = {data, size, 0};
    tally_transport transport = {sizeof transport, "forged", 0, 2, &other, all_gather, NULL};
    tally_run_options options = tally_run_defaults();
    options.transport = &transport;
    options.writer_rank = size % 4 == 1;
    options.on_warning = ignore_warning;
    tally_run *run;
    if (tally_run_open(&options, &run, NULL) != TALLY_OK)
        return 0;
    const char *state;
    for (int step = 0; step < 8 && tally_run_is_open(run); step++) {
        log_every_kind(run, step);
        if (step % 4 == 3)
            tally_end_epoch(run, NULL, NULL);
        else
            tally_commit(run, step % 2 ? &(int64_t){step} : NULL, NULL);
        if (step == 5 && tally_flush(run, NULL) == TALLY_OK &&
            tally_save_state(run, &state, NULL) == TALLY_OK)
            tally_load_state(run, state, NULL);
    }
    tally_rewind(run, 2, NULL, NULL);
    tally_close(run, NULL);
    tally_run_free(run);
    return 0;
}
