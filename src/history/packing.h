/* A history's points as bytes, for another process. Its events are not among them. */
#ifndef TALLY_HISTORY_PACKING_H
#define TALLY_HISTORY_PACKING_H

#include "base/buffer.h"
#include "history/history.h"

void tally_history_pack(const tally_history *history, tally_buffer *packed);

/* Free `*history` with tally_history_free. It is NULL after a failure. */
tally_status tally_history_unpack(tally_cursor packed, tally_history **history, tally_error *error);

#endif
