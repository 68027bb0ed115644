/* Loading an optional shared library when it is first needed. */
#ifndef TALLY_BASE_LIBRARY_H
#define TALLY_BASE_LIBRARY_H

#include "base/error.h"

/* A function of the library, and where its address goes in a struct of function pointers. */
typedef struct tally_symbol {
    const char *name;
    size_t offset;
} tally_symbol;

typedef struct tally_library {
    const char *const *files; /* Tried in order; ends with NULL. */
    const char *package;      /* What to install when none loads. */
    const tally_symbol *symbols;
    size_t symbol_count;
} tally_library;

/* Fills the struct `functions`, or gives TALLY_UNSUPPORTED with a message that starts with
 * `feature`. A library stays loaded for good, so there is nothing to release. */
tally_status tally_library_load(const tally_library *library, const char *feature, void *functions,
                                tally_error *error);

#endif
