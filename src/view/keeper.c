#include "view/keeper.h"

#include <math.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/thread.h"
#include "history/reader.h"

enum { POINTS_TO_A_GLANCE = 4096 }; /* At the clock. */

#define CHANGING(keeper)                                                                           \
    TALLY_SCOPED(tally_look_away)                                                                  \
    pthread_rwlock_t *changing __attribute__((unused)) =                                           \
        (pthread_rwlock_wrlock(&(keeper)->lock), &(keeper)->lock)

void tally_batches_free(tally_batches *batches) {
    tally_row_batch_free(&batches->of[0]);
    tally_row_batch_free(&batches->of[1]);
}

bool tally_keeper_init(tally_keeper *keeper, tally_keeping *shared, const char *path) {
    *keeper = (tally_keeper){.shared = shared,
                             .path = path,
                             .lock = PTHREAD_RWLOCK_INITIALIZER,
                             .turn_lock = PTHREAD_MUTEX_INITIALIZER};
    keeper->kept = keeper->filling = tally_kept_new(&shared->shelf);
    return keeper->kept != NULL;
}

void tally_keeper_free(tally_keeper *keeper) {
    tally_reader_free(keeper->reader);
    tally_kept_free(keeper->kept);
    free(keeper->wanted);
}

/* ---- Starting afresh ---- */

static bool goes_on(void *context, double fraction) {
    tally_keeping *shared = context;
    return !shared->stopping && (!shared->progress || shared->progress(NULL, fraction));
}

tally_status tally_keeper_open(const tally_keeper *keeper, tally_reader **reader,
                               tally_error *error) {
    TALLY_TRY(tally_reader_open_within(keeper->path, keeper->shared->root, reader, error));
    tally_reader_on_progress(*reader, goes_on, keeper->shared);
    return TALLY_OK;
}

static void close_reader(tally_keeper *keeper) {
    tally_reader_free(keeper->reader);
    keeper->reader = NULL;
}

static bool start_filling(tally_keeper *keeper) {
    close_reader(keeper);
    tally_kept *fresh = tally_kept_new(&keeper->shared->shelf);
    if (!fresh)
        return false;
    if (keeper->filling != keeper->kept)
        tally_kept_free(keeper->filling);
    keeper->filling = fresh;
    keeper->wanted_count = 0;
    return true;
}

static void show_filling(tally_keeper *keeper) {
    tally_kept *old = keeper->kept;
    {
        CHANGING(keeper);
        keeper->kept = keeper->filling;
        keeper->generation++;
    }
    tally_kept_free(old);
}

static tally_status start(tally_keeper *keeper, tally_batches *batches, tally_error *error) {
    tally_row_batch_clear(&batches->of[0]);
    tally_row_batch_clear(&batches->of[1]);
    if (!start_filling(keeper))
        return tally_fail_memory(error);
    TALLY_TRY(tally_keeper_open(keeper, &keeper->reader, error));
    tally_reader_give_superseded(keeper->reader);
    tally_reader_list_attachments(keeper->reader, TALLY_ALL_ATTACHMENTS);
    keeper->reader->findings.minds_rollbacks = !keeper->has_rollbacks;
    return TALLY_OK;
}

void tally_keeper_empty(tally_keeper *keeper) {
    TALLY_HOLD(&keeper->turn_lock);
    if (start_filling(keeper))
        show_filling(keeper);
}

/* ---- A turn ---- */

/* The rows of a batch, which the run counts only when it has their points. */
typedef struct progress {
    int64_t counts[2];
    int64_t last_step, last_epoch;
    double first_time;
} progress;

static tally_status store_batch(tally_keeper *keeper, tally_row_batch *batch, tally_store *store,
                                tally_error *error) {
    if (!batch->row_count)
        return TALLY_OK;
    if (!tally_row_batch_pack(batch, store->shelf))
        return tally_fail_memory(error);
    CHANGING(keeper);
    return tally_store_take(store, batch) &&
                   tally_keep_names(keeper->filling, &keeper->reader->findings.names)
               ? TALLY_OK
               : tally_fail_memory(error);
}

static bool choose_series(tally_keeper *keeper) {
    const tally_names *names = &keeper->reader->findings.names;
    if (!TALLY_RESERVE(keeper->wanted, keeper->wanted_capacity, names->count))
        return false;
    for (; keeper->wanted_count < names->count; keeper->wanted_count++)
        keeper->wanted[keeper->wanted_count] =
            tally_is_kept(keeper->shared->choice, names->texts[keeper->wanted_count]);
    return true;
}

/* A stretch of superseded rows ends at a live row, or where the steps go back. */
static size_t stretch_of(tally_keeper *keeper, const tally_row *row, bool is_superseded) {
    keeper->stretch += is_superseded && (!keeper->in_stretch || row->step < keeper->stretch_step);
    keeper->in_stretch = is_superseded;
    keeper->stretch_step = row->step;
    return is_superseded ? keeper->stretch : 0;
}

static tally_status take_points(tally_keeper *keeper, tally_batches *batches, const tally_row *row,
                                progress *rows, tally_error *error) {
    bool is_superseded = tally_reader_is_superseded(keeper->reader);
    tally_row_batch *batch = &batches->of[is_superseded];
    tally_store *store = is_superseded ? &keeper->filling->superseded : &keeper->filling->live;
    if (keeper->shared->choice.keeps && !choose_series(keeper))
        return tally_fail_memory(error);
    TALLY_TRY(tally_row_batch_add(batch, store, row, stretch_of(keeper, row, is_superseded),
                                  keeper->wanted, error));
    rows->counts[is_superseded]++;
    if (!is_superseded) {
        rows->last_step = row->step;
        rows->last_epoch = row->epoch;
    }
    if (isnan(rows->first_time))
        rows->first_time = row->wall_time;
    return tally_row_batch_is_full(batch) ? store_batch(keeper, batch, store, error) : TALLY_OK;
}

static tally_status take_others(tally_keeper *keeper, tally_item item, tally_error *error) {
    CHANGING(keeper);
    bool fits = !item.event || tally_keep_event(keeper->filling, item.event);
    for (size_t index = 0; item.row && index < item.row->attachment_count; index++) {
        const tally_attachment *listed = &item.row->attachments[index];
        if (!tally_reader_is_superseded(keeper->reader) &&
            tally_is_kept(keeper->shared->choice, listed->name))
            fits &= tally_keep_attachment(keeper->filling, item.row, listed);
    }
    return fits ? TALLY_OK : tally_fail_memory(error);
}

static progress progress_of(const tally_kept *run) {
    return (progress){
        {run->row_count, run->superseded_count}, run->last_step, run->last_epoch, run->first_time};
}

static tally_status read_items(tally_keeper *keeper, tally_batches *batches, double deadline,
                               progress *rows, tally_turn *turn, tally_error *error) {
    for (size_t points = 0;;) {
        if (!keeper->reader || keeper->reader->findings.rollbacks) {
            keeper->has_rollbacks |= keeper->reader != NULL;
            TALLY_TRY(start(keeper, batches, error));
            *rows = progress_of(keeper->filling);
        }
        tally_item item;
        tally_status status = tally_reader_next(keeper->reader, &item, error);
        if (keeper->reader->findings.rollbacks)
            continue;
        turn->reached_end = status == TALLY_OK && !item.row && !item.event;
        if (status != TALLY_OK || turn->reached_end)
            return status;
        turn->news |= TALLY_NEW_CONTENT;
        if (item.row && item.row->count)
            TALLY_TRY(take_points(keeper, batches, item.row, rows, error));
        if (item.event || item.row->attachment_count)
            TALLY_TRY(take_others(keeper, item, error));
        points += 1 + (item.row ? item.row->count : 0);
        if (points >= POINTS_TO_A_GLANCE && (points = 0, tally_rough_time() > deadline))
            return TALLY_OK;
    }
}

static tally_status end_turn(tally_keeper *keeper, tally_batches *batches, const progress *rows,
                             tally_turn *turn, tally_error *error) {
    tally_kept *run = keeper->filling;
    TALLY_TRY(store_batch(keeper, &batches->of[0], &run->live, error));
    TALLY_TRY(store_batch(keeper, &batches->of[1], &run->superseded, error));
    tally_run_info info = {.size = sizeof info};
    tally_reader_info(keeper->reader, &info);
    CHANGING(keeper);
    run->row_count = rows->counts[0];
    run->superseded_count = rows->counts[1];
    run->last_step = rows->last_step;
    run->last_epoch = rows->last_epoch;
    run->first_time = rows->first_time;
    return tally_keep_info(run, &info, &turn->news, error);
}

static void keep_failure(tally_keeper *keeper, const tally_error *failure, tally_turn *turn) {
    close_reader(keeper);
    CHANGING(keeper);
    free(keeper->filling->failure);
    keeper->filling->failure = strdup(failure->message);
    turn->news |= TALLY_NEW_CONTENT;
}

static size_t name_count(const tally_kept *run) {
    return run->live.used_series_count + run->superseded.used_series_count +
           run->attachment_names.count;
}

tally_status tally_keeper_read(tally_keeper *keeper, tally_batches *batches, double seconds,
                               tally_turn *turn, tally_error *error) {
    TALLY_HOLD(&keeper->turn_lock);
    *turn = (tally_turn){0};
    size_t names_before = name_count(keeper->kept);
    progress rows = progress_of(keeper->kept);
    tally_error failure;
    tally_status status =
        read_items(keeper, batches, tally_rough_time() + seconds, &rows, turn, &failure);
    /* For want of memory, a batch may have only a part of a row. */
    if (keeper->reader && status != TALLY_NO_MEMORY) {
        tally_status ending = end_turn(keeper, batches, &rows, turn, &failure);
        status = ending == TALLY_OK ? status : ending;
    }
    if (status == TALLY_OK) {
        tally_reader_rest(keeper->reader);
    } else {
        tally_batches_free(batches);
        keep_failure(keeper, &failure, turn);
    }
    if (keeper->filling != keeper->kept) {
        show_filling(keeper);
        turn->news = TALLY_ALL_NEW;
    } else if (name_count(keeper->kept) != names_before) {
        turn->news |= TALLY_NEW_NAMES;
    }
    return status == TALLY_OK ? TALLY_OK : tally_fail(error, status, "%s", failure.message);
}

tally_status tally_keeper_fetch(tally_keeper *keeper, const char *name, size_t place,
                                void (*take)(void *context, const tally_kept_attachment *fetched),
                                void *context, tally_error *error) {
    TALLY_HOLD(&keeper->turn_lock);
    const tally_attachment_list *list = tally_kept_attachments(keeper->kept, name);
    if (!list || place >= list->count || !keeper->reader)
        return tally_fail(error, TALLY_UNSUPPORTED, "\"%.200s\" has no item %zu", name, place);
    tally_kept_attachment fetched = list->items[place];
    tally_status status = tally_reader_fetch(keeper->reader, &fetched.attachment, error);
    if (status == TALLY_OK)
        take(context, &fetched);
    tally_reader_rest(keeper->reader);
    return status;
}
