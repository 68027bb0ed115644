/* Reading runs into the lines of a chart. */
#ifndef CLI_RUNS_CURVES_H
#define CLI_RUNS_CURVES_H

#include "chart/chart.h"
#include "view/board/board.h"

typedef struct plot_plan {
    strings operands;    /* The paths as the user gave them. */
    const char *pattern; /* Of the series. */
    int64_t first_step, last_step;
    const char *range; /* Those steps as the user wrote them, or NULL. */
    bool with_parents;
} plot_plan;

/* Sets the chart's title, range and lines. Ends the program if there is nothing to draw. False if
 * the pattern matches only attachments, which the runs on `*board` list. */
bool fill_chart(chart *figure, const plot_plan *plan, const strings *paths,
                const tally_board **board);

#endif
