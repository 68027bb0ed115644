/* Results that arrive later: the batches of a run with a lag, from their commits to their rows.
 *
 * The ranks make the same exchanges as without a lag, in the same order. When each begins and ends
 * differs from rank to rank, but neither its rows nor its failure shows before it is due. */
#include <stdlib.h>

#include "run/run.h"

void tally_backlog_free(tally_backlog *backlog) {
    tally_batch_free(&backlog->open);
    tally_batch *lists[] = {backlog->first, backlog->spare};
    for (size_t i = 0; i < 2; i++) {
        while (lists[i]) {
            tally_batch *batch = lists[i];
            lists[i] = batch->next;
            tally_batch_free(batch);
            free(batch);
        }
    }
}

tally_status tally_run_close_batch(tally_run *run, const tally_moment *moment, tally_error *error) {
    tally_backlog *backlog = &run->backlog;
    tally_batch *batch = backlog->spare ? backlog->spare : calloc(1, sizeof *batch);
    if (!batch)
        return tally_fail_memory(error);
    backlog->spare = batch->next;
    tally_batch_clear(batch);
    tally_batch empty = *batch;
    *batch = backlog->open;
    backlog->open = empty;

    tally_scope *scope = &run->scope;
    tally_outbox_close_batch(&scope->outbox, &scope->table, batch);
    batch->seconds = fmax(moment->steady_time - scope->started.step, 0);
    scope->started.step = moment->steady_time;
    batch->derivation_count = moment->derivation_count;
    batch->closed_at = backlog->commits_made;
    *(backlog->first ? &backlog->last->next : &backlog->first) = batch;
    backlog->last = batch;
    if (!backlog->awaited)
        backlog->awaited = batch;
    return TALLY_OK;
}

static tally_status start(tally_run *run, tally_error *error) {
    tally_backlog *backlog = &run->backlog;
    backlog->request = (tally_request){.call = TALLY_CALL_COMMIT, .batch = backlog->awaited};
    backlog->is_in_flight = true;
    return tally_reducer_start(&run->reducer, &backlog->request, error);
}

/* With a NULL `take`, the batch keeps its rows. */
static tally_status finish(tally_run *run, tally_row_taker take, tally_error *error) {
    tally_backlog *backlog = &run->backlog;
    TALLY_TRY(tally_reducer_finish(&run->reducer, &backlog->request, take, run, error));
    backlog->is_in_flight = false;
    backlog->awaited->has_arrived = true;
    backlog->awaited = backlog->awaited->next;
    return TALLY_OK;
}

static tally_status form_rows(tally_run *run, tally_batch *batch, tally_error *error) {
    tally_backlog *backlog = &run->backlog;
    if (batch->has_arrived)
        return tally_reducer_form_kept(&run->reducer, batch, tally_run_take_row, run, error);
    if (backlog->failure.status != TALLY_OK)
        return tally_fail(error, backlog->failure.status, "%s", backlog->failure.message);
    if (!backlog->is_in_flight)
        TALLY_TRY(start(run, error));
    return finish(run, tally_run_take_row, error);
}

static tally_status write_first(tally_run *run, tally_error *error) {
    tally_backlog *backlog = &run->backlog;
    tally_derivations *derivations = &run->scope.derivations;
    tally_batch *batch = backlog->first;
    derivations->too_new = derivations->count - batch->derivation_count;
    tally_status status = form_rows(run, batch, error);
    derivations->too_new = 0;
    TALLY_TRY(status);
    tally_recorder_append(&run->recorder);
    backlog->commit_count -= batch->commit_count;
    backlog->first = batch->next;
    batch->next = backlog->spare;
    backlog->spare = batch;
    return TALLY_OK;
}

/* Never waits. An exchange that has ended is left alone, unless the next one is held up by it. */
static tally_status send_ahead(tally_run *run, tally_error *error) {
    tally_backlog *backlog = &run->backlog;
    while (backlog->awaited) {
        bool is_last = !backlog->awaited->next, is_ready;
        if (!backlog->is_in_flight) {
            TALLY_TRY(start(run, error));
            if (is_last)
                break;
        }
        TALLY_TRY(tally_gather_advance(&run->reducer.gather, &is_ready, error));
        if (!is_ready || is_last)
            break;
        TALLY_TRY(finish(run, NULL, error));
    }
    return TALLY_OK;
}

tally_status tally_run_write_due(tally_run *run, int64_t held_back, tally_error *error) {
    tally_backlog *backlog = &run->backlog;
    while (backlog->first &&
           backlog->first->closed_at + run->lag <= backlog->commits_made + held_back)
        TALLY_TRY(write_first(run, error));
    /* A call that waits is made where all ranks make it, in one order with the job's own calls. */
    if (!tally_gather_overlaps(&run->reducer.gather) || backlog->failure.status != TALLY_OK)
        return TALLY_OK;
    tally_status status = send_ahead(run, &backlog->failure);
    if (status == TALLY_OK || status == TALLY_SYNC)
        return TALLY_OK;
    return tally_fail(error, status, "%s", backlog->failure.message);
}

static tally_status write_all(tally_run *run, tally_error *error) {
    while (run->backlog.first)
        TALLY_TRY(write_first(run, error));
    return TALLY_OK;
}

tally_status tally_run_catch_up(tally_run *run, tally_error *error) {
    tally_backlog *backlog = &run->backlog;
    TALLY_TRY(write_all(run, error));
    tally_outbox_take_commits(&run->scope.outbox, &backlog->open);
    tally_batch_clear(&backlog->open);
    backlog->commit_count = 0;
    return TALLY_OK;
}

tally_status tally_run_meet(tally_run *run, tally_error *error) {
    TALLY_TRY(write_all(run, error));
    tally_batch none = {0};
    tally_request request = {
        .call = TALLY_CALL_COMMIT, .place = TALLY_PLACE_MEETING, .batch = &none};
    do
        TALLY_TRY(tally_reducer_exchange(&run->reducer, &request, tally_run_take_row, run, error));
    while (!tally_is_complete(&run->reducer, &request));
    tally_recorder_append(&run->recorder);
    return TALLY_OK;
}

bool tally_run_may_raise(const tally_run *run) {
    return !run->lag || run->reducer.gather.lowest != TALLY_CALL_COMMIT ||
           run->reducer.inbox.place >= TALLY_PLACE_MEETING;
}

void tally_run_write_arrived(tally_run *run) {
    while (run->backlog.first && run->backlog.first->has_arrived &&
           write_first(run, NULL) == TALLY_OK)
        continue;
}
