/* Loads the input as a state's text, and then as its bytes with a right checksum. A state that was
 * taken must save, and load again. */
#include "base/base64.h"
#include "base/crc32c.h"
#include "fuzzing.h"
#include "workload.h"

static void load(const char *text) {
    tally_run_options options = tally_run_defaults();
    options.on_warning = ignore_warning;
    tally_run *run;
    require(tally_run_open(&options, &run, NULL) == TALLY_OK);
    log_every_kind(run, 0);
    if (tally_load_state(run, text, NULL) == TALLY_OK) {
        const char *saved;
        require(tally_save_state(run, &saved, NULL) == TALLY_OK);
        require(tally_load_state(run, saved, NULL) == TALLY_OK);
        log_every_kind(run, 2);
        tally_status status = tally_close(run, NULL);
        require(status == TALLY_OK || status == TALLY_NONFINITE);
    }
    tally_run_free(run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tally_buffer bytes = {0};
    tally_buffer text = {0};
    tally_put_bytes(&bytes, data, size);
    load(tally_buffer_text(&bytes));
    tally_put_u32(&bytes, tally_crc32c(0, data, size));
    for (int version = 1; version <= 2; version++) {
        tally_buffer_clear(&text);
        tally_put_format(&text, "steptally-state-%d:", version);
        tally_put_base64(&text, bytes.data, bytes.length);
        load(tally_buffer_text(&text));
    }
    tally_buffer_free(&bytes);
    tally_buffer_free(&text);
    return 0;
}
