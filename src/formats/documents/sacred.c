/* Sacred's metrics.json, with a record for each point.
 *
 * Its metrics lie one after the other, each as three lists. To give their points in order of step,
 * a first walk finds the lists, and then each is read ahead by a share of a fixed budget. */
#include <math.h>

#include "base/array.h"
#include "base/file.h"
#include "formats/documents/kinds.h"
#include "formats/merge.h"
#include "formats/table/numeral.h"

enum { STEPS, TIMES, VALUES, LIST_COUNT };
enum { READ_AHEAD_BYTES = 8 << 20, MOST_AHEAD_BYTES = 128 << 10 };

typedef struct list {
    bool has_more; /* In the file, at `place`. */
    tally_line_place place;
    tally_buffer ahead; /* For each element, its line and its text. */
    size_t used;
} list;

typedef struct element {
    uint64_t line; /* 0 past the list's end. */
    tally_text text;
} element;

typedef struct metric {
    char *name;
    list lists[LIST_COUNT];
    element next_step;
} metric;

typedef struct sacred_document {
    tally_document document;
    metric *metrics;
    size_t count, capacity;
    tally_merge merge; /* Of the metrics that have another point. */
    tally_buffer joined;
} sacred_document;

/* ---- Finding the lists ---- */

typedef enum shape { METRIC, CUT, OTHER } shape;

/* Passes a metric's object. */
static tally_status find_lists(tally_document *document, list lists[LIST_COUNT], shape *found,
                               tally_error *error) {
    static const char *const keys[LIST_COUNT] = {"steps", "timestamps", "values"};
    tally_lines *lines = document->records.lines;
    TALLY_SCOPED(tally_buffer_free) tally_buffer key = {0};
    tally_stream_pass(lines);
    char first = 0;
    for (*found = OTHER;;) {
        TALLY_TRY(tally_next_member(document, &key, &first, error));
        if (!first)
            break;
        size_t which = 0;
        while (which < LIST_COUNT && !tally_cursor_is(tally_cursor_of(&key), keys[which]))
            which++;
        if (first != '[' || which == LIST_COUNT)
            return TALLY_OK;
        lists[which] = (list){.has_more = true, .place = tally_lines_place(lines)};
        lists[which].place.offset += lines->encoding.width;
        tally_value_end end = TALLY_VALUE_CUT;
        TALLY_TRY(tally_stream_skip(lines, UINT64_MAX, &end, error));
    }
    bool is_closed = false;
    TALLY_TRY(tally_stream_take(lines, '}', &is_closed, error));
    if (!is_closed)
        *found = CUT;
    else if (lists[STEPS].has_more && lists[VALUES].has_more)
        *found = METRIC;
    return TALLY_OK;
}

tally_status tally_starts_as_sacred(tally_document *document, bool *is_sacred, tally_error *error) {
    tally_lines *lines = document->records.lines;
    TALLY_SCOPED(tally_buffer_free) tally_buffer key = {0};
    list lists[LIST_COUNT] = {0};
    shape found = OTHER;
    char first = 0;
    TALLY_TRY(tally_stream_start(lines, NULL, error));
    TALLY_TRY(tally_stream_take(lines, '{', NULL, error));
    TALLY_TRY(tally_next_member(document, &key, &first, error));
    if (first == '{')
        TALLY_TRY(find_lists(document, lists, &found, error));
    *is_sacred = found == METRIC || (found == CUT && lists[STEPS].has_more);
    return TALLY_OK;
}

/* A metric must not share a column with the steps or the times. */
static tally_status add_metric(sacred_document *self, const char *name, tally_error *error) {
    if (self->count == TALLY_MAX_SACRED_METRICS)
        return tally_fail(error, TALLY_FORMAT, "%s has more than %d metrics",
                          self->document.records.lines->input.path, TALLY_MAX_SACRED_METRICS);
    bool is_field = strcmp(name, "step") == 0 || strcmp(name, "wall_time") == 0;
    char *column = NULL;
    if (!TALLY_RESERVE(self->metrics, self->capacity, self->count + 1) ||
        !(column = tally_path_join(is_field ? "logged" : "", *name ? name : "unnamed")))
        return tally_fail_memory(error);
    self->metrics[self->count++] = (metric){.name = column};
    return TALLY_OK;
}

static tally_status find_metrics(sacred_document *self, tally_error *error) {
    tally_records *records = &self->document.records;
    TALLY_SCOPED(tally_buffer_free) tally_buffer key = {0};
    TALLY_TRY(tally_stream_start(records->lines, &records->faults.unreadable, error));
    TALLY_TRY(tally_stream_take(records->lines, '{', NULL, error));
    char first = 0;
    for (;;) {
        TALLY_TRY(tally_next_member(&self->document, &key, &first, error));
        if (!first)
            break;
        tally_line_place start = tally_lines_place(records->lines);
        list lists[LIST_COUNT] = {0};
        shape found = OTHER;
        if (first == '{')
            TALLY_TRY(find_lists(&self->document, lists, &found, error));
        if (found == OTHER) {
            tally_value_end end = TALLY_VALUE_CUT;
            tally_sight(&records->faults.unreadable, start.number + 1);
            tally_lines_seek(records->lines, start);
            TALLY_TRY(tally_stream_skip(records->lines, UINT64_MAX, &end, error));
        } else {
            TALLY_TRY(add_metric(self, (const char *)key.data, error));
            memcpy(self->metrics[self->count - 1].lists, lists, sizeof lists);
        }
    }
    TALLY_TRY(tally_stream_peek(records->lines, &first, error));
    if (first == '}')
        return tally_document_end_object(&self->document, error);
    tally_sight(&records->faults.cut, records->lines->number + 1);
    return TALLY_OK;
}

/* ---- Reading them ---- */

static tally_status read_ahead(const sacred_document *self, list *from, tally_error *error) {
    tally_lines *lines = self->document.records.lines;
    size_t share = READ_AHEAD_BYTES / LIST_COUNT / self->count;
    tally_buffer_clear(&from->ahead);
    from->used = 0;
    tally_lines_seek(lines, from->place);
    while (from->has_more && from->ahead.length < share && from->ahead.length < MOST_AHEAD_BYTES) {
        tally_element found = TALLY_LIST_CUT;
        uint64_t line = 0;
        TALLY_TRY(tally_next_element(lines, &found, &line, error));
        from->has_more = found == TALLY_ELEMENT;
        if (from->has_more) {
            tally_put_varint(&from->ahead, line);
            tally_put_sized(&from->ahead, lines->text.at, lines->text.length);
        }
        if (from->ahead.failed)
            return tally_fail_memory(error);
    }
    from->place = tally_lines_place(lines);
    return TALLY_OK;
}

/* It lives until the list's next. */
static tally_status next_element(const sacred_document *self, list *from, element *found,
                                 tally_error *error) {
    if (from->used == from->ahead.length && from->has_more)
        TALLY_TRY(read_ahead(self, from, error));
    tally_cursor rest = tally_cursor_of(&from->ahead);
    rest.at += from->used;
    uint64_t line = tally_get_varint(&rest);
    tally_cursor text = tally_get_sized(&rest);
    *found = (element){line, {(const char *)text.at, tally_cursor_left(&text)}};
    from->used = from->ahead.length - tally_cursor_left(&rest);
    return TALLY_OK;
}

/* Moves a metric's head to its next point. Its `step` counts the points at the same position, so
 * that metrics which repeat a step take turns. A step that is no number comes first, and the table
 * tells what is wrong with it. */
static tally_status next_step(const sacred_document *self, tally_head *head, tally_error *error) {
    metric *each = &self->metrics[head->stream];
    TALLY_TRY(next_element(self, &each->lists[STEPS], &each->next_step, error));
    tally_numeral numeral;
    tally_scan_numeral(each->next_step.text, &numeral);
    double position =
        numeral.kind == TALLY_NUMERAL_DIGITS ? tally_to_double(numeral.value) : (double)-INFINITY;
    head->step = position == head->position ? head->step + 1 : 0;
    head->position = position;
    return TALLY_OK;
}

/* The three share one text, since the scanner keeps the strings of only one. */
static tally_status take_point(sacred_document *self, metric *each, tally_error *error) {
    tally_records *records = &self->document.records;
    element parts[LIST_COUNT] = {each->next_step};
    TALLY_TRY(next_element(self, &each->lists[TIMES], &parts[TIMES], error));
    TALLY_TRY(next_element(self, &each->lists[VALUES], &parts[VALUES], error));
    tally_buffer_clear(&self->joined);
    for (size_t i = 0; i < LIST_COUNT; i++) {
        tally_put_bytes(&self->joined, parts[i].text.at, parts[i].text.length);
        tally_put_text(&self->joined, parts[i].line ? "," : "");
    }
    if (self->joined.failed)
        return tally_fail_memory(error);
    tally_json_scanner *scanner = &self->document.scanner;
    tally_json_start(scanner, tally_text_of(&self->joined));
    const char *columns[LIST_COUNT] = {"step", "wall_time", each->name};
    bool is_sound = parts[VALUES].line;
    records->line = parts[is_sound ? VALUES : STEPS].line;
    for (size_t i = 0; is_sound && i < LIST_COUNT; i++) {
        if (!parts[i].line)
            continue;
        TALLY_TRY(tally_document_take_cells(&self->document, columns[i], &is_sound, error));
        is_sound = is_sound && tally_json_take(scanner, ',');
    }
    if (!is_sound)
        records->count = 0;
    if (!is_sound && (parts[VALUES].line || !records->faults.cut.count))
        tally_sight(&records->faults.unreadable, records->line);
    return TALLY_OK;
}

static tally_status next(tally_records *records, tally_error *error) {
    sacred_document *self = (sacred_document *)records;
    for (records->count = 0; !records->count && self->merge.count;) {
        tally_head head = *self->merge.heads;
        metric *each = &self->metrics[head.stream];
        TALLY_TRY(take_point(self, each, error));
        TALLY_TRY(next_step(self, &head, error));
        if (each->next_step.line)
            tally_merge_replace_first(&self->merge, head);
        else
            tally_merge_drop_first(&self->merge);
    }
    if (!records->count)
        records->line = 0;
    return TALLY_OK;
}

static void forget_metrics(sacred_document *self) {
    for (; self->count; self->count--) {
        metric *each = &self->metrics[self->count - 1];
        free(each->name);
        for (size_t i = 0; i < LIST_COUNT; i++)
            tally_buffer_free(&each->lists[i].ahead);
    }
}

static tally_status rewind_records(tally_records *records, tally_error *error) {
    sacred_document *self = (sacred_document *)records;
    forget_metrics(self);
    self->merge.count = 0;
    TALLY_TRY(find_metrics(self, error));
    for (uint32_t i = 0; i < self->count; i++) {
        tally_head head = {.position = NAN, .stream = i};
        TALLY_TRY(next_step(self, &head, error));
        if (self->metrics[i].next_step.line && !tally_merge_add(&self->merge, head))
            return tally_fail_memory(error);
    }
    return TALLY_OK;
}

static void free_records(tally_records *records) {
    sacred_document *self = (sacred_document *)records;
    forget_metrics(self);
    free(self->metrics);
    free(self->merge.heads);
    tally_buffer_free(&self->joined);
    tally_document_free(records);
}

tally_document *tally_sacred_document(tally_lines *lines) {
    sacred_document *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    return tally_document_begin(&self->document, (tally_records){.next = next,
                                                                 .rewind = rewind_records,
                                                                 .free = free_records,
                                                                 .lines = lines});
}
