#include "base/crc32c.h"

#include <pthread.h>
#include <string.h>

#if defined(__x86_64__)
#include <nmmintrin.h>
#define WITH_INSTRUCTION __attribute__((target("sse4.2")))
#define HAS_INSTRUCTION() __builtin_cpu_supports("sse4.2")
#define STEP_WORD _mm_crc32_u64
#define STEP_HALF _mm_crc32_u32
#define STEP_BYTE _mm_crc32_u8
#elif defined(__aarch64__) && (defined(__linux__) || defined(__ARM_FEATURE_CRC32))
#ifdef __ARM_FEATURE_CRC32
#define HAS_INSTRUCTION() 1
#else
#include <sys/auxv.h>
#define HAS_INSTRUCTION() (getauxval(AT_HWCAP) & HWCAP_CRC32)
#endif
#ifdef __clang__
#define WITH_INSTRUCTION __attribute__((target("crc")))
#define STEP_WORD __builtin_arm_crc32cd
#define STEP_HALF __builtin_arm_crc32cw
#define STEP_BYTE __builtin_arm_crc32cb
#else
#include <arm_acle.h>
#define WITH_INSTRUCTION __attribute__((target("+crc")))
#define STEP_WORD __crc32cd
#define STEP_HALF __crc32cw
#define STEP_BYTE __crc32cb
#endif
#endif

/* tables[n][b] is the remainder of the byte b followed by n zero bytes. Constant once filled. */
static uint32_t tables[8][256];
static pthread_once_t tables_once = PTHREAD_ONCE_INIT;

static void fill_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int n = 0; n < 8; n++) {
            for (int bit = 0; bit < 8; bit++)
                remainder = remainder >> 1 ^ (remainder & 1 ? 0x82F63B78U : 0);
            tables[n][byte] = remainder;
        }
    }
}

/* Eight bytes a step ("slicing by 8", of Kounavis and Berry). */
uint32_t tally_crc32c_portable(uint32_t crc, const void *bytes, size_t count) {
    pthread_once(&tables_once, fill_tables);
    const uint8_t *at = bytes;
    crc = ~crc;
    for (; count >= 8; count -= 8, at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= crc;
        crc = 0;
        for (int n = 0; n < 8; n++)
            crc ^= tables[7 - n][word >> 8 * n & 0xFF];
    }
    for (; count; count--)
        crc = crc >> 8 ^ tables[0][(crc ^ *at++) & 0xFF];
    return ~crc;
}

#ifdef WITH_INSTRUCTION
WITH_INSTRUCTION static uint32_t by_instruction(uint32_t crc, const uint8_t *at, size_t count) {
    uint64_t remainder = ~crc;
    for (; count >= 8; count -= 8, at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        remainder = STEP_WORD(remainder, word);
    }
    if (count >= 4) {
        uint32_t half;
        memcpy(&half, at, sizeof half);
        remainder = STEP_HALF((uint32_t)remainder, half);
        count -= 4;
        at += 4;
    }
    for (; count; count--)
        remainder = STEP_BYTE((uint32_t)remainder, *at++);
    return ~(uint32_t)remainder;
}
#endif

uint32_t tally_crc32c(uint32_t crc, const void *bytes, size_t count) {
#ifdef WITH_INSTRUCTION
    if (HAS_INSTRUCTION())
        return by_instruction(crc, bytes, count);
#endif
    return tally_crc32c_portable(crc, bytes, count);
}
