// Logs the run of the C reference's first program from C++. With WITH_MPI, it does so on all ranks.
#include <iostream>
#include <memory>
#include <stdexcept>

#include <steptally/steptally.h>
#ifdef WITH_MPI
#include <steptally/mpi.h>
#endif

static void train() {
    tally_error error;
    auto check = [&error](tally_status status) {
        if (status != TALLY_OK)
            throw std::runtime_error(error.message);
    };

    tally_run_options options = tally_run_defaults();
    options.dir = "runs/first";
#ifdef WITH_MPI
    tally_transport transport;
    check(tally_mpi_connect(MPI_COMM_WORLD, 120, &transport, &error));
    options.transport = &transport;
#endif
    tally_run *opened = nullptr;
    check(tally_run_open(&options, &opened, &error));
    std::unique_ptr<tally_run, decltype(&tally_run_free)> run(opened, tally_run_free);

    tally_metric *loss = nullptr;
    check(tally_define(run.get(), "loss", nullptr, &loss, &error));
    for (int step = 1; step <= 8; step++) {
        double value = 1.0 / step + tally_run_rank(run.get());
        check(tally_log(loss, tally_float(value), tally_int(32), &error));
        check(tally_commit(run.get(), nullptr, &error));
    }
    check(tally_close(run.get(), &error));
}

int main() {
#ifdef WITH_MPI
    MPI_Init(nullptr, nullptr);
#endif
    try {
        train();
    } catch (const std::exception &failure) {
        std::cerr << failure.what() << '\n';
        return 1;
    }
#ifdef WITH_MPI
    MPI_Finalize();
#endif
}
