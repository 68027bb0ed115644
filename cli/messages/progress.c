#include "messages/progress.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

enum { BAR_WIDTH = 20 };
static const double FIRST_DELAY = 0.4, INTERVAL = 0.1;

static double next_drawing;
static int drawn_width;

void progress_show(const char *activity, double fraction) {
    double now = tally_steady_time();
    if (next_drawing == 0)
        next_drawing = isatty(STDERR_FILENO) ? now + FIRST_DELAY : INFINITY;
    if (now < next_drawing)
        return;
    next_drawing = now + INTERVAL;
    progress_clear();
    drawn_width = fprintf(stderr, "%s ", activity);
    if (fraction >= 0) {
        for (int cell = 0; cell < BAR_WIDTH; cell++)
            fputs(cell + 0.5 < fraction * BAR_WIDTH ? "█" : "░", stderr);
        drawn_width += BAR_WIDTH + fprintf(stderr, " %3.0f%%", 100 * fmin(fraction, 1));
    }
    fflush(stderr);
}

void progress_clear(void) {
    if (!drawn_width)
        return;
    fprintf(stderr, "\r%*s\r", drawn_width, "");
    fflush(stderr);
    drawn_width = 0;
}
