/* A run in MLflow's file store as a source. Its files, one a series, are merged by time and step,
 * each in its own order. */
#include "formats/source.h"

#include <stdlib.h>

#include "base/array.h"
#include "formats/grouping.h"
#include "formats/mlflow_store/metadata.h"
#include "formats/mlflow_store/metric_file.h"

/* The files' windows share a budget. */
enum { WINDOW_BUDGET = 8 << 20, LEAST_BLOCK = 256, GREATEST_BLOCK = 64 << 10 };
enum { POINTS_TO_A_REPORT = 4096 };

typedef struct mlflow_source {
    tally_source base;
    tally_grouping grouping;

    tally_names paths;
    tally_metric_file *files; /* Numbered as the paths are. */
    size_t file_capacity;
    size_t key_offset; /* Where, in each path, the key starts. */
    size_t block;

    uint32_t *heap; /* The files that have a point, with the earliest first. */
    size_t heap_count;
    size_t heap_capacity;

    uint64_t total_bytes;
    uint64_t read_bytes;
    uint64_t points;
} mlflow_source;

/* ---- The merge ---- */

static bool comes_first(const mlflow_source *self, uint32_t one, uint32_t other) {
    const tally_metric_file *a = &self->files[one], *b = &self->files[other];
    if (a->milliseconds != b->milliseconds)
        return a->milliseconds < b->milliseconds;
    return a->step != b->step ? a->step < b->step : one < other;
}

static void sift_down(mlflow_source *self, size_t at) {
    uint32_t *heap = self->heap;
    for (size_t child; (child = 2 * at + 1) < self->heap_count; at = child) {
        child += child + 1 < self->heap_count && comes_first(self, heap[child + 1], heap[child]);
        if (!comes_first(self, heap[child], heap[at]))
            break;
        uint32_t parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static tally_status advance(mlflow_source *self, tally_metric_file *file, tally_error *error) {
    uint64_t offset = file->offset;
    TALLY_TRY(tally_metric_file_advance(file, self->block, error));
    self->read_bytes += file->offset - offset;
    if (++self->points % POINTS_TO_A_REPORT)
        return TALLY_OK;
    return tally_report_progress(&self->base.findings->progress, self->read_bytes,
                                 self->total_bytes, error);
}

/* Offers the points that have the earliest time and step, at most one from each file. */
static tally_status fetch(void *context, tally_error *error) {
    mlflow_source *self = context;
    if (!self->heap_count)
        return TALLY_OK;
    double milliseconds = self->files[*self->heap].milliseconds;
    self->grouping.offered_time = milliseconds / 1000;
    self->grouping.offered.step = self->files[*self->heap].step;
    for (int64_t last = -1; self->heap_count;) {
        tally_metric_file *file = &self->files[*self->heap];
        if (*self->heap <= last || file->milliseconds != milliseconds ||
            file->step != self->grouping.offered.step)
            break;
        last = *self->heap;
        const char *key = file->path + self->key_offset;
        if (file->series == TALLY_NO_NAME)
            TALLY_TRY(
                tally_grouping_series(&self->grouping, key, strlen(key), &file->series, error));
        if (!tally_grouping_offer(&self->grouping, file->series, file->value))
            return tally_fail_memory(error);
        TALLY_TRY(advance(self, file, error));
        if (!file->has_point)
            *self->heap = self->heap[--self->heap_count];
        sift_down(self, 0);
    }
    return TALLY_OK;
}

static tally_status next(tally_source *source, tally_item *item, tally_error *error) {
    return tally_grouping_next(&((mlflow_source *)source)->grouping, item, error);
}

/* ---- The files ---- */

static tally_status add_file(void *context, const tally_listed *entry, tally_error *error) {
    mlflow_source *self = context;
    size_t known = self->paths.count;
    if (!TALLY_RESERVE(self->files, self->file_capacity, known + 1) ||
        !TALLY_RESERVE(self->heap, self->heap_capacity, known + 1))
        return tally_fail_memory(error);
    uint32_t number = tally_names_add(&self->paths, entry->path, strlen(entry->path));
    if (number == TALLY_NO_NAME)
        return tally_fail_memory(error);
    if (number == known)
        self->files[number] =
            (tally_metric_file){.path = self->paths.texts[number], .series = TALLY_NO_NAME};
    self->files[number].size = (uint64_t)entry->file.st_size;
    self->key_offset = (size_t)(entry->name - entry->path);
    self->total_bytes += (uint64_t)entry->file.st_size;
    tally_note_change_time(self->base.findings, &entry->file);
    return TALLY_OK;
}

static void forget_files(mlflow_source *self) {
    for (size_t i = 0; i < self->paths.count; i++)
        tally_buffer_free(&self->files[i].window);
    tally_names_free(&self->paths);
    self->read_bytes = 0;
}

/* The state is read first, so that a run that has ended is known to be whole. */
static tally_status follow(tally_source *source, tally_error *error) {
    mlflow_source *self = (mlflow_source *)source;
    self->total_bytes = self->heap_count = 0;
    TALLY_TRY(tally_mlflow_read_state(self->base.path, source->findings, error));
    TALLY_TRY(tally_mlflow_visit_keys(self->base.path, "metrics", add_file, self, error));
    size_t share = WINDOW_BUDGET / (self->paths.count + 1);
    self->block = share < LEAST_BLOCK      ? LEAST_BLOCK
                  : share > GREATEST_BLOCK ? GREATEST_BLOCK
                                           : share;
    for (uint32_t i = 0; i < self->paths.count; i++) {
        TALLY_TRY(advance(self, &self->files[i], error));
        if (self->files[i].has_point)
            self->heap[self->heap_count++] = i;
    }
    for (size_t i = self->heap_count / 2; i--;)
        sift_down(self, i);
    return TALLY_OK;
}

static tally_status start(tally_source *source, tally_error *error) {
    mlflow_source *self = (mlflow_source *)source;
    forget_files(self);
    tally_grouping_start(&self->grouping);
    TALLY_TRY(tally_mlflow_read_params(self->base.path, source->findings, error));
    return follow(source, error);
}

/* ---- The rest of a source ---- */

static void report(tally_source *source) {
    mlflow_source *self = (mlflow_source *)source;
    for (size_t i = 0; i < self->paths.count; i++)
        tally_metric_file_report(&self->files[i], source->findings);
    tally_grouping_report(&self->grouping, self->base.path);
}

static void close_source(tally_source *source) {
    mlflow_source *self = (mlflow_source *)source;
    forget_files(self);
    tally_grouping_free(&self->grouping);
    free(self->files);
    free(self->heap);
}

static tally_status open_source(tally_source *source, tally_error *error) {
    mlflow_source *self = (mlflow_source *)source;
    self->grouping =
        (tally_grouping){.findings = source->findings, .fetch = fetch, .context = self};
    source->findings->format = "mlflow";
    source->findings->has_wall_times = true;
    struct stat folder;
    if (stat(source->path, &folder) == 0)
        tally_note_change_time(source->findings, &folder);
    return tally_mlflow_read_state(source->path, source->findings, error);
}

const tally_format tally_mlflow_format = {
    sizeof(mlflow_source), open_source, start, next, follow, report, NULL, close_source};
