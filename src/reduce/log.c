/* Taking values: the calls that a training loop makes most. */
#include <math.h>

#include "reduce/elements.h"
#include "reduce/table.h"

static inline bool is_positive(tally_value weight) {
    return weight.kind == TALLY_INT ? weight.as_int > 0
                                    : weight.as_float > 0 && weight.as_float < INFINITY;
}

static inline bool is_weight(tally_value weight) {
    return is_positive(weight) || tally_to_double(weight) == 0;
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
    if (metric->field == TALLY_FIELD_STEP)
        TALLY_TRY(tally_step_from(value, &fields->step, error));
    else if (metric->field == TALLY_FIELD_EPOCH)
        taken = whole_number_from(
            value.kind == TALLY_INT ? value : tally_float(floor(value.as_float)), &fields->epoch);
    else if (taken)
        fields->wall_time = tally_to_double(value);
    if (!taken)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%s\": it sets that field of the row, which cannot be %g",
                          metric->name, value.as_float);
    fields->given |= metric->field;
    return TALLY_OK;
}

static void note_oddity(tally_metric *metric, double value) {
    metric->used = true;
    if (metric->oddity || metric->is_rate_of_other ||
        (metric->oddity_told && metric->options.nonfinite != TALLY_NONFINITE_RAISE))
        return;
    metric->oddity = isnan(value) ? TALLY_MET_NAN : TALLY_MET_INFINITY;
    tally_list_push(&metric->table->odd, metric);
}

static inline tally_window *window_of(tally_metric *metric) {
    return metric->options.on_step ? &metric->step : &metric->epoch;
}

static inline void note_opened(tally_metric *metric) {
    tally_table *table = metric->table;
    metric->used = true;
    tally_list_push(metric->options.on_step ? &table->open_steps : &table->open_epochs, metric);
}

static inline bool add_value(tally_metric *metric, tally_value value, tally_value weight) {
    tally_window *window = window_of(metric);
    bool was_empty = tally_window_is_empty(window);
    if (!tally_window_add(window, value, weight))
        return false;
    if (was_empty)
        note_opened(metric);
    return true;
}

/* The rate has taken values that its metric had no memory for, and cannot give them back. */
static tally_status fail_after_rate(tally_metric *metric, tally_error *error) {
    tally_window *window = metric->rate ? window_of(metric->rate) : NULL;
    if (window && !tally_window_is_empty(window)) {
        tally_window_clear(window);
        tally_window_add(window, tally_float(NAN), tally_int(1));
    }
    return tally_fail_memory(error);
}

static __attribute__((noinline)) tally_status log_unusual(tally_metric *metric, tally_value value,
                                                          tally_value weight, tally_error *error) {
    if (metric->table->closed)
        return fail_closed(metric, error);
    if (!is_weight(weight))
        return fail_weight(metric, weight, error);
    if (!is_positive(weight))
        return TALLY_OK;
    if (metric->field)
        return set_field(metric, value, error);
    if (tally_value_is_finite(value) || metric->options.nonfinite != TALLY_NONFINITE_SKIP) {
        if (metric->rate && !add_value(metric->rate, value, weight))
            return tally_fail_memory(error);
        if (!add_value(metric, value, weight))
            return fail_after_rate(metric, error);
    }
    if (!tally_value_is_finite(value))
        note_oddity(metric, value.as_float);
    return TALLY_OK;
}

tally_status tally_log(tally_metric *metric, tally_value value, tally_value weight,
                       tally_error *error) {
    if (__builtin_expect(metric->field || metric->rate || metric->table->closed ||
                             !tally_value_is_finite(value) || !is_positive(weight),
                         0))
        return log_unusual(metric, value, weight, error);
    return add_value(metric, value, weight) ? TALLY_OK : tally_fail_memory(error);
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
    if (!samples || samples->size < sizeof *samples || (samples->count && !samples->values) ||
        (unsigned)samples->value_dtype > TALLY_DTYPE_VALUE ||
        (samples->weights && (unsigned)samples->weight_dtype > TALLY_DTYPE_VALUE))
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\": the samples need their size, values and dtypes",
                          metric->name);
    if (!is_weight(weight))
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

static bool add_samples(tally_metric *metric, const tally_samples *samples, tally_value weight,
                        bool *met_nonfinite) {
    tally_window *window = window_of(metric);
    bool was_empty = tally_window_is_empty(window);
    bool skip = metric->options.nonfinite == TALLY_NONFINITE_SKIP;
    if (!tally_window_add_samples(window, samples, weight, skip, met_nonfinite))
        return false;
    if (was_empty && !tally_window_is_empty(window))
        note_opened(metric);
    return true;
}

tally_status tally_log_samples(tally_metric *metric, const tally_samples *samples,
                               tally_value weight, tally_error *error) {
    TALLY_TRY(check_samples(metric, samples, weight, error));
    if (!samples->weights && !is_positive(weight))
        return TALLY_OK;
    bool met_nonfinite = false;
    if (metric->rate && !add_samples(metric->rate, samples, weight, &met_nonfinite))
        return tally_fail_memory(error);
    if (!add_samples(metric, samples, weight, &met_nonfinite))
        return fail_after_rate(metric, error);
    if (met_nonfinite)
        note_oddity(metric, first_nonfinite(samples, weight));
    return TALLY_OK;
}
