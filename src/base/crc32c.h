/* CRC-32C (Castagnoli), by the processor's instruction where it has one. */
#ifndef TALLY_BASE_CRC32C_H
#define TALLY_BASE_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/* Continues `crc`, which is 0 at the start, over `count` more bytes. */
uint32_t tally_crc32c(uint32_t crc, const void *bytes, size_t count);

/* The same, without that instruction. */
uint32_t tally_crc32c_portable(uint32_t crc, const void *bytes, size_t count);

#endif
