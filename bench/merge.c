/* Times a commit of many metrics on one rank of a large job, whose other ranks are simulated.
 *
 *     merge RANKS METRICS [tree]   prints seconds a commit, bytes of a block, and peak bytes
 *
 * In an all-gather, every simulated rank sends one of this rank's recent frames, so their values
 * and weights differ. On the tree, each peer sends what this rank sent it the time before, which is
 * the merged frame of as many ranks as the peer's own would be. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "steptally/steptally.h"
#include "steptally/transport.h"

enum { KEPT_FRAMES = 61, LONGEST_BLOCK = 1 << 14, MOST_METRICS = 500, ROUNDS = 100 };
enum { HEADER_BYTES = 24, BODY_LENGTH_AT = 4 }; /* As in blocks.c. */

typedef struct simulation {
    int world_size;
    bool steady; /* The frames declare nothing, so an earlier one is as good as the latest. */
    size_t kept_count;
    size_t block_size;
    char kept[KEPT_FRAMES][LONGEST_BLOCK]; /* On the tree, one for each level. */
    size_t kept_sizes[KEPT_FRAMES];
    int level; /* Of the swap under way. */
    const void *block;
    bool is_rest; /* The next block is the rest of a frame. */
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

static tally_status start_swap(void *self, int peer, const void *block, size_t block_size,
                               tally_error *error) {
    simulation *job = self;
    if (block_size > LONGEST_BLOCK || job->world_size & (job->world_size - 1))
        return tally_fail(error, TALLY_SYNC, "only short frames of 2^n ranks can be simulated");
    job->level = __builtin_ctz((unsigned)peer);
    job->block = block;
    job->block_size = block_size;
    return TALLY_OK;
}

static tally_status finish(void *self, double waited, void *received, tally_error *error) {
    (void)waited, (void)error;
    simulation *job = self;
    size_t size = job->block_size;
    /* A frame that takes two blocks gets its own two back, which belong together. */
    uint32_t body_length;
    memcpy(&body_length, (const char *)job->block + BODY_LENGTH_AT, sizeof body_length);
    bool is_whole = job->steady && !job->is_rest && HEADER_BYTES + body_length <= size;
    job->is_rest = job->steady && !job->is_rest && !is_whole;
    bool has_earlier = is_whole && job->kept_sizes[job->level] == size;
    memcpy(received, has_earlier ? job->kept[job->level] : job->block, size);
    memcpy(job->kept[job->level], job->block, size);
    job->kept_sizes[job->level] = is_whole ? size : 0;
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
static long status_bytes(const char *field) {
    long kilobytes = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (!strncmp(line, field, strlen(field)))
            kilobytes = strtol(line + strlen(field), NULL, 10);
    if (status)
        fclose(status);
    return kilobytes * 1024;
}

/* Without the code of the program and of libc, which alone takes about 2 MB. */
static long peak_bytes(void) { return status_bytes("VmHWM:") - status_bytes("RssFile:"); }

int main(int argc, char **argv) {
    static simulation job;
    int metric_count = argc == 3 || argc == 4 ? atoi(argv[2]) : 0;
    if (metric_count < 1 || metric_count > MOST_METRICS) {
        fprintf(stderr, "usage: merge RANKS METRICS [tree], with at most %d metrics\n",
                MOST_METRICS);
        return 2;
    }
    job.world_size = atoi(argv[1]);
    tally_transport transport = {.size = sizeof transport,
                                 .name = "simulated",
                                 .world_size = job.world_size,
                                 .self = &job,
                                 .all_gather = all_gather,
                                 .start_swap = argc == 4 ? start_swap : NULL,
                                 .finish = finish};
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
