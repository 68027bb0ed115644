/* The position that a delivery has saved, which it keeps in memory and, if durable, in the folder.
 */
#ifndef TALLY_SINKS_SAVING_H
#define TALLY_SINKS_SAVING_H

#include "sinks/delivery.h"

/* Saves `note`, with the position after the rows that the sink has been given. */
tally_status tally_delivery_store(tally_delivery *delivery, const char *note, tally_error *error);
/* As tally_sink_keep_note. */
tally_status tally_delivery_keep_note(tally_delivery *delivery, const char *note,
                                      tally_error *error);

/* Sets `is_waiting`, and gives the status that goes with it. */
tally_status tally_delivery_wait(tally_delivery *delivery, tally_error *error);

/* Reads a durable sink's position, or saves its first, so that the folder knows of the sink. */
tally_status tally_delivery_load(tally_delivery *delivery, tally_error *error);

#endif
