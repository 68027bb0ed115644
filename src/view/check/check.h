/* Looking for what is wrong with a run, in one pass over it.
 *
 * - A spike is outside the range of the last 100 to 200 points by more than five times that range,
 *   and by more than half their size, and is over within 50 points. The first 20 points are not
 *   judged. Times under "time/" and the machine's readings come in bursts, so they are judged only
 *   when chosen by name; min_rank and max_rank never are.
 * - A loss is judged by the median of about twenty points, or of as few as three in a short series.
 *   It has risen far when that jumps by half, or climbs to twice its lowest, and the rise is well
 *   beyond the noise and a fifth of all that it had fallen. A rise that fades is a spike, or at the
 *   start a warm-up. A total is no loss, nor is loss_scale, nor one that rises in healthy training,
 *   such as policy_loss, kl_loss or a GAN's d_loss.
 * - Of the stalls, the ten longest are named. The wait before a run log is resumed is none.
 * - Steps do not go backwards in rows from an "evaluation" event until the run is next reopened or
 *   goes back, nor in those of add_scalar.
 * - The sink of a live run may trail by 1,000 rows. */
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
