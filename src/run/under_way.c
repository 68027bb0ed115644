#include "run/under_way.h"

#include <stdlib.h>

#include "base/array.h"
#include "exchange/snapshot.h"

/* The first byte of a piece. A mention adds its tally_met. */
enum { SHARED_BYTES = 0, LOCAL_BYTES = 1, DECLARATION = 2, MENTION = 3 };

typedef struct saving {
    tally_buffer *out;
    uint32_t *places; /* By a metric's number: its place among the declarations, from 1; or 0. */
    uint32_t declared_count;
} saving;

static void put_lane(saving *to, const tally_lanes *lanes, bool is_local, size_t *written,
                     size_t end) {
    const tally_buffer *lane = is_local ? &lanes->local : &lanes->shared;
    to->out->failed |= lane->failed;
    if (end <= *written)
        return;
    tally_put_u8(to->out, is_local ? LOCAL_BYTES : SHARED_BYTES);
    tally_put_sized(to->out, lane->data + *written, end - *written);
    *written = end;
}

static void put_commits(saving *to, const tally_unnumbered *commits) {
    size_t written[] = {0, 0};
    for (size_t i = 0; i < commits->count; i++) {
        tally_mention mention = commits->mentions[i];
        const tally_metric *metric = mention.metric;
        put_lane(to, &commits->lanes, mention.is_local, &written[mention.is_local], mention.offset);
        if (!to->places[metric->number]) {
            to->places[metric->number] = ++to->declared_count;
            tally_put_u8(to->out, DECLARATION);
            tally_put_declaration(to->out, metric->name, &metric->options, NULL);
        }
        tally_put_u8(to->out, MENTION + mention.met);
        tally_put_varint(to->out, to->places[metric->number] - 1);
    }
    put_lane(to, &commits->lanes, false, &written[0], commits->lanes.shared.length);
    put_lane(to, &commits->lanes, true, &written[1], commits->lanes.local.length);
}

static void put_backlog(const tally_run *run, tally_buffer *out) {
    const tally_backlog *backlog = &run->backlog;
    saving to = {out, calloc(run->scope.table.all.count + 1, sizeof *to.places), 0};
    if (!to.places) {
        out->failed = true;
        return;
    }
    tally_put_varint(out, (uint64_t)run->reducer.gather.transport.rank);
    tally_put_varint(out, (uint64_t)backlog->commit_count);
    tally_put_state_head(out, &run->at);
    for (const tally_batch *batch = backlog->first; batch; batch = batch->next)
        put_commits(&to, &batch->commits);
    put_commits(&to, &backlog->open.commits);
    free(to.places);
}

bool tally_run_write_state(tally_run *run, tally_buffer *text) {
    tally_state_head head = run->at;
    if (tally_run_unexchanged(run)) {
        head.sequence += tally_run_unexchanged(run);
        head.counters.step = run->next_step;
        head.counters.last_step = run->next_step - 1;
    }
    TALLY_SCOPED(tally_buffer_free) tally_buffer under_way = {0};
    if (run->backlog.commit_count)
        put_backlog(run, &under_way);
    return tally_write_state(&run->reducer, &head, run->backlog.commit_count ? &under_way : NULL,
                             text);
}

typedef struct loading {
    tally_scope *scope;
    tally_unnumbered *commits; /* NULL only checks. */
    tally_metric_list declared;
} loading;

static tally_status take_declaration(loading *to, tally_cursor *in, tally_error *error) {
    tally_declaration declared;
    tally_metric_list *list = &to->declared;
    if (!tally_get_declaration(in, &declared))
        return tally_fail_state(error);
    if (!TALLY_RESERVE(list->items, list->capacity, list->count + 1))
        return tally_fail_memory(error);
    tally_metric **metric = to->commits ? &list->items[list->count] : NULL;
    list->count++;
    return tally_restore_metric(to->scope, &declared, metric, error);
}

static tally_status take_piece(loading *to, tally_cursor *in, tally_error *error) {
    unsigned kind = tally_get_u8(in);
    if (kind == DECLARATION)
        return take_declaration(to, in, error);
    if (kind < DECLARATION) {
        tally_cursor bytes = tally_get_sized(in);
        if (to->commits)
            tally_put_bytes(kind == LOCAL_BYTES ? &to->commits->lanes.local
                                                : &to->commits->lanes.shared,
                            bytes.at, tally_cursor_left(&bytes));
        return TALLY_OK;
    }
    uint64_t place = tally_get_varint(in);
    if (kind > MENTION + TALLY_MET_INFINITY || place >= to->declared.count)
        return tally_fail_state(error);
    if (to->commits) {
        tally_metric *metric = to->declared.items[place];
        tally_mention_metric(to->commits, metric, (tally_met)(kind - MENTION),
                             kind == MENTION && !metric->options.sync_dist);
    }
    return TALLY_OK;
}

static tally_status take_pieces(loading to, tally_cursor in, tally_error *error) {
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && tally_cursor_left(&in))
        status = take_piece(&to, &in, error);
    free(to.declared.items);
    return status == TALLY_OK && in.failed ? tally_fail_state(error) : status;
}

tally_status tally_read_under_way(tally_run *run, const tally_saved_state *state,
                                  tally_under_way *commits, tally_error *error) {
    tally_cursor in = state->under_way;
    if (!tally_cursor_left(&in))
        return TALLY_OK;
    uint64_t rank = tally_get_varint(&in), count = tally_get_varint(&in);
    tally_state_head head = tally_get_state_head(&in);
    if (in.failed || rank >= (uint64_t)state->rank_count || count > tally_cursor_left(&in))
        return tally_fail_state(error);
    *commits = (tally_under_way){(int)rank, (int64_t)count, head, in};
    return take_pieces((loading){.scope = &run->scope}, in, error);
}

tally_status tally_take_under_way(tally_run *run, const tally_under_way *commits,
                                  tally_error *error) {
    TALLY_SCOPED(tally_batch_free) tally_batch batch = {.commit_count = commits->commit_count};
    tally_status status = take_pieces((loading){.scope = &run->scope, .commits = &batch.commits},
                                      commits->pieces, error);
    if (status != TALLY_OK) /* Half of the state is in, so the run cannot go on. */
        return status == TALLY_INVALID ? TALLY_FORMAT : status;
    tally_outbox_take_commits(&run->scope.outbox, &batch);
    return TALLY_OK;
}
