/* A window as bytes, for wire frames and saved states. The reader must know the reducers.
 *
 * Numbers are little-endian. A varint is LEB128, and a signed one is zigzag first.
 *
 *   window   head (1 byte), the part that the head names, then ids if it says so
 *   head     bits 0-1  values without ids: 0 none, 1 one sample, 2 a summary
 *            bit 2     ids follow; it is set if bits 0-1 are 0
 *            bit 3     0
 *            bits 4-7  of one sample, its forms; of a summary, whether it has seen a float (4),
 *                      a NaN (5), +infinity (6) and -infinity (7); else 0
 *   forms    bits 0-1 for the value, bits 2-3 for the weight. A number of form 0 is the int 1 and
 *            takes no bytes; 1 is an int, as a varint that is signed for a value; 2 is a float32
 *            that is not subnormal; 3 is a float64
 *   sample   the value, then the weight, which is finite and above 0. Without mean, std or norm
 *            the weight is written as 1
 *   summary  its parts in this order, each only if one of the reducers in brackets is there:
 *              varint  the copy of a model, or 0       (histogram)
 *              values  all of the values               (quantiles, histogram)
 *              sum     Σ weight, above 0               (mean, std, norm)
 *              sum     Σ weight × value                (mean, std, norm)
 *              sum     Σ weight × value², not below 0  (std)
 *              sum     Σ value                         (sum, total, rate, histogram)
 *              kept    the least value                 (min)
 *              kept    the greatest value              (max)
 *              kept    the last value                  (last)
 *   sum      varint 2 n + s. If n is 0, so are s and the sum. Else a signed varint e, then n bytes
 *            of an integer m, of which neither the first nor the last is 0. The sum is
 *            (-1)^s × m × 256^e, where e >= -416 and e + n <= 400
 *   kept     a form (1 byte), then the value
 *   values   varints: how many are finite, NaN, -infinity and +infinity. If these are 4,096 or
 * fewer together, each finite one as `kept`, in any order. Else, if any is finite, the least and
 * the greatest of those as `kept`, a varint count of zeros, and pairs of varints until all are
 * counted: a key of keys.h less the one before (or 0), and its count ids      varints count (1 or
 * more), recent and recent_end, where recent <= recent_end <= count. If recent is not 0, sample
 * number recent_end, from 1, is the window's last value; it is 0 only if there are values without
 * ids. Then for each sample: its id less the one before (or 0) modulo 2^64, as a signed varint; its
 * forms (1 byte); the sample
 */
#include "reduce/forms.h"
#include "reduce/window_parts.h"

enum { SEEN_BITS = 15 };

_Static_assert(TALLY_HOLDS_ONE == 1 && TALLY_HOLDS_SUMMARY == 2 && TALLY_HOLDS_IDS == 4,
               "saved states depend on these numbers");

/* ---- Writing ---- */

/* The forms share their byte with `head`, `shift` bits up. */
TALLY_INLINE void put_sample(tally_buffer *out, bool weighs, unsigned head, int shift,
                             tally_value value, tally_value weight) {
    unsigned value_form = tally_form_of(value);
    unsigned weight_form = weighs ? tally_form_of(weight) : TALLY_FORM_ONE;
    tally_put_u8(out, (uint8_t)(head | (value_form | weight_form << 2) << shift));
    tally_put_in_form(out, value, value_form, false);
    tally_put_in_form(out, weight, weight_form, true);
}

static __attribute__((noinline)) void put_summary(tally_buffer *out, const tally_window *window) {
    tally_put_u8(out, (uint8_t)(window->state | (window->summary->seen & SEEN_BITS) << 4));
    if (window->reducers & TALLY_HISTOGRAM)
        tally_put_varint(out, window->summary->copy);
    TALLY_EACH_STATE(state, window->summary)
        state->kind->encode(state, out);
}

static __attribute__((noinline)) void put_ids(tally_buffer *out, const tally_window *window) {
    const tally_ids *ids = window->ids;
    tally_put_varint(out, ids->extent.count);
    tally_put_varint(out, ids->extent.recent);
    tally_put_varint(out, ids->extent.recent_end);
    uint64_t previous = 0;
    for (size_t i = 0; i < ids->extent.count; i++) {
        const tally_id_sample *sample = &ids->samples[i];
        tally_put_signed(out, (int64_t)((uint64_t)sample->id - previous));
        put_sample(out, window->weighs, 0, 0, tally_id_value(sample), tally_id_weight(sample));
        previous = (uint64_t)sample->id;
    }
}

void tally_window_encode(const tally_window *window, tally_buffer *out) {
    if (window->state & TALLY_HOLDS_ONE)
        put_sample(out, window->weighs, window->state, 4, tally_one_value(window),
                   tally_one_weight(window));
    else if (window->state & TALLY_HOLDS_SUMMARY)
        put_summary(out, window);
    else
        tally_put_u8(out, (uint8_t)window->state);
    if (window->state & TALLY_HOLDS_IDS)
        put_ids(out, window);
}

/* ---- Reading: nonsense fails the cursor ---- */

TALLY_INLINE void get_sample(tally_cursor *in, unsigned forms, tally_value *value,
                             tally_value *weight) {
    *value = tally_get_in_form(in, forms & 3, false);
    *weight = tally_get_in_form(in, forms >> 2 & 3, true);
    /* The bits of a double above 0 are an int above 0, too. */
    if (forms > 15 || weight->as_int <= 0 || !tally_value_is_finite(*weight))
        tally_cursor_fail(in);
}

/* False if memory is short or the cursor fails. Only a window's first rank gives its last value. */
static bool get_ids(tally_cursor *in, tally_ids *ids, bool has_plain, bool is_first_rank) {
    tally_ids_extent extent;
    extent.count = tally_get_varint(in);
    extent.recent = tally_get_varint(in);
    extent.recent_end = tally_get_varint(in);
    if (!extent.count || extent.count > tally_cursor_left(in) / 2 ||
        extent.recent_end > extent.count || extent.recent > extent.recent_end ||
        (!extent.recent && !has_plain))
        tally_cursor_fail(in);
    if (in->failed || !tally_ids_reserve(ids, ids->extent.count + extent.count))
        return false;
    struct {
        int64_t id;
        tally_value value, weight;
    } ahead[TALLY_IDS_AHEAD];
    uint64_t id = 0;
    for (size_t first = 0; first < extent.count && !in->failed; first += TALLY_IDS_AHEAD) {
        size_t count = 0;
        for (; count < TALLY_IDS_AHEAD && first + count < extent.count; count++) {
            id += (uint64_t)tally_get_signed(in);
            ahead[count].id = (int64_t)id;
            get_sample(in, tally_get_u8(in), &ahead[count].value, &ahead[count].weight);
            tally_ids_expect(ids, (int64_t)id);
        }
        for (size_t i = 0; i < count && !in->failed; i++)
            tally_ids_insert(ids, ahead[i].id, ahead[i].value, ahead[i].weight,
                             is_first_rank && tally_ids_is_recent(extent, first + i));
    }
    /* If the recent samples were all repeats, the window would have no last value. */
    if (is_first_rank && extent.recent && !ids->extent.recent)
        tally_cursor_fail(in);
    return !in->failed;
}

/* `summary` is that of the encoded window, or NULL if it has none. */
static tally_status combine_parts(tally_window *window, tally_cursor *in, unsigned head,
                                  const tally_summary *summary) {
    tally_value value = {0};
    tally_value weight = {0};
    unsigned plain = head & TALLY_HOLDS_PLAIN;
    if (head & 8 || plain == TALLY_HOLDS_PLAIN || (!plain && head != TALLY_HOLDS_IDS))
        tally_cursor_fail(in);
    else if (plain == TALLY_HOLDS_ONE)
        get_sample(in, head >> 4, &value, &weight);
    if (in->failed)
        return TALLY_FORMAT;

    bool added = true;
    tally_ids_extent before = {0};
    if (head & TALLY_HOLDS_IDS) {
        if (!tally_window_begin_ids(window, &before))
            return TALLY_NO_MEMORY;
        added = get_ids(in, window->ids, plain, !window->state);
    }
    if (added && plain == TALLY_HOLDS_ONE)
        added = tally_window_add_plain(window, value, weight, false);
    if (added && summary)
        added = tally_window_add_summary(window, summary, false);
    if (head & TALLY_HOLDS_IDS)
        tally_window_end_ids(window, before, added);
    return added ? TALLY_OK : in->failed ? TALLY_FORMAT : TALLY_NO_MEMORY;
}

static __attribute__((noinline)) tally_status combine_many(tally_window *window, tally_cursor *in,
                                                           unsigned head) {
    if (!(head & TALLY_HOLDS_SUMMARY))
        return combine_parts(window, in, head, NULL);
    tally_stack_summary stack;
    tally_summary *summary = tally_summary_new(window->reducers, &stack);
    summary->seen = TALLY_SEEN_VALUE | head >> 4;
    if (window->reducers & TALLY_HISTOGRAM)
        summary->copy = (uint32_t)tally_get_varint(in);
    bool has_memory = true;
    TALLY_EACH_STATE(state, summary)
        has_memory = has_memory && state->kind->decode(state, in);
    tally_status status = has_memory ? combine_parts(window, in, head, summary) : TALLY_NO_MEMORY;
    tally_summary_free(summary);
    return status;
}

tally_status tally_window_combine(tally_window *window, tally_cursor *in) {
    unsigned head = tally_get_u8(in);
    if ((head & 15) != TALLY_HOLDS_ONE)
        return combine_many(window, in, head);
    tally_value value;
    tally_value weight;
    get_sample(in, head >> 4, &value, &weight);
    if (in->failed)
        return TALLY_FORMAT;
    bool added = window->state ? tally_window_add_plain(window, value, weight, false)
                               : tally_window_add(window, value, weight);
    return added ? TALLY_OK : TALLY_NO_MEMORY;
}
