#include "run/state.h"

#include <stdlib.h>

#include "base/base64.h"
#include "base/crc32c.h"
#include "exchange/snapshot.h"

#define PREFIX "steptally-state-"
/* A state has the lowest version that can hold it. */
enum { FIRST_VERSION = 1, WITH_COMMITS = 2, VERSION = 2 };

void tally_put_state_head(tally_buffer *out, const tally_state_head *head) {
    tally_put_bytes(out, head->run_id, TALLY_RUN_ID_SIZE - 1);
    tally_put_signed(out, head->sequence);
    tally_put_signed(out, head->counters.step);
    tally_put_signed(out, head->counters.epoch);
    tally_put_signed(out, head->counters.last_step);
}

tally_state_head tally_get_state_head(tally_cursor *in) {
    tally_state_head head = {0};
    tally_get_into(in, head.run_id, TALLY_RUN_ID_SIZE - 1);
    head.sequence = tally_get_signed(in);
    if (head.sequence < 0 || head.sequence >= INT64_MAX / 2) { /* Any run has room above it. */
        head.sequence = 0;
        tally_cursor_fail(in);
    }
    head.counters.step = tally_get_signed(in);
    head.counters.epoch = tally_get_signed(in);
    head.counters.last_step = tally_get_signed(in);
    return head;
}

/* Puts every rank's snapshot: this one's as it is now, and the others' from the last flush. Returns
 * whether that flush still tells the whole truth. */
static bool put_snapshots(const tally_job_reducer *reducer, const tally_buffer *own,
                          tally_buffer *out) {
    /* Once a row has been formed, the others' old windows would count their values twice. */
    bool holds = reducer->snapshots_hold;
    bool is_current = holds && !reducer->scopes->outbox.commit_count;
    tally_cursor gathered =
        holds ? tally_cursor_of(&reducer->snapshots) : tally_cursor_over(NULL, 0);
    for (int rank = 0; rank < reducer->gather.transport.world_size; rank++) {
        tally_cursor snapshot = tally_get_sized(&gathered);
        size_t length = tally_cursor_left(&snapshot);
        if (rank != reducer->gather.transport.rank) {
            tally_put_sized(out, snapshot.at, length);
            continue;
        }
        is_current &= length == own->length && (!length || !memcmp(snapshot.at, own->data, length));
        tally_put_sized(out, own->data, own->length);
    }
    return is_current;
}

bool tally_write_state(tally_job_reducer *reducer, const tally_state_head *head,
                       const tally_buffer *under_way, tally_buffer *text) {
    int world_size = reducer->gather.transport.world_size;
    TALLY_SCOPED(tally_buffer_free) tally_buffer bytes = {0}, totals = {0}, own = {0};
    tally_put_snapshot(&totals, reducer->scopes, reducer->saved_count, false);
    tally_put_snapshot(&own, reducer->scopes, reducer->saved_count, true);
    tally_put_state_head(&bytes, head);
    tally_put_sized(&bytes, totals.data, totals.length);
    tally_put_varint(&bytes, (uint64_t)world_size);
    bool has_all_ranks = put_snapshots(reducer, &own, &bytes) || world_size == 1;
    if (under_way) {
        tally_put_bytes(&bytes, under_way->data, under_way->length);
        bytes.failed |= under_way->failed;
    }
    tally_put_u32(&bytes, tally_crc32c(0, bytes.data, bytes.length));

    tally_buffer_clear(text);
    tally_put_format(text, PREFIX "%d:", under_way ? WITH_COMMITS : FIRST_VERSION);
    tally_put_base64(text, bytes.data, bytes.length);
    text->failed |= bytes.failed || totals.failed || own.failed;
    return has_all_ranks;
}

static tally_status decode(const char *text, tally_buffer *bytes, bool *has_commits,
                           tally_error *error) {
    if (!text || strncmp(text, PREFIX, strlen(PREFIX)) != 0)
        return tally_fail(error, TALLY_INVALID,
                          "cannot load the state: it is not what state_dict() gave");
    char *end;
    long version = strtol(text + strlen(PREFIX), &end, 10);
    if (*end == ':' && version > VERSION)
        return tally_fail(error, TALLY_INVALID,
                          "cannot load the state: it has version %ld, and steptally " TALLY_VERSION
                          " reads up to version %d; upgrade steptally",
                          version, VERSION);
    if (*end != ':' || version < FIRST_VERSION || !tally_get_base64(end + 1, bytes))
        return tally_fail_state(error);
    *has_commits = version == WITH_COMMITS;
    return bytes->failed ? tally_fail_memory(error) : TALLY_OK;
}

static tally_status parse(const char *text, tally_saved_state *state, tally_error *error) {
    *state = (tally_saved_state){0};
    bool has_commits = false;
    TALLY_TRY(decode(text, &state->bytes, &has_commits, error));
    uint32_t crc;
    if (state->bytes.length < sizeof crc)
        return tally_fail_state(error);
    size_t length = state->bytes.length - sizeof crc;
    memcpy(&crc, state->bytes.data + length, sizeof crc);
    if (crc != tally_crc32c(0, state->bytes.data, length))
        return tally_fail_state(error);

    tally_cursor in = tally_cursor_over(state->bytes.data, length);
    state->head = tally_get_state_head(&in);
    state->totals = tally_get_sized(&in);
    uint64_t rank_count = tally_get_varint(&in);
    state->snapshots = in;
    for (uint64_t rank = 0; rank < rank_count && !in.failed; rank++)
        tally_get_sized(&in);
    if (in.failed || (tally_cursor_left(&in) > 0) != has_commits || !rank_count ||
        rank_count > INT32_MAX)
        return tally_fail_state(error);
    state->snapshots.end = in.at;
    state->under_way = in;
    state->rank_count = (int)rank_count;
    return TALLY_OK;
}

/* Rank r takes snapshot r, and the last rank takes any that are left, so that each counts once and
 * in its order. */
static tally_status restore(tally_job_reducer *reducer, const tally_saved_state *state, bool apply,
                            tally_error *error) {
    const tally_transport *ranks = &reducer->gather.transport;
    int last_rank = ranks->world_size - 1;
    tally_restoring restoring = {.scopes = reducer->scopes,
                                 .scope_count = reducer->saved_count,
                                 .apply = apply,
                                 .same_ranks = state->rank_count == ranks->world_size};
    TALLY_TRY(tally_restore_snapshot(&restoring, state->totals, error));
    restoring.local = true;
    tally_cursor snapshots = state->snapshots;
    for (int rank = 0; rank < state->rank_count; rank++) {
        restoring.apply = apply && (rank < last_rank ? rank : last_rank) == ranks->rank;
        tally_cursor snapshot = tally_get_sized(&snapshots);
        /* Only at another world size can something be dropped, which all ranks should hear. */
        if (restoring.apply || !apply || !restoring.same_ranks)
            TALLY_TRY(tally_restore_snapshot(&restoring, snapshot, error));
    }
    if (restoring.lacks_media)
        tally_warn(
            reducer->caller.warnings,
            "the state lacks the media that were logged just before it was saved, since they "
            "were too large to go to all ranks; commit before saving");
    if (apply && restoring.dropped)
        tally_warn(reducer->caller.warnings,
                   "the state was saved on %d ranks and is loaded on %d, so the open windows and "
                   "totals of metrics with across or sync_dist=False are dropped",
                   state->rank_count, ranks->world_size);
    return TALLY_OK;
}

tally_status tally_read_state(tally_job_reducer *reducer, const char *text,
                              tally_saved_state *state, tally_error *error) {
    TALLY_TRY(parse(text, state, error));
    return restore(reducer, state, false, error);
}

tally_status tally_apply_state(tally_job_reducer *reducer, const tally_saved_state *state,
                               tally_error *error) {
    tally_status status = restore(reducer, state, true, error);
    if (status != TALLY_OK)
        return status == TALLY_INVALID ? TALLY_FORMAT : status;
    for (unsigned i = 0; i < reducer->scope_count; i++)
        tally_scope_tell_anew(&reducer->scopes[i]);
    tally_buffer_clear(&reducer->snapshots);
    reducer->snapshots_hold = state->rank_count == reducer->gather.transport.world_size;
    if (reducer->snapshots_hold)
        tally_put_bytes(&reducer->snapshots, state->snapshots.at,
                        tally_cursor_left(&state->snapshots));
    return reducer->snapshots.failed ? tally_fail_memory(error) : TALLY_OK;
}
