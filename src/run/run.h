/* The run's state, and what the files of this folder share. */
#ifndef TALLY_RUN_RUN_H
#define TALLY_RUN_RUN_H

#include <unistd.h>

#include "exchange/merge.h"
#include "run/derivations.h"
#include "runlog/writer.h"
#include "sinks/sinks.h"

struct tally_run {
    tally_table table;
    tally_outbox outbox;
    tally_gather gather;
    tally_merge merge;
    tally_derivations derivations;

    tally_writer *writer; /* NULL without a folder, on the other ranks, and once closed. */
    tally_sinks *sinks;   /* NULL on the other ranks, and once closed. */
    tally_warnings *warnings;
    tally_run_options options; /* Its pointers, but for the hooks, are dead after opening. */
    pid_t process;
    bool failed;

    /* The same on all ranks. Every row that is formed takes a sequence number, empty or not. */
    char run_id[TALLY_RUN_ID_SIZE];
    tally_counters counters;
    int64_t sequence;
    bool told_step_dissent;
    tally_error nonfinite; /* To be returned by the collective call, unless its status is OK. */

    int64_t next_step;   /* `counters.step`, with this rank's unexchanged commits. */
    bool told_held;      /* That very many of those wait. */
    tally_spans started; /* When the rates' windows opened, on the steady clock. */

    tally_buffer snapshots;     /* Of all ranks, each sized. Empty if all of them are. */
    int64_t snapshots_sequence; /* They hold while this is `sequence`. */
    tally_buffer scratch;
    tally_buffer state;
    struct tally_gpu_gauge *gpu_gauge; /* NULL until GPU memory is first read. */
};

static inline tally_series_set *tally_run_series(tally_run *run) {
    return &run->merge.catalog.series;
}

static inline bool tally_run_is_forked(const tally_run *run) { return getpid() != run->process; }

static inline int64_t tally_step_after(int64_t step) { return step < INT64_MAX ? step + 1 : step; }

static inline void tally_put_counters(tally_buffer *out, const tally_counters *counters) {
    tally_put_signed(out, counters->step);
    tally_put_signed(out, counters->epoch);
    tally_put_signed(out, counters->last_step);
}

static inline tally_counters tally_get_counters(tally_cursor *in) {
    tally_counters counters;
    counters.step = tally_get_signed(in);
    counters.epoch = tally_get_signed(in);
    counters.last_step = tally_get_signed(in);
    return counters;
}

/* A sequence number, with room above it for any run. */
static inline int64_t tally_get_place(tally_cursor *in) {
    int64_t place = tally_get_signed(in);
    if (place >= 0 && place < INT64_MAX / 2)
        return place;
    tally_cursor_fail(in);
    return 0;
}

/* ---- record.c ---- */

void tally_run_before_wait(const tally_run *run);
void tally_run_after_wait(const tally_run *run);
void tally_run_deliver_warnings(tally_run *run);
void tally_run_add_event_about(tally_run *run, const char *name, int rank, const char *kind,
                               int64_t step, const char *format, ...) TALLY_PRINTF(6);
#define tally_run_add_event(run, ...)                                                              \
    tally_run_add_event_about(run, NULL, TALLY_NO_RANK, __VA_ARGS__)
/* Hands what was added to the run log. */
void tally_run_append(tally_run *run);

/* ---- rows.c ---- */

/* Forms the rows of the exchange whose merge has begun. */
tally_status tally_run_form_rows(tally_run *run, bool ends_epoch, tally_error *error);

/* ---- exchange.c ---- */

/* Exchanges until `call` completes, or a non-finite value is to be raised. `step` is that of an
 * end_epoch, and `arguments` those of a call that all ranks must make at once. Each may be NULL. */
tally_status tally_run_exchange(tally_run *run, tally_call call, const int64_t *step,
                                const tally_buffer *arguments, tally_error *error);
/* Gathers `scratch` from all ranks as their frames' tails, outside an exchange of metrics. */
tally_status tally_run_gather_scratch(tally_run *run, tally_call call, tally_error *error);

/* ---- calls.c ---- */

/* TALLY_CLOSED unless the run is open and this process's. */
tally_status tally_run_check_open(const tally_run *run, const char *call, tally_error *error);
/* Ends a collective call: fails the run if `status` is fatal, and hands over the warnings. */
tally_status tally_run_conclude(tally_run *run, tally_status status, const tally_error *cause,
                                tally_error *error);

/* ---- define.c ---- */

/* Whether the name may be logged with these settled options, `prog_bar` aside. */
tally_status tally_run_check_metric(tally_run *run, const char *name,
                                    const tally_metric_options *options, tally_error *error);

/* ---- gpu_memory.c ---- */

void tally_run_free_gpu_gauge(tally_run *run);

/* ---- totals.c ---- */

/* The writer's part, and every rank's, in continuing totals from their last live points. */
void tally_run_put_logged_totals(tally_run *run, tally_buffer *out);
tally_status tally_run_take_logged_totals(tally_run *run, tally_cursor *in, tally_error *error);

/* ---- unexchanged.c ---- */

/* Adds this rank's unexchanged values to the run log as events. */
void tally_run_keep_unexchanged(tally_run *run);

#endif
