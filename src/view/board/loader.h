/* Reads a run into a tally_loaded_run, a turn at a time, while other threads look at it.
 *
 * Between turns it holds no descriptor. A turn reads only what is new, but after a rollback the run
 * is read anew, beside the old one, whose place it takes when the turn ends. */
#ifndef TALLY_VIEW_BOARD_LOADER_H
#define TALLY_VIEW_BOARD_LOADER_H

#include <stdatomic.h>

#include "view/board/loaded_run.h"
#include "view/runs/choice.h"

/* What the loaders of a board share. */
typedef struct tally_loader_shared {
    char *root; /* The real path outside which no file is read, or NULL. */
    tally_choice choice;
    tally_spool spool;
    tally_progress_hook progress; /* May be NULL. Its context is NULL. */
    atomic_bool stopping;         /* Ends any reading with TALLY_INTERRUPTED. */
} tally_loader_shared;

typedef struct tally_loader {
    tally_loader_shared *shared;
    const char *path; /* Borrowed. */

    pthread_rwlock_t lock; /* For these two. Only a turn changes them, so it may look without. */
    tally_loaded_run *loaded;
    uint64_t generation; /* Rises when `loaded` becomes another. */

    pthread_mutex_t turn_lock; /* For the rest. */
    tally_reader *reader;      /* NULL before the first turn, and after a failure. */
    tally_loaded_run *filling; /* `loaded`, or the one that will take its place. */
    bool has_rollbacks;
    bool *wanted; /* By series, if there is a choice. */
    size_t wanted_count, wanted_capacity;
    size_t stretch;
    bool in_stretch;
    int64_t stretch_step;
} tally_loader;

/* The batches of live and of superseded rows, which a thread uses for turn after turn. */
typedef struct tally_batches {
    tally_row_batch of[2];
} tally_batches;

void tally_batches_free(tally_batches *batches);

typedef struct tally_turn {
    unsigned news;  /* TALLY_NEW_ bits. */
    bool is_afresh; /* The run was begun anew, and the old one is gone. */
    bool reached_end;
} tally_turn;

/* False if memory is short; there is then nothing to free. */
bool tally_loader_init(tally_loader *loader, tally_loader_shared *shared, const char *path);
void tally_loader_free(tally_loader *loader);

/* Reads for about `seconds`, or to the end. A failure is also kept with the rows before it, and the
 * next turn then starts afresh. */
tally_status tally_loader_read(tally_loader *loader, tally_batches *batches, double seconds,
                               tally_turn *turn, tally_error *error);
/* Forgets all that it has read. */
void tally_loader_empty(tally_loader *loader);

/* Opens another reader of the run. */
tally_status tally_loader_open(const tally_loader *loader, tally_reader **reader,
                               tally_error *error);

/* Gives the attachment at `place` among those of its name to `take`, with its content.
 * TALLY_UNSUPPORTED if there is none. */
tally_status tally_loader_fetch(tally_loader *loader, const char *name, size_t place,
                                void (*take)(void *context, const tally_listed_attachment *fetched),
                                void *context, tally_error *error);

/* Declares `run`, and keeps it from changing until the block is left. */
#define TALLY_LOOK_AT(loader, run)                                                                 \
    TALLY_SCOPED(tally_look_away)                                                                  \
    pthread_rwlock_t *looking_ __attribute__((unused)) =                                           \
        (pthread_rwlock_rdlock(&(loader)->lock), &(loader)->lock);                                 \
    const tally_loaded_run *const run = (loader)->loaded
static inline void tally_look_away(pthread_rwlock_t **lock) { pthread_rwlock_unlock(*lock); }

#endif
