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
    {"LLaMA-Factory", .logs = {"trainer_log.jsonl"}, .configs = {"training_args.yaml"}},
    {"Ray Tune", .logs = {"result.json", "progress.csv"}, .has_common_name = true,
     .configs = {"params.json"}, .steps = {"training_iteration?"},
     .usual_keys = {"training_iteration"}, .config_key = "config/"},
    {"Stable-Baselines3", .logs = {"progress.csv", "progress.json"}, .has_common_name = true,
     .steps = {"time/total_timesteps?"}},
    {"OpenAI Baselines", .steps = {"misc/total_timesteps?"}},
    {"garage, rlkit", .logs = {"progress.csv"}, .has_common_name = true,
     .configs = {"variant.json"}, .steps = {"evaluation/iteration?"}},
    {"Spinning Up", .logs = {"progress.txt"}, .has_common_name = true, .configs = {"config.json"}},
    {"Ultralytics", .logs = {"results.csv"}, .has_common_name = true,
     .configs = {"args.yaml", "opt.yaml"}},
    {"timm", .logs = {"summary.csv"}, .has_common_name = true, .configs = {"args.yaml"}},
    {"Keras, fastai", .has_common_name = true,
     .logs = {"training_log.csv", "training.log", "training.csv", "history.csv", "log.csv"}},
    {"MMEngine", .logs = {"scalars.json"}, .has_common_name = true, .writes_only_jsonl = true,
     .usual_keys = {"step", "lr", "time", "data_time"}, .training = {"iter", "epoch", "lr"}},
    {"MMCV", .logs = {"*.log.json"}, .has_common_name = true, .writes_only_jsonl = true,
     .usual_keys = {"mode", "epoch", "iter"}, .training = {"mode=train"}, .config_line = "env_info"},
    {"detectron2", .logs = {"metrics.json", "training_metrics.json"}, .has_common_name = true,
     .configs = {"config.yaml"}},
    {"DETR, MAE", .logs = {"log.txt"}, .has_common_name = true},
    {"CatBoost", .logs = {"learn_error.tsv"}},
    {"CatBoost's validation", .logs = {"test_error.tsv"}},
    {"fairseq", .counts = {"num_updates?"}},
    {"any tool",
     .configs = {"hparams.yaml", "args.yaml", "config.yaml", "config.json", "params.json",
                 "opt.yaml", ".hydra/config.yaml"},
     .steps = {"iteration?", "iter?", "steps?", "current_steps?"},
     .counts = {"total_timesteps?", "timesteps?", "total_steps?", "update?", "itr?", "episode?",
                "batch?", "batch_idx?"},
     .times = {"timestamp?", "datetime?", "time?", "date?"},
     .names = {"tag?", "metric?", "key?", "series?", "name?"}, .values = {"value?"}},
};
/* clang-format on */

const size_t tally_tool_count = sizeof tally_tools / sizeof *tally_tools;

/* A search for runs asks this of every file in a data set, so most names fail by a character. */
bool tally_fits_log(const char *name, const char *log) {
    if (*log == '*' ? !strchr(name, log[1]) : *name != *log)
        return false;
    if (!strchr(log, '/'))
        return strchr(log, '*') ? fnmatch(log, name, FNM_PERIOD) == 0 : strcmp(name, log) == 0;
    char first_level[NAME_MAX + 1];
    snprintf(first_level, sizeof first_level, "%.*s", (int)strcspn(log, "/"), log);
    return fnmatch(first_level, name, FNM_PERIOD) == 0;
}

bool tally_is_log_of(const tally_tool *tool, const char *path) {
    const char *const *log = tool->logs;
    while (*log && !tally_fits_log(basename(path), *log))
        log++;
    return *log;
}

const tally_tool *tally_tool_with_log(const char *path) {
    for (size_t i = 0; i < tally_tool_count; i++)
        if (tally_is_log_of(&tally_tools[i], path))
            return &tally_tools[i];
    return NULL;
}
