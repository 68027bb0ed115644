#include "runlog/replay.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/utf8.h"
#include "runlog/rows.h"
#include "runlog/settings.h"

void tally_replay_free(tally_replay *replay) {
    tally_digest_free(&replay->digest);
    free(replay->points.items);
    tally_buffer_free(&replay->text);
    tally_buffer_free(&replay->changes);
}

/* ---- One record. `is_new` says that the digest has yet to take it in. ---- */

static void note_points(tally_replay *replay) {
    for (size_t i = 0; i < replay->points.count; i++) {
        const tally_point *point = &replay->points.items[i];
        tally_digest_note_point(&replay->digest, point->series, point);
    }
}

bool tally_replay_row_head(tally_replay *replay, tally_record *record, tally_row *row) {
    if (record->type == TALLY_RECORD_ASIDE)
        replay->after_aside = tally_get_varint(&record->payload) + 1;
    if (record->type != TALLY_RECORD_ROW || !tally_get_row_head(&record->payload, row))
        return false;
    row->is_aside = replay->after_aside == (uint64_t)row->sequence + 1;
    return true;
}

static tally_status replay_row(tally_replay *replay, tally_record *record, bool is_new,
                               tally_entry *entry) {
    if (!tally_replay_row_head(replay, record, &entry->row))
        return TALLY_FORMAT;
    TALLY_TRY(tally_get_points(&record->payload, record->offset, &replay->digest.series,
                               &replay->points));
    entry->kind = TALLY_ENTRY_ROW;
    entry->wall_time = entry->row.wall_time;
    entry->row.count = replay->points.count;
    entry->row.points = replay->points.items;
    if (is_new) {
        tally_digest_note_row(&replay->digest, &entry->row);
        note_points(replay);
    }
    return TALLY_OK;
}

/* Copies the text, with a NUL. */
static bool get_text(tally_cursor *cursor, tally_buffer *copy) {
    tally_cursor text = tally_get_sized(cursor);
    tally_put_bytes(copy, text.at, tally_cursor_left(&text));
    tally_put_u8(copy, 0);
    return !text.failed && tally_utf8_is_valid((const char *)text.at, tally_cursor_left(&text));
}

/* The first release gave a "nonfinite" event its name and rank only in the message, which always
 * read: "NAME" was NaN at step N on rank R, with "infinite" for an infinity. Adds the name to
 * `texts`, and gives the rank. */
static int64_t migrate_nonfinite(tally_buffer *texts, size_t message_start) {
    static const char before_rank[] = " on rank ";
    if (!tally_buffer_reserve(texts, texts->length) || texts->failed)
        return TALLY_NO_RANK;
    const char *message = (const char *)texts->data + message_start, *quote = strrchr(message, '"');
    const char *rank = quote ? strstr(quote, before_rank) : NULL;
    if (!rank || *message != '"' || quote == message)
        return TALLY_NO_RANK;
    tally_put_bytes(texts, message + 1, (size_t)(quote - message - 1));
    return strtol(rank + strlen(before_rank), NULL, 10);
}

static tally_status replay_event(tally_replay *replay, tally_cursor *payload, bool is_new,
                                 tally_entry *entry) {
    int64_t step = tally_get_signed(payload), rank = TALLY_NO_RANK;
    entry->wall_time = tally_get_f64(payload);
    tally_buffer *texts = &replay->text;
    tally_buffer_clear(texts);
    bool sound = get_text(payload, texts);
    size_t message_start = texts->length;
    sound = sound && get_text(payload, texts);
    size_t name_start = texts->length;
    if (tally_cursor_left(payload)) {
        sound = sound && get_text(payload, texts);
        rank = tally_get_signed(payload);
    } else if (sound && !texts->failed && strcmp((const char *)texts->data, "nonfinite") == 0) {
        rank = migrate_nonfinite(texts, message_start);
    }
    if (!sound || payload->failed || rank < TALLY_NO_RANK || rank > INT_MAX)
        return TALLY_FORMAT;
    const char *kind = tally_buffer_text(texts);
    if (!kind)
        return TALLY_NO_MEMORY;
    entry->kind = TALLY_ENTRY_EVENT;
    entry->event = (tally_event){.size = sizeof entry->event,
                                 .kind = kind,
                                 .step = step,
                                 .wall_time = entry->wall_time,
                                 .message = kind + message_start,
                                 .name = kind[name_start] ? kind + name_start : NULL,
                                 .rank = (int)rank};
    if (is_new)
        replay->digest.last_time = entry->wall_time;
    if (is_new && strcmp(kind, "config") == 0)
        tally_buffer_clear(&replay->changes);
    return TALLY_OK;
}

tally_status tally_replay_keep_change(tally_replay *replay, tally_cursor payload) {
    tally_buffer *changes = &replay->changes;
    size_t length = changes->length;
    tally_put_sized(changes, payload.at, tally_cursor_left(&payload));
    if (!changes->failed)
        return TALLY_OK;
    changes->length = length;
    changes->failed = false;
    return TALLY_NO_MEMORY;
}

static tally_status replay_config(tally_digest *digest, tally_cursor *payload, bool is_new,
                                  tally_entry *entry) {
    entry->kind = TALLY_ENTRY_CONFIG;
    entry->wall_time = tally_get_f64(payload);
    return is_new ? tally_get_settings(payload, &digest->config) : TALLY_OK;
}

static tally_status replay_counters(tally_digest *digest, tally_cursor *payload) {
    tally_counters counters = tally_get_log_counters(payload);
    if (payload->failed)
        return TALLY_FORMAT;
    digest->counters = counters;
    tally_digest_note_sequence(digest, tally_get_place(payload, 0) - 1);
    return TALLY_OK;
}

static tally_status replay_standing(tally_digest *digest, tally_cursor *payload) {
    tally_status status = tally_get_standing(payload, digest);
    digest->stale = status != TALLY_OK;
    return status;
}

static tally_status replay_opening(tally_digest *digest, tally_cursor *payload, bool is_new,
                                   tally_entry *entry) {
    tally_digest scratch = {0};
    tally_digest *target = is_new ? digest : &scratch;
    TALLY_TRY(tally_get_opening(payload, target));
    entry->kind = TALLY_ENTRY_OPENING;
    entry->wall_time = target->last_time;
    return TALLY_OK;
}

static tally_status replay_end(tally_digest *digest, tally_cursor *payload, bool is_new,
                               tally_entry *entry) {
    uint8_t outcome = tally_get_u8(payload);
    entry->wall_time = tally_get_f64(payload);
    tally_counters counters = tally_get_log_counters(payload);
    if (payload->failed || outcome > TALLY_EXITED)
        return TALLY_FORMAT;
    entry->kind = TALLY_ENTRY_END;
    entry->outcome = (tally_outcome)outcome;
    if (is_new) {
        digest->counters = counters;
        digest->last_time = entry->wall_time;
        digest->ended = true;
        digest->outcome = entry->outcome;
    }
    return TALLY_OK;
}

static void enter_cut(const tally_cut *cut, tally_entry *entry) {
    entry->kind = TALLY_ENTRY_CUT;
    entry->wall_time = cut->wall_time;
    entry->cut = *cut;
}

static tally_status replay_cut(tally_digest *digest, tally_cursor *payload, bool is_new,
                               tally_entry *entry) {
    tally_cut cut = tally_get_cut(payload);
    if (payload->failed)
        return TALLY_FORMAT;
    if (is_new) {
        if (!tally_cuts_add(&digest->cuts, &cut))
            return TALLY_NO_MEMORY;
        tally_digest_note_sequence(digest, cut.sequence);
        digest->stale = true;
    }
    enter_cut(&cut, entry);
    return TALLY_OK;
}

/* A digest is news to a follower only where damage took both records of a cut. */
static tally_status replay_digest(tally_digest *digest, tally_cursor *payload, tally_entry *entry) {
    size_t known = digest->cuts.count;
    TALLY_TRY(tally_get_digest(payload, digest));
    if (digest->cuts.count > known)
        enter_cut(&digest->cuts.items[digest->cuts.count - 1], entry);
    return TALLY_OK;
}

static tally_status replay_by_type(tally_replay *replay, tally_record *record, bool is_new,
                                   tally_entry *entry) {
    tally_digest *digest = &replay->digest;
    tally_cursor *payload = &record->payload;
    switch (record->type) {
    case TALLY_RECORD_ROW:
        return replay_row(replay, record, is_new, entry);
    case TALLY_RECORD_ASIDE:
        tally_replay_row_head(replay, record, &entry->row);
        return TALLY_OK;
    case TALLY_RECORD_NAMES:
        return tally_get_names(payload, record->offset, &digest->series);
    case TALLY_RECORD_EVENT:
        return replay_event(replay, payload, is_new, entry);
    case TALLY_RECORD_CONFIG:
        return replay_config(digest, payload, is_new, entry);
    case TALLY_RECORD_COUNTERS:
        return is_new ? replay_counters(digest, payload) : TALLY_OK;
    case TALLY_RECORD_OPENING:
        return replay_opening(digest, payload, is_new, entry);
    case TALLY_RECORD_END:
        return replay_end(digest, payload, is_new, entry);
    case TALLY_RECORD_CUT:
        return replay_cut(digest, payload, is_new, entry);
    case TALLY_RECORD_DIGEST:
        if (is_new) /* The changes that still wait are restated after it. */
            tally_buffer_clear(&replay->changes);
        return is_new ? replay_digest(digest, payload, entry) : TALLY_OK;
    case TALLY_RECORD_STANDING:
        return is_new ? replay_standing(digest, payload) : TALLY_OK;
    case TALLY_RECORD_LOAD:
        return is_new ? tally_get_load(payload, &digest->loads) : TALLY_OK;
    case TALLY_RECORD_CHANGE:
        return is_new ? tally_replay_keep_change(replay, *payload) : TALLY_OK;
    case TALLY_RECORD_DAMAGE:
        return TALLY_FORMAT;
    default:
        return TALLY_OK;
    }
}

tally_status tally_replay_record(tally_replay *replay, tally_record *record, tally_entry *entry,
                                 tally_error *error) {
    entry->kind = TALLY_ENTRY_NONE;
    entry->offset = record->offset;
    entry->wall_time = 0;
    entry->superseded = false;
    tally_status status = replay_by_type(replay, record, record->offset >= replay->end, entry);
    if (status == TALLY_NO_MEMORY)
        return tally_fail_memory(error);
    if (status != TALLY_OK) {
        entry->kind = TALLY_ENTRY_DAMAGE;
        entry->wall_time = 0;
        entry->damaged_bytes = record->size;
    }
    if (record->offset + record->size > replay->end)
        replay->end = record->offset + record->size;
    return TALLY_OK;
}

/* ---- Loading ---- */

static tally_status refuse_newer(const tally_replay *replay, const char *path, tally_error *error) {
    if (replay->digest.identity.version <= TALLY_LOG_VERSION)
        return TALLY_OK;
    return tally_fail(error, TALLY_FORMAT,
                      "\"%s\" is a run log of format version %u, and steptally " TALLY_VERSION
                      " knows only version %d; upgrade steptally",
                      path, replay->digest.identity.version, TALLY_LOG_VERSION);
}

static tally_status load_tail(tally_replay *replay, tally_scanner *scanner, tally_error *error) {
    TALLY_TRY(tally_scanner_seek_digest(scanner, error));
    replay->end = replay->digest_offset = scanner->position;
    tally_record record;
    do {
        tally_entry entry;
        TALLY_TRY(tally_scanner_next(scanner, &record, error));
        TALLY_TRY(tally_replay_record(replay, &record, &entry, error));
    } while (record.type != TALLY_RECORD_NONE);
    return TALLY_OK;
}

tally_status tally_replay_load(tally_replay *replay, tally_scanner *scanner, tally_error *error) {
    const char *path = scanner->path;
    struct stat info;
    if (fstat(scanner->fd, &info) != 0)
        return tally_fail_errno(error, errno, "cannot read \"%s\"", path);
    if (!S_ISREG(info.st_mode))
        return tally_fail(error, TALLY_FORMAT, "\"%s\" is not a run log, nor a plain file", path);
    scanner->end = replay->file_size = (uint64_t)info.st_size;

    uint8_t header[TALLY_HEADER_BYTES];
    size_t wanted = scanner->end < sizeof header ? scanner->end : sizeof header;
    int64_t count = tally_read_at(scanner->fd, header, wanted, 0);
    if (count < 0)
        return tally_fail_errno(error, errno, "cannot read \"%s\"", path);
    bool sound = tally_get_header(header, (size_t)count, &replay->digest.identity);
    TALLY_TRY(refuse_newer(replay, path, error));
    if (tally_is_torn_header(header, (size_t)count))
        return TALLY_OK;
    replay->header_damaged = !sound;
    TALLY_TRY(load_tail(replay, scanner, error));
    TALLY_TRY(refuse_newer(replay, path, error));
    if (!replay->digest.identity.version)
        return tally_fail(error, TALLY_FORMAT, "\"%s\" is not a steptally run log", path);
    return TALLY_OK;
}

/* ---- Recounting ---- */

tally_status tally_replay_count_row(tally_replay *replay, tally_record *record,
                                    const tally_row *row, tally_error *error) {
    tally_status status =
        tally_get_points(&record->payload, record->offset, &replay->digest.series, &replay->points);
    if (status == TALLY_OK) {
        tally_digest_count_row(&replay->digest, row);
        note_points(replay);
    }
    return status == TALLY_NO_MEMORY ? tally_fail_memory(error) : TALLY_OK;
}

tally_status tally_replay_recount(tally_replay *replay, int fd, const char *path,
                                  tally_error *error) {
    tally_digest *digest = &replay->digest;
    TALLY_SCOPED(tally_liveness_free) tally_liveness liveness = {0};
    if (!tally_liveness_build(&liveness, digest->cuts.items, digest->cuts.count))
        return tally_fail_memory(error);
    tally_digest_forget_rows(digest);

    TALLY_SCOPED(tally_scanner_free)
    tally_scanner scanner = tally_scanner_over(fd, path, replay->end);
    tally_record record;
    do {
        tally_row row;
        TALLY_TRY(tally_scanner_next(&scanner, &record, error));
        if (tally_replay_row_head(replay, &record, &row) && tally_is_live(&liveness, &row))
            TALLY_TRY(tally_replay_count_row(replay, &record, &row, error));
    } while (record.type != TALLY_RECORD_NONE);
    digest->stale = false;
    return TALLY_OK;
}
