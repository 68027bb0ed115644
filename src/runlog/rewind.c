/* The writer's calls that look back at its rows: rewinds, restores and totals. */
#include <string.h>

#include "runlog/writer_state.h"

/* A digest lists all cuts, so one after each would make the log grow with their square. */
enum { CUTS_WITH_A_DIGEST = 16 };

/* Brings the branches up to date, and then tries `cut`, unless it is NULL. TALLY_IO if the file
 * cannot be read, or hangs. */
static tally_status look_back(tally_writer *writer, const tally_cut *cut, tally_cut_effect *effect,
                              tally_error *error) {
    if (!tally_appender_wait(writer->appender, false))
        return tally_fail(error, TALLY_IO, "the disk of \"%s\" does not answer", writer->path);
    uint64_t safe;
    const tally_chunk *backlog = tally_appender_pin(writer->appender, &safe);
    tally_written log = {.file = tally_scanner_over(writer->fd, writer->path,
                                                    backlog ? backlog->offset : writer->end),
                         .backlog = backlog,
                         .gathered = &writer->gathered,
                         .gathered_offset = writer->end};
    tally_status status = tally_branches_catch_up(&writer->branches, &writer->replay, &log, error);
    if (status == TALLY_OK && cut)
        status = tally_branches_cut(&writer->branches, &writer->replay, &log, cut, effect, error);
    if (status != TALLY_OK)
        tally_branches_free(&writer->branches);
    tally_scanner_free(&log.file);
    tally_appender_unpin(writer->appender);
    return status;
}

static bool gather_cut(tally_writer *writer, const tally_cut *cut) {
    tally_digest *digest = &writer->replay.digest;
    tally_buffer *gathered = &writer->gathered;
    if (!tally_cuts_add(&digest->cuts, cut))
        return false;
    size_t start = tally_record_begin(gathered);
    tally_put_cut(gathered, cut);
    if (!tally_record_end_twice(gathered, start, TALLY_RECORD_CUT)) {
        digest->cuts.count--;
        return false;
    }
    tally_digest_note_sequence(digest, cut->sequence);
    if (digest->cuts.count <= CUTS_WITH_A_DIGEST || tally_writer_is_digest_due(writer)) {
        tally_writer_add_digest(writer);
    } else if (!digest->stale) {
        start = tally_record_begin(gathered);
        tally_put_standing(gathered, digest);
        tally_record_end(gathered, start, TALLY_RECORD_STANDING);
    }
    writer->feed->last_cut = cut->sequence;
    return true;
}

/* A cut that changes no row is left out, so that sinks have nothing to redo after a clean resume.
 * If the rows cannot be read, it is recorded as `cut` describes it: as the most that it could do.
 */
static tally_status add_cut(tally_writer *writer, tally_cut cut, int64_t *epoch,
                            tally_error *error) {
    tally_digest *digest = &writer->replay.digest;
    if (cut.sequence <= tally_cuts_last(&digest->cuts))
        return tally_fail(error, TALLY_INVALID, "a rewind needs a new sequence number");
    cut.wall_time = tally_writer_time(writer);

    tally_cut_effect effect = {0};
    tally_error cause;
    tally_status status = look_back(writer, &cut, &effect, &cause);
    if (status == TALLY_OK && !effect.changed)
        return TALLY_OK;
    if (status == TALLY_OK) {
        cut.least_step = effect.least_step;
        cut.revives = effect.revives;
    } else {
        digest->stale = true;
    }
    if (status == TALLY_NO_MEMORY || !gather_cut(writer, &cut)) {
        tally_branches_free(&writer->branches);
        digest->stale = true;
        return tally_fail_memory(error);
    }
    if (status == TALLY_OK && epoch)
        *epoch = effect.first_epoch;
    else if (status != TALLY_OK && epoch)
        tally_warn(writer->warnings, "%s, so the rewind cannot look up its epoch", cause.message);
    return TALLY_OK;
}

tally_status tally_writer_rewind(tally_writer *writer, int64_t sequence, int64_t step,
                                 int64_t *epoch, tally_error *error) {
    const tally_digest *digest = &writer->replay.digest;
    if (!digest->stale && (!digest->live.count || step > digest->live.top_step))
        return TALLY_OK;
    return add_cut(writer, (tally_cut){sequence, TALLY_CUT_REWIND, step, step, false, 0}, epoch,
                   error);
}

tally_status tally_writer_restore(tally_writer *writer, int64_t sequence, int64_t place,
                                  tally_error *error) {
    if (place > writer->replay.digest.sequence)
        return TALLY_OK;
    return add_cut(writer, (tally_cut){sequence, TALLY_CUT_RESTORE, place, INT64_MIN, true, 0},
                   NULL, error);
}

tally_status tally_writer_restore_other(tally_writer *writer, int64_t sequence, const char *state,
                                        tally_error *error) {
    tally_loads *loads = &writer->replay.digest.loads;
    size_t length = strlen(state);
    uint32_t known = tally_names_find(&loads->states, state, length);
    if (known != TALLY_NO_NAME)
        return tally_writer_restore(writer, sequence, loads->places[known], error);

    if (!tally_loads_add(loads, state, length, sequence))
        return tally_fail_memory(error);
    size_t start = tally_record_begin(&writer->gathered);
    tally_put_load(&writer->gathered, loads, loads->states.count - 1);
    writer->digest_owed |= !tally_record_end_twice(&writer->gathered, start, TALLY_RECORD_LOAD);
    return TALLY_OK;
}

bool tally_writer_lacks(tally_writer *writer, int64_t place, const tally_counters *counters,
                        int64_t *step) {
    if (look_back(writer, NULL, NULL, NULL) != TALLY_OK)
        return false;
    tally_reach reach = tally_branches_reach(&writer->branches, place);
    *step = reach.counters.step;
    return reach.place < place &&
           (counters->step != reach.counters.step || counters->epoch > reach.counters.epoch);
}

bool tally_writer_lacks_steps(tally_writer *writer, int64_t wanted, int64_t *step) {
    const tally_live_rows *live = &writer->replay.digest.live;
    const tally_branches *seen = &writer->branches;
    if (wanted <= *step || look_back(writer, NULL, NULL, NULL) != TALLY_OK || !live->count ||
        seen->rise_count < 2 || seen->skips_steps || wanted - 1 <= live->top_step)
        return false;
    *step = *step > live->top_step ? *step : live->top_step + 1;
    return true;
}

tally_status tally_writer_totals(tally_writer *writer, const tally_point **points, size_t *count,
                                 tally_error *error) {
    const tally_digest *digest = &writer->replay.digest;
    tally_error cause;
    tally_status status = digest->stale ? look_back(writer, NULL, NULL, &cause) : TALLY_OK;
    if (status == TALLY_NO_MEMORY ||
        !tally_series_last_points(&digest->series, TALLY_POINT_TOTAL, &writer->totals))
        return tally_fail_memory(error);
    if (status != TALLY_OK && writer->totals.count)
        tally_warn(writer->warnings, "%s, so totals may not go on from their last live points",
                   cause.message);
    *points = writer->totals.items;
    *count = writer->totals.count;
    return TALLY_OK;
}
