#include "runlog/digest.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/limits.h"
#include "base/utf8.h"
#include "runlog/settings.h"

/* How a series' last point is stored. */
enum { LAST_NONE = 0, LAST_FLOAT = 1, LAST_INT = 2, LAST_MASK = 3, LAST_TOTAL = 4 };

void tally_digest_free(tally_digest *digest) {
    free(digest->cuts.items);
    tally_names_free(&digest->loads.states);
    free(digest->loads.places);
    tally_config_free(&digest->config);
    tally_series_table_free(&digest->series);
    *digest = (tally_digest){0};
}

void tally_digest_forget_rows(tally_digest *digest) {
    digest->live = (tally_live_rows){0};
    for (size_t i = 0; i < digest->series.count; i++)
        digest->series.items[i].has_last = false;
}

void tally_put_log_counters(tally_buffer *buffer, const tally_counters *counters) {
    tally_put_signed(buffer, counters->step);
    tally_put_signed(buffer, counters->epoch);
    tally_put_signed(buffer, counters->last_step);
}

tally_counters tally_get_log_counters(tally_cursor *cursor) {
    tally_counters counters;
    counters.step = tally_get_signed(cursor);
    counters.epoch = tally_get_signed(cursor);
    counters.last_step = tally_get_signed(cursor);
    return counters;
}

int64_t tally_get_place(tally_cursor *cursor, int64_t otherwise) {
    uint64_t place = tally_cursor_left(cursor) ? tally_get_varint(cursor) : TALLY_SEQUENCE_END;
    return place < TALLY_SEQUENCE_END ? (int64_t)place : otherwise;
}

bool tally_loads_add(tally_loads *loads, const char *state, size_t length, int64_t place) {
    size_t count = loads->states.count;
    if (!TALLY_RESERVE(loads->places, loads->capacity, count + 1))
        return false;
    loads->places[count] = place;
    return tally_names_add(&loads->states, state, length) != TALLY_NO_NAME;
}

void tally_put_load(tally_buffer *buffer, const tally_loads *loads, size_t number) {
    tally_put_sized(buffer, loads->states.texts[number], strlen(loads->states.texts[number]));
    tally_put_varint(buffer, (uint64_t)loads->places[number]);
}

tally_status tally_get_load(tally_cursor *cursor, tally_loads *loads) {
    tally_cursor state = tally_get_sized(cursor);
    uint64_t place = tally_get_varint(cursor);
    const char *text = (const char *)state.at;
    size_t length = tally_cursor_left(&state);
    if (cursor->failed || place >= TALLY_SEQUENCE_END || !length ||
        !tally_utf8_is_valid(text, length))
        return TALLY_FORMAT;
    return tally_loads_add(loads, text, length, (int64_t)place) ? TALLY_OK : TALLY_NO_MEMORY;
}

void tally_put_opening(tally_buffer *buffer, const tally_digest *digest) {
    tally_put_u32(buffer, digest->identity.version);
    tally_put_identity(buffer, &digest->identity);
    tally_put_varint(buffer, (uint64_t)digest->sequence);
    tally_put_f64(buffer, digest->last_time);
}

tally_status tally_get_opening(tally_cursor *cursor, tally_digest *digest) {
    uint32_t version = tally_get_u32(cursor);
    if (version > digest->identity.version)
        digest->identity.version = version;
    tally_identity identity = digest->identity;
    if (version != TALLY_LOG_VERSION || !tally_get_identity(cursor, &identity))
        return TALLY_FORMAT;
    uint64_t sequence = tally_get_varint(cursor);
    double time = tally_get_f64(cursor);
    if (cursor->failed || sequence >= TALLY_SEQUENCE_END)
        return TALLY_FORMAT;
    if (!digest->identity.run_id[0])
        digest->identity = identity;
    tally_digest_note_sequence(digest, (int64_t)sequence);
    digest->last_time = time;
    digest->ended = false;
    return TALLY_OK;
}

static void put_last(tally_buffer *buffer, const tally_log_series *series) {
    uint8_t total = series->flags & TALLY_POINT_TOTAL ? LAST_TOTAL : 0;
    if (!series->has_last) {
        tally_put_u8(buffer, LAST_NONE);
    } else if (series->last.kind == TALLY_INT) {
        tally_put_u8(buffer, LAST_INT | total);
        tally_put_signed(buffer, series->last.as_int);
    } else {
        tally_put_u8(buffer, LAST_FLOAT | total);
        tally_put_f64(buffer, series->last.as_float);
    }
}

static void put_series(tally_buffer *buffer, const tally_series_table *table, bool with_names) {
    tally_put_varint(buffer, table->count);
    for (size_t i = 0; i < table->count; i++) {
        if (with_names)
            tally_put_name(buffer, &table->items[i]);
        put_last(buffer, &table->items[i]);
    }
}

static void put_live_rows(tally_buffer *buffer, const tally_live_rows *live) {
    tally_put_varint(buffer, (uint64_t)live->count);
    tally_put_signed(buffer, live->last_step);
    tally_put_signed(buffer, live->last_epoch);
    tally_put_signed(buffer, live->top_step);
}

void tally_put_standing(tally_buffer *buffer, const tally_digest *digest) {
    put_live_rows(buffer, &digest->live);
    put_series(buffer, &digest->series, false);
}

void tally_put_digest(tally_buffer *buffer, const tally_digest *digest) {
    tally_put_opening(buffer, digest);
    tally_put_log_counters(buffer, &digest->counters);
    tally_put_u8(buffer, digest->stale);
    put_live_rows(buffer, &digest->live);
    tally_put_varint(buffer, digest->cuts.count);
    for (size_t i = 0; i < digest->cuts.count; i++)
        tally_put_cut(buffer, &digest->cuts.items[i]);
    tally_put_settings(buffer, digest->config.settings, digest->config.count);
    put_series(buffer, &digest->series, true);
    if (digest->loads.states.count)
        tally_put_varint(buffer, digest->loads.states.count);
    for (size_t i = 0; i < digest->loads.states.count; i++)
        tally_put_load(buffer, &digest->loads, i);
}

static tally_status get_live_rows(tally_cursor *cursor, tally_digest *digest) {
    uint64_t rows = tally_get_varint(cursor);
    tally_live_rows live = {.count = (int64_t)rows};
    live.last_step = tally_get_signed(cursor);
    live.last_epoch = tally_get_signed(cursor);
    live.top_step = tally_get_signed(cursor);
    if (cursor->failed || rows >= TALLY_SEQUENCE_END)
        return TALLY_FORMAT;
    digest->live = live;
    return TALLY_OK;
}

static tally_status get_cuts(tally_cursor *cursor, tally_digest *digest) {
    tally_cuts cuts = {0};
    tally_status status = TALLY_OK;
    for (uint64_t left = tally_get_varint(cursor); left && status == TALLY_OK; left--) {
        tally_cut cut = tally_get_cut(cursor);
        if (cursor->failed)
            status = TALLY_FORMAT;
        else if (!tally_cuts_add(&cuts, &cut))
            status = TALLY_NO_MEMORY;
    }
    if (status != TALLY_OK || cursor->failed) {
        free(cuts.items);
        return status;
    }
    free(digest->cuts.items);
    digest->cuts = cuts;
    tally_digest_note_sequence(digest, tally_cuts_last(&cuts));
    return TALLY_OK;
}

static tally_status get_series(tally_cursor *cursor, tally_series_table *table, bool with_names) {
    uint64_t count = tally_get_varint(cursor);
    if (count > TALLY_MAX_SERIES || count > tally_cursor_left(cursor))
        return TALLY_FORMAT;
    if (!tally_series_extend(table, count))
        return TALLY_NO_MEMORY;
    for (uint32_t number = 0; number < count; number++) {
        if (with_names)
            TALLY_TRY(tally_get_name(cursor, table, number));
        tally_log_series *series = &table->items[number];
        uint8_t form = tally_get_u8(cursor);
        series->has_last = (form & LAST_MASK) != LAST_NONE;
        series->flags = form & LAST_TOTAL ? TALLY_POINT_TOTAL : 0;
        if (series->has_last)
            series->last = (form & LAST_MASK) == LAST_INT ? tally_int(tally_get_signed(cursor))
                                                          : tally_float(tally_get_f64(cursor));
    }
    return cursor->failed ? TALLY_FORMAT : TALLY_OK;
}

tally_status tally_get_standing(tally_cursor *cursor, tally_digest *digest) {
    tally_digest_forget_rows(digest);
    TALLY_TRY(get_live_rows(cursor, digest));
    return get_series(cursor, &digest->series, false);
}

tally_status tally_get_digest(tally_cursor *cursor, tally_digest *digest) {
    TALLY_TRY(tally_get_opening(cursor, digest));
    tally_counters counters = tally_get_log_counters(cursor);
    uint8_t stale = tally_get_u8(cursor);
    TALLY_TRY(get_live_rows(cursor, digest));
    digest->counters = counters;
    digest->stale = stale != 0;
    TALLY_TRY(get_cuts(cursor, digest));
    tally_config config = {0};
    TALLY_TRY(tally_get_settings(cursor, &config));
    tally_config_free(&digest->config);
    digest->config = config;
    TALLY_TRY(get_series(cursor, &digest->series, true));
    uint64_t load_count = tally_cursor_left(cursor) ? tally_get_varint(cursor) : 0;
    for (; load_count; load_count--)
        TALLY_TRY(tally_get_load(cursor, &digest->loads));
    return TALLY_OK;
}
