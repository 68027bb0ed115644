/* A delivery: giving one sink the rows after its position. It belongs to the sink's thread. */
#ifndef TALLY_SINKS_DELIVERY_H
#define TALLY_SINKS_DELIVERY_H

#include "base/clock.h"
#include "sinks/follower.h"
#include "sinks/part_logs.h"
#include "sinks/queue.h"

typedef struct tally_delivery {
    tally_sink_context context; /* First, so that the sink's requests find the rest. */
    tally_sink sink;
    tally_followed run;
    tally_queue *queue; /* In place of the reader, for a run with no folder. */

    /* Shared with the run's thread. */
    atomic_bool abandoned;
    _Atomic double progress_time;
    _Atomic int64_t rows;

    /* What the sink has asked for. */
    double retry_after;
    bool given_up;
    bool save_soon;
    bool start_over;

    int failures;        /* Since the last delivery that went through. Counted by the follower. */
    double save_seconds; /* How long the last `save` took. */

    tally_followed_log main; /* For a sink that is not durable, the log of this process. */
    tally_part_logs parts;
    tally_followed_log *log; /* The one that is being read. */
    uint64_t log_inode;      /* When the main log's reader opened. */
    atomic_bool displaced;   /* The folder is another run's by now. */
    tally_entry entry;
    bool entry_waits; /* The entry is a row that the sink has not taken yet. */
    bool entry_was_offered;
    tally_attachments fetched; /* Those of the entry that the sink takes. */
    unsigned refused_kinds;    /* The user has been told that the sink cannot take these. */
    bool started;
    bool unsaved;       /* The sink has been given something since `save`. */
    bool has_part_rows; /* Those of a part are among that. */
    bool config_due;    /* The config may differ from the one with `config_checksum`. */
    uint32_t config_checksum;
    bool warned_of_damage;
    int64_t announced_cut; /* The newest that the writer had told of when the reader opened. */
    int64_t furthest;      /* The highest sequence number of the main log that it has ever taken. */

    bool loaded; /* `saved` has been read from the folder. */
    tally_saved_position saved;
    bool disowned;   /* The sink has started over since that was saved. */
    bool is_waiting; /* The last delivery did not fail, but found the sink in another's hands. */

    /* Where a part stands in for the main run. */
    _Atomic(tally_lock *) sink_lock; /* NULL while it does not. */
    tally_outcome main_outcome;
    double main_end_time;
    uint64_t bytes_given; /* Of its log, by another process. */
} tally_delivery;

static inline void tally_delivery_mark_progress(tally_delivery *delivery) {
    atomic_store_explicit(&delivery->progress_time, tally_steady_time(), memory_order_relaxed);
}

static inline tally_position_key tally_delivery_key(const tally_delivery *delivery) {
    return (tally_position_key){delivery->run.dir, delivery->run.run_id, delivery->sink.name};
}

static inline tally_status tally_delivery_check_wanted(const tally_delivery *delivery,
                                                       tally_error *error) {
    return atomic_load(&delivery->abandoned)
               ? tally_fail(error, TALLY_CLOSED, "the run has stopped waiting for it")
               : TALLY_OK;
}

/* Gives the sink the rows written so far, saves, and with an `outcome` finishes it. After a failure
 * it may be called again. */
tally_status tally_deliver(tally_delivery *delivery, const tally_outcome *outcome,
                           tally_error *error);

#endif
