/* Fits y = 3x on MPI ranks whose batches differ in size, and logs the loss of the whole job.
 *
 *     mpicc mpi_trainer.c -lsteptally_mpi -lsteptally -o mpi_trainer
 *     mpirun -np 2 ./mpi_trainer runs/mpi && steptally show runs/mpi
 */
#include <stdio.h>

#include <steptally/mpi.h>
#include <steptally/steptally.h>

enum { STEPS = 100 };

/* Returns from the calling function if the call fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        tally_status status = (call);                                                              \
        if (status != TALLY_OK)                                                                    \
            return status;                                                                         \
    } while (0)

/* Takes one step on this rank's points, and returns their mean squared error. */
static double train_step(double *slope, int batch) {
    double loss = 0, sums[2] = {0, batch}; /* The gradient, and the number of points. */
    for (int point = 1; point <= batch; point++) {
        double x = (double)point / batch;
        double miss = *slope * x - 3 * x;
        loss += miss * miss / batch;
        sums[0] += 2 * miss * x;
    }
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    *slope -= 0.1 * sums[0] / sums[1];
    return loss;
}

static tally_status train(tally_run *run, tally_error *error) {
    tally_metric *loss, *samples;
    tally_metric_options sum = tally_metric_defaults();
    sum.reduce = TALLY_SUM;
    TRY(tally_define(run, "loss", NULL, &loss, error));
    TRY(tally_define(run, "samples", &sum, &samples, error));

    double slope = 0;
    int batch = 8 * (tally_run_rank(run) + 1);
    for (int step = 0; step < STEPS; step++) {
        TRY(tally_log(loss, tally_float(train_step(&slope, batch)), tally_int(batch), error));
        TRY(tally_log(samples, tally_int(batch), tally_int(1), error));
        TRY(tally_commit(run, NULL, error));
    }
    tally_value latest;
    if (tally_run_is_writer(run) && tally_latest(run, "loss", &latest))
        printf("slope %.3f, loss %.2g\n", slope, latest.as_float);
    return tally_close(run, error);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    tally_transport transport;
    tally_run_options options = tally_run_defaults();
    options.dir = argc > 1 ? argv[1] : "runs/mpi";
    options.transport = &transport;

    tally_run *run = NULL;
    tally_error error;
    tally_status status = tally_mpi_connect(MPI_COMM_WORLD, 600, &transport, &error);
    if (status == TALLY_OK)
        status = tally_run_open(&options, &run, &error);
    if (status == TALLY_OK)
        status = train(run, &error);
    tally_run_free(run);
    if (status != TALLY_OK) {
        fprintf(stderr, "mpi_trainer: %s\n", error.message);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
    return 0;
}
