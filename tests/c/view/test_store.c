/* A store gives back each point as it came, whatever its packing and wherever its bytes are. */
#include <math.h>

#include "support/testing.h"
#include "view/chart/series_cursor.h"

enum { ROWS = 20000, SERIES = 6 };
static const char *const NAMES[SERIES] = {"even", "single", "double", "sparse", "early", "late"};

typedef struct model {
    int64_t steps[ROWS];
    bool has[SERIES][ROWS];
    double values[SERIES][ROWS];
} model;

static void make_up(model *run, uint64_t seed) {
    for (int row = 0; row < ROWS; row++) {
        uint64_t bits = next_random(&seed);
        double any = (double)(bits >> 11) / 3;
        double values[SERIES] = {3 * row, bits % 999 ? (float)any : NAN, any, row, -any, 1e300};
        bool has[SERIES] = {true, true, bits % 5000, bits % 97 == 0, row<70, row> 15000};
        /* Now and then an evaluation of an earlier step. */
        bool goes_back = bits % 301 == 0 && !has[3];
        run->steps[row] = goes_back ? (int64_t)((bits >> 20) % (uint64_t)(row + 1)) : row;
        for (int series = 0; series < SERIES; series++) {
            run->has[series][row] = has[series];
            run->values[series][row] = values[series];
        }
    }
}

static void fill(tally_loaded_run *loaded, const model *run, uint64_t seed) {
    tally_error error;
    tally_row_batch batch = {0};
    for (int row = 0; row < ROWS; row++) {
        tally_point points[SERIES];
        tally_row whole = {.step = run->steps[row], .points = points};
        for (uint32_t series = 0; series < SERIES; series++) {
            tally_names_add(&loaded->names, NAMES[series], strlen(NAMES[series]));
            if (run->has[series][row])
                points[whole.count++] =
                    (tally_point){NAMES[series], series, 0, tally_float(run->values[series][row])};
        }
        assert_ok(tally_row_batch_add(&batch, &loaded->live, &whole, 0, NULL, &error));
        if (next_random(&seed) % (row < 3000 ? 9 : 1500) == 0 || row == ROWS - 1)
            assert_true(tally_row_batch_pack(&batch, loaded->live.spool) &&
                        tally_store_take(&loaded->live, &batch));
    }
    tally_row_batch_free(&batch);
}

/* The value of "sparse" is its step, and its steps rise. */
static double sparse_at(const model *run, int64_t step) {
    while (step >= 0 && !run->has[3][step])
        step--;
    return step < 0 ? NAN : (double)step;
}

static void check_series(const tally_loaded_run *loaded, const model *run, int series) {
    tally_error error;
    tally_series_cursor cursor = {.name = NAMES[series], .axis = {TALLY_X_SERIES, "sparse"}};
    int64_t count = 0;
    double least = INFINITY;
    for (size_t row = 0, index = 0; row < ROWS; row++) {
        if (!run->has[series][row])
            continue;
        if (index == cursor.block.values.count) {
            assert_ok(tally_series_cursor_next(&cursor, loaded, &error));
            index = 0;
        }
        assert_true(index < cursor.block.values.count);
        assert_value_equal(tally_float(cursor.block.values.items[index]),
                           tally_float(run->values[series][row]));
        assert_int_equal(cursor.block.of_rows[TALLY_STEPS].items[index], run->steps[row]);
        assert_value_equal(tally_float(cursor.x[index++]),
                           tally_float(sparse_at(run, run->steps[row])));
        least = fmin(least, run->values[series][row]);
        count++;
    }
    assert_ok(tally_series_cursor_next(&cursor, loaded, &error));
    assert_int_equal(cursor.block.values.count, 0);
    assert_int_equal(loaded->live.summaries[series].count, count);
    assert_value_equal(loaded->live.summaries[series].least.value, tally_float(least));
    tally_series_cursor_free(&cursor);
}

/* Gives the bytes that were in memory. */
static size_t check_with_budget(size_t budget, uint64_t seed) {
    static model run;
    make_up(&run, seed);
    tally_spool spool;
    tally_spool_init(&spool, budget);
    tally_loaded_run *loaded = tally_loaded_run_new(&spool);
    fill(loaded, &run, seed);
    assert_in_range(loaded->live.segment_count, 2, 30);
    for (int series = 0; series < SERIES; series++)
        check_series(loaded, &run, series);
    size_t held = spool.held;
    tally_loaded_run_free(loaded);
    assert_int_equal(spool.held, 0);
    tally_spool_free(&spool);
    return held;
}

static void points_past_the_budget_go_to_a_file_or_else_stay(void **state) {
    setenv("TMPDIR", *state, 1);
    for (uint64_t seed = 0; seed < 4; seed++)
        assert_in_range(check_with_budget(seed * 50000, seed), 0, seed * 50000 + 4096);
    setenv("TMPDIR", "/no/such/folder", 1);
    assert_true(check_with_budget(0, 5) > (size_t)ROWS * sizeof(double));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(points_past_the_budget_go_to_a_file_or_else_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
