#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

#include "base/file.h"

tally_status tally_library_load(const tally_library *library, const char *feature, void *functions,
                                tally_error *error) {
    tally_hold_standard_descriptors();
    void *handle = NULL;
    for (const char *const *file = library->files; !handle && *file; file++)
        handle = dlopen(*file, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
    if (!handle)
        return tally_fail(error, TALLY_UNSUPPORTED,
                          "%s needs %s, which cannot be loaded: install the package %s", feature,
                          library->files[0], library->package);
    tally_status status = TALLY_OK;
    for (size_t i = 0; status == TALLY_OK && i < library->symbol_count; i++) {
        const tally_symbol *symbol = &library->symbols[i];
        void *address = dlsym(handle, symbol->name);
        if (address)
            memcpy((char *)functions + symbol->offset, &address, sizeof address);
        else
            status = tally_fail(error, TALLY_UNSUPPORTED,
                                "%s needs a newer %s, which has %s: upgrade the package %s",
                                feature, library->files[0], symbol->name, library->package);
    }
    dlclose(handle);
    return status;
}
