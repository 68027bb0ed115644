/* Reading the arrays of a tally_samples. */
#ifndef TALLY_REDUCE_ELEMENTS_H
#define TALLY_REDUCE_ELEMENTS_H

#include "reduce/term.h"
#include "steptally/steptally.h"

/* A cast would give 0 for a subnormal in a process that flushes them. */
TALLY_INLINE double tally_widen(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    if (bits & 0x7F800000)
        return number;
    return (double)(bits & 0x7FFFFF) * (bits >> 31 ? -0x1p-149 : 0x1p-149);
}

TALLY_INLINE tally_value tally_element(const void *array, tally_dtype dtype, size_t index) {
    switch (dtype) {
    case TALLY_DTYPE_BOOL:
        return tally_int(((const uint8_t *)array)[index] != 0);
    case TALLY_DTYPE_INT32:
        return tally_int(((const int32_t *)array)[index]);
    case TALLY_DTYPE_INT64:
        return tally_int(((const int64_t *)array)[index]);
    case TALLY_DTYPE_FLOAT32:
        return tally_float(tally_widen(((const float *)array)[index]));
    case TALLY_DTYPE_FLOAT64:
        return tally_float(((const double *)array)[index]);
    default:
        return ((const tally_value *)array)[index];
    }
}

TALLY_INLINE size_t tally_dtype_size(tally_dtype dtype) {
    static const size_t sizes[] = {1, 4, 8, 4, 8, sizeof(tally_value)};
    return sizes[dtype];
}

/* The elements from number `first` on. */
TALLY_INLINE const void *tally_elements_from(const void *array, tally_dtype dtype, size_t first) {
    return (const char *)array + first * tally_dtype_size(dtype);
}

TALLY_INLINE bool tally_is_weight(tally_value weight) {
    tally_factor factor = tally_factor_of(weight);
    return tally_value_is_finite(weight) && !(factor.negative && factor.magnitude);
}

/* The index of the first weight that is negative or not finite, or `count` if there is none. */
size_t tally_find_bad_weight(const void *weights, tally_dtype dtype, size_t count);

#endif
