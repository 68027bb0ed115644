#include "fuzzing.h"

#include <fcntl.h>
#include <ftw.h>
#include <unistd.h>

#include "base/file.h"

static char dir[64];

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void remove_dir(void) { nftw(dir, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

const char *fuzz_dir(void) {
    if (!dir[0]) {
        const char *parent = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
        snprintf(dir, sizeof dir, "%s/steptally-fuzz-XXXXXX", parent);
        require(mkdtemp(dir));
        atexit(remove_dir);
    }
    return dir;
}

const char *fuzz_file(const char *name, const void *data, size_t size) {
    static char path[512];
    snprintf(path, sizeof path, "%s/%s", fuzz_dir(), name);
    int fd = tally_open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
    require(fd >= 0 && tally_write_all(fd, data, size));
    close(fd);
    return path;
}
