/* Where stores put their bytes: in memory up to a budget, and then in a file without a name, in
 * $TMPDIR or /var/tmp. Any thread may use it. */
#ifndef TALLY_VIEW_SHELF_H
#define TALLY_VIEW_SHELF_H

#include <pthread.h>

#include "base/buffer.h"

typedef struct tally_shelf {
    pthread_mutex_t lock;
    size_t budget, held;
    int fd; /* -1 until it is needed. */
    uint64_t end;
} tally_shelf;

typedef struct tally_shelved {
    uint8_t *bytes; /* NULL if they are in the file. */
    uint64_t offset;
    size_t size;
} tally_shelved;

void tally_shelf_init(tally_shelf *shelf, size_t budget);
void tally_shelf_free(tally_shelf *shelf);

/* Takes a copy, which stays in memory also if the file cannot be written. False if memory is short.
 */
bool tally_shelve(tally_shelf *shelf, const tally_buffer *bytes, tally_shelved *item);
void tally_unshelve(tally_shelf *shelf, const tally_shelved *item);
/* Copies out a part. */
tally_status tally_shelf_read(const tally_shelf *shelf, const tally_shelved *item, size_t offset,
                              void *bytes, size_t count, tally_error *error);

#endif
