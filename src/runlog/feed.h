/* How the threads that follow a run log learn what its writer has done.
 *
 * The writer only stores numbers here, and wakes nobody, so followers cost a commit nothing. Each
 * looks a few times a second, and when its owner wakes it for a flush. Any thread may use it. */
#ifndef TALLY_RUNLOG_FEED_H
#define TALLY_RUNLOG_FEED_H

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

/* Counted by reference, because a follower that hangs outlives the writer. */
typedef struct tally_feed {
    /* The bytes in the file. A reader whose position is below this has more to read, unless a full
     * disk has cut the last record short. */
    _Atomic uint64_t written;
    /* What tally_log_reader_last_cut will be once a reader has caught up. While they differ, the
     * rows that it gives may be superseded already. */
    _Atomic int64_t last_cut;
    atomic_bool removed; /* The file has lost its name, and will go when it is closed. */
    atomic_int references;
} tally_feed;

static inline tally_feed *tally_feed_retain(tally_feed *feed) {
    atomic_fetch_add(&feed->references, 1);
    return feed;
}

/* Takes NULL. */
static inline void tally_feed_release(tally_feed *feed) {
    if (feed && atomic_fetch_sub(&feed->references, 1) == 1)
        free(feed);
}

#endif
