/* Finding a rank that is clearly the slowest in a timed section for most of a stretch, in one pass.
 */
#ifndef TALLY_VIEW_CHECK_STRAGGLERS_H
#define TALLY_VIEW_CHECK_STRAGGLERS_H

#include "base/names.h"
#include "view/check/problems.h"
#include "view/runs/choice.h"

/* All zeros is a finder that has seen nothing. */
typedef struct tally_straggler_finder {
    struct tally_timed_series *series; /* By number. */
    size_t series_count, series_capacity;
    tally_names names; /* Of the sections. */
    struct tally_timed_section *sections;
    size_t section_count, section_capacity;
    struct tally_stretch *stretches; /* The best of each rank in each section. */
    size_t stretch_count, stretch_capacity;

    int64_t step, step_count;       /* The latest row's step, and how often that has changed. */
    double time, time_of_last_step; /* Of the latest row, and of the last at the step before. */
    bool failed;                    /* Memory was short. */
} tally_straggler_finder;

void tally_stragglers_add_row(tally_straggler_finder *finder, const tally_row *row);
/* After the last row. A section is chosen by its metric's name, such as "time/data". */
void tally_stragglers_report(tally_straggler_finder *finder, tally_choice choice,
                             tally_problems *problems);
void tally_stragglers_free(tally_straggler_finder *finder);

#endif
