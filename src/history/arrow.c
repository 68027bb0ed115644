/* A history as an Arrow stream of record batches, a line a point. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/arrow_abi.h"
#include "base/error.h"
#include "history/history.h"

enum { NAME, STEP, EPOCH, WALL_TIME, VALUE, SUPERSEDED, COLUMN_COUNT };
/* Times the longest name, this keeps the offsets of a batch's names within int32. */
enum { BATCH_POINTS = 1 << 16 };

typedef struct place {
    size_t series;
    size_t point;
} place;

typedef struct stream_state {
    tally_history *history;
    place next;
} stream_state;

static int column_count(const tally_history *history) {
    return history->superseded ? COLUMN_COUNT : SUPERSEDED;
}

/* ---- The schema ---- */

typedef struct schema_children {
    struct ArrowSchema fields[COLUMN_COUNT];
    struct ArrowSchema *pointers[COLUMN_COUNT];
} schema_children;

static void release_field(struct ArrowSchema *field) { field->release = NULL; }

static void release_schema(struct ArrowSchema *schema) {
    free(schema->private_data);
    schema->release = NULL;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema) {
    const stream_state *state = stream->private_data;
    static const char *const names[] = {"name",      "step",  "epoch",
                                        "wall_time", "value", "superseded"};
    static const char *const formats[] = {"u", "l", "l", "g", "g", "b"};
    schema_children *children = malloc(sizeof *children);
    if (!children)
        return ENOMEM;
    for (int i = 0; i < COLUMN_COUNT; i++) {
        children->fields[i] =
            (struct ArrowSchema){.format = formats[i], .name = names[i], .release = release_field};
        children->pointers[i] = &children->fields[i];
    }
    *schema = (struct ArrowSchema){.format = "+s",
                                   .name = "",
                                   .n_children = column_count(state->history),
                                   .children = children->pointers,
                                   .release = release_schema,
                                   .private_data = children};
    return 0;
}

/* ---- Batches. A consumer may move a column out of one, so each owns its memory. ---- */

typedef struct column_memory {
    const void *buffers[3];
    _Alignas(16) char data[];
} column_memory;

typedef struct batch_children {
    const void *validity;
    struct ArrowArray columns[COLUMN_COUNT];
    struct ArrowArray *pointers[COLUMN_COUNT];
} batch_children;

static void release_column(struct ArrowArray *column) {
    free(column->private_data);
    column->release = NULL;
}

static void release_batch(struct ArrowArray *batch) {
    batch_children *children = batch->private_data;
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (children->columns[i].release)
            children->columns[i].release(&children->columns[i]);
    free(children);
    batch->release = NULL;
}

/* The column's data, or NULL. Any bytes of text follow `count` + 1 offsets. */
static void *make_column(struct ArrowArray *column, size_t count, size_t text_bytes, bool is_text) {
    size_t size = is_text ? (count + 1) * sizeof(int32_t) : count * sizeof(int64_t);
    column_memory *memory = malloc(sizeof *memory + size + (is_text ? text_bytes : 0));
    if (!memory)
        return NULL;
    memory->buffers[0] = NULL;
    memory->buffers[1] = memory->data;
    memory->buffers[2] = memory->data + size;
    *column = (struct ArrowArray){.length = (int64_t)count,
                                  .n_buffers = is_text ? 3 : 2,
                                  .buffers = memory->buffers,
                                  .release = release_column,
                                  .private_data = memory};
    return memory->data;
}

static size_t measure_batch(const tally_history *history, place from, size_t *text_bytes) {
    size_t count = 0;
    for (; from.series < history->series_count && count < BATCH_POINTS; from.series++) {
        const tally_held_series *series = &history->series[from.series];
        size_t left = series->count - from.point, room = BATCH_POINTS - count;
        size_t taken = left < room ? left : room;
        *text_bytes += taken ? taken * strlen(series->name) : 0;
        count += taken;
        from.point = 0;
    }
    return count;
}

static void fill_batch(const tally_history *history, place *at, size_t count, void *const *data) {
    int32_t *offsets = data[NAME];
    char *text = (char *)(offsets + count + 1);
    offsets[0] = 0;
    for (size_t line = 0; line < count; line++, at->point++) {
        while (at->point == history->series[at->series].count)
            *at = (place){at->series + 1, 0};
        const tally_held_series *series = &history->series[at->series];
        size_t row = tally_row_of_point(series, at->point), length = strlen(series->name);
        memcpy(text + offsets[line], series->name, length);
        offsets[line + 1] = offsets[line] + (int32_t)length;
        ((int64_t *)data[STEP])[line] = history->steps[row];
        ((int64_t *)data[EPOCH])[line] = history->epochs[row];
        ((double *)data[WALL_TIME])[line] = history->wall_times[row];
        ((double *)data[VALUE])[line] = tally_double_at(series, at->point);
        if (data[SUPERSEDED]) {
            uint8_t *bits = (uint8_t *)data[SUPERSEDED] + line / 8;
            *bits = (uint8_t)((line % 8 ? *bits : 0) | history->superseded[row] << line % 8);
        }
    }
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *batch) {
    stream_state *state = stream->private_data;
    size_t text_bytes = 0, count = measure_batch(state->history, state->next, &text_bytes);
    *batch = (struct ArrowArray){0};
    if (!count)
        return 0;
    batch_children *children = calloc(1, sizeof *children);
    if (!children)
        return ENOMEM;
    *batch = (struct ArrowArray){.length = (int64_t)count,
                                 .n_buffers = 1,
                                 .n_children = column_count(state->history),
                                 .buffers = &children->validity,
                                 .children = children->pointers,
                                 .release = release_batch,
                                 .private_data = children};
    void *data[COLUMN_COUNT] = {0};
    for (int i = 0; i < column_count(state->history); i++) {
        children->pointers[i] = &children->columns[i];
        data[i] = make_column(&children->columns[i], count, text_bytes, i == NAME);
        if (!data[i]) {
            release_batch(batch);
            return ENOMEM;
        }
    }
    fill_batch(state->history, &state->next, count, data);
    return 0;
}

/* ---- The stream ---- */

static const char *get_last_error(struct ArrowArrayStream *stream) {
    (void)stream;
    return "out of memory";
}

static void release_stream(struct ArrowArrayStream *stream) {
    stream_state *state = stream->private_data;
    tally_history_free(state->history);
    free(state);
    stream->release = NULL;
}

tally_status tally_history_arrow(tally_history *history, struct ArrowArrayStream *stream,
                                 tally_error *error) {
    stream_state *state = calloc(1, sizeof *state);
    if (!state)
        return tally_fail_memory(error);
    atomic_fetch_add(&history->references, 1);
    state->history = history;
    *stream =
        (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, state};
    return TALLY_OK;
}
