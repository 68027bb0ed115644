#include "sinks/follower.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "sinks/saving.h"
#include "sinks/stand_in.h"

/* In seconds. The writer wakes nobody, which would cost a commit a system call, so followers look
 * for rows at intervals. The first look waits for the rewind that so often follows an opening. */
#define FIRST_LOOK 0.1
#define TRANSIENT_INTERVAL 0.2
#define DURABLE_INTERVAL 1.0
#define WAITING_INTERVAL 0.05
#define FIRST_BACK_OFF 0.05
#define LONGEST_DELAY 30.0
#define LONGEST_BACK_OFF_AT_CLOSE 2.0
#define LONGEST_RETRY_AFTER 3600.0
#define DEFAULT_PATIENCE 30.0
#define TIME_TO_LEAVE 0.5

/* A file that cannot be written now will hardly be in half a minute, and nothing is lost. */
enum { LOCAL_TRIES_AT_CLOSE = 3 };

struct tally_follower {
    tally_delivery delivery;
    atomic_int references; /* The run's and the thread's. */

    /* The run's thread's. */
    pthread_t thread;
    bool has_thread;
    double patience;
    double asked_time;
    double stalled_time; /* When a wait last ran out of patience. */
    int64_t dropped_rows;

    pthread_mutex_t lock; /* Guards the rest. It is never held during a call of the sink. */
    pthread_cond_t changed;
    uint64_t asked, answered; /* Count flushes, and the request to finish. */
    bool finishing;
    tally_outcome outcome;
    double end_time;
    bool failing;
    tally_error last_error;
    bool finished;
    bool gone; /* The thread has released the sink. */
};

static void release_sink(tally_delivery *delivery) {
    tally_release_sink(&delivery->sink);
    tally_stand_down(delivery);
    tally_log_reader_free(delivery->main.reader);
    free(delivery->main.series.items);
    tally_part_logs_free(&delivery->parts);
    tally_attachments_free(&delivery->fetched);
}

static void drop_reference(tally_follower *follower) {
    if (atomic_fetch_sub(&follower->references, 1) != 1)
        return;
    tally_delivery *delivery = &follower->delivery;
    tally_queue_free(delivery->queue);
    tally_feed_release(delivery->run.feed);
    tally_warnings_release(delivery->run.warnings);
    tally_saved_position_free(&delivery->saved);
    pthread_cond_destroy(&follower->changed);
    pthread_mutex_destroy(&follower->lock);
    free(follower);
}

static const char *remedy(const tally_follower *follower) {
    if (atomic_load(&follower->delivery.displaced))
        return "It leaves that run alone";
    const tally_feed *feed = follower->delivery.run.feed;
    if (feed && atomic_load(&feed->removed))
        return "It cannot catch up, since the run log is gone";
    if (!follower->delivery.sink.durable)
        return follower->delivery.queue ? "It misses the remaining rows"
                                        : "It misses the remaining rows, which the run log has";
    return "Nothing is lost: it catches up when the run is opened again, or by `steptally sync`";
}

/* ---- The sink's thread ---- */

typedef struct delay {
    double seconds;
    bool demanded; /* By the sink, so that not even a close cuts it short. */
} delay;

static delay delay_after_success(const tally_delivery *delivery) {
    double interval = delivery->sink.durable ? DURABLE_INTERVAL : TRANSIENT_INTERVAL;
    /* A long file that keeps gaining columns must not keep a processor busy. */
    double rest = delivery->sink.local ? fmin(4 * delivery->save_seconds, LONGEST_DELAY) : 0;
    return (delay){fmax(interval, rest), false};
}

static delay delay_after_failure(const tally_delivery *delivery, int doublings, bool finishing) {
    if (delivery->retry_after > 0)
        return (delay){fmin(delivery->retry_after, LONGEST_RETRY_AFTER), true};
    double longest = finishing ? LONGEST_BACK_OFF_AT_CLOSE : LONGEST_DELAY;
    return (delay){fmin(ldexp(FIRST_BACK_OFF, doublings), longest), false};
}

/* With the lock. False once the run has abandoned the sink. */
static bool rest(tally_follower *follower, delay length) {
    double deadline = tally_steady_time() + length.seconds;
    while (!atomic_load(&follower->delivery.abandoned) &&
           (length.demanded || follower->asked == follower->answered) &&
           tally_wait_until(&follower->changed, &follower->lock, deadline)) {
    }
    return !atomic_load(&follower->delivery.abandoned);
}

/* With the lock. False if the sink is not to be tried again. */
static bool note_failure(tally_follower *follower, const tally_error *error, int tries_at_close,
                         bool *warned) {
    tally_delivery *delivery = &follower->delivery;
    if (atomic_load(&delivery->abandoned))
        return false;
    delivery->failures++;
    follower->last_error = *error;
    bool is_last_try =
        delivery->given_up || (delivery->sink.local && tries_at_close >= LOCAL_TRIES_AT_CLOSE);
    if (is_last_try)
        tally_warn(delivery->run.warnings, "the sink \"%s\" has stopped: %s. %s",
                   delivery->sink.name, error->message, remedy(follower));
    else if (!*warned && !(delivery->sink.local && tries_at_close))
        tally_warn(delivery->run.warnings, "the sink \"%s\" failed, and will be tried again: %s",
                   delivery->sink.name, error->message);
    *warned = true;
    return !is_last_try;
}

static bool stands_in(const tally_delivery *delivery) {
    return delivery->run.part && delivery->sink.durable;
}

/* With the lock, which it lets go of while it works. */
static void follow(tally_follower *follower) {
    tally_delivery *delivery = &follower->delivery;
    bool warned = false;
    int tries_at_close = 0;
    for (delay next = {FIRST_LOOK, false}; rest(follower, next);) {
        uint64_t asked = follower->asked;
        bool finishing = follower->finishing, is_asked = finishing || asked != follower->answered;
        tally_outcome outcome = follower->outcome;
        const tally_outcome *ending = finishing ? &outcome : NULL;
        delivery->context.end_time = follower->end_time;
        delivery->retry_after = 0;
        delivery->is_waiting = false;
        tally_error error = {TALLY_IO, "it gave no reason"};

        pthread_mutex_unlock(&follower->lock);
        tally_status status = stands_in(delivery)
                                  ? tally_stand_in(delivery, is_asked, ending, &error)
                                  : tally_deliver(delivery, ending, &error);
        pthread_mutex_lock(&follower->lock);

        follower->failing = status != TALLY_OK;
        if (delivery->is_waiting) {
            follower->last_error = error;
            next = (delay){WAITING_INTERVAL, true};
            continue;
        }
        follower->answered = asked;
        follower->finished = finishing && status == TALLY_OK;
        tries_at_close += finishing;
        pthread_cond_broadcast(&follower->changed);
        if (follower->finished)
            return;
        if (status == TALLY_OK) {
            delivery->failures = 0;
            tally_delivery_mark_progress(delivery);
            next = delay_after_success(delivery);
        } else if (note_failure(follower, &error, tries_at_close, &warned)) {
            bool was_woken = finishing && tries_at_close < delivery->failures;
            int failures = was_woken ? tries_at_close : delivery->failures;
            next = delay_after_failure(delivery, failures - 1, finishing);
        } else {
            return;
        }
    }
}

static void *run_thread(void *argument) {
    tally_follower *follower = argument;
    /* A failure comes up again at the first delivery. */
    if (!stands_in(&follower->delivery))
        tally_delivery_load(&follower->delivery, NULL);
    pthread_mutex_lock(&follower->lock);
    follow(follower);
    pthread_mutex_unlock(&follower->lock);

    release_sink(&follower->delivery);
    pthread_mutex_lock(&follower->lock);
    follower->gone = true;
    pthread_cond_broadcast(&follower->changed);
    pthread_mutex_unlock(&follower->lock);
    drop_reference(follower);
    return NULL;
}

/* ---- The run's thread ---- */

/* Copies `text` to `*space`, and moves that on. */
static const char *keep_text(char **space, const char *text) {
    char *copy = *space;
    *space = stpcpy(copy, text) + 1;
    return copy;
}

static tally_follower *allocate(const tally_sink *sink, const tally_followed *run) {
    size_t text_bytes = strlen(sink->name) + strlen(run->run_id) +
                        (run->dir ? strlen(run->dir) : 0) + (run->part ? strlen(run->part) : 0);
    tally_follower *follower = calloc(1, sizeof *follower + text_bytes + 4);
    if (!follower)
        return NULL;
    tally_delivery *delivery = &follower->delivery;
    char *space = (char *)(follower + 1);
    delivery->sink = *sink;
    delivery->sink.name = keep_text(&space, sink->name);
    delivery->run = *run;
    delivery->run.run_id = keep_text(&space, run->run_id);
    delivery->run.dir = run->dir ? keep_text(&space, run->dir) : NULL;
    delivery->run.part = run->part ? keep_text(&space, run->part) : NULL;
    if (run->feed)
        tally_feed_retain(run->feed);
    tally_warnings_retain(run->warnings);
    delivery->context = (tally_sink_context){.size = sizeof delivery->context,
                                             .dir = delivery->run.dir,
                                             .run_id = delivery->run.run_id,
                                             .start_time = run->start_time,
                                             .live = run->live && !stands_in(delivery)};
    delivery->saved.main = delivery->main.given = TALLY_FIRST_POSITION;
    delivery->log = &delivery->main;
    delivery->furthest = -1;

    atomic_init(&follower->references, 1);
    follower->patience =
        sink->patience > 0 ? sink->patience : DEFAULT_PATIENCE * tally_wait_scale();
    pthread_mutex_init(&follower->lock, NULL);
    tally_condition_init(&follower->changed);
    return follower;
}

tally_status tally_follower_new(const tally_sink *sink, const tally_followed *run,
                                tally_follower **made, tally_error *error) {
    tally_follower *follower = allocate(sink, run);
    if (!follower) {
        tally_release_sink(sink);
        return tally_fail_memory(error);
    }
    tally_delivery *delivery = &follower->delivery;
    tally_status status = TALLY_OK;
    if (!run->dir)
        delivery->queue = tally_queue_new(sink->attachment_kinds);
    if (!run->dir && !delivery->queue)
        status = tally_fail_memory(error);
    else if (sink->open)
        status = sink->open(sink->self, &delivery->context, error);
    if (status == TALLY_OK)
        *made = follower;
    else
        tally_follower_free(follower);
    return status;
}

tally_status tally_follower_start(tally_follower *follower, tally_error *error) {
    atomic_fetch_add(&follower->references, 1);
    int cause = tally_thread_start(&follower->thread, "steptally-sink", run_thread, follower);
    follower->has_thread = !cause;
    if (!cause)
        return TALLY_OK;
    atomic_fetch_sub(&follower->references, 1);
    return tally_fail_errno(error, cause, "cannot start a thread for the sink \"%s\"",
                            tally_follower_name(follower));
}

const char *tally_follower_name(const tally_follower *follower) {
    return follower->delivery.sink.name;
}

int64_t tally_follower_rows(const tally_follower *follower) {
    return atomic_load_explicit(&follower->delivery.rows, memory_order_relaxed);
}

void tally_follower_offer_row(tally_follower *follower, const tally_row *row) {
    tally_queue *queue = follower->delivery.queue;
    if (queue && !tally_queue_offer_row(queue, row) && !follower->dropped_rows++)
        tally_warn(follower->delivery.run.warnings,
                   "the sink \"%s\" is so far behind that rows no longer fit in memory, and are "
                   "dropped; give the run a folder, where they can wait",
                   tally_follower_name(follower));
}

void tally_follower_offer_config(tally_follower *follower, const tally_setting *settings,
                                 size_t count) {
    tally_queue *queue = follower->delivery.queue;
    if (queue && !tally_queue_offer_config(queue, settings, count))
        tally_warn(follower->delivery.run.warnings,
                   "the sink \"%s\" misses a change of the config, for want of memory",
                   tally_follower_name(follower));
}

/* With the lock. */
static void ask(tally_follower *follower) {
    follower->asked++;
    follower->asked_time = tally_steady_time();
    pthread_cond_broadcast(&follower->changed);
}

void tally_follower_ask_flush(tally_follower *follower) {
    TALLY_HOLD(&follower->lock);
    if (follower->delivery.sink.local)
        ask(follower);
}

void tally_follower_ask_finish(tally_follower *follower, tally_outcome outcome, double end_time) {
    TALLY_HOLD(&follower->lock);
    follower->finishing = true;
    follower->outcome = outcome;
    follower->end_time = end_time;
    ask(follower);
}

/* With the lock. A sink that has not moved since a wait last gave up on it gets no more time. */
static double end_of_patience(const tally_follower *follower) {
    double progress = atomic_load_explicit(&follower->delivery.progress_time, memory_order_relaxed);
    bool is_stuck = follower->stalled_time > progress;
    return is_stuck ? 0 : fmax(progress, follower->asked_time) + follower->patience;
}

/* With the lock. */
static void warn_of_stall(tally_follower *follower) {
    tally_warnings *warnings = follower->delivery.run.warnings;
    const char *name = tally_follower_name(follower);
    if (follower->finishing && !follower->finished)
        tally_warn(warnings, "the sink \"%s\" is left behind after %g s without progress%s%s. %s",
                   name, follower->patience, follower->failing ? ": " : "",
                   follower->failing ? follower->last_error.message : "", remedy(follower));
    else if (!follower->finishing && follower->stalled_time == 0)
        tally_warn(warnings,
                   "the sink \"%s\" has made no progress for %g s; the run goes on without waiting",
                   name, follower->patience);
    follower->stalled_time = tally_steady_time();
}

bool tally_follower_wait(tally_follower *follower, double deadline) {
    bool in_time = true;
    TALLY_HOLD(&follower->lock);
    while (in_time && !follower->gone &&
           (follower->finishing || follower->answered != follower->asked)) {
        double end = end_of_patience(follower), now = tally_steady_time();
        if (now >= end) {
            warn_of_stall(follower);
            break;
        }
        in_time = now < deadline;
        tally_wait_until(&follower->changed, &follower->lock, fmin(end, deadline));
    }
    return in_time;
}

bool tally_follower_is_finished(tally_follower *follower) {
    TALLY_HOLD(&follower->lock);
    return follower->finished;
}

static void end_thread(tally_follower *follower) {
    double deadline = tally_steady_time() + TIME_TO_LEAVE;
    pthread_mutex_lock(&follower->lock);
    atomic_store(&follower->delivery.abandoned, true);
    pthread_cond_broadcast(&follower->changed);
    while (!follower->gone && tally_wait_until(&follower->changed, &follower->lock, deadline)) {
    }
    bool gone = follower->gone;
    pthread_mutex_unlock(&follower->lock);
    if (gone)
        pthread_join(follower->thread, NULL);
    else
        pthread_detach(follower->thread);
    tally_stand_down(&follower->delivery); /* For a thread that hangs. */
}

void tally_follower_free(tally_follower *follower) {
    if (follower->dropped_rows)
        tally_warn(follower->delivery.run.warnings, "the sink \"%s\" missed %lld rows in all",
                   tally_follower_name(follower), (long long)follower->dropped_rows);
    if (follower->has_thread)
        end_thread(follower);
    else
        release_sink(&follower->delivery);
    drop_reference(follower);
}
