#include "view/board/loader.h"

#include <math.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/thread.h"
#include "history/reader.h"

enum { POINTS_TO_A_GLANCE = 4096 }; /* At the clock. */

#define CHANGING(loader)                                                                           \
    TALLY_SCOPED(tally_look_away)                                                                  \
    pthread_rwlock_t *changing __attribute__((unused)) =                                           \
        (pthread_rwlock_wrlock(&(loader)->lock), &(loader)->lock)

void tally_batches_free(tally_batches *batches) {
    tally_row_batch_free(&batches->of[0]);
    tally_row_batch_free(&batches->of[1]);
}

bool tally_loader_init(tally_loader *loader, tally_loader_shared *shared, const char *path) {
    *loader = (tally_loader){.shared = shared,
                             .path = path,
                             .lock = PTHREAD_RWLOCK_INITIALIZER,
                             .turn_lock = PTHREAD_MUTEX_INITIALIZER};
    loader->loaded = loader->filling = tally_loaded_run_new(&shared->spool);
    return loader->loaded != NULL;
}

void tally_loader_free(tally_loader *loader) {
    tally_reader_free(loader->reader);
    tally_loaded_run_free(loader->loaded);
    free(loader->wanted);
}

/* ---- Starting afresh ---- */

static bool goes_on(void *context, double fraction) {
    tally_loader_shared *shared = context;
    return !shared->stopping && (!shared->progress || shared->progress(NULL, fraction));
}

tally_status tally_loader_open(const tally_loader *loader, tally_reader **reader,
                               tally_error *error) {
    TALLY_TRY(tally_reader_open_within(loader->path, loader->shared->root, reader, error));
    tally_reader_on_progress(*reader, goes_on, loader->shared);
    return TALLY_OK;
}

static void close_reader(tally_loader *loader) {
    tally_reader_free(loader->reader);
    loader->reader = NULL;
}

static bool start_filling(tally_loader *loader) {
    close_reader(loader);
    tally_loaded_run *fresh = tally_loaded_run_new(&loader->shared->spool);
    if (!fresh)
        return false;
    if (loader->filling != loader->loaded)
        tally_loaded_run_free(loader->filling);
    loader->filling = fresh;
    loader->wanted_count = 0;
    return true;
}

static void show_filling(tally_loader *loader) {
    tally_loaded_run *old = loader->loaded;
    {
        CHANGING(loader);
        loader->loaded = loader->filling;
        loader->generation++;
    }
    tally_loaded_run_free(old);
}

static tally_status start(tally_loader *loader, tally_batches *batches, tally_error *error) {
    tally_row_batch_clear(&batches->of[0]);
    tally_row_batch_clear(&batches->of[1]);
    if (!start_filling(loader))
        return tally_fail_memory(error);
    TALLY_TRY(tally_loader_open(loader, &loader->reader, error));
    tally_reader_give_superseded(loader->reader);
    tally_reader_list_attachments(loader->reader, TALLY_ALL_ATTACHMENTS);
    loader->reader->findings.minds_rollbacks = !loader->has_rollbacks;
    return TALLY_OK;
}

void tally_loader_empty(tally_loader *loader) {
    TALLY_HOLD(&loader->turn_lock);
    if (start_filling(loader))
        show_filling(loader);
}

/* ---- A turn ---- */

/* The rows of a batch, which the run counts only when it has their points. */
typedef struct progress {
    tally_extent extent;
    int64_t superseded_count;
} progress;

static tally_status store_batch(tally_loader *loader, tally_row_batch *batch, tally_store *store,
                                tally_error *error) {
    if (!batch->row_count)
        return TALLY_OK;
    if (!tally_row_batch_pack(batch, store->spool))
        return tally_fail_memory(error);
    CHANGING(loader);
    return tally_store_take(store, batch) &&
                   tally_load_names(loader->filling, &loader->reader->findings.names)
               ? TALLY_OK
               : tally_fail_memory(error);
}

static bool choose_series(tally_loader *loader) {
    const tally_names *names = &loader->reader->findings.names;
    if (!TALLY_RESERVE(loader->wanted, loader->wanted_capacity, names->count))
        return false;
    for (; loader->wanted_count < names->count; loader->wanted_count++)
        loader->wanted[loader->wanted_count] =
            tally_is_kept(loader->shared->choice, names->texts[loader->wanted_count]);
    return true;
}

/* A stretch of superseded rows ends at a live row, or where the steps go back. */
static size_t stretch_of(tally_loader *loader, const tally_row *row, bool is_superseded) {
    loader->stretch += is_superseded && (!loader->in_stretch || row->step < loader->stretch_step);
    loader->in_stretch = is_superseded;
    loader->stretch_step = row->step;
    return is_superseded ? loader->stretch : 0;
}

static tally_status take_points(tally_loader *loader, tally_batches *batches, const tally_row *row,
                                progress *rows, tally_error *error) {
    bool is_superseded = tally_reader_is_superseded(loader->reader);
    tally_row_batch *batch = &batches->of[is_superseded];
    tally_store *store = is_superseded ? &loader->filling->superseded : &loader->filling->live;
    if (loader->shared->choice.keeps && !choose_series(loader))
        return tally_fail_memory(error);
    TALLY_TRY(tally_row_batch_add(batch, store, row, stretch_of(loader, row, is_superseded),
                                  loader->wanted, error));
    bool is_beside = tally_reader_is_beside(loader->reader);
    rows->superseded_count += is_superseded;
    if (!is_superseded)
        tally_extent_add(&rows->extent, row, is_beside);
    else if (isnan(rows->extent.first_time) && !is_beside)
        rows->extent.first_time = row->wall_time;
    return tally_row_batch_is_full(batch) ? store_batch(loader, batch, store, error) : TALLY_OK;
}

static tally_status take_others(tally_loader *loader, tally_item item, tally_error *error) {
    CHANGING(loader);
    bool fits = !item.event || tally_keep_event(&loader->filling->events, item.event);
    for (size_t index = 0; item.row && index < item.row->attachment_count; index++) {
        const tally_attachment *listed = &item.row->attachments[index];
        if (!tally_reader_is_superseded(loader->reader) &&
            tally_is_kept(loader->shared->choice, listed->name))
            fits &= tally_load_attachment(loader->filling, item.row, listed);
    }
    return fits ? TALLY_OK : tally_fail_memory(error);
}

static progress progress_of(const tally_loaded_run *run) {
    return (progress){run->extent, run->superseded_count};
}

static tally_status read_items(tally_loader *loader, tally_batches *batches, double deadline,
                               progress *rows, tally_turn *turn, tally_error *error) {
    for (size_t points = 0;;) {
        if (!loader->reader || loader->reader->findings.rollbacks) {
            loader->has_rollbacks |= loader->reader != NULL;
            TALLY_TRY(start(loader, batches, error));
            *rows = progress_of(loader->filling);
        }
        tally_item item;
        tally_status status = tally_reader_next(loader->reader, &item, error);
        if (loader->reader->findings.rollbacks)
            continue;
        turn->reached_end = status == TALLY_OK && !item.row && !item.event;
        if (status != TALLY_OK || turn->reached_end)
            return status;
        turn->news |= TALLY_NEW_CONTENT;
        if (item.row && item.row->count)
            TALLY_TRY(take_points(loader, batches, item.row, rows, error));
        if (item.event || item.row->attachment_count)
            TALLY_TRY(take_others(loader, item, error));
        points += 1 + (item.row ? item.row->count : 0);
        if (points >= POINTS_TO_A_GLANCE && (points = 0, tally_rough_time() > deadline))
            return TALLY_OK;
    }
}

static tally_status end_turn(tally_loader *loader, tally_batches *batches, const progress *rows,
                             tally_turn *turn, tally_error *error) {
    tally_loaded_run *run = loader->filling;
    TALLY_TRY(store_batch(loader, &batches->of[0], &run->live, error));
    TALLY_TRY(store_batch(loader, &batches->of[1], &run->superseded, error));
    tally_run_info info = {.size = sizeof info};
    tally_reader_info(loader->reader, &info);
    CHANGING(loader);
    run->extent = rows->extent;
    run->superseded_count = rows->superseded_count;
    return tally_load_info(run, &info, &turn->news, error);
}

static void keep_failure(tally_loader *loader, const tally_error *failure, tally_turn *turn) {
    close_reader(loader);
    CHANGING(loader);
    free(loader->filling->failure);
    loader->filling->failure = strdup(failure->message);
    turn->news |= TALLY_NEW_CONTENT;
}

static size_t name_count(const tally_loaded_run *run) {
    return run->live.used_series_count + run->superseded.used_series_count +
           run->attachment_names.count;
}

tally_status tally_loader_read(tally_loader *loader, tally_batches *batches, double seconds,
                               tally_turn *turn, tally_error *error) {
    TALLY_HOLD(&loader->turn_lock);
    *turn = (tally_turn){0};
    size_t names_before = name_count(loader->loaded);
    progress rows = progress_of(loader->loaded);
    tally_error failure;
    tally_status status =
        read_items(loader, batches, tally_rough_time() + seconds, &rows, turn, &failure);
    /* For want of memory, a batch may have only a part of a row. */
    if (loader->reader && status != TALLY_NO_MEMORY) {
        tally_status ending = end_turn(loader, batches, &rows, turn, &failure);
        status = ending == TALLY_OK ? status : ending;
    }
    if (status == TALLY_OK) {
        tally_reader_rest(loader->reader);
    } else {
        tally_batches_free(batches);
        keep_failure(loader, &failure, turn);
    }
    if (loader->filling != loader->loaded) {
        show_filling(loader);
        turn->news = TALLY_ALL_NEW;
        turn->is_afresh = true;
    } else if (name_count(loader->loaded) != names_before) {
        turn->news |= TALLY_NEW_NAMES;
    }
    return status == TALLY_OK ? TALLY_OK : tally_fail(error, status, "%s", failure.message);
}

tally_status tally_loader_fetch(tally_loader *loader, const char *name, size_t place,
                                void (*take)(void *context, const tally_listed_attachment *fetched),
                                void *context, tally_error *error) {
    TALLY_HOLD(&loader->turn_lock);
    const tally_attachment_list *list = tally_loaded_attachments(loader->loaded, name);
    if (!list || place >= list->count || !loader->reader)
        return tally_fail(error, TALLY_UNSUPPORTED, "\"%.200s\" has no item %zu", name, place);
    tally_listed_attachment fetched = list->items[place];
    tally_status status = tally_reader_fetch(loader->reader, &fetched.attachment, error);
    if (status == TALLY_OK)
        take(context, &fetched);
    tally_reader_rest(loader->reader);
    return status;
}
