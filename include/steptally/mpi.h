/* The MPI transport. It is a library of its own: link steptally::mpi, or -lsteptally_mpi. */
#ifndef STEPTALLY_MPI_H
#define STEPTALLY_MPI_H

#include <mpi.h>

#include "steptally/transport.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Collective over `communicator`, an intracommunicator. Fills `*transport`, which works on a
 * duplicate of it; give that to one run or group, which releases it.
 *
 * This call, and each later wait for the other ranks, gives TALLY_SYNC after `timeout` seconds. MPI
 * cannot cancel a collective, so its buffers then stay allocated, and MPI_Finalize may wait for the
 * missing rank: end the job with MPI_Abort. MPI is called only on the thread that calls the run. */
TALLY_API tally_status tally_mpi_connect(MPI_Comm communicator, double timeout,
                                         tally_transport *transport, tally_error *error);

/* The same, for a struct of `size` bytes. The function above fills only the fields up to `release`,
 * since its caller may know no others, so this macro sends a call to it here. */
TALLY_API tally_status tally_mpi_connect_sized(MPI_Comm communicator, double timeout,
                                               tally_transport *transport, size_t size,
                                               tally_error *error);
#define tally_mpi_connect(communicator, timeout, transport, error)                                 \
    tally_mpi_connect_sized(communicator, timeout, transport, sizeof(tally_transport), error)

#ifdef __cplusplus
}
#endif

#endif
