/* The key in MLflow of each series, or of each setting. No two names share one.
 *
 * A legal name is its own key; any other is respelled with a hash of itself, the same in every run.
 * Where that key is taken, or is a file store's folder, the later name yields. So that this holds
 * over any number of processes, a tag on the MLflow run records each key that is not its name. */
#ifndef TALLY_SINKS_MLFLOW_KEYS_H
#define TALLY_SINKS_MLFLOW_KEYS_H

#include "sinks/mlflow/remote.h"

/* From texts to the numbers of keys. */
typedef struct tally_key_index {
    tally_names texts;
    tally_numbers keys;
} tally_key_index;

/* All zeros is empty. */
typedef struct tally_mlflow_keys {
    const char *list; /* "metrics" or "params". */
    size_t reserve;   /* Characters that a key leaves free for a prefix. */
    tally_names keys;
    tally_names folders; /* Each start of a key that a "/" follows. */
    tally_key_index by_name;
    tally_key_index by_tag;
    tally_mlflow_pairs unsent_tags; /* They must be sent before their keys are used. */
} tally_mlflow_keys;

/* Replaces `keys` by those in `list` of the reply to runs/get. */
tally_status tally_mlflow_keys_load(tally_mlflow_keys *keys, tally_reply run, const char *list,
                                    size_t reserve, tally_error *error);

/* The number in `keys->keys` of the key for `name`, which is `wanted` if it can be. */
tally_status tally_mlflow_key_for(tally_mlflow_keys *keys, tally_mlflow_api *api, const char *name,
                                  const char *wanted, uint32_t *key, tally_error *error);

void tally_mlflow_keys_free(tally_mlflow_keys *keys);

#endif
