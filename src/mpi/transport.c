/* A transport over nonblocking MPI calls, which are the only ones whose wait can be bounded. */
#include <limits.h>
#include <stddef.h>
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
    size_t received_size; /* The operation under way receives so much, at the start of `blocks`. */
    int request_count;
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

static tally_status fail_lost(const mpi_link *link, int code, tally_error *error) {
    char detail[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(code, detail, &length);
    return fail(error, TALLY_SYNC, "rank %d lost the other ranks (mpi: %s)", link->rank, detail);
}

static tally_status check_running(tally_error *error) {
    if (!mpi_is_running())
        return fail(error, TALLY_SYNC, "MPI has been finalised; close the run before MPI_Finalize");
    return TALLY_OK;
}

/* For requests whose start gave `code`. */
static tally_status note_start(mpi_link *link, int code, tally_error *error) {
    link->stranded = true;
    return code == MPI_SUCCESS ? TALLY_OK : fail_lost(link, code, error);
}

static tally_status test(mpi_link *link, tally_error *error) {
    int done = 0;
    int code = MPI_Testall(link->request_count, link->requests, &done, MPI_STATUSES_IGNORE);
    if (code != MPI_SUCCESS)
        return fail_lost(link, code, error);
    link->stranded = !done;
    return TALLY_OK;
}

static tally_status wait_for_requests(mpi_link *link, double waited, const char *advice,
                                      tally_error *error) {
    double start = 0;
    for (unsigned tests = 1;; tests++) {
        tally_status status = test(link, error);
        if (status != TALLY_OK || !link->stranded)
            return status;
        if (tests % TESTS_BETWEEN_CLOCKS)
            continue;
        double now = MPI_Wtime();
        start = tests == TESTS_BETWEEN_CLOCKS ? now : start;
        if (waited + now - start > link->timeout)
            return fail(error, TALLY_SYNC, "rank %d waited %g s for another rank%s", link->rank,
                        link->timeout, advice);
        if (now - start > SPIN_SECONDS)
            nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    }
}

/* Makes room for `count` blocks, and copies this rank's to the one at `own`. */
static tally_status place_block(mpi_link *link, const void *block, size_t block_size, int own,
                                int count, tally_error *error) {
    if (check_running(error) != TALLY_OK)
        return TALLY_SYNC;
    if (block_size > INT_MAX)
        return fail(error, TALLY_SYNC, "%zu bytes are too many for one MPI call", block_size);
    size_t total = block_size * (size_t)count;
    if (total > link->capacity || total < link->capacity / 16 || !link->blocks) {
        free(link->blocks);
        link->blocks = malloc(total + 1);
        link->capacity = total;
        if (!link->blocks)
            return fail(error, TALLY_NO_MEMORY, "out of memory");
    }
    memcpy(link->blocks + (size_t)own * block_size, block, block_size);
    link->request_count = 0;
    return TALLY_OK;
}

/* Sends the block at `own` to `peer`, and receives the peer's at `theirs`. */
static int post_swap(mpi_link *link, int peer, size_t block_size, int own, int theirs) {
    int code = MPI_Isend(link->blocks + (size_t)own * block_size, (int)block_size, MPI_BYTE, peer,
                         0, link->communicator, &link->requests[link->request_count++]);
    if (code != MPI_SUCCESS)
        return code;
    return MPI_Irecv(link->blocks + (size_t)theirs * block_size, (int)block_size, MPI_BYTE, peer, 0,
                     link->communicator, &link->requests[link->request_count++]);
}

static tally_status start_all_gather(void *self, const void *block, size_t block_size,
                                     tally_error *error) {
    mpi_link *link = self;
    tally_status status = place_block(link, block, block_size, link->rank, link->world_size, error);
    if (status != TALLY_OK)
        return status;
    link->received_size = block_size * (size_t)link->world_size;
    int code = MPI_SUCCESS;
    if (link->world_size > MOST_PAIRWISE_RANKS)
        code = MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, link->blocks, (int)block_size, MPI_BYTE,
                              link->communicator, &link->requests[link->request_count++]);
    else
        for (int peer = 0; peer < link->world_size && code == MPI_SUCCESS; peer++)
            if (peer != link->rank)
                code = post_swap(link, peer, block_size, link->rank, peer);
    return note_start(link, code, error);
}

static tally_status start_swap(void *self, int peer, const void *block, size_t block_size,
                               tally_error *error) {
    mpi_link *link = self;
    tally_status status = place_block(link, block, block_size, 1, 2, error);
    if (status != TALLY_OK)
        return status;
    link->received_size = block_size;
    return note_start(link, post_swap(link, peer, block_size, 1, 0), error);
}

static tally_status is_done(void *self, bool *done, tally_error *error) {
    mpi_link *link = self;
    tally_status status = check_running(error);
    if (status == TALLY_OK)
        status = test(link, error);
    *done = !link->stranded;
    return status;
}

static tally_status receive(mpi_link *link, double waited, void *received, tally_error *error) {
    tally_status status = wait_for_requests(
        link, waited,
        ", which is stuck, gone or in another call; if it is only slow, raise the timeout", error);
    if (status == TALLY_OK)
        memcpy(received, link->blocks, link->received_size);
    return status;
}

static tally_status finish(void *self, double waited, void *received, tally_error *error) {
    tally_status status = check_running(error);
    return status == TALLY_OK ? receive(self, waited, received, error) : status;
}

static tally_status all_gather(void *self, const void *block, size_t block_size, void *blocks,
                               tally_error *error) {
    tally_status status = start_all_gather(self, block, block_size, error);
    return status == TALLY_OK ? receive(self, 0, blocks, error) : status;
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

/* What the first release knew of a transport. */
static const size_t FIRST_SIZE = offsetof(tally_transport, start_all_gather);

tally_status tally_mpi_connect_sized(MPI_Comm communicator, double timeout,
                                     tally_transport *transport, size_t size, tally_error *error) {
    if (size < FIRST_SIZE)
        return fail(error, TALLY_INVALID, "pass the transport's sizeof as its size");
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
    link->request_count = 1;
    tally_status status = note_start(link, code, error);
    if (status == TALLY_OK)
        status = wait_for_requests(
            link, 0,
            " to connect. Every rank must make this call; a run of one rank needs no transport",
            error);
    if (status != TALLY_OK) {
        release(link);
        return status;
    }
    MPI_Comm_set_errhandler(link->communicator, MPI_ERRORS_RETURN);
    size = size < sizeof *transport ? size : sizeof *transport;
    tally_transport whole = {size,       "mpi",      link->rank, link->world_size,
                             link,       all_gather, release,    start_all_gather,
                             start_swap, is_done,    finish};
    memcpy(transport, &whole, size);
    return TALLY_OK;
}

/* Programs that were compiled against the first release call this, with a smaller struct. */
#undef tally_mpi_connect
tally_status tally_mpi_connect(MPI_Comm communicator, double timeout, tally_transport *transport,
                               tally_error *error) {
    return tally_mpi_connect_sized(communicator, timeout, transport, FIRST_SIZE, error);
}
