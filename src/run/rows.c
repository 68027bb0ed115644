/* From the reducer to the recorder: each row gets its step, its epoch and its sequence number. */
#include <inttypes.h>

#include "base/clock.h"
#include "exchange/nonfinite.h"
#include "run/run.h"

static int64_t choose_step(tally_run *run, const tally_row_fields *fields, int64_t otherwise) {
    if (!(fields->given & TALLY_FIELD_STEP))
        return otherwise;
    if (fields->given & TALLY_DISPUTED && !run->told_other_step) {
        run->told_other_step = true;
        tally_warn(run->reducer.caller.warnings,
                   "rank %d gave step %" PRId64 " where rank %d gave step %" PRId64
                   "; the lowest rank decides, here and from now on",
                   fields->other_step.rank, fields->other_step.step, fields->step.rank,
                   fields->step.step);
    }
    return fields->step.step;
}

/* A program that gives every step may go where it likes. One that also leaves steps to the run has
 * most likely brought a late result. */
static void watch_step(tally_run *run, int64_t step, bool is_given) {
    tally_step_watch *watch = &run->watch;
    watch->counts |= !is_given;
    if (is_given && watch->has_step) {
        watch->from = run->at.counters.last_step;
        watch->to = step;
    }
    watch->has_step = true;
    if (!watch->counts || watch->to >= watch->from || run->told_step_back)
        return;
    run->told_step_back = true;
    tally_warn(run->reducer.caller.warnings,
               "a commit took the run back from step %" PRId64 " to step %" PRId64
               ", so the steps after it will repeat; for a late result use commit(step, "
               "advance=False), and to replace the later rows use rewind(step)",
               watch->from, watch->to);
}

void tally_run_take_row(void *context, tally_scope *scope, tally_period period,
                        const tally_section *section) {
    tally_run *run = context;
    tally_counters *counters = &run->at.counters;
    const tally_row_fields *fields = &section->fields;
    const tally_series_set *series = &scope->catalog.series;
    bool is_aside = fields->given & TALLY_FIELD_ASIDE;
    bool is_step = period == TALLY_PERIOD_STEP && !is_aside;
    bool has_time = fields->given & (TALLY_FIELD_WALL_TIME | TALLY_STAMPED);
    tally_row row = {
        .size = sizeof row,
        .sequence = run->at.sequence++,
        .step = choose_step(run, fields, is_step ? counters->step : counters->last_step),
        .epoch = fields->given & TALLY_FIELD_EPOCH ? fields->epoch : counters->epoch,
        .wall_time = has_time ? fields->wall_time : tally_wall_time(),
        .count = series->point_count,
        .points = series->points,
        .attachment_count = series->attachments.count,
        .attachments = series->attachments.items,
        .is_aside = is_aside,
    };
    if (row.count || row.attachment_count)
        tally_recorder_add_row(&run->recorder, &row);
    for (size_t i = 0; i < section->sighting_count; i++) {
        tally_nonfinite_event told;
        if (tally_tell_sighting(&run->reducer, scope, section->sightings[i], row.step, &told))
            tally_recorder_add_event(&run->recorder, &told.event);
    }
    run->aside.owes_counters |= is_aside;
    if (is_step) {
        watch_step(run, row.step, fields->given & TALLY_FIELD_STEP);
        counters->last_step = row.step;
        counters->step = tally_step_after(row.step);
    }
}
