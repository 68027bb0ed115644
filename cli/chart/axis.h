/* A chart's axis: where a value lies on it, and round values to label it with. */
#ifndef CLI_CHART_AXIS_H
#define CLI_CHART_AXIS_H

#include "view/text/phrases.h"

enum { MAX_TICKS = 32 };

typedef struct axis {
    double low, high;
    bool logarithmic;
    bool whole;   /* It counts steps. */
    bool seconds; /* Its labels are then times since `origin`. */
    double origin;
} axis;

typedef struct ticks {
    int count;
    int width; /* Of the longest label. */
    double values[MAX_TICKS];
    tally_phrase labels[MAX_TICKS];
} ticks;

/* From 0 at the low end to 1 at the high end; a half if they are the same. */
double axis_place(const axis *scale, double value);
/* At least one tick, and about `wanted`, in rising order. */
ticks axis_ticks(const axis *scale, int wanted);

#endif
