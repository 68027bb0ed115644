/* Times a commit of many metrics on one rank of a large job, whose other ranks are simulated.
 *
 *     merge RANKS METRICS     prints seconds a commit, bytes a rank on the wire, and peak bytes
 *
 * Every simulated rank sends one of this rank's recent frames, so their values and weights differ.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "steptally/steptally.h"
#include "steptally/transport.h"

enum { KEPT_FRAMES = 61, LONGEST_BLOCK = 1 << 14, MOST_METRICS = 500, ROUNDS = 100 };

typedef struct simulation {
    int world_size;
    bool steady; /* The frames declare nothing, so an earlier one is as good as the latest. */
    size_t kept_count;
    size_t block_size;
    char kept[KEPT_FRAMES][LONGEST_BLOCK];
} simulation;

static tally_status all_gather(void *self, const void *block, size_t block_size, void *blocks,
                               tally_error *error) {
    simulation *job = self;
    if (block_size > LONGEST_BLOCK)
        return tally_fail(error, TALLY_SYNC, "the frame is too long to simulate");
    if (!job->steady || block_size != job->block_size)
        job->kept_count = 0;
    job->block_size = block_size;
    memcpy(job->kept[job->kept_count++ % KEPT_FRAMES], block, block_size);
    size_t choices = job->kept_count < KEPT_FRAMES ? job->kept_count : KEPT_FRAMES;
    for (int rank = 0; rank < job->world_size; rank++)
        memcpy((char *)blocks + rank * block_size, rank ? job->kept[rank % choices] : block,
               block_size);
    return TALLY_OK;
}

static tally_status measure(tally_run *run, simulation *job, int metric_count, double *best,
                            tally_error *error) {
    tally_metric *metrics[MOST_METRICS];
    for (int i = 0; i < metric_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "train/metric_%d", i);
        TALLY_TRY(tally_define(run, name, NULL, &metrics[i], error));
    }
    for (int round = 0; round < ROUNDS; round++) {
        job->steady = round > 0;
        for (int i = 0; i < metric_count; i++)
            TALLY_TRY(tally_log(metrics[i], tally_float(drand48()), tally_int(1 + lrand48() % 60),
                                error));
        double start = tally_steady_time();
        TALLY_TRY(tally_commit(run, NULL, error));
        double seconds = tally_steady_time() - start;
        if (round == ROUNDS - 20 || seconds < *best)
            *best = seconds;
    }
    return TALLY_OK;
}

/* getrusage would count the parent's memory from before the exec. */
static long peak_bytes(void) {
    long kilobytes = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (!strncmp(line, "VmHWM:", 6))
            kilobytes = strtol(line + 6, NULL, 10);
    if (status)
        fclose(status);
    return kilobytes * 1024;
}

int main(int argc, char **argv) {
    static simulation job;
    int metric_count = argc == 3 ? atoi(argv[2]) : 0;
    if (metric_count < 1 || metric_count > MOST_METRICS) {
        fprintf(stderr, "usage: merge RANKS METRICS, with at most %d metrics\n", MOST_METRICS);
        return 2;
    }
    job.world_size = atoi(argv[1]);
    tally_transport transport = {sizeof transport, "simulated", 0, job.world_size, &job,
                                 all_gather,       NULL};
    tally_run_options options = tally_run_defaults();
    options.transport = &transport;
    tally_run *run;
    tally_error error;
    double best = 0;
    if (tally_run_open(&options, &run, &error) || measure(run, &job, metric_count, &best, &error)) {
        fprintf(stderr, "merge: %s\n", error.message);
        return 1;
    }
    printf("%.9f %zu %ld\n", best, job.block_size, peak_bytes());
    tally_run_free(run);
    return 0;
}
