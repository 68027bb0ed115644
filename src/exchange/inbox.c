#include "exchange/inbox.h"

#include <stdlib.h>

#include "base/array.h"

typedef struct tally_sender {
    tally_origin origin;
    size_t first_declared;
    uint64_t place;
    tally_cursor parts[TALLY_PART_COUNT];
} sender;

void tally_inbox_free(tally_inbox *inbox) {
    free(inbox->senders);
    free(inbox->declared);
}

tally_status tally_inbox_open(tally_inbox *inbox, tally_gather *gather, int writer_rank,
                              tally_error *error) {
    int world_size = gather->transport.world_size;
    inbox->sender_count = (size_t)world_size + 1;
    if (!TALLY_RESERVE(inbox->senders, inbox->sender_capacity, inbox->sender_count))
        return tally_fail_memory(error);
    inbox->own_rank = gather->transport.rank;
    /* Rates use the writer's clock. A writer that only waits for this exchange has no window open,
     * and the lowest rank that has stands in. */
    inbox->clock_rank = -1;
    for (int rank = 0; rank < world_size; rank++) {
        uint64_t place = inbox->senders[rank].place = tally_get_varint(&gather->frames[rank].body);
        if (gather->frames[rank].call == gather->lowest &&
            (inbox->clock_rank < 0 || place < inbox->place ||
             (place == inbox->place && rank == writer_rank))) {
            inbox->clock_rank = rank;
            inbox->place = place;
        }
    }
    return TALLY_OK;
}

static tally_status enter_declarations(tally_inbox *inbox, sender *from, tally_cursor in,
                                       tally_catalog *catalog, tally_error *error) {
    while (tally_cursor_left(&in)) {
        tally_declaration declaration;
        size_t index = from->first_declared + from->origin.declared_count++;
        if (!tally_get_declaration(&in, &declaration))
            return tally_fail_frame(error, from->origin.first_rank);
        if (!TALLY_RESERVE(inbox->declared, inbox->declared_capacity, index + 1))
            return tally_fail_memory(error);
        TALLY_TRY(tally_catalog_enter(catalog, &declaration, from->origin.first_rank,
                                      &inbox->declared[index], error));
    }
    return TALLY_OK;
}

/* A rank's open windows count only when the others have come to its place. */
static bool find_parts(sender *from, tally_frame *frame, bool tail_counts) {
    for (tally_part part = TALLY_PART_COMMITS; part < TALLY_PART_COUNT; part++)
        from->parts[part] =
            part <= TALLY_PART_RATES ? tally_get_sized(&frame->body) : tally_cursor_over(NULL, 0);
    for (tally_part part = TALLY_PART_RATES; tail_counts && part < TALLY_PART_COUNT; part++)
        from->parts[part] = tally_get_sized(&frame->tail);
    return !frame->body.failed && !frame->tail.failed;
}

static double get_seconds(tally_cursor *in) {
    uint64_t nanoseconds = tally_get_varint(in);
    return (double)(nanoseconds ? nanoseconds : 1) * 1e-9;
}

tally_status tally_inbox_next_scope(tally_inbox *inbox, tally_gather *gather, tally_frame *local,
                                    tally_catalog *catalog, const tally_metric_list *declared,
                                    tally_error *error) {
    int world_size = gather->transport.world_size;
    bool has_tails = tally_call_closes_windows(gather->lowest);
    uint32_t agreed_count = (uint32_t)catalog->names.count;
    inbox->has_open_step = false;
    size_t declared_count = 0;
    for (int rank = 0; rank < world_size; rank++) {
        sender *from = &inbox->senders[rank];
        tally_frame *frame = &gather->frames[rank];
        from->origin = (tally_origin){.first_rank = rank, .agreed_count = agreed_count};
        from->first_declared = declared_count;
        if (tally_get_varint(&frame->body) != agreed_count)
            return tally_fail_frame(error, rank);
        TALLY_TRY(enter_declarations(inbox, from, tally_get_sized(&frame->body), catalog, error));
        declared_count += from->origin.declared_count;
        double step_seconds = get_seconds(&frame->body);
        double epoch_seconds = get_seconds(&frame->body);
        if (rank == inbox->clock_rank)
            inbox->seconds = (tally_seconds){step_seconds, epoch_seconds};
        bool tail_counts = has_tails && from->place == inbox->place;
        inbox->has_open_step |= tail_counts && tally_get_u8(&frame->tail);
        if (!find_parts(from, frame, tail_counts))
            return tally_fail_frame(error, rank);
    }

    sender *own = &inbox->senders[world_size];
    *own = inbox->senders[inbox->own_rank];
    own->origin.is_local = true;
    if (own->origin.declared_count != declared->count ||
        !find_parts(own, local, has_tails && own->place == inbox->place))
        return tally_fail_frame(error, inbox->own_rank);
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
