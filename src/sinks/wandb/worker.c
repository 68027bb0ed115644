#include "sinks/wandb/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

enum { LOOK_MILLISECONDS = 50, EXIT_LOOK_MILLISECONDS = 5, LAST_LOOKS = 40 };

const char *tally_wandb_worker_variable(const tally_wandb_worker *worker, const char *name) {
    size_t length = strlen(name);
    for (size_t at = 0; at < worker->environment.length;) {
        const char *entry = (const char *)worker->environment.data + at;
        if (!strncmp(entry, name, length) && entry[length] == '=')
            return entry + length + 1;
        at += strlen(entry) + 1;
    }
    return "";
}

/* Pointers to the words, and then NULL. */
static char **list_of(const tally_buffer *words) {
    size_t count = 0;
    for (size_t at = 0; at < words->length; at++)
        count += !words->data[at];
    char **list = (char **)calloc(count + 1, sizeof *list);
    for (size_t index = 0, at = 0; list && index < count; index++) {
        list[index] = (char *)words->data + at;
        at += strlen(list[index]) + 1;
    }
    return list;
}

/* Gives an errno value. The process keeps this thread's blocked signals, so it outlasts the SIGTERM
 * that a scheduler sends to all of a job's processes, and can take the job's last rows. */
static int spawn(pid_t *pid, char **command, char **environment, int socket) {
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    bool is_ready =
        !posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO) &&
        !posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) &&
        !posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    int cause =
        is_ready ? posix_spawn(pid, command[0], &files, &attributes, command, environment) : ENOMEM;
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

static tally_status launch(tally_wandb_worker *worker, char **command, char **environment,
                           tally_error *error) {
    int ends[2];
    if (!tally_open_socket_pair(ends))
        return tally_fail_errno(error, errno, "cannot make a socket for the W&B SDK's process");
    pid_t pid = 0;
    int cause = spawn(&pid, command, environment, ends[1]);
    close(ends[1]);
    if (cause) {
        close(ends[0]);
        return tally_fail_errno(error, cause, "cannot run \"%s\" for the W&B SDK", command[0]);
    }
    worker->pid = pid;
    worker->socket = ends[0];
    return TALLY_OK;
}

static tally_status start(tally_wandb_worker *worker, tally_error *error) {
    char **command = list_of(&worker->command), **environment = list_of(&worker->environment);
    tally_status status = command && *command && environment
                              ? launch(worker, command, environment, error)
                              : tally_fail_memory(error);
    free((void *)command);
    free((void *)environment);
    return status;
}

/* A fork of the job may hold a copy of the worker's end, which hides its death from the socket. */
static bool has_ended(const tally_wandb_worker *worker) {
    siginfo_t ended = {0};
    return waitid(P_PID, (id_t)worker->pid, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           ended.si_pid;
}

static tally_status fail_for_death(tally_error *error) {
    return tally_fail(error, TALLY_IO, "the W&B SDK's process has ended unexpectedly");
}

static tally_status wait_for(const tally_wandb_worker *worker, const tally_sink_context *context,
                             short events, tally_error *error) {
    struct pollfd watched = {.fd = worker->socket, .events = events};
    while (poll(&watched, 1, LOOK_MILLISECONDS) <= 0) {
        if (tally_sink_is_abandoned(context))
            return tally_fail(error, TALLY_CLOSED, "the run has stopped waiting for it");
        if (has_ended(worker))
            return fail_for_death(error);
    }
    return TALLY_OK;
}

tally_status tally_wandb_worker_call(tally_wandb_worker *worker, const tally_sink_context *context,
                                     const tally_buffer *request, tally_buffer *reply,
                                     tally_error *error) {
    if (!worker->pid)
        TALLY_TRY(start(worker, error));
    for (size_t sent = 0; sent < request->length;) {
        TALLY_TRY(wait_for(worker, context, POLLOUT, error));
        ssize_t count = send(worker->socket, request->data + sent, request->length - sent,
                             MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0 && errno != EAGAIN)
            return fail_for_death(error);
        sent += count < 0 ? 0 : (size_t)count;
    }
    for (bool is_whole = false; !is_whole;) {
        TALLY_TRY(wait_for(worker, context, POLLIN, error));
        char piece[4096];
        ssize_t count = recv(worker->socket, piece, sizeof piece, 0);
        if (count <= 0)
            return fail_for_death(error);
        tally_put_bytes(reply, piece, (size_t)count);
        is_whole = piece[count - 1] == '\n';
    }
    return TALLY_OK;
}

void tally_wandb_worker_stop(tally_wandb_worker *worker, const tally_sink_context *context,
                             bool has_rows) {
    if (!worker->pid)
        return;
    shutdown(worker->socket, SHUT_RDWR); /* For the copies that forks of the job hold, too. */
    close(worker->socket);
    /* Even an abandoned sink has the time to collect a process that was killed. */
    int looks_left = LAST_LOOKS;
    while (waitpid(worker->pid, NULL, WNOHANG) == 0 && looks_left) {
        if (tally_sink_is_abandoned(context)) {
            looks_left--;
            if (!has_rows)
                kill(-worker->pid, SIGKILL);
        }
        poll(NULL, 0, EXIT_LOOK_MILLISECONDS);
    }
    worker->pid = 0;
}
