#include "run/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "runlog/format.h"

/* Creating a name is atomic, also on a network file system, whose locks may not work. */
static tally_status create(const char *path, bool *is_ours, tally_error *error) {
    if (!path)
        return tally_fail_memory(error);
    int fd = tally_open_file(path, O_WRONLY | O_CREAT | O_EXCL);
    *is_ours = fd >= 0;
    if (*is_ours)
        close(fd);
    else if (errno != EEXIST)
        return tally_fail_errno(error, errno, "cannot open \"%s\" for writing", path);
    return TALLY_OK;
}

static tally_status claim(const char *dir, bool *is_ours, tally_error *error) {
    TALLY_FREED char *log = tally_path_join(dir, TALLY_RUN_LOG_NAME);
    TALLY_TRY(create(log, is_ours, error));
    struct stat file;
    if (*is_ours || stat(log, &file) != 0 || file.st_size != TALLY_HEADER_BYTES)
        return TALLY_OK;
    /* A part has come first, and the folder is still free for its run. */
    TALLY_FREED char *token = tally_path_join(dir, ".claimed");
    return create(token, is_ours, error);
}

tally_status tally_choose_folder(const char *dir, bool must_be_new, tally_buffer *path,
                                 tally_error *error) {
    TALLY_TRY(tally_make_folders(dir, error));
    TALLY_FREED char *real = realpath(dir, NULL);
    if (!real)
        return errno == ENOMEM ? tally_fail_memory(error)
                               : tally_fail_errno(error, errno, "cannot find \"%s\"", dir);
    bool is_ours = !must_be_new;
    if (must_be_new)
        TALLY_TRY(claim(real, &is_ours, error));
    tally_put_text(path, real);
    for (unsigned long number = 2; !is_ours; number++) {
        tally_buffer_clear(path);
        tally_put_format(path, "%s-%lu", real, number);
        const char *next = tally_buffer_text(path);
        if (!next)
            break;
        if (mkdir(next, 0777) == 0)
            TALLY_TRY(claim(next, &is_ours, error));
        else if (errno != EEXIST)
            return tally_fail_errno(error, errno, "cannot make the folder \"%s\"", next);
    }
    return tally_buffer_text(path) ? TALLY_OK : tally_fail_memory(error);
}
