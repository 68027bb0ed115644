#include "formats/tools.h"

#include <fnmatch.h>
#include <limits.h>

#include "base/file.h"

/* clang-format off */
const tally_tool tally_tools[] = {
    {"steptally", .logs = {TALLY_RUN_LOG_NAME},
     .steps = {"step"}, .epochs = {"epoch"}, .times = {"wall_time"}},
    {"MLflow", .logs = {"metrics/"}, .beside = {"meta.yaml", "params/"},
     .format = &tally_mlflow_format},
    {"TensorBoard", .logs = {"*tfevents*"}, .format = &tally_events_format},
    {"Lightning", .logs = {"metrics.csv", "metrics.jsonl"}, .configs = {"hparams.yaml"},
     .steps = {"global_step", "trainer/global_step"}},
    {"DVCLive", .logs = {"plots/metrics/"}, .has_metric_tables = true, .configs = {"params.yaml"}},
    {"Transformers", .logs = {"trainer_state.json", "checkpoint-*/trainer_state.json"},
     .steps = {"train/global_step"}},
    {"W&B", .logs = {"*.wandb"}, .copies = {"files"}, .links = {"latest-run"}},
    {"Sacred", .logs = {"metrics.json"}, .beside = {"run.json"}, .configs = {"config.json"}},
    {"older W&B", .logs = {"wandb-history.jsonl"}, .configs = {"config.yaml"}},
    {"Ray Tune", .logs = {"result.json", "progress.csv"}, .has_common_name = true,
     .configs = {"params.json"}, .steps = {"training_iteration"}},
    {"Stable-Baselines3", .logs = {"progress.csv", "progress.json"}, .has_common_name = true,
     .steps = {"time/total_timesteps"}},
    {"Spinning Up", .logs = {"progress.txt"}, .has_common_name = true, .configs = {"config.json"}},
    {"Ultralytics", .logs = {"results.csv"}, .has_common_name = true,
     .configs = {"args.yaml", "opt.yaml"}},
    {"timm", .logs = {"summary.csv"}, .has_common_name = true, .configs = {"args.yaml"}},
    {"Keras", .logs = {"training_log.csv", "training.log", "history.csv", "log.csv"},
     .has_common_name = true},
    {"MMEngine", .logs = {"scalars.json"}, .has_common_name = true},
    {"MMCV", .logs = {"*.log.json"}, .has_common_name = true},
    {"detectron2", .logs = {"metrics.json"}, .has_common_name = true, .configs = {"config.yaml"}},
    {"DETR", .logs = {"log.txt"}, .has_common_name = true},
    {"any other", .steps = {"iteration?", "iter?", "steps?"},
     .times = {"timestamp?", "datetime?", "time?", "date?"},
     .names = {"tag?", "metric?", "key?", "series?", "name?"}, .values = {"value?"}},
};
/* clang-format on */

const size_t tally_tool_count = sizeof tally_tools / sizeof *tally_tools;

bool tally_fits_log(const char *name, const char *log) {
    if (*log == '*' || (*name == *log && strchr(log, '*'))) {
        char first_level[NAME_MAX + 1];
        snprintf(first_level, sizeof first_level, "%.*s", (int)strcspn(log, "/"), log);
        return fnmatch(first_level, name, FNM_PERIOD) == 0;
    }
    return *name == *log && strcspn(log, "/") == strlen(name) && !strncmp(name, log, strlen(name));
}
