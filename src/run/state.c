#include "run/state.h"

#include <stdlib.h>

#include "base/base64.h"
#include "base/crc32c.h"
#include "run/snapshot.h"

#define PREFIX "steptally-state-"
enum { VERSION = 1 };

/* Puts every rank's snapshot: this one's as it is now, and the others' from the last flush. Returns
 * whether that flush still tells the whole truth. */
static bool put_snapshots(tally_run *run, tally_buffer *out) {
    tally_buffer *own = &run->scratch;
    tally_buffer_clear(own);
    tally_put_snapshot(own, &run->table, tally_run_series(run));
    out->failed |= own->failed;

    /* Once a row has been formed, the others' old windows would count their values twice. */
    bool holds = run->snapshots_sequence == run->sequence;
    bool is_current = holds && !run->outbox.commit_count;
    tally_cursor gathered = holds ? tally_cursor_of(&run->snapshots) : tally_cursor_over(NULL, 0);
    for (int rank = 0; rank < tally_run_world_size(run); rank++) {
        tally_cursor snapshot = tally_get_sized(&gathered);
        size_t length = tally_cursor_left(&snapshot);
        if (rank != tally_run_rank(run)) {
            tally_put_sized(out, snapshot.at, length);
            continue;
        }
        is_current &= length == own->length && (!length || !memcmp(snapshot.at, own->data, length));
        tally_put_sized(out, own->data, own->length);
    }
    return is_current;
}

static void put_state(tally_run *run, tally_buffer *out) {
    tally_counters counters = run->counters;
    if (run->outbox.commit_count) {
        counters.step = run->next_step;
        counters.last_step = run->next_step - 1;
    }
    tally_put_bytes(out, run->run_id, TALLY_RUN_ID_SIZE - 1);
    tally_put_signed(out, run->sequence + run->outbox.commit_count);
    tally_put_counters(out, &counters);

    tally_buffer_clear(&run->scratch);
    tally_put_totals(&run->scratch, tally_run_series(run), false);
    tally_put_sized(out, run->scratch.data, run->scratch.length);
    out->failed |= run->scratch.failed;

    tally_put_varint(out, (uint64_t)tally_run_world_size(run));
    if (!put_snapshots(run, out) && tally_run_world_size(run) > 1)
        tally_warn(run->warnings,
                   "this state lacks what the other ranks have logged since the last flush; call "
                   "flush() on all ranks just before state_dict()");
    tally_put_u32(out, tally_crc32c(0, out->data, out->length));
}

tally_status tally_save_state(tally_run *run, const char **state, tally_error *error) {
    if (tally_run_is_forked(run))
        return tally_run_check_open(run, "save the state", error);
    if (tally_run_world_size(run) == 1 && run->outbox.commit_count && !run->table.closed) {
        tally_error cause;
        tally_status status = tally_run_exchange(run, TALLY_CALL_FLUSH, NULL, NULL, &cause);
        if (status != TALLY_OK)
            return tally_run_conclude(run, status, &cause, error);
    }
    tally_buffer bytes = {0};
    put_state(run, &bytes);
    tally_buffer_clear(&run->state);
    tally_put_format(&run->state, PREFIX "%d:", VERSION);
    tally_put_base64(&run->state, bytes.data, bytes.length);
    *state = bytes.failed ? NULL : tally_buffer_text(&run->state);
    tally_buffer_free(&bytes);
    tally_run_deliver_warnings(run);
    return *state ? TALLY_OK : tally_fail_memory(error);
}

static tally_status decode(const char *text, tally_buffer *bytes, tally_error *error) {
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
    if (*end != ':' || version != VERSION || !tally_get_base64(end + 1, bytes))
        return tally_fail_state(error);
    return bytes->failed ? tally_fail_memory(error) : TALLY_OK;
}

tally_status tally_state_parse(const char *text, tally_state *state, tally_error *error) {
    *state = (tally_state){0};
    TALLY_TRY(decode(text, &state->bytes, error));
    uint32_t crc;
    if (state->bytes.length < sizeof crc)
        return tally_fail_state(error);
    size_t length = state->bytes.length - sizeof crc;
    memcpy(&crc, state->bytes.data + length, sizeof crc);
    if (crc != tally_crc32c(0, state->bytes.data, length))
        return tally_fail_state(error);

    tally_cursor in = tally_cursor_over(state->bytes.data, length);
    tally_get_into(&in, state->run_id, TALLY_RUN_ID_SIZE - 1);
    state->place = tally_get_place(&in);
    state->counters = tally_get_counters(&in);
    state->totals = tally_get_sized(&in);
    uint64_t rank_count = tally_get_varint(&in);
    state->snapshots = in;
    for (uint64_t rank = 0; rank < rank_count && !in.failed; rank++)
        tally_get_sized(&in);
    if (in.failed || tally_cursor_left(&in) || !rank_count || rank_count > INT32_MAX)
        return tally_fail_state(error);
    state->rank_count = (int)rank_count;
    return TALLY_OK;
}
