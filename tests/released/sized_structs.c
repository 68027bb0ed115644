/* Uses every struct that starts with `size`, and prints what it learns. It is built with a
 * release's headers.
 *
 * Each struct that it hands over ends where unmapped memory begins, so a library that reads or
 * writes a field which the release did not have stops it with SIGSEGV. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <steptally/collective.h>
#include <steptally/mlflow.h>
#include <steptally/read.h>
#include <steptally/steptally.h>

static tally_error failure;

#define REQUIRE(condition) require(condition, #condition)
#define TRY(call) require((call) == TALLY_OK, #call)
/* A struct from the library has at least the fields that the release had. */
#define REQUIRE_WHOLE(pointer) REQUIRE((pointer)->size >= sizeof *(pointer))
#define GUARDED(type, ...)                                                                         \
    ((type *)guarded(&(type){.size = sizeof(type), __VA_ARGS__}, sizeof(type)))

static void require(bool holds, const char *text) {
    if (!holds) {
        fprintf(stderr, "%s failed: %s\n", text, failure.message);
        exit(1);
    }
}

static void *guarded(const void *content, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    return memcpy(pages + page - size, content, size);
}

static void print_value(const char *name, tally_value value) {
    char text[TALLY_VALUE_TEXT_SIZE];
    tally_value_text(value, text);
    printf("  %s = %s\n", name, text);
}

static void print_row(const tally_row *row) {
    REQUIRE_WHOLE(row);
    printf("row at step %lld of epoch %lld\n", (long long)row->step, (long long)row->epoch);
    for (size_t i = 0; i < row->count; i++)
        print_value(row->points[i].name, row->points[i].value);
}

static void print_event(const tally_event *event) {
    REQUIRE_WHOLE(event);
    REQUIRE(event->message && event->wall_time > 0);
    printf("event %s at step %lld\n", event->kind, (long long)event->step);
}

static tally_status gather_alone(void *self, const void *block, size_t size, void *blocks,
                                 tally_error *error) {
    (void)self, (void)error;
    memcpy(blocks, block, size);
    return TALLY_OK;
}

static void print_release(void *name) { printf("released the %s\n", (const char *)name); }

static tally_transport *new_transport(void) {
    return GUARDED(tally_transport, .name = "alone", .world_size = 1, .self = "transport",
                   .all_gather = gather_alone, .release = print_release);
}

static tally_status open_sink(void *self, tally_sink_context *context, tally_error *error) {
    (void)self, (void)error;
    REQUIRE_WHOLE(context);
    printf("sink opened: live %d, id of %zu\n", context->live, strlen(context->run_id));
    return TALLY_OK;
}

static tally_status count_points(void *count, const tally_row *row, tally_error *error) {
    (void)error;
    REQUIRE_WHOLE(row);
    *(size_t *)count += row->count;
    return TALLY_OK;
}

static const tally_sink *new_sink(const char *name, size_t *count) {
    return GUARDED(tally_sink, .name = name, .self = count, .durable = true, .open = open_sink,
                   .write_row = count_points);
}

static void count_warning(void *count, const char *message) {
    (void)message;
    ++*(int *)count;
}

static void log_steps(tally_run *run) {
    tally_metric_options options = tally_metric_defaults();
    options.reduce = TALLY_MEAN | TALLY_MAX | TALLY_TOTAL;
    options.on_epoch = true;
    tally_metric *score, *loss;
    TRY(tally_define(run, "score", guarded(&options, sizeof options), &score, &failure));
    TRY(tally_define(run, "loss", NULL, &loss, &failure));
    for (int step = 0; step < 3; step++) {
        const double values[] = {0.1 * step, 0.7, 100};
        const int32_t weights[] = {1, 2, 3};
        const int64_t ids[] = {step, 10 + step, step};
        tally_samples *samples =
            GUARDED(tally_samples, .count = 3, .values = values, .weights = weights, .ids = ids,
                    .value_dtype = TALLY_DTYPE_FLOAT64, .weight_dtype = TALLY_DTYPE_INT32);
        TRY(tally_log_samples(score, samples, tally_int(1), &failure));
        TRY(tally_log(loss, tally_float(1.0 / step), tally_int(1), &failure));
        TRY(tally_commit(run, NULL, &failure));
    }
    TRY(tally_end_epoch(run, NULL, &failure));
}

static void write_run(const char *dir) {
    size_t points = 0;
    int warnings = 0;
    const tally_sink *sink = new_sink("first", &points);
    const tally_setting config = {"lr", TALLY_SETTING_NUMBER, tally_float(0.5), NULL};
    tally_run_options *options =
        GUARDED(tally_run_options, .dir = dir, .custom_sinks = &sink, .custom_sink_count = 1,
                .config = &config, .config_count = 1, .transport = new_transport(), .sync_every = 1,
                .context = &warnings, .on_warning = count_warning);
    tally_run *run;
    TRY(tally_run_open(options, &run, &failure));
    log_steps(run);
    tally_result *result = GUARDED(tally_result, .name = NULL);
    while (tally_next_change(run, result))
        print_value(result->name, result->value);
    REQUIRE(result->size == sizeof *result);
    TRY(tally_close(run, &failure));
    tally_run_free(run);
    printf("the sink got %zu points; %d warnings\n", points, warnings);
}

static void read_history(tally_reader *reader, const tally_run_info *info) {
    tally_history *history;
    TRY(tally_history_load(reader, &history, &failure));
    for (size_t i = 0; tally_history_event(history, i); i++)
        print_event(tally_history_event(history, i));
    tally_series *series = GUARDED(tally_series, .count = 0);
    for (uint32_t number = 0; number < info->name_count; number++) {
        TRY(tally_history_series(history, number, series, &failure));
        REQUIRE(series->size == sizeof *series && series->wall_times[0] > 0);
        printf("series of %zu points of kind %d, from step %lld\n", series->count, series->kind,
               (long long)series->steps[0]);
    }
    tally_history_free(history);
}

static void read_run(const char *dir) {
    tally_reader *reader;
    TRY(tally_reader_open(dir, &reader, &failure));
    tally_item *item = guarded(&(tally_item){NULL, NULL}, sizeof *item);
    do {
        TRY(tally_reader_next(reader, item, &failure));
        if (item->row)
            print_row(item->row);
        if (item->event)
            print_event(item->event);
    } while (item->row || item->event);
    tally_run_info *info = GUARDED(tally_run_info, .format = NULL);
    tally_reader_info(reader, info);
    REQUIRE(info->size == sizeof *info && info->config_count == 1);
    printf("%s in state %d, with %zu notes\n", info->format, info->state, info->note_count);
    print_value(info->config[0].key, info->config[0].number);
    read_history(reader, info);
    tally_reader_free(reader);
}

static void print_sink_state(void *context, const tally_sink_state *state) {
    (void)context;
    REQUIRE_WHOLE(state);
    printf("sink %s: %lld rows behind, finished %d\n", state->name, (long long)state->rows_behind,
           state->finished);
}

static void sync_sinks(const char *dir) {
    size_t points = 0;
    const tally_sink *sink = new_sink("second", &points);
    TRY(tally_sync(dir, GUARDED(tally_sync_options, .custom_sinks = &sink, .custom_sink_count = 1),
                   &failure));
    printf("the sink got %zu points\n", points);
    TRY(tally_list_sinks(dir, print_sink_state, NULL, &failure));
}

static tally_status open_client(void *self, const char *uri, tally_sink_context *context,
                                tally_error *error) {
    puts(uri);
    return open_sink(self, context, error);
}

static tally_status refuse_password(void *self, const char *path, const char *body,
                                    tally_mlflow_reply *reply, tally_error *error) {
    (void)self, (void)path, (void)body, (void)error;
    REQUIRE_WHOLE(reply);
    puts("the client was called");
    reply->status = 401;
    reply->body = "{}";
    reply->length = 2;
    return TALLY_OK;
}

static void sync_through_a_client(const char *dir) {
    int warnings = 0;
    tally_mlflow_client *client =
        GUARDED(tally_mlflow_client, .open = open_client, .call = refuse_password);
    tally_sink *sink = GUARDED(tally_sink, .name = NULL);
    TRY(tally_mlflow_client_sink("sqlite:///unused.db", client, sink, &failure));
    REQUIRE(sink->size == sizeof *sink);
    const tally_sink *sinks[] = {sink};
    tally_sync_options *options =
        GUARDED(tally_sync_options, .custom_sinks = sinks, .custom_sink_count = 1,
                .context = &warnings, .on_warning = count_warning);
    REQUIRE(tally_sync(dir, options, &failure) == TALLY_IO && warnings > 0);
}

static void reduce_in_a_group(void) {
    tally_group *group;
    tally_value sum;
    TRY(tally_group_open(new_transport(), &group, &failure));
    TRY(tally_all_reduce(group, TALLY_OP_SUM, tally_int(7), tally_int(1), &sum, &failure));
    print_value("sum", sum);
    tally_group_free(group);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    write_run(argv[1]);
    read_run(argv[1]);
    sync_sinks(argv[1]);
    sync_through_a_client(argv[1]);
    reduce_in_a_group();
    return 0;
}
