#include "sinks/stand_in.h"

#include "runlog/glance.h"
#include "sinks/saving.h"

void tally_stand_down(tally_delivery *delivery) {
    tally_lock_release(atomic_exchange(&delivery->sink_lock, NULL));
}

static tally_status try_to_take(tally_delivery *delivery, const char *main_log,
                                tally_error *error) {
    if (tally_lock_is_held(main_log))
        return TALLY_OK;
    tally_lock *lock;
    tally_status status = tally_position_lock(tally_delivery_key(delivery), &lock, error);
    delivery->given_up = status == TALLY_UNSUPPORTED;
    if (status != TALLY_OK)
        return status == TALLY_BUSY ? TALLY_OK : status;
    atomic_store(&delivery->sink_lock, lock);
    /* Others may have delivered meanwhile. */
    delivery->loaded = delivery->started = false;
    if (tally_lock_is_held(main_log))
        tally_stand_down(delivery);
    return TALLY_OK;
}

/* Notes how the main run last ended. */
static tally_status look_at_main(tally_delivery *delivery, const char *main_log,
                                 tally_run_state *state, tally_error *error) {
    tally_glance main;
    TALLY_TRY(tally_glance_at(main_log, &main, error));
    *state = main.state;
    if (main.state != TALLY_STATE_RUNNING) {
        delivery->main_outcome = tally_outcome_of(main.state);
        delivery->main_end_time = main.last_time;
    }
    return TALLY_OK;
}

/* A main run that has yet to end will find the part's rows. Any other process may be past its last
 * look, so the part waits until that has delivered them, or let go. */
static tally_status leave_to_another(tally_delivery *delivery, const char *main_log, bool is_ending,
                                     tally_error *error) {
    tally_run_state state;
    TALLY_TRY(look_at_main(delivery, main_log, &state, error));
    bool is_running = state == TALLY_STATE_RUNNING, found;
    TALLY_SCOPED(tally_saved_position_free) tally_saved_position saved = {0};
    TALLY_TRY(tally_position_load(tally_delivery_key(delivery), &saved, &found, error));
    if (is_running && is_ending && !found)
        tally_warn(delivery->run.warnings,
                   "the sink \"%s\" has no rows, since the main run is live and lacks it; give it "
                   "to the main run, or add it later with `steptally sync --to`",
                   delivery->sink.name);
    uint64_t given = tally_part_bytes_given(tally_cursor_of(&saved.parts), delivery->run.part,
                                            delivery->run.part_start_time);
    if (given != delivery->bytes_given)
        tally_delivery_mark_progress(delivery);
    delivery->bytes_given = given;
    return is_running || given >= delivery->run.feed->written
               ? TALLY_OK
               : tally_delivery_wait(delivery, error);
}

/* With an `outcome`, which is the part's own, or to give way, it finishes the sink. */
static tally_status deliver(tally_delivery *delivery, const char *main_log,
                            const tally_outcome *outcome, bool is_last, tally_error *error) {
    tally_run_state state = TALLY_STATE_UNKNOWN;
    if (is_last || !delivery->loaded)
        TALLY_TRY(look_at_main(delivery, main_log, &state, error));
    if (outcome && state == TALLY_STATE_UNKNOWN) /* The run is only its parts so far. */
        return tally_deliver(delivery, outcome, error);
    delivery->context.end_time =
        delivery->main_end_time ? delivery->main_end_time : tally_wall_time();
    return tally_deliver(delivery, is_last ? &delivery->main_outcome : NULL, error);
}

tally_status tally_stand_in(tally_delivery *delivery, bool is_asked, const tally_outcome *outcome,
                            tally_error *error) {
    TALLY_FREED char *main_log = tally_log_path(delivery->run.dir, NULL);
    if (!main_log)
        return tally_fail_memory(error);
    if (!atomic_load(&delivery->sink_lock))
        TALLY_TRY(try_to_take(delivery, main_log, error));
    if (!atomic_load(&delivery->sink_lock))
        return is_asked ? leave_to_another(delivery, main_log, outcome != NULL, error) : TALLY_OK;
    bool is_last = outcome || tally_lock_is_held(main_log);
    tally_status status = deliver(delivery, main_log, outcome, is_last, error);
    if (is_last || status != TALLY_OK)
        tally_stand_down(delivery);
    return status;
}
