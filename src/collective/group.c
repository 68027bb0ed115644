#include "collective/group.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* How much of a disagreement fits an error message. */
enum { PURPOSES_SHOWN = 4, RANKS_SHOWN = 6, PURPOSE_BYTES_SHOWN = 180 };

static void free_parts(tally_group *group) {
    tally_gather_disconnect(&group->gather);
    tally_gather_free(&group->gather);
    tally_buffer_free(&group->frames[0]);
    tally_buffer_free(&group->frames[1]);
    free(group->purposes);
    free(group->payloads);
    free(group->parcels);
}

tally_status tally_group_open(const tally_transport *transport, tally_group **group,
                              tally_error *error) {
    tally_group opened = {0};
    *group = NULL;
    tally_status status = tally_gather_init(&opened.gather, transport, error);
    if (status == TALLY_OK) {
        size_t world_size = (size_t)opened.gather.transport.world_size;
        opened.purposes = calloc(world_size, sizeof *opened.purposes);
        opened.payloads = calloc(world_size, sizeof *opened.payloads);
        opened.parcels = calloc(world_size, sizeof *opened.parcels);
        if (opened.purposes && opened.payloads && opened.parcels)
            *group = malloc(sizeof **group);
        if (*group) {
            **group = opened;
            return TALLY_OK;
        }
        status = tally_fail_memory(error);
    }
    free_parts(&opened);
    return status;
}

void tally_group_free(tally_group *group) {
    if (group)
        free_parts(group);
    free(group);
}

bool tally_group_has_failed(const tally_group *group) { return group->failed; }

/* Hanging up ends the other ranks' wait, on engines that notice. */
static tally_status fail_group(tally_group *group, tally_status status) {
    group->failed = true;
    tally_gather_disconnect(&group->gather);
    return status;
}

tally_status tally_round_damaged(tally_group *group, int rank, tally_error *error) {
    return fail_group(group, tally_fail(error, TALLY_SYNC,
                                        "rank %d sent a damaged frame, or is in a call of a run "
                                        "while this rank is in a collective",
                                        rank));
}

static bool same_purpose(const tally_group *group, int rank, int other) {
    const tally_cursor *first = &group->purposes[rank], *second = &group->purposes[other];
    size_t length = tally_cursor_left(first);
    return length == tally_cursor_left(second) && memcmp(first->at, second->at, length) == 0;
}

/* Such as "ranks 0, 2 called barrier", where `first` is the lowest of them. */
static void describe_party(const tally_group *group, int first, tally_buffer *text) {
    int world_size = group->gather.transport.world_size, count = 0;
    for (int rank = first; rank < world_size; rank++)
        count += same_purpose(group, first, rank);
    tally_put_format(text, "rank%s %d", count > 1 ? "s" : "", first);
    for (int rank = first + 1, shown = 1; rank < world_size && shown < RANKS_SHOWN; rank++)
        if (same_purpose(group, first, rank)) {
            tally_put_format(text, ", %d", rank);
            shown++;
        }
    if (count > RANKS_SHOWN)
        tally_put_format(text, " and %d more", count - RANKS_SHOWN);
    size_t length = tally_cursor_left(&group->purposes[first]);
    tally_put_format(text, " called %.*s",
                     length < PURPOSE_BYTES_SHOWN ? (int)length : PURPOSE_BYTES_SHOWN,
                     (const char *)group->purposes[first].at);
}

static tally_status report_disagreement(const tally_group *group, tally_error *error) {
    tally_buffer text = {0};
    int firsts[PURPOSES_SHOWN], count = 0;
    for (int rank = 0; rank < group->gather.transport.world_size; rank++) {
        bool shown = false;
        for (int i = 0; i < count; i++)
            shown |= same_purpose(group, firsts[i], rank);
        if (shown)
            continue;
        tally_put_text(&text, count ? "; " : ": ");
        if (count == PURPOSES_SHOWN) {
            tally_put_text(&text, "and others differ too");
            break;
        }
        describe_party(group, rank, &text);
        firsts[count++] = rank;
    }
    const char *parties = tally_buffer_text(&text);
    tally_set_error(error, TALLY_SYNC, 0, "the ranks disagree%s", parties ? parties : "");
    tally_buffer_free(&text);
    return TALLY_SYNC;
}

tally_buffer *tally_round_begin(tally_group *group, const char *purpose) {
    group->turn ^= 1;
    tally_buffer *frame = &group->frames[group->turn];
    tally_buffer_clear(frame);
    tally_put_sized(frame, purpose, strlen(purpose));
    return frame;
}

tally_status tally_round_finish(tally_group *group, tally_error *error) {
    if (group->failed)
        return tally_fail(error, TALLY_SYNC, "an earlier collective failed; connect again");
    const tally_buffer *frame = &group->frames[group->turn];
    if (frame->failed)
        return fail_group(group, tally_fail_memory(error));
    tally_frame mine = {TALLY_CALL_COLLECTIVE, tally_cursor_over(frame->data, frame->length),
                        tally_cursor_over(NULL, 0)};
    tally_status status = tally_gather_frames(&group->gather, &mine, error);
    if (status != TALLY_OK)
        return fail_group(group, status);

    bool agreed = true;
    for (int rank = 0; rank < group->gather.transport.world_size; rank++) {
        const tally_frame *theirs = tally_frame_of(&group->gather, rank);
        group->payloads[rank] = theirs->body;
        group->purposes[rank] = tally_get_sized(&group->payloads[rank]);
        if (theirs->call != TALLY_CALL_COLLECTIVE || group->purposes[rank].failed)
            return tally_round_damaged(group, rank, error);
        agreed &= same_purpose(group, 0, rank);
    }
    return agreed ? TALLY_OK : report_disagreement(group, error);
}

void tally_refuse_call(tally_group *group, const char *reason) {
    char purpose[PURPOSE_BYTES_SHOWN + 1];
    int room = (int)(sizeof purpose - sizeof "with a bad argument ()");
    snprintf(purpose, sizeof purpose, "with a bad argument (%.*s)", room,
             reason ? reason : "unknown");
    tally_round_begin(group, purpose);
    tally_round_finish(group, NULL);
}

tally_status tally_round_refuse(tally_group *group, tally_error *error, const char *format, ...) {
    char reason[PURPOSE_BYTES_SHOWN];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    tally_refuse_call(group, reason);
    return tally_fail(error, TALLY_INVALID, "%s", reason);
}

tally_status tally_barrier(tally_group *group, tally_error *error) {
    tally_round_begin(group, "barrier");
    return tally_round_finish(group, error);
}
