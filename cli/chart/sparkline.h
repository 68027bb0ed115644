/* A series as a few characters of one line. */
#ifndef CLI_CHART_SPARKLINE_H
#define CLI_CHART_SPARKLINE_H

#include "chart/thinning.h"
#include "text/text.h"

enum { WIDEST_SPARKLINE = 32 };

/* Adds up to `width` characters. A stretch with a NaN or an infinity is a "!". */
void add_sparkline(tally_buffer *target, const thinning *thinned, size_t width);

#endif
