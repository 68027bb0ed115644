#include "base/crc32c.h"
#include "support/testing.h"

static uint32_t (*const PATHS[])(uint32_t, const void *, size_t) = {tally_crc32c,
                                                                    tally_crc32c_portable};

static void both_paths_give_the_standard_check_values(void **state) {
    (void)state;
    uint8_t zeros[32] = {0};
    uint8_t rising[32];
    for (int i = 0; i < 32; i++)
        rising[i] = (uint8_t)i;
    for (int path = 0; path < 2; path++) {
        assert_int_equal(PATHS[path](0, NULL, 0), 0);
        assert_int_equal(PATHS[path](0, "123456789", 9), 0xE3069283);
        assert_int_equal(PATHS[path](0, zeros, 32), 0x8A9136AA);
        assert_int_equal(PATHS[path](0, rising, 32), 0x46DD794E);
    }
}

static void a_checksum_continues_from_any_split_on_either_path(void **state) {
    (void)state;
    uint8_t bytes[300];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)next_random(&seed);
    uint32_t whole = tally_crc32c(0, bytes, sizeof bytes);
    for (size_t split = 0; split <= sizeof bytes; split++)
        for (int path = 0; path < 2; path++) {
            uint32_t start = PATHS[path](0, bytes, split);
            assert_int_equal(PATHS[!path](start, bytes + split, sizeof bytes - split), whole);
        }
}

static void the_plain_checksum_is_that_of_its_definition_at_every_length(void **state) {
    (void)state;
    assert_int_equal(tally_crc32("123456789", 9), 0xCBF43926);
    uint8_t bytes[300] = {0};
    uint64_t seed = 2;
    uint32_t remainder = UINT32_MAX;
    for (size_t count = 0; count < sizeof bytes; count++) {
        assert_int_equal(tally_crc32(bytes, count), (uint32_t)~remainder);
        bytes[count] = (uint8_t)next_random(&seed);
        remainder ^= bytes[count];
        for (int bit = 0; bit < 8; bit++)
            remainder = remainder >> 1 ^ (remainder & 1 ? 0xEDB88320U : 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_paths_give_the_standard_check_values),
        cmocka_unit_test(a_checksum_continues_from_any_split_on_either_path),
        cmocka_unit_test(the_plain_checksum_is_that_of_its_definition_at_every_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
