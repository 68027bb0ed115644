/* The records of a .wandb file, which are framed as in LevelDB's log.
 *
 * The file is blocks of 32 KiB, and the first starts with a header of 7 bytes. A record is one or
 * more chunks, none of which crosses a block. A chunk has the CRC-32 of its type and payload (4
 * bytes), the payload's length (2), its type (1), and the payload. After damage, reading goes on at
 * the next block. */
#ifndef TALLY_FORMATS_WANDB_CHUNKS_H
#define TALLY_FORMATS_WANDB_CHUNKS_H

#include "formats/input.h"

enum { TALLY_MAX_WANDB_RECORD_BYTES = 32 << 20 };

/* All zeros is closed. */
typedef struct tally_wandb_chunks {
    tally_input input;
    uint8_t version;
    uint64_t skips_to; /* The end of a damaged block, which may not have been written yet. */

    /* The record that was given last, or that is being joined. */
    uint64_t start;
    uint32_t checksum; /* Of all of its chunks. */
    bool is_joining;   /* Its last chunk is still to come. */
    tally_buffer joined;

    tally_sightings damage;
    uint64_t damaged_bytes;
    uint64_t damage_end; /* Of the last stretch. */
    tally_sightings oversized;
} tally_wandb_chunks;

/* By its name and its first bytes. A live one may have none yet, and any may have lost its header.
 */
bool tally_is_wandb_file(const char *name, const uint8_t *bytes, size_t count);

/* Starts afresh, at the file's start or at that of a record. */
tally_status tally_wandb_open_chunks(tally_wandb_chunks *chunks, const char *path, uint64_t offset,
                                     tally_findings *findings, tally_error *error);
void tally_wandb_chunks_free(tally_wandb_chunks *chunks);
/* Wake its input afterwards. It keeps the chunks of an incomplete record, so that they are not read
 * twice, and if it `keeps_record` the one that was given last. */
void tally_wandb_rest_chunks(tally_wandb_chunks *chunks, bool keeps_record);

/* The next sound record, which lives until the next call. At the end the cursor has failed. */
tally_status tally_wandb_next_record(tally_wandb_chunks *chunks, tally_cursor *record,
                                     tally_error *error);

/* At the end. An incomplete record is no fault of a file that `is_live`. */
void tally_wandb_report_chunks(const tally_wandb_chunks *chunks, bool is_live);

#endif
