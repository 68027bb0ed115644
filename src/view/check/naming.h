/* What the name of a series tells of where it came from. */
#ifndef TALLY_VIEW_CHECK_NAMING_H
#define TALLY_VIEW_CHECK_NAMING_H

#include "base/names.h"

/* Whether it is named as a timer's series are, or those of log_system. */
bool tally_is_time_or_load(const char *series);

/* Whether the name says that the series is a loss, which ought to fall or hold. */
bool tally_is_loss(const char *name);

/* Whether it is the `min_rank` or `max_rank` of a spread. */
bool tally_is_a_rank(const char *series);

/* A metric's series are named "metric", "metric_epoch", "metric/p50/max_step" and so on. */
bool tally_belongs_to_any(const char *series, const tally_names *metrics);

#endif
