#include "sinks/position.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>

#include "base/crc32c.h"
#include "base/file.h"

#define MAGIC "steptally position 1\n"
#define SUFFIX ".position"
#define LOCK_SUFFIX ".lock"

enum {
    PARTS_BYTES = 1 << 20,
    FILE_LIMIT = TALLY_MAX_NOTE_BYTES + 2 * TALLY_MAX_SINK_NAME_BYTES + PARTS_BYTES,
    STEM_BYTES = 16,
    SECTOR_BYTES = 512
};

typedef struct record {
    tally_position position;
    tally_cursor sink;
    bool has_note;
    tally_cursor note;
    tally_cursor parts;
} record;

void tally_put_position(tally_buffer *out, const tally_position *position) {
    tally_put_signed(out, position->sequence);
    tally_put_varint(out, position->offset);
    tally_put_signed(out, position->last_cut);
    tally_put_varint(out, position->finished_at);
}

tally_position tally_get_position(tally_cursor *in) {
    tally_position position;
    position.sequence = tally_get_signed(in);
    position.offset = tally_get_varint(in);
    position.last_cut = tally_get_signed(in);
    position.finished_at = tally_get_varint(in);
    return position;
}

void tally_saved_position_free(tally_saved_position *saved) {
    free(saved->note);
    tally_buffer_free(&saved->parts);
    *saved = (tally_saved_position){.main = TALLY_FIRST_POSITION};
}

/* The name's first letters, for people, and its checksum. The caller frees it. */
static char *path_of(tally_position_key key, const char *suffix) {
    int stem = 0;
    while (stem < STEM_BYTES && key.sink[stem] > 0 && isalnum((unsigned char)key.sink[stem]))
        stem++;
    char name[64];
    snprintf(name, sizeof name, TALLY_SINKS_FOLDER "/%.*s-%08x%s", stem, key.sink,
             tally_crc32c(0, key.sink, strlen(key.sink)), suffix);
    return tally_path_join(key.dir, name);
}

/* A file is the magic, a length, a checksum and that many bytes. Any after those are left over. */
static bool decode(const tally_buffer *file, const char *run_id, record *saved) {
    tally_cursor head = tally_cursor_over(file->data, file->length);
    const uint8_t *magic = tally_get_bytes(&head, strlen(MAGIC));
    uint32_t length = tally_get_u32(&head), checksum = tally_get_u32(&head);
    const uint8_t *body = tally_get_bytes(&head, length);
    if (head.failed || !magic || memcmp(magic, MAGIC, strlen(MAGIC)) != 0 ||
        checksum != tally_crc32c(0, body, length))
        return false;
    tally_cursor in = tally_cursor_over(body, length);
    if (!tally_cursor_is(tally_get_sized(&in), run_id))
        return false;
    saved->sink = tally_get_sized(&in);
    saved->position = tally_get_position(&in);
    saved->has_note = tally_get_u8(&in);
    saved->note = tally_get_sized(&in);
    saved->parts = in;
    return !in.failed && !memchr(saved->sink.at, 0, tally_cursor_left(&saved->sink));
}

tally_status tally_position_load(tally_position_key key, tally_saved_position *saved, bool *found,
                                 tally_error *error) {
    TALLY_FREED char *path = path_of(key, SUFFIX);
    TALLY_SCOPED(tally_buffer_free) tally_buffer file = {0};
    tally_saved_position_free(saved);
    TALLY_TRY(path ? tally_read_file(path, FILE_LIMIT, &file, found, error)
                   : tally_fail_memory(error));
    record read;
    *found = decode(&file, key.run_id, &read) && tally_cursor_is(read.sink, key.sink);
    if (!*found)
        return TALLY_OK;
    saved->main = read.position;
    if (read.has_note)
        saved->note = strndup((const char *)read.note.at, tally_cursor_left(&read.note));
    tally_put_bytes(&saved->parts, read.parts.at, tally_cursor_left(&read.parts));
    return (read.has_note && !saved->note) || saved->parts.failed ? tally_fail_memory(error)
                                                                  : TALLY_OK;
}

static void encode(tally_buffer *out, tally_position_key key, const tally_saved_position *saved) {
    tally_put_text(out, MAGIC);
    tally_put_u64(out, 0);
    size_t head = out->length;
    tally_put_sized(out, key.run_id, strlen(key.run_id));
    tally_put_sized(out, key.sink, strlen(key.sink));
    tally_put_position(out, &saved->main);
    tally_put_u8(out, saved->note != NULL);
    tally_put_sized(out, saved->note, saved->note ? strlen(saved->note) : 0);
    tally_put_bytes(out, saved->parts.data, saved->parts.length);
    if (!out->failed) {
        size_t length = out->length - head;
        uint32_t fields[] = {(uint32_t)length, tally_crc32c(0, out->data + head, length)};
        memcpy(out->data + strlen(MAGIC), fields, sizeof fields);
    }
}

/* No kill can split a write within one sector. It spares the file system a rename each second,
 * which on some waits for the disk. */
static bool overwrite(const char *path, const tally_buffer *file) {
    int fd = file->length <= SECTOR_BYTES ? tally_open_file(path, O_WRONLY | O_NOFOLLOW) : -1;
    if (fd < 0)
        return false;
    bool written = tally_write_at(fd, file->data, file->length, 0) == file->length;
    return close(fd) == 0 && written;
}

static tally_status make_folder(tally_position_key key, tally_error *error) {
    TALLY_FREED char *folder = tally_path_join(key.dir, TALLY_SINKS_FOLDER);
    return folder ? tally_make_folders(folder, error) : tally_fail_memory(error);
}

tally_status tally_position_save(tally_position_key key, const tally_saved_position *saved,
                                 bool durable, tally_error *error) {
    if (saved->note && strlen(saved->note) > TALLY_MAX_NOTE_BYTES)
        return tally_fail(error, TALLY_INVALID, "its note is longer than %d bytes",
                          TALLY_MAX_NOTE_BYTES);
    TALLY_SCOPED(tally_buffer_free) tally_buffer file = {0};
    encode(&file, key, saved);
    TALLY_FREED char *path = path_of(key, SUFFIX);
    if (!path || file.failed)
        return tally_fail_memory(error);
    if (!durable && overwrite(path, &file))
        return TALLY_OK;
    TALLY_TRY(make_folder(key, error));
    tally_status status = tally_replace_file(path, file.data, file.length, durable, error);
    /* A full disk has no room for a second file. */
    return status == TALLY_IO && durable && overwrite(path, &file) ? TALLY_OK : status;
}

tally_status tally_position_lock(tally_position_key key, tally_lock **lock, tally_error *error) {
    TALLY_TRY(make_folder(key, error));
    TALLY_FREED char *path = path_of(key, LOCK_SUFFIX);
    return path ? tally_lock_try(path, lock, error) : tally_fail_memory(error);
}

tally_status tally_position_check_free(tally_position_key key, tally_error *error) {
    TALLY_FREED char *path = path_of(key, LOCK_SUFFIX);
    if (!path)
        return tally_fail_memory(error);
    if (!tally_lock_is_held(path))
        return TALLY_OK;
    return tally_fail(error, TALLY_BUSY,
                      "a part of the run in \"%s\" is delivering to that sink; wait for it to end",
                      key.dir);
}

tally_status tally_position_remove(tally_position_key key, tally_error *error) {
    TALLY_TRY(tally_position_check_free(key, error));
    TALLY_FREED char *path = path_of(key, SUFFIX);
    if (!path)
        return tally_fail_memory(error);
    if (unlink(path) == 0)
        return TALLY_OK;
    if (errno != ENOENT)
        return tally_fail_errno(error, errno, "cannot remove \"%s\"", path);
    return tally_fail(error, TALLY_INVALID, "the run in \"%s\" has no sink of that name", key.dir);
}

static bool is_position_name(const char *name) { return fnmatch("*" SUFFIX, name, 0) == 0; }

tally_status tally_position_list(const char *dir, const char *run_id, tally_names *names,
                                 tally_error *error) {
    TALLY_FREED char *folder = tally_path_join(dir, TALLY_SINKS_FOLDER);
    if (!folder)
        return tally_fail_memory(error);
    TALLY_SCOPED(tally_names_free) tally_names files = {0};
    if (access(folder, F_OK) == 0 || errno != ENOENT)
        TALLY_TRY(tally_list_folder(folder, is_position_name, &files, error));
    for (size_t index = 0; index < files.count; index++) {
        TALLY_FREED char *path = tally_path_join(folder, files.texts[index]);
        TALLY_SCOPED(tally_buffer_free) tally_buffer file = {0};
        bool found;
        TALLY_TRY(path ? tally_read_file(path, FILE_LIMIT, &file, &found, error)
                       : tally_fail_memory(error));
        record saved;
        if (decode(&file, run_id, &saved) &&
            tally_names_add(names, (const char *)saved.sink.at, tally_cursor_left(&saved.sink)) ==
                TALLY_NO_NAME)
            return tally_fail_memory(error);
    }
    tally_names_sort(names);
    return TALLY_OK;
}

tally_status tally_position_seek(const tally_position *position, tally_log_reader *reader,
                                 bool *superseded, tally_error *error) {
    tally_entry entry = {.kind = TALLY_ENTRY_NONE};
    if (position->sequence >= 0 && tally_log_reader_seek(reader, position->offset))
        TALLY_TRY(tally_log_reader_next(reader, &entry, error));
    /* No sequence number is used twice, so this cannot be a row that was written in its place. */
    bool intact = entry.kind == TALLY_ENTRY_ROW && entry.row.sequence == position->sequence;
    if (!intact)
        tally_log_reader_seek(reader, 0);
    *superseded = position->sequence >= 0 &&
                  (!intact || position->last_cut != tally_log_reader_last_cut(reader));
    return TALLY_OK;
}
