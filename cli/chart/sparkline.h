/* A series as a few characters of one line. Each is the mean of a stretch of points, or its extreme
 * where that is a spike. */
#ifndef CLI_CHART_SPARKLINE_H
#define CLI_CHART_SPARKLINE_H

#include "base/buffer.h"
#include "view/runs/thinning.h"

enum { WIDEST_SPARKLINE = 32 };

/* Adds up to `width` characters. A stretch with a NaN or an infinity is a "!". */
void add_sparkline(tally_buffer *target, const tally_thinning *thinned, size_t width);

#endif
