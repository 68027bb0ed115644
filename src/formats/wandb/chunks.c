#include "formats/wandb/chunks.h"

#include "base/crc32c.h"

enum { BLOCK_BYTES = 32 << 10, HEADER_BYTES = 7, HEAD_BYTES = 7 };
enum { WHOLE = 1, FIRST = 2, MIDDLE = 3, LAST = 4 };

/* A version follows it, which is 1 if the history has only typed values. */
static const char magic[] = ":W&B\xE1\xBE";
enum { NEWEST_VERSION = 1 };

typedef struct chunk {
    uint64_t offset;
    uint32_t checksum;
    uint8_t type; /* 0 at the end. */
    tally_cursor payload;
} chunk;

bool tally_is_wandb_file(const char *name, const uint8_t *bytes, size_t count) {
    const char *ending = strrchr(name, '.');
    if (count >= HEADER_BYTES && memcmp(bytes, magic, strlen(magic)) == 0)
        return true;
    return ending && strcmp(ending, ".wandb") == 0 &&
           (count < HEADER_BYTES || memchr(bytes, 0, count));
}

tally_status tally_wandb_open_chunks(tally_wandb_chunks *chunks, const char *path, uint64_t offset,
                                     tally_findings *findings, tally_error *error) {
    *chunks = (tally_wandb_chunks){.input = chunks->input, .joined = chunks->joined};
    TALLY_TRY(tally_input_open(&chunks->input, path, findings, error));
    tally_input_seek(&chunks->input, offset);
    return TALLY_OK;
}

void tally_wandb_chunks_free(tally_wandb_chunks *chunks) {
    tally_input_free(&chunks->input);
    tally_buffer_free(&chunks->joined);
}

void tally_wandb_rest_chunks(tally_wandb_chunks *chunks, bool keeps_record) {
    tally_input *input = &chunks->input;
    if (!keeps_record && !chunks->is_joining)
        tally_buffer_free(&chunks->joined);
    if (keeps_record && !chunks->joined.length) { /* Then it lies in the window. */
        tally_buffer window = input->window;
        input->window = chunks->joined;
        chunks->joined = window;
    }
    tally_input_rest(input);
}

/* ---- Damage ---- */

static void lose(tally_wandb_chunks *self, uint64_t start, uint64_t end) {
    if (!self->damage.count || start >= self->damage_end + HEAD_BYTES) /* Past any padding. */
        tally_sight(&self->damage, start);
    self->damaged_bytes += end - start;
    self->damage_end = end;
}

static void lose_record(tally_wandb_chunks *self, uint64_t end) {
    if (self->is_joining)
        lose(self, self->start, end);
    self->is_joining = false;
}

static void skip_damage(tally_wandb_chunks *self) {
    tally_input *input = &self->input;
    uint64_t offset = tally_input_offset(input);
    uint64_t end = self->skips_to < input->size ? self->skips_to : input->size;
    if (offset >= end)
        return;
    lose_record(self, offset);
    lose(self, offset, end);
    tally_input_seek(input, end);
}

/* ---- Chunks and records ---- */

static tally_status next_chunk(tally_wandb_chunks *self, chunk *found, tally_error *error) {
    tally_input *input = &self->input;
    for (*found = (chunk){0};;) {
        skip_damage(self);
        uint64_t offset = tally_input_offset(input);
        size_t room = BLOCK_BYTES - offset % BLOCK_BYTES;
        TALLY_TRY(tally_input_need(input, HEAD_BYTES, error));
        if (tally_input_ready(input) < (room < HEAD_BYTES ? room : HEAD_BYTES))
            return TALLY_OK;
        const uint8_t *head = tally_input_bytes(input);
        if (!offset && memcmp(head, magic, strlen(magic)) != 0)
            lose(self, 0, HEADER_BYTES);
        else if (!offset)
            self->version = head[HEADER_BYTES - 1];
        if (!offset || room < HEAD_BYTES) {
            input->at += offset ? room : HEADER_BYTES;
            continue;
        }
        size_t length = head[4] | (size_t)head[5] << 8, whole = HEAD_BYTES + length;
        uint8_t type = head[6];
        if (whole <= room && type >= WHOLE && type <= LAST) {
            TALLY_TRY(tally_input_need(input, whole, error));
            if (tally_input_ready(input) < whole)
                return TALLY_OK;
            head = tally_input_bytes(input);
            uint32_t checksum = tally_crc32(head + HEAD_BYTES - 1, 1 + length);
            if (memcmp(head, &checksum, sizeof checksum) == 0) {
                *found =
                    (chunk){offset, checksum, type, tally_cursor_over(head + HEAD_BYTES, length)};
                input->at += whole;
                return TALLY_OK;
            }
        }
        self->skips_to = offset + room;
    }
}

tally_status tally_wandb_next_record(tally_wandb_chunks *chunks, tally_cursor *record,
                                     tally_error *error) {
    tally_buffer *joined = &chunks->joined;
    for (;;) {
        chunk next;
        TALLY_TRY(next_chunk(chunks, &next, error));
        if (next.type == WHOLE || next.type == FIRST) {
            lose_record(chunks, next.offset);
            chunks->start = next.offset;
            chunks->checksum = next.checksum;
            chunks->is_joining = next.type == FIRST;
            tally_buffer_clear(joined);
        }
        if (!next.type || next.type == WHOLE) {
            *record = next.type ? next.payload : tally_cursor_over(NULL, 0);
            record->failed = !next.type;
            return TALLY_OK;
        }
        if (!chunks->is_joining) {
            lose(chunks, next.offset, tally_input_offset(&chunks->input));
            continue;
        }
        chunks->checksum = tally_crc32c(chunks->checksum, &next.checksum, sizeof next.checksum);
        if (joined->length <= TALLY_MAX_WANDB_RECORD_BYTES)
            tally_put_bytes(joined, next.payload.at, tally_cursor_left(&next.payload));
        if (joined->failed)
            return tally_fail_memory(error);
        if (next.type != LAST)
            continue;
        chunks->is_joining = false;
        *record = tally_cursor_of(joined);
        if (joined->length <= TALLY_MAX_WANDB_RECORD_BYTES)
            return TALLY_OK;
        tally_sight(&chunks->oversized, chunks->start);
    }
}

void tally_wandb_report_chunks(const tally_wandb_chunks *chunks, bool is_live) {
    const tally_input *input = &chunks->input;
    tally_note_damage(input->findings, input->path, chunks->damage, chunks->damaged_bytes);
    if (chunks->version > NEWEST_VERSION)
        tally_add_note(
            input->findings, TALLY_NOTE_SKIPPED,
            "%s is in version %d of W&B's format, and is read as version %d; what is new "
            "in it is left out",
            input->path, chunks->version, NEWEST_VERSION);
    uint64_t end = chunks->is_joining ? chunks->start : tally_input_offset(input);
    if (end < input->size)
        tally_note_cut(input->findings, is_live ? TALLY_NOTE_INFO : TALLY_NOTE_CUT, input->path,
                       input->size - end);
    tally_note_oversized(input->findings, input->path, chunks->oversized,
                         TALLY_MAX_WANDB_RECORD_BYTES);
}
