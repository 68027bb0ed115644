/* Files and folders. Every descriptor is opened here: close-on-exec, and never as 0, 1 or 2. Every
 * call outlasts EINTR. */
#ifndef TALLY_BASE_FILE_H
#define TALLY_BASE_FILE_H

#include <dirent.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/names.h"

#define TALLY_RUN_LOG_NAME "run.tally"
/* Always the same, so that a second export to a folder takes the place of the first. */
#define TALLY_EXPORTED_EVENTS_NAME "events.out.tfevents.0000000000.steptally-export"

/* "dir/name", which the caller frees. NULL if memory is short. */
char *tally_path_join(const char *dir, const char *name);

/* The path itself if that is a folder or missing, and else the folder of that file, as a new
 * string. NULL if memory is short. */
char *tally_folder_of(const char *path);

/* Refuses a `dir` that is empty, or that only looks like what its user means: "~/a", "s3://a". */
tally_status tally_check_folder_name(const char *dir, tally_error *error);

/* Makes `dir` and its missing parents. */
tally_status tally_make_folders(const char *dir, tally_error *error);

/* Fills whichever of the descriptors 0, 1 and 2 are closed with one that can be neither read nor
 * written. Else a file would get that number, and with it whatever any library prints. Call it
 * before a library that opens files or sockets for us. */
void tally_hold_standard_descriptors(void);

/* fopen(3), whose `mode` must have an "e", and opendir(3). */
FILE *tally_open_stream(const char *path, const char *mode);
DIR *tally_open_folder(const char *path);

/* Two stream sockets that are joined. False, with errno set, on failure. */
bool tally_open_socket_pair(int ends[2]);

static inline bool tally_is_visible(const char *name) { return *name != '.'; }

/* Adds to `names` the entries that `wanted` accepts, or all if that is NULL. */
tally_status tally_list_folder(const char *folder, bool (*wanted)(const char *name),
                               tally_names *names, tally_error *error);

/* Whether to list the folder again, which the caller then does. `*listed` belongs to this call, and
 * 0 asks for a listing. False if the folder is gone. */
bool tally_folder_may_have_changed(const char *folder, double *listed);

/* open(2), with mode 0666. Like the next three, it sets errno on failure. */
int tally_open_file(const char *path, int flags);
bool tally_write_all(int fd, const void *bytes, size_t count);
/* How many bytes were written: fewer than `count` on failure. */
size_t tally_write_at(int fd, const void *bytes, size_t count, uint64_t offset);
/* How many bytes were read, which is fewer than `count` only at the file's end; -1 on failure. */
int64_t tally_read_at(int fd, void *bytes, size_t count, uint64_t offset);

/* Waits until the file's content is on the disk. True also where files cannot be synced. */
bool tally_sync_file(int fd);
/* Puts the folder's list of names on the disk, if it can. */
void tally_sync_folder(const char *dir);

/* Whether the file is on a file system that is known to need no network. */
bool tally_is_local_file(int fd);
/* Whether the file is known to have no name in any folder. */
bool tally_is_nameless(int fd);
bool tally_has_file_size_limit(void);

/* Refuses an open file that does not lie under `root`, which is a real path, or NULL for anywhere.
 * It asks the descriptor, so a link that changes meanwhile cannot mislead it. */
tally_status tally_check_within(int fd, const char *path, const char *root, tally_error *error);
/* Of two real paths. */
bool tally_is_within(const char *path, const char *root);

/* Appends a whole file of at most `limit` bytes to `content`. With `found`, a missing file is no
 * failure. */
tally_status tally_read_file(const char *path, size_t limit, tally_buffer *content, bool *found,
                             tally_error *error);

/* The same, for a file that must pass tally_check_within. */
tally_status tally_read_file_within(const char *path, const char *root, size_t limit,
                                    tally_buffer *content, bool *found, tally_error *error);

/* A new file in `dir` that only this user can read, and that goes when it is closed; or -1. */
int tally_open_nameless(const char *dir);

/* A hidden file beside `path`, which takes that name once it is complete. All zeros is none. */
typedef struct tally_temp_file {
    int fd; /* Open for reading and writing. */
    char *temp_path;
    char *path;
} tally_temp_file;

tally_status tally_temp_open(tally_temp_file *file, const char *path, tally_error *error);
/* Renames it to its path and closes it; on failure, discards it. With `durable` the content reaches
 * the disk first, so that a power cut too leaves either the old file or the new. */
tally_status tally_temp_commit(tally_temp_file *file, bool durable, tally_error *error);
/* Closes and removes it. Does nothing after a commit or a failed opening. */
void tally_temp_discard(tally_temp_file *file);

/* Gives `path` this content, atomically. */
tally_status tally_replace_file(const char *path, const void *bytes, size_t count, bool durable,
                                tally_error *error);

#endif
