/* Threads ask a board for answers while its runs grow and are rolled back. */
#include <unistd.h>

#include "base/clock.h"
#include "support/logging.h"
#include "support/testing.h"
#include "view/answers.h"

enum { ASKERS = 3, RUNS = 3, STEPS = 3000, ROUNDS = 3 };

typedef struct watching {
    tally_board *board;
    atomic_bool is_done;
    atomic_int failures;
} watching;

static const tally_parameter CHART[] = {{"name", "loss"}, {"superseded", "1"}, {"width", "9"}};

static bool drop_part(void *context, const void *bytes, size_t count) {
    (void)context, (void)bytes, (void)count;
    return true;
}

static void *keep_asking(void *context) {
    static const char *const ROUTES[] = {"runs", "names", "settings", "values", "curves"};
    watching *watch = context;
    for (size_t turn = 0; !watch->is_done; turn++) {
        tally_buffer out = {0};
        watch->failures +=
            tally_board_answer(watch->board, ROUTES[turn % 5], CHART, 3, &out, NULL) != TALLY_OK;
        tally_buffer_free(&out);
        tally_status status =
            turn % 20 ? TALLY_OK : tally_board_csv(watch->board, CHART, 1, drop_part, NULL, NULL);
        watch->failures += status != TALLY_OK && status != TALLY_BUSY;
        usleep(2000);
    }
    return NULL;
}

static void wait_for_values(tally_board *board, int count, int last) {
    char wanted[100];
    snprintf(wanted, sizeof wanted, "{\"count\":%d,\"last\":{\"step\":%d,\"value\":%d.0}", count,
             count - 1, last);
    tally_error error;
    int matches = 0;
    for (double deadline = tally_steady_time() + 60;
         matches < RUNS && tally_steady_time() < deadline; usleep(10000)) {
        tally_buffer out = {0};
        assert_ok(tally_board_answer(board, "values", CHART, 1, &out, &error));
        matches = 0;
        for (const char *at = tally_buffer_text(&out); (at = strstr(at, wanted)); at++)
            matches++;
        tally_buffer_free(&out);
    }
    assert_int_equal(matches, RUNS);
}

static void answers_keep_up_with_the_runs(void **state) {
    tally_error error;
    watching watch = {0};
    assert_ok(tally_board_watch(*state, &watch.board, &error));
    pthread_t askers[ASKERS];
    for (int index = 0; index < ASKERS; index++)
        assert_int_equal(pthread_create(&askers[index], NULL, keep_asking, &watch), 0);
    tally_run *runs[RUNS];
    for (int index = 0; index < RUNS; index++) {
        char dir[4096];
        snprintf(dir, sizeof dir, "%s/%d", (char *)*state, index);
        tally_run_options options = tally_run_defaults();
        options.dir = dir;
        assert_ok(tally_run_open(&options, &runs[index], &error));
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (int index = 0; index < RUNS; index++) {
            if (round == ROUNDS - 1)
                assert_ok(tally_rewind(runs[index], 10, NULL, &error));
            for (int step = 0; step < STEPS; step++) {
                assert_ok(log_mean(runs[index], "loss", round, &error));
                assert_ok(tally_commit(runs[index], NULL, &error));
            }
            assert_ok(tally_flush(runs[index], &error));
        }
        wait_for_values(watch.board, STEPS + (round == ROUNDS - 1 ? 10 : round * STEPS), round);
    }
    watch.is_done = true;
    for (int index = 0; index < ASKERS; index++)
        pthread_join(askers[index], NULL);
    assert_int_equal(watch.failures, 0);
    tally_board_free(watch.board);
    for (int index = 0; index < RUNS; index++) {
        assert_ok(tally_close(runs[index], &error));
        tally_run_free(runs[index]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(answers_keep_up_with_the_runs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
