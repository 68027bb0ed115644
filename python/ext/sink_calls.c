/* What the sinks that call Python share. */
#include "sinks.h"

#include "base/error.h"

#if PY_VERSION_HEX < 0x030D0000
#define Py_IsFinalizing _Py_IsFinalizing
#endif

bool ext_python_is_gone(void) { return !Py_IsInitialized() || Py_IsFinalizing(); }

tally_status ext_fail_with_exception(tally_error *error, tally_status status) {
    PyObject *exception = ext_take_exception();
    char message[sizeof error->message];
    ext_message_of(exception, message, sizeof message);
    tally_set_error(error, status, 0, "%s", *message ? message : Py_TYPE(exception)->tp_name);
    Py_DECREF(exception);
    return status;
}

tally_status ext_fail_to_open(const tally_sink_context *context, tally_error *error) {
    if (!ext_is_interrupted())
        return ext_fail_with_exception(error, TALLY_UNSUPPORTED);
    if (!context->live) /* A part goes on without a sink that it was not given. */
        ext_put_off_interrupt();
    return tally_fail(error, TALLY_INTERRUPTED, "the opening of a sink was interrupted");
}
