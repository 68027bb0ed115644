/* Runs beside a second rank whose frames are this rank's own, with the input's edits and with their
 * checksums made right. An edit is four bytes: which gather, where in the block, and the new byte.
 * The input's size chooses between the all-gather and the tree. */
#include <stdlib.h>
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
    const void *block; /* Of the swap under way. */
    size_t block_size;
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

static void forge(forger *other, const void *block, size_t block_size, uint8_t *forged) {
    memcpy(forged, block, block_size);
    bool has_header = (forged[0] | forged[1] << 8) == MAGIC;
    for (const uint8_t *edit = other->edits; edit + 4 <= other->edits + other->size; edit += 4)
        if (edit[0] % 64 == other->gather_count)
            forged[(size_t)(edit[1] | edit[2] << 8) % block_size] = edit[3];
    if (has_header)
        seal(forged, block_size);
    require(other->gather_count++ < 200);
}

static tally_status all_gather(void *self, const void *block, size_t block_size, void *blocks,
                               tally_error *error) {
    (void)error;
    memcpy(blocks, block, block_size);
    forge(self, block, block_size, (uint8_t *)blocks + block_size);
    return TALLY_OK;
}

static tally_status start_swap(void *self, int peer, const void *block, size_t block_size,
                               tally_error *error) {
    (void)peer, (void)error;
    forger *other = self;
    other->block = block;
    other->block_size = block_size;
    return TALLY_OK;
}

static tally_status finish(void *self, double waited, void *received, tally_error *error) {
    (void)waited, (void)error;
    forger *other = self;
    forge(other, other->block, other->block_size, received);
    return TALLY_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    forger other = {.edits = data, .size = size};
    tally_transport transport = {.size = sizeof transport,
                                 .name = "forged",
                                 .world_size = 2,
                                 .self = &other,
                                 .all_gather = all_gather};
    setenv("_STEPTALLY_TREE_FROM", "2", 1);
    if (size % 4 >= 2) {
        transport.world_size = size % 4 == 2 ? 2 : 4;
        transport.start_swap = start_swap;
        transport.finish = finish;
    }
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
