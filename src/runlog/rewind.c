/* The writer's calls that look back at its rows: rewinds, restores and totals. */
#include "runlog/writer_state.h"

/* Recounts the file and what waits in memory. TALLY_IO if the file cannot be read, or hangs. */
static tally_status recount_all(tally_writer *writer, tally_recount *recount, tally_error *error) {
    *recount = (tally_recount){0};
    if (!tally_appender_wait(writer->appender, false))
        return tally_fail(error, TALLY_IO, "the disk of \"%s\" does not answer", writer->path);
    tally_replay *replay = &writer->replay;
    uint64_t safe;
    const tally_chunk *chunk = tally_appender_pin(writer->appender, &safe);
    tally_status status = tally_recount_file(recount, replay, writer->fd, writer->path,
                                             chunk ? chunk->offset : writer->end, error);
    for (; chunk && status == TALLY_OK; chunk = chunk->next)
        status =
            tally_recount_bytes(recount, replay, chunk->bytes, chunk->length, chunk->offset, error);
    if (status == TALLY_OK)
        status = tally_recount_bytes(recount, replay, writer->gathered.data,
                                     writer->gathered.length, writer->end, error);
    tally_appender_unpin(writer->appender);
    tally_recount_free(recount);
    return status;
}

static bool gather_cut(tally_writer *writer, const tally_cut *cut) {
    size_t start = tally_record_begin(&writer->gathered);
    tally_put_cut(&writer->gathered, cut);
    if (!tally_record_end_twice(&writer->gathered, start, TALLY_RECORD_CUT))
        return false;
    tally_digest_note_sequence(&writer->replay.digest, cut->sequence);
    tally_writer_add_digest(writer);
    writer->feed->last_cut = cut->sequence;
    return true;
}

/* A cut that changes no row is left out, so that sinks have nothing to redo after a clean resume.
 * If the rows cannot be read, it is recorded as `cut` describes it: as the most that it could do.
 */
static tally_status add_cut(tally_writer *writer, tally_cut cut, int64_t *epoch,
                            tally_error *error) {
    tally_digest *digest = &writer->replay.digest;
    size_t count = digest->cuts.count;
    if (cut.sequence <= tally_cuts_last(&digest->cuts))
        return tally_fail(error, TALLY_INVALID, "a rewind needs a new sequence number");
    cut.wall_time = tally_writer_time(writer);
    if (!tally_cuts_add(&digest->cuts, &cut))
        return tally_fail_memory(error);
    digest->stale = true;

    tally_recount recount;
    tally_error cause;
    tally_status status = recount_all(writer, &recount, &cause);
    if (status == TALLY_OK && !recount.changed) {
        digest->cuts.count = count;
        return TALLY_OK;
    }
    if (status == TALLY_OK) {
        cut.least_step = recount.least_step;
        cut.revives = recount.revives;
        digest->cuts.items[count] = cut;
    }
    if (status == TALLY_NO_MEMORY || !gather_cut(writer, &cut)) {
        digest->cuts.count = count;
        digest->stale = true;
        return tally_fail_memory(error);
    }
    if (status == TALLY_OK && epoch)
        *epoch = recount.first_epoch;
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

tally_status tally_writer_totals(tally_writer *writer, const tally_point **points, size_t *count,
                                 tally_error *error) {
    const tally_digest *digest = &writer->replay.digest;
    tally_recount recount;
    tally_error cause;
    tally_status status = digest->stale ? recount_all(writer, &recount, &cause) : TALLY_OK;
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
