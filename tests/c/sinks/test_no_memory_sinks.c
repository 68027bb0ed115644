/* Each allocation fails in turn, on a run's thread and on its sinks'. */
#include <stdio.h>

#include "faults/memory.h"
#include "sinks/catalog.h"
#include "sinks/wandb/sink.h"
#include "steptally/mlflow.h"
#include "support/logging.h"
#include "support/testing.h"

static const tally_setting config[] = {{.key = "a@b", .kind = TALLY_SETTING_TEXT, .text = "c"}};

static bool write_rows(tally_run *run, const char *name, outcome *found) {
    tally_error error;
    for (int i = 0; i < 2; i++)
        if (!went_well(found, log_mean(run, name, (double)tally_run_step(run), &error), &error) ||
            !went_well(found, tally_commit(run, NULL, &error), &error))
            return false;
    return went_well(found, tally_flush(run, &error), &error);
}

/* A column comes late, and a row is superseded after the sinks have had it. */
static void write_run(tally_run_options options, outcome *found) {
    tally_error error;
    tally_run *run;
    options.config = config;
    options.config_count = 1;
    options.context = found;
    options.on_warning = count_warning;
    if (went_well(found, tally_run_open(&options, &run, &error), &error) &&
        write_rows(run, "a", found) && write_rows(run, "a/b", found) &&
        went_well(found, tally_rewind(run, 3, NULL, &error), &error) &&
        write_rows(run, "c@", found))
        went_well(found, tally_close(run, &error), &error);
    tally_run_free(run);
}

/* A row with an attachment of each kind, written with enough memory. */
static void write_media(const char *dir) {
    static const uint8_t jpeg[] = {0xFF, 0xD8, 0xFF, 0xE0, 0, 2, 0xFF, 0xC2, 0, 8, 8, 1, 2, 0, 3};
    tally_media_cell cell = {.kind = TALLY_SETTING_TEXT, .text = {"in a cell", 9}};
    tally_media_table table = {1, &(const char *){"column"}, 1, &cell};
    tally_run_options options = tally_run_defaults();
    options.dir = dir;
    options.context = &(outcome){0};
    options.on_warning = count_warning;
    tally_error error;
    tally_run *run;
    assert_ok(tally_run_open(&options, &run, &error));
    assert_ok(tally_log_text(run, "text", "in a text", 9, &error));
    assert_ok(tally_log_table(run, "table", &table, &error));
    assert_ok(tally_log_image(run, "image", jpeg, sizeof jpeg, "in a caption", &error));
    assert_ok(log_as(run, "histogram", reduced_by(TALLY_HISTOGRAM), tally_int(1), &error));
    assert_ok(tally_close(run, &error));
    tally_run_free(run);
}

/* ---- Files ---- */

static const char *const file_sinks[] = {"csv", "jsonl", "tensorboard"};

/* Whatever failed, a later sync with enough memory leaves the run log's rows in the sink's file. */
static void check_file(const char *dir, const char *sink, outcome *found) {
    static outcome logged, delivered;
    logged.length = delivered.length = 0;
    note_rows_at(&logged, dir);
    if (!logged.length)
        return;
    tally_error error;
    tally_sync_options options = {.size = sizeof options, .sinks = &sink, .sink_count = 1};
    if (tally_sync(dir, &options, &error) != TALLY_OK)
        note_text(found, WRONG "%s\n", error.message);
    char path[4096];
    snprintf(path, sizeof path, "%s/run.tally", dir);
    remove(path);
    note_rows_at(&delivered, dir);
    note_text(found, "%s", logged.text);
    if (logged.length != delivered.length || strcmp(logged.text, delivered.text) != 0)
        note_text(found, WRONG "the file differs from the run log\n");
}

static void try_file_sink(const char *dir, const void *sink, outcome *found) {
    tally_run_options options = tally_run_defaults();
    options.dir = dir;
    options.sinks = &(const char *){sink};
    options.sink_count = 1;
    act_as(0);
    write_run(options, found);
    end_shortage();
    /* The row that the rewind supersedes stays if it does not come to that. */
    note_text(found, "step 3 epoch 0 a/b=3\n");
    check_file(dir, sink, found);
}

static void a_file_sink_catches_up_after_any_failure(void **state) {
    (void)state;
    for (int i = 0; i < 3; i++)
        fail_each_allocation(try_file_sink, file_sinks[i], LIBRARY_THREADS, JUST_ONCE);
    fail_each_allocation(try_file_sink, "csv", LIBRARY_THREADS, FOR_GOOD);
    for (int i = 0; i < 3; i++)
        fail_each_allocation(try_file_sink, file_sinks[i], 0, i % 2 ? FOR_GOOD : JUST_ONCE);
}

static void note_sink(void *found, const tally_sink_state *state) {
    note_text(found, "%s is %d behind\n", state->name, (int)state->rows_behind);
}

static void try_sync(const char *dir, const void *argument, outcome *found) {
    (void)argument;
    tally_error error;
    tally_run_options options = tally_run_defaults();
    options.dir = dir;
    options.sinks = file_sinks;
    options.sink_count = 3;
    write_run(options, found);
    options.sink_count = 0;
    write_run(options, found);
    tally_sync_options hooks = {
        .size = sizeof hooks, .context = found, .on_warning = count_warning};
    act_as(0);
    if (went_well(found, tally_list_sinks(dir, note_sink, found, &error), &error) &&
        went_well(found, tally_sync(dir, &hooks, &error), &error))
        went_well(found, tally_list_sinks(dir, note_sink, found, &error), &error);
}

static void sync_brings_sinks_up_to_date_or_gives_an_error(void **state) {
    (void)state;
    fail_each_allocation(try_sync, NULL, 0, JUST_ONCE);
}

static void try_media(const char *dir, const void *argument, outcome *found) {
    (void)argument;
    tally_error error;
    tally_sync_options sync = {.size = sizeof sync,
                               .sinks = file_sinks + 2,
                               .sink_count = 1,
                               .context = found,
                               .on_warning = count_warning};
    write_media(dir);
    act_as(0);
    went_well(found, tally_sync(dir, &sync, &error), &error);
    end_shortage();
    assert_ok(tally_sync(dir, &sync, &error));

    char path[4096];
    snprintf(path, sizeof path, "%s/run.tally", dir);
    remove(path);
    tally_reader *reader;
    tally_item item;
    size_t count = 0;
    assert_ok(tally_reader_open(dir, &reader, &error));
    tally_reader_list_attachments(reader, TALLY_ALL_ATTACHMENTS);
    while (tally_reader_next(reader, &item, NULL) == TALLY_OK && (item.row || item.event))
        count += item.row ? item.row->attachment_count : 0;
    tally_reader_free(reader);
    note_text(found, "%s%zu attachments\n", count == 4 ? "" : WRONG, count);
}

static void tensorboard_gets_each_attachment_once(void **state) {
    (void)state;
    fail_each_allocation(try_media, NULL, LIBRARY_THREADS, JUST_ONCE);
}

/* ---- Parts ---- */

static void write_part(const char *dir, const char *part, outcome *found) {
    tally_run_options options = tally_run_defaults();
    options.dir = dir;
    options.part = part;
    options.context = found;
    options.on_warning = count_warning;
    tally_error error;
    tally_run *run;
    if (went_well(found, tally_run_open(&options, &run, &error), &error) &&
        write_rows(run, part, found))
        went_well(found, tally_close(run, &error), &error);
    tally_run_free(run);
}

static size_t count_rows(const char *dir, const char *name) {
    static outcome rows;
    rows.length = 0;
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", dir, name);
    note_rows_at(&rows, path);
    size_t count = 0;
    for (size_t i = 0; i < rows.length; i++)
        count += strncmp(rows.text + i, "step ", strlen("step ")) == 0;
    return count;
}

/* The first part comes before the run, and the second feeds the sink that the run has had. */
static void try_parts(const char *dir, const void *argument, outcome *found) {
    (void)argument;
    tally_error error;
    tally_sync_options sync = {.size = sizeof sync,
                               .sinks = file_sinks + 1,
                               .sink_count = 1,
                               .context = found,
                               .on_warning = count_warning};
    act_as(0);
    write_part(dir, "first", found);
    if (went_well(found, tally_sync(dir, &sync, &error), &error)) {
        write_part(dir, "second", found);
        went_well(found, tally_list_sinks(dir, note_sink, found, &error), &error);
    }
    end_shortage();
    size_t logged = count_rows(dir, "run.first.tally") + count_rows(dir, "run.second.tally");
    if (logged &&
        (tally_sync(dir, &sync, &error) != TALLY_OK || count_rows(dir, "metrics.jsonl") != logged))
        note_text(found, WRONG "the file differs from the parts' logs\n");
}

static void parts_reach_a_sink_after_any_failure(void **state) {
    (void)state;
    fail_each_allocation(try_parts, NULL, 0, JUST_ONCE);
    fail_each_allocation(try_parts, NULL, LIBRARY_THREADS, JUST_ONCE);
}

/* ---- A sink of the caller's ---- */

static tally_status keep_row(void *found, const tally_row *row, tally_error *error) {
    (void)error;
    note_row(found, row);
    return TALLY_OK;
}

static void try_own_sink(const char *dir, const void *has_folder, outcome *found) {
    static outcome given;
    given.length = 0;
    tally_sink sink = {
        .size = sizeof sink, .name = "own", .self = &given, .local = true, .write_row = keep_row};
    tally_run_options options = tally_run_defaults();
    options.dir = has_folder ? dir : NULL;
    options.custom_sinks = &(const tally_sink *){&sink};
    options.custom_sink_count = 1;
    act_as(0);
    write_run(options, found);
    note_text(found, "%.*s", (int)given.length, given.text);
}

static void a_sink_of_the_callers_gets_right_rows(void **state) {
    (void)state;
    fail_each_allocation(try_own_sink, NULL, 0, JUST_ONCE);
    fail_each_allocation(try_own_sink, NULL, LIBRARY_THREADS, JUST_ONCE);
    fail_each_allocation(try_own_sink, "folder", LIBRARY_THREADS, JUST_ONCE);
}

/* ---- Servers ---- */

static bool sync_to(const tally_sink *sink, const char *dir, outcome *found) {
    tally_error error;
    tally_sync_options sync = {.size = sizeof sync,
                               .custom_sinks = &sink,
                               .custom_sink_count = 1,
                               .context = found,
                               .on_warning = count_warning};
    return went_well(found, tally_sync(dir, &sync, &error), &error);
}

/* `wanted` ends with NULL. */
static void note_sent(outcome *found, const char *requests, const char *const *wanted) {
    for (; *wanted; wanted++)
        note_text(found, "%s%s\n", strstr(requests, *wanted) ? "" : WRONG "lost ", *wanted);
}

/* ---- MLflow ---- */

static tally_status open_client(void *self, const char *uri, tally_sink_context *context,
                                tally_error *error) {
    (void)self, (void)uri, (void)context, (void)error;
    return TALLY_OK;
}

/* Keeps the requests, and gives one reply that suits them all. */
static tally_status answer(void *requests, const char *path, const char *body,
                           tally_mlflow_reply *reply, tally_error *error) {
    (void)error;
    note_text(requests, "%s %s\n", path, body ? body : "");
    reply->status = 200;
    reply->body = "{\"experiment\": {\"experiment_id\": \"1\"}, \"run\": {\"info\": {\"run_id\": "
                  "\"r\", \"artifact_uri\": \"mlflow-artifacts:/1/r\"}, \"data\": {\"metrics\": "
                  "[{\"key\": \"a\", \"step\": 9}], \"tags\": "
                  "[{\"key\": \"steptally.metrics.0\", \"value\": \"b = c\"}]}}}";
    reply->length = strlen(reply->body);
    return TALLY_OK;
}

static void try_mlflow(const char *dir, const void *argument, outcome *found) {
    (void)argument;
    static outcome requests;
    requests.length = 0;
    tally_error error;
    tally_run_options options = tally_run_defaults();
    options.dir = dir;
    write_run(options, found);

    tally_sink sink;
    tally_mlflow_client client = {sizeof client, &requests, open_client, answer, NULL};
    act_as(0);
#if TALLY_HAVE_CURL
    /* This one is made and released, but never started, so it connects to nothing. */
    if (went_well(found, tally_mlflow_sink("http://ada:pw@host.invalid", &sink, &error), &error))
        sink.release(sink.self);
#endif
    if (!went_well(found, tally_mlflow_client_sink("db://ada:pw@db", &client, &sink, &error),
                   &error) ||
        !sync_to(&sink, dir, found))
        return;
    static const char *const sent[] = {"\"a\",\"value\":0.0",
                                       "\"a/b\",\"value\":2.0",
                                       "\"value\":4.0",
                                       "\"value\":\"c\"",
                                       "FINISHED",
                                       NULL};
    note_sent(found, requests.text, sent);
}

static void try_mlflow_uploads(const char *dir, const void *argument, outcome *found) {
    (void)argument;
    static outcome requests;
    requests.length = 0;
    *requests.text = 0;
    write_media(dir);
    tally_error error;
    tally_sink sink;
    tally_mlflow_client client = {sizeof client, &requests, open_client, answer, NULL};
    assert_ok(tally_mlflow_client_sink("db://db", &client, &sink, &error));
    /* A caller's client gets files only if it asks for them. */
    sink.size = sizeof sink;
    sink.attachment_kinds = TALLY_ALL_ATTACHMENTS;
    act_as(0);
    if (!sync_to(&sink, dir, found))
        return;
    /* The last is "in a caption", in base64. */
    static const char *const sent[] = {"1/r/texts/text/", "1/r/tables/table/", "1/r/histograms/",
                                       ".jpeg",           "aW4gYSBjYXB0aW9u",  NULL};
    note_sent(found, requests.text, sent);
    /* A file that is cut short or misplaced gives a line that the first trial lacks. */
    for (const char *line = requests.text; (line = strstr(line, "artifacts/upload")); line++)
        note_text(found, "%.*s\n", (int)strcspn(line, "\n"), line);
}

static void mlflow_is_sent_everything_in_the_end(void **state) {
    (void)state;
    fail_each_allocation(try_mlflow_uploads, NULL, LIBRARY_THREADS, JUST_ONCE);
    fail_each_allocation(try_mlflow, NULL, 0, JUST_ONCE);
    fail_each_allocation(try_mlflow, NULL, LIBRARY_THREADS, JUST_ONCE);
}

/* ---- W&B ---- */

/* The worker keeps the requests in a file, and has a reply that suits them all. */
static tally_status name_worker(void *path, const tally_sink_context *context,
                                tally_buffer *command, tally_buffer *environment,
                                tally_error *error) {
    (void)context;
    (void)error;
    static const char words[] =
        "/bin/sh\0-c\0while read -r line; do printf %s \"$line\" >> \"$0\"; "
        "printf 'done\\t0\\t\\tid\\n' >&0; done";
    tally_put_bytes(command, words, sizeof words);
    tally_put_bytes(command, path, strlen(path) + 1);
    tally_put_bytes(environment, "WANDB_PROJECT=p", sizeof "WANDB_PROJECT=p");
    return TALLY_OK;
}

static void release_nothing(void *self) { (void)self; }

static void try_wandb(const char *dir, const void *argument, outcome *found) {
    (void)argument;
    tally_error error;
    tally_run_options options = tally_run_defaults();
    options.dir = dir;
    write_run(options, found);
    write_media(dir);

    char path[4096], requests[1 << 14] = "";
    snprintf(path, sizeof path, "%s/requests", dir);
    tally_sink sink;
    tally_wandb_client client = {path, name_worker, NULL, release_nothing};
    act_as(0);
    if (!went_well(found, tally_wandb_sink("", &client, &sink, &error), &error) ||
        !sync_to(&sink, dir, found))
        return;
    end_shortage();
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    assert_non_null(fgets(requests, sizeof requests, file));
    fclose(file);
    static const char *const sent[] = {
        "\"project\":\"p\"", "{\"a\":0.0}", "{\"c@\":4.0}", "a@b",           "\"exit_code\":0",
        "in a text",         "in a cell",   "in a caption", "\"histogram\"", NULL};
    note_sent(found, requests, sent);
}

static void wandb_is_sent_everything_in_the_end(void **state) {
    (void)state;
    fail_each_allocation(try_wandb, NULL, 0, JUST_ONCE);
    fail_each_allocation(try_wandb, NULL, LIBRARY_THREADS, JUST_ONCE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_sink_catches_up_after_any_failure),
        cmocka_unit_test(sync_brings_sinks_up_to_date_or_gives_an_error),
        cmocka_unit_test(tensorboard_gets_each_attachment_once),
        cmocka_unit_test(parts_reach_a_sink_after_any_failure),
        cmocka_unit_test(a_sink_of_the_callers_gets_right_rows),
        cmocka_unit_test(mlflow_is_sent_everything_in_the_end),
        cmocka_unit_test(wandb_is_sent_everything_in_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
