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

#ifdef __cplusplus
}
#endif

#endif
