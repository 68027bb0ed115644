/* A watched board has one thread that searches for runs, and workers that give each run a turn
 * when it is due. Turns are short, so that a huge run holds up no other. */
#include "view/board/board.h"

#include <errno.h>
#include <math.h>
#include <sched.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "formats/input.h"
#include "view/runs/search.h"

enum { BYTES_IN_MEMORY = 128 << 20, FEWEST_WORKERS = 2, USUAL_MOST_WORKERS = 8 };
/* In seconds. A run is lively while it is running, and for a while after its files have changed. */
static const double TURN = 0.25, LIVELY_PAUSE = 0.25, QUIET_PAUSE = 0.75, LIVELY_WHILE = 600;
static const double SEARCH_PAUSE = 0.4, RETRY_PAUSE = 60;
/* A search of a large tree, or a read that fails, takes at most a tenth of a core. */
static const double PAUSE_FACTOR = 9;

/* ---- Runs ---- */

static void free_run(tally_board_run *run) {
    tally_loader_free(&run->loader);
    free(run->path);
    free(run->name);
    free(run);
}

/* NULL if memory is short. */
static tally_board_run *add_run(tally_board *board, const char *path, const char *name) {
    tally_board_run *run = TALLY_RESERVE(board->runs, board->run_capacity, board->run_count + 1)
                               ? calloc(1, sizeof *run)
                               : NULL;
    if (!run)
        return NULL;
    run->id = board->run_count;
    run->path = strdup(path);
    run->name = strdup(name);
    run->standing = (tally_run_standing){.version = ++board->version, .loading = true};
    if (!run->path || !run->name || !tally_loader_init(&run->loader, &board->shared, run->path)) {
        free_run(run);
        return NULL;
    }
    return board->runs[board->run_count++] = run;
}

tally_board_run *tally_board_parent(tally_board *board, const tally_board_run *run) {
    TALLY_HOLD(&board->lock);
    for (size_t id = 0; *run->standing.parent_id && id < board->run_count; id++)
        if (strcmp(board->runs[id]->standing.run_id, run->standing.parent_id) == 0)
            return board->runs[id];
    return NULL;
}

tally_run_standing tally_board_standing(tally_board *board, const tally_board_run *run) {
    TALLY_HOLD(&board->lock);
    return run->standing;
}

/* Under the lock, by whoever gave the run its turn. */
static void tell_news(tally_board *board, tally_board_run *run, unsigned news) {
    if (!news)
        return;
    const tally_loaded_run *loaded = run->loader.loaded;
    tally_run_standing *standing = &run->standing;
    standing->version = ++board->version;
    board->names_version += (news & TALLY_NEW_NAMES) != 0;
    board->settings_version += (news & TALLY_NEW_SETTINGS) != 0;
    memcpy(standing->parent_id, loaded->parent_id, sizeof standing->parent_id);
    memcpy(standing->run_id, loaded->run_id, sizeof standing->run_id - 1);
    /* The answers of its children tell of it. */
    for (size_t id = 0; news == TALLY_ALL_NEW && id < board->run_count; id++)
        if (*board->runs[id]->standing.parent_id)
            board->runs[id]->standing.version = board->version;
}

/* ---- Workers ---- */

static tally_status add_to_stamp(void *context, const tally_listed *entry, tally_error *error) {
    (void)error;
    *(uint64_t *)context += (uint64_t)entry->file.st_size + (uint64_t)entry->file.st_ctim.tv_sec +
                            (uint64_t)entry->file.st_ctim.tv_nsec;
    return TALLY_OK;
}

static uint64_t stamp_of(const char *path) {
    uint64_t stamp = 0;
    tally_listed itself = {0};
    if (stat(path, &itself.file) == 0)
        add_to_stamp(&stamp, &itself, NULL);
    tally_visit_folder(path, NULL, add_to_stamp, &stamp, NULL);
    return stamp;
}

/* Gives the pause before its next turn. */
static double take_turn(tally_board_run *run, tally_batches *batches, tally_turn *turn) {
    double start = tally_steady_time();
    if (!run->loader.reader) {
        uint64_t stamp = stamp_of(run->path);
        if (stamp == run->stamp && start < run->retry_time)
            return QUIET_PAUSE;
        run->stamp = stamp;
    }
    if (tally_loader_read(&run->loader, batches, TURN, turn, NULL) != TALLY_OK) {
        run->retry_time = start + RETRY_PAUSE;
        turn->reached_end = true;
        return fmax(LIVELY_PAUSE, PAUSE_FACTOR * (tally_steady_time() - start));
    }
    const tally_loaded_run *loaded = run->loader.loaded;
    bool is_lively = loaded->state == TALLY_STATE_RUNNING ||
                     (loaded->state == TALLY_STATE_UNKNOWN &&
                      tally_wall_time() - loaded->update_time < LIVELY_WHILE);
    return !turn->reached_end ? 0 : is_lively ? LIVELY_PAUSE : QUIET_PAUSE;
}

/* Called with the lock, which it lets go meanwhile. */
static void serve_run(tally_board *board, tally_board_run *run, tally_batches *batches) {
    bool is_found = run->is_found;
    run->is_busy = true;
    board->busy_count++;
    board->last_turn_time = tally_steady_time();
    pthread_mutex_unlock(&board->lock);
    tally_turn turn = {.news = is_found ? 0 : TALLY_ALL_NEW, .is_afresh = !is_found};
    double pause = is_found ? take_turn(run, batches, &turn) : 0, due = tally_steady_time() + pause;
    if (!is_found) {
        tally_loader_empty(&run->loader);
        run->retry_time = 0;
    }
    pthread_mutex_lock(&board->lock);
    run->is_busy = false;
    board->busy_count--;
    /* On a common beat, so that a worker wakes once for many runs. */
    run->due = pause > 0 ? ceil(due / LIVELY_PAUSE) * LIVELY_PAUSE : due;
    if (run->standing.loading && turn.reached_end)
        turn.news |= TALLY_NEW_CONTENT;
    run->standing.loading = !turn.reached_end && (run->standing.loading || turn.is_afresh);
    run->standing.gone = !is_found;
    tell_news(board, run, turn.news);
}

static tally_board_run *most_due(const tally_board *board) {
    tally_board_run *chosen = NULL;
    for (size_t id = 0; id < board->run_count; id++) {
        tally_board_run *run = board->runs[id];
        if (!run->is_busy && (run->is_found || !run->standing.gone) &&
            (!chosen || run->due < chosen->due))
            chosen = run;
    }
    return chosen;
}

static void *work(void *context) {
    tally_board *board = context;
    TALLY_SCOPED(tally_batches_free) tally_batches batches = {0};
    TALLY_HOLD(&board->lock);
    while (!board->shared.stopping) {
        tally_board_run *run = most_due(board);
        double now = tally_steady_time();
        if (run && run->due <= now) {
            serve_run(board, run, &batches);
        } else {
            tally_batches_free(&batches);
            tally_wait_until(&board->work, &board->lock, run ? run->due : now + QUIET_PAUSE);
        }
    }
    return NULL;
}

static int start_thread(tally_board *board, void *(*job)(void *)) {
    int failure =
        tally_thread_start(&board->threads[board->thread_count], "steptally-view", job, board);
    board->thread_count += !failure;
    return failure;
}

/* ---- Searching ---- */

static bool goes_on(void *context, const char *folder, int failure) {
    (void)folder, (void)failure;
    return !((tally_board *)context)->shared.stopping;
}

static bool leads_outside(const char *path, const char *root) {
    TALLY_FREED char *real = realpath(path, NULL);
    return !real || !tally_is_within(real, root);
}

static const char *name_below(const char *root, const char *path) {
    const char *rest = path + strlen(root);
    return *rest ? rest + (*rest == '/') : strrchr(root, '/') + 1;
}

/* Only the searching thread adds runs and paths, so it may look at them without the lock. */
static tally_status search(tally_board *board, tally_error *error) {
    const char *root = board->shared.root;
    TALLY_SCOPED(tally_names_free) tally_names found = {0};
    tally_status status = tally_find_runs(root, &found, goes_on, board, error);
    if (status != TALLY_OK && status != TALLY_IO)
        return status;
    TALLY_SCOPED(tally_names_free) tally_names fresh = {0};
    for (size_t index = 0; index < found.count; index++) {
        const char *path = found.texts[index];
        if (tally_names_find(&board->paths, path, strlen(path)) == TALLY_NO_NAME &&
            !leads_outside(path, root) &&
            tally_names_add(&fresh, path, strlen(path)) == TALLY_NO_NAME)
            return tally_fail_memory(error);
    }
    tally_order_names(&fresh);
    TALLY_HOLD(&board->lock);
    for (size_t index = 0; index < fresh.count && status == TALLY_OK; index++) {
        const char *path = fresh.texts[index];
        if (tally_names_add(&board->paths, path, strlen(path)) == TALLY_NO_NAME ||
            !add_run(board, path, name_below(root, path)))
            status = tally_fail_memory(error);
    }
    tally_names_truncate(&board->paths, board->run_count);
    for (size_t id = 0; id < board->run_count; id++) {
        tally_board_run *run = board->runs[id];
        run->is_found = tally_names_find(&found, run->path, strlen(run->path)) != TALLY_NO_NAME;
    }
    if (fresh.count)
        pthread_cond_broadcast(&board->work);
    return status;
}

static void *keep_searching(void *context) {
    tally_board *board = context;
    TALLY_HOLD(&board->lock);
    for (double next = tally_steady_time() + SEARCH_PAUSE; !board->shared.stopping;) {
        double now = tally_steady_time();
        /* A format's look ahead, or a disk that hangs, keeps a worker for longer than a turn. */
        if (board->busy_count == board->thread_count - 1 &&
            now > board->last_turn_time + 2 * TURN && board->thread_count <= TALLY_MOST_WORKERS)
            start_thread(board, work);
        if (now < next) {
            tally_wait_until(&board->pause, &board->lock, fmin(next, now + SEARCH_PAUSE));
            continue;
        }
        pthread_mutex_unlock(&board->lock);
        double cost = tally_read_clock(CLOCK_THREAD_CPUTIME_ID);
        search(board, NULL);
        cost = tally_read_clock(CLOCK_THREAD_CPUTIME_ID) - cost;
        double waited = tally_steady_time() - now; /* A shared file system gets a rest too. */
        next = now + waited + fmax(SEARCH_PAUSE, fmax(PAUSE_FACTOR * cost, 2 * waited));
        pthread_mutex_lock(&board->lock);
    }
    return NULL;
}

/* ---- Boards ---- */

tally_status tally_board_new(tally_choice choice, tally_board **board, tally_error *error) {
    tally_board *self = *board = calloc(1, sizeof *self);
    if (!self)
        return tally_fail_memory(error);
    self->shared.choice = choice;
    tally_spool_init(&self->shared.spool, BYTES_IN_MEMORY);
    pthread_mutex_init(&self->lock, NULL);
    tally_condition_init(&self->work);
    tally_condition_init(&self->pause);
    return TALLY_OK;
}

static tally_status start_watching(tally_board *board, const char *root, tally_error *error) {
    board->shared.root = realpath(root, NULL);
    if (!board->shared.root)
        return errno == ENOMEM ? tally_fail_memory(error)
                               : tally_fail_errno(error, errno, "cannot open %s", root);
    TALLY_TRY(search(board, error));
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
    count = count < FEWEST_WORKERS ? FEWEST_WORKERS : count;
    TALLY_HOLD(&board->lock);
    int failure = start_thread(board, keep_searching);
    for (int index = 0; !failure && index < count && index < USUAL_MOST_WORKERS; index++)
        failure = start_thread(board, work);
    return failure ? tally_fail_errno(error, failure, "cannot start a thread") : TALLY_OK;
}

tally_status tally_board_watch(const char *root, tally_board **board, tally_error *error) {
    TALLY_TRY(tally_board_new((tally_choice){0}, board, error));
    tally_status status = start_watching(*board, root, error);
    if (status != TALLY_OK) {
        tally_board_free(*board);
        *board = NULL;
    }
    return status;
}

tally_status tally_board_read(tally_board *board, const char *path, const char *name,
                              tally_error *error) {
    TALLY_SCOPED(tally_batches_free) tally_batches batches = {0};
    tally_board_run *run = add_run(board, path, name);
    if (!run)
        return tally_fail_memory(error);
    tally_turn turn;
    tally_status status = tally_loader_read(&run->loader, &batches, INFINITY, &turn, error);
    if (status != TALLY_OK) {
        free_run(board->runs[--board->run_count]);
        return status;
    }
    run->standing.loading = false;
    tell_news(board, run, turn.news);
    return TALLY_OK;
}

void tally_board_free(tally_board *board) {
    if (!board)
        return;
    pthread_mutex_lock(&board->lock);
    board->shared.stopping = true;
    pthread_cond_broadcast(&board->work);
    pthread_cond_broadcast(&board->pause);
    pthread_mutex_unlock(&board->lock);
    for (size_t index = 0; index < board->thread_count; index++)
        pthread_join(board->threads[index], NULL);
    for (size_t id = 0; id < board->run_count; id++)
        free_run(board->runs[id]);
    free((void *)board->runs);
    tally_names_free(&board->paths);
    tally_spool_free(&board->shared.spool);
    free(board->shared.root);
    pthread_cond_destroy(&board->work);
    pthread_cond_destroy(&board->pause);
    free(board);
}
