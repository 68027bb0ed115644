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
    for (int rank = 0; rank < gather->transport.world_size; rank++) {
        tally_cursor *tail = &gather->frames[rank].tail;
        tally_status outcome = (tally_status)tally_get_u8(tail);
        if (tail->failed || outcome > TALLY_INTERRUPTED)
            return tally_fail_frame(error, rank);
        if (outcome != TALLY_OK && rank == gather->transport.rank)
            return tally_fail(error, outcome, "%.*s", length_within(tail, sizeof error->message),
                              (const char *)tail->at);
        if (outcome != TALLY_OK && outcome != TALLY_INVALID)
            status = TALLY_SYNC; /* That rank's run has failed, so this one cannot go on. */
        if (outcome != TALLY_OK && failed_rank < 0)
            failed_rank = rank;
    }
    if (failed_rank < 0)
        return TALLY_OK;
    const tally_cursor *message = &gather->frames[failed_rank].tail;
    return tally_fail(error, status, "rank %d could not %s: %.*s", failed_rank, action,
                      length_within(message, sizeof error->message), (const char *)message->at);
}

tally_status tally_check_same_text(const tally_gather *gather, const char *verb,
                                   tally_error *error) {
    const tally_cursor *first = &gather->frames[0].tail;
    for (int rank = 1; rank < gather->transport.world_size; rank++) {
        const tally_cursor *text = &gather->frames[rank].tail;
        size_t length = tally_cursor_left(text);
        if (length != tally_cursor_left(first) || memcmp(text->at, first->at, length) != 0)
            return tally_fail(error, TALLY_SYNC,
                              "rank 0 %s %.*s, and rank %d %s %.*s; give all ranks the same", verb,
                              length_within(first, 300), (const char *)first->at, rank, verb,
                              length_within(text, 300), (const char *)text->at);
    }
    return TALLY_OK;
}
