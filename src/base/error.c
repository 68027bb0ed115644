#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

void tally_set_error(tally_error *error, tally_status status, int errno_value, const char *format,
                     ...) {
    if (!error)
        return;
    /* Formatted aside, so that a message may quote the one that it replaces. */
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    size_t length = strlen(message);
    if (errno_value)
        snprintf(message + length, sizeof message - length, ": %s", strerror(errno_value));
    tally_utf8_make_printable(message);
    error->status = status;
    memcpy(error->message, message, strlen(message) + 1);
}
