/* Base64 with padding, as in RFC 4648. */
#ifndef TALLY_BASE_BASE64_H
#define TALLY_BASE_BASE64_H

#include "base/buffer.h"

void tally_put_base64(tally_buffer *out, const uint8_t *bytes, size_t count);

/* Adds the bytes that `text` stands for. False if it is not base64. */
bool tally_get_base64(const char *text, tally_buffer *out);

#endif
