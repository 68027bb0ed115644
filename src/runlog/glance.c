#include "runlog/glance.h"

#include "runlog/format.h"
#include "runlog/reader.h"

tally_status tally_glance_at(const char *path, tally_glance *glance, tally_error *error) {
    tally_log_reader *reader;
    TALLY_TRY(tally_log_reader_open(path, 0, &reader, error));
    tally_log_summary summary = {0};
    tally_status status = tally_log_reader_summary(reader, &summary, error);
    bool has_begun =
        summary.state == TALLY_STATE_RUNNING || tally_log_reader_size(reader) > TALLY_HEADER_BYTES;
    *glance = (tally_glance){.start_time = tally_log_reader_start_time(reader),
                             .state = has_begun ? summary.state : TALLY_STATE_UNKNOWN,
                             .last_time = summary.last_time};
    memcpy(glance->run_id, tally_log_reader_run_id(reader), sizeof glance->run_id);
    tally_log_reader_free(reader);
    return status;
}
