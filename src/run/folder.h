/* Choosing a run's folder. */
#ifndef TALLY_RUN_FOLDER_H
#define TALLY_RUN_FOLDER_H

#include "base/buffer.h"

/* Makes `dir` if need be, and puts its real path in `path`. With `must_be_new`, a folder that holds
 * a run gives way to the first of "dir-2", "dir-3" and so on that does not exist. No two callers
 * get the same one, since each leaves an empty run log there. */
tally_status tally_choose_folder(const char *dir, bool must_be_new, tally_buffer *path,
                                 tally_error *error);

#endif
