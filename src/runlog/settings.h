/* A config in the run log. */
#ifndef TALLY_RUNLOG_SETTINGS_H
#define TALLY_RUNLOG_SETTINGS_H

#include "base/buffer.h"
#include "base/config.h"

void tally_put_settings(tally_buffer *buffer, const tally_setting *settings, size_t count);
/* Merges them into `config`. */
tally_status tally_get_settings(tally_cursor *cursor, tally_config *config);

#endif
