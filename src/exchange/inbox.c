#include "exchange/inbox.h"

#include <stdlib.h>

#include "base/array.h"

typedef struct tally_sender {
    tally_frame *frame;
    tally_origin origin;
    size_t first_declared;
    uint64_t place;
    bool tail_counts;
    tally_cursor parts[TALLY_PART_COUNT];
    tally_cursor rates; /* The body's, unread. */
} sender;

void tally_inbox_free(tally_inbox *inbox) {
    free(inbox->senders);
    free(inbox->declared);
}

/* Rates use the writer's clock. A writer that only waits for this exchange has no window open, and
 * the lowest rank that has stands in. */
static tally_status open_frames(tally_inbox *inbox, tally_frame *frames, int count,
                                tally_call lowest, int writers, tally_error *error) {
    if (!TALLY_RESERVE(inbox->senders, inbox->sender_capacity, (size_t)count + 1))
        return tally_fail_memory(error);
    inbox->frame_count = count;
    inbox->clock = -1;
    for (int i = 0; i < count; i++) {
        sender *from = &inbox->senders[i];
        from->frame = &frames[i];
        from->origin.first_rank = i;
        from->place = tally_get_varint(&frames[i].body);
        if (frames[i].call == lowest && (inbox->clock < 0 || from->place < inbox->place ||
                                         (from->place == inbox->place && i == writers))) {
            inbox->clock = i;
            inbox->place = from->place;
        }
    }
    return TALLY_OK;
}

tally_status tally_inbox_open(tally_inbox *inbox, tally_gather *gather, int writer_rank,
                              tally_error *error) {
    int count = gather->frame_count;
    TALLY_TRY(open_frames(inbox, gather->frames, count, gather->lowest, writer_rank, error));
    inbox->sender_count = (size_t)count + 1;
    /* A merged frame no longer tells what this rank has declared, so its own is read too. */
    sender *own = &inbox->senders[count];
    if (gather->is_merged)
        *own = (sender){.frame = &gather->mine,
                        .origin.first_rank = gather->transport.rank,
                        .place = tally_get_varint(&gather->mine.body)};
    /* A rank's open windows count only when the others have come to its place. */
    for (sender *from = inbox->senders; from < own + gather->is_merged; from++)
        from->tail_counts =
            tally_call_closes_windows(gather->lowest) && from->place == inbox->place;
    return TALLY_OK;
}

tally_status tally_inbox_open_pair(tally_inbox *inbox, tally_pair *pair, int writers,
                                   tally_error *error) {
    tally_frame *frames = pair->frames;
    tally_call lowest = frames[0].call < frames[1].call ? frames[0].call : frames[1].call;
    TALLY_TRY(open_frames(inbox, frames, 2, lowest, writers, error));
    inbox->sender_count = 2;
    inbox->is_one_place = inbox->senders[0].place == inbox->senders[1].place;
    for (int i = 0; i < 2; i++) {
        inbox->senders[i].origin.first_rank = pair->spans[i].first;
        inbox->senders[i].tail_counts = tally_cursor_left(&frames[i].tail);
    }
    return TALLY_OK;
}

static tally_status enter_declarations(tally_inbox *inbox, sender *from, tally_cursor in,
                                       tally_catalog *catalog, tally_error *error) {
    from->first_declared = inbox->declared_count;
    for (; tally_cursor_left(&in); from->origin.declared_count++) {
        tally_declaration declaration;
        if (!tally_get_declaration(&in, &declaration))
            return tally_fail_frame(error, from->origin.first_rank);
        if (!TALLY_RESERVE(inbox->declared, inbox->declared_capacity, inbox->declared_count + 1))
            return tally_fail_memory(error);
        TALLY_TRY(tally_catalog_enter(catalog, &declaration, from->origin.first_rank,
                                      &inbox->declared[inbox->declared_count++], error));
    }
    return TALLY_OK;
}

static bool find_body_parts(sender *from, tally_cursor *body) {
    for (tally_part part = TALLY_PART_COMMITS; part < TALLY_PART_COUNT; part++)
        from->parts[part] =
            part <= TALLY_PART_RATES ? tally_get_sized(body) : tally_cursor_over(NULL, 0);
    return !body->failed;
}

static bool find_tail_parts(sender *from, tally_cursor *tail) {
    for (tally_part part = TALLY_PART_RATES; from->tail_counts && part < TALLY_PART_COUNT; part++)
        from->parts[part] = tally_get_sized(tail);
    return !tail->failed;
}

static double to_seconds(uint64_t nanoseconds) {
    return (double)(nanoseconds ? nanoseconds : 1) * 1e-9;
}

static inline tally_status read_body(tally_inbox *inbox, sender *from, tally_catalog *catalog,
                                     tally_error *error) {
    tally_scope_head head = tally_get_scope_head(&from->frame->body);
    if (head.agreed_count > catalog->names.count || !find_body_parts(from, &from->frame->body))
        return tally_fail_frame(error, from->origin.first_rank);
    from->rates = from->parts[TALLY_PART_RATES];
    from->origin = (tally_origin){.first_rank = from->origin.first_rank,
                                  .agreed_count = (uint32_t)head.agreed_count};
    if (from == &inbox->senders[inbox->clock]) {
        inbox->nanoseconds = head.open;
        inbox->seconds = (tally_seconds){to_seconds(head.open.step), to_seconds(head.open.epoch)};
    }
    return enter_declarations(inbox, from, head.declarations, catalog, error);
}

tally_status tally_inbox_read_scope(tally_inbox *inbox, tally_catalog *catalog,
                                    tally_error *error) {
    inbox->declared_count = 0;
    inbox->open_step = 0;
    for (int i = 0; i < inbox->frame_count; i++)
        TALLY_TRY(read_body(inbox, &inbox->senders[i], catalog, error));
    return TALLY_OK;
}

tally_status tally_inbox_read_tails(tally_inbox *inbox, tally_error *error) {
    for (int i = 0; i < inbox->frame_count; i++) {
        sender *from = &inbox->senders[i];
        from->parts[TALLY_PART_RATES] = from->rates;
        inbox->open_step |= from->tail_counts ? tally_get_u8(&from->frame->tail) : 0;
        if (!find_tail_parts(from, &from->frame->tail))
            return tally_fail_frame(error, from->origin.first_rank);
    }
    return TALLY_OK;
}

tally_status tally_inbox_next_scope(tally_inbox *inbox, tally_gather *gather, tally_frame *local,
                                    tally_catalog *catalog, const tally_metric_list *declared,
                                    tally_error *error) {
    TALLY_TRY(tally_inbox_read_scope(inbox, catalog, error));
    if (tally_call_closes_windows(gather->lowest))
        TALLY_TRY(tally_inbox_read_tails(inbox, error));

    sender *own = &inbox->senders[inbox->frame_count];
    if (gather->is_merged)
        TALLY_TRY(read_body(inbox, own, catalog, error));
    else
        *own = inbox->senders[gather->transport.rank];
    own->origin.is_local = true;
    if (own->origin.declared_count != declared->count || !find_body_parts(own, &local->body) ||
        !find_tail_parts(own, &local->tail))
        return tally_fail_frame(error, gather->transport.rank);
    for (size_t i = 0; i < declared->count; i++)
        tally_catalog_link(catalog, inbox->declared[own->first_declared + i], declared->items[i]);
    return TALLY_OK;
}

bool tally_inbox_has(const tally_inbox *inbox, tally_part part) {
    for (size_t i = 0; i < inbox->sender_count; i++)
        if (tally_cursor_left(&inbox->senders[i].parts[part]))
            return true;
    return false;
}

tally_status tally_inbox_combine(tally_inbox *inbox, tally_part part, tally_catalog *catalog,
                                 tally_section *section, tally_error *error) {
    for (size_t i = 0; i < inbox->sender_count; i++) {
        sender *from = &inbox->senders[i];
        if (!tally_cursor_left(&from->parts[part]))
            continue;
        if (from->origin.declared_count)
            from->origin.declared = inbox->declared + from->first_declared;
        tally_status status =
            tally_section_combine(section, catalog, &from->origin, &from->parts[part]);
        if (status == TALLY_NO_MEMORY)
            return tally_fail_memory(error);
        if (status != TALLY_OK)
            return tally_fail_frame(error, from->origin.first_rank);
    }
    return TALLY_OK;
}
