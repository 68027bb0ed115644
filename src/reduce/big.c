#include "reduce/big.h"

static uint64_t word_at(const tally_big *number, int position) {
    int index = position - number->low;
    return index >= 0 && index < number->count ? number->words[index] : 0;
}

void tally_big_trim(tally_big *number) {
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
    tally_big_trim(number);
}

void tally_big_copy(tally_big *target, const tally_big *source) {
    memcpy(target, source, offsetof(tally_big, words) + (size_t)source->count * sizeof(uint64_t));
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
    tally_big_trim(product);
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
    tally_big_trim(difference);
}
