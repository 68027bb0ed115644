/* A window: the exact state of the values that a metric was given over some span.
 *
 * Functions that return bool give false when memory is short, and leave the window as it was. */
#ifndef TALLY_REDUCE_WINDOW_H
#define TALLY_REDUCE_WINDOW_H

#include "base/buffer.h"
#include "reduce/reducers.h"

/* What a window holds: for values without ids at most one of the first two. */
enum { TALLY_HOLDS_ONE = 1, TALLY_HOLDS_SUMMARY = 2, TALLY_HOLDS_IDS = 4 };

/* Most windows only ever hold one value, so that one lies here, and a summary is allocated at the
 * second. A window may be moved with memcpy. */
typedef struct tally_window {
    unsigned reducers; /* The tally_reducer bits whose results it can give. */
    uint8_t state;     /* TALLY_HOLDS_ bits; 0 when empty. */
    uint8_t value_kind, weight_kind;
    bool weighs; /* Some reducer of its needs the weights. */
    int64_t value_bits, weight_bits;
    struct tally_summary *summary; /* Stale without TALLY_HOLDS_SUMMARY. */
    struct tally_ids *ids;         /* Stale without TALLY_HOLDS_IDS. */
} tally_window;

static inline void tally_window_set_one(tally_window *window, tally_value value,
                                        tally_value weight) {
    window->value_kind = (uint8_t)value.kind;
    window->weight_kind = (uint8_t)weight.kind;
    window->value_bits = value.as_int;
    window->weight_bits = weight.as_int;
}

static inline tally_value tally_one_value(const tally_window *window) {
    return (tally_value){.kind = (tally_kind)window->value_kind, .as_int = window->value_bits};
}

static inline tally_value tally_one_weight(const tally_window *window) {
    return (tally_value){.kind = (tally_kind)window->weight_kind, .as_int = window->weight_bits};
}

/* Never allocates. To a window, TALLY_TOTAL and TALLY_RATE mean TALLY_SUM. */
void tally_window_init(tally_window *window, unsigned reducers);
/* Leaves the window empty and usable. */
void tally_window_free(tally_window *window);

/* Empties the window, and keeps its memory for the next values. */
static inline void tally_window_clear(tally_window *window) { window->state = 0; }

/* Clears one of the `count` windows of an epoch that has ended. Many give their memory
 * back, so that the merge can use what this rank's own windows had. */
static inline void tally_window_retire(tally_window *window, size_t count) {
    if (count > 4096)
        tally_window_free(window);
    tally_window_clear(window);
}

static inline bool tally_window_is_empty(const tally_window *window) { return !window->state; }

/* tally_window_add, for a window that is not empty. */
bool tally_window_add_another(tally_window *window, tally_value value, tally_value weight);

/* `weight` is finite and above 0. `value` may be anything. */
static inline bool tally_window_add(tally_window *window, tally_value value, tally_value weight) {
    if (window->state)
        return tally_window_add_another(window, value, weight);
    window->state = TALLY_HOLDS_ONE;
    tally_window_set_one(window, value, weight);
    return true;
}

/* Makes room, so that adding this value next cannot fail, with an id or without as `has_id` says.
 */
bool tally_window_reserve(tally_window *window, tally_value value, tally_value weight, bool has_id);

/* What a binding can tell of its samples, beyond the public interface. All zeros tells nothing. */
typedef struct tally_samples_form {
    bool counted;  /* Their `values` are a table of counts.h, with no ids or weights. */
    uint32_t copy; /* As in a summary, for a histogram without ids. */
    const struct tally_digest *digest; /* Of many samples without ids, of which these are a few. */
} tally_samples_form;

/* Weights, which the caller has checked, are finite and not negative. `*met_nonfinite` is set if a
 * sample with a weight above 0 was not finite, and is otherwise left alone. */
bool tally_window_add_samples(tally_window *window, const tally_samples *samples,
                              tally_samples_form form, tally_value weight, bool skip_nonfinite,
                              bool *met_nonfinite);

/* Adds what the same rank logged later: its last value wins, and its repeated ids lose. */
bool tally_window_append(tally_window *window, const tally_window *later);

/* How many of its samples have ids. */
size_t tally_window_id_count(const tally_window *window);

/* Adds the sum of `part` to `total`, a window of TALLY_SUM, and keeps none of its ids. */
bool tally_window_accumulate(tally_window *total, const tally_window *part);

/* Writes a window that is not empty. The bytes delimit themselves, and are part of saved states. */
void tally_window_encode(const tally_window *window, tally_buffer *out);

/* Decodes the window of some higher ranks, with the same reducers, and combines it with this one:
 * its last value and its repeated ids lose. The outcome can be encoded and combined again. Gives
 * TALLY_FORMAT for any nonsense, or TALLY_NO_MEMORY, and then changes nothing. */
tally_status tally_window_combine(tally_window *window, tally_cursor *in);

/* The result, rounded once, of a window that is not empty, under one of its reducers, but for
 * those of a distribution. */
tally_value tally_window_result(const tally_window *window, tally_reducer reducer,
                                double norm_order);

/* The same for a quantile too, which may need memory. */
bool tally_window_measure(const tally_window *window, tally_measure measure, double norm_order,
                          tally_value *result);

struct tally_buckets;
bool tally_window_histogram(const tally_window *window, struct tally_buckets *made);

#endif
