#include "base/thread.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"

int tally_thread_start(pthread_t *thread, const char *name, void *(*work)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(thread, NULL, work, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
#ifdef __linux__
    if (!cause)
        pthread_setname_np(*thread, name);
#else
    (void)name;
#endif
    return cause;
}

void tally_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
#ifndef __APPLE__
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool tally_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline) {
#ifdef __APPLE__
    deadline += tally_wall_time() - tally_steady_time();
#endif
    struct timespec moment = {.tv_sec = (time_t)deadline};
    moment.tv_nsec = (long)((deadline - (double)moment.tv_sec) * 999999999);
    return pthread_cond_timedwait(condition, mutex, &moment) != ETIMEDOUT;
}

double tally_wait_scale(void) {
    const char *text = getenv("_STEPTALLY_WAIT_SCALE");
    double scale = text ? strtod(text, NULL) : 1;
    return scale > 0 && scale < 1 ? scale : 1;
}
