/* Any text as a setting's key, its text, its JSON, and the message of a config event. */
#include <string.h>

#include "base/secrets.h"
#include "base/utf8.h"
#include "fuzzing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    TALLY_FREED char *text = strndup((const char *)data, size);
    require(text);
    bool is_valid = tally_utf8_is_valid(text, strlen(text));
    const tally_setting settings[] = {{.key = text, .kind = TALLY_SETTING_NULL},
                                      {.key = "a", .kind = TALLY_SETTING_TEXT, .text = text},
                                      {.key = "a", .kind = TALLY_SETTING_JSON, .text = text}};
    TALLY_SCOPED(tally_buffer_free) tally_buffer space = {0};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        tally_setting masked;
        require(tally_mask_setting(&settings[i], &space, &masked));
        const char *result = masked.text ? masked.text : masked.key;
        require(strcmp(result, text) == 0 || strstr(result, "***"));
        require(!is_valid || tally_utf8_is_valid(result, strlen(result)));
    }
    tally_put_masked_change(&space, text);
    return 0;
}
