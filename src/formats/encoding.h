/* Turning a file's bytes into UTF-8. */
#ifndef TALLY_FORMATS_ENCODING_H
#define TALLY_FORMATS_ENCODING_H

#include <iconv.h>

#include "base/buffer.h"

typedef struct tally_encoding {
    const char *name;  /* As iconv knows it. */
    size_t width;      /* Bytes to a code unit. */
    iconv_t converter; /* NULL until it is needed, since glibc loads a module for it. */
} tally_encoding;

void tally_encoding_free(tally_encoding *encoding);

/* Appends whole code units as UTF-8, with U+FFFD for each that is not valid. */
tally_status tally_put_decoded(tally_buffer *out, tally_encoding *encoding, const char *bytes,
                               size_t count, tally_error *error);

/* Appends `text` as UTF-8, taking any byte that is not to be Windows-1252, and a NUL as U+FFFD. */
tally_status tally_put_repaired(tally_buffer *out, const char *text, size_t length,
                                tally_error *error);

#endif
