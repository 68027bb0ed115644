#include "reduce/elements.h"

/* Quick, and true also of -0, which is a good weight. The top bit is set by a sign, or by the carry
 * out of an exponent of all ones. */
static bool may_have_bad_weight(const void *weights, tally_dtype dtype, size_t count) {
    uint32_t narrow = 0;
    uint64_t wide = 0;
    if (dtype == TALLY_DTYPE_INT32 || dtype == TALLY_DTYPE_FLOAT32) {
        uint32_t step = dtype == TALLY_DTYPE_FLOAT32 ? UINT32_C(1) << 23 : 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t bits;
            memcpy(&bits, (const char *)weights + i * sizeof bits, sizeof bits);
            narrow |= bits | (bits + step);
        }
    } else if (dtype == TALLY_DTYPE_INT64 || dtype == TALLY_DTYPE_FLOAT64) {
        uint64_t step = dtype == TALLY_DTYPE_FLOAT64 ? UINT64_C(1) << 52 : 0;
        for (size_t i = 0; i < count; i++) {
            uint64_t bits;
            memcpy(&bits, (const char *)weights + i * sizeof bits, sizeof bits);
            wide |= bits | (bits + step);
        }
    }
    return narrow >> 31 || wide >> 63 || dtype == TALLY_DTYPE_VALUE;
}

size_t tally_find_bad_weight(const void *weights, tally_dtype dtype, size_t count) {
    if (!may_have_bad_weight(weights, dtype, count))
        return count;
    size_t good = 0;
    while (good < count && tally_is_weight(tally_element(weights, dtype, good)))
        good++;
    return good;
}
