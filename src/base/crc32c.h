/* CRC-32C (Castagnoli) and plain CRC-32, by the processor's instructions where it has them. */
#ifndef TALLY_BASE_CRC32C_H
#define TALLY_BASE_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/* Continues `crc`, which is 0 at the start, over `count` more bytes. */
uint32_t tally_crc32c(uint32_t crc, const void *bytes, size_t count);

/* The same, without that instruction. */
uint32_t tally_crc32c_portable(uint32_t crc, const void *bytes, size_t count);

/* The CRC-32 of IEEE 802.3, as zlib computes it. */
uint32_t tally_crc32(const void *bytes, size_t count);

#endif
