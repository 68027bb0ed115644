/* What a run promises to a custom sink, and to its job when that sink is slow or broken. */
#include "support/testing.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "steptally/sink.h"
#include "steptally/steptally.h"

enum { MOST_ROWS = 4096 };

/* A sink that records the steps that it gets. If durable, its note is how many it has saved. */
typedef struct recorder {
    tally_sink table;
    tally_sink_context *context;

    int fail_every; /* Each such call of write_row fails. */
    int save_every;
    bool save_fails, gives_up, starts_over;
    double retry_after;
    atomic_bool hangs, is_hanging, released;

    int64_t steps[MOST_ROWS];
    int count, calls, supersessions, configs, finishes;
    size_t settings;
    double call_times[2];
    bool signals_blocked, saw_abandonment;
    tally_outcome outcome;
    char note[32], first_note[32];
} recorder;

static tally_status fail_with(tally_error *error, const char *message) {
    snprintf(error->message, sizeof error->message, "%s", message);
    return error->status = TALLY_IO;
}

static tally_status open_recorder(void *self, tally_sink_context *context, tally_error *error) {
    (void)error;
    ((recorder *)self)->context = context;
    return TALLY_OK;
}

static tally_status start(void *self, const char *note, tally_error *error) {
    (void)error;
    recorder *sink = self;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    sink->signals_blocked = sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGPIPE);
    if (sink->table.durable)
        sink->count = note ? (int)strtol(note, NULL, 10) : 0;
    if (note && !*sink->first_note)
        snprintf(sink->first_note, sizeof sink->first_note, "%s", note);
    return TALLY_OK;
}

static tally_status write_config(void *self, const tally_setting *settings, size_t count,
                                 tally_error *error) {
    (void)settings;
    (void)error;
    ((recorder *)self)->configs++;
    ((recorder *)self)->settings = count;
    return TALLY_OK;
}

static tally_status write_row(void *self, const tally_row *row, tally_error *error) {
    recorder *sink = self;
    while (sink->hangs) {
        sink->is_hanging = true;
        usleep(1000);
    }
    sink->saw_abandonment |= tally_sink_is_abandoned(sink->context);
    sink->call_times[0] = sink->call_times[1];
    sink->call_times[1] = tally_steady_time();
    sink->calls++;
    if (sink->fail_every && sink->calls % sink->fail_every == 0) {
        if (sink->gives_up)
            tally_sink_give_up(sink->context);
        tally_sink_retry_after(sink->context, sink->retry_after);
        return fail_with(error, "the wire is cut");
    }
    if (strcmp(row->points[0].name, "twice") != 0 || row->points[0].value.as_int != 2 * row->step)
        abort();
    sink->steps[sink->count++ % MOST_ROWS] = row->step;
    if (sink->save_every && sink->count % sink->save_every == 0)
        tally_sink_save_soon(sink->context);
    return TALLY_OK;
}

static tally_status supersede(void *self, tally_error *error) {
    (void)error;
    recorder *sink = self;
    sink->supersessions++;
    if (sink->starts_over)
        tally_sink_start_over(sink->context);
    return TALLY_OK;
}

static tally_status save(void *self, const char **note, tally_error *error) {
    recorder *sink = self;
    if (sink->save_fails)
        return tally_sink_keep_note(sink->context, "0 sending", error) == TALLY_OK
                   ? fail_with(error, "the server is down")
                   : error->status;
    snprintf(sink->note, sizeof sink->note, "%d", sink->count);
    *note = sink->note;
    return TALLY_OK;
}

static tally_status finish(void *self, tally_outcome outcome, tally_error *error) {
    (void)error;
    ((recorder *)self)->finishes++;
    ((recorder *)self)->outcome = outcome;
    return TALLY_OK;
}

static void release(void *self) { ((recorder *)self)->released = true; }

static void init_recorder(recorder *sink, const char *name, bool durable) {
    *sink =
        (recorder){.table = {sizeof(tally_sink), name, sink, durable, false, 0, open_recorder,
                             start, write_config, write_row, supersede, save, finish, release, 0}};
}

static void assert_steps(const recorder *sink, int index, int64_t first, int64_t end) {
    for (int64_t step = first; step < end; step++)
        assert_int_equal(sink->steps[index++], step);
}

static void assert_got(const recorder *sink, int64_t first, int64_t end) {
    assert_int_equal(sink->count, end - first);
    assert_steps(sink, 0, first, end);
}

/* ---- A job ---- */

static struct {
    int count;
    char last[2048];
} warnings;

static void keep_warning(void *context, const char *message) {
    (void)context;
    if (strstr(message, "the sink")) {
        warnings.count++;
        snprintf(warnings.last, sizeof warnings.last, "%s", message);
    }
}

static tally_error error;

static tally_status try_open(const char *dir, recorder *first, recorder *second, tally_run **run) {
    const tally_sink *tables[] = {first ? &first->table : NULL, second ? &second->table : NULL};
    tally_run_options options = tally_run_defaults();
    options.dir = dir;
    options.custom_sinks = tables;
    options.custom_sink_count = (first != NULL) + (second != NULL);
    options.on_warning = keep_warning;
    warnings.count = 0;
    return tally_run_open(&options, run, &error);
}

static tally_run *open_run(const char *dir, recorder *first, recorder *second) {
    tally_run *run = NULL;
    assert_ok(try_open(dir, first, second, &run));
    return run;
}

static void train(tally_run *run, int steps) {
    tally_metric_options options = tally_metric_defaults();
    options.reduce = TALLY_SUM;
    tally_metric *metric;
    assert_ok(tally_define(run, "twice", &options, &metric, &error));
    while (steps--) {
        assert_ok(tally_log(metric, tally_int(2 * tally_run_step(run)), tally_int(1), &error));
        assert_ok(tally_commit(run, NULL, &error));
    }
}

static void close_run(tally_run *run) {
    assert_ok(tally_close(run, &error));
    tally_run_free(run);
}

static void job(const char *dir, recorder *sink, int steps) {
    tally_run *run = open_run(dir, sink, NULL);
    train(run, steps);
    close_run(run);
}

static void keep_state(void *context, const tally_sink_state *state) {
    *(tally_sink_state *)context = *state;
}

static tally_sink_state state_of_sink(const char *dir) {
    tally_sink_state state = {0};
    assert_ok(tally_list_sinks(dir, keep_state, &state, &error));
    assert_int_equal(state.size, sizeof state);
    return state;
}

static tally_status sync_sink(const char *dir, recorder *sink) {
    const tally_sink *table = &sink->table;
    tally_sync_options options = {sizeof options, .custom_sinks = &table, .custom_sink_count = 1,
                                  .on_warning = keep_warning};
    return tally_sync(dir, &options, &error);
}

static recorder sink, other;

/* ---- Tests ---- */

static void a_sink_gets_this_process_s_rows_once_despite_failures(void **state) {
    job(*state, NULL, 5);
    const char *dirs[] = {*state, NULL};
    for (int index = 0; index < 2; index++) {
        init_recorder(&sink, "flaky", false);
        sink.fail_every = 400;
        job(dirs[index], &sink, 2000);
        assert_got(&sink, dirs[index] ? 5 : 0, dirs[index] ? 2005 : 2000);
        assert_int_equal(warnings.count, 1);
        assert_contains(warnings.last,
                        "\"flaky\" failed, and will be tried again: the wire is cut");
        assert_true(sink.signals_blocked && sink.released);
        assert_int_equal(sink.finishes, 1);
    }
}

static void a_durable_sink_continues_from_its_note(void **state) {
    job(*state, NULL, 100);
    init_recorder(&sink, "flaky", true);
    sink.fail_every = 130;
    sink.save_every = 50;
    job(*state, &sink, 100);
    job(*state, &sink, 100);
    assert_got(&sink, 0, 300);
    assert_in_range(sink.calls, 301, 400);
}

static void a_sink_that_is_down_is_left_behind_and_synced_later(void **state) {
    init_recorder(&sink, "server", true);
    sink.table.patience = 0.3;
    sink.save_fails = true;
    tally_run *run = open_run(*state, &sink, NULL);
    train(run, 10);
    tally_abandon(run, TALLY_FAILED, NULL);
    tally_run_free(run);
    while (!sink.released)
        usleep(1000);
    assert_contains(warnings.last, "steptally sync");
    assert_int_equal(sink.finishes, 0);

    init_recorder(&other, "server", true);
    other.save_fails = true;
    other.table.local = true;
    assert_int_equal(sync_sink(*state, &other), TALLY_IO);
    assert_contains(warnings.last, "the server is down");
    assert_int_equal(state_of_sink(*state).rows_behind, 10);
    tally_sync_options known_sinks = {sizeof known_sinks, .on_warning = keep_warning};
    assert_int_equal(tally_sync(*state, &known_sinks, &error), TALLY_IO);
    assert_contains(warnings.last, "only the program that gave it");

    init_recorder(&sink, "server", true);
    assert_ok(sync_sink(*state, &sink));
    assert_string_equal(sink.first_note, "0 sending");
    assert_got(&sink, 0, 10);
    assert_int_equal(sink.outcome, TALLY_FAILED);
    assert_int_equal(state_of_sink(*state).rows_behind, 0);
    assert_true(state_of_sink(*state).finished);
    assert_ok(tally_sync(*state, NULL, &error));
}

static void a_sink_that_hangs_delays_only_itself_and_outlives_the_run(void **state) {
    init_recorder(&sink, "hung", true);
    init_recorder(&other, "sound", false);
    sink.table.local = true;
    sink.hangs = true;
    sink.table.patience = 0.1;
    tally_run *run = open_run(*state, &sink, &other);
    train(run, 10);
    while (!sink.is_hanging)
        usleep(1000);
    for (int flush = 0; flush < 3; flush++)
        assert_ok(tally_flush(run, &error));
    assert_int_equal(warnings.count, 1);
    train(run, 10);
    close_run(run);
    assert_contains(warnings.last, "\"hung\" is left behind");
    assert_got(&other, 0, 20);
    assert_false(sink.released);

    sink.hangs = false;
    while (!sink.released)
        usleep(1000);
    assert_true(sink.saw_abandonment);
    assert_int_equal(sink.calls, 1);
    assert_int_equal(state_of_sink(*state).rows_behind, 20);
}

static void a_sink_that_gives_up_is_one_warning_and_no_wait(void **state) {
    init_recorder(&sink, "locked out", true);
    sink.table.patience = 3600;
    sink.fail_every = 1;
    sink.gives_up = true;
    job(*state, &sink, 3);
    assert_int_equal(sink.calls, 1);
    assert_int_equal(warnings.count, 1);
    assert_contains(warnings.last, "has stopped: the wire is cut");
}

static void a_delay_that_a_sink_asks_for_is_kept_at_close(void **state) {
    init_recorder(&sink, "throttled", false);
    sink.fail_every = 2;
    sink.retry_after = 0.4;
    job(*state, &sink, 2);
    assert_got(&sink, 0, 2);
    assert_true(sink.call_times[1] - sink.call_times[0] >= 0.39);
}

static void each_kind_of_sink_takes_a_rewind_in_its_own_way(void **state) {
    static recorder keeper;
    init_recorder(&keeper, "keeps", true);
    job(*state, &keeper, 5);
    init_recorder(&sink, "starts over", true);
    init_recorder(&other, "object", false);
    sink.table.local = sink.starts_over = true;
    tally_run *run = open_run(*state, &sink, &other);
    train(run, 5);
    assert_ok(tally_flush(run, &error));
    assert_ok(tally_rewind(run, 3, NULL, &error));
    train(run, 4);
    close_run(run);
    assert_got(&sink, 0, 7);
    assert_int_equal(other.count, 9);
    assert_steps(&other, 0, 5, 10);
    assert_steps(&other, 5, 3, 7);

    assert_ok(sync_sink(*state, &keeper));
    assert_int_equal(keeper.supersessions, 1);
    assert_int_equal(keeper.count, 9);
    assert_steps(&keeper, 5, 3, 7);
}

static void a_sink_gets_the_whole_config_and_no_repeat_of_it(void **state) {
    const char *dirs[] = {*state, NULL};
    const tally_setting settings[] = {{"a", TALLY_SETTING_TEXT, tally_int(0), "x"},
                                      {"b", TALLY_SETTING_NUMBER, tally_int(2), NULL}};
    for (int index = 0; index < 2; index++) {
        init_recorder(&sink, "object", false);
        tally_run *run = open_run(dirs[index], &sink, NULL);
        for (int round = 0; round < 6; round++) {
            assert_ok(tally_update_config(run, &settings[round % 2], 1, &error));
            train(run, 1);
        }
        close_run(run);
        assert_int_equal(sink.settings, 2);
        assert_in_range(sink.configs, 1, 2);
    }
}

static void sinks_that_can_never_work_are_refused_and_released(void **state) {
    tally_run *run;
    init_recorder(&sink, "same", true);
    init_recorder(&other, "same", true);
    assert_int_equal(try_open(*state, &sink, &other, &run), TALLY_INVALID);
    assert_contains(error.message, "given twice");
    assert_true(sink.released && other.released);
    assert_int_equal(try_open(NULL, &sink, NULL, &run), TALLY_INVALID);
    assert_contains(error.message, "give the run a folder");
    sink.table.write_row = NULL;
    assert_int_equal(try_open(*state, &sink, NULL, &run), TALLY_INVALID);
    assert_contains(error.message, "write_row");
}

static void a_live_run_cannot_be_synced(void **state) {
    tally_run *run = open_run(*state, NULL, NULL);
    init_recorder(&sink, "late", true);
    assert_int_equal(sync_sink(*state, &sink), TALLY_BUSY);
    assert_true(sink.released);
    close_run(run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_sink_gets_this_process_s_rows_once_despite_failures),
        scratch_test(a_durable_sink_continues_from_its_note),
        scratch_test(a_sink_that_is_down_is_left_behind_and_synced_later),
        scratch_test(a_sink_that_hangs_delays_only_itself_and_outlives_the_run),
        scratch_test(a_sink_that_gives_up_is_one_warning_and_no_wait),
        scratch_test(a_delay_that_a_sink_asks_for_is_kept_at_close),
        scratch_test(each_kind_of_sink_takes_a_rewind_in_its_own_way),
        scratch_test(a_sink_gets_the_whole_config_and_no_repeat_of_it),
        scratch_test(sinks_that_can_never_work_are_refused_and_released),
        scratch_test(a_live_run_cannot_be_synced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
