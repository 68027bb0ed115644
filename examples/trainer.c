/* Fits a line to noisy points by gradient descent, and logs through the public header alone.
 *
 *     cc trainer.c $(pkg-config --cflags --libs steptally) -o trainer
 *     ./trainer runs/line && steptally show runs/line
 */
#include <stdio.h>

#include <steptally/steptally.h>

enum { EPOCHS = 5, STEPS = 100, BATCH = 16 };
static const double learning_rate = 0.05;

/* Returns from the calling function if the call fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        tally_status status = (call);                                                              \
        if (status != TALLY_OK)                                                                    \
            return status;                                                                         \
    } while (0)

typedef struct line {
    double slope, intercept;
} line;

/* Between -1 and 1. */
static double draw(uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1;
    return (double)(*seed >> 11) * 0x1p-52 - 1;
}

/* Takes one step towards y = 3x + 1, and returns the batch's mean squared error. */
static double train_step(line *model, uint64_t *seed) {
    line gradient = {0, 0};
    double loss = 0;
    for (int sample = 0; sample < BATCH; sample++) {
        double x = draw(seed);
        double miss = model->slope * x + model->intercept - (3 * x + 1 + 0.1 * draw(seed));
        loss += miss * miss / BATCH;
        gradient.slope += 2 * miss * x / BATCH;
        gradient.intercept += 2 * miss / BATCH;
    }
    model->slope -= learning_rate * gradient.slope;
    model->intercept -= learning_rate * gradient.intercept;
    return loss;
}

static tally_status train(tally_run *run, tally_error *error) {
    /* A metric is looked up once, and logged through its handle. */
    tally_metric *loss, *slope, *samples;
    tally_metric_options on_epoch_too = tally_metric_defaults();
    on_epoch_too.on_epoch = true;
    tally_metric_options total = tally_metric_defaults();
    total.reduce = TALLY_TOTAL;
    TRY(tally_define(run, "loss", &on_epoch_too, &loss, error));
    TRY(tally_define(run, "slope", NULL, &slope, error));
    TRY(tally_define(run, "samples", &total, &samples, error));

    line model = {0, 0};
    uint64_t seed = 1;
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        for (int step = 0; step < STEPS; step++) {
            TRY(tally_log(loss, tally_float(train_step(&model, &seed)), tally_int(BATCH), error));
            TRY(tally_log(slope, tally_float(model.slope), tally_int(1), error));
            TRY(tally_log(samples, tally_int(BATCH), tally_int(1), error));
            TRY(tally_commit(run, NULL, error));
        }
        TRY(tally_end_epoch(run, NULL, error));
        tally_value mean;
        if (tally_latest(run, "loss_epoch", &mean))
            printf("epoch %d: loss %.4f\n", epoch, mean.as_float);
    }
    return tally_close(run, error);
}

int main(int argc, char **argv) {
    const char *const sinks[] = {"tensorboard", "csv"};
    const tally_setting config[] = {{"lr", TALLY_SETTING_NUMBER, tally_float(learning_rate), NULL}};
    tally_run_options options = tally_run_defaults();
    options.dir = argc > 1 ? argv[1] : "runs/line";
    options.sinks = sinks;
    options.sink_count = 2;
    options.config = config;
    options.config_count = 1;

    tally_run *run;
    tally_error error;
    tally_status status = tally_run_open(&options, &run, &error);
    if (status == TALLY_OK)
        status = train(run, &error);
    if (status != TALLY_OK)
        fprintf(stderr, "trainer: %s\n", error.message);
    tally_run_free(run);
    return status != TALLY_OK;
}
