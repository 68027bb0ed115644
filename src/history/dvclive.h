/* DVCLive's folder, which has a table for each metric: train/loss is plots/metrics/train/loss.tsv.
 */
#ifndef TALLY_HISTORY_DVCLIVE_H
#define TALLY_HISTORY_DVCLIVE_H

#include "formats/source.h"

extern const tally_format tally_dvclive_format;

/* Whether the folder has such a table. It fails only for want of memory. */
tally_status tally_has_metric_table(const char *folder, bool *has_table, tally_error *error);

#endif
