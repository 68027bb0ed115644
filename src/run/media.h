/* What a caller logs besides scalars: checked, and packed for the reducer. These calls touch no
 * run, so the slow ones can be made while other threads log. */
#ifndef TALLY_RUN_MEDIA_H
#define TALLY_RUN_MEDIA_H

#include "base/attachments.h"
#include "steptally/steptally.h"

/* Writes it as tally_put_attachment does. An image needs only its data and its caption.
 * TALLY_INVALID if it breaks a rule or a limit. */
tally_status tally_pack_attachment(tally_buffer *out, tally_attachment attachment,
                                   tally_error *error);

/* Likewise for an image of these pixels. */
tally_status tally_pack_pixels(tally_buffer *out, const char *name, const tally_pixels *pixels,
                               tally_string caption, tally_error *error);

/* For a quick refusal, before the pixels or the cells have been gathered. */
tally_status tally_check_pixels(const char *name, const tally_pixels *pixels, tally_error *error);
tally_status tally_check_table_size(const char *name, size_t row_count, size_t column_count,
                                    tally_error *error);

#endif
