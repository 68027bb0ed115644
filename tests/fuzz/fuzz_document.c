/* Any bytes as a file. Its seeds are the kinds of JSON document. */
#include "reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_in_every_way(fuzz_file("document", data, size));
    return 0;
}
