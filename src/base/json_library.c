#include "base/json_library.h"

#include "base/library.h"

tally_status tally_jansson_load(tally_jansson *jansson, const char *feature, tally_error *error) {
#if TALLY_HAVE_JANSSON
#define SYMBOL(name) {#name, offsetof(tally_jansson, name)},
    static const tally_symbol symbols[] = {TALLY_JANSSON_FUNCTIONS(SYMBOL)};
    static const char *const files[] = {"libjansson.so.4", NULL};
    static const tally_library library = {files, "libjansson4 (or jansson)", symbols,
                                          sizeof symbols / sizeof *symbols};
    return tally_library_load(&library, feature, jansson, error);
#else
    (void)jansson;
    return tally_fail(error, TALLY_UNSUPPORTED,
                      "%s needs jansson, and steptally was built without it: install the package "
                      "libjansson-dev (or jansson-devel), then build steptally again",
                      feature);
#endif
}
