/* Looking for what is wrong with a run, in one pass over it. */
#ifndef TALLY_VIEW_CHECK_CHECK_H
#define TALLY_VIEW_CHECK_CHECK_H

#include "steptally/read.h"
#include "view/check/problems.h"
#include "view/runs/choice.h"

/* All zeros asks for everything. */
typedef struct tally_checkup {
    tally_choice choice;
    bool names_series;       /* The user has said which to judge, so none is passed over. */
    double stall_seconds;    /* 0: by how far apart the run's rows usually are. */
    tally_problems problems; /* The caller may set `ignored`, and frees it, also after a failure. */
    int64_t row_count, point_count;
} tally_checkup;

/* Reads to the end. `path` is what the reader was opened with. */
tally_status tally_check_run(tally_reader *reader, const char *path, tally_checkup *checkup,
                             tally_error *error);

/* Whether a note of the reader's is among the problems. */
bool tally_note_is_damage(const tally_note *note, tally_run_state state);

#endif
