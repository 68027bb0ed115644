#include "reduce/table.h"

#include <stdlib.h>

#include "base/array.h"

enum { FIELD_COUNT = 3 };
static const char *const field_names[FIELD_COUNT] = {"step", "epoch", "wall_time"};

void tally_table_init(tally_table *table) {
    *table = (tally_table){.world_size = 1};
    for (unsigned i = 0; i < FIELD_COUNT; i++)
        table->field_metrics[i] = (tally_metric){
            .table = table, .name = field_names[i], .field = (uint8_t)(1U << i), .used = true};
}

static void free_metric(tally_metric *metric) {
    if (!metric)
        return;
    tally_window_free(&metric->step);
    tally_window_free(&metric->epoch);
    if (metric->uncounted)
        tally_window_free(metric->uncounted);
    free(metric->uncounted);
    free(metric->label);
    tally_options_free(&metric->options);
    free(metric);
}

void tally_table_free(tally_table *table) {
    for (size_t i = 0; i < table->all.count; i++)
        free_metric(table->all.items[i]);
    free(table->all.items);
    free(table->open_steps.items);
    free(table->open_epochs.items);
    free(table->open_uncounted.items);
    free(table->nonfinite.items);
    tally_names_free(&table->names);
}

static tally_metric *find_ordinary(const tally_table *table, const char *name, size_t length) {
    uint32_t number = tally_names_find(&table->names, name, length);
    return number == TALLY_NO_NAME ? NULL : table->all.items[number];
}

unsigned tally_field_named(const char *name) {
    for (unsigned i = 0; i < FIELD_COUNT; i++)
        if (!strcmp(name, field_names[i]))
            return 1U << i;
    return 0;
}

tally_metric *tally_table_find(tally_table *table, const char *name) {
    for (unsigned i = 0; i < FIELD_COUNT; i++)
        if (!strcmp(name, table->field_metrics[i].name))
            return &table->field_metrics[i];
    return find_ordinary(table, name, strlen(name));
}

static bool takes(const tally_metric *metric, const char *series, size_t length) {
    tally_series_name taken;
    for (unsigned at = 0; tally_next_series_name(metric->name, &metric->options,
                                                 metric->table->world_size, &at, &taken);)
        if (taken.length == length && !memcmp(taken.text, series, length))
            return true;
    return false;
}

static size_t length_before_last(char separator, const char *text, size_t length) {
    const char *found = memrchr(text, separator, length);
    return found ? (size_t)(found - text) : length;
}

const tally_metric *tally_table_owner(const tally_table *table, const char *series, size_t length) {
    /* A series is its metric's name, alone or before "_period", "/reducer" or "/reducer_period".
     * An ending may stand beside the reducer, or in its place. */
    size_t shorter = length_before_last('/', series, length);
    const size_t stems[] = {length, length_before_last('_', series, length), shorter,
                            length_before_last('/', series, shorter)};
    for (size_t i = 0; i < sizeof stems / sizeof *stems; i++) {
        const tally_metric *metric = find_ordinary(table, series, stems[i]);
        if (metric && takes(metric, series, length))
            return metric;
    }
    return NULL;
}

static tally_status fail_clash(const char *name, const char *series, const tally_metric *owner,
                               tally_error *error) {
    return tally_fail(error, TALLY_INVALID,
                      "cannot log \"%.200s\": the name \"%.200s\" already belongs to the metric "
                      "\"%.200s\"; rename one of them",
                      name, series, owner->name);
}

static bool needs_rate_metric(const tally_metric_options *options) {
    return options->reduce != tally_own_reducers(options);
}

tally_status tally_table_check(tally_table *table, const char *name,
                               const tally_metric_options *options, tally_error *error) {
    const tally_metric *known = tally_table_find(table, name);
    tally_option_text was, now;
    if (known && (known->field || known->is_rate_of_other))
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\": that name belongs to %s; rename the metric", name,
                          known->field ? "a field of the row" : "another metric's rate");
    if (known && tally_options_differ(&known->options, options, &was, &now))
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\" with %s: %s %s, and a name keeps its options; use "
                          "those, or another name",
                          name, now.text,
                          known->restored ? "the loaded state has it with" : "it was logged with",
                          was.text);
    if (known)
        return TALLY_OK;

    if (table->all.count + 1 + needs_rate_metric(options) > TALLY_MAX_METRICS)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\": the run has reached %d names; keep steps and "
                          "other running numbers out of names",
                          name, TALLY_MAX_METRICS);
    tally_series_name series;
    for (unsigned at = 0; tally_next_series_name(name, options, table->world_size, &at, &series);) {
        if (series.length > TALLY_MAX_SERIES_BYTES)
            return tally_fail(
                error, TALLY_INVALID,
                "cannot log \"%.60s...\": the name of one of its series would be over "
                "%d bytes long; shorten it",
                name, TALLY_MAX_SERIES_BYTES);
        const tally_metric *owner = tally_table_owner(table, series.text, series.length);
        if (owner)
            return fail_clash(name, series.text, owner, error);
    }
    if (needs_rate_metric(options)) {
        tally_name_series(name, options, "rate", TALLY_PERIOD_PLAIN, &series);
        if ((known = find_ordinary(table, series.text, series.length)))
            return fail_clash(name, series.text, known, error);
    }
    return TALLY_OK;
}

static bool make_room(tally_table *table) {
    tally_metric_list *lists[] = {&table->all, &table->open_steps, &table->open_epochs,
                                  &table->open_uncounted, &table->nonfinite};
    for (size_t i = 0; i < sizeof lists / sizeof(tally_metric_list *); i++)
        if (!TALLY_RESERVE(lists[i]->items, lists[i]->capacity, table->all.count + 1))
            return false;
    return true;
}

static tally_metric *add_metric(tally_table *table, const char *name,
                                const tally_metric_options *options) {
    tally_metric *metric = make_room(table) ? malloc(sizeof *metric) : NULL;
    if (!metric)
        return NULL;
    *metric = (tally_metric){.table = table, .reference = TALLY_UNDECLARED};
    if (!tally_options_copy(&metric->options, options)) {
        free_metric(metric);
        return NULL;
    }
    tally_window_init(&metric->step, tally_own_reducers(options));
    tally_window_init(&metric->epoch, tally_own_reducers(options));
    if (options->reduce == TALLY_RATE && options->on_step) {
        if (!(metric->uncounted = malloc(sizeof *metric->uncounted))) {
            free_metric(metric);
            return NULL;
        }
        tally_window_init(metric->uncounted, TALLY_RATE);
    }
    metric->has_more_windows = tally_is_pair(options) && table->epochs_apart;
    metric->number = tally_names_add(&table->names, name, strlen(name));
    if (metric->number == TALLY_NO_NAME) {
        free_metric(metric);
        return NULL;
    }
    metric->name = table->names.texts[metric->number];
    table->all.items[metric->number] = metric;
    table->all.count = table->names.count;
    return metric;
}

static void remove_metric(tally_metric *metric) {
    tally_table *table = metric->table;
    table->all.items[metric->number] = NULL;
    if (metric->number + 1 == table->all.count)
        tally_names_truncate(&table->names, --table->all.count);
    free_metric(metric);
}

tally_status tally_table_add(tally_table *table, const char *name,
                             const tally_metric_options *options, const char *label,
                             tally_metric **metric, tally_error *error) {
    tally_metric *added = add_metric(table, name, options);
    if (!added)
        return tally_fail_memory(error);
    if (label && !(added->label = strdup(label))) {
        remove_metric(added);
        return tally_fail_memory(error);
    }
    if (needs_rate_metric(options)) {
        tally_series_name rate_name;
        tally_name_series(name, options, "rate", TALLY_PERIOD_PLAIN, &rate_name);
        tally_metric_options rate_options = *options;
        rate_options.reduce = TALLY_RATE;
        rate_options.quantiles = NULL;
        rate_options.name_reducers = false;
        if (!(added->rate = add_metric(table, rate_name.text, &rate_options))) {
            remove_metric(added);
            return tally_fail_memory(error);
        }
        added->rate->is_rate_of_other = added->has_more_windows = true;
    }
    *metric = added;
    return TALLY_OK;
}

bool tally_undefine(tally_metric *metric) {
    if (!metric || metric->used)
        return false;
    if (metric->rate)
        remove_metric(metric->rate);
    remove_metric(metric);
    return true;
}

void tally_table_tell_of_steps(tally_table *table) {
    if (!table->warnings || !table->open_steps.count)
        return;
    tally_warn(table->warnings,
               "%zu values of \"step\" were logged with no commit between them, so \"%.200s\" gets "
               "one point for them all; call commit() after each step's values",
               table->step_count, table->open_steps.items[0]->name);
    table->warnings = NULL;
}

static bool carry_over(tally_metric *metric, tally_window *window, tally_metric_list *open) {
    bool was_empty = tally_window_is_empty(window);
    if (!tally_window_append(window, &metric->step))
        return false;
    if (was_empty)
        tally_list_push(open, metric);
    return true;
}

static void forget_step(tally_table *table) {
    for (size_t i = 0; i < table->nonfinite.count; i++)
        table->nonfinite.items[i]->met = TALLY_MET_NONE;
    table->nonfinite.count = 0;
    table->open_steps.count = 0;
    table->fields.given = 0;
    table->step_count = 0;
}

bool tally_table_end_step(tally_table *table) {
    bool carried = true;
    for (size_t i = 0; i < table->open_steps.count; i++) {
        tally_metric *metric = table->open_steps.items[i];
        if (metric->options.on_epoch && !table->epochs_apart)
            carried &= carry_over(metric, &metric->epoch, &table->open_epochs);
        if (metric->uncounted)
            carried &= carry_over(metric, metric->uncounted, &table->open_uncounted);
        tally_window_clear(&metric->step);
    }
    forget_step(table);
    return carried;
}

void tally_table_clear_uncounted(tally_table *table) {
    for (size_t i = 0; i < table->open_uncounted.count; i++)
        tally_window_clear(table->open_uncounted.items[i]->uncounted);
    table->open_uncounted.count = 0;
}

void tally_table_clear_steps(tally_table *table) {
    for (size_t i = 0; i < table->open_steps.count; i++)
        tally_window_clear(&table->open_steps.items[i]->step);
    tally_table_clear_uncounted(table);
    forget_step(table);
}

void tally_table_clear_epochs(tally_table *table) {
    for (size_t i = 0; i < table->open_epochs.count; i++)
        tally_window_retire(&table->open_epochs.items[i]->epoch, table->open_epochs.count);
    table->open_epochs.count = 0;
}

void tally_table_unlist_empty_epochs(tally_table *table) {
    tally_metric_list *open = &table->open_epochs;
    size_t count = open->count;
    open->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!tally_window_is_empty(&open->items[i]->epoch))
            tally_list_push(open, open->items[i]);
}
