/* What every file sink must do: whatever befalls the run or the file, it ends with the live rows.
 */
#include "support/testing.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "steptally/sink.h"
#include "steptally/steptally.h"

enum { MOST_ROWS = 1 << 16 };

#ifdef __SANITIZE_THREAD__
enum { OPENINGS = 5 }; /* It is twenty times as slow. */
#else
enum { OPENINGS = 40 };
#endif

/* Every row has the series "id", with a number of its own. */
typedef struct ids {
    int64_t of_row[MOST_ROWS];
    size_t count;
} ids;

typedef struct file_kind {
    const char *sink;
    const char *pattern;
    void (*read)(const tally_buffer *file, ids *found);
} file_kind;

static void read_csv(const tally_buffer *file, ids *found) {
    size_t header_commas = 0;
    const char *end = (const char *)file->data + file->length;
    for (const char *line = (const char *)file->data, *at; line < end; line = at + 2) {
        size_t commas = 0;
        for (at = line; *at != '\r'; at++) {
            assert_true(at < end);
            if (*at == ',' && ++commas == 3 && header_commas)
                found->of_row[found->count++] = strtoll(at + 1, NULL, 10);
        }
        header_commas = header_commas ? header_commas : commas;
        assert_int_equal(commas, header_commas);
    }
}

static void read_jsonl(const tally_buffer *file, ids *found) {
    const char *end = (const char *)file->data + file->length;
    for (const char *line = (const char *)file->data, *stop; line < end; line = stop + 1) {
        stop = memchr(line, '\n', (size_t)(end - line));
        assert_true(stop && line[0] == '{' && stop[-1] == '}');
        const char *id = memmem(line, (size_t)(stop - line), "\"id\":", 5);
        found->of_row[found->count++] = strtoll(id + 5, NULL, 10);
    }
}

static void read_events(const tally_buffer *file, ids *found) {
    for (tally_cursor in = tally_cursor_over(file->data, file->length); tally_cursor_left(&in);) {
        uint64_t length = tally_get_u64(&in);
        const uint8_t *record = tally_get_bytes(&in, length + 8);
        assert_false(in.failed);
        const uint8_t *tag = memmem(record, length + 4, "\x0a\x02id\x15", 5);
        float id;
        if (tag && memcpy(&id, tag + 5, sizeof id))
            found->of_row[found->count++] = (int64_t)id;
    }
}

static const file_kind formats[] = {{"csv", "metrics.csv", read_csv},
                                    {"jsonl", "metrics.jsonl", read_jsonl},
                                    {"tensorboard", "*tfevents*", read_events}};

typedef struct trial {
    const file_kind *format;
    char dir[512];
    tally_run *run;
    uint64_t seed;
    int64_t next_id;
    ids live; /* The row at step n is the n-th. */
} trial;

static tally_error error;

static void find(const trial *job, const char *pattern, glob_t *paths) {
    char *full = tally_path_join(job->dir, pattern);
    glob(full, 0, NULL, paths);
    free(full);
}

static void assert_file_has_live_rows(const trial *job) {
    static ids found;
    found.count = 0;
    glob_t paths;
    find(job, job->format->pattern, &paths);
    for (size_t index = 0; index < paths.gl_pathc; index++) {
        tally_buffer file = {0};
        assert_ok(tally_read_file(paths.gl_pathv[index], SIZE_MAX, &file, NULL, &error));
        assert_non_null(tally_buffer_text(&file));
        job->format->read(&file, &found);
        tally_buffer_free(&file);
    }
    globfree(&paths);
    assert_int_equal(found.count, job->live.count);
    assert_memory_equal(found.of_row, job->live.of_row, found.count * sizeof(int64_t));
}

static void refuse_warning(void *context, const char *message) {
    (void)context;
    if (!strstr(message, "continuing the run"))
        fail_msg("%s", message);
}

static void open_run(trial *job, bool with_sink) {
    tally_run_options options = tally_run_defaults();
    options.dir = job->dir;
    options.sinks = &job->format->sink;
    options.sink_count = with_sink;
    options.on_warning = refuse_warning;
    assert_ok(tally_run_open(&options, &job->run, &error));
}

static void close_run(trial *job) {
    assert_ok(tally_close(job->run, &error));
    tally_run_free(job->run);
}

static void log_value(trial *job, const char *name, int64_t value) {
    tally_metric *metric;
    assert_ok(tally_define(job->run, name, NULL, &metric, &error));
    assert_ok(tally_log(metric, tally_int(value), tally_int(1), &error));
}

static void train(trial *job, uint64_t rows) {
    while (rows--) {
        log_value(job, "id", job->next_id);
        job->live.of_row[job->live.count++] = job->next_id++;
        if (next_random(&job->seed) % 20 == 0) {
            char name[32];
            snprintf(name, sizeof name, "late/%d", (int)(next_random(&job->seed) % 200));
            log_value(job, name, 1);
        }
        assert_ok(tally_commit(job->run, NULL, &error));
    }
}

static void go_back(trial *job) {
    job->live.count = next_random(&job->seed) % (job->live.count + 1);
    assert_ok(tally_rewind(job->run, (int64_t)job->live.count, NULL, &error));
}

/* What a kill, a power cut or a person may do to the file. */
static void disturb(trial *job) {
    glob_t paths;
    find(job, job->format->pattern, &paths);
    const char *path = paths.gl_pathv[paths.gl_pathc - 1];
    int fd = open(path, O_WRONLY | O_APPEND);
    uint64_t choice = next_random(&job->seed) % 3;
    if (choice == 0)
        assert_true(tally_write_all(fd, "12,0,half a row", 15));
    else if (choice == 1)
        assert_int_equal(ftruncate(fd, lseek(fd, 0, SEEK_END) / 2 + 20), 0);
    else
        unlink(path);
    close(fd);
    globfree(&paths);
}

/* As if the process had died after writing the file, and before saving the position. */
static void lose_position(trial *job) {
    glob_t paths;
    tally_buffer position = {0};
    find(job, ".sinks/*.position", &paths);
    assert_ok(tally_read_file(paths.gl_pathv[0], SIZE_MAX, &position, NULL, &error));
    open_run(job, true);
    if (next_random(&job->seed) % 2)
        go_back(job);
    train(job, 30);
    close_run(job);
    assert_ok(tally_replace_file(paths.gl_pathv[0], position.data, position.length, false, &error));
    tally_buffer_free(&position);
    globfree(&paths);
}

static void live_through_one_opening(trial *job) {
    bool with_sink = !job->next_id || next_random(&job->seed) % 4;
    open_run(job, with_sink);
    for (int round = 0; round < 4; round++) {
        uint64_t choice = next_random(&job->seed);
        train(job, choice % 16 ? choice % 40 : 3000);
        if (choice / 64 % 4 == 0)
            go_back(job);
        if (choice / 256 % 2 == 0)
            continue;
        assert_ok(tally_flush(job->run, &error));
        if (with_sink)
            assert_file_has_live_rows(job);
    }
    close_run(job);
    if (!with_sink)
        assert_ok(tally_sync(job->dir, NULL, &error));
    assert_file_has_live_rows(job);
}

static trial *new_job(const char *scratch, const file_kind *format) {
    static trial made;
    made = (trial){.format = format, .seed = 7};
    snprintf(made.dir, sizeof made.dir, "%s/%s", scratch, format->sink);
    return &made;
}

static void a_file_has_the_live_rows_after_any_history(void **state) {
    for (size_t index = 0; index < sizeof formats / sizeof *formats; index++) {
        trial *job = new_job(*state, &formats[index]);
        for (int opening = 0; opening < OPENINGS; opening++) {
            live_through_one_opening(job);
            if (opening % 4 == 1)
                disturb(job);
            if (opening % 4 == 2)
                lose_position(job);
        }
    }
}

static void a_file_that_is_removed_during_the_run_comes_back(void **state) {
    for (size_t index = 0; index < sizeof formats / sizeof *formats; index++) {
        trial *job = new_job(*state, &formats[index]);
        open_run(job, true);
        for (int round = 0; round < 12; round++) {
            train(job, 10);
            assert_ok(tally_flush(job->run, &error));
            assert_file_has_live_rows(job);
            disturb(job);
        }
        train(job, 1);
        close_run(job);
        assert_file_has_live_rows(job);
    }
}

static void a_file_follows_a_run_log_that_has_lost_its_tail(void **state) {
    for (size_t index = 0; index < sizeof formats / sizeof *formats; index++) {
        trial *job = new_job(*state, &formats[index]);
        char *log = tally_path_join(job->dir, "run.tally");
        tally_buffer before = {0};
        open_run(job, true);
        train(job, 10);
        assert_ok(tally_read_file(log, SIZE_MAX, &before, NULL, &error));
        train(job, 10);
        close_run(job);
        assert_ok(tally_replace_file(log, before.data, before.length, false, &error));
        job->live.count = 10;

        open_run(job, false);
        train(job, 100);
        close_run(job);
        assert_ok(tally_sync(job->dir, NULL, &error));
        assert_file_has_live_rows(job);
        tally_buffer_free(&before);
        free(log);
    }
}

static void keep_state(void *context, const tally_sink_state *state) {
    *(tally_sink_state *)context = *state;
}

static void keep_rows(void *context, const char *sink, int64_t rows, bool done) {
    (void)sink;
    *(int64_t *)context = done ? rows : -1;
}

static void sync_adds_a_sink_and_the_folder_tells_how_far_behind_it_is(void **state) {
    for (size_t index = 0; index < sizeof formats / sizeof *formats; index++) {
        trial *job = new_job(*state, &formats[index]);
        open_run(job, false);
        train(job, 25);
        close_run(job);
        int64_t rows = 0;
        tally_sync_options options = {sizeof options, &job->format->sink, 1, .context = &rows,
                                      .on_progress = keep_rows};
        assert_ok(tally_sync(job->dir, &options, &error));
        assert_int_equal(rows, 25);
        assert_file_has_live_rows(job);

        tally_sink_state sink;
        assert_ok(tally_list_sinks(job->dir, keep_state, &sink, &error));
        assert_true(sink.finished && !sink.superseded && !sink.rows_behind);
        open_run(job, false);
        assert_ok(tally_rewind(job->run, 20, NULL, &error));
        train(job, 7);
        close_run(job);
        assert_ok(tally_list_sinks(job->dir, keep_state, &sink, &error));
        assert_true(!sink.finished && sink.superseded);
        assert_int_equal(sink.rows_behind, 7);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_file_has_the_live_rows_after_any_history),
        scratch_test(a_file_that_is_removed_during_the_run_comes_back),
        scratch_test(a_file_follows_a_run_log_that_has_lost_its_tail),
        scratch_test(sync_adds_a_sink_and_the_folder_tells_how_far_behind_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
