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
    if (finite && kept > 0) {
        line->average = kept * line->average + (1 - kept) * number;
        line->weight = kept * line->weight + (1 - kept);
    }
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
    thinning_add(&line->raw, step, number);
    if (kept > 0)
        thinning_add(&line->smoothed, step, finite ? line->average / line->weight : NAN);
}

phrase chart_subtitle(const chart *figure) {
    const char *scale = figure->values.logarithmic ? " · log scale" : "";
    if (figure->smoothing > 0)
        return phrased("by step%s · smoothing %g", scale, figure->smoothing);
    return phrased("by step%s", scale);
}

phrase chart_nonfinite_note(const chart_line *line) {
    if (line->nonfinite_count == 1)
        return phrased("× not finite at step %s", grouped(line->first_nonfinite_step).text);
    return phrased("× %s not finite, from step %s", grouped(line->nonfinite_count).text,
                   grouped(line->first_nonfinite_step).text);
}

void chart_trace(const chart *figure, const thinning *thinned, chart_visitor *visit,
                 void *context) {
    bool joined = false;
    for (size_t index = 0; index < thinned->count; index++) {
        const bucket *part = &thinned->buckets[index];
        bool rises = part->low.step <= part->high.step;
        sample samples[] = {rises ? part->low : part->high, rises ? part->high : part->low};
        int count = !part->count ? 0 : part->low.value == part->high.value ? 1 : 2;
        for (int at = 0; at < count; at++)
            visit(context, axis_place(&figure->steps, (double)samples[at].step),
                  axis_place(&figure->values, samples[at].value), joined || at > 0);
        joined = count > 0;
    }
}
