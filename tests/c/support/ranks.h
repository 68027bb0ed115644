/* Ranks that are threads of the test, over an in-process transport. */
#ifndef TESTS_SUPPORT_RANKS_H
#define TESTS_SUPPORT_RANKS_H

#include "steptally/steptally.h"
#include "steptally/transport.h"

enum { MOST_TEST_RANKS = 16 };

/* cmocka's checks may not run on other threads, so a rank leaves what it saw here. */
typedef struct test_rank {
    int rank;
    void *argument;
    tally_run_options options; /* The defaults, with this rank's transport. */
    tally_run *run;            /* Freed by free_test_ranks. */
    tally_status status;       /* What the rank's function returned. */
    tally_error error;
    int gather_count, swap_count;
    unsigned peers;    /* A bit for each rank that it has swapped with. */
    int peer;          /* Of the latest start, or -1 for an all-gather. */
    double waited;     /* What the latest finish was told. */
    size_t block_size; /* Of the latest gather or swap. */
    char warnings[2048];

    /* If not NULL, may change what this rank receives. */
    void (*tamper)(struct test_rank *self, uint8_t *blocks, size_t block_size);

    tally_transport transport;
    struct meeting *meeting;
} test_rank;

/* Runs `function` on each rank. When one returns, the others' gathers fail, as if it had died. */
void run_test_ranks(test_rank *ranks, int count, tally_status (*function)(test_rank *),
                    void *argument);
void free_test_ranks(test_rank *ranks, int count);

/* From what world size on later ranks use the tree; NULL for the library's own choice. */
void use_tree_from(const char *world_size);

#endif
