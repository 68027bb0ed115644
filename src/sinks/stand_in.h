/* A part stands in for the main run, and delivers to a durable sink, while no other process does.
 *
 * Whoever has the main log's lock, a job or a sync, has the right to deliver. A part takes the
 * sink's own lock, and then makes sure that the main log's is free. The other takes the main log's,
 * and then waits until the sink's is free. So one of them always sees the other, and the part gives
 * way at its next delivery.
 *
 * While the main run is live, a part's flush and close do not wait for its deliveries. A part adds
 * no points to the series "epoch", and does not change the status of an MLflow run. On a file
 * system without locks, only the main run and a sync deliver. */
#ifndef TALLY_SINKS_STAND_IN_H
#define TALLY_SINKS_STAND_IN_H

#include "sinks/delivery.h"

/* tally_deliver for a part's durable sink, which is told the main run's outcome if there is one.
 * With `is_asked`, it is waiting until the part's rows are in good hands. */
tally_status tally_stand_in(tally_delivery *delivery, bool is_asked, const tally_outcome *outcome,
                            tally_error *error);

/* Lets go of the sink, if the part has it. Safe on any thread. */
void tally_stand_down(tally_delivery *delivery);

#endif
