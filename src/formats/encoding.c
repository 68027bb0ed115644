#include "formats/encoding.h"

#include <errno.h>

#include "base/utf8.h"

#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"

void tally_encoding_free(tally_encoding *encoding) {
    if (encoding->converter)
        iconv_close(encoding->converter);
    encoding->converter = NULL;
}

tally_status tally_put_decoded(tally_buffer *out, tally_encoding *encoding, const char *bytes,
                               size_t count, tally_error *error) {
    iconv_t converter =
        encoding->converter ? encoding->converter : iconv_open("UTF-8", encoding->name);
    if ((intptr_t)converter == -1)
        return tally_fail_errno(error, errno,
                                "iconv cannot read %s here; install glibc's gconv modules, or save "
                                "the file as UTF-8",
                                encoding->name);
    encoding->converter = converter;
    while (count && tally_buffer_reserve(out, count / encoding->width * TALLY_UTF8_MAX)) {
        char *end = (char *)out->data + out->length;
        size_t room = out->capacity - out->length;
        iconv(converter, (char **)&bytes, &count, &end, &room);
        out->length = out->capacity - room;
        if (count) {
            tally_put_text(out, REPLACEMENT_CHARACTER);
            bytes += encoding->width;
            count -= encoding->width;
        }
    }
    return tally_buffer_text(out) ? TALLY_OK : tally_fail_memory(error);
}

tally_status tally_put_repaired(tally_buffer *out, const char *text, size_t length,
                                tally_error *error) {
    TALLY_SCOPED(tally_encoding_free) tally_encoding windows = {"CP1252", 1, NULL};
    for (size_t at = 0; at < length;) {
        uint32_t point = 0;
        size_t width = tally_utf8_decode(text + at, length - at, &point);
        if (!width)
            TALLY_TRY(tally_put_decoded(out, &windows, text + at, 1, error));
        else if (!point)
            tally_put_text(out, REPLACEMENT_CHARACTER);
        else
            tally_put_bytes(out, text + at, width);
        at += width ? width : 1;
    }
    return tally_buffer_text(out) ? TALLY_OK : tally_fail_memory(error);
}
