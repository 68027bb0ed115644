/* The 64-bit FNV-1a hash. Keys that are stored in MLflow hold it, so it must never change. */
#ifndef TALLY_BASE_FNV_H
#define TALLY_BASE_FNV_H

#include <stdint.h>

static inline uint64_t tally_fnv1a(const char *text) {
    uint64_t hash = 0xCBF29CE484222325U;
    while (*text)
        hash = (hash ^ (uint8_t)*text++) * 0x100000001B3U;
    return hash;
}

#endif
