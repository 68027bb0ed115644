/* Reading a file through a window that slides over it, and going through a folder. */
#ifndef TALLY_FORMATS_INPUT_H
#define TALLY_FORMATS_INPUT_H

#include "base/file.h"
#include "formats/notes.h"

/* All zeros is closed. */
typedef struct tally_input {
    const char *path; /* Borrowed. NULL while closed. */
    int fd;           /* -1 while it rests. */
    ino_t inode;
    uint64_t size;       /* When it was opened or last measured. Nothing past it is read. */
    bool is_lfs_pointer; /* Then opening it has failed. */
    tally_findings *findings;
    uint64_t bytes_before; /* Of the run's other files, for progress. */
    uint64_t bytes_after;

    tally_buffer window;
    uint64_t window_offset;
    size_t at; /* The next byte, within the window. */

    /* A checksum of the bytes just before `rest_offset`, where it last rested. */
    uint64_t rest_offset;
    uint32_t rest_checksum;
    struct timespec change_time;
} tally_input;

/* Closes any file that it had, and keeps the window's memory. Only a regular file will do, and no
 * pointer that Git LFS has left in a file's place. */
tally_status tally_input_open(tally_input *input, const char *path, tally_findings *findings,
                              tally_error *error);
void tally_input_free(tally_input *input);
/* Closes the file and frees the window, and opens it again. A file that is no longer the one that
 * was read counts as a rollback. */
void tally_input_rest(tally_input *input);
tally_status tally_input_wake(tally_input *input, tally_error *error);
/* Takes in what has been appended. */
tally_status tally_input_measure(tally_input *input, tally_error *error);
void tally_input_seek(tally_input *input, uint64_t offset);
tally_status tally_input_refill(tally_input *input, size_t count, tally_error *error);

/* Fails if the open file, of this size, is a pointer that Git LFS has left in its place. */
tally_status tally_refuse_lfs_pointer(int fd, uint64_t size, const char *path, tally_error *error);

static inline uint64_t tally_input_offset(const tally_input *input) {
    return input->window_offset + input->at;
}

static inline size_t tally_input_ready(const tally_input *input) {
    return input->window.length - input->at;
}

static inline const uint8_t *tally_input_bytes(const tally_input *input) {
    return input->window.data + input->at;
}

/* Makes `count` bytes ready, or all that the file has left. It may move the window. */
static inline tally_status tally_input_need(tally_input *input, size_t count, tally_error *error) {
    return tally_input_ready(input) >= count ? TALLY_OK : tally_input_refill(input, count, error);
}

typedef struct tally_listed {
    const char *path; /* The name, joined to the folder's. */
    const char *name;
    struct stat file; /* It follows symbolic links. */
} tally_listed;

typedef tally_status (*tally_entry_visitor)(void *context, const tally_listed *entry,
                                            tally_error *error);

/* Visits the entries of tally_list_folder in order of name. */
tally_status tally_visit_folder(const char *folder, bool (*wanted)(const char *name),
                                tally_entry_visitor visit, void *context, tally_error *error);

#endif
