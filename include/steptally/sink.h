/* For those who deliver a run's rows somewhere new.
 *
 * Each sink has a thread of its own, which follows the run log and makes all calls but `open` and
 * `release`. A call may be slow. When one fails, the run warns once, waits, calls `start` with the
 * last saved note, and gives the rows since that note again. Only `write_row` is required. */
#ifndef STEPTALLY_SINK_H
#define STEPTALLY_SINK_H

#include "steptally/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a sink is told about its run. It lives until `release`. */
typedef struct tally_sink_context {
    size_t size;
    const char *dir; /* NULL for a run with no folder. */
    const char *run_id;
    double start_time; /* When the run was first opened. */
} tally_sink_context;

typedef struct tally_sink {
    size_t size;
    const char *name; /* For messages, and the key of its saved position. Holds no secret. */
    void *self;       /* Passed to the functions below. */

    /* true: its position is saved in the run's folder, and it gets the whole history, over as many
     * processes as that takes. false: it gets this process's rows, each once. */
    bool durable;
    bool local; /* It writes to files, so tally_flush waits for it. */

    /* On the caller's thread, as the run opens; a failure fails the opening. It must be quick. */
    tally_status (*open)(void *self, const tally_sink_context *context, tally_error *error);
    /* Get ready to continue from `note`, as `save` gave it; NULL means from the beginning. */
    tally_status (*start)(void *self, const char *note, tally_error *error);
    /* The whole config, before the first row and after each change. */
    tally_status (*write_config)(void *self, const tally_setting *settings, size_t count,
                                 tally_error *error);
    tally_status (*write_row)(void *self, const tally_row *row, tally_error *error);
    /* Deliver all that was written. `*note` may be set to text that the sink owns, which is saved
     * with the position. */
    tally_status (*save)(void *self, const char **note, tally_error *error);
    /* The sink has caught up with a run that has ended. */
    tally_status (*finish)(void *self, tally_outcome outcome, tally_error *error);
    void (*release)(void *self);
} tally_sink;

#ifdef __cplusplus
}
#endif

#endif
