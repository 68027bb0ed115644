/* Image files: telling what one is, and writing pixels as PNG. */
#ifndef TALLY_FORMATS_IMAGES_H
#define TALLY_FORMATS_IMAGES_H

#include "base/buffer.h"
#include "steptally/steptally.h"

/* Sets the type of an image that has its data, and its width and height, which are 0 if the file
 * does not tell them. False if it is neither PNG nor JPEG. */
bool tally_describe_image(tally_image *image);

/* The pixels have been checked. TALLY_UNSUPPORTED if the machine has no zlib. */
tally_status tally_put_png(tally_buffer *out, const tally_pixels *pixels, tally_error *error);

#endif
