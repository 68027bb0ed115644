/* Limits that Python reaches only at great cost, or not at all. Memory that is past a limit here
 * cannot be read, so a refusal that looked at it would crash. */
#include <sys/mman.h>

#include "base/limits.h"
#include "exchange/gather.h"
#include "runlog/format.h"
#include "sinks/position.h"
#include "steptally/collective.h"
#include "steptally/sink.h"
#include "support/logging.h"
#include "support/ranks.h"
#include "support/testing.h"

enum { TOO_MANY_BYTES = (1 << 30) + 1, READABLE_BYTES = 1 << 16 };

static int map_huge_block(void **state) {
    *state = mmap(NULL, TOO_MANY_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return *state == MAP_FAILED || mprotect(*state, READABLE_BYTES, PROT_READ);
}

static int unmap_huge_block(void **state) { return munmap(*state, TOO_MANY_BYTES); }

static tally_status send_huge_frame(test_rank *self) {
    tally_gather gather;
    TALLY_TRY(tally_gather_init(&gather, &self->transport, &self->error));
    tally_frame frame = {.body =
                             tally_cursor_over(self->argument, self->rank ? TOO_MANY_BYTES : 1)};
    tally_status status = tally_gather_frames(&gather, &frame, &self->error);
    tally_gather_free(&gather);
    return status;
}

static void a_frame_over_the_limit_fails_all_ranks_in_one_small_gather(void **state) {
    test_rank ranks[2];
    run_test_ranks(ranks, 2, send_huge_frame, *state);
    for (int rank = 0; rank < 2; rank++) {
        assert_int_equal(ranks[rank].status, TALLY_SYNC);
        assert_contains(ranks[rank].error.message, "rank 1 has more than 1024 MiB to send");
        assert_int_equal(ranks[rank].gather_count, 1);
    }
}

static void a_value_over_the_limit_is_refused_and_the_group_goes_on(void **state) {
    tally_error error;
    tally_group *group;
    assert_ok(tally_group_open(NULL, &group, &error));
    tally_parcel parcel = {TALLY_PARCEL_BYTES, tally_int(0), *state, (1023 << 20) + 1};
    assert_refused(tally_broadcast(group, 0, &parcel, &error), "over the limit");
    assert_ok(tally_barrier(group, &error));
    tally_group_free(group);
}

static void a_record_over_the_limit_is_never_written(void **state) {
    size_t size = TALLY_FRAME_HEAD + TOO_MANY_BYTES;
    tally_buffer record = {.data = *state, .length = size, .capacity = size + 4};
    assert_false(tally_record_end(&record, 0, TALLY_RECORD_ROW));
    assert_int_equal(record.length, 0);
}

static void ids_over_the_limit_are_refused_unread(void **state) {
    tally_error error;
    tally_run *run;
    tally_metric *metric;
    tally_run_options options = tally_run_defaults();
    options.sync_every = TALLY_SYNC_NEVER;
    assert_ok(tally_run_open(&options, &run, &error));
    tally_metric_options with_rate = reduced_by(TALLY_SUM | TALLY_RATE);
    assert_ok(tally_define(run, "a", &with_rate, &metric, &error));
    tally_samples samples = {sizeof samples, 1, *state, NULL, *state, TALLY_DTYPE_INT64, 0};
    assert_ok(tally_log_samples(metric, &samples, tally_int(1), &error));
    assert_ok(tally_commit(run, NULL, &error)); /* The rate's window stays open. */
    samples.count = TALLY_MAX_WINDOW_IDS;
    assert_refused(tally_log_samples(metric, &samples, tally_int(1), &error), "33554432 ids");
    assert_ok(tally_close(run, &error));
    tally_run_free(run);
}

static tally_status ignore_row(void *self, const tally_row *row, tally_error *error) {
    (void)self, (void)row, (void)error;
    return TALLY_OK;
}

static void a_sinks_name_or_note_over_the_limit_is_refused(void **state) {
    tally_error error;
    char *text = calloc(TALLY_MAX_NOTE_BYTES + 2, 1);
    assert_non_null(text);
    tally_sink sink = {
        .size = sizeof sink, .name = memset(text, 'x', 4097), .write_row = ignore_row};
    tally_run_options options = tally_run_defaults();
    options.custom_sinks = &(const tally_sink *){&sink};
    options.custom_sink_count = 1;
    tally_run *run;
    assert_refused(tally_run_open(&options, &run, &error), "over 4096 bytes");

    memset(text, 'x', TALLY_MAX_NOTE_BYTES + 1);
    tally_position_key key = {*state, "run", "sink"};
    assert_refused(tally_position_save(key, &(tally_saved_position){.note = text}, false, &error),
                   "note is longer than");
    free(text);
}

#define huge_test(test) cmocka_unit_test_setup_teardown(test, map_huge_block, unmap_huge_block)

int main(void) {
    const struct CMUnitTest tests[] = {
        huge_test(a_frame_over_the_limit_fails_all_ranks_in_one_small_gather),
        huge_test(a_value_over_the_limit_is_refused_and_the_group_goes_on),
        huge_test(a_record_over_the_limit_is_never_written),
        huge_test(ids_over_the_limit_are_refused_unread),
        scratch_test(a_sinks_name_or_note_over_the_limit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
