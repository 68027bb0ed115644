#include "sinks/saving.h"

/* It copies what it keeps. */
static tally_status store(tally_delivery *delivery, tally_position main, tally_cursor parts,
                          const char *note, tally_error *error) {
    /* The folder may have a new writer by now. */
    TALLY_TRY(tally_delivery_check_wanted(delivery, error));
    tally_saved_position next = {.main = main, .note = note ? strdup(note) : NULL};
    tally_put_bytes(&next.parts, parts.at, tally_cursor_left(&parts));
    tally_status status = TALLY_OK;
    if ((note && !next.note) || parts.failed || next.parts.failed)
        status = tally_fail_memory(error);
    else if (delivery->sink.durable) /* A file can be made again, so it waits for no disk. */
        status =
            tally_position_save(tally_delivery_key(delivery), &next, !delivery->sink.local, error);
    tally_saved_position_free(status == TALLY_OK ? &delivery->saved : &next);
    if (status == TALLY_OK) {
        delivery->saved = next;
        delivery->disowned = false;
    }
    return status;
}

tally_status tally_delivery_store(tally_delivery *delivery, const char *note, tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer parts = {0};
    tally_put_part_positions(&parts, &delivery->parts);
    return store(delivery, delivery->main.given, tally_cursor_of(&parts), note, error);
}

static tally_status store_first(tally_delivery *delivery, const char *note, tally_error *error) {
    return store(delivery, TALLY_FIRST_POSITION, (tally_cursor){0}, note, error);
}

tally_status tally_delivery_keep_note(tally_delivery *delivery, const char *note,
                                      tally_error *error) {
    const tally_saved_position *saved = &delivery->saved;
    return delivery->disowned
               ? store_first(delivery, note, error)
               : store(delivery, saved->main, tally_cursor_of(&saved->parts), note, error);
}

tally_status tally_delivery_wait(tally_delivery *delivery, tally_error *error) {
    delivery->is_waiting = true;
    return tally_fail(error, TALLY_BUSY, "another process is delivering to it");
}

tally_status tally_delivery_load(tally_delivery *delivery, tally_error *error) {
    if (delivery->loaded || !delivery->sink.durable)
        return TALLY_OK;
    tally_position_key key = tally_delivery_key(delivery);
    tally_status status = delivery->run.part ? TALLY_OK : tally_position_check_free(key, error);
    if (status != TALLY_OK)
        return status == TALLY_BUSY ? tally_delivery_wait(delivery, error) : status;
    bool found;
    TALLY_TRY(tally_position_load(key, &delivery->saved, &found, error));
    if (!found)
        TALLY_TRY(store_first(delivery, NULL, error));
    delivery->loaded = true;
    return TALLY_OK;
}
