/* Keeping an event after its reader has moved on. */
#ifndef TALLY_BASE_EVENT_H
#define TALLY_BASE_EVENT_H

#include "steptally/types.h"

/* The copy and its texts are one allocation, which the caller frees. NULL if memory is short. */
tally_event *tally_event_copy(const tally_event *event);

#endif
