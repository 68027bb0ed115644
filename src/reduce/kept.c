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

static bool add(tally_state *state, tally_value value, tally_value weight) {
    (void)weight;
    kept *self = (kept *)state;
    if (!self->has_value || state->kind == &tally_last_kind) {
        self->has_value = true;
        self->value = value;
        return true;
    }
    tally_keep_extreme(&self->value, value, state->kind == &tally_greatest_kind);
    return true;
}

static bool combine(tally_state *state, const tally_state *other, bool came_later) {
    bool loses = state->kind == &tally_last_kind && !came_later && ((kept *)state)->has_value;
    return loses || add(state, ((const kept *)other)->value, tally_int(1));
}

static void encode(const tally_state *state, tally_buffer *out) {
    tally_put_kept(out, ((const kept *)state)->value);
}

static bool decode(tally_state *state, tally_cursor *in) {
    return add(state, tally_get_kept(in), tally_int(1));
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
    { size, clear, add, combine, encode, decode, finalise, finalise_one, NULL, NULL }
const tally_state_kind tally_least_kind = KIND, tally_greatest_kind = KIND, tally_last_kind = KIND;
