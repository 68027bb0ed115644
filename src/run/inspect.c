/* Looking at a run. */
#include "base/structs.h"
#include "run/run.h"

const char *tally_run_dir(const tally_run *run) { return run->dir; }

const char *tally_run_id(const tally_run *run) { return run->id; }

const tally_setting *tally_run_config(const tally_run *run, size_t *count) {
    *count = run->config.count;
    return run->config.settings;
}

int64_t tally_run_step(const tally_run *run) { return run->next_step; }

int64_t tally_run_epoch(const tally_run *run) { return run->at.counters.epoch; }

int tally_run_rank(const tally_run *run) { return run->reducer.gather.transport.rank; }

int tally_run_world_size(const tally_run *run) { return run->reducer.gather.transport.world_size; }

bool tally_run_is_writer(const tally_run *run) {
    return tally_run_rank(run) == run->reducer.writer_rank;
}

bool tally_run_is_open(const tally_run *run) { return !run->scope.table.closed; }

int64_t tally_commits_to_exchange(const tally_run *run) {
    int64_t every = run->sync_every;
    return every == TALLY_SYNC_NEVER
               ? INT64_MAX
               : every - run->scope.outbox.commit_count - run->backlog.open.commit_count;
}

bool tally_latest(const tally_run *run, const char *series, tally_value *value) {
    const tally_series_set *set = &run->scope.catalog.series;
    uint32_t number = tally_names_find(&set->names, series, strlen(series));
    if (number == TALLY_NO_NAME || !set->items[number].row)
        return false;
    *value = tally_series_latest(&set->items[number]);
    return true;
}

bool tally_next_change(tally_run *run, tally_result *result) {
    tally_series_set *set = &run->scope.catalog.series;
    uint32_t number = tally_series_take_change(set);
    if (number == TALLY_NO_NAME)
        return false;
    const tally_series_state *series = &set->items[number];
    tally_result whole = {
        sizeof whole,   set->names.texts[number],           number,
        series->logger, series->prog_bar && !series->plain, tally_series_latest(series)};
    /* A program that has set no size knows the first fields. */
    size_t size = TALLY_IS_SIZED(result) ? result->size : TALLY_FIRST_SIZE(result);
    tally_copy_fields(result, size, &whole, whole.size);
    return true;
}

tally_status tally_run_check_open(const tally_run *run, const char *call, tally_error *error) {
    if (run->scope.table.closed)
        return tally_fail(error, TALLY_CLOSED, "cannot %s: the run %s", call,
                          run->failed ? "has failed" : "is closed");
    if (tally_run_is_forked(run))
        return tally_fail(error, TALLY_CLOSED,
                          "cannot %s in a forked process: the run belongs to its parent; return "
                          "the values and log them there",
                          call);
    return TALLY_OK;
}
