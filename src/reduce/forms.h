/* A number in the shortest of the four forms that encoding.c specifies. */
#ifndef TALLY_REDUCE_FORMS_H
#define TALLY_REDUCE_FORMS_H

#include "base/buffer.h"
#include "reduce/term.h"

enum { TALLY_FORM_ONE, TALLY_FORM_INT, TALLY_FORM_FLOAT32, TALLY_FORM_FLOAT64 };

TALLY_INLINE unsigned tally_form_of(tally_value value) {
    if (value.kind == TALLY_INT)
        return value.as_int == 1 ? TALLY_FORM_ONE : TALLY_FORM_INT;
    uint64_t bits = tally_bits_of(value.as_float);
    int exponent = (int)(bits >> 52 & 0x7FF) - 1023;
    bool narrow = bits << 35 == 0 && ((exponent >= -126 && exponent <= 127) || bits << 1 == 0);
    return narrow ? TALLY_FORM_FLOAT32 : TALLY_FORM_FLOAT64;
}

TALLY_INLINE void tally_put_in_form(tally_buffer *out, tally_value number, unsigned form,
                                    bool is_weight) {
    if (form == TALLY_FORM_FLOAT32)
        tally_put_f32(out, (float)number.as_float);
    else if (form == TALLY_FORM_FLOAT64)
        tally_put_f64(out, number.as_float);
    else if (form == TALLY_FORM_INT && is_weight)
        tally_put_varint(out, (uint64_t)number.as_int);
    else if (form == TALLY_FORM_INT)
        tally_put_signed(out, number.as_int);
}

TALLY_INLINE tally_value tally_get_in_form(tally_cursor *in, unsigned form, bool is_weight) {
    if (form == TALLY_FORM_FLOAT32)
        return tally_float(tally_get_f32(in));
    if (form == TALLY_FORM_FLOAT64)
        return tally_float(tally_get_f64(in));
    if (form == TALLY_FORM_ONE)
        return tally_int(1);
    return tally_int(is_weight ? (int64_t)tally_get_varint(in) : tally_get_signed(in));
}

/* A form in a byte of its own, then the value. */
static inline void tally_put_kept(tally_buffer *out, tally_value value) {
    tally_put_u8(out, (uint8_t)tally_form_of(value));
    tally_put_in_form(out, value, tally_form_of(value), false);
}

static inline tally_value tally_get_kept(tally_cursor *in) {
    unsigned form = tally_get_u8(in);
    if (form > TALLY_FORM_FLOAT64)
        tally_cursor_fail(in);
    return tally_get_in_form(in, form, false);
}

#endif
