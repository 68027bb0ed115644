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
 *   summary  in this order, each only if one of the reducers in brackets is there:
 *              sum     Σ weight, above 0               (mean, std, norm)
 *              sum     Σ weight × value                (mean, std, norm)
 *              sum     Σ weight × value², not below 0  (std)
 *              sum     Σ value                         (sum, total, rate)
 *              mark    the least value                 (min)
 *              mark    the greatest value              (max)
 *              mark    the last value                  (last)
 *   sum      varint 2 n + s. If n is 0, so are s and the sum. Else a signed varint e, then n bytes
 *            of an integer m, of which neither the first nor the last is 0. The sum is
 *            (-1)^s × m × 256^e, where e >= -416 and e + n <= 400
 *   mark     a form (1 byte), then the value
 *   ids      varints count (1 or more), recent and recent_end, where recent <= recent_end <= count.
 *            If recent is not 0, sample number recent_end, from 1, is the window's last value; it
 *            is 0 only if there are values without ids. Then for each sample: its id less the one
 *            before (or 0) modulo 2^64, as a signed varint; its forms (1 byte); the sample
 */
#include "reduce/window_parts.h"

enum { FORM_ONE, FORM_INT, FORM_FLOAT32, FORM_FLOAT64 };

enum {
    LOWEST_BYTE = 8 * TALLY_LOWEST_WORD,
    /* Two words short of the range, for carries and for the sign. */
    END_BYTE = 8 * (TALLY_LOWEST_WORD + TALLY_RANGE_WORDS - 2),
    SEEN_BITS = 15
};

_Static_assert(TALLY_HOLDS_ONE == 1 && TALLY_HOLDS_SUMMARY == 2 && TALLY_HOLDS_IDS == 4 &&
                   LOWEST_BYTE == -416 && END_BYTE == 400,
               "saved states depend on these numbers");

/* ---- Writing ---- */

TALLY_INLINE unsigned form_of(tally_value value) {
    if (value.kind == TALLY_INT)
        return value.as_int == 1 ? FORM_ONE : FORM_INT;
    uint64_t bits = tally_bits_of(value.as_float);
    int exponent = (int)(bits >> 52 & 0x7FF) - 1023;
    bool narrow = bits << 35 == 0 && ((exponent >= -126 && exponent <= 127) || bits << 1 == 0);
    return narrow ? FORM_FLOAT32 : FORM_FLOAT64;
}

TALLY_INLINE void put_number(tally_buffer *out, tally_value number, unsigned form, bool is_weight) {
    if (form == FORM_FLOAT32)
        tally_put_f32(out, (float)number.as_float);
    else if (form == FORM_FLOAT64)
        tally_put_f64(out, number.as_float);
    else if (form == FORM_INT && is_weight)
        tally_put_varint(out, (uint64_t)number.as_int);
    else if (form == FORM_INT)
        tally_put_signed(out, number.as_int);
}

/* The forms share their byte with `head`, `shift` bits up. */
TALLY_INLINE void put_sample(tally_buffer *out, unsigned reducers, unsigned head, int shift,
                             tally_value value, tally_value weight) {
    unsigned value_form = form_of(value);
    unsigned weight_form = tally_moment_count(reducers) ? form_of(weight) : FORM_ONE;
    tally_put_u8(out, (uint8_t)(head | (value_form | weight_form << 2) << shift));
    put_number(out, value, value_form, false);
    put_number(out, weight, weight_form, true);
}

static void put_sum(tally_buffer *out, const tally_big *sum) {
    if (!sum->count) {
        tally_put_u8(out, 0);
        return;
    }
    int first = __builtin_ctzll(sum->words[0]) / 8;
    int end = 8 * sum->count - __builtin_clzll(sum->words[sum->count - 1]) / 8;
    tally_put_varint(out, 2 * (uint64_t)(end - first) + sum->negative);
    tally_put_signed(out, 8 * sum->low + first);
    tally_put_bytes(out, (const uint8_t *)sum->words + first, (size_t)(end - first));
}

static void put_mark(tally_buffer *out, tally_value value) {
    put_sample(out, 0, 0, 0, value, tally_int(1));
}

static __attribute__((noinline)) void put_summary(tally_buffer *out, const tally_window *window) {
    const tally_marks *marks = &window->summary->marks;
    tally_put_u8(out, (uint8_t)(window->state | (marks->seen & SEEN_BITS) << 4));
    for (int i = 0; i < tally_sum_count(window->reducers); i++) {
        tally_big sum;
        tally_sum_read(&window->summary->sums[i], &sum);
        put_sum(out, &sum);
    }
    if (window->reducers & TALLY_MIN)
        put_mark(out, marks->least);
    if (window->reducers & TALLY_MAX)
        put_mark(out, marks->greatest);
    if (window->reducers & TALLY_LAST)
        put_mark(out, marks->last);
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
        put_sample(out, window->reducers, 0, 0, tally_id_value(sample), tally_id_weight(sample));
        previous = (uint64_t)sample->id;
    }
}

void tally_window_encode(const tally_window *window, tally_buffer *out) {
    if (window->state & TALLY_HOLDS_ONE)
        put_sample(out, window->reducers, window->state, 4, tally_one_value(window),
                   tally_one_weight(window));
    else if (window->state & TALLY_HOLDS_SUMMARY)
        put_summary(out, window);
    else
        tally_put_u8(out, (uint8_t)window->state);
    if (window->state & TALLY_HOLDS_IDS)
        put_ids(out, window);
}

/* ---- Reading: nonsense fails the cursor ---- */

TALLY_INLINE tally_value get_number(tally_cursor *in, unsigned form, bool is_weight) {
    if (form == FORM_FLOAT32)
        return tally_float(tally_get_f32(in));
    if (form == FORM_FLOAT64)
        return tally_float(tally_get_f64(in));
    if (form == FORM_ONE)
        return tally_int(1);
    return tally_int(is_weight ? (int64_t)tally_get_varint(in) : tally_get_signed(in));
}

TALLY_INLINE void get_sample(tally_cursor *in, unsigned forms, tally_value *value,
                             tally_value *weight) {
    *value = get_number(in, forms & 3, false);
    *weight = get_number(in, forms >> 2 & 3, true);
    /* The bits of a double above 0 are an int above 0, too. */
    if (forms > 15 || weight->as_int <= 0 || !tally_value_is_finite(*weight))
        tally_cursor_fail(in);
}

/* `count` bytes, from 1 to 8, by one load where the input goes on far enough. */
TALLY_INLINE uint64_t load_bytes(const uint8_t *bytes, int count, const uint8_t *end) {
    uint64_t word = 0;
    if (__builtin_expect(end - bytes >= 8, 1)) {
        memcpy(&word, bytes, 8);
        return word & UINT64_MAX >> (64 - 8 * count);
    }
    while (count--)
        word = word << 8 | bytes[count];
    return word;
}

TALLY_INLINE void get_sum(tally_cursor *in, tally_big *sum) {
    sum->low = sum->count = 0;
    sum->negative = false;
    uint64_t header = tally_get_varint(in);
    if (!header)
        return;
    int64_t exponent = tally_get_signed(in);
    uint64_t length = header / 2;
    const uint8_t *bytes = tally_get_bytes(in, length);
    if (!bytes || !length || exponent < LOWEST_BYTE || exponent > END_BYTE - (int64_t)length ||
        !bytes[0] || !bytes[length - 1]) {
        tally_cursor_fail(in);
        return;
    }
    sum->negative = header & 1;
    sum->low = (int)(exponent >> 3);
    int count = 0;
    for (int left = (int)length, skip = (int)(exponent & 7); left; skip = 0) {
        int taken = left < 8 - skip ? left : 8 - skip;
        sum->words[count++] = load_bytes(bytes, taken, in->end) << 8 * skip;
        bytes += taken;
        left -= taken;
    }
    sum->count = count;
}

static tally_value get_mark(tally_cursor *in) {
    unsigned form = tally_get_u8(in);
    if (form > FORM_FLOAT64)
        tally_cursor_fail(in);
    return get_number(in, form, false);
}

static void get_summary(tally_cursor *in, unsigned reducers, unsigned head, tally_digest *digest) {
    tally_cursor in_registers = *in;
    digest->marks = (tally_marks){.reducers = reducers, .seen = TALLY_SEEN_VALUE | head >> 4};
    for (int i = 0; i < tally_sum_count(reducers); i++)
        get_sum(&in_registers, &digest->sums[i]);
    *in = in_registers;
    const tally_big *weights = &digest->sums[TALLY_WEIGHTS];
    if ((tally_moment_count(reducers) && (!weights->count || weights->negative)) ||
        (reducers & TALLY_STD && digest->sums[TALLY_SQUARES].negative))
        tally_cursor_fail(in);
    if (reducers & TALLY_MIN)
        digest->marks.least = get_mark(in);
    if (reducers & TALLY_MAX)
        digest->marks.greatest = get_mark(in);
    if (reducers & TALLY_LAST)
        digest->marks.last = get_mark(in);
}

/* False if an insertion or the cursor fails. Only a window's first rank gives its last value. */
static bool get_ids(tally_cursor *in, tally_ids *ids, bool has_plain, bool is_first_rank) {
    tally_ids_extent extent;
    extent.count = tally_get_varint(in);
    extent.recent = tally_get_varint(in);
    extent.recent_end = tally_get_varint(in);
    if (!extent.count || extent.count > tally_cursor_left(in) / 2 ||
        extent.recent_end > extent.count || extent.recent > extent.recent_end ||
        (!extent.recent && !has_plain))
        tally_cursor_fail(in);
    uint64_t id = 0;
    for (size_t i = 0; i < extent.count && !in->failed; i++) {
        tally_value value;
        tally_value weight;
        id += (uint64_t)tally_get_signed(in);
        get_sample(in, tally_get_u8(in), &value, &weight);
        if (!in->failed && !tally_ids_insert(ids, (int64_t)id, value, weight,
                                             is_first_rank && tally_ids_is_recent(extent, i)))
            return false;
    }
    /* If the recent samples were all repeats, the window would have no last value. */
    if (is_first_rank && extent.recent && !ids->extent.recent)
        tally_cursor_fail(in);
    return !in->failed;
}

static __attribute__((noinline)) tally_status merge_parts(tally_window *window, tally_cursor *in,
                                                          unsigned head) {
    tally_digest digest;
    tally_value value = {0};
    tally_value weight = {0};
    unsigned plain = head & TALLY_HOLDS_PLAIN;
    if (head & 8 || plain == TALLY_HOLDS_PLAIN || (!plain && head != TALLY_HOLDS_IDS))
        tally_cursor_fail(in);
    else if (plain == TALLY_HOLDS_ONE)
        get_sample(in, head >> 4, &value, &weight);
    else if (plain == TALLY_HOLDS_SUMMARY)
        get_summary(in, window->reducers, head, &digest);
    if (in->failed)
        return TALLY_FORMAT;

    bool added = true;
    tally_ids_change change;
    if (head & TALLY_HOLDS_IDS) {
        if (!tally_window_begin_ids(window, &change))
            return TALLY_NO_MEMORY;
        added = get_ids(in, change.ids, plain, !window->state);
    }
    if (added && plain == TALLY_HOLDS_ONE)
        added = tally_window_add_plain(window, value, weight, false);
    if (added && plain == TALLY_HOLDS_SUMMARY)
        added = tally_window_add_digest(window, &digest, false);
    if (head & TALLY_HOLDS_IDS)
        tally_window_end_ids(window, &change, added);
    return added ? TALLY_OK : in->failed ? TALLY_FORMAT : TALLY_NO_MEMORY;
}

tally_status tally_window_merge(tally_window *window, tally_cursor *in) {
    unsigned head = tally_get_u8(in);
    if ((head & 15) != TALLY_HOLDS_ONE)
        return merge_parts(window, in, head);
    tally_value value;
    tally_value weight;
    get_sample(in, head >> 4, &value, &weight);
    if (in->failed)
        return TALLY_FORMAT;
    bool added = window->state ? tally_window_add_plain(window, value, weight, false)
                               : tally_window_add(window, value, weight);
    return added ? TALLY_OK : TALLY_NO_MEMORY;
}
