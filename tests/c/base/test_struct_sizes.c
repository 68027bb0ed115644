/* Readers, sinks and groups, given the structs of the first release and those of a later one. */
#include "base/structs.h"
#include "steptally/collective.h"
#include "support/testing.h"

enum { LATER_BYTES = 24, UNTOUCHED = 0xA5 };

typedef struct program {
    const char *dir;
    size_t added; /* How many bytes its structs have beyond those of the first release. */
} program;

/* The struct as that program has it, with no room to spare, so that the sanitizer sees an overrun.
 * Its later fields are UNTOUCHED. */
static void *copy_for(program self, const void *fields, size_t first_size) {
    size_t *copy = memset(malloc(first_size + self.added), UNTOUCHED, first_size + self.added);
    memcpy(copy, fields, first_size);
    *copy = first_size + self.added;
    return copy;
}

static void check_and_free(program self, void *copy, size_t first_size) {
    for (size_t i = 0; i < self.added; i++)
        assert_int_equal(((uint8_t *)copy)[first_size + i], UNTOUCHED);
    free(copy);
}

static void write_run(program self) {
    tally_error error;
    tally_run_options options = tally_run_defaults();
    options.dir = self.dir;
    tally_run *run;
    assert_ok(tally_run_open(&options, &run, &error));
    tally_metric *loss;
    assert_ok(tally_define(run, "loss", NULL, &loss, &error));
    assert_ok(tally_log(loss, tally_float(0.5), tally_int(1), &error));
    assert_ok(tally_commit(run, NULL, &error));
    assert_ok(tally_close(run, &error));
    tally_run_free(run);
}

static void read_run(program self) {
    tally_error error;
    tally_reader *reader;
    tally_history *history;
    assert_ok(tally_reader_open(self.dir, &reader, &error));
    assert_ok(tally_history_load(reader, &history, &error));

    size_t info_size =
        self.added ? sizeof(tally_run_info) : TALLY_SIZE_UP_TO(tally_run_info, note_count);
    tally_run_info *info = copy_for(self, &(tally_run_info){.note_count = 9}, info_size);
    tally_reader_info(reader, info);
    assert_int_equal(info->size, info_size + self.added);
    assert_string_equal(info->names[0], "loss");
    assert_int_equal(info->note_count, 0);
    check_and_free(self, info, info_size);

    size_t series_size = TALLY_SIZE_UP_TO(tally_series, wall_times);
    tally_series *series = copy_for(self, &(tally_series){0}, series_size);
    assert_ok(tally_history_series(history, 0, series, &error));
    assert_int_equal(series->size, series_size + self.added);
    assert_true(*(const double *)series->values == 0.5 && series->wall_times[0] > 0);
    series->size = series_size - 1;
    assert_int_equal(tally_history_series(history, 0, series, &error), TALLY_INVALID);
    check_and_free(self, series, series_size);
    tally_history_free(history);
    tally_reader_free(reader);
}

static tally_status count_row(void *calls, const tally_row *row, tally_error *error) {
    (void)row, (void)error;
    ++*(int *)calls;
    return TALLY_OK;
}

static void count_release(void *calls) { *(int *)calls += 10; }

static void count_done(void *calls, const char *sink, int64_t rows, bool done) {
    (void)sink, (void)rows;
    *(int *)calls += 100 * done;
}

static void sync_run(program self) {
    tally_error error;
    int sink_calls = 0, hook_calls = 0;
    tally_sink fields = {.name = "counter",
                         .self = &sink_calls,
                         .durable = true,
                         .write_row = count_row,
                         .release = count_release};
    tally_sink *sink = copy_for(self, &fields, TALLY_SIZE_UP_TO(tally_sink, release));
    tally_sync_options given = {.custom_sinks = &(const tally_sink *){sink},
                                .custom_sink_count = 1,
                                .context = &hook_calls,
                                .on_progress = count_done};
    tally_sync_options *options =
        copy_for(self, &given, TALLY_SIZE_UP_TO(tally_sync_options, on_progress));
    assert_ok(tally_sync(self.dir, options, &error));
    assert_int_equal(sink_calls + hook_calls, 111);
    free(options);
    free(sink);
}

static tally_status answer(void *self, const char *path, const char *body,
                           tally_mlflow_reply *reply, tally_error *error) {
    (void)self, (void)path, (void)body, (void)error;
    reply->status = 200;
    return TALLY_OK;
}

static void make_mlflow_sink(program self, bool sets_size) {
    tally_error error;
    int calls = 0;
    tally_mlflow_client fields = {.self = &calls, .call = answer, .release = count_release};
    tally_mlflow_client *client =
        copy_for(self, &fields, TALLY_SIZE_UP_TO(tally_mlflow_client, release));
    client->size *= sets_size;
    size_t sink_size = TALLY_SIZE_UP_TO(tally_sink, release);
    tally_sink *sink = copy_for(self, &(tally_sink){0}, sink_size);
    assert_ok(tally_mlflow_client_sink("db://store", client, sink, &error));
    assert_int_equal(sink->size, sink_size); /* So that nobody reads the later fields. */
    sink->release(sink->self);
    assert_int_equal(calls, 10);
    check_and_free(self, sink, sink_size);
    free(client);
}

static tally_status gather_alone(void *self, const void *block, size_t block_size, void *blocks,
                                 tally_error *error) {
    (void)self, (void)error;
    memcpy(blocks, block, block_size);
    return TALLY_OK;
}

static void open_group(program self) {
    tally_error error;
    int calls = 0;
    tally_transport fields = {.name = "alone",
                              .world_size = 1,
                              .self = &calls,
                              .all_gather = gather_alone,
                              .release = count_release};
    tally_transport *transport = copy_for(
        self, &fields, self.added ? sizeof fields : TALLY_SIZE_UP_TO(tally_transport, release));
    tally_group *group;
    assert_ok(tally_group_open(transport, &group, &error));
    assert_ok(tally_barrier(group, &error));
    tally_group_free(group);
    assert_int_equal(calls, 10);
    free(transport);
}

static void use_all(program self) {
    write_run(self);
    read_run(self);
    sync_run(self);
    make_mlflow_sink(self, true);
    open_group(self);
}

static void the_structs_of_the_first_release_work(void **state) { use_all((program){*state, 0}); }

static void later_structs_work_and_keep_their_other_fields(void **state) {
    use_all((program){*state, LATER_BYTES});
}

static void an_mlflow_client_may_leave_its_size_zero(void **state) {
    make_mlflow_sink((program){*state, 0}, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_structs_of_the_first_release_work),
        scratch_test(later_structs_work_and_keep_their_other_fields),
        scratch_test(an_mlflow_client_may_leave_its_size_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
