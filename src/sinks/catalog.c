#include "sinks/catalog.h"

#include <string.h>

#include "base/error.h"

tally_status tally_sink_named(const char *name, tally_sink *sink, tally_error *error) {
    if (!strcmp(name, "tensorboard"))
        return tally_tensorboard_sink(sink, error);
    if (!strcmp(name, "csv"))
        return tally_csv_sink(sink, error);
    if (!strcmp(name, "jsonl"))
        return tally_jsonl_sink(sink, error);
    size_t length = strcspn(name, ":");
    if (length == strlen("mlflow") && !strncmp(name, "mlflow", length))
        return tally_mlflow_sink(name[length] ? name + length + 1 : NULL, sink, error);
    /* What follows a colon may be an address with a password in it. */
    return tally_fail(error, TALLY_INVALID,
                      "there is no sink \"%.*s%s\"; use \"tensorboard\", \"csv\", \"jsonl\", "
                      "\"mlflow\" or \"mlflow:URI\"",
                      length < 100 ? (int)length : 100, name, name[length] ? ":..." : "");
}
