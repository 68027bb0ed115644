/* A part also feeds the sinks that the run has a position for, without being given them. */
#include "runlog/parts.h"
#include "sinks/position.h"
#include "sinks/sinks.h"

static bool is_followed(const tally_sinks *sinks, const char *name) {
    for (size_t index = 0; index < sinks->count; index++)
        if (strcmp(tally_follower_name(sinks->followers[index]), name) == 0)
            return true;
    return false;
}

static tally_status follow(tally_sinks *sinks, const char *name, tally_error *error) {
    tally_sink sink;
    TALLY_TRY(sinks->make(name, &sink, error));
    tally_follower *follower;
    TALLY_TRY(tally_follower_new(&sink, &sinks->run, &follower, error));
    tally_status status = tally_follower_start(follower, error);
    if (status == TALLY_OK)
        sinks->followers[sinks->count++] = follower;
    else
        tally_follower_free(follower);
    return status;
}

/* A main run that is live takes care of all its sinks. */
static bool has_main_run(const tally_sinks *sinks) {
    TALLY_FREED char *path = tally_log_path(sinks->run.dir, NULL);
    return path && tally_lock_is_held(path);
}

void tally_sinks_follow_saved(tally_sinks *sinks, bool is_closing) {
    if (!sinks->run.part)
        return;
    TALLY_SCOPED(tally_names_free) tally_names saved = {0};
    tally_error cause;
    if (tally_position_list(sinks->run.dir, sinks->run.run_id, &saved, &cause) != TALLY_OK) {
        if (is_closing)
            tally_warn(sinks->warnings, "the run's sinks may lack this part's rows: %s",
                       cause.message);
        return;
    }
    for (size_t index = 0; index < saved.count && sinks->count < TALLY_MAX_SINKS; index++) {
        const char *name = saved.texts[index];
        if (!is_followed(sinks, name) && follow(sinks, name, &cause) != TALLY_OK && is_closing &&
            !has_main_run(sinks))
            tally_warn(sinks->warnings, "the sink \"%s\" lacks this part's rows so far: %s", name,
                       cause.status == TALLY_INVALID ? "only the program that gave it can reach it"
                                                     : cause.message);
    }
}

void tally_sinks_make_saved_with(tally_sinks *sinks, tally_sink_maker *make) {
    sinks->make = make;
    tally_sinks_follow_saved(sinks, false);
}
