/* A run in MLflow's file store as a source. Its files, one a series, are merged by time and step,
 * each in its own order.
 *
 * Steps written as 12.0 are read, and a point that has a dataset keeps its step. MLflow's own
 * reader fails on the first, and gives 0 for the second. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "formats/grouping.h"
#include "formats/merge.h"
#include "formats/mlflow_store/metadata.h"
#include "formats/table/numeral.h"

/* The files' windows share a budget. */
enum { WINDOW_BUDGET = 8 << 20, LEAST_BLOCK = 256, GREATEST_BLOCK = 64 << 10 };
enum { POINTS_TO_A_REPORT = 4096 };
/* A line may end with a dataset's name and digest, of up to 500 and 36 characters. */
enum { MAX_LINE_BYTES = 4096 };

/* One file under metrics/: a line a point, "milliseconds value step". A run may have more of these
 * than a process may hold open, so each is opened for every refill. All zeros, with a path, stands
 * at the start of the file. */
typedef struct metric_file {
    const char *path; /* Borrowed. */
    uint64_t size;    /* Nothing past it is read. */
    uint32_t series;  /* TALLY_NO_NAME until it has a point. */

    tally_buffer window;
    size_t at;
    uint64_t offset; /* Just after the window. */
    uint64_t line;
    bool in_long_line;
    tally_sightings unreadable;

    /* The next point. */
    bool has_point;
    double milliseconds;
    int64_t step;
    tally_value value;
} metric_file;

typedef struct mlflow_source {
    tally_grouping grouping;

    tally_names paths;
    metric_file *files; /* Numbered as the paths are. */
    size_t file_capacity;
    size_t key_offset; /* Where, in each path, the key starts. */
    size_t block;

    tally_merge merge; /* Of the files that have a point. */

    uint64_t total_bytes;
    uint64_t read_bytes;
    uint64_t points;
    struct timespec params_time; /* When their folder had last changed, as they were read. */
} mlflow_source;

/* ---- One file ---- */

static bool take_number(tally_text *rest, tally_value *value) {
    const char *space = memchr(rest->at, ' ', rest->length);
    tally_text word = {rest->at, space ? (size_t)(space - rest->at) : rest->length};
    tally_text_drop(rest, word.length + (space != NULL));
    tally_numeral numeral;
    tally_scan_numeral(word, &numeral);
    if (numeral.kind == TALLY_NUMERAL_TEXT)
        return false;
    *value = numeral.value;
    return true;
}

/* Old lines have no step. Some have one like 12.0, which MLflow wrote but cannot read. */
static bool parse_line(metric_file *file, tally_text line) {
    tally_value time, value, step = tally_int(0);
    if (!take_number(&line, &time) || !take_number(&line, &value) ||
        (line.length && !take_number(&line, &step)))
        return false;
    file->milliseconds = tally_to_double(time);
    file->value = tally_float(tally_to_double(value));
    return isfinite(file->milliseconds) && tally_floor_value(step, &file->step) &&
           (double)file->step == tally_to_double(step);
}

static tally_status refill(metric_file *file, size_t block, const char *root, tally_error *error) {
    tally_buffer *window = &file->window;
    size_t kept = window->length - file->at;
    if (kept > MAX_LINE_BYTES) {
        file->in_long_line = true;
        kept = 0;
    }
    if (kept)
        memmove(window->data, window->data + file->at, kept);
    window->length = kept;
    file->at = 0;
    size_t wanted = file->size - file->offset < block ? (size_t)(file->size - file->offset) : block;
    if (!tally_buffer_reserve(window, wanted))
        return tally_fail_memory(error);
    int fd = tally_open_file(file->path, O_RDONLY | O_NONBLOCK);
    int64_t got = fd < 0 ? -1 : tally_read_at(fd, window->data + kept, wanted, file->offset);
    int cause = errno;
    tally_status status = fd < 0 ? TALLY_OK : tally_check_within(fd, file->path, root, error);
    if (got > 0 && status == TALLY_OK && !file->offset)
        status = tally_refuse_lfs_pointer(fd, file->size, file->path, error);
    if (fd >= 0)
        close(fd);
    TALLY_TRY(status);
    if (got < 0)
        return tally_fail_errno(error, cause, "cannot read %s", file->path);
    window->length += (size_t)got;
    file->offset += (uint64_t)got;
    if ((size_t)got < wanted)
        file->size = file->offset;
    return TALLY_OK;
}

static bool take_line(metric_file *file, tally_text *line) {
    size_t ready = file->window.length - file->at;
    const char *start = ready ? (const char *)file->window.data + file->at : NULL;
    const char *end = ready ? memchr(start, '\n', ready) : NULL;
    if (!end)
        return false;
    file->at += (size_t)(end - start) + 1;
    file->line++;
    end -= end > start && end[-1] == '\r';
    *line = tally_text_trim((tally_text){start, (size_t)(end - start)});
    return true;
}

/* Reads the next point, about `block` bytes at a time. An unended last line stays in the window. */
static tally_status read_point(metric_file *file, size_t block, const char *root,
                               tally_error *error) {
    for (file->has_point = false; !file->has_point;) {
        tally_text line;
        if (take_line(file, &line)) {
            file->has_point = !file->in_long_line && parse_line(file, line);
            if (!file->has_point && (line.length || file->in_long_line))
                tally_sight(&file->unreadable, file->line);
            file->in_long_line = false;
        } else if (file->offset < file->size) {
            TALLY_TRY(refill(file, block, root, error));
        } else {
            break;
        }
    }
    return TALLY_OK;
}

static void report_file(const metric_file *file, tally_findings *findings) {
    tally_note_lines(findings, TALLY_NOTE_DAMAGE, file->path, file->unreadable,
                     "left out, not being a time, a value and a whole step");
    bool is_cut = file->at < file->window.length || file->in_long_line;
    tally_note_lines(findings, TALLY_NOTE_CUT, file->path,
                     (tally_sightings){.count = is_cut, .first = file->line + 1},
                     "left out, being cut short or still being written");
    if (!file->size)
        tally_add_note(findings, TALLY_NOTE_CUT, "%s is empty", file->path);
}

/* ---- The merge ---- */

static tally_head head_of(const mlflow_source *self, uint32_t file) {
    return (tally_head){self->files[file].milliseconds, self->files[file].step, file};
}

static tally_status advance(mlflow_source *self, metric_file *file, tally_error *error) {
    uint64_t offset = file->offset;
    TALLY_TRY(read_point(file, self->block, self->grouping.source.findings->root, error));
    self->read_bytes += file->offset - offset;
    if (++self->points % POINTS_TO_A_REPORT)
        return TALLY_OK;
    return tally_report_progress(&self->grouping.source.findings->progress, self->read_bytes,
                                 self->total_bytes, error);
}

/* Offers the points that have the earliest time and step, at most one from each file. */
static tally_status fetch(tally_source *source, tally_error *error) {
    mlflow_source *self = (mlflow_source *)source;
    tally_merge *merge = &self->merge;
    if (!merge->count)
        return TALLY_OK;
    const tally_head earliest = *merge->heads;
    self->grouping.offered_time = earliest.position / 1000;
    self->grouping.offered.step = earliest.step;
    for (int64_t last = -1; merge->count;) {
        const tally_head head = *merge->heads;
        if (head.stream <= last || head.position != earliest.position || head.step != earliest.step)
            break;
        last = head.stream;
        metric_file *file = &self->files[head.stream];
        const char *key = file->path + self->key_offset;
        if (file->series == TALLY_NO_NAME)
            TALLY_TRY(
                tally_grouping_series(&self->grouping, key, strlen(key), &file->series, error));
        if (!tally_grouping_offer(&self->grouping, file->series, file->value))
            return tally_fail_memory(error);
        TALLY_TRY(advance(self, file, error));
        if (file->has_point)
            tally_merge_replace_first(merge, head_of(self, head.stream));
        else
            tally_merge_drop_first(merge);
    }
    return TALLY_OK;
}

/* ---- The files ---- */

static tally_status add_file(void *context, const tally_listed *entry, tally_error *error) {
    mlflow_source *self = context;
    size_t known = self->paths.count;
    if (!TALLY_RESERVE(self->files, self->file_capacity, known + 1))
        return tally_fail_memory(error);
    uint32_t number = tally_names_add(&self->paths, entry->path, strlen(entry->path));
    if (number == TALLY_NO_NAME)
        return tally_fail_memory(error);
    if (number == known)
        self->files[number] =
            (metric_file){.path = self->paths.texts[number], .series = TALLY_NO_NAME};
    self->files[number].size = (uint64_t)entry->file.st_size;
    self->grouping.source.findings->rollbacks +=
        self->files[number].size < self->files[number].offset;
    self->key_offset = (size_t)(entry->name - entry->path);
    self->total_bytes += (uint64_t)entry->file.st_size;
    tally_note_change_time(self->grouping.source.findings, &entry->file);
    return TALLY_OK;
}

static void forget_files(mlflow_source *self) {
    for (size_t i = 0; i < self->paths.count; i++)
        tally_buffer_free(&self->files[i].window);
    tally_names_free(&self->paths);
    self->read_bytes = 0;
}

static tally_status read_changed_params(mlflow_source *self, tally_error *error) {
    const tally_source *source = &self->grouping.source;
    TALLY_FREED char *path = tally_path_join(source->path, "params");
    if (!path)
        return tally_fail_memory(error);
    struct stat folder;
    if (stat(path, &folder) != 0 || (folder.st_ctim.tv_sec == self->params_time.tv_sec &&
                                     folder.st_ctim.tv_nsec == self->params_time.tv_nsec))
        return TALLY_OK;
    self->params_time = folder.st_ctim;
    return tally_mlflow_read_params(source->path, source->findings, error);
}

/* The state is read first, so that a run that has ended is known to be whole. */
static tally_status follow(tally_source *source, tally_error *error) {
    mlflow_source *self = (mlflow_source *)source;
    self->total_bytes = self->merge.count = 0;
    TALLY_TRY(tally_mlflow_read_state(source->path, source->findings, error));
    TALLY_TRY(read_changed_params(self, error));
    TALLY_TRY(tally_mlflow_visit_keys(source->path, "metrics", add_file, self, error));
    size_t share = WINDOW_BUDGET / (self->paths.count + 1);
    self->block = share < LEAST_BLOCK      ? LEAST_BLOCK
                  : share > GREATEST_BLOCK ? GREATEST_BLOCK
                                           : share;
    for (uint32_t i = 0; i < self->paths.count; i++) {
        TALLY_TRY(advance(self, &self->files[i], error));
        if (self->files[i].has_point && !tally_merge_add(&self->merge, head_of(self, i)))
            return tally_fail_memory(error);
    }
    return TALLY_OK;
}

static tally_status start(tally_source *source, tally_error *error) {
    mlflow_source *self = (mlflow_source *)source;
    forget_files(self);
    tally_grouping_start(&self->grouping);
    self->params_time = (struct timespec){.tv_nsec = -1};
    return follow(source, error);
}

/* ---- The rest of a source ---- */

static void report(tally_source *source) {
    mlflow_source *self = (mlflow_source *)source;
    for (size_t i = 0; i < self->paths.count; i++)
        report_file(&self->files[i], source->findings);
    tally_grouping_report(&self->grouping);
}

static void close_source(tally_source *source) {
    mlflow_source *self = (mlflow_source *)source;
    forget_files(self);
    tally_grouping_free(&self->grouping);
    free(self->files);
    free(self->merge.heads);
}

static tally_status open_source(tally_source *source, tally_error *error) {
    mlflow_source *self = (mlflow_source *)source;
    self->grouping.fetch = fetch;
    source->findings->format = "mlflow";
    source->findings->has_wall_times = true;
    struct stat folder;
    if (stat(source->path, &folder) == 0)
        tally_note_change_time(source->findings, &folder);
    return tally_mlflow_read_state(source->path, source->findings, error);
}

static void rest(tally_source *source) {
    mlflow_source *self = (mlflow_source *)source;
    for (metric_file *file = self->files; file < self->files + self->paths.count; file++) {
        file->offset -= file->window.length - file->at;
        file->at = 0;
        tally_buffer_free(&file->window);
    }
}

const tally_format tally_mlflow_format = {.size = sizeof(mlflow_source),
                                          .open = open_source,
                                          .start = start,
                                          .next = tally_grouping_next,
                                          .follow = follow,
                                          .report = report,
                                          .close = close_source,
                                          .rest = rest};
