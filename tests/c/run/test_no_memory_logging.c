/* Each allocation fails in turn, in a job that uses all of steptally.h and collective.h. */
#include <inttypes.h>
#include <math.h>

#include "faults/memory.h"
#include "run/media.h"
#include "run/run.h"
#include "steptally/collective.h"
#include "support/logging.h"
#include "support/ranks.h"
#include "support/testing.h"

typedef struct job {
    int world_size;
    int64_t sync_every;
    bool has_folder;
    int64_t lag;
} job;

typedef struct shared {
    const job *job;
    const char *dir;
    outcome found[2]; /* By rank. */
} shared;

/* Each needs `found` and `error`. A call that changes nothing when it fails is tried again, so any
 * trace that it left shows in the results. */
#define CALL(call)                                                                                 \
    do {                                                                                           \
        if (!went_well(found, call, &error))                                                       \
            return false;                                                                          \
    } while (0)
#define CALL_TWICE(call)                                                                           \
    do {                                                                                           \
        if ((call) != TALLY_OK)                                                                    \
            CALL(call);                                                                            \
    } while (0)

static const struct kind {
    const char *name;
    unsigned reduce, across;
    bool local, has_ids;
} kinds[] = {
    {.name = "mean", .reduce = TALLY_MEAN},
    {.name = "all", .reduce = 0xFF},
    {.name = "ids", .reduce = TALLY_MEAN | TALLY_RATE, .has_ids = true},
    {.name = "across", .reduce = TALLY_STD, .across = TALLY_MAX},
    {.name = "spread", .reduce = TALLY_MAX, .across = TALLY_ACROSS_SPREAD},
    {.name = "each", .reduce = TALLY_MAX, .across = TALLY_ACROSS_EACH},
    {.name = "local", .reduce = TALLY_TOTAL, .local = true},
    {.name = "sorted", .reduce = TALLY_QUANTILES | TALLY_HISTOGRAM | TALLY_STD},
    {.name = "ranked",
     .reduce = TALLY_QUANTILES | TALLY_MEAN,
     .across = TALLY_MIN,
     .has_ids = true},
    {.name = "norm", .reduce = TALLY_NORM, .has_ids = true},
};

static bool log_step(tally_run *run, outcome *found) {
    enum { COUNT = 12 };
    tally_error error;
    int64_t step = tally_run_step(run), ids[COUNT];
    double values[COUNT];
    for (int i = 0; i < COUNT; i++) {
        ids[i] = step * 5 + i + tally_run_rank(run);
        values[i] = i == 3 ? 1e-200 : (double)ids[i] / 10; /* The sums outgrow their first room. */
    }
    for (const struct kind *kind = kinds; kind < kinds + sizeof kinds / sizeof *kinds; kind++) {
        tally_metric_options options = on_both(kind->reduce);
        options.across = kind->across;
        options.sync_dist = !kind->local;
        options.norm_order = 2;
        options.quantiles = kind->reduce & TALLY_QUANTILES ? "p90,p50" : NULL;
        tally_samples samples = {
            sizeof samples,      COUNT, values, NULL, kind->has_ids ? ids : NULL,
            TALLY_DTYPE_FLOAT64, 0};
        tally_metric *metric;
        CALL_TWICE(tally_define(run, kind->name, &options, &metric, &error));
        for (int i = 2; i < 5 && !kind->has_ids; i++)
            CALL_TWICE(tally_log(metric, tally_float(values[i]), tally_int(i), &error));
        CALL_TWICE(tally_log_samples(metric, &samples, tally_int(2), &error));
    }
    tally_metric *elements[2];
    tally_samples vector = {sizeof vector, 2, values, .value_dtype = TALLY_DTYPE_FLOAT64};
    CALL_TWICE(tally_define_vector(run, "vector", NULL, 2, elements, &error));
    CALL_TWICE(tally_log_vector(elements, &vector, tally_int(1), &error));
    CALL_TWICE(log_mean(run, "odd", step == 1 ? INFINITY : 1, &error));
    return true;
}

static void note_results(tally_run *run, outcome *found) {
    for (tally_result result = {.size = sizeof result}; tally_next_change(run, &result);)
        if (!strstr(result.name, "/rate"))
            note_text(found, "rank %d at step %" PRId64 ": %s=%.17g\n", tally_run_rank(run),
                      tally_run_step(run), result.name, tally_to_double(result.value));
}

static bool train(tally_run *run, int steps, outcome *found) {
    tally_error error;
    while (steps--) {
        if (!log_step(run, found))
            return false;
        CALL(tally_commit(run, NULL, &error));
        note_results(run, found);
    }
    return true;
}

static tally_status halve(void *context, const tally_value *sources, size_t count,
                          tally_value *result, tally_error *error) {
    (void)context, (void)count, (void)error;
    *result = tally_float(tally_to_double(*sources) / 2);
    return TALLY_OK;
}

static void note_run_log(tally_run *run, const char *dir, outcome *found) {
    act_as(NO_THREAD);
    if (dir && tally_run_is_writer(run))
        note_rows_at(found, dir);
    act_as(tally_run_rank(run));
}

static bool write_aside(tally_run *run, outcome *found) {
    tally_error error;
    TALLY_SCOPED(tally_buffer_free) tally_buffer packed = {0};
    tally_attachment text = {
        .name = "note", .kind = TALLY_ATTACHMENT_TEXT, .text = &(tally_string){"a", 1}};
    tally_point points[] = {{.name = "aside", .value = tally_int(1)},
                            {.name = "epoch", .value = tally_float(0.5)}};
    tally_row row = {.size = sizeof row, .count = 2, .points = points};
    CALL(tally_pack_attachment(&packed, text, &error));
    CALL_TWICE(tally_run_hold_aside(run, (tally_string){"held", 4}, tally_int(2), 0, NULL, &error));
    CALL_TWICE(tally_run_add_aside(run, &row, tally_cursor_of(&packed), &error));
    return true;
}

static bool run_job(tally_run *run, const char *dir, bool flushes, outcome *found) {
    static const tally_setting change = {
        .key = "model/name", .kind = TALLY_SETTING_TEXT, .text = "b"};
    tally_error error;
    const char *state;
    CALL_TWICE(tally_derive(run, "quarter", halve, NULL, &(const char *){"half"}, 1, &error));
    CALL_TWICE(tally_derive(run, "half", halve, NULL, &(const char *){"mean"}, 1, &error));
    CALL(tally_update_config(run, &change, 1, &error));
    if (!train(run, 2, found) || !log_step(run, found))
        return false;
    if (tally_run_world_size(run) == 1 && !write_aside(run, found))
        return false;
    CALL(tally_commit_aside(run, &(int64_t){0}, &error));
    if (flushes)
        CALL(tally_flush(run, &error));
    CALL(tally_save_state(run, &state, &error));
    if (!train(run, 1, found))
        return false;
    CALL(tally_load_state(run, state, &error));
    if (!train(run, 2, found))
        return false;
    CALL(tally_end_epoch(run, NULL, &error));
    note_results(run, found);
    note_run_log(run, dir, found);
    int complaints = found->complaints;
    CALL(tally_rewind(run, tally_run_step(run) - 1, NULL, &error));
    /* After a warning that the rewind was not recorded, the totals rightly differ. */
    if (found->complaints > complaints || !train(run, 1, found))
        return false;
    CALL(tally_close(run, &error));
    note_results(run, found);
    return true;
}

static const tally_setting config[] = {
    {.key = "model/name", .kind = TALLY_SETTING_TEXT, .text = "a"},
    {.key = "model/sizes", .kind = TALLY_SETTING_JSON, .text = "[1]"},
};

/* With a lag, each rank saves its own state, with its commits under way. */
static void count_other_warning(void *found, const char *message) {
    if (!strstr(message, "this state lacks"))
        count_warning(found, message);
}

static tally_status live(test_rank *self) {
    shared *all = self->argument;
    outcome *found = &all->found[self->rank];
    self->options.dir = all->dir;
    self->options.sync_every = all->job->sync_every;
    self->options.config = config;
    self->options.config_count = 2;
    self->options.context = found;
    self->options.on_warning = all->job->lag ? count_other_warning : count_warning;
    self->options.lag = all->job->lag;
    act_as(self->rank);
    tally_run *run;
    if (!went_well(found, tally_run_open(&self->options, &run, &self->error), &self->error))
        return TALLY_OK;
    run_job(run, all->dir, !all->job->lag, found);
    note_run_log(run, all->dir, found); /* Before the end writes a half-logged step. */
    tally_run_free(run);
    return TALLY_OK;
}

static void run_ranks(shared *all, tally_status (*function)(test_rank *), outcome *found) {
    test_rank ranks[2];
    for (int rank = 0; rank < 2; rank++) {
        all->found[rank].length = 0;
        all->found[rank].complaints = 0;
    }
    run_test_ranks(ranks, all->job->world_size, function, all);
    for (int rank = 0; rank < 2; rank++) {
        note_text(found, "%.*s", (int)all->found[rank].length, all->found[rank].text);
        found->complaints += all->found[rank].complaints;
    }
}

/* A run with a total to continue. */
static void write_earlier_run(const char *dir) {
    tally_error error;
    tally_run *run;
    tally_run_options options = tally_run_defaults();
    options.dir = dir;
    assert_ok(tally_run_open(&options, &run, &error));
    assert_ok(log_as(run, "all", on_both(0xFF), tally_int(7), &error));
    tally_run_free(run);
}

static void try_job(const char *dir, const void *argument, outcome *found) {
    static shared all;
    all.job = argument;
    all.dir = all.job->has_folder ? dir : NULL;
    if (all.dir)
        write_earlier_run(dir);
    run_ranks(&all, live, found);
}

static void one_rank_without_a_folder_gives_right_results_or_an_error(void **state) {
    (void)state;
    fail_each_allocation(try_job, &(job){1, 2, false, 0}, 0, JUST_ONCE);
    fail_each_allocation(try_job, &(job){1, 1, false, 0}, 0, FOR_GOOD);
}

static void a_resumed_run_log_holds_only_right_rows(void **state) {
    (void)state;
    fail_each_allocation(try_job, &(job){1, 1, true, 0}, 0, JUST_ONCE);
    fail_each_allocation(try_job, &(job){1, 2, true, 0}, 0, FOR_GOOD);
}

static void one_of_two_ranks_never_spoils_the_others_results(void **state) {
    (void)state;
    fail_each_allocation(try_job, &(job){2, 1, false, 0}, 0, JUST_ONCE);
    fail_each_allocation(try_job, &(job){2, 2, false, 0}, 1, FOR_GOOD);
}

static void a_lag_gives_right_results_or_an_error(void **state) {
    (void)state;
    fail_each_allocation(try_job, &(job){2, 1, false, 2}, 0, JUST_ONCE);
}

/* Windows that pass from keeping values to counting them: by a value, by a batch, by combining. */
static bool log_many(tally_run *run, outcome *found) {
    static float values[4096];
    for (int i = 0; i < 4096; i++)
        values[i] = (float)(i - 1000);
    tally_error error;
    tally_metric *metric;
    tally_metric_options options = on_both(TALLY_QUANTILES | TALLY_HISTOGRAM | TALLY_MEAN);
    options.quantiles = "p0,p50,p100";
    CALL_TWICE(tally_define(run, "many", &options, &metric, &error));
    for (int step = 0; step < 3; step++) {
        tally_samples samples = {sizeof samples, 4096, values, NULL, NULL, TALLY_DTYPE_FLOAT32, 0};
        for (int i = 0; i <= (step == 2); i++)
            CALL_TWICE(tally_log_samples(metric, &samples, tally_int(1), &error));
        if (step)
            CALL_TWICE(tally_log(metric, tally_float(1e30 * step), tally_int(1), &error));
        CALL(tally_commit(run, NULL, &error));
        note_results(run, found);
    }
    CALL(tally_end_epoch(run, NULL, &error));
    note_results(run, found);
    return true;
}

/* The second element needs memory where the first does not: for wide sums, values, keys and ids. */
static bool log_vectors(tally_run *run, outcome *found) {
    static const float zeros[4093];
    static const double rows[][2] = {{1, 2}, {3, 4}, {5, 1e-200}, {7, 8}, {9, 1e200}, {2, 3}};
    tally_error error;
    for (int sorts = 0; sorts < 2; sorts++) {
        tally_metric *elements[2];
        tally_metric_options options = on_both(TALLY_SUM | TALLY_STD | sorts * TALLY_QUANTILES);
        options.quantiles = sorts ? "p100" : NULL;
        CALL_TWICE(tally_define_vector(run, sorts ? "q" : "s", &options, 2, elements, &error));
        tally_samples many = {sizeof many, 4093, zeros, .value_dtype = TALLY_DTYPE_FLOAT32};
        if (sorts)
            CALL_TWICE(tally_log_samples(elements[1], &many, tally_int(1), &error));
        for (size_t i = 0; i < 6; i++) {
            tally_samples vector = {sizeof vector, 2, rows[i], .value_dtype = TALLY_DTYPE_FLOAT64};
            vector.ids = i == 5 ? (const int64_t[]){1, 2} : NULL;
            CALL_TWICE(tally_log_vector(elements, &vector, tally_int(1), &error));
        }
    }
    CALL(tally_commit(run, NULL, &error));
    note_results(run, found);
    return true;
}

static void try_many(const char *dir, const void *argument, outcome *found) {
    (void)dir, (void)argument;
    tally_error error;
    tally_run *run;
    tally_run_options options = tally_run_defaults();
    assert_ok(tally_run_open(&options, &run, &error));
    act_as(0);
    if (log_vectors(run, found))
        log_many(run, found);
    tally_run_free(run);
}

static void vectors_and_counted_values_give_right_results_or_an_error(void **state) {
    (void)state;
    fail_each_allocation(try_many, NULL, 0, JUST_ONCE);
}

static void the_tree_gives_right_results_or_an_error(void **state) {
    (void)state;
    use_tree_from("2");
    fail_each_allocation(try_job, &(job){.world_size = 2, .sync_every = 1}, 1, JUST_ONCE);
    use_tree_from(NULL);
}

static bool call_collectives(tally_group *group, int rank, outcome *found) {
    static const char long_text[1000] = "text";
    tally_error error;
    CALL(tally_barrier(group, &error));
    for (tally_op op = TALLY_OP_SUM; op <= TALLY_OP_OR; op++) {
        tally_value value =
            op < TALLY_OP_AND ? tally_float(rank ? 1e-200 : 3) : tally_int(rank + 2);
        CALL(tally_all_reduce(group, op, value, tally_int(rank + 1), &value, &error));
        note_text(found, "op %d gives %.17g\n", op, tally_to_double(value));
    }
    tally_parcel parcel = {TALLY_PARCEL_TEXT, tally_int(0), long_text + rank, rank ? 999 : 4};
    const tally_parcel *parcels;
    CALL(tally_all_gather(group, "a test", &parcel, &parcels, &error));
    note_text(found, "%s %zu\n", (const char *)parcels[0].bytes, parcels[1].length);
    CALL(tally_broadcast(group, 1, &parcel, &error));
    note_text(found, "%s\n", (const char *)parcel.bytes);
    return true;
}

static tally_status live_in_group(test_rank *self) {
    outcome *found = &((shared *)self->argument)->found[self->rank];
    tally_group *group;
    act_as(self->rank);
    if (went_well(found, tally_group_open(&self->transport, &group, &self->error), &self->error)) {
        call_collectives(group, self->rank, found);
        tally_group_free(group);
    }
    return TALLY_OK;
}

static void try_collectives(const char *dir, const void *argument, outcome *found) {
    (void)dir;
    static shared all;
    all.job = argument;
    run_ranks(&all, live_in_group, found);
}

static void collectives_give_right_results_or_an_error(void **state) {
    (void)state;
    fail_each_allocation(try_collectives, &(job){.world_size = 2}, 0, JUST_ONCE);
    fail_each_allocation(try_collectives, &(job){.world_size = 2}, 1, FOR_GOOD);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_rank_without_a_folder_gives_right_results_or_an_error),
        cmocka_unit_test(a_resumed_run_log_holds_only_right_rows),
        cmocka_unit_test(one_of_two_ranks_never_spoils_the_others_results),
        cmocka_unit_test(a_lag_gives_right_results_or_an_error),
        cmocka_unit_test(vectors_and_counted_values_give_right_results_or_an_error),
        cmocka_unit_test(the_tree_gives_right_results_or_an_error),
        cmocka_unit_test(collectives_give_right_results_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
