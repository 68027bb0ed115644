/* Records that wait in memory for the disk. Bytes never move once they are in, so that one thread
 * can write them out while another adds more. */
#ifndef TALLY_RUNLOG_BACKLOG_H
#define TALLY_RUNLOG_BACKLOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tally_chunk {
    struct tally_chunk *next;
    uint64_t offset; /* In the file. The next chunk starts where this one ends. */
    size_t length;
    size_t capacity;
    uint8_t bytes[]; /* Whole records. */
} tally_chunk;

/* All zeros is empty. */
typedef struct tally_backlog {
    tally_chunk *first;
    tally_chunk *last;
} tally_backlog;

/* False, with nothing added, if memory is short. */
bool tally_backlog_add(tally_backlog *backlog, const void *records, size_t count, uint64_t offset);
/* Frees the chunks that end at or before `offset`. */
void tally_backlog_trim(tally_backlog *backlog, uint64_t offset);
/* The chunk that holds `offset`, or NULL. */
const tally_chunk *tally_backlog_find(const tally_backlog *backlog, uint64_t offset);

#endif
