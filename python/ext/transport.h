/* A back end of steptally._backends as a transport for the C library. */
#ifndef EXT_TRANSPORT_H
#define EXT_TRANSPORT_H

#include "module.h"
#include "steptally/transport.h"

/* Collective. Checks the arguments of those names, each NULL if it was not given, and connects the
 * ranks. Returns 1 with `*transport` filled, which must be released; 0 for the serial back end,
 * which needs none; or -1 with an exception set.
 *
 * The transport's functions run Python code, and let other threads run while they wait. They
 * give TALLY_SYNC with no exception set, or TALLY_INTERRUPTED with one, as on Ctrl-C.
 * Its release leaves a pending exception as it is. */
int ext_connect(PyObject *backend, PyObject *group, PyObject *timeout, tally_transport *transport);

/* The same transport, over a channel that is already connected. Returns 0 or -1. */
int ext_transport_over(PyObject *channel, tally_transport *transport);

/* This process's rank in the whole job, whatever group the transport spans; or -1 with an exception
 * set. */
int ext_job_rank(const tally_transport *transport);

#endif
