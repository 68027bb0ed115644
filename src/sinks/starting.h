/* Starting a delivery: opening the logs, going to the sink's position, and telling the sink. */
#ifndef TALLY_SINKS_STARTING_H
#define TALLY_SINKS_STARTING_H

#include "sinks/delivery.h"

tally_status tally_delivery_start(tally_delivery *delivery, tally_error *error);
/* Whether the folder has other logs than at the start. `surely` is tally_part_logs_changed's. */
bool tally_delivery_is_outdated(tally_delivery *delivery, bool surely);

#endif
