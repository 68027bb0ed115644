/* A double and its IEEE 754 bits. */
#ifndef TALLY_BASE_BITS_H
#define TALLY_BASE_BITS_H

#include <stdint.h>
#include <string.h>

static inline uint64_t tally_bits_of(double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static inline double tally_double_of(uint64_t bits) {
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

#endif
