/* The run log's header and the frame around each record. docs/format.md is the specification. */
#ifndef TALLY_RUNLOG_FORMAT_H
#define TALLY_RUNLOG_FORMAT_H

#include "base/buffer.h"
#include "base/crc32c.h"

enum {
    TALLY_LOG_VERSION = 1,
    TALLY_HEADER_BYTES = 60,
    TALLY_FRAME_HEAD = 8, /* Marker, type, length, check. */
    TALLY_FRAME_BYTES = TALLY_FRAME_HEAD + 4,
    TALLY_MAX_PAYLOAD = 1 << 30,
    /* Neither byte occurs in UTF-8, so no text can pass for a record. */
    TALLY_MARKER_0 = 0xF7,
    TALLY_MARKER_1 = 0xC1,
    TALLY_OPENING_BITS = 36 /* Each opening has this many bits of sequence numbers to itself. */
};

#define TALLY_SEQUENCE_END ((int64_t)1 << 62)

/* The first sequence number of the opening after the one that `sequence` belongs to. An opening
 * skips ahead because a saved state may point past the last row that reached the file. So does a
 * run that loads a state of its own from a place beyond its own, as a backup may. */
static inline int64_t tally_next_opening(int64_t sequence) {
    return ((sequence >> TALLY_OPENING_BITS) + 1) << TALLY_OPENING_BITS;
}

typedef enum tally_record_type {
    TALLY_RECORD_ROW = 1,
    TALLY_RECORD_NAMES = 2,
    TALLY_RECORD_EVENT = 3,
    TALLY_RECORD_CONFIG = 4,
    TALLY_RECORD_COUNTERS = 5,
    TALLY_RECORD_OPENING = 6,
    TALLY_RECORD_END = 7,
    TALLY_RECORD_CUT = 8,
    TALLY_RECORD_DIGEST = 9,
    TALLY_RECORD_STANDING = 10,
    TALLY_RECORD_LOAD = 11,
    TALLY_RECORD_CHANGE = 12,
    TALLY_RECORD_CONTENTS = 13, /* Of a row's attachments. */
    TALLY_RECORD_LIST = 14,
    TALLY_RECORD_ASIDE = 15,
    TALLY_RECORD_COPY = 0x80, /* A bit of the type: this repeats the record before it. */
    /* What a scanner gives where there is no record. */
    TALLY_RECORD_NONE = 0x100,
    TALLY_RECORD_DAMAGE = 0x101
} tally_record_type;

typedef struct tally_record {
    unsigned type;
    uint64_t offset;
    uint64_t size; /* With the frame. */
    tally_cursor payload;
} tally_record;

typedef struct tally_identity {
    uint32_t version;               /* 0 if unknown. */
    char run_id[TALLY_RUN_ID_SIZE]; /* Empty if unknown. */
    double start_time;
} tally_identity;

void tally_put_header(tally_buffer *buffer, const tally_identity *identity);
/* Fills in as much as its checksums vouch for, and tells whether that was all. */
bool tally_get_header(const uint8_t *bytes, size_t count, tally_identity *identity);
/* Whether these bytes, fewer than a header's, are the start of one. */
bool tally_is_torn_header(const uint8_t *bytes, size_t count);

/* The run id and the start time. */
void tally_put_identity(tally_buffer *buffer, const tally_identity *identity);
bool tally_get_identity(tally_cursor *cursor, tally_identity *identity);

/* Begins a record, whose payload the caller puts next. Gives where it starts. */
static inline size_t tally_record_begin(tally_buffer *buffer) {
    size_t start = buffer->length;
    tally_put_u64(buffer, 0);
    return start;
}

/* Completes the record. If memory was short or it is too long, takes it out again and gives false.
 */
bool tally_record_end(tally_buffer *buffer, size_t start, tally_record_type type);
/* Likewise, and adds a copy: for the records that others depend on. */
bool tally_record_end_twice(tally_buffer *buffer, size_t start, tally_record_type type);

static inline uint32_t tally_frame_length(const uint8_t *head) {
    uint32_t length;
    memcpy(&length, head + 3, sizeof length);
    return length;
}

/* The head has a check of its own, so that a damaged length is not taken for a torn tail. */
static inline uint8_t tally_frame_check(const uint8_t *head) {
    return (uint8_t)(0xFF ^ head[2] ^ head[3] ^ head[4] ^ head[5] ^ head[6]);
}

/* The record whose sound frame is at `head`. */
static inline tally_record tally_record_at(const uint8_t *head, uint64_t offset) {
    uint32_t length = tally_frame_length(head);
    const uint8_t *payload = head + TALLY_FRAME_HEAD;
    return (tally_record){
        head[2], offset, (uint64_t)length + TALLY_FRAME_BYTES, {payload, payload + length, false}};
}

static inline bool tally_ends_with_checksum(const uint8_t *bytes, size_t count) {
    uint32_t checksum = tally_crc32c(0, bytes, count - sizeof checksum);
    return memcmp(&checksum, bytes + count - sizeof checksum, sizeof checksum) == 0;
}

#endif
