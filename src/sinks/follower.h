/* A follower: one sink, and the thread that feeds it. This is what the run's thread sees of it.
 *
 * A sink that fails is tried again after 50 ms, and then after twice as long each time, up to 30 s.
 * A flush tries a failing file once, and closing three times; closing goes on trying any other sink
 * for its patience. One that is still behind then gives a last warning.
 *
 * If the run's folder is removed or renamed and another run is started in its place, the sink stops
 * with a warning, and leaves the new run alone. */
#ifndef TALLY_SINKS_FOLLOWER_H
#define TALLY_SINKS_FOLLOWER_H

#include "base/warnings.h"
#include "runlog/feed.h"
#include "steptally/sink.h"

typedef struct tally_follower tally_follower;

/* The run that is followed. A follower copies or retains all of it. */
typedef struct tally_followed {
    const char *dir; /* NULL: rows and settings are offered in memory. */
    const char *run_id;
    double start_time;
    bool live;
    const char *part; /* The one that this process writes, or NULL. */
    double part_start_time;
    tally_feed *feed;        /* NULL unless this process writes a log. */
    uint64_t opening_offset; /* Where this process's rows start in it. */
    tally_warnings *warnings;
} tally_followed;

static inline void tally_release_sink(const tally_sink *sink) {
    if (sink->release)
        sink->release(sink->self);
}

/* Takes over the sink, also on failure, and opens it. */
tally_status tally_follower_new(const tally_sink *sink, const tally_followed *run,
                                tally_follower **made, tally_error *error);
tally_status tally_follower_start(tally_follower *follower, tally_error *error);

const char *tally_follower_name(const tally_follower *follower);
/* How many rows the sink has been given. */
int64_t tally_follower_rows(const tally_follower *follower);

void tally_follower_offer_row(tally_follower *follower, const tally_row *row);
void tally_follower_offer_config(tally_follower *follower, const tally_setting *settings,
                                 size_t count);

/* Each asks and returns at once, so that all of a run's sinks work side by side. Only a local sink
 * is asked to flush. */
void tally_follower_ask_flush(tally_follower *follower);
void tally_follower_ask_finish(tally_follower *follower, tally_outcome outcome, double end_time);

/* Waits for what was asked, or until the sink has used up its patience, which gives a warning.
 * False if `deadline`, a tally_steady_time or INFINITY, came first. */
bool tally_follower_wait(tally_follower *follower, double deadline);

/* Whether the sink has all rows, and was finished. */
bool tally_follower_is_finished(tally_follower *follower);

/* A thread that hangs in a call is left behind, and frees what remains if that ever returns. */
void tally_follower_free(tally_follower *follower);

#endif
