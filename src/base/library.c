#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

static tally_status bind_symbols(const tally_library *library, void *handle, const char *feature,
                                 void *functions, tally_error *error) {
    for (size_t i = 0; i < library->symbol_count; i++) {
        const tally_symbol *symbol = &library->symbols[i];
        void *address = dlsym(handle, symbol->name);
        if (!address)
            return tally_fail(error, TALLY_UNSUPPORTED,
                              "%s needs a newer %s, which has %s: upgrade the package %s", feature,
                              library->files[0], symbol->name, library->package);
        memcpy((char *)functions + symbol->offset, &address, sizeof address);
    }
    return TALLY_OK;
}

tally_status tally_library_load(const tally_library *library, const char *feature, void *functions,
                                tally_error *error) {
    for (const char *const *file = library->files; *file; file++) {
        void *handle = dlopen(*file, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
        if (!handle)
            continue;
        tally_status status = bind_symbols(library, handle, feature, functions, error);
        dlclose(handle);
        return status;
    }
    return tally_fail(error, TALLY_UNSUPPORTED,
                      "%s needs %s, which cannot be loaded: install the package %s", feature,
                      library->files[0], library->package);
}
