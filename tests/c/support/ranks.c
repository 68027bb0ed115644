#include "support/ranks.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

typedef struct meeting {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    test_rank *ranks;
    tally_status (*function)(test_rank *);
    const void *sent[MOST_TEST_RANKS];
    void *received[MOST_TEST_RANKS];
    int arrived;
    unsigned round;
    bool broken;
} meeting;

static void deal_blocks(meeting *all, int count, size_t block_size) {
    for (int to = 0; to < count; to++)
        if (all->ranks[to].block_size != block_size)
            abort(); /* A real engine would abort or give garbage. */
    for (int to = 0; to < count; to++)
        for (int from = 0; from < count; from++)
            memcpy((char *)all->received[to] + from * block_size, all->sent[from], block_size);
    all->arrived = 0;
    all->round++;
    pthread_cond_broadcast(&all->changed);
}

static tally_status all_gather(void *context, const void *block, size_t block_size, void *blocks,
                               tally_error *error) {
    test_rank *self = context;
    meeting *all = self->meeting;
    pthread_mutex_lock(&all->lock);
    self->gather_count++;
    self->block_size = block_size;
    all->sent[self->rank] = block;
    all->received[self->rank] = blocks;
    unsigned round = all->round;
    if (!all->broken && ++all->arrived == self->transport.world_size)
        deal_blocks(all, all->arrived, block_size);
    while (all->round == round && !all->broken)
        pthread_cond_wait(&all->changed, &all->lock);
    bool met = all->round != round;
    pthread_mutex_unlock(&all->lock);
    if (!met)
        return tally_fail(error, TALLY_SYNC, "a rank is gone");
    if (self->tamper)
        self->tamper(self, blocks, block_size);
    return TALLY_OK;
}

static void keep_warning(void *context, const char *message) {
    test_rank *self = context;
    size_t length = strlen(self->warnings);
    snprintf(self->warnings + length, sizeof self->warnings - length, "%s\n", message);
}

static void *live(void *context) {
    test_rank *self = context;
    meeting *all = self->meeting;
    self->status = all->function(self);
    pthread_mutex_lock(&all->lock);
    all->broken = true;
    pthread_cond_broadcast(&all->changed);
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

void run_test_ranks(test_rank *ranks, int count, tally_status (*function)(test_rank *),
                    void *argument) {
    meeting all = {.lock = PTHREAD_MUTEX_INITIALIZER,
                   .changed = PTHREAD_COND_INITIALIZER,
                   .ranks = ranks,
                   .function = function};
    pthread_t threads[MOST_TEST_RANKS];
    for (int rank = 0; rank < count; rank++) {
        test_rank *self = &ranks[rank];
        *self = (test_rank){.rank = rank, .argument = argument, .meeting = &all};
        self->transport = (tally_transport){
            sizeof self->transport, "threads", rank, count, self, all_gather, NULL};
        self->options = tally_run_defaults();
        self->options.transport = &self->transport;
        self->options.context = self;
        self->options.on_warning = keep_warning;
    }
    for (int rank = 0; rank < count; rank++)
        pthread_create(&threads[rank], NULL, live, &ranks[rank]);
    for (int rank = 0; rank < count; rank++) {
        pthread_join(threads[rank], NULL);
        ranks[rank].meeting = NULL;
    }
}

void free_test_ranks(test_rank *ranks, int count) {
    for (int rank = 0; rank < count; rank++)
        tally_run_free(ranks[rank].run);
}
