/* Numbers as text, as tally_value_text describes it. */
#ifndef TALLY_BASE_NUMBER_H
#define TALLY_BASE_NUMBER_H

#include "base/buffer.h"

/* Each needs TALLY_VALUE_TEXT_SIZE bytes at `at`, may scribble on all of them, and returns the end
 * of the text, where it puts no NUL. */
char *tally_write_int(char *at, int64_t number);
char *tally_write_double(char *at, double number);

/* The double nearest to digits * 10^exponent. NaN, seldom, if that takes more than a product:
 * for a tie, and at the ends of the doubles' range. */
double tally_scale_decimal(uint64_t digits, int64_t exponent);

static inline char *tally_write_value(char *at, tally_value value) {
    return value.kind == TALLY_INT ? tally_write_int(at, value.as_int)
                                   : tally_write_double(at, value.as_float);
}

static inline void tally_put_value_text(tally_buffer *buffer, tally_value value) {
    if (tally_buffer_reserve(buffer, TALLY_VALUE_TEXT_SIZE)) {
        char *start = (char *)buffer->data + buffer->length;
        buffer->length += (size_t)(tally_write_value(start, value) - start);
    }
}

#endif
