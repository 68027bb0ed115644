#include "reduce/kept.h"

#include "reduce/forms.h"

typedef struct kept {
    tally_state state;
    bool has_value;
    tally_value value;
} kept;

static size_t size(unsigned reducers, bool on_stack) {
    (void)reducers, (void)on_stack;
    return sizeof(kept);
}

static void clear(tally_state *state, bool fresh) {
    (void)fresh;
    ((kept *)state)->has_value = false;
}

/* An integer that sorts as the value does among values of its kind. */
TALLY_INLINE int64_t sort_key(tally_value value) {
    int64_t flip = value.kind == TALLY_FLOAT ? INT64_MAX : 0;
    return value.as_int ^ (value.as_int >> 63 & flip);
}

static bool add(tally_state *state, tally_value value, tally_value weight) {
    (void)weight;
    kept *self = (kept *)state;
    if (!self->has_value || state->kind == &tally_last_kind) {
        self->has_value = true;
        self->value = value;
        return true;
    }
    /* Beside a float, an int is rounded at once: the result will be a float, and rounding keeps
     * order. */
    if (__builtin_expect(self->value.kind != value.kind, 0)) {
        self->value = tally_float(tally_to_double(self->value));
        value = tally_float(tally_to_double(value));
    }
    int64_t held = sort_key(self->value), offered = sort_key(value);
    bool better = state->kind == &tally_greatest_kind ? offered > held : offered < held;
    self->value.as_int = better ? value.as_int : self->value.as_int;
    return true;
}

static bool combine(tally_state *state, const tally_state *other, bool came_later) {
    bool loses = state->kind == &tally_last_kind && !came_later && ((kept *)state)->has_value;
    return loses || add(state, ((const kept *)other)->value, tally_int(1));
}

static void encode(const tally_state *state, tally_buffer *out) {
    tally_value value = ((const kept *)state)->value;
    tally_put_u8(out, (uint8_t)tally_form_of(value));
    tally_put_in_form(out, value, tally_form_of(value), false);
}

static void decode(tally_state *state, tally_cursor *in) {
    unsigned form = tally_get_u8(in);
    if (form > TALLY_FORM_FLOAT64)
        tally_cursor_fail(in);
    add(state, tally_get_in_form(in, form, false), tally_int(1));
}

static tally_value finalise(const tally_state *state, tally_reducer reducer, unsigned seen) {
    bool is_spoilt = seen & TALLY_SEEN_NAN && reducer != TALLY_LAST;
    return is_spoilt ? tally_float(__builtin_nan("")) : ((const kept *)state)->value;
}

static tally_value finalise_one(tally_value value, tally_reducer reducer) {
    (void)reducer;
    return value;
}

#define KIND                                                                                       \
    { size, clear, add, combine, encode, decode, finalise, finalise_one, NULL }
const tally_state_kind tally_least_kind = KIND, tally_greatest_kind = KIND, tally_last_kind = KIND;
