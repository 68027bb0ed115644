#include "view/runs/extent.h"

#include "base/run_state.h"

void tally_json_add_status(tally_json *document, const tally_run_info *info,
                           const tally_extent *extent) {
    tally_json_string(document, "format", info->format);
    tally_json_string(document, "run_id", info->run_id);
    tally_json_string(document, "status", tally_run_state_name(info->state));
    tally_json_int(document, "rows", extent->row_count);
    tally_json_optional(document, "step", extent->row_count > 0, tally_int(extent->last_step));
    tally_json_time(document, "started",
                    isnan(info->start_time) ? extent->first_time : info->start_time);
    tally_json_time(document, "updated", info->update_time);
}
