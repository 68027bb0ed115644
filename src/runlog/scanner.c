#include "runlog/scanner.h"

#include <errno.h>

#include "base/file.h"

enum {
    READ_AHEAD = 128 << 10, /* Stays in the second-level cache between the read and the decoding. */
    SEARCH_BACK = 16 << 10,
    LONG_CONTENTS = 8 << 10,
    SPARE_AHEAD = 512
};

typedef enum frame_state { FRAME_SOUND, FRAME_CUT_SHORT, FRAME_BAD } frame_state;

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* What the window holds from `offset` on. */
static inline tally_cursor held_from(const tally_scanner *scanner, uint64_t offset) {
    uint64_t skip = offset - scanner->window_offset;
    if (skip >= scanner->window.length)
        return tally_cursor_over(NULL, 0);
    return tally_cursor_over(scanner->window.data + skip, scanner->window.length - skip);
}

static tally_status read_window(tally_scanner *scanner, uint64_t offset, uint64_t count,
                                tally_error *error) {
    count = offset < scanner->end ? least(count, scanner->end - offset) : 0;
    tally_buffer_clear(&scanner->window);
    scanner->window_offset = offset;
    if (!tally_buffer_reserve(&scanner->window, count))
        return tally_fail_memory(error);
    int64_t got = tally_read_at(scanner->fd, scanner->window.data, count, offset);
    if (got < 0)
        return tally_fail_errno(error, errno, "cannot read \"%s\"", scanner->path);
    scanner->window.length = (size_t)got;
    return TALLY_OK;
}

/* At least `count` bytes from `offset` on, unless the file ends first. */
static inline tally_status look_at(tally_scanner *scanner, uint64_t offset, size_t count,
                                   tally_cursor *bytes, tally_error *error) {
    *bytes = held_from(scanner, offset);
    if (tally_cursor_left(bytes) < count) {
        uint64_t ahead = scanner->read_ahead ? scanner->read_ahead : READ_AHEAD;
        scanner->read_ahead = least(4 * ahead, READ_AHEAD);
        TALLY_TRY(read_window(scanner, offset, count > ahead ? count : ahead, error));
        *bytes = held_from(scanner, offset);
    }
    return TALLY_OK;
}

static inline bool head_is_sound(const uint8_t *head) {
    return head[0] == TALLY_MARKER_0 && head[1] == TALLY_MARKER_1 &&
           head[7] == tally_frame_check(head) && tally_frame_length(head) <= TALLY_MAX_PAYLOAD;
}

/* A sound frame is in the window afterwards. */
static tally_status judge_frame(tally_scanner *scanner, uint64_t offset, frame_state *state,
                                tally_error *error) {
    *state = FRAME_CUT_SHORT;
    if (offset + TALLY_FRAME_HEAD > scanner->end)
        return TALLY_OK;
    tally_cursor bytes;
    TALLY_TRY(look_at(scanner, offset, TALLY_FRAME_HEAD, &bytes, error));
    if (tally_cursor_left(&bytes) < TALLY_FRAME_HEAD)
        return TALLY_OK;
    if (!head_is_sound(bytes.at)) {
        *state = FRAME_BAD;
        return TALLY_OK;
    }
    size_t size = (size_t)tally_frame_length(bytes.at) + TALLY_FRAME_BYTES;
    if (size > scanner->end - offset)
        return TALLY_OK;
    /* Damage wastes a pass at most. A file made of long, overlapping frames would take for ever. */
    if (size > 256 && scanner->wasted / 4 > scanner->end) {
        *state = FRAME_BAD;
        return TALLY_OK;
    }
    TALLY_TRY(look_at(scanner, offset, size, &bytes, error));
    /* The head is checked again, since a new writer may have replaced a torn tail meanwhile. */
    if (tally_cursor_left(&bytes) < size ||
        tally_frame_length(bytes.at) != size - TALLY_FRAME_BYTES)
        return TALLY_OK;
    *state = tally_ends_with_checksum(bytes.at, size) ? FRAME_SOUND : FRAME_BAD;
    scanner->wasted += *state == FRAME_BAD ? size : 0;
    return TALLY_OK;
}

static bool is_all_zeros(const uint8_t *bytes, size_t count) {
    return !count || (!bytes[0] && memcmp(bytes, bytes + 1, count - 1) == 0);
}

/* Where the damage ends that starts at the position: at the next sound frame, else where a torn
 * tail starts. It is no damage if that is the position itself. Zeros up to the end count as torn:
 * a power cut can leave a file longer than its content. */
static tally_status find_damage_end(tally_scanner *scanner, frame_state first, uint64_t *damage_end,
                                    tally_error *error) {
    uint64_t start = scanner->position, at = start;
    uint64_t torn = first == FRAME_CUT_SHORT ? start : UINT64_MAX;
    bool zeros = true;
    while (at < scanner->end) {
        tally_cursor bytes;
        TALLY_TRY(look_at(scanner, at, 1, &bytes, error));
        size_t count = least(tally_cursor_left(&bytes), scanner->end - at);
        if (!count)
            break;
        zeros = zeros && is_all_zeros(bytes.at, count);
        const uint8_t *marker = memchr(bytes.at, TALLY_MARKER_0, count);
        at += marker ? (size_t)(marker - bytes.at) : count;
        if (!marker)
            continue;
        frame_state state;
        TALLY_TRY(judge_frame(scanner, at, &state, error));
        if (state == FRAME_SOUND) {
            *damage_end = at;
            return TALLY_OK;
        }
        if (state == FRAME_CUT_SHORT)
            torn = least(torn, at);
        at++;
    }
    *damage_end = zeros ? start : least(torn, at);
    return TALLY_OK;
}

static tally_status pass_damage(tally_scanner *scanner, frame_state first, tally_record *record,
                                tally_error *error) {
    uint64_t start = scanner->position, end;
    TALLY_TRY(find_damage_end(scanner, first, &end, error));
    *record = (tally_record){end > start ? TALLY_RECORD_DAMAGE : TALLY_RECORD_NONE, start,
                             end - start, tally_cursor_over(NULL, 0)};
    if (end > start)
        scanner->after_damage = true;
    else
        scanner->window.length = 0; /* A torn tail is read afresh: a new writer cuts it off. */
    scanner->position = end;
    return TALLY_OK;
}

static inline bool holds_sound_frame(const tally_scanner *scanner) {
    tally_cursor bytes = held_from(scanner, scanner->position);
    if (tally_cursor_left(&bytes) < TALLY_FRAME_BYTES || !head_is_sound(bytes.at))
        return false;
    size_t size = (size_t)tally_frame_length(bytes.at) + TALLY_FRAME_BYTES;
    return size <= tally_cursor_left(&bytes) && scanner->position + size <= scanner->end &&
           !scanner->after_damage && bytes.at[2] != TALLY_RECORD_CONTENTS &&
           tally_ends_with_checksum(bytes.at, size);
}

/* Gives the record at the position if it is contents, and a sound head where it ends vouches for
 * its length. Otherwise the record's type is TALLY_RECORD_NONE. */
static tally_status pass_contents(tally_scanner *scanner, tally_record *record,
                                  tally_error *error) {
    uint64_t start = scanner->position;
    record->type = TALLY_RECORD_NONE;
    tally_cursor bytes;
    TALLY_TRY(look_at(scanner, start, TALLY_FRAME_HEAD, &bytes, error));
    if (tally_cursor_left(&bytes) < TALLY_FRAME_HEAD || bytes.at[2] != TALLY_RECORD_CONTENTS ||
        !head_is_sound(bytes.at))
        return TALLY_OK;
    uint64_t size = (uint64_t)tally_frame_length(bytes.at) + TALLY_FRAME_BYTES;
    if (start + size + TALLY_FRAME_HEAD > scanner->end)
        return TALLY_OK;
    if (size > LONG_CONTENTS) {
        scanner->read_ahead = least(start - scanner->contents_end, READ_AHEAD) + SPARE_AHEAD;
        scanner->contents_end = start + size;
    }
    TALLY_TRY(look_at(scanner, start + size, TALLY_FRAME_HEAD, &bytes, error));
    if (tally_cursor_left(&bytes) >= TALLY_FRAME_HEAD && head_is_sound(bytes.at)) {
        *record = (tally_record){TALLY_RECORD_CONTENTS, start, size, tally_cursor_over(NULL, 0)};
        scanner->position += size;
        scanner->after_damage = false;
    }
    return TALLY_OK;
}

tally_status tally_scanner_next(tally_scanner *scanner, tally_record *record, tally_error *error) {
    for (;;) {
        if (!holds_sound_frame(scanner)) {
            TALLY_TRY(pass_contents(scanner, record, error));
            if (record->type != TALLY_RECORD_NONE)
                return TALLY_OK;
            frame_state state;
            TALLY_TRY(judge_frame(scanner, scanner->position, &state, error));
            if (state != FRAME_SOUND)
                return pass_damage(scanner, state, record, error);
        }
        *record = tally_record_at(held_from(scanner, scanner->position).at, scanner->position);
        scanner->position += record->size;
        bool counts = !(record->type & TALLY_RECORD_COPY) || scanner->after_damage;
        scanner->after_damage = false;
        record->type &= ~(unsigned)TALLY_RECORD_COPY;
        if (counts)
            return TALLY_OK;
    }
}

/* The last offset in [low, high) that starts like a digest, or `high`. */
static tally_status find_last_digest(tally_scanner *scanner, uint64_t low, uint64_t high,
                                     uint64_t *found, tally_error *error) {
    static const uint8_t start[] = {TALLY_MARKER_0, TALLY_MARKER_1, TALLY_RECORD_DIGEST};
    size_t count = high - low + sizeof start - 1;
    tally_cursor bytes = held_from(scanner, low);
    if (tally_cursor_left(&bytes) < count) {
        TALLY_TRY(read_window(scanner, low, count, error));
        bytes = held_from(scanner, low);
    }
    const uint8_t *end = bytes.at + least(count, tally_cursor_left(&bytes));
    *found = high;
    for (const uint8_t *at = bytes.at; (at = memmem(at, (size_t)(end - at), start, sizeof start));
         at++)
        *found = low + (uint64_t)(at - bytes.at);
    return TALLY_OK;
}

tally_status tally_scanner_seek_digest(tally_scanner *scanner, tally_error *error) {
    uint64_t high = scanner->end;
    while (high > TALLY_HEADER_BYTES) {
        uint64_t low = high - least(SEARCH_BACK, high - TALLY_HEADER_BYTES), found;
        TALLY_TRY(find_last_digest(scanner, low, high, &found, error));
        if (found == high) {
            high = low;
            continue;
        }
        frame_state state;
        TALLY_TRY(judge_frame(scanner, found, &state, error));
        if (state == FRAME_SOUND) {
            tally_scanner_seek(scanner, found);
            return TALLY_OK;
        }
        high = found;
    }
    tally_scanner_seek(scanner, TALLY_HEADER_BYTES);
    return TALLY_OK;
}
