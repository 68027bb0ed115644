/* What a run log says of itself, for those who read none of its entries. */
#ifndef TALLY_RUNLOG_GLANCE_H
#define TALLY_RUNLOG_GLANCE_H

#include "steptally/read.h"

typedef struct tally_glance {
    char run_id[TALLY_RUN_ID_SIZE]; /* Empty if the file ends within its header. */
    double start_time;
    tally_run_state state; /* Unknown while it has had no writer, as when a part came first. */
    double last_time;
} tally_glance;

/* `path` is a run log or its folder. */
tally_status tally_glance_at(const char *path, tally_glance *glance, tally_error *error);

#endif
