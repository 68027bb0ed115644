#include "reduce/big.h"

static uint64_t word_at(const tally_big *number, int position) {
    int index = position - number->low;
    return index >= 0 && index < number->count ? number->words[index] : 0;
}

/* Restores the rule on end words. */
static void trim(tally_big *number) {
    while (number->count && !number->words[number->count - 1])
        number->count--;
    if (!number->count) {
        number->low = 0;
        number->negative = false;
        return;
    }
    int zeros = 0;
    while (!number->words[zeros])
        zeros++;
    if (!zeros)
        return;
    number->low += zeros;
    number->count -= zeros;
    memmove(number->words, number->words + zeros, (size_t)number->count * sizeof(uint64_t));
}

void tally_big_set(tally_big *number, tally_factor factor) {
    tally_term term = tally_term_of(factor);
    number->low = term.low;
    number->count = 2;
    number->negative = term.negative;
    number->words[0] = term.words[0];
    number->words[1] = term.words[1];
    trim(number);
}

void tally_big_multiply(tally_big *product, const tally_big *a, const tally_big *b) {
    product->low = a->low + b->low;
    product->count = a->count ? a->count + b->count : 0;
    product->negative = a->negative != b->negative;
    for (int i = 0; i < a->count; i++) {
        uint64_t carry = 0;
        for (int j = 0; j < b->count; j++) {
            uint64_t so_far = i ? product->words[i + j] : 0;
            tally_u128 column = (tally_u128)a->words[i] * b->words[j] + so_far + carry;
            product->words[i + j] = (uint64_t)column;
            carry = (uint64_t)(column >> 64);
        }
        product->words[i + b->count] = carry;
    }
    trim(product);
}

int tally_big_compare(const tally_big *a, const tally_big *b) {
    if (!a->count || !b->count)
        return !!a->count - !!b->count;
    if (a->low + a->count != b->low + b->count)
        return a->low + a->count > b->low + b->count ? 1 : -1;
    for (int i = a->count - 1, j = b->count - 1; i >= 0 && j >= 0; i--, j--)
        if (a->words[i] != b->words[j])
            return a->words[i] > b->words[j] ? 1 : -1;
    return (a->count > b->count) - (a->count < b->count);
}

void tally_big_subtract(tally_big *difference, const tally_big *a, const tally_big *b) {
    difference->low = b->count && b->low < a->low ? b->low : a->low;
    difference->count = a->low + a->count - difference->low;
    difference->negative = false;
    bool borrow = false;
    for (int i = 0; i < difference->count; i++) {
        int position = difference->low + i;
        tally_u128 column = (tally_u128)word_at(a, position) - word_at(b, position) - borrow;
        difference->words[i] = (uint64_t)column;
        borrow = column >> 127;
    }
    trim(difference);
}

enum {
    LOWEST_BYTE = 8 * TALLY_LOWEST_WORD,
    /* Two words short of the range, for carries and for the sign. */
    END_BYTE = 8 * (TALLY_LOWEST_WORD + TALLY_RANGE_WORDS - 2)
};
_Static_assert(LOWEST_BYTE == -416 && END_BYTE == 400, "saved states depend on these numbers");

void tally_put_big(tally_buffer *out, const tally_big *sum) {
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

void tally_get_big(tally_cursor *in, tally_big *sum) {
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
