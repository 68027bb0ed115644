#include "exchange/finalise.h"

#include "exchange/media.h"
#include "reduce/histogram.h"

/* A pair has one total, which its step windows feed: the epoch's row shows where it stands. Where
 * an epoch can end within a step window, it needs one of its own. */
static bool advance_total(tally_series_set *set, const tally_shared_metric *metric,
                          const tally_output *output, const tally_finalising *how,
                          tally_value *result) {
    tally_period feeder = how->epochs_apart ? how->period : TALLY_PERIOD_STEP;
    tally_series_state *series = &set->items[output->series[feeder]];
    tally_window *total = tally_series_total(series);
    if (!total)
        return false;
    if (series->total_is_writers && series->total_is_local && !how->is_writer)
        tally_window_clear(total);
    series->total_is_writers = false;
    bool is_counted =
        how->period != feeder && tally_is_pair(&metric->options) && !tally_window_is_empty(total);
    if (!is_counted && !tally_window_accumulate(total, &metric->combined))
        return false;
    *result = tally_window_result(total, TALLY_SUM, 0);
    return true;
}

static bool attach_histogram(tally_series_set *set, uint32_t series, const tally_window *window) {
    tally_buckets made;
    tally_attachment attachment = {.name = set->names.texts[series],
                                   .kind = TALLY_ATTACHMENT_HISTOGRAM,
                                   .rank = TALLY_NO_RANK,
                                   .histogram = &made.histogram};
    return !set->items[series].logger ||
           (tally_window_histogram(window, &made) && tally_series_attach(set, &attachment));
}

static inline void give(tally_series_set *set, const tally_shared_metric *metric,
                        const tally_output *output, tally_period period, tally_value result,
                        uint32_t flags) {
    tally_series_give(set, output->series[period], result, flags);
    if (tally_is_pair(&metric->options))
        tally_series_give(set, output->series[TALLY_PERIOD_PLAIN], result, 0);
}

/* The usual output needs nothing but its window's result. */
static bool is_usual(const tally_output *output) {
    return !output->ranks &&
           !(output->measure.reducer & (TALLY_DISTRIBUTION | TALLY_TOTAL | TALLY_RATE));
}

static __attribute__((noinline)) bool give_unusual(tally_series_set *set,
                                                   const tally_shared_metric *metric,
                                                   const tally_output *output,
                                                   const tally_finalising *how) {
    if (output->measure.reducer == TALLY_HISTOGRAM)
        return attach_histogram(set, output->series[how->period], &metric->combined);
    tally_value result;
    bool is_total = output->measure.reducer == TALLY_TOTAL;
    if (output->ranks) {
        if (output->ending == metric->outputs->ending && !tally_across_finish(output->ranks))
            return false;
        if (!tally_across_result(output->ranks, output->ending, &result))
            return true;
    } else if (!is_total) {
        if (!tally_window_measure(&metric->combined, output->measure, metric->options.norm_order,
                                  &result))
            return false;
    } else if (!advance_total(set, metric, output, how, &result)) {
        return false;
    }
    if (output->measure.reducer == TALLY_RATE &&
        !tally_ending_is_a_rank(metric->options.across, output->ending))
        result = tally_float(tally_to_double(result) / how->seconds);
    give(set, metric, output, how->period, result, is_total ? TALLY_POINT_TOTAL : 0);
    return true;
}

bool tally_finalise(const tally_section *section, tally_catalog *catalog,
                    const tally_finalising *how) {
    for (size_t i = 0; i < section->metric_count; i++) {
        const tally_shared_metric *metric = &catalog->metrics[section->metrics[i]];
        const tally_output *output = metric->outputs;
        for (const tally_output *end = output + metric->output_count; output < end; output++) {
            if (is_usual(output)) {
                tally_value result = tally_window_result(&metric->combined, output->measure.reducer,
                                                         metric->options.norm_order);
                give(&catalog->series, metric, output, how->period, result, 0);
            } else if (!give_unusual(&catalog->series, metric, output, how)) {
                return false;
            }
        }
    }
    return !section->media.length || !how->is_writer ||
           tally_media_finalise(&section->media, &catalog->series.attachments);
}
