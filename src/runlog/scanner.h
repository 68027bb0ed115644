/* Finding the sound records in a run log, and telling a torn tail from a damaged stretch. */
#ifndef TALLY_RUNLOG_SCANNER_H
#define TALLY_RUNLOG_SCANNER_H

#include "runlog/format.h"

typedef struct tally_scanner {
    int fd;           /* Borrowed, like `path`. */
    const char *path; /* For messages. */
    uint64_t end;     /* It reads nothing from here on. The owner may move it. */
    uint64_t position;
    bool after_damage;   /* A copy counts only then. */
    uint64_t wasted;     /* Bytes checksummed in vain since the last seek. */
    tally_buffer window; /* The file's bytes from `window_offset` on, all from one read. */
    uint64_t window_offset;
    /* What is read ahead of long contents is read in vain, so after one it reads about as far as
     * the records reached before it. 0 is the usual amount. */
    uint64_t read_ahead;
    uint64_t contents_end; /* Of the last long one. */
} tally_scanner;

static inline tally_scanner tally_scanner_over(int fd, const char *path, uint64_t end) {
    return (tally_scanner){.fd = fd, .path = path, .end = end, .position = TALLY_HEADER_BYTES};
}

static inline void tally_scanner_free(tally_scanner *scanner) {
    tally_buffer_free(&scanner->window);
}

static inline void tally_scanner_seek(tally_scanner *scanner, uint64_t position) {
    scanner->position = position;
    scanner->after_damage = false;
    scanner->wasted = 0;
}

/* The next record, a damaged stretch, or none. A copy is given, under its original's type, only in
 * place of a damaged original. The payload lasts until the next call. A failure consumes nothing.
 * The contents of attachments come with no payload, and unchecked: each has a checksum in its list.
 */
tally_status tally_scanner_next(tally_scanner *scanner, tally_record *record, tally_error *error);

/* Goes to the last sound digest, or else to the first record. */
tally_status tally_scanner_seek_digest(tally_scanner *scanner, tally_error *error);

#endif
