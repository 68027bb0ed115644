#include "support/testing.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>

void assert_value_equal(tally_value actual, tally_value expected) {
    assert_int_equal(actual.kind, expected.kind);
    if (actual.kind == TALLY_INT)
        assert_int_equal(actual.as_int, expected.as_int);
    else if (actual.as_int != expected.as_int &&
             !(isnan(actual.as_float) && isnan(expected.as_float)))
        fail_msg("%.17g is not %.17g", actual.as_float, expected.as_float);
}

int make_scratch_dir(void **state) {
    const char *parent = getenv("TMPDIR");
    char *path;
    if (asprintf(&path, "%s/steptally-test-XXXXXX", parent ? parent : "/tmp") < 0)
        return -1;
    *state = path;
    return mkdtemp(path) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info;
    (void)kind;
    (void)walk;
    return remove(path);
}

int remove_scratch_dir(void **state) {
    int status = nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return status;
}

uint64_t next_random(uint64_t *seed) {
    uint64_t bits = *seed += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}
