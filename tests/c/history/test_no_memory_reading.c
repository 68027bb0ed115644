/* Each allocation fails in turn, while every format is read, held, exported and imported. */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arrow_abi.h"
#include "faults/memory.h"
#include "support/testing.h"

#define SEEDS TESTS_DIR "/fuzz/seeds/"

static const char *const paths[] = {
    TESTS_DIR "/golden/v1.tally",
    TESTS_DIR "/golden/v1-nonfinite.tally",
    SEEDS "runlog/torn.tally",
    SEEDS "csv/european.csv",
    SEEDS "csv/long.tsv",
    SEEDS "csv/sparse.csv",
    SEEDS "jsonl/rows.jsonl",
    SEEDS "events/restart",
    SEEDS "events/tensorflow",
    TESTS_DIR "/golden/tensorflow/keras",
    SEEDS "wandb/older.wandb",
    SEEDS "wandb/typed.wandb",
    SEEDS "document/trainer.json",
    SEEDS "document/rows.json",
    SEEDS "document/download.json",
    SEEDS "document/lists.json",
    SEEDS "document/pandas.json",
    SEEDS "document/sacred.json",
    TESTS_DIR "/golden/dvclive/resumed",
    SEEDS "jsonl/mmcv.log.json",
    SEEDS "csv/ray.csv",
    TESTS_DIR "/golden/tools/lightning",
    TESTS_DIR "/golden/tools/mmengine_by_epoch",
    TESTS_DIR "/golden/tools/ray_tune",
};

static void note_info(tally_reader *reader, outcome *found) {
    tally_run_info info = {.size = sizeof info};
    tally_reader_info(reader, &info);
    note_text(found, "%s: %zu names, %zu notes\n", info.format, info.name_count, info.note_count);
    for (size_t i = 0; i < info.config_count; i++)
        note_text(found, "%s is of kind %d: %s\n", info.config[i].key, info.config[i].kind,
                  info.config[i].text ? info.config[i].text : "");
}

static bool read_rows(tally_reader *reader, outcome *found) {
    tally_error error;
    const tally_row *latest;
    if (!went_well(found, tally_reader_summarize(reader, &latest, &error), &error))
        return false;
    if (latest)
        note_row(found, latest);
    if (!went_well(found, tally_reader_restart(reader, &error), &error))
        return false;
    for (tally_item item; went_well(found, tally_reader_next(reader, &item, &error), &error);) {
        if (item.row) {
            note_row(found, item.row);
        } else if (!item.event) {
            note_info(reader, found);
            return true;
        }
    }
    return false;
}

static void read_arrow(tally_history *history, outcome *found) {
    tally_error error;
    struct ArrowArrayStream stream;
    if (!went_well(found, tally_history_arrow(history, &stream, &error), &error))
        return;
    struct ArrowSchema schema;
    struct ArrowArray batch;
    int cause = stream.get_schema(&stream, &schema);
    if (!cause)
        schema.release(&schema);
    while (!cause && !(cause = stream.get_next(&stream, &batch)) && batch.release) {
        note_text(found, "a batch of %" PRId64 "\n", batch.length);
        batch.release(&batch);
    }
    found->complaints += cause != 0;
    stream.release(&stream);
}

static void read_history(tally_reader *reader, outcome *found) {
    tally_error error;
    tally_history *history;
    if (!went_well(found, tally_history_load(reader, &history, &error), &error))
        return;
    tally_run_info info = {.size = sizeof info};
    tally_reader_info(reader, &info);
    note_text(found, "%zu lines, state %d\n", tally_history_line_count(history), info.state);
    for (size_t i = 0; tally_history_event(history, i); i++)
        note_text(found, "event %zu is %s\n", i, tally_history_event(history, i)->kind);
    for (uint32_t number = 0; number < info.name_count; number++) {
        tally_series series = {.size = sizeof series};
        if (!went_well(found, tally_history_series(history, number, &series, &error), &error))
            continue;
        for (size_t i = 0; i < series.count; i++)
            note_text(found, "%" PRId64 ":%" PRIx64 " ", series.steps[i],
                      ((const uint64_t *)series.values)[i]);
        note_text(found, "in series %" PRIu32 "\n", number);
    }
    read_arrow(history, found);
    tally_history_free(history);
}

static void try_reading(const char *dir, const void *path, outcome *found) {
    (void)dir;
    tally_error error;
    tally_reader *reader;
    act_as(0);
    if (!went_well(found, tally_reader_open(path, &reader, &error), &error))
        return;
    if (read_rows(reader, found))
        read_history(reader, found);
    tally_reader_free(reader);
}

static void every_format_gives_right_rows_or_an_error(void **state) {
    (void)state;
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
        fail_each_allocation(try_reading, paths[i], 0, JUST_ONCE);
    fail_each_allocation(try_reading, paths[0], 0, FOR_GOOD);
}

/* NULL for `text` makes a folder. */
static void make(const char *dir, const char *name, const char *text) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", dir, name);
    if (!text) {
        assert_int_equal(mkdir(path, 0777), 0);
        return;
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void an_mlflow_store_gives_right_rows_or_an_error(void **state) {
    make(*state, "meta.yaml", "run_id: r\nstatus: 3\nstart_time: 1000\n");
    make(*state, "params", NULL);
    make(*state, "params/lr", "0.1");
    make(*state, "metrics", NULL);
    make(*state, "metrics/epoch", "1000 0.0 0\n2000 1.0 1\n");
    make(*state, "metrics/train", NULL);
    make(*state, "metrics/train/loss", "1000 2.5 0\nnonsense\n2000 1.5 1\n");
    fail_each_allocation(try_reading, *state, 0, JUST_ONCE);
}

static void a_config_with_aliases_is_whole_or_an_error(void **state) {
    make(*state, "results.csv", "epoch,loss\n0,1.5\n");
    make(*state, "args.yaml", "a: &a {lr: 1_0, [k]: x}\nb: {<<: *a, c: [*a]}\n");
    fail_each_allocation(try_reading, *state, 0, JUST_ONCE);
    make(*state, "args.yaml", "a: [1\n");
    fail_each_allocation(try_reading, *state, 0, JUST_ONCE);
}

static void link_to(const char *dir, const char *name, const char *target) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", dir, name);
    assert_int_equal(symlink(target, path), 0);
}

static void a_log_with_event_files_beside_it_gives_right_rows_or_an_error(void **state) {
    link_to(*state, "run.tally", paths[0]);
    link_to(*state, "events.out.tfevents.1.other", SEEDS "events/tensorflow");
    fail_each_allocation(try_reading, *state, 0, JUST_ONCE);
}

/* A NULL format imports. What fails leaves nothing to read. */
static void try_converting(const char *dir, const void *format, outcome *found) {
    tally_error error;
    tally_reader *reader;
    char path[4096];
    snprintf(path, sizeof path, "%s/out", dir);
    assert_ok(tally_reader_open(paths[0], &reader, &error));
    act_as(0);
    tally_status status = format ? tally_export(reader, format, path, false, &error)
                                 : tally_import(reader, path, false, &error);
    tally_reader_free(reader);
    end_shortage();
    bool is_there = tally_reader_open(path, &reader, NULL) == TALLY_OK;
    if (went_well(found, status, &error) != is_there)
        note_text(found, WRONG "the output and the status disagree\n");
    if (is_there) {
        found->complaints = 0; /* No warning excuses a part of it. */
        read_rows(reader, found);
        read_history(reader, found);
        tally_reader_free(reader);
    }
}

static void a_conversion_is_whole_or_not_there(void **state) {
    (void)state;
    static const char *const formats[] = {"csv", "jsonl", "tensorboard", NULL};
    for (size_t i = 0; i < 4; i++) {
        fail_each_allocation(try_converting, formats[i], 0, JUST_ONCE);
        fail_each_allocation(try_converting, formats[i], 0, FOR_GOOD);
    }
}

static void try_attachments(const char *dir, const void *seed, outcome *found) {
    tally_error error;
    tally_reader *reader;
    char path[4096];
    snprintf(path, sizeof path, "%s/out.tfevents", dir);
    assert_ok(tally_reader_open(seed, &reader, &error));
    act_as(0);
    tally_status status = tally_export(reader, "tensorboard", path, false, &error);
    tally_reader_free(reader);
    end_shortage();
    if (!went_well(found, status, &error))
        return;
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    note_text(found, "%lld bytes\n", (long long)file.st_size);
}

static void the_attachments_of_other_tools_are_all_copied_or_none(void **state) {
    (void)state;
    fail_each_allocation(try_attachments, SEEDS "events/own-attachments", 0, JUST_ONCE);
    fail_each_allocation(try_attachments, SEEDS "events/other-attachments", 0, JUST_ONCE);
    fail_each_allocation(try_attachments, SEEDS "wandb/older.wandb", 0, JUST_ONCE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_gives_right_rows_or_an_error),
        scratch_test(an_mlflow_store_gives_right_rows_or_an_error),
        scratch_test(a_config_with_aliases_is_whole_or_an_error),
        scratch_test(a_log_with_event_files_beside_it_gives_right_rows_or_an_error),
        cmocka_unit_test(a_conversion_is_whole_or_not_there),
        cmocka_unit_test(the_attachments_of_other_tools_are_all_copied_or_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
