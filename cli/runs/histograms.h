/* Drawing histograms over the steps: each is a chart whose shades say where the values lay.
 *
 * The shade is deepest where most of them lay, even one value leaves a trace, and a line shows the
 * mean. --smooth, --against, --mean-over and --parents do not apply. */
#ifndef CLI_RUNS_HISTOGRAMS_H
#define CLI_RUNS_HISTOGRAMS_H

#include "runs/curves.h"
#include "view/board/board.h"

/* For the attachments that the plan's pattern matches: prints the charts or, with a `picture`, adds
 * them to that as SVG. The size is that of each. Ends the program if none is a histogram. */
void draw_histograms(const tally_board *board, const plot_plan *plan, bool logarithmic, int width,
                     int height, tally_buffer *picture);

#endif
