/* Taking values: the calls that a training loop makes most. */
#include <math.h>

#include "base/structs.h"
#include "reduce/counts.h"
#include "reduce/elements.h"
#include "reduce/table.h"

/* People do commit only every thousandth step. */
enum { MOST_STEPS_IN_A_WINDOW = 1000 };

static inline bool is_positive(tally_value weight) {
    return weight.kind == TALLY_INT ? weight.as_int > 0
                                    : weight.as_float > 0 && weight.as_float < INFINITY;
}

static tally_status fail_weight(const tally_metric *metric, tally_value weight,
                                tally_error *error) {
    return tally_fail(error, TALLY_INVALID,
                      "cannot log \"%.200s\": the weight is %g; it must be finite and not negative",
                      metric->name, tally_to_double(weight));
}

static tally_status fail_closed(const tally_metric *metric, tally_error *error) {
    return tally_fail(error, TALLY_CLOSED, "cannot log \"%.200s\": the run is closed",
                      metric->name);
}

static bool whole_number_from(tally_value value, int64_t *number) {
    if (value.kind == TALLY_INT) {
        *number = value.as_int;
        return true;
    }
    if (!(value.as_float >= -0x1p63 && value.as_float < 0x1p63) ||
        value.as_float != floor(value.as_float))
        return false;
    *number = (int64_t)value.as_float;
    return true;
}

tally_status tally_step_from(tally_value value, int64_t *step, tally_error *error) {
    if (whole_number_from(value, step))
        return TALLY_OK;
    return tally_fail(error, TALLY_INVALID,
                      "\"step\" must be a whole number that fits 64 bits, and %.17g is not",
                      value.as_float);
}

static tally_status set_field(tally_metric *metric, tally_value value, tally_error *error) {
    tally_fields *fields = &metric->table->fields;
    bool taken = tally_value_is_finite(value);
    if (metric->field == TALLY_FIELD_STEP) {
        int64_t before = fields->step;
        TALLY_TRY(tally_step_from(value, &fields->step, error));
        if ((!(fields->given & TALLY_FIELD_STEP) || fields->step != before) &&
            ++metric->table->step_count > MOST_STEPS_IN_A_WINDOW)
            tally_table_tell_of_steps(metric->table);
    } else if (metric->field == TALLY_FIELD_EPOCH) {
        taken = whole_number_from(
            value.kind == TALLY_INT ? value : tally_float(floor(value.as_float)), &fields->epoch);
    } else if (taken) {
        fields->wall_time = tally_to_double(value);
    }
    if (!taken)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%s\": it sets that field of the row, which cannot be %g",
                          metric->name, value.as_float);
    fields->given |= metric->field;
    return TALLY_OK;
}

static void note_nonfinite(tally_metric *metric, double value) {
    metric->used = true;
    if (metric->met || metric->is_rate_of_other ||
        (metric->met_told && metric->options.nonfinite != TALLY_NONFINITE_RAISE))
        return;
    metric->met = isnan(value) ? TALLY_MET_NAN : TALLY_MET_INFINITY;
    tally_list_push(&metric->table->nonfinite, metric);
}

/* One of the windows that a value goes into. */
typedef struct target {
    tally_metric *metric;
    tally_window *window;
} target;

enum { MAX_TARGETS = 4 };

static inline target first_target(tally_metric *metric) {
    return (target){metric, metric->options.on_step ? &metric->step : &metric->epoch};
}

static size_t find_targets(tally_metric *metric, target targets[MAX_TARGETS]) {
    size_t count = 0;
    tally_metric *parts[] = {metric->rate, metric};
    for (size_t i = metric->rate ? 0 : 1; i < 2; i++) {
        targets[count++] = first_target(parts[i]);
        if (metric->table->epochs_apart && tally_is_pair(&metric->options))
            targets[count++] = (target){parts[i], &parts[i]->epoch};
    }
    return count;
}

static inline void note_opened(target to) {
    tally_table *table = to.metric->table;
    to.metric->used = true;
    tally_list_push(to.window == &to.metric->step ? &table->open_steps : &table->open_epochs,
                    to.metric);
}

static inline bool add_value(target to, tally_value value, tally_value weight) {
    bool was_empty = tally_window_is_empty(to.window);
    if (!tally_window_add(to.window, value, weight))
        return false;
    if (was_empty)
        note_opened(to);
    return true;
}

/* The first `count` have taken values that the next had no memory for, and cannot give them back.
 */
static tally_status fail_after(const target *targets, size_t count, tally_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (!tally_window_is_empty(targets[i].window)) {
            tally_window_clear(targets[i].window);
            tally_window_add(targets[i].window, tally_float(NAN), tally_int(1));
        }
    }
    return tally_fail_memory(error);
}

static __attribute__((noinline)) tally_status log_unusual(tally_metric *metric, tally_value value,
                                                          tally_value weight, tally_error *error) {
    if (metric->table->closed)
        return fail_closed(metric, error);
    if (!tally_is_weight(weight))
        return fail_weight(metric, weight, error);
    if (!is_positive(weight))
        return TALLY_OK;
    if (metric->field)
        return set_field(metric, value, error);
    if (tally_value_is_finite(value) || metric->options.nonfinite != TALLY_NONFINITE_SKIP) {
        target targets[MAX_TARGETS];
        for (size_t i = 0, count = find_targets(metric, targets); i < count; i++)
            if (!add_value(targets[i], value, weight))
                return fail_after(targets, i, error);
    }
    if (!tally_value_is_finite(value))
        note_nonfinite(metric, value.as_float);
    return TALLY_OK;
}

tally_status tally_log(tally_metric *metric, tally_value value, tally_value weight,
                       tally_error *error) {
    if (__builtin_expect(metric->field || metric->has_more_windows || metric->table->closed ||
                             !tally_value_is_finite(value) || !is_positive(weight),
                         0))
        return log_unusual(metric, value, weight, error);
    return add_value(first_target(metric), value, weight) ? TALLY_OK : tally_fail_memory(error);
}

static tally_value weight_of(const tally_samples *samples, size_t index, tally_value otherwise) {
    return samples->weights ? tally_element(samples->weights, samples->weight_dtype, index)
                            : otherwise;
}

/* It counts the windows that a commit will move these ids to, so that no later call can fail. */
static tally_status check_room_for_ids(const tally_metric *metric, size_t count,
                                       tally_error *error) {
    for (const tally_metric *part = metric; part; part = part->rate) {
        size_t epoch = tally_window_id_count(&part->epoch);
        size_t uncounted = part->uncounted ? tally_window_id_count(part->uncounted) : 0;
        size_t held = tally_window_id_count(&part->step) + (epoch > uncounted ? epoch : uncounted);
        if (held + count > TALLY_MAX_WINDOW_IDS)
            return tally_fail(error, TALLY_INVALID,
                              "cannot log \"%.200s\": one window would have more than %d ids on "
                              "this rank; log it without ids, or end the window sooner",
                              metric->name, TALLY_MAX_WINDOW_IDS);
    }
    return TALLY_OK;
}

static tally_status check_samples(const tally_metric *metric, const tally_samples *samples,
                                  tally_value weight, tally_error *error) {
    if (metric->table->closed)
        return fail_closed(metric, error);
    if (metric->field)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log samples of \"%s\": it is a field of the row; log one value",
                          metric->name);
    if (!samples || (samples->count && !samples->values) ||
        (unsigned)samples->value_dtype > TALLY_DTYPE_VALUE ||
        (samples->weights && (unsigned)samples->weight_dtype > TALLY_DTYPE_VALUE))
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\": the samples need their size, values and dtypes",
                          metric->name);
    if (!tally_is_weight(weight))
        return fail_weight(metric, weight, error);
    if (samples->ids)
        TALLY_TRY(check_room_for_ids(metric, samples->count, error));
    if (!samples->weights)
        return TALLY_OK;
    size_t bad = tally_find_bad_weight(samples->weights, samples->weight_dtype, samples->count);
    return bad < samples->count ? fail_weight(metric, weight_of(samples, bad, weight), error)
                                : TALLY_OK;
}

static double first_nonfinite(const tally_samples *samples, tally_value weight) {
    for (size_t i = 0; i < samples->count; i++) {
        tally_value value = tally_element(samples->values, samples->value_dtype, i);
        if (!tally_value_is_finite(value) && is_positive(weight_of(samples, i, weight)))
            return value.as_float;
    }
    return NAN;
}

static bool add_samples(target to, const tally_samples *samples, tally_samples_form form,
                        tally_value weight, bool *met_nonfinite) {
    bool was_empty = tally_window_is_empty(to.window);
    bool skip = to.metric->options.nonfinite == TALLY_NONFINITE_SKIP;
    if (!tally_window_add_samples(to.window, samples, form, weight, skip, met_nonfinite))
        return false;
    if (was_empty && !tally_window_is_empty(to.window))
        note_opened(to);
    return true;
}

tally_status tally_log_formed(tally_metric *metric, const tally_samples *samples,
                              tally_samples_form form, tally_value weight, tally_error *error) {
    tally_samples whole = {.size = sizeof whole};
    bool is_sized = samples && TALLY_IS_SIZED(samples);
    if (is_sized)
        TALLY_COPY_FIELDS(&whole, samples);
    TALLY_TRY(check_samples(metric, is_sized ? &whole : NULL, weight, error));
    if (form.counted && !tally_are_counts(&whole))
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\": its device has counted the values wrongly; move "
                          "them to the CPU first",
                          metric->name);
    bool met_nonfinite = false;
    target targets[MAX_TARGETS];
    for (size_t i = 0, count = find_targets(metric, targets); i < count; i++)
        if (!add_samples(targets[i], &whole, form, weight, &met_nonfinite))
            return fail_after(targets, i, error);
    if (met_nonfinite)
        note_nonfinite(metric, form.counted ? tally_nonfinite_of_counts(&whole)
                                            : first_nonfinite(&whole, weight));
    return TALLY_OK;
}

tally_status tally_log_samples(tally_metric *metric, const tally_samples *samples,
                               tally_value weight, tally_error *error) {
    return tally_log_formed(metric, samples, (tally_samples_form){0}, weight, error);
}

/* Makes room for every element before any is added, since a window cannot give a value back. */
static bool reserve_elements(tally_metric *const *metrics, const tally_samples *samples,
                             tally_value weight) {
    for (size_t i = 0; i < samples->count; i++) {
        target targets[MAX_TARGETS];
        for (size_t t = 0, count = find_targets(metrics[i], targets); t < count; t++)
            if ((samples->ids || !tally_window_is_empty(targets[t].window)) &&
                !tally_window_reserve(targets[t].window,
                                      tally_element(samples->values, samples->value_dtype, i),
                                      weight_of(samples, i, weight), samples->ids))
                return false;
    }
    return true;
}

tally_status tally_log_vector(tally_metric *const *metrics, const tally_samples *samples,
                              tally_value weight, tally_error *error) {
    tally_samples whole = {.size = sizeof whole};
    if (!samples || !TALLY_IS_SIZED(samples) || (samples->count && !metrics))
        return tally_fail(error, TALLY_INVALID, "a vector needs its size, and its metrics");
    TALLY_COPY_FIELDS(&whole, samples);
    if (whole.count)
        TALLY_TRY(check_samples(metrics[0], &whole, weight, error));
    for (size_t i = 1; whole.ids && i < whole.count; i++)
        TALLY_TRY(check_room_for_ids(metrics[i], 1, error));
    if (!reserve_elements(metrics, &whole, weight))
        return tally_fail_memory(error);
    for (size_t i = 0; i < whole.count; i++) {
        tally_value value = tally_element(whole.values, whole.value_dtype, i);
        tally_samples one = {sizeof one, 1, &value, .value_dtype = TALLY_DTYPE_VALUE};
        tally_value its_weight = weight_of(&whole, i, weight);
        one.ids = whole.ids ? &whole.ids[i] : NULL;
        TALLY_TRY(one.ids ? tally_log_samples(metrics[i], &one, its_weight, error)
                          : tally_log(metrics[i], value, its_weight, error));
    }
    return TALLY_OK;
}
