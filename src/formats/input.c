#include "formats/input.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/crc32c.h"
#include "base/file.h"

enum { BLOCK_BYTES = 128 << 10, CHECKED_BYTES = 64, LFS_POINTER_BYTES = 1024 };

static void close_file(tally_input *input) {
    if (input->path && input->fd >= 0)
        close(input->fd);
    input->path = NULL;
}

void tally_input_free(tally_input *input) {
    close_file(input);
    tally_buffer_free(&input->window);
}

tally_status tally_refuse_lfs_pointer(int fd, uint64_t size, const char *path, tally_error *error) {
    static const char start[] = "version https://";
    char text[LFS_POINTER_BYTES] = {0};
    if (size >= sizeof text || tally_read_at(fd, text, size, 0) <= 0 ||
        strncmp(text, start, strlen(start)) != 0 || !strstr(text, "\noid sha256:"))
        return TALLY_OK;
    return tally_fail(error, TALLY_FORMAT,
                      "%s is only a Git LFS pointer; to fetch the file, install Git LFS and run "
                      "`git lfs pull` in its repository",
                      path);
}

tally_status tally_input_open(tally_input *input, const char *path, tally_findings *findings,
                              tally_error *error) {
    close_file(input);
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    int fd = tally_open_file(path, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return tally_fail_errno(error, errno, "cannot read %s", path);
    *input = (tally_input){.path = path, .fd = fd, .findings = findings, .window = input->window};
    input->window.length = 0;
    TALLY_TRY(tally_check_within(fd, path, findings->root, error));
    TALLY_TRY(tally_input_measure(input, error));
    tally_status status = tally_refuse_lfs_pointer(fd, input->size, path, error);
    input->is_lfs_pointer = status != TALLY_OK;
    return status;
}

static uint32_t checksum_before_rest(const tally_input *input) {
    uint8_t bytes[CHECKED_BYTES] = {0};
    size_t count = input->rest_offset < sizeof bytes ? (size_t)input->rest_offset : sizeof bytes;
    tally_read_at(input->fd, bytes, count, input->rest_offset - count);
    return tally_crc32c(0, bytes, count);
}

void tally_input_rest(tally_input *input) {
    if (!input->path || input->fd < 0)
        return;
    input->window_offset = tally_input_offset(input);
    input->at = 0;
    tally_buffer_free(&input->window);
    if (input->rest_offset != input->window_offset) {
        input->rest_offset = input->window_offset;
        input->rest_checksum = checksum_before_rest(input);
    }
    close(input->fd);
    input->fd = -1;
}

tally_status tally_input_wake(tally_input *input, tally_error *error) {
    if (!input->path)
        return TALLY_OK;
    tally_input was = *input;
    TALLY_TRY(tally_input_open(input, was.path, was.findings, error));
    input->window_offset = was.window_offset;
    input->rest_offset = was.rest_offset;
    input->rest_checksum = was.rest_checksum;
    bool has_changed = input->change_time.tv_sec != was.change_time.tv_sec ||
                       input->change_time.tv_nsec != was.change_time.tv_nsec;
    if (input->inode != was.inode || input->size < was.size ||
        (has_changed && checksum_before_rest(input) != was.rest_checksum))
        input->findings->rollbacks++;
    else
        input->size = was.size;
    return TALLY_OK;
}

tally_status tally_input_measure(tally_input *input, tally_error *error) {
    struct stat file;
    if (fstat(input->fd, &file) != 0)
        return tally_fail_errno(error, errno, "cannot read %s", input->path);
    if (!S_ISREG(file.st_mode))
        return tally_fail(error, TALLY_IO,
                          "cannot read %s: it is a pipe or a device; save it to a file first",
                          input->path);
    input->size = (uint64_t)file.st_size;
    input->inode = file.st_ino;
    input->change_time = file.st_mtim;
    tally_note_change_time(input->findings, &file);
    return TALLY_OK;
}

void tally_input_seek(tally_input *input, uint64_t offset) {
    if (offset >= input->window_offset && offset - input->window_offset <= input->window.length) {
        input->at = (size_t)(offset - input->window_offset);
    } else {
        input->window_offset = offset;
        input->window.length = input->at = 0;
    }
}

tally_status tally_input_refill(tally_input *input, size_t count, tally_error *error) {
    tally_buffer *window = &input->window;
    uint64_t end = input->window_offset + window->length;
    if (end >= input->size)
        return TALLY_OK;
    size_t ready = tally_input_ready(input);
    if (ready)
        memmove(window->data, tally_input_bytes(input), ready);
    input->window_offset += input->at;
    input->at = 0;
    window->length = ready;

    size_t wanted = count > ready + BLOCK_BYTES ? count - ready : BLOCK_BYTES;
    if (wanted > input->size - end)
        wanted = (size_t)(input->size - end);
    if (!tally_buffer_reserve(window, wanted))
        return tally_fail_memory(error);
    int64_t got = tally_read_at(input->fd, window->data + ready, wanted, end);
    if (got < 0)
        return tally_fail_errno(error, errno, "cannot read %s", input->path);
    window->length += (size_t)got;
    if ((size_t)got < wanted)
        input->size = end + (uint64_t)got;
    return tally_report_progress(&input->findings->progress, input->bytes_before + end,
                                 input->bytes_before + input->size + input->bytes_after, error);
}

/* ---- Folders ---- */

tally_status tally_visit_folder(const char *folder, bool (*wanted)(const char *name),
                                tally_entry_visitor visit, void *context, tally_error *error) {
    TALLY_SCOPED(tally_names_free) tally_names names = {0};
    TALLY_TRY(tally_list_folder(folder, wanted, &names, error));
    tally_names_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        TALLY_FREED char *path = tally_path_join(folder, names.texts[i]);
        if (!path)
            return tally_fail_memory(error);
        tally_listed entry = {.path = path, .name = names.texts[i]};
        if (stat(path, &entry.file) == 0)
            TALLY_TRY(visit(context, &entry, error));
        else if (errno != ENOENT && errno != ELOOP)
            return tally_fail_errno(error, errno, "cannot read %s", path);
    }
    return TALLY_OK;
}
