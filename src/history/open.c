/* Opening a path: the reader for what is found there. */
#include "history/reader.h"

static tally_status open_path(tally_reader *reader, const char *path, tally_error *error) {
    TALLY_TRY(tally_locate_run(reader, path, error));
    return tally_reader_open_source(reader, error);
}

tally_status tally_reader_open(const char *path, tally_reader **reader, tally_error *error) {
    return tally_reader_open_within(path, NULL, reader, error);
}

tally_status tally_reader_open_within(const char *path, const char *root, tally_reader **reader,
                                      tally_error *error) {
    *reader = NULL;
    if (!path || !*path)
        return tally_fail(error, TALLY_INVALID, "the path to read is empty");
    tally_reader *self = tally_reader_new(root);
    tally_status status = self ? open_path(self, path, error) : tally_fail_memory(error);
    if (status == TALLY_OK)
        *reader = self;
    else
        tally_reader_free(self);
    return status;
}
