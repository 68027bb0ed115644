#include "files/output.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "messages/progress.h"
#include "view/runs/search.h"

#define EXISTS "%s exists; add --force to replace it"

static const int ENDING_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t held_signal;

static void note_signal(int number) { held_signal = number; }

static void handle_signals_with(void (*handler)(int)) {
    for (size_t index = 0; index < COUNT_OF(ENDING_SIGNALS); index++)
        if (signal(ENDING_SIGNALS[index], handler) == SIG_IGN) /* As under nohup. */
            signal(ENDING_SIGNALS[index], SIG_IGN);
}

void hold_signals(void) { handle_signals_with(note_signal); }

bool is_interrupted(void) { return held_signal != 0; }

void release_signals(tally_status status, const tally_error *error) {
    handle_signals_with(SIG_DFL);
    if (held_signal) {
        progress_clear();
        raise(held_signal);
    }
    require_ok(status, error);
}

static bool same_file(const struct stat *left, const struct stat *right) {
    return left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

bool is_folder(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

bool is_stream(const char *path) {
    struct stat file, standard_output;
    if (stat(path, &file) != 0 || S_ISDIR(file.st_mode))
        return false;
    return !S_ISREG(file.st_mode) ||
           (fstat(STDOUT_FILENO, &standard_output) == 0 && same_file(&file, &standard_output));
}

void check_output(const char *path, bool force, const strings *inputs) {
    struct stat file;
    if (!path || stat(path, &file) != 0 || is_stream(path))
        return;
    if (S_ISDIR(file.st_mode))
        fail("%s is a folder; name a file to write", path);
    for (size_t index = 0; index < inputs->count; index++)
        if (tally_is_run_file(inputs->items[index], &file))
            fail("%s is what is being read; name another file to write", path);
    if (!force)
        fail(EXISTS, path);
}

/* Unlike rename, link refuses a file that has appeared meanwhile. Not every system has it. */
static tally_status write_whole(const char *path, bool force, const tally_buffer *content,
                                tally_error *error) {
    tally_temp_file file;
    TALLY_TRY(tally_temp_open(&file, path, error));
    tally_status status = TALLY_OK;
    if (!tally_write_all(file.fd, content->data, content->length) || !tally_sync_file(file.fd))
        status = tally_fail_errno(error, errno, "cannot write \"%s\"", path);
    else if (force || link(file.temp_path, path) != 0)
        status = !force && errno == EEXIST ? tally_fail(error, TALLY_INVALID, EXISTS, path)
                                           : tally_temp_commit(&file, false, error);
    tally_temp_discard(&file);
    return status;
}

void write_output(const char *path, bool force, tally_buffer *content) {
    const char *whole = text_of(content);
    progress_clear();
    if (!path) {
        fputs(whole, stdout);
    } else if (is_stream(path)) {
        FILE *stream = tally_open_stream(path, "ae");
        if (!stream || fputs(whole, stream) < 0 || fclose(stream) != 0)
            fail("cannot write %s: %s", path, strerror(errno));
    } else {
        tally_error error;
        hold_signals();
        release_signals(write_whole(path, force, content, &error), &error);
    }
}
