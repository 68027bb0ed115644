/* A run: a reducer, a recorder, and the counters that give their rows a step and an epoch. */
#ifndef TALLY_RUN_RUN_H
#define TALLY_RUN_RUN_H

#include "base/forks.h"
#include "exchange/reducer.h"
#include "run/recorder.h"
#include "run/state.h"

struct tally_run {
    tally_job_reducer reducer;
    tally_scope scope;
    tally_recorder recorder; /* Open on the writer rank alone. */
    tally_state_head at;     /* The same on all ranks. */
    int64_t next_step;       /* `at.counters.step`, with this rank's unexchanged commits. */

    int64_t sync_every;
    bool (*keep_waiting)(void *context);
    unsigned fork_depth;
    bool is_reopened; /* By the program that had it before, which needs no warning of that. */
    bool failed;
    bool has_committed;
    bool told_other_step; /* That the ranks gave a row different steps. */
    bool told_held;       /* That very many commits wait. */

    tally_buffer message;    /* To the other ranks. */
    tally_buffer state;      /* What tally_save_state gave. */
    tally_buffer last_state; /* From just before an ending wrote the open windows, if one has. */
    struct tally_gpu_gauge *gpu_gauge; /* NULL until GPU memory is first read. */
};

static inline bool tally_run_is_forked(const tally_run *run) {
    return tally_fork_depth() != run->fork_depth;
}

static inline int64_t tally_step_after(int64_t step) { return step < INT64_MAX ? step + 1 : step; }

/* ---- open.c ---- */

tally_status tally_run_start(const tally_run_options *options, bool is_reopened, tally_run **run,
                             tally_error *error);

/* ---- rows.c ---- */

/* Exchanges until `call` completes, or a non-finite value is to be raised. `step` is that of an
 * end_epoch, and `message` that of a call that all ranks must make at once. Each may be NULL. */
tally_status tally_run_exchange(tally_run *run, tally_call call, const int64_t *step,
                                const tally_buffer *message, tally_error *error);

/* ---- close.c ---- */

/* TALLY_CLOSED unless the run is open and this process's. */
tally_status tally_run_check_open(const tally_run *run, const char *call, tally_error *error);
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
