/* DVCLive's folder of tables, one for each metric: train/loss is train/loss.tsv. */
#ifndef TALLY_HISTORY_DVCLIVE_H
#define TALLY_HISTORY_DVCLIVE_H

#include "formats/source.h"

/* Its path is that folder's, with a slash at its end. */
extern const tally_format tally_dvclive_format;

/* Whether the folder has such a table. It fails only for want of memory. */
tally_status tally_has_metric_table(const char *tables, bool *has_table, tally_error *error);

#endif
