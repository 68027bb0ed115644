/* Prints the seconds of a step of 20 weighted metrics, with no folder and with the folder given,
 * and of a bare all-gather of 1 KB. Each is the best of rounds in which the three take turns. */
#include <stdio.h>

#include <steptally/mpi.h>
#include <steptally/steptally.h>

enum { METRICS = 20, STEPS = 200, ROUNDS = 150, BLOCK = 1024 };

typedef struct logger {
    tally_run *run;
    tally_metric *metrics[METRICS];
} logger;

static void check(tally_status status, const tally_error *error) {
    if (status != TALLY_OK) {
        fprintf(stderr, "%s\n", error->message);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static logger open_logger(const char *dir) {
    logger opened = {0};
    tally_error error;
    tally_transport transport;
    check(tally_mpi_connect(MPI_COMM_WORLD, 60, &transport, &error), &error);
    tally_run_options options = tally_run_defaults();
    options.dir = dir;
    options.transport = &transport;
    check(tally_run_open(&options, &opened.run, &error), &error);
    for (int i = 0; i < METRICS; i++) {
        char name[32];
        snprintf(name, sizeof name, "train/metric_%d", i);
        check(tally_define(opened.run, name, NULL, &opened.metrics[i], &error), &error);
    }
    return opened;
}

static void log_step(const logger *target, int step) {
    tally_error error;
    int rank = tally_run_rank(target->run);
    for (int i = 0; i < METRICS; i++) {
        tally_value value = tally_float(0.37 * (step + i + rank) + 0.1);
        check(tally_log(target->metrics[i], value, tally_int(32 - rank), &error), &error);
    }
    check(tally_commit(target->run, NULL, &error), &error);
}

/* With no logger, it times the bare all-gather. */
static double time_steps(const logger *target) {
    static char block[BLOCK], blocks[2 * BLOCK];
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int step = 0; step < STEPS; step++)
        if (target)
            log_step(target, step);
        else
            MPI_Allgather(block, BLOCK, MPI_BYTE, blocks, BLOCK, MPI_BYTE, MPI_COMM_WORLD);
    return (MPI_Wtime() - start) / STEPS;
}

int main(int argc, char **argv) {
    int world_size;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    if (argc != 2 || world_size != 2)
        check(TALLY_INVALID, &(tally_error){.message = "usage: mpirun -np 2 mpi_step FOLDER"});
    logger loggers[] = {open_logger(NULL), open_logger(argv[1])};
    double best[] = {1, 1, 1};
    for (int round = 0; round < ROUNDS; round++)
        for (int work = 0; work < 3; work++) {
            double seconds = time_steps(work < 2 ? &loggers[work] : NULL);
            best[work] = seconds < best[work] ? seconds : best[work];
        }
    if (tally_run_is_writer(loggers[0].run))
        printf("%g %g %g\n", best[0], best[1], best[2]);
    for (int work = 0; work < 2; work++) {
        tally_error error;
        check(tally_close(loggers[work].run, &error), &error);
        tally_run_free(loggers[work].run);
    }
    MPI_Finalize();
    return 0;
}
