/* A series as a few characters of one line. */
#ifndef CLI_CHART_SPARKLINE_H
#define CLI_CHART_SPARKLINE_H

#include "base/text.h"
#include "chart/thinning.h"

enum { WIDEST_SPARKLINE = 32 };

/* Adds up to `width` characters. A stretch with a NaN or an infinity is a "!". */
void add_sparkline(text *target, const thinning *thinned, size_t width);

#endif
