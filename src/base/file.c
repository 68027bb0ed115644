#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"

char *tally_path_join(const char *dir, const char *name) {
    size_t length = strlen(dir);
    size_t size = length + strlen(name) + 2;
    char *path = malloc(size);
    if (path)
        snprintf(path, size, "%s%s%s", dir, !length || dir[length - 1] == '/' ? "" : "/", name);
    return path;
}

char *tally_folder_of(const char *path) {
    const char *slash = strrchr(path, '/');
    struct stat file;
    if (stat(path, &file) != 0 || S_ISDIR(file.st_mode))
        return strdup(path);
    return slash ? strndup(path, (size_t)(slash + 1 - path)) : strdup(".");
}

/* 0 if `path` is a folder afterwards, else why not. */
static int make_folder(const char *path) {
    if (mkdir(path, 0777) == 0)
        return 0;
    int cause = errno;
    struct stat info;
    if (stat(path, &info) != 0)
        return cause;
    return S_ISDIR(info.st_mode) ? 0 : ENOTDIR;
}

tally_status tally_check_folder_name(const char *dir, tally_error *error) {
    if (!*dir)
        return tally_fail(error, TALLY_INVALID, "dir is empty; give a folder, such as \".\"");
    size_t first = strcspn(dir, "/");
    if (first == 1 && *dir == '~')
        return tally_fail(error, TALLY_INVALID,
                          "\"%.200s\" would make a folder named \"~\", which only a shell takes "
                          "for the home folder; spell it out, as os.path.expanduser does",
                          dir);
    /* The rest of a URL may have a password in it. */
    if (first > 1 && strncmp(dir + first - 1, "://", 3) == 0)
        return tally_fail(error, TALLY_INVALID,
                          "\"%.*s//...\" is a URL; a run needs a folder on a mounted disk",
                          first < 100 ? (int)first : 100, dir);
    return TALLY_OK;
}

tally_status tally_make_folders(const char *dir, tally_error *error) {
    int cause = make_folder(dir);
    if (cause == ENOENT && *dir) {
        char *path = tally_path_join(dir, "");
        if (!path)
            return tally_fail_memory(error);
        cause = 0;
        for (char *slash = path; !cause && (slash = strchr(slash + 1, '/'));) {
            *slash = 0;
            cause = make_folder(path);
            *slash = '/';
        }
        free(path);
    }
    return cause ? tally_fail_errno(error, cause, "cannot make the folder \"%s\"", dir) : TALLY_OK;
}

/* Moving a file to a higher number afterwards would leave a moment for another thread's message. */
void tally_hold_standard_descriptors(void) {
    int fd;
    do
        fd = open("/", O_PATH | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

FILE *tally_open_stream(const char *path, const char *mode) {
    tally_hold_standard_descriptors();
    return fopen(path, mode);
}

bool tally_open_socket_pair(int ends[2]) {
    tally_hold_standard_descriptors();
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
}

DIR *tally_open_folder(const char *path) {
    tally_hold_standard_descriptors();
    return opendir(path);
}

/* A folder's time moves in ticks, so only one that is a while ago vouches for a listing. */
bool tally_folder_may_have_changed(const char *folder, double *listed) {
    enum { LONGEST_TICK_SECONDS = 2 };
    struct stat found;
    if (stat(folder, &found) != 0)
        return false;
    double changed = (double)found.st_ctim.tv_sec + (double)found.st_ctim.tv_nsec * 1e-9;
    if (*listed && changed == *listed)
        return false;
    *listed = changed + LONGEST_TICK_SECONDS < tally_wall_time() ? changed : 0;
    return true;
}

int tally_open_file(const char *path, int flags) {
    tally_hold_standard_descriptors();
    int fd;
    do
        fd = open(path, flags | O_CLOEXEC, 0666);
    while (fd < 0 && errno == EINTR);
    return fd;
}

/* Whether to go on after a write that took nothing. */
static bool was_interrupted(ssize_t result) {
    if (result == 0)
        errno = ENOSPC;
    return errno == EINTR;
}

bool tally_write_all(int fd, const void *bytes, size_t count) {
    for (size_t done = 0; done < count;) {
        ssize_t result = write(fd, (const char *)bytes + done, count - done);
        if (result > 0)
            done += (size_t)result;
        else if (!was_interrupted(result))
            return false;
    }
    return true;
}

size_t tally_write_at(int fd, const void *bytes, size_t count, uint64_t offset) {
    size_t done = 0;
    while (done < count) {
        ssize_t result =
            pwrite(fd, (const char *)bytes + done, count - done, (off_t)(offset + done));
        if (result > 0)
            done += (size_t)result;
        else if (!was_interrupted(result))
            break;
    }
    return done;
}

int64_t tally_read_at(int fd, void *bytes, size_t count, uint64_t offset) {
    size_t done = 0;
    while (done < count) {
        ssize_t result = pread(fd, (char *)bytes + done, count - done, (off_t)(offset + done));
        if (result > 0)
            done += (size_t)result;
        else if (result == 0)
            break;
        else if (errno != EINTR)
            return -1;
    }
    return (int64_t)done;
}

bool tally_sync_file(int fd) {
    while (fsync(fd) != 0)
        if (errno != EINTR)
            return errno == EINVAL || errno == ENOSYS || errno == ENOTSUP;
    return true;
}

/* Clusters have more kinds of network file system than any list would, so this lists the others. */
bool tally_is_local_file(int fd) {
    struct statfs info;
    if (fstatfs(fd, &info) != 0)
        return false;
    switch ((uint32_t)info.f_type) {
    case 0x0000EF53: /* ext2, ext3, ext4 */
    case 0x58465342: /* XFS */
    case 0x9123683E: /* Btrfs */
    case 0x2FC12FC1: /* ZFS */
    case 0xF2F52010: /* F2FS */
    case 0xCA451A4E: /* bcachefs */
    case 0x794C7630: /* overlayfs */
    case 0x01021994: /* tmpfs */
    case 0x858458F6: /* ramfs */
        return true;
    default:
        return false;
    }
}

bool tally_is_nameless(int fd) {
    struct stat file;
    return fstat(fd, &file) == 0 && file.st_nlink == 0;
}

bool tally_has_file_size_limit(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

void tally_sync_folder(const char *dir) {
    int fd = tally_open_file(dir, O_RDONLY | O_DIRECTORY);
    if (fd >= 0) {
        tally_sync_file(fd);
        close(fd);
    }
}

static tally_status read_rest(int fd, const char *path, size_t limit, tally_buffer *content,
                              tally_error *error) {
    enum { PIECE = 16384 };
    for (size_t done = 0;;) {
        if (!tally_buffer_reserve(content, PIECE))
            return tally_fail_memory(error);
        int64_t count = tally_read_at(fd, content->data + content->length, PIECE, done);
        if (count < 0)
            return tally_fail_errno(error, errno, "cannot read \"%s\"", path);
        content->length += (size_t)count;
        done += (size_t)count;
        if (done > limit)
            return tally_fail(error, TALLY_FORMAT, "\"%s\" is larger than %zu bytes", path, limit);
        if (count < PIECE)
            return TALLY_OK;
    }
}

bool tally_is_within(const char *path, const char *root) {
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    return strncmp(path, root, length) == 0 && (!path[length] || path[length] == '/');
}

tally_status tally_check_within(int fd, const char *path, const char *root, tally_error *error) {
    if (!root)
        return TALLY_OK;
    char link[32], real[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, real, sizeof real - 1);
    if (length < 0)
        return tally_fail_errno(error, errno, "cannot ask %s where %s lies", link, path);
    real[length] = '\0';
    return tally_is_within(real, root)
               ? TALLY_OK
               : tally_fail(error, TALLY_IO, "%s is not read, since a link leads it out of %s",
                            path, root);
}

tally_status tally_read_file(const char *path, size_t limit, tally_buffer *content, bool *found,
                             tally_error *error) {
    return tally_read_file_within(path, NULL, limit, content, found, error);
}

tally_status tally_read_file_within(const char *path, const char *root, size_t limit,
                                    tally_buffer *content, bool *found, tally_error *error) {
    int fd = tally_open_file(path, O_RDONLY | O_NONBLOCK);
    if (found)
        *found = fd >= 0;
    if (fd < 0 && found && errno == ENOENT)
        return TALLY_OK;
    if (fd < 0)
        return tally_fail_errno(error, errno, "cannot open \"%s\"", path);
    tally_status status = tally_check_within(fd, path, root, error);
    if (status == TALLY_OK)
        status = read_rest(fd, path, limit, content, error);
    close(fd);
    return status;
}

int tally_open_nameless(const char *dir) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/steptally-XXXXXX", dir);
    tally_hold_standard_descriptors();
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

static void forget_temp(tally_temp_file *file) {
    free(file->temp_path);
    free(file->path);
    *file = (tally_temp_file){0};
}

tally_status tally_temp_open(tally_temp_file *file, const char *path, tally_error *error) {
    size_t size = strlen(path) + 48;
    *file = (tally_temp_file){-1, malloc(size), strdup(path)};
    if (!file->temp_path || !file->path) {
        forget_temp(file);
        return tally_fail_memory(error);
    }
    /* The name leaves out the target's, which may be too long, or one that other tools look for.
     * mkstemp would ignore the umask. */
    const char *slash = strrchr(path, '/');
    int dir_length = slash ? (int)(slash + 1 - path) : 0;
    unsigned attempt = 0;
    do {
        snprintf(file->temp_path, size, "%.*s.steptally-%ld-%u.tmp", dir_length, path,
                 (long)getpid(), attempt++);
        file->fd = tally_open_file(file->temp_path, O_RDWR | O_CREAT | O_EXCL);
    } while (file->fd < 0 && errno == EEXIST);
    if (file->fd >= 0)
        return TALLY_OK;
    int cause = errno;
    forget_temp(file);
    return tally_fail_errno(error, cause, "cannot write \"%s\"", path);
}

static tally_status fail_temp(tally_temp_file *file, tally_error *error) {
    tally_status status = tally_fail_errno(error, errno, "cannot write \"%s\"", file->path);
    tally_temp_discard(file);
    return status;
}

tally_status tally_temp_commit(tally_temp_file *file, bool durable, tally_error *error) {
    if (durable && !tally_sync_file(file->fd))
        return fail_temp(file, error);
    /* A network file system may report a failed write only now. */
    bool closed = close(file->fd) == 0 || errno == EINTR;
    file->fd = -1;
    if (!closed || rename(file->temp_path, file->path) != 0)
        return fail_temp(file, error);
    forget_temp(file);
    return TALLY_OK;
}

void tally_temp_discard(tally_temp_file *file) {
    if (!file->temp_path)
        return;
    if (file->fd >= 0)
        close(file->fd);
    unlink(file->temp_path);
    forget_temp(file);
}

tally_status tally_replace_file(const char *path, const void *bytes, size_t count, bool durable,
                                tally_error *error) {
    tally_temp_file file;
    TALLY_TRY(tally_temp_open(&file, path, error));
    if (!tally_write_all(file.fd, bytes, count))
        return fail_temp(&file, error);
    return tally_temp_commit(&file, durable, error);
}

tally_status tally_list_folder(const char *folder, bool (*wanted)(const char *), tally_names *names,
                               tally_error *error) {
    DIR *listing = tally_open_folder(folder);
    if (!listing)
        return errno == ENOMEM ? tally_fail_memory(error)
                               : tally_fail_errno(error, errno, "cannot list %s", folder);
    tally_status status = TALLY_OK;
    const struct dirent *entry;
    for (errno = 0; status == TALLY_OK && (entry = readdir(listing)); errno = 0) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && (!wanted || wanted(name)) &&
            tally_names_add(names, name, strlen(name)) == TALLY_NO_NAME)
            status = tally_fail_memory(error);
    }
    if (errno)
        status = tally_fail_errno(error, errno, "cannot list %s", folder);
    closedir(listing);
    return status;
}
