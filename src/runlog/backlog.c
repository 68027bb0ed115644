#include "runlog/backlog.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 64 << 10 };

bool tally_backlog_add(tally_backlog *backlog, const void *records, size_t count, uint64_t offset) {
    tally_chunk *chunk = backlog->last;
    if (!chunk || chunk->capacity - chunk->length < count) {
        /* Only small batches share a chunk, so that little of one goes unused. */
        size_t capacity = count > CHUNK_BYTES / 32 ? count : CHUNK_BYTES;
        chunk = malloc(sizeof *chunk + capacity);
        if (!chunk)
            return false;
        *chunk = (tally_chunk){NULL, offset, 0, capacity};
        *(backlog->last ? &backlog->last->next : &backlog->first) = chunk;
        backlog->last = chunk;
    }
    memcpy(chunk->bytes + chunk->length, records, count);
    chunk->length += count;
    return true;
}

void tally_backlog_trim(tally_backlog *backlog, uint64_t offset) {
    while (backlog->first && backlog->first->offset + backlog->first->length <= offset) {
        tally_chunk *next = backlog->first->next;
        free(backlog->first);
        backlog->first = next;
    }
    if (!backlog->first)
        backlog->last = NULL;
}

const tally_chunk *tally_backlog_find(const tally_backlog *backlog, uint64_t offset) {
    const tally_chunk *last = backlog->last;
    const tally_chunk *chunk = last && last->offset <= offset ? last : backlog->first;
    while (chunk && chunk->offset + chunk->length <= offset)
        chunk = chunk->next;
    return chunk;
}
