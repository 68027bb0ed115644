#include "formats/wandb/rows.h"

#include <math.h>

#include "base/array.h"
#include "formats/series_names.h"
#include "formats/wandb/fields.h"
#include "formats/wandb/histograms.h"

typedef enum key_role { SERIES, EPOCH, TIME, BOOKKEEPING } key_role;

typedef struct tally_wandb_key {
    key_role role;
    uint32_t metric;
    uint32_t series; /* TALLY_NO_NAME until it has a point. */
} key_state;

typedef struct tally_wandb_waiting {
    size_t leaf;
    int64_t step;
} waiting_leaf;

void tally_wandb_rows_free(tally_wandb_rows *rows) {
    tally_wandb_items_free(&rows->items);
    tally_wandb_axes_free(&rows->axes);
    tally_names_free(&rows->histogram_names);
    free(rows->keys);
    free(rows->waiting);
}

/* ---- Taking a row ---- */

static key_role role_of(const char *key) {
    if (strcmp(key, "epoch") == 0)
        return EPOCH;
    if (strcmp(key, "_timestamp") == 0)
        return TIME;
    bool is_own = strcmp(key, "_step") == 0 || strcmp(key, "_runtime") == 0 ||
                  strncmp(key, "_wandb", strlen("_wandb")) == 0;
    return is_own ? BOOKKEEPING : SERIES;
}

static bool add_new_keys(tally_wandb_rows *self) {
    const tally_names *keys = &self->items.keys;
    if (!TALLY_RESERVE(self->keys, self->key_capacity, keys->count))
        return false;
    for (; self->key_count < keys->count; self->key_count++) {
        TALLY_SCOPED(tally_buffer_free) tally_buffer name = {0};
        const char *key = keys->texts[self->key_count];
        tally_wandb_put_key(&name, key, '.');
        uint32_t metric = tally_wandb_find_metric(&self->axes, &name);
        if (metric == TALLY_NO_NAME)
            return false;
        self->keys[self->key_count] = (key_state){role_of(key), metric, TALLY_NO_NAME};
    }
    return true;
}

static void take_numbers(tally_wandb_rows *self) {
    self->has_epoch = false;
    for (size_t i = 0; i < self->items.count; i++) {
        const tally_wandb_leaf *leaf = &self->items.leaves[i];
        const key_state *key = &self->keys[leaf->key];
        if (leaf->form != TALLY_WANDB_NUMBER)
            continue;
        tally_wandb_take_value(&self->axes.metrics[key->metric], leaf->number);
        if (key->role == TIME) {
            self->time = tally_to_double(leaf->number);
        } else if (key->role == EPOCH) {
            self->epoch = leaf->number;
            self->has_epoch = true;
        }
    }
}

/* A row without a value of the axis has the last one, as with W&B's step_sync. */
static int64_t step_on(const tally_wandb_axes *axes, uint32_t axis) {
    return axes->metrics[axes->metrics[axis].has_value ? axis : TALLY_WANDB_STEP].value;
}

/* A metric that is its own axis would only repeat its steps, so it is no series. */
static void place_leaves(tally_wandb_rows *self, bool is_history) {
    self->waiting_count = 0;
    for (size_t i = 0; i < self->items.count; i++) {
        const tally_wandb_leaf *leaf = &self->items.leaves[i];
        const key_state *key = &self->keys[leaf->key];
        if (leaf->is_part || key->role > EPOCH)
            continue;
        tally_wandb_metric *metric = &self->axes.metrics[key->metric];
        uint32_t axis = tally_wandb_usable_axis(&self->axes, metric->axis);
        if (!metric->has_points)
            metric->used_axis = axis;
        metric->has_points = true;
        if (axis == key->metric && key->role != EPOCH)
            continue;
        if (is_history && !self->axes.metrics[axis].has_value)
            tally_sight(&self->early, leaf->key);
        self->waiting[self->waiting_count++] = (waiting_leaf){i, step_on(&self->axes, axis)};
    }
}

static tally_status take_items(tally_wandb_rows *self, bool is_history, tally_error *error) {
    if (!add_new_keys(self) ||
        !TALLY_RESERVE(self->waiting, self->waiting_capacity, self->items.count))
        return tally_fail_memory(error);
    take_numbers(self);
    place_leaves(self, is_history);
    return TALLY_OK;
}

/* The rows of a run that several nodes share have no step, and are counted. */
tally_status tally_wandb_take_history(tally_wandb_rows *rows, tally_cursor history,
                                      tally_error *error) {
    TALLY_TRY(tally_wandb_read_items(&rows->items, history, HISTORY_ITEM, "", error));
    tally_wandb_metric *step = &rows->axes.metrics[TALLY_WANDB_STEP];
    field given = find_field(history, HISTORY_STEP);
    if (given.key)
        step->value = (int64_t)find_field(given.bytes, STEP_NUMBER).bits;
    else
        step->value += step->has_value && step->value < INT64_MAX;
    step->has_value = true;
    rows->time = NAN;
    return take_items(rows, true, error);
}

tally_status tally_wandb_take_system(tally_wandb_rows *rows, tally_cursor stats, double time,
                                     tally_error *error) {
    TALLY_TRY(tally_wandb_read_items(&rows->items, stats, STATS_ITEM, "system/", error));
    rows->time = time;
    return take_items(rows, false, error);
}

/* ---- Offering its leaves ---- */

typedef struct offering {
    tally_grouping *grouping;
    bool is_left_out;
    tally_status status;
    tally_error *error;
} offering;

static bool offer_element(void *context, tally_text name, const tally_cell *element) {
    offering *self = context;
    self->is_left_out |= element->form == TALLY_CELL_LIST;
    if (element->form != TALLY_CELL_LITERAL)
        return true;
    uint32_t series = 0;
    self->status =
        tally_grouping_series(self->grouping, name.at, name.length, &series, self->error);
    if (self->status == TALLY_OK &&
        !tally_grouping_offer(self->grouping, series, element->numeral.value))
        self->status = tally_fail_memory(self->error);
    return self->status == TALLY_OK;
}

static tally_status offer_list(tally_wandb_rows *self, const tally_wandb_leaf *leaf,
                               tally_text name, tally_grouping *grouping, tally_error *error) {
    tally_json_scanner *scanner = &self->items.scanner;
    offering list = {grouping, .error = error};
    tally_json_start(scanner, leaf->text);
    if (!tally_json_take_value(scanner, name, offer_element, &list) || list.is_left_out)
        tally_sight(&self->others, leaf->key);
    TALLY_TRY(list.status);
    return scanner->out_of_memory ? tally_fail_memory(error) : TALLY_OK;
}

/* Any leaf but a number whose series is known. */
static tally_status offer_by_name(tally_wandb_rows *self, size_t index,
                                  const tally_wandb_chunks *chunks, tally_grouping *grouping,
                                  tally_error *error) {
    const tally_wandb_leaf *leaf = &self->items.leaves[index];
    TALLY_SCOPED(tally_buffer_free) tally_buffer spelled = {0};
    tally_wandb_put_key(&spelled, self->items.keys.texts[leaf->key], '/');
    tally_text name = {tally_buffer_text(&spelled), spelled.length};
    if (!name.at)
        return tally_fail_memory(error);
    if (leaf->form == TALLY_WANDB_LIST)
        return offer_list(self, leaf, name, grouping, error);
    bool fits = true;
    if (leaf->form == TALLY_WANDB_NUMBER) {
        uint32_t *series = &self->keys[leaf->key].series;
        TALLY_TRY(tally_grouping_series(grouping, name.at, name.length, series, error));
        fits = tally_grouping_offer(grouping, *series, leaf->number);
    } else if (leaf->form == TALLY_WANDB_HISTOGRAM &&
               grouping->source.findings->listed_kinds & TALLY_ATTACHMENT_HISTOGRAM) {
        uint32_t number = 0;
        TALLY_TRY(tally_find_series(&self->histogram_names, name.at, name.length, &number, error));
        tally_attachment listed =
            tally_wandb_list_histogram(chunks, index, self->histogram_names.texts[number]);
        fits = tally_grouping_attach(grouping, &listed);
    } else {
        tally_sight(&self->others, leaf->key);
    }
    return fits ? TALLY_OK : tally_fail_memory(error);
}

static int64_t next_step(const tally_wandb_rows *self) {
    const tally_wandb_axes *axes = &self->axes;
    int64_t last = step_on(axes, tally_wandb_usable_axis(axes, axes->common_axis));
    for (size_t i = 0; i < self->waiting_count; i++)
        if (self->waiting[i].step != last)
            return self->waiting[i].step;
    return last;
}

tally_status tally_wandb_offer(tally_wandb_rows *rows, const tally_wandb_chunks *chunks,
                               tally_grouping *grouping, tally_error *error) {
    int64_t step = grouping->offered.step = next_step(rows);
    grouping->offered_time = rows->time;
    if (rows->has_epoch && !tally_grouping_offer(grouping, TALLY_EPOCH_SERIES, rows->epoch))
        return tally_fail_memory(error);
    size_t kept = 0;
    for (size_t i = 0; i < rows->waiting_count; i++) {
        waiting_leaf each = rows->waiting[i];
        const tally_wandb_leaf *leaf = &rows->items.leaves[each.leaf];
        const key_state *key = &rows->keys[leaf->key];
        if (each.step != step)
            rows->waiting[kept++] = each;
        else if (leaf->form != TALLY_WANDB_NUMBER ||
                 (key->role == SERIES && key->series == TALLY_NO_NAME))
            TALLY_TRY(offer_by_name(rows, each.leaf, chunks, grouping, error));
        else if (key->role == SERIES && !tally_grouping_offer(grouping, key->series, leaf->number))
            return tally_fail_memory(error);
    }
    rows->waiting_count = kept;
    return TALLY_OK;
}

void tally_wandb_report_rows(const tally_wandb_rows *rows, const tally_source *source) {
    char *const *names = rows->axes.names.texts;
    tally_wandb_report_axes(&rows->axes, source);
    if (rows->early.count) {
        uint32_t metric = rows->keys[rows->early.first].metric;
        tally_add_note(source->findings, TALLY_NOTE_INFO,
                       "%s: \"_step\" is the step of %" PRIu64 " point%s with no value of the axis "
                       "so far, such as \"%.200s\" before any \"%.200s\"",
                       source->path, rows->early.count, tally_plural(rows->early.count),
                       names[metric], names[rows->axes.metrics[metric].used_axis]);
    }
    if (rows->others.count)
        tally_add_note(source->findings, TALLY_NOTE_INFO,
                       "%s: left out %" PRIu64 " item%s other than scalars, such as \"%.200s\"",
                       source->path, rows->others.count, tally_plural(rows->others.count),
                       names[rows->keys[rows->others.first].metric]);
}
