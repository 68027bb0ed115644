/* TensorBoard's moving average, which is corrected for having started at zero. */
#ifndef TALLY_VIEW_CHART_SMOOTHING_H
#define TALLY_VIEW_CHART_SMOOTHING_H

/* All zeros has seen nothing. */
typedef struct tally_average {
    double sum;
    double weight; /* How much of the sum the values make up so far. */
} tally_average;

/* `kept` is the weight that the average keeps at each point, and `value` is finite. */
static inline void tally_smooth(tally_average *average, double kept, double value) {
    average->sum = kept * average->sum + (1 - kept) * value;
    average->weight = kept * average->weight + (1 - kept);
}

static inline double tally_smoothed(tally_average average) { return average.sum / average.weight; }

#endif
