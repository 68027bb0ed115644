#include "base/run_id.h"

#include <inttypes.h>
#include <linux/random.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

void tally_make_run_id(char id[TALLY_RUN_ID_SIZE]) {
    uint64_t words[2];
    /* glibc 2.17 has no function for the call, and a sandbox may forbid it. The id need not be
     * secret, only unlikely to come again. */
    if (syscall(SYS_getrandom, words, sizeof words, GRND_NONBLOCK) != sizeof words) {
        words[0] = (uint64_t)(tally_wall_time() * 1e9);
        words[1] = (uint64_t)(tally_steady_time() * 1e9) ^ (uint64_t)getpid() << 40;
    }
    snprintf(id, TALLY_RUN_ID_SIZE, "%016" PRIx64 "%016" PRIx64, words[0], words[1]);
}
