#include "base/output.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/progress.h"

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

void release_signals(void) {
    handle_signals_with(SIG_DFL);
    if (held_signal) {
        progress_clear();
        raise(held_signal);
    }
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

static _Noreturn void refuse_to_replace(const char *path) {
    fail("%s exists; add --force to replace it", path);
}

static bool is_input(const struct stat *file, const char *input) {
    struct stat other;
    char *run_log = formatted("%s/run.tally", input);
    bool found = (stat(input, &other) == 0 && same_file(file, &other)) ||
                 (stat(run_log, &other) == 0 && same_file(file, &other));
    free(run_log);
    return found;
}

void check_output(const char *path, bool force, const strings *inputs) {
    struct stat file;
    if (!path || stat(path, &file) != 0 || is_stream(path))
        return;
    if (S_ISDIR(file.st_mode))
        fail("%s is a folder; name a file to write", path);
    for (size_t index = 0; index < inputs->count; index++)
        if (is_input(&file, inputs->items[index]))
            fail("%s is what is being read; name another file to write", path);
    if (!force)
        refuse_to_replace(path);
}

/* These give 0 or an errno value. */
static int write_and_close(FILE *stream, const text *content, bool durably) {
    if (!stream)
        return errno;
    bool written = fwrite(content->data, 1, content->length, stream) == content->length &&
                   fflush(stream) == 0 && (!durably || fsync(fileno(stream)) == 0);
    int cause = written ? 0 : errno;
    return fclose(stream) != 0 && !cause ? errno : cause;
}

static int put_in_place(const char *draft, const char *path, bool force) {
    /* Unlike rename, link refuses a file that has appeared meanwhile. Not every system has it. */
    if (!force && link(draft, path) == 0)
        return 0;
    if (!force && errno == EEXIST)
        return EEXIST;
    return rename(draft, path) == 0 ? 0 : errno;
}

static int write_whole(const char *path, bool force, const text *content) {
    const char *slash = strrchr(path, '/');
    char *draft = formatted("%.*s.steptally-%ld.tmp", slash ? (int)(slash + 1 - path) : 0, path,
                            (long)getpid());
    hold_signals();
    unlink(draft);
    int cause = write_and_close(fopen(draft, "wx"), content, true);
    if (!cause)
        cause = put_in_place(draft, path, force);
    unlink(draft);
    release_signals();
    free(draft);
    return cause;
}

void require_written(tally_status status, const tally_error *error) {
    if (status == TALLY_OK)
        return;
    const char *last_word = strrchr(error->message, ' ');
    bool exists = status == TALLY_INVALID && last_word && strcmp(last_word, " exists") == 0;
    fail("%s%s", error->message, exists ? "; add --force to replace it" : "");
}

void write_output(const char *path, bool force, const text *content) {
    progress_clear();
    if (!path) {
        fwrite(content->data, 1, content->length, stdout);
        return;
    }
    int cause = is_stream(path) ? write_and_close(fopen(path, "a"), content, false)
                                : write_whole(path, force, content);
    if (cause == EEXIST)
        refuse_to_replace(path);
    if (cause)
        fail("cannot write %s: %s", path, strerror(cause));
}
