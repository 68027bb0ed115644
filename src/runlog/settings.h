/* A config in the run log, and the words for a change to it. */
#ifndef TALLY_RUNLOG_SETTINGS_H
#define TALLY_RUNLOG_SETTINGS_H

#include "base/buffer.h"
#include "base/config.h"

void tally_put_settings(tally_buffer *buffer, const tally_setting *settings, size_t count);
/* Merges them into `config`. */
tally_status tally_get_settings(tally_cursor *cursor, tally_config *config);

/* Such as `lr changed from 0.1 to 0.01`. `after` is NULL if the setting is gone. */
void tally_describe_change(tally_buffer *text, const tally_setting *before,
                           const tally_setting *after);

#endif
