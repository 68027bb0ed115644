/* Telling the caller how far a pass over the files has come. */
#ifndef TALLY_FORMATS_PROGRESS_H
#define TALLY_FORMATS_PROGRESS_H

#include "base/clock.h"
#include "base/error.h"
#include "steptally/read.h"

#define TALLY_PROGRESS_SECONDS 0.05

typedef struct tally_progress {
    tally_progress_hook hook;
    void *context;
    double due;
} tally_progress;

/* TALLY_INTERRUPTED if the hook asks to stop. It reads a clock, so call it by the block. */
static inline tally_status tally_report_progress(tally_progress *progress, uint64_t done,
                                                 uint64_t total, tally_error *error) {
    if (!progress->hook || tally_steady_time() < progress->due)
        return TALLY_OK;
    progress->due = tally_steady_time() + TALLY_PROGRESS_SECONDS;
    if (!progress->hook(progress->context, done < total ? (double)done / (double)total : 1))
        return tally_fail(error, TALLY_INTERRUPTED, "reading was interrupted");
    return TALLY_OK;
}

#endif
