/* The tree gives what the all-gather gives, with few peers, and fails as clearly. */
#include <math.h>
#include <sched.h>
#include <stdio.h>

#include "base/clock.h"
#include "exchange/reducer.h"
#include "support/logging.h"
#include "support/ranks.h"
#include "support/testing.h"

/* ---- Random jobs of the reducer, on both paths ---- */

enum { SCOPES = 2, REQUESTS = 12, CLOCK_SECONDS = 1000 };

typedef struct rank {
    tally_job_reducer reducer;
    tally_scope scopes[SCOPES];
    uint64_t random;
    tally_buffer rows;
} rank;

typedef struct job {
    int seed, world_size;
    rank ranks[MOST_TEST_RANKS];
} job;

static unsigned draw(rank *self, unsigned count) {
    self->random = self->random * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(self->random >> 33) % count;
}

static void note_row(void *context, tally_scope *scope, tally_period period,
                     const tally_section *section) {
    rank *self = context;
    const tally_seconds *seconds = &self->reducer.inbox.seconds;
    double open = period == TALLY_PERIOD_EPOCH ? seconds->epoch : seconds->step;
    const tally_row_fields *fields = &section->fields;
    tally_put_format(&self->rows,
                     "\nscope %d period %d clock %.0f fields %u:", (int)(scope - self->scopes),
                     period, open / CLOCK_SECONDS, fields->given);
    if (fields->given & TALLY_FIELD_STEP)
        tally_put_format(&self->rows, " step %d@%d", (int)fields->step.step, fields->step.rank);
    if (fields->given & TALLY_DISPUTED)
        tally_put_format(&self->rows, " disputed@%d", fields->other_step.rank);
    const tally_series_set *series = &scope->catalog.series;
    for (const tally_point *at = series->points; at < series->points + series->point_count; at++) {
        double value = tally_to_double(at->value);
        tally_put_format(&self->rows, " %s#%u=%a", at->name, at->series,
                         strstr(at->name, "count") ? round(value * open) : value);
    }
    for (size_t i = 0; i < section->sighting_count; i++)
        tally_put_format(&self->rows, " NaN %u@%d", section->sightings[i].metric,
                         section->sightings[i].rank);
}

static void log_something(rank *self) {
    static const struct {
        const char *name;
        unsigned reduce, across;
        bool is_local, has_ids;
    } kinds[] = {
        {"mean", TALLY_MEAN, 0, false, false},
        {"all", 0x7F, 0, false, false},
        {"last", TALLY_LAST, 0, false, false},
        {"across", TALLY_SUM, TALLY_MAX, false, false},
        {"median", TALLY_QUANTILES, 0, false, false},
        {"own", TALLY_SUM, 0, true, false},
        {"ids", TALLY_MEAN, 0, false, true},
        {"count", TALLY_RATE, 0, false, false},
        {"each", TALLY_MEAN, TALLY_ACROSS_EACH, false, false},
        {"spread", TALLY_MEAN, TALLY_ACROSS_SPREAD, false, false},
    };
    unsigned kind = draw(self, sizeof kinds / sizeof *kinds);
    tally_metric_options options = on_both(kinds[kind].reduce);
    options.across = kinds[kind].across;
    options.quantiles = kinds[kind].reduce == TALLY_QUANTILES ? "p50,p90" : NULL;
    options.sync_dist = !kinds[kind].is_local;
    char name[32];
    snprintf(name, sizeof name, "%s%u", kinds[kind].name, draw(self, 300) ? 0 : draw(self, 3));
    double value = kinds[kind].reduce == TALLY_RATE ? draw(self, 100)
                   : draw(self, 60)                 ? ldexp(draw(self, 999) - 499.1, draw(self, 70))
                                                    : NAN;
    int64_t id = draw(self, 9);
    tally_samples samples = {sizeof samples,      1, &value, NULL, kinds[kind].has_ids ? &id : NULL,
                             TALLY_DTYPE_FLOAT64, 0};
    tally_metric *metric;
    if (!tally_scope_define(&self->scopes[draw(self, SCOPES)], name, &options, NULL, &metric, NULL))
        tally_log_samples(metric, &samples, tally_int(1 + draw(self, 3)), NULL);
}

static tally_status complete(test_rank *test, rank *self, tally_request request) {
    do {
        double start = tally_steady_time() - CLOCK_SECONDS * (test->rank + 1);
        for (int i = 0; i < SCOPES; i++) /* So that a row shows whose clock it has. */
            self->scopes[i].started = (tally_seconds){start, start};
        TALLY_TRY(tally_reducer_exchange(&self->reducer, &request, note_row, self, &test->error));
        if (self->reducer.gather.lowest == TALLY_CALL_FLUSH)
            tally_put_format(&self->rows, " %zu bytes of snapshots",
                             self->reducer.snapshots.length);
    } while (!tally_is_complete(&self->reducer, &request));
    return TALLY_OK;
}

static tally_status play(test_rank *test) {
    job *all = test->argument;
    rank *self = &all->ranks[test->rank];
    TALLY_TRY(tally_reducer_init(&self->reducer, &(tally_caller){0}, self->scopes, SCOPES, NULL));
    self->reducer.writer_rank = all->seed % all->world_size;
    TALLY_TRY(tally_reducer_connect(&self->reducer, &test->transport, &test->error));
    self->random = (uint64_t)all->seed * 100 + (uint64_t)test->rank;
    /* The ranks make the same calls, at the same places or not; or any calls. */
    bool is_even = all->seed % 3 == 0, has_same_calls = all->seed % 3 < 2;
    for (unsigned turn = 0; turn < REQUESTS; turn++) {
        for (unsigned commits = draw(self, 3);; commits--) {
            for (unsigned values = turn ? draw(self, 12) : 60; values; values--)
                log_something(self);
            if (!commits)
                break;
            tally_scope *scope = &self->scopes[draw(self, SCOPES)];
            int64_t step = turn + !draw(self, 9);
            tally_outbox_commit(&scope->outbox, &scope->table, draw(self, 2) ? &step : NULL, 1);
        }
        static const tally_call calls[] = {TALLY_CALL_COMMIT, TALLY_CALL_END_EPOCH,
                                           TALLY_CALL_FLUSH, TALLY_CALL_END_EPOCH};
        tally_request request = {.call = calls[has_same_calls ? turn % 4 : draw(self, 4)]};
        request.place = is_even ? turn : turn / 4 + draw(self, 2);
        request.steps = draw(self, 4);
        request.epochs = draw(self, 4);
        TALLY_TRY(complete(test, self, request));
        for (int i = 0; has_same_calls && i < 2;
             i++) /* So that none waits as the next turn starts. */
            TALLY_TRY(complete(test, self, (tally_request){.call = TALLY_CALL_CLOSE}));
    }
    return complete(test, self, (tally_request){.call = TALLY_CALL_CLOSE, .steps = 3, .epochs = 3});
}

static void play_job(job *all, test_rank *tests, int seed, int world_size, bool on_tree) {
    *all = (job){.seed = seed, .world_size = world_size};
    use_tree_from(on_tree ? "2" : "99");
    run_test_ranks(tests, world_size, play, all);
    for (int i = 0; i < world_size; i++) {
        assert_string_equal(tests[i].error.message, "");
        assert_int_equal(tests[i].status, TALLY_OK);
        assert_int_equal(on_tree ? tests[i].gather_count : tests[i].swap_count, 0);
        tally_reducer_close(&all->ranks[i].reducer);
        tally_reducer_free(&all->ranks[i].reducer);
    }
}

static void random_uneven_jobs_give_the_same_rows_on_both_paths(void **state) {
    (void)state;
    static job flat, tree;
    test_rank tests[MOST_TEST_RANKS];
    static const int sizes[] = {2, 3, 4, 5, 7, 13, 6};
    for (int seed = 0; seed < 14; seed++) {
        int world_size = sizes[seed % 7];
        play_job(&flat, tests, seed, world_size, false);
        play_job(&tree, tests, seed, world_size, true);
        for (int i = 0; i < world_size; i++) {
            assert_in_range(__builtin_popcount(tests[i].peers), 1, ceil(log2(world_size)));
            assert_true(flat.ranks[i].rows.length > 1000);
            assert_string_equal(tally_buffer_text(&tree.ranks[i].rows),
                                tally_buffer_text(&flat.ranks[i].rows));
            tally_buffer_free(&flat.ranks[i].rows);
            tally_buffer_free(&tree.ranks[i].rows);
        }
    }
}

/* ---- Runs ---- */

static tally_status train(test_rank *self, int steps) {
    while (steps--) {
        TALLY_TRY(log_mean(self->run, "rank", self->rank, &self->error));
        TALLY_TRY(tally_commit(self->run, NULL, &self->error));
    }
    return TALLY_OK;
}

static tally_status train_steadily(test_rank *self) {
    TALLY_TRY(tally_run_open(&self->options, &self->run, &self->error));
    TALLY_TRY(train(self, 1));
    self->swap_count = 0;
    TALLY_TRY(train(self, 10));
    return tally_end_epoch(self->run, NULL, &self->error);
}

static void a_steady_exchange_is_one_swap_a_level_and_shares_one_timeout(void **state) {
    (void)state;
    test_rank ranks[16];
    use_tree_from(NULL);
    assert_true(tally_tree_pays(32) && !tally_tree_pays(31));
    use_tree_from("16");
    run_test_ranks(ranks, 16, train_steadily, NULL);
    for (int i = 0; i < 16; i++) {
        assert_int_equal(ranks[i].status, TALLY_OK);
        assert_int_equal(ranks[i].gather_count, 0);
        assert_int_equal(ranks[i].swap_count, 11 * 4);
        assert_true(ranks[i].waited > 0);
        assert_latest(ranks[i].run, "rank", tally_float(7.5));
    }
    free_test_ranks(ranks, 16);
}

static tally_status train_without_swaps(test_rank *self) {
    self->transport.size = offsetof(tally_transport, start_all_gather);
    return train_steadily(self);
}

static void a_transport_of_the_first_release_keeps_to_its_all_gather(void **state) {
    (void)state;
    test_rank ranks[16];
    use_tree_from("2");
    run_test_ranks(ranks, 16, train_without_swaps, NULL);
    assert_int_equal(ranks[9].swap_count, 0);
    assert_latest(ranks[9].run, "rank", tally_float(7.5));
    free_test_ranks(ranks, 16);
}

static void a_start_without_a_finish_is_refused(void **state) {
    (void)state;
    test_rank alone;
    run_test_ranks(&alone, 1, train_steadily, NULL);
    free_test_ranks(&alone, 1);
    alone.transport.finish = NULL;
    tally_error error;
    assert_refused(tally_run_open(&alone.options, &alone.run, &error), "needs a finish");
}

static tally_status train_until_one_is_gone(test_rank *self) {
    TALLY_TRY(tally_run_open(&self->options, &self->run, &self->error));
    return train(self, self->rank == *(int *)self->argument ? 2 : 3);
}

static void every_rank_fails_when_any_one_is_gone(void **state) {
    (void)state;
    use_tree_from("2");
    for (int gone = 0; gone < 7; gone++) {
        test_rank ranks[7];
        run_test_ranks(ranks, 7, train_until_one_is_gone, &gone);
        for (int i = 0; i < 7; i++) {
            assert_int_equal(ranks[i].status, i == gone ? TALLY_OK : TALLY_SYNC);
        }
        free_test_ranks(ranks, 7);
    }
}

static void flip_a_byte(test_rank *self, uint8_t *block, size_t block_size) {
    (void)block_size;
    block[*(size_t *)self->argument] ^= 0x10;
    self->tamper = NULL;
}

static tally_status commit_with_a_flipped_byte(test_rank *self) {
    TALLY_TRY(tally_run_open(&self->options, &self->run, &self->error));
    TALLY_TRY(train(self, 1));
    self->tamper = self->rank == 2 ? flip_a_byte : NULL;
    return train(self, 1);
}

static void the_ranks_beyond_a_damaged_frame_hear_whose_it_was(void **state) {
    (void)state;
    use_tree_from("2");
    for (size_t at = 3; at < 32; at++) {
        test_rank ranks[7]; /* Rank 2 walks for rank 3 too, and first swaps with it. */
        run_test_ranks(ranks, 7, commit_with_a_flipped_byte, &at);
        for (int i = 0; i < 7; i++) {
            assert_int_equal(ranks[i].status, TALLY_SYNC);
            assert_contains(ranks[i].error.message, i == 3 ? "is gone" : "from rank 3 is damaged");
        }
        free_test_ranks(ranks, 7);
    }
}

/* ---- The gather by itself ---- */

typedef struct gathering {
    size_t most_bytes;
    bool polls;
} gathering;

/* Ranks 0 to 3 send the same, and each other rank 300 times its number. */
static size_t length_from(int sender) { return sender < 4 ? 10 : 300 * (size_t)sender; }

static tally_status gather_and_check(test_rank *self, tally_gather *gather) {
    static const char zeros[300 * MOST_TEST_RANKS];
    const gathering *how = self->argument;
    TALLY_TRY(tally_gather_init(gather, &self->transport, &self->error));
    if (how->most_bytes)
        gather->tree.most_bytes = how->most_bytes;
    tally_frame mine = {TALLY_CALL_COLLECTIVE, tally_cursor_over(zeros, length_from(self->rank)),
                        tally_cursor_over(NULL, 0)};
    TALLY_TRY(tally_gather_start(gather, &mine, &self->error));
    for (bool is_ready = !how->polls; !is_ready; sched_yield())
        TALLY_TRY(tally_gather_advance(gather, &is_ready, &self->error));
    int operations = self->gather_count + self->swap_count;
    TALLY_TRY(tally_gather_finish(gather, &self->error));
    bool is_right = !how->polls || self->gather_count + self->swap_count == operations;
    for (int i = 0; i < self->transport.world_size; i++)
        is_right &= tally_cursor_left(&tally_frame_of(gather, i)->body) == length_from(i);
    is_right &= gather->frame_count == self->transport.world_size - (self->gather_count ? 0 : 3);
    return is_right && tally_gather_overlaps(gather) ? TALLY_OK : TALLY_INVALID;
}

static tally_status gather_once(test_rank *self) {
    TALLY_SCOPED(tally_gather_free) tally_gather gather;
    return gather_and_check(self, &gather);
}

static void assert_gathers(gathering how, int all_gathers) {
    test_rank ranks[11];
    run_test_ranks(ranks, 11, gather_once, &how);
    for (int i = 0; i < 11; i++) {
        assert_int_equal(ranks[i].status, TALLY_OK);
        assert_int_equal(ranks[i].gather_count, all_gathers);
    }
}

static void advancing_alone_completes_a_gather_on_both_paths(void **state) {
    (void)state;
    use_tree_from("99");
    assert_gathers((gathering){.polls = true}, 2);
    use_tree_from("2");
    assert_gathers((gathering){.polls = true}, 0);
}

static void frames_that_are_too_long_together_go_by_the_all_gather(void **state) {
    (void)state;
    use_tree_from("2");
    assert_gathers((gathering){.most_bytes = 8000}, 2);
    assert_gathers((gathering){.most_bytes = 2000}, 2); /* Some are too long by themselves. */
}

static void peers_are_mutual_and_few_at_any_world_size(void **state) {
    (void)state;
    static const int sizes[] = {2, 3, 1000, 16384, 16385, INT32_MAX};
    for (const int *size = sizes; size < sizes + sizeof sizes / sizeof *sizes; size++)
        for (int i = 0; i < 1000; i++) {
            int own = (int)((int64_t)(*size - 1) * i / 999);
            int peers[TALLY_MOST_PEERS], theirs[TALLY_MOST_PEERS];
            int count = tally_tree_peers(own, *size, peers);
            assert_in_range(count, 1, ceil(log2(*size)));
            while (count--) {
                int found = 0;
                for (int k = tally_tree_peers(peers[count], *size, theirs); k--;)
                    found += theirs[k] == own;
                assert_int_equal(found, 1);
            }
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_uneven_jobs_give_the_same_rows_on_both_paths),
        cmocka_unit_test(a_steady_exchange_is_one_swap_a_level_and_shares_one_timeout),
        cmocka_unit_test(a_transport_of_the_first_release_keeps_to_its_all_gather),
        cmocka_unit_test(a_start_without_a_finish_is_refused),
        cmocka_unit_test(every_rank_fails_when_any_one_is_gone),
        cmocka_unit_test(the_ranks_beyond_a_damaged_frame_hear_whose_it_was),
        cmocka_unit_test(advancing_alone_completes_a_gather_on_both_paths),
        cmocka_unit_test(frames_that_are_too_long_together_go_by_the_all_gather),
        cmocka_unit_test(peers_are_mutual_and_few_at_any_world_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
