/* Where stores put their bytes: in memory up to a budget, and then in a file without a name, in
 * $TMPDIR or /var/tmp. Any thread may use it. */
#ifndef TALLY_VIEW_BOARD_SPOOL_H
#define TALLY_VIEW_BOARD_SPOOL_H

#include <pthread.h>

#include "base/buffer.h"

typedef struct tally_spool {
    pthread_mutex_t lock;
    size_t budget, held;
    int fd; /* -1 until it is needed. */
    uint64_t end;
} tally_spool;

typedef struct tally_spooled {
    uint8_t *bytes; /* NULL if they are in the file. */
    uint64_t offset;
    size_t size;
} tally_spooled;

void tally_spool_init(tally_spool *spool, size_t budget);
void tally_spool_free(tally_spool *spool);

/* Takes a copy, which stays in memory also if the file cannot be written. False if memory is short.
 */
bool tally_spool_put(tally_spool *spool, const tally_buffer *bytes, tally_spooled *item);
void tally_spool_drop(tally_spool *spool, const tally_spooled *item);
/* Copies out a part. */
tally_status tally_spool_read(const tally_spool *spool, const tally_spooled *item, size_t offset,
                              void *bytes, size_t count, tally_error *error);

#endif
