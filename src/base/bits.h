/* Floats and their IEEE 754 bits. */
#ifndef TALLY_BASE_BITS_H
#define TALLY_BASE_BITS_H

#include <math.h>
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

/* A bfloat16 is the upper half of one of these. */
static inline float tally_single_of(uint64_t bits) {
    float number;
    memcpy(&number, &(uint32_t){(uint32_t)bits}, sizeof number);
    return number;
}

static inline double tally_half_of(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023);
    double size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                  : exponent == 0 ? fraction * 0x1p-24
                                  : (fraction + 1024) * 0x1p-25 * (double)(1U << exponent);
    return bits & 0x8000 ? -size : size;
}

#endif
