/* A run: a reducer, a recorder, and the counters that give their rows a step and an epoch. */
#ifndef TALLY_RUN_RUN_H
#define TALLY_RUN_RUN_H

#include "base/clock.h"
#include "base/forks.h"
#include "exchange/reducer.h"
#include "run/recorder.h"
#include "run/state.h"

/* The commits of a run with a lag that are no rows yet. All zeros has none. */
typedef struct tally_backlog {
    tally_batch open;          /* It takes commits, until there are `sync_every` of them. */
    tally_batch *first, *last; /* The closed ones, in order. */
    tally_batch *awaited;      /* The first of those that has not arrived, or NULL. */
    tally_batch *spare;        /* A list of those that are done with, for their memory. */
    bool is_in_flight;         /* The exchange of `awaited` has started, */
    tally_request request;     /* with this request. */
    tally_error failure;       /* Of that exchange, unless its status is OK. */
    int64_t commit_count;      /* In all of the batches. */
    int64_t commits_made;      /* Since the run was opened. */
} tally_backlog;

/* The exchanges of commits have places, and a rank waits in a higher one for those in a lower. */
enum {
    TALLY_PLACE_MEETING = 1, /* Where the ranks of a run with a lag meet before they raise. */
    TALLY_PLACE_ASIDE = 2
};

/* The row aside that is being filled, and what those before it have left to do. */
typedef struct tally_aside {
    tally_row row; /* Its step, epoch, time and count. */
    bool has_given_time;
    tally_point *points;
    size_t point_capacity;
    uint32_t *places; /* By series: where it was last put in `points`. */
    size_t place_count, place_capacity;
    bool owes_counters;
} tally_aside;

/* The commits since the run was opened, or went back on purpose. */
typedef struct tally_step_watch {
    bool has_step;
    bool counts;      /* One has left its step to the run, or an earlier opening may have. */
    int64_t from, to; /* The move of the last that was given a step. */
} tally_step_watch;

struct tally_run {
    tally_job_reducer reducer;
    tally_scope scope;
    tally_recorder recorder;    /* Open on the writer rank alone. */
    tally_state_head at;        /* The same on all ranks. */
    char id[TALLY_RUN_ID_SIZE]; /* In a part, `at` has another. */
    int64_t next_step;          /* `at.counters.step`, with this rank's unexchanged commits. */
    char *dir;
    tally_config config;

    int64_t sync_every, lag;
    tally_backlog backlog;
    tally_aside aside;
    tally_step_watch watch;
    bool (*keep_waiting)(void *context);
    unsigned fork_depth;
    bool is_reopened; /* By the program that had it before, which needs no warning of that. */
    bool failed;
    bool has_committed;
    bool told_other_step; /* That the ranks gave a row different steps. */
    bool told_step_back;  /* That a commit took the steps back. */
    bool told_held;       /* That very many commits wait. */

    tally_buffer message;    /* To the other ranks. */
    tally_buffer state;      /* What tally_save_state gave. */
    tally_buffer last_state; /* From just before an ending wrote the open windows, if one has. */
    bool last_state_lacks;   /* What other ranks had logged. */
    struct tally_gpu_gauge *gpu_gauge; /* NULL until GPU memory is first read. */
    struct tally_monitor *monitor;     /* Likewise for the system. */
};

static inline bool tally_run_is_forked(const tally_run *run) {
    return tally_fork_depth() != run->fork_depth;
}

static inline int64_t tally_step_after(int64_t step) { return step < INT64_MAX ? step + 1 : step; }

/* This rank's commits that are no rows yet. */
static inline int64_t tally_run_unexchanged(const tally_run *run) {
    return run->scope.outbox.commit_count + run->backlog.commit_count;
}

/* When a commit was made, for a caller that holds it back. */
typedef struct tally_moment {
    double wall_time, steady_time;
    size_t derivation_count;
} tally_moment;

static inline tally_moment tally_run_now(const tally_run *run, double wall_time) {
    return (tally_moment){wall_time, run->lag ? tally_steady_time() : 0,
                          run->scope.derivations.count};
}

/* ---- calls.c ---- */

/* tally_commit in two halves, for a caller that holds commits back until their values are off a
 * device. The first never communicates; without a lag, it takes only a commit that would not. */
tally_status tally_run_add_commit(tally_run *run, const int64_t *step, const tally_moment *moment,
                                  tally_error *error);
/* With a lag: collective. The caller still has `held_back` commits, none of which is due. If so, a
 * non-finite value stays in the reducer, and the caller is to add them and call again. */
tally_status tally_run_keep_pace(tally_run *run, int64_t held_back, tally_error *error);

/* tally_update_config, for such a caller: `step` is that of its next commit. */
tally_status tally_run_update_config(tally_run *run, const tally_setting *settings, size_t count,
                                     int64_t step, tally_error *error);

/* ---- open.c ---- */

tally_status tally_run_start(const tally_run_options *options, bool is_reopened, tally_run **run,
                             tally_error *error);

/* ---- rounds.c ---- */

/* Exchanges until `call` completes, or a non-finite value is to be raised. `step` is that of an
 * end_epoch, and `message` that of a call that all ranks must make at once. Each may be NULL. */
tally_status tally_run_exchange(tally_run *run, tally_call call, const int64_t *step,
                                const tally_buffer *message, tally_error *error);

/* Likewise for the commits so far, at TALLY_PLACE_ASIDE. */
tally_status tally_run_exchange_aside(tally_run *run, tally_error *error);

/* ---- rows.c ---- */

/* A tally_row_taker, whose context is the run. */
void tally_run_take_row(void *context, tally_scope *scope, tally_period period,
                        const tally_section *section);

/* ---- aside.c ---- */

/* Like tally_commit_aside, but the row passes the reducer by, so the windows stay open. Of `given`
 * it takes the step, the epoch, the wall time, and the points' names and values. `attachments` are
 * as tally_pack_attachment wrote them. Only for a run of one rank. */
tally_status tally_run_add_aside(tally_run *run, const tally_row *given, tally_cursor attachments,
                                 tally_error *error);

/* Likewise for one point, which waits in memory, and shares a row with its neighbours of the same
 * step and time. A NULL `wall_time` is now, to within a hundredth of a second. */
tally_status tally_run_hold_aside(tally_run *run, tally_string name, tally_value value,
                                  int64_t step, const double *wall_time, tally_error *error);
/* Appends all rows aside so far. Every exchange does so too. */
void tally_run_append_aside(tally_run *run);

/* ---- lag.c ---- */

void tally_backlog_free(tally_backlog *backlog);

/* Ends the open batch, which then waits for its exchange. */
tally_status tally_run_close_batch(tally_run *run, const tally_moment *moment, tally_error *error);
/* Collective. Writes the rows that are due, and sends ahead what can go without waiting. */
tally_status tally_run_write_due(tally_run *run, int64_t held_back, tally_error *error);
/* Collective. Writes the closed batches' rows, and moves the open one into the outbox. */
tally_status tally_run_catch_up(tally_run *run, tally_error *error);

/* Collective. For a commit that is about to raise a non-finite value: writes the closed batches'
 * rows, and tells the ranks that wait in another call to raise it too. */
tally_status tally_run_meet(tally_run *run, tally_error *error);
/* Whether such a rank may, after the latest exchange. Until then the others need its answers. */
bool tally_run_may_raise(const tally_run *run);

/* Writes the rows that have arrived early, without communicating. */
void tally_run_write_arrived(tally_run *run);

/* ---- inspect.c ---- */

/* TALLY_CLOSED unless the run is open and this process's. */
tally_status tally_run_check_open(const tally_run *run, const char *call, tally_error *error);

/* ---- close.c ---- */

/* Ends a collective call: fails the run if `status` is fatal, and hands over the warnings. */
tally_status tally_run_conclude(tally_run *run, tally_status status, const tally_error *cause,
                                tally_error *error);
/* Closes the reducer and the recorder. */
void tally_run_shut_down(tally_run *run, tally_outcome outcome);

/* ---- totals.c ---- */

/* The writer's part, and every rank's, in continuing totals from their last live points. */
void tally_run_put_logged_totals(tally_run *run, tally_buffer *out);
tally_status tally_run_take_logged_totals(tally_run *run, tally_cursor *in, tally_error *error);

/* ---- unexchanged.c ---- */

/* Adds this rank's unexchanged values to the run log as events, and warns of lost commits. */
void tally_run_keep_unexchanged(tally_run *run, tally_outcome outcome);

#endif
