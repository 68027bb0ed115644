/* Saving a run's state, and going back: to such a state, or to a step. */
#include <inttypes.h>
#include <stdio.h>

#include "base/crc32c.h"
#include "run/agreement.h"
#include "run/under_way.h"
#include "runlog/format.h"

static tally_status give_state(tally_run *run, tally_buffer *text, bool lacks, const char **state,
                               tally_error *error) {
    if (lacks)
        tally_warn(run->reducer.caller.warnings,
                   "this state lacks what the other ranks have logged since the last flush; %s",
                   run->scope.table.closed
                       ? "the run has ended, so let each rank save and load a state of its own"
                       : "call flush() on all ranks just before state_dict()");
    *state = tally_buffer_text(text);
    tally_deliver_warnings(&run->reducer.caller);
    return *state ? TALLY_OK : tally_fail_memory(error);
}

tally_status tally_save_state(tally_run *run, const char **state, tally_error *error) {
    if (tally_run_is_forked(run))
        return tally_run_check_open(run, "save the state", error);
    if (run->last_state.length || run->last_state.failed)
        return give_state(run, &run->last_state, run->last_state_lacks, state, error);
    if (tally_run_world_size(run) == 1 && tally_run_unexchanged(run) && tally_run_is_open(run)) {
        tally_error cause;
        tally_status status = tally_run_exchange(run, TALLY_CALL_FLUSH, NULL, NULL, &cause);
        if (status != TALLY_OK)
            return tally_run_conclude(run, status, &cause, error);
    }
    tally_recorder_add_place(&run->recorder, run->at.sequence, &run->at.counters);
    tally_recorder_append(&run->recorder);
    return give_state(run, &run->state, !tally_run_write_state(run, &run->state), state, error);
}

/* Exchanges the commits so far, and checks that all ranks passed the arguments in `message`. */
static tally_status agree(tally_run *run, tally_call call, const char *action, const char *verb,
                          tally_error *error) {
    TALLY_TRY(tally_run_exchange(run, call, NULL, &run->message, error));
    TALLY_TRY(tally_take_outcomes(&run->reducer.gather, action, TALLY_INVALID, error));
    return tally_check_same_text(&run->reducer.gather, verb, error);
}

/* Takes one sequence number, for the record that supersedes rows. */
static void continue_from(tally_run *run, const tally_counters *counters) {
    tally_scope_clear(&run->scope);
    tally_know_all_empty(&run->reducer);
    run->at.counters = *counters;
    run->watch = (tally_step_watch){0};
    run->at.sequence++;
    run->next_step = counters->step;
    tally_recorder_add_counters(&run->recorder, run->at.sequence, counters);
    tally_recorder_append(&run->recorder);
}

static void restore_own(tally_run *run, const tally_state_head *head) {
    tally_recorder_add_place(&run->recorder, run->at.sequence, &run->at.counters);
    tally_recorder_tell_missing(&run->recorder, head->sequence, &head->counters);
    /* Another copy of the folder came further than this one. Rows from here on must come after all
     * states of that opening, or loading one of those would keep some of them. */
    if (head->sequence > run->at.sequence && head->sequence < TALLY_SEQUENCE_END / 2)
        run->at.sequence = tally_next_opening(head->sequence);
    tally_recorder_restore(&run->recorder, run->at.sequence, NULL, head->sequence);
}

/* Copies of a folder that have trained on share their id and their places, so the text counts. */
static void restore_other(tally_run *run, const tally_state_head *head, const char *text) {
    char name[TALLY_RUN_ID_SIZE + sizeof ":9223372036854775807:ffffffff"];
    snprintf(name, sizeof name, "%s:%" PRId64 ":%08" PRIx32, head->run_id, head->sequence,
             tally_crc32c(0, text, strlen(text)));
    tally_recorder_restore(&run->recorder, run->at.sequence, name, 0);
}

/* Commits under way can become rows only if every rank has brought its own. */
static tally_status agree_on_commits(tally_run *run, const tally_saved_state *state,
                                     tally_under_way *commits, tally_error *error) {
    tally_gather *gather = &run->reducer.gather;
    bool is_own =
        commits->rank == tally_run_rank(run) && state->rank_count == tally_run_world_size(run);
    tally_buffer_clear(&run->message);
    tally_put_u8(&run->message, is_own);
    TALLY_TRY(tally_gather_messages(gather, TALLY_CALL_LOAD_STATE, &run->message, error));
    if (is_own && tally_check_same_text(gather, "", NULL) == TALLY_OK)
        return TALLY_OK;
    tally_warn(run->reducer.caller.warnings,
               "the totals lack the last %" PRId64 " commit%s before this state, of which it has "
               "only one rank's values; call flush() on all ranks just before state_dict(), or let "
               "each rank save and load a state of its own",
               commits->commit_count, commits->commit_count == 1 ? "" : "s");
    commits->commit_count = 0;
    return TALLY_OK;
}

static tally_status load(tally_run *run, const char *text, tally_saved_state *state,
                         tally_error *error) {
    const tally_state_head *head = &state->head;
    tally_under_way commits = {0};
    tally_status status = tally_read_state(&run->reducer, text, state, error);
    if (status == TALLY_OK)
        status = tally_read_under_way(run, state, &commits, error);
    if (tally_put_outcome(&run->message, status, error))
        tally_put_format(&run->message, "the state at step %" PRId64 " (row %" PRId64 " of run %s)",
                         head->counters.step, head->sequence, head->run_id);
    if (status == TALLY_OK && commits.commit_count)
        tally_put_format(&run->message, " with %" PRId64 " under way", commits.commit_count);
    TALLY_TRY(agree(run, TALLY_CALL_LOAD_STATE, "load the state", "loaded", error));
    if (commits.commit_count)
        TALLY_TRY(agree_on_commits(run, state, &commits, error));

    tally_recorder_move_changes(&run->recorder, run->next_step, head->counters.step);
    bool is_own = !strcmp(head->run_id, run->at.run_id);
    tally_recorder_tell(&run->recorder, "resume", head->counters.step,
                        "loaded a state of %s at step %" PRId64 ", epoch %" PRId64,
                        is_own ? "this run" : "another run", head->counters.step,
                        head->counters.epoch);
    if (commits.commit_count)
        head = &commits.head;
    if (is_own)
        restore_own(run, head);
    else
        restore_other(run, head, text);
    continue_from(run, &head->counters);
    tally_scope_clear_totals(&run->scope);
    TALLY_TRY(tally_apply_state(&run->reducer, state, error));
    if (!commits.commit_count)
        return TALLY_OK;
    TALLY_TRY(tally_take_under_way(run, &commits, error));
    return tally_run_exchange(run, TALLY_CALL_FLUSH, NULL, NULL, error);
}

tally_status tally_load_state(tally_run *run, const char *state, tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "load a state", error));
    tally_saved_state parsed;
    tally_error cause;
    tally_status status = load(run, state, &parsed, &cause);
    tally_buffer_free(&parsed.bytes);
    return tally_run_conclude(run, status, &cause, error);
}

/* The writer's part. It tells the others the epoch and the totals that the run log gives. */
static void supersede_from(tally_run *run, int64_t step) {
    int64_t epoch = run->at.counters.epoch;
    tally_recorder_tell_missing_steps(&run->recorder, run->at.counters.step, step);
    tally_recorder_rewind(&run->recorder, run->at.sequence, step, &epoch);
    tally_put_signed(&run->message, epoch);
    tally_run_put_logged_totals(run, &run->message);
}

static tally_status rewind_to(tally_run *run, int64_t step, const int64_t *epoch,
                              tally_error *error) {
    tally_put_outcome(&run->message, TALLY_OK, NULL);
    tally_put_format(&run->message, "step %" PRId64, step);
    if (epoch)
        tally_put_format(&run->message, " in epoch %" PRId64, *epoch);
    TALLY_TRY(agree(run, TALLY_CALL_REWIND, "rewind", "rewound to", error));

    tally_recorder_move_changes(&run->recorder, run->next_step, step);
    tally_buffer_clear(&run->message);
    if (tally_run_is_writer(run))
        supersede_from(run, step);
    TALLY_TRY(tally_gather_messages(&run->reducer.gather, TALLY_CALL_REWIND, &run->message, error));
    tally_cursor in = tally_frame_of(&run->reducer.gather, run->reducer.writer_rank)->tail;
    int64_t logged_epoch = tally_get_signed(&in);
    TALLY_TRY(tally_run_take_logged_totals(run, &in, error));

    tally_counters counters = {step, epoch ? *epoch : logged_epoch, step > 0 ? step - 1 : 0};
    tally_recorder_tell(&run->recorder, "rewind", step,
                        "rewound to step %" PRId64 ", epoch %" PRId64, step, counters.epoch);
    continue_from(run, &counters);
    tally_scope_tell_anew(&run->scope);
    return TALLY_OK;
}

tally_status tally_rewind(tally_run *run, int64_t step, const int64_t *epoch, tally_error *error) {
    TALLY_TRY(tally_run_check_open(run, "rewind", error));
    tally_error cause;
    return tally_run_conclude(run, rewind_to(run, step, epoch, &cause), &cause, error);
}
