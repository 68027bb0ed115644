/* What the library's background threads share: starting, and waiting with a deadline. */
#ifndef TALLY_BASE_THREAD_H
#define TALLY_BASE_THREAD_H

#include <pthread.h>

#include "base/error.h"

/* Starts a joinable thread that blocks every signal, so that the program's handlers run on its own
 * threads. `name` has at most 15 characters. Gives 0 or an errno value. */
int tally_thread_start(pthread_t *thread, const char *name, void *(*work)(void *), void *argument);

/* Holds a mutex until the block is left. */
#define TALLY_HOLD(mutex)                                                                          \
    TALLY_SCOPED(tally_let_go)                                                                     \
    pthread_mutex_t *held_ __attribute__((unused)) = (pthread_mutex_lock(mutex), (mutex))
static inline void tally_let_go(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }

/* A condition variable for tally_wait_until. */
void tally_condition_init(pthread_cond_t *condition);
/* `deadline` is a tally_steady_time. False if it has passed. */
bool tally_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline);

/* What to multiply the long waits by: 1, but for tests that set _STEPTALLY_WAIT_SCALE. It reads the
 * environment, so ask before starting a thread. */
double tally_wait_scale(void);

#endif
