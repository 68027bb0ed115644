/* Each allocation fails in turn, in a job of three ranks that has a lag, the tree, counted values,
 * media, the machine's readings and a late result at once, and that resumes and then fails. */
#include <inttypes.h>

#include "faults/memory.h"
#include "support/logging.h"
#include "support/ranks.h"
#include "support/testing.h"

enum { RANKS = 3, WRITER = 1 };

typedef struct job {
    const char *dir, *part;
    const char *other_state; /* Of another run, with a total. */
    outcome found[RANKS];
} job;

#define CALL(call)                                                                                 \
    do {                                                                                           \
        if (!went_well(found, call, &error))                                                       \
            return false;                                                                          \
    } while (0)

/* With `count` values, of sizes that no other rank has. */
static bool log_step(tally_run *run, size_t count, outcome *found) {
    int rank = tally_run_rank(run);
    float values[4097];
    for (size_t i = 0; i < count; i++)
        values[i] = (float)((i % 8 + 1) << 4 * rank) * (i % 2 ? 1.0F : -1.0F);
    tally_error error;
    tally_metric *metric;
    tally_metric_options options = on_both(TALLY_QUANTILES | TALLY_HISTOGRAM);
    options.quantiles = "p10,p90";
    tally_samples samples = {sizeof samples, count, values, .value_dtype = TALLY_DTYPE_FLOAT32};
    CALL(tally_define(run, "many", &options, &metric, &error));
    CALL(tally_log_samples(metric, &samples, tally_int(1), &error));
    CALL(log_as(run, "tokens", reduced_by(TALLY_TOTAL), tally_int(1), &error));

    const char *own = &"abc"[rank];
    tally_media_cell cell = {.kind = TALLY_SETTING_TEXT, .text = {own, strlen(own)}};
    CALL(tally_log_text(run, "text", own, strlen(own), &error));
    CALL(tally_log_table(run, "table", &(tally_media_table){1, &own, 1, &cell}, &error));
    return true;
}

static bool train(tally_run *run, const char *state, outcome *found) {
    tally_error error;
    CALL(tally_load_state(run, state, &error));
    /* The windows count their values once two are merged, once all are, and from the start. */
    const size_t counts[] = {3000, 1500, tally_run_rank(run) == 2 ? 4097 : 5};
    for (int step = 0; step < 3; step++) {
        if (!log_step(run, counts[step], found))
            return false;
        CALL(step == 1 ? tally_commit_aside(run, &(int64_t){0}, &error)
                       : tally_commit(run, NULL, &error));
    }
    if (!log_step(run, 2, found))
        return false;
    CALL(tally_save_state(run, &state, &error));
    CALL(tally_load_state(run, state, &error));
    CALL(tally_end_epoch(run, NULL, &error));
    /* The end finds a commit under way, and open windows. */
    CALL(tally_log_system(run, NULL, &error));
    CALL(tally_log_gpu_memory(run, TALLY_GPU_MEMORY_ALL, &error));
    CALL(tally_commit(run, NULL, &error));
    return log_step(run, 2, found);
}

static void count_other_warning(void *found, const char *message) {
    if (!strstr(message, "this state lacks") && !strstr(message, "ended before") &&
        !strstr(message, "GPU"))
        count_warning(found, message);
}

static tally_status live(test_rank *self) {
    job *all = self->argument;
    outcome *found = &all->found[self->rank];
    self->options.dir = all->dir;
    self->options.part = all->part;
    self->options.next_free_dir = !all->part;
    self->options.writer_rank = WRITER;
    self->options.lag = 2;
    self->options.context = found;
    self->options.on_warning = count_other_warning;
    act_as(self->rank);
    tally_run *run;
    if (!went_well(found, tally_run_open(&self->options, &run, &self->error), &self->error))
        return TALLY_OK;
    train(run, all->other_state, found);
    tally_abandon(run, TALLY_FAILED, "it is a test");
    tally_run_free(run);
    return TALLY_OK;
}

static void note_attachment(outcome *found, int64_t step, const tally_attachment *each) {
    note_text(found, "step %" PRId64 " %s:", step, each->name);
    if (each->kind == TALLY_ATTACHMENT_TEXT)
        note_text(found, " %s", each->text->bytes);
    else if (each->kind == TALLY_ATTACHMENT_TABLE)
        note_text(found, " %zu by %zu", each->table->row_count, each->table->column_count);
    else
        for (size_t i = 0; i < each->histogram->bucket_count; i++)
            note_text(found, " %" PRId64, each->histogram->counts[i]);
    note_text(found, "\n");
}

static void note_run_log(outcome *found, const char *dir) {
    tally_reader *reader;
    tally_item item;
    if (tally_reader_open(dir, &reader, NULL) != TALLY_OK)
        return;
    tally_reader_list_attachments(reader, TALLY_ALL_ATTACHMENTS);
    while (tally_reader_next(reader, &item, NULL) == TALLY_OK && (item.row || item.event)) {
        if (item.row)
            note_row(found, item.row);
        for (size_t i = 0; item.row && i < item.row->attachment_count; i++) {
            tally_attachment each = item.row->attachments[i];
            assert_int_equal(tally_reader_fetch(reader, &each, NULL), TALLY_OK);
            note_attachment(found, item.row->step, &each);
        }
    }
    tally_reader_free(reader);
}

/* The folder holds a run, so the job is a part of it or takes the next folder. */
static void try_job(const char *scratch, const void *part, outcome *found) {
    static job all;
    char dir[4096], next[4096];
    snprintf(dir, sizeof dir, "%s/run", scratch);
    snprintf(next, sizeof next, "%s/run-2", scratch);
    tally_run *earlier;
    tally_run_options options = tally_run_defaults();
    options.dir = all.dir = dir;
    all.part = part;
    tally_error error;
    assert_ok(tally_run_open(&options, &earlier, &error));
    assert_ok(log_as(earlier, "tokens", reduced_by(TALLY_TOTAL), tally_int(7), &error));
    assert_ok(tally_close(earlier, &error));
    assert_ok(tally_save_state(earlier, &all.other_state, &error));

    test_rank ranks[RANKS];
    run_test_ranks(ranks, RANKS, live, &all);
    tally_run_free(earlier);
    for (outcome *own = all.found; own < all.found + RANKS; own++) {
        note_text(found, "%.*s", (int)own->length, own->text);
        found->complaints += own->complaints;
        own->length = 0;
        own->complaints = 0;
    }
    note_run_log(found, part ? dir : next);
}

static void a_writer_that_is_short_of_memory_writes_nothing_wrong(void **state) {
    (void)state;
    fail_each_allocation(try_job, NULL, WRITER, JUST_ONCE);
}

static void another_rank_of_a_part_spoils_nothing(void **state) {
    (void)state;
    fail_each_allocation(try_job, "eval", 0, JUST_ONCE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_writer_that_is_short_of_memory_writes_nothing_wrong),
        cmocka_unit_test(another_rank_of_a_part_spoils_nothing),
    };
    use_tree_from("2");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
