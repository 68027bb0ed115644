#include "runs/titles.h"

#include <string.h>

style state_style(tally_run_state state) {
    static const style STYLES[] = {[TALLY_STATE_UNKNOWN] = FAINT,   [TALLY_STATE_RUNNING] = ACCENT,
                                   [TALLY_STATE_FINISHED] = GOOD,   [TALLY_STATE_FAILED] = BAD,
                                   [TALLY_STATE_EXITED] = DOUBTFUL, [TALLY_STATE_KILLED] = BAD};
    return STYLES[state];
}

const char *format_title(const char *format) {
    static const char *const TITLES[][2] = {{"runlog", "run log"},  {"tensorboard", "TensorBoard"},
                                            {"csv", "CSV"},         {"jsonl", "JSONL"},
                                            {"json", "JSON"},       {"wandb", "W&B"},
                                            {"dvclive", "DVCLive"}, {"mlflow", "MLflow"}};
    for (size_t index = 0; index < COUNT_OF(TITLES); index++)
        if (strcmp(format, TITLES[index][0]) == 0)
            return TITLES[index][1];
    return format;
}
