#include "base/crc32c.h"

#include <pthread.h>
#include <string.h>

#if defined(__x86_64__)
#include <nmmintrin.h>
#include <wmmintrin.h>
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

/* [n][b] is the remainder of the byte b followed by n zero bytes. Constant once filled. */
typedef uint32_t remainders[8][256];
static remainders castagnoli, ieee;
static pthread_once_t tables_once = PTHREAD_ONCE_INIT;

static void fill(remainders tables, uint32_t polynomial) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int n = 0; n < 8; n++) {
            for (int bit = 0; bit < 8; bit++)
                remainder = remainder >> 1 ^ (remainder & 1 ? polynomial : 0);
            tables[n][byte] = remainder;
        }
    }
}

static void fill_tables(void) {
    fill(castagnoli, 0x82F63B78U);
    fill(ieee, 0xEDB88320U);
}

/* Eight bytes a step ("slicing by 8", of Kounavis and Berry). */
static uint32_t by_tables(remainders tables, uint32_t crc, const uint8_t *at, size_t count) {
    pthread_once(&tables_once, fill_tables);
    crc = ~crc;
    for (; count >= 8; count -= 8, at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (int n = 0; n < 8; n++)
            crc ^= tables[7 - n][word >> 8 * n & 0xFF];
    }
    for (; count; count--)
        crc = crc >> 8 ^ tables[0][(crc ^ *at++) & 0xFF];
    return ~crc;
}

uint32_t tally_crc32c_portable(uint32_t crc, const void *bytes, size_t count) {
    return by_tables(castagnoli, crc, bytes, count);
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

#if defined(__x86_64__)
/* Carries 16 bytes over onto the next 16, which leaves the remainder as it is (Gopal and others,
 * 2009). The factors are x^160 and x^96 modulo the polynomial, with their bits reversed. */
__attribute__((target("pclmul"))) static uint32_t by_folding(const uint8_t *at, size_t count) {
    const __m128i factors = _mm_set_epi64x(0xCCAA009E, 0x1751997D0);
    __m128i folded = _mm_xor_si128(_mm_loadu_si128((const void *)at), _mm_cvtsi32_si128(-1));
    for (at += 16, count -= 16; count >= 16; at += 16, count -= 16)
        folded = _mm_clmulepi64_si128(folded, factors, 0x00) ^
                 _mm_clmulepi64_si128(folded, factors, 0x11) ^ _mm_loadu_si128((const void *)at);
    return by_tables(ieee, by_tables(ieee, UINT32_MAX, (const uint8_t *)&folded, 16), at, count);
}
#endif

uint32_t tally_crc32(const void *bytes, size_t count) {
#if defined(__x86_64__)
    if (count >= 32 && __builtin_cpu_supports("pclmul"))
        return by_folding(bytes, count);
#endif
    return by_tables(ieee, 0, bytes, count);
}
