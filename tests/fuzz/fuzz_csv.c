/* Any bytes as a file: telling formats apart, encodings, CSV, numbers and dates. */
#include "reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_in_every_way(fuzz_file("table", data, size));
    return 0;
}
