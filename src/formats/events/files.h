/* The events of one file, or of a folder's files in order of name. */
#ifndef TALLY_FORMATS_EVENTS_FILES_H
#define TALLY_FORMATS_EVENTS_FILES_H

#include "formats/events/frames.h"
#include "formats/events/messages.h"
#include "formats/source.h"

typedef struct tally_event_file {
    uint64_t size;
    ino_t inode;
    uint64_t offset; /* Of the first record that has not been read. */
    tally_frame_faults faults;
    uint64_t malformed;
} tally_event_file;

/* Set the first two, and leave the rest zero. */
typedef struct tally_event_files {
    const tally_source *source;
    bool (*reads)(const char *name); /* Which of a folder's files. NULL if the source is a file. */

    tally_names paths;
    tally_event_file *all; /* Numbered as the paths are. */
    size_t capacity;
    size_t current;
    bool is_open; /* The input is on the current file. */
    tally_input input;
    uint64_t total_bytes;
    uint64_t passed_bytes;
} tally_event_files;

void tally_event_files_free(tally_event_files *files);
/* Takes in new files and new sizes. Each file then goes on from where it stood. */
tally_status tally_event_files_find(tally_event_files *files, tally_error *error);
/* Makes each file start again, with the size that it was found to have. */
void tally_event_files_rewind(tally_event_files *files);
/* Closes the file that is open, and keeps the place. */
void tally_event_files_rest(tally_event_files *files);
void tally_event_files_report(const tally_event_files *files);
tally_status tally_event_files_open_current(tally_event_files *files, tally_error *error);

static inline bool tally_event_files_have_ended(const tally_event_files *files) {
    return files->current == files->paths.count;
}

/* Sets the event, which is of the current file, unless the files have then ended. */
static inline __attribute__((always_inline)) tally_status
tally_event_files_next(tally_event_files *files, tally_event_message *event, tally_error *error) {
    while (!tally_event_files_have_ended(files)) {
        tally_event_file *file = &files->all[files->current];
        if (!files->is_open && file->offset < file->size)
            TALLY_TRY(tally_event_files_open_current(files, error));
        if (files->is_open) {
            tally_cursor payload;
            TALLY_TRY(tally_next_frame(&files->input, &file->faults, &payload, error));
            file->offset = tally_input_offset(&files->input);
            if (!payload.failed) {
                if (tally_decode_event(payload.at, tally_cursor_left(&payload), event))
                    break;
                file->malformed++;
                continue;
            }
        }
        files->is_open = false;
        files->passed_bytes += file->size;
        files->current++;
    }
    return TALLY_OK;
}

#endif
