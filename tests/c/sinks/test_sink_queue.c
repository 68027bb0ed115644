#include "support/testing.h"

#include "sinks/queue.h"

static void a_full_queue_drops_whole_rows_and_recovers(void **state) {
    (void)state;
    enum { WIDTH = 1000 };
    static tally_point points[WIDTH];
    for (uint32_t series = 0; series < WIDTH; series++)
        points[series] = (tally_point){"loss", series, TALLY_POINT_TOTAL, tally_float(0.25)};
    tally_row row = {sizeof row, .count = WIDTH, .points = points};
    tally_queue *queue = tally_queue_new(0);
    while (tally_queue_offer_row(queue, &row))
        row.step++;
    assert_in_range(row.step * WIDTH, TALLY_QUEUE_BYTES / 24, TALLY_QUEUE_BYTES / 8);

    tally_queue_refill(queue);
    assert_true(tally_queue_offer_row(queue, &row));
    tally_error error;
    tally_entry entry;
    for (int64_t step = 0; step <= row.step; step++) {
        if (step == row.step)
            tally_queue_refill(queue);
        assert_ok(tally_queue_next(queue, &entry, &error));
        assert_int_equal(entry.row.step, step);
        assert_string_equal(entry.row.points[WIDTH - 1].name, "loss");
        assert_int_equal(entry.row.points[WIDTH - 1].flags, TALLY_POINT_TOTAL);
        assert_value_equal(entry.row.points[WIDTH - 1].value, tally_float(0.25));
    }
    assert_ok(tally_queue_next(queue, &entry, &error));
    assert_int_equal(entry.kind, TALLY_ENTRY_NONE);
    tally_queue_free(queue);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_queue_drops_whole_rows_and_recovers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
