#include "base/warnings.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

typedef struct warning {
    struct warning *next;
    char message[];
} warning;

/* A lock-free stack: a fork can then never catch it locked. */
struct tally_warnings {
    _Atomic(warning *) newest;
    atomic_int references;
    bool (*on_wait)(void *context);
    void *wait_context;
};

static void print_warning(void *context, const char *message) {
    (void)context;
    fprintf(stderr, "steptally: warning: %s\n", message);
}

tally_warnings *tally_warnings_new(void) {
    tally_warnings *warnings = calloc(1, sizeof *warnings);
    if (warnings)
        atomic_init(&warnings->references, 1);
    return warnings;
}

tally_warnings *tally_warnings_retain(tally_warnings *warnings) {
    atomic_fetch_add(&warnings->references, 1);
    return warnings;
}

void tally_warnings_release(tally_warnings *warnings) {
    if (warnings && atomic_fetch_sub(&warnings->references, 1) == 1) {
        for (warning *at = atomic_load(&warnings->newest), *next; at; at = next) {
            next = at->next;
            free(at);
        }
        free(warnings);
    }
}

void tally_warn(tally_warnings *warnings, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    tally_utf8_make_printable(message);

    size_t size = strlen(message) + 1;
    warning *added = malloc(sizeof *added + size);
    if (!added) {
        print_warning(NULL, message);
        return;
    }
    memcpy(added->message, message, size);
    added->next = atomic_load(&warnings->newest);
    while (!atomic_compare_exchange_weak(&warnings->newest, &added->next, added)) {
    }
}

void tally_warnings_deliver(tally_warnings *warnings, tally_warning_hook hook, void *context) {
    if (!atomic_load_explicit(&warnings->newest, memory_order_relaxed))
        return;
    warning *oldest = NULL;
    for (warning *at = atomic_exchange(&warnings->newest, NULL), *next; at; at = next) {
        next = at->next;
        at->next = oldest;
        oldest = at;
    }
    for (warning *at = oldest, *next; at; at = next) {
        next = at->next;
        (hook ? hook : print_warning)(context, at->message);
        free(at);
    }
}

void tally_warnings_on_wait(tally_warnings *warnings, bool (*hook)(void *context), void *context) {
    warnings->on_wait = hook;
    warnings->wait_context = context;
}

bool tally_keep_waiting(tally_warnings *warnings) {
    return !warnings->on_wait || warnings->on_wait(warnings->wait_context);
}
