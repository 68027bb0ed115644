#include "support/ranks.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"

/* A block that has been sent, and not yet taken. */
typedef struct letter {
    struct letter *next;
    size_t size;
    uint8_t bytes[];
} letter;

typedef struct meeting {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    test_rank *ranks;
    tally_status (*function)(test_rank *);
    letter *mail[MOST_TEST_RANKS][MOST_TEST_RANKS]; /* By sender and receiver, oldest first. */
    bool is_gone[MOST_TEST_RANKS];
} meeting;

static bool is_party(const test_rank *self, int rank) {
    return self->peer < 0 || rank == self->peer;
}

/* The letters are mapped, so that the tests of failing allocations neither count nor fail them. */
static tally_status start_swap(void *context, int peer, const void *block, size_t block_size,
                               tally_error *error) {
    (void)error;
    test_rank *self = context;
    meeting *all = self->meeting;
    self->peer = peer;
    self->block_size = block_size;
    *(peer < 0 ? &self->gather_count : &self->swap_count) += 1;
    self->peers |= peer < 0 ? 0 : 1U << peer;
    pthread_mutex_lock(&all->lock);
    for (int to = 0; to < self->transport.world_size; to++) {
        letter **last = &all->mail[self->rank][to];
        if (!is_party(self, to))
            continue;
        while (*last)
            last = &(*last)->next;
        *last = mmap(NULL, sizeof(letter) + block_size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        (*last)->size = block_size;
        memcpy((*last)->bytes, block, block_size);
    }
    pthread_cond_broadcast(&all->changed);
    pthread_mutex_unlock(&all->lock);
    return TALLY_OK;
}

static tally_status start_all_gather(void *context, const void *block, size_t block_size,
                                     tally_error *error) {
    return start_swap(context, -1, block, block_size, error);
}

static void drop_letter(letter **first) {
    letter *next = (*first)->next;
    munmap(*first, sizeof(letter) + (*first)->size);
    *first = next;
}

static tally_status is_done(void *context, bool *done, tally_error *error) {
    (void)error;
    test_rank *self = context;
    *done = true;
    pthread_mutex_lock(&self->meeting->lock);
    for (int from = 0; from < self->transport.world_size; from++)
        *done &= !is_party(self, from) || self->meeting->mail[from][self->rank];
    pthread_mutex_unlock(&self->meeting->lock);
    return TALLY_OK;
}

static tally_status finish(void *context, double waited, void *received, tally_error *error) {
    test_rank *self = context;
    meeting *all = self->meeting;
    uint8_t *at = received;
    bool met = true;
    self->waited = waited;
    pthread_mutex_lock(&all->lock);
    for (int from = 0; met && from < self->transport.world_size; from++) {
        letter **first = &all->mail[from][self->rank];
        if (!is_party(self, from))
            continue;
        while (!*first && !all->is_gone[from])
            pthread_cond_wait(&all->changed, &all->lock);
        if (!(met = *first))
            break;
        if ((*first)->size != self->block_size)
            abort(); /* A real engine would abort or give garbage. */
        memcpy(at, (*first)->bytes, self->block_size);
        at += self->block_size;
        drop_letter(first);
    }
    pthread_mutex_unlock(&all->lock);
    if (!met)
        return tally_fail(error, TALLY_SYNC, "a rank is gone");
    if (self->tamper)
        self->tamper(self, received, self->block_size);
    return TALLY_OK;
}

static tally_status all_gather(void *context, const void *block, size_t block_size, void *blocks,
                               tally_error *error) {
    start_all_gather(context, block, block_size, error);
    return finish(context, 0, blocks, error);
}

void use_tree_from(const char *world_size) {
    if (world_size)
        setenv("_STEPTALLY_TREE_FROM", world_size, 1);
    else
        unsetenv("_STEPTALLY_TREE_FROM");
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
    all->is_gone[self->rank] = true;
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
            sizeof self->transport, "threads",  rank,    count, self, all_gather, NULL,
            start_all_gather,       start_swap, is_done, finish};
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
    for (int link = 0; link < count * count; link++)
        while (all.mail[link / count][link % count])
            drop_letter(&all.mail[link / count][link % count]);
}

void free_test_ranks(test_rank *ranks, int count) {
    for (int rank = 0; rank < count; rank++)
        tally_run_free(ranks[rank].run);
}
