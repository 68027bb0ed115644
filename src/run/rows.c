/* From merged sections to rows: their steps, what is told about them, and where they go. */
#include <inttypes.h>

#include "base/clock.h"
#include "run/run.h"

static void tell_findings(tally_run *run, int64_t step) {
    tally_merge *merge = &run->merge;
    for (size_t i = 0; i < merge->finding_count; i++) {
        tally_finding finding = merge->findings[i];
        tally_shared_metric *metric = &merge->catalog.metrics[finding.metric];
        tally_nonfinite policy = metric->options.nonfinite;
        const char *what = finding.oddity == TALLY_MET_NAN ? "NaN" : "infinite";
#define FINDING " was %s at step %" PRId64 " on rank %d"
        if (!metric->oddity_told) {
            tally_run_add_event_about(run, metric->name, finding.rank, "nonfinite", step,
                                      "\"%s\"" FINDING, metric->name, what, step, finding.rank);
            tally_warn(run->warnings, "\"%.200s\"" FINDING "%s", metric->name, what, step,
                       finding.rank, policy == TALLY_NONFINITE_SKIP ? ", and was skipped" : "");
        }
        if (policy == TALLY_NONFINITE_RAISE && run->nonfinite.status == TALLY_OK)
            tally_set_error(&run->nonfinite, TALLY_NONFINITE, 0, "\"%.200s\"" FINDING, metric->name,
                            what, step, finding.rank);
#undef FINDING
        metric->oddity_told = true;
        if (metric->local)
            metric->local->oddity_told = true;
    }
    merge->finding_count = 0;
}

static int64_t choose_step(tally_run *run, const tally_heading *heading, int64_t otherwise) {
    if (!(heading->fields.given & TALLY_FIELD_STEP))
        return otherwise;
    if (heading->dissenting_rank >= 0 && !run->told_step_dissent) {
        run->told_step_dissent = true;
        tally_warn(run->warnings,
                   "rank %d gave step %" PRId64 " where rank %d gave step %" PRId64
                   "; the lowest rank decides, here and from now on",
                   heading->dissenting_rank, heading->dissenting_step, heading->step_rank,
                   heading->fields.step);
    }
    return heading->fields.step;
}

static void finish_row(tally_run *run, tally_scope scope, int64_t step,
                       const tally_fields *fields) {
    tally_series_set *series = tally_run_series(run);
    if (run->derivations.count)
        tally_derivations_apply(&run->derivations, series, scope, run->warnings);
    int64_t sequence = run->sequence++;
    if (series->point_count && run->sinks) {
        bool has_time = fields->given & (TALLY_FIELD_WALL_TIME | TALLY_STAMPED);
        tally_row row = {
            .size = sizeof row,
            .sequence = sequence,
            .step = step,
            .epoch = fields->given & TALLY_FIELD_EPOCH ? fields->epoch : run->counters.epoch,
            .wall_time = has_time ? fields->wall_time : tally_wall_time(),
            .count = series->point_count,
            .points = series->points,
        };
        if (run->writer)
            tally_writer_add_row(run->writer, &row);
        else
            tally_sinks_offer_row(run->sinks, &row);
    }
    tell_findings(run, step);
}

static tally_status form_step_row(tally_run *run, tally_part part, tally_heading *heading,
                                  tally_error *error) {
    tally_merge *merge = &run->merge;
    tally_series_start_row(tally_run_series(run));
    TALLY_TRY(tally_merge_section(merge, part, heading, error));
    bool is_last = part == TALLY_PART_OPEN_STEP ||
                   (!merge->has_open_step && !tally_merge_has(merge, TALLY_PART_COMMITS));
    if (is_last && tally_merge_has(merge, TALLY_PART_RATES))
        TALLY_TRY(tally_merge_section(merge, TALLY_PART_RATES, &(tally_heading){0}, error));

    int64_t step = choose_step(run, heading, run->counters.step);
    finish_row(run, TALLY_SCOPE_STEP, step, &heading->fields);
    run->counters.last_step = step;
    run->counters.step = tally_step_after(step);
    return TALLY_OK;
}

tally_status tally_run_form_rows(tally_run *run, bool ends_epoch, tally_error *error) {
    tally_merge *merge = &run->merge;
    tally_heading heading;
    while (tally_merge_has(merge, TALLY_PART_COMMITS))
        TALLY_TRY(form_step_row(run, TALLY_PART_COMMITS, &heading, error));
    if (!ends_epoch)
        return TALLY_OK;

    if (merge->has_open_step)
        TALLY_TRY(form_step_row(run, TALLY_PART_OPEN_STEP, &heading, error));
    tally_series_start_row(tally_run_series(run));
    if (!merge->has_open_step) /* It has no values then, but it may have fields and findings. */
        TALLY_TRY(tally_merge_section(merge, TALLY_PART_OPEN_STEP, &heading, error));
    TALLY_TRY(tally_merge_section(merge, TALLY_PART_OPEN_EPOCH, &(tally_heading){0}, error));
    finish_row(run, TALLY_SCOPE_EPOCH, choose_step(run, &heading, run->counters.last_step),
               &heading.fields);
    return TALLY_OK;
}
