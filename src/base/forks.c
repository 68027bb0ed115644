#include "base/forks.h"

#include <pthread.h>

/* A fact about the process, and no run's state. Only a child writes it, while it has one thread. */
static unsigned depth;

static void count_fork(void) { depth++; }

static __attribute__((constructor)) void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned tally_fork_depth(void) { return depth; }
