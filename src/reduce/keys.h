/* Keys: the numbers of 8 significant bits, numbered, and a count of values for each.
 *
 * Rounding keeps order, so a quantile of the keys is the key of the quantile. Zero has the key 0.
 * The others are twice a step, plus 1 below zero; the step is 128 for 2^-1074, and rises by 128
 * with each power of two. */
#ifndef TALLY_REDUCE_KEYS_H
#define TALLY_REDUCE_KEYS_H

#include "base/buffer.h"
#include "reduce/term.h"

enum {
    TALLY_KEYS_A_POWER = 256,
    TALLY_FIRST_KEY = TALLY_KEYS_A_POWER,
    TALLY_POWER_END = 1024 + 1075 + 1, /* The largest round to 2^1024. */
    TALLY_KEY_END = TALLY_POWER_END * TALLY_KEYS_A_POWER
};

/* The key of the number above zero that is digits × 2^(top - 7), for digits from 128 to 256. */
TALLY_INLINE uint32_t tally_key_at(int top, uint32_t digits) {
    return (uint32_t)(top + 1074) * TALLY_KEYS_A_POWER + 2 * digits;
}

/* Rounds in one step, with ties to even. */
TALLY_INLINE uint32_t tally_key_of(tally_factor number) {
    if (!number.magnitude)
        return 0;
    int shift = __builtin_clzll(number.magnitude);
    uint64_t bits = number.magnitude << shift;
    uint32_t digits = (uint32_t)(bits >> 56);
    digits += bits << 8 > TALLY_SIGN_BIT - (digits & 1);
    return tally_key_at(number.exponent + 63 - shift, digits) + number.negative;
}

TALLY_INLINE tally_factor tally_number_of_key(uint32_t key) {
    int top = (int)(key / TALLY_KEYS_A_POWER) - 1075;
    return (tally_factor){key ? 128 + key / 2 % 128 : 0, top - 7, key & 1};
}

/* All zeros is empty. A key's power is the key divided by TALLY_KEYS_A_POWER. Only the slots of
 * open powers are ever set or read, so the gap up to an outlier costs addresses, and no time. */
typedef struct tally_key_counts {
    uint64_t *slots; /* For the keys from `first` to before `end`, which are whole powers. */
    uint64_t zeros;
    uint32_t first, end;
    uint64_t open[TALLY_POWER_END / 64 + 1]; /* A bit for each power. */
} tally_key_counts;

void tally_key_counts_free(tally_key_counts *counts);
/* Keeps the memory. */
void tally_key_counts_clear(tally_key_counts *counts);

TALLY_INLINE bool tally_key_has_room(const tally_key_counts *counts, uint32_t key) {
    uint32_t power = key / TALLY_KEYS_A_POWER;
    return counts->open[power / 64] >> power % 64 & 1;
}

/* Makes room for the keys from `lowest` to `highest`, which are not 0. False if memory is short. */
bool tally_key_counts_reserve(tally_key_counts *counts, uint32_t lowest, uint32_t highest);

/* These two give false, and change nothing, if memory is short. */
TALLY_INLINE bool tally_key_counts_add(tally_key_counts *counts, uint32_t key, uint64_t count) {
    if (key && !tally_key_has_room(counts, key) && !tally_key_counts_reserve(counts, key, key))
        return false;
    *(key ? &counts->slots[key - counts->first] : &counts->zeros) += count;
    return true;
}
bool tally_key_counts_combine(tally_key_counts *counts, const tally_key_counts *other);

/* A walk from the least number to the greatest, over the keys that have values. Start at zeros. */
typedef struct tally_key_walk {
    uint32_t place;
    uint32_t key;
    uint64_t count;
} tally_key_walk;

TALLY_INLINE bool tally_next_key(const tally_key_counts *counts, tally_key_walk *walk) {
    uint32_t half = (counts->end - counts->first) / 2;
    while (walk->place <= 2 * half) {
        uint32_t place = walk->place++;
        walk->key = place < half    ? counts->end - 1 - 2 * place
                    : place == half ? 0
                                    : counts->first + 2 * (place - half - 1);
        if (walk->key && !tally_key_has_room(counts, walk->key)) {
            walk->place = place + TALLY_KEYS_A_POWER / 2;
            continue;
        }
        walk->count = walk->key ? counts->slots[walk->key - counts->first] : counts->zeros;
        if (walk->count)
            return true;
    }
    return false;
}

/* As encoding.c specifies. */
void tally_put_key_counts(tally_buffer *out, const tally_key_counts *counts);
/* Reads the keys of `total` values. False if memory is short. Nonsense fails the cursor. */
bool tally_get_key_counts(tally_cursor *in, uint64_t total, tally_key_counts *counts);

#endif
