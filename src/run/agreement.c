#include "run/agreement.h"

bool tally_put_outcome(tally_buffer *out, tally_status status, const tally_error *error) {
    tally_buffer_clear(out);
    tally_put_u8(out, (uint8_t)status);
    if (status != TALLY_OK)
        tally_put_text(out, error->message);
    return status == TALLY_OK;
}

/* For "%.*s". */
static int length_within(const tally_cursor *text, size_t most) {
    return (int)(tally_cursor_left(text) < most ? tally_cursor_left(text) : most);
}

tally_status tally_take_outcomes(tally_gather *gather, const char *action, tally_status status,
                                 tally_error *error) {
    int failed_rank = -1;
    for (int i = 0; i < gather->frame_count; i++) {
        tally_span ranks = tally_span_of(gather, i);
        tally_cursor *tail = &gather->frames[i].tail;
        tally_status outcome = (tally_status)tally_get_u8(tail);
        if (tail->failed || outcome > TALLY_INTERRUPTED)
            return tally_fail_frame(error, ranks.first);
        if (outcome != TALLY_OK && tally_span_has(ranks, gather->transport.rank))
            return tally_fail(error, outcome, "%.*s", length_within(tail, sizeof error->message),
                              (const char *)tail->at);
        if (outcome != TALLY_OK && outcome != TALLY_INVALID)
            status = TALLY_SYNC; /* That rank's run has failed, so this one cannot go on. */
        if (outcome != TALLY_OK && failed_rank < 0)
            failed_rank = ranks.first;
    }
    if (failed_rank < 0)
        return TALLY_OK;
    const tally_cursor *message = &tally_frame_of(gather, failed_rank)->tail;
    return tally_fail(error, status, "rank %d could not %s: %.*s", failed_rank, action,
                      length_within(message, sizeof error->message), (const char *)message->at);
}

tally_status tally_check_same_text(const tally_gather *gather, const char *verb,
                                   tally_error *error) {
    const tally_cursor *first = &gather->frames[0].tail;
    for (int i = 1; i < gather->frame_count; i++) {
        int rank = tally_span_of(gather, i).first;
        const tally_cursor *text = &gather->frames[i].tail;
        size_t length = tally_cursor_left(text);
        if (length != tally_cursor_left(first) || memcmp(text->at, first->at, length) != 0)
            return tally_fail(error, TALLY_SYNC,
                              "rank 0 %s %.*s, and rank %d %s %.*s; give all ranks the same", verb,
                              length_within(first, 300), (const char *)first->at, rank, verb,
                              length_within(text, 300), (const char *)text->at);
    }
    return TALLY_OK;
}
