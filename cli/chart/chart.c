#include "chart/chart.h"

/* More than a picture has pixels across, even just after the buckets have doubled. */
enum { BUCKETS = 2048 };

size_t chart_add_line(chart *figure) {
    RESERVE(figure->lines, figure->line_capacity, figure->line_count + 1);
    figure->lines[figure->line_count] =
        (chart_line){.raw.limit = BUCKETS, .smoothed.limit = BUCKETS};
    return figure->line_count++;
}

static void include(axis *scale, double value) {
    if (value < scale->low)
        scale->low = value;
    if (value > scale->high)
        scale->high = value;
}

void chart_add_point(chart *figure, size_t index, int64_t step, tally_value value, bool visible) {
    chart_line *line = &figure->lines[index];
    double number = tally_to_double(value), kept = figure->smoothing;
    bool finite = isfinite(number);
    if (finite && kept > 0)
        tally_smooth(&line->average, kept, number);
    if (!visible)
        return;
    line->last = value;
    line->count++;
    include(&figure->steps, (double)step);
    if (finite && figure->values.logarithmic && number <= 0) {
        figure->not_positive_count++;
        return;
    }
    if (finite)
        include(&figure->values, number);
    else if (!line->nonfinite_count++)
        line->first_nonfinite_step = step;
    require_memory(tally_thinning_add(&line->raw, step, number));
    if (kept > 0)
        require_memory(tally_thinning_add(&line->smoothed, step,
                                          finite ? tally_smoothed(line->average) : NAN));
}

tally_phrase chart_subtitle(const chart *figure) {
    const char *scale = figure->values.logarithmic ? " · log scale" : "";
    if (figure->smoothing > 0)
        return tally_phrased("by step%s · smoothing %g", scale, figure->smoothing);
    return tally_phrased("by step%s", scale);
}

tally_phrase chart_nonfinite_note(const chart_line *line) {
    if (line->nonfinite_count == 1)
        return tally_phrased("× not finite at step %s",
                             tally_grouped(line->first_nonfinite_step).text);
    return tally_phrased("× %s not finite, from step %s", tally_grouped(line->nonfinite_count).text,
                         tally_grouped(line->first_nonfinite_step).text);
}

void chart_trace(const chart *figure, const tally_thinning *thinned, chart_visitor *visit,
                 void *context) {
    bool joined = false;
    for (size_t index = 0; index < thinned->count; index++) {
        const tally_bucket *part = &thinned->buckets[index];
        bool rises = part->low.step <= part->high.step;
        tally_sample samples[] = {rises ? part->low : part->high, rises ? part->high : part->low};
        int count = !part->count ? 0 : part->low.value == part->high.value ? 1 : 2;
        for (int at = 0; at < count; at++)
            visit(context, axis_place(&figure->steps, (double)samples[at].step),
                  axis_place(&figure->values, samples[at].value), joined || at > 0);
        joined = count > 0;
    }
}
