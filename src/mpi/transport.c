/* A transport over nonblocking MPI calls, which are the only ones whose wait can be bounded. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "steptally/mpi.h"

/* Among this few ranks, messages between all pairs beat setting up a nonblocking collective. */
enum { MOST_PAIRWISE_RANKS = 8 };
enum { TESTS_BETWEEN_CLOCKS = 64 };
static const double SPIN_SECONDS = 0.01;

typedef struct mpi_link {
    MPI_Comm communicator;
    int rank;
    int world_size;
    double timeout;
    bool stranded; /* A request is unfinished, so MPI may yet write to this struct and `blocks`. */
    char *blocks;
    size_t capacity;
    MPI_Request requests[2 * MOST_PAIRWISE_RANKS];
} mpi_link;

static tally_status set_status(tally_error *error, tally_status status) {
    if (error)
        error->status = status;
    return status;
}

/* Fills `error`, which may be NULL, and yields the status. */
#define fail(error, status, ...)                                                                   \
    ((void)((error) ? snprintf((error)->message, sizeof((error)->message), __VA_ARGS__) : 0),      \
     set_status(error, status))

static bool mpi_is_running(void) {
    int initialized = 0, finalized = 0;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    return initialized && !finalized;
}

/* Waits for the first `count` requests, whose start gave `code`. */
static tally_status finish(mpi_link *link, int code, int count, const char *advice,
                           tally_error *error) {
    link->stranded = true;
    double start = 0;
    for (unsigned tests = 1; code == MPI_SUCCESS; tests++) {
        int done = 0;
        code = MPI_Testall(count, link->requests, &done, MPI_STATUSES_IGNORE);
        if (code == MPI_SUCCESS && done) {
            link->stranded = false;
            return TALLY_OK;
        }
        if (tests % TESTS_BETWEEN_CLOCKS)
            continue;
        double now = MPI_Wtime();
        start = tests == TESTS_BETWEEN_CLOCKS ? now : start;
        if (now - start > link->timeout)
            return fail(error, TALLY_SYNC, "rank %d waited %g s for another rank%s", link->rank,
                        link->timeout, advice);
        if (now - start > SPIN_SECONDS)
            nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    }
    char detail[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(code, detail, &length);
    return fail(error, TALLY_SYNC, "rank %d lost the other ranks (mpi: %s)", link->rank, detail);
}

static int start_pairwise(mpi_link *link, int block_size, int *count) {
    int code = MPI_SUCCESS;
    const char *mine = link->blocks + (size_t)link->rank * (size_t)block_size;
    for (int peer = 0; peer < link->world_size && code == MPI_SUCCESS; peer++) {
        if (peer == link->rank)
            continue;
        code = MPI_Isend(mine, block_size, MPI_BYTE, peer, 0, link->communicator,
                         &link->requests[(*count)++]);
        if (code == MPI_SUCCESS)
            code = MPI_Irecv(link->blocks + (size_t)peer * (size_t)block_size, block_size, MPI_BYTE,
                             peer, 0, link->communicator, &link->requests[(*count)++]);
    }
    return code;
}

static tally_status all_gather(void *self, const void *block, size_t block_size, void *blocks,
                               tally_error *error) {
    mpi_link *link = self;
    if (!mpi_is_running())
        return fail(error, TALLY_SYNC, "MPI has been finalised; close the run before MPI_Finalize");
    if (block_size > INT_MAX)
        return fail(error, TALLY_SYNC, "%zu bytes are too many for one MPI call", block_size);
    size_t total = block_size * (size_t)link->world_size;
    if (total > link->capacity || total < link->capacity / 16 || !link->blocks) {
        free(link->blocks);
        link->blocks = malloc(total + 1);
        link->capacity = total;
        if (!link->blocks)
            return fail(error, TALLY_NO_MEMORY, "out of memory");
    }
    memcpy(link->blocks + (size_t)link->rank * block_size, block, block_size);

    int code, count = 0;
    if (link->world_size <= MOST_PAIRWISE_RANKS)
        code = start_pairwise(link, (int)block_size, &count);
    else
        code = MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, link->blocks, (int)block_size, MPI_BYTE,
                              link->communicator, &link->requests[count++]);
    tally_status status = finish(
        link, code, count,
        ", which is stuck, gone or in another call; if it is only slow, raise the timeout", error);
    if (status == TALLY_OK)
        memcpy(blocks, link->blocks, total);
    return status;
}

static void release(void *self) {
    mpi_link *link = self;
    if (mpi_is_running()) {
        if (link->stranded)
            return;
        MPI_Comm_free(&link->communicator);
    }
    free(link->blocks);
    free(link);
}

tally_status tally_mpi_connect(MPI_Comm communicator, double timeout, tally_transport *transport,
                               tally_error *error) {
    if (!mpi_is_running())
        return fail(error, TALLY_INVALID, "MPI is not running; call MPI_Init first");
    if (!(timeout > 0))
        return fail(error, TALLY_INVALID, "the timeout must be above 0 seconds, not %g", timeout);
    int joins_two_groups = 0;
    if (communicator != MPI_COMM_NULL)
        MPI_Comm_test_inter(communicator, &joins_two_groups);
    if (communicator == MPI_COMM_NULL || joins_two_groups)
        return fail(error, TALLY_INVALID, "pass an intracommunicator that this rank belongs to");

    mpi_link *link = calloc(1, sizeof *link);
    if (!link)
        return fail(error, TALLY_NO_MEMORY, "out of memory");
    link->timeout = timeout;
    MPI_Comm_rank(communicator, &link->rank);
    MPI_Comm_size(communicator, &link->world_size);
    int code = MPI_Comm_idup(communicator, &link->communicator, &link->requests[0]);
    tally_status status = finish(
        link, code, 1,
        " to connect. Every rank must make this call; a run of one rank needs no transport", error);
    if (status != TALLY_OK) {
        release(link);
        return status;
    }
    MPI_Comm_set_errhandler(link->communicator, MPI_ERRORS_RETURN);
    *transport = (tally_transport){sizeof *transport, "mpi",  link->rank, link->world_size, link,
                                   all_gather,        release};
    return TALLY_OK;
}
