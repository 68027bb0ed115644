#include "formats/events/frames.h"

#include "formats/events/records.h"

enum { CHECKSUM_BYTES = 4 };
/* A bad record may be one that was cut short, with sound ones written over its place. Looking for
 * those only within small records keeps the time linear. */
enum { SEARCHED_RECORD_BYTES = 4096 };

static bool is_checked(const uint8_t *bytes, size_t count) {
    uint32_t stored;
    memcpy(&stored, bytes + count, sizeof stored);
    return stored == tally_events_checksum(bytes, count);
}

static bool read_head(const uint8_t *head, uint64_t *length) {
    memcpy(length, head, sizeof *length);
    return *length <= UINT32_MAX && is_checked(head, sizeof *length);
}

bool tally_has_frame(const uint8_t *bytes, size_t count) {
    uint64_t length;
    for (size_t at = 0; at + FRAME_HEAD_BYTES <= count; at++)
        if (read_head(bytes + at, &length))
            return true;
    return false;
}

static void skip_damage(tally_input *input, tally_frame_faults *faults, size_t count) {
    uint64_t offset = tally_input_offset(input);
    if (!faults->damage.count || offset != faults->damage_end)
        tally_sight(&faults->damage, offset);
    faults->damaged_bytes += count;
    faults->damage_end = offset + count;
    input->at += count;
}

static tally_status stop(tally_input *input, tally_frame_faults *faults, tally_cursor *payload) {
    uint64_t offset = tally_input_offset(input);
    bool in_damage = faults->damage.count && offset == faults->damage_end;
    faults->cut_bytes = in_damage || offset > input->size ? 0 : input->size - offset;
    *payload = tally_cursor_over(NULL, 0);
    payload->failed = true;
    return TALLY_OK;
}

tally_status tally_next_frame(tally_input *input, tally_frame_faults *faults, tally_cursor *payload,
                              tally_error *error) {
    for (;;) {
        TALLY_TRY(tally_input_need(input, FRAME_HEAD_BYTES, error));
        if (tally_input_ready(input) < FRAME_HEAD_BYTES)
            return stop(input, faults, payload);
        uint64_t length, offset = tally_input_offset(input);
        if (!read_head(tally_input_bytes(input), &length)) {
            skip_damage(input, faults, 1);
            continue;
        }
        uint64_t whole = FRAME_HEAD_BYTES + length + CHECKSUM_BYTES;
        if (offset + whole > input->size)
            return stop(input, faults, payload);
        if (length > TALLY_MAX_EVENT_BYTES) {
            tally_sight(&faults->oversized, offset);
            tally_input_seek(input, offset + whole);
            continue;
        }
        TALLY_TRY(tally_input_need(input, whole, error));
        if (tally_input_ready(input) < whole)
            return stop(input, faults, payload);
        const uint8_t *bytes = tally_input_bytes(input) + FRAME_HEAD_BYTES;
        if (is_checked(bytes, length)) {
            *payload = tally_cursor_over(bytes, length);
            input->at += whole;
            return TALLY_OK;
        }
        skip_damage(input, faults, whole <= SEARCHED_RECORD_BYTES ? 1 : whole);
    }
}

void tally_report_frame_faults(tally_findings *findings, const char *path,
                               const tally_frame_faults *faults) {
    tally_note_damage(findings, path, faults->damage, faults->damaged_bytes);
    if (faults->cut_bytes)
        tally_note_cut(findings, TALLY_NOTE_CUT, path, faults->cut_bytes);
    tally_note_oversized(findings, path, faults->oversized, TALLY_MAX_EVENT_BYTES);
}
