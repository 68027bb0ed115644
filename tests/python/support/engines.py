"""Ranks on any engine, each started as its users start it."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from support.ranks import PATIENCE, WORKER, BaseRanks, Ranks, free_port, worker_environment

# Horovod and torch_xla need environments of their own, where `make test-engines` sets this.
ENGINES = os.environ.get("STEPTALLY_TEST_ENGINES", "serial torch mpi jax").split()

OPEN_MPI_OPTIONS = [
    *("--oversubscribe", "--allow-run-as-root", "--bind-to", "none"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader"),
    *("--mca", "oob_tcp_if_include", "lo"),
]


def mpirun(world_size, *options, yielding=True):
    """A rank that is `yielding` gives up its core while it waits."""
    options = (*options, "--mca", "mpi_yield_when_idle", str(int(yielding)))
    return ["mpirun", *OPEN_MPI_OPTIONS, *options, "-np", str(world_size)]


def horovodrun(world_size):
    launcher = Path(sys.executable).with_name("horovodrun")
    return [str(launcher), "-np", str(world_size), "-H", f"127.0.0.1:{world_size}"]


def start_ranks(engine, world_size):
    return Ranks(world_size) if engine == "torch" else LaunchedRanks(engine, world_size)


class LaunchedRanks(BaseRanks):
    def __init__(self, engine, world_size):
        self._engine = engine
        self._launchers = []
        super().__init__(world_size)

    def _launch(self):
        size = self.world_size
        worker = [*WORKER, self._engine, str(self.folder)]
        environment = worker_environment()
        if self._engine == "mpi":  # Without recovery, mpirun ends the job when a rank dies.
            commands = [[*mpirun(size, "--enable-recovery"), *worker]]
        elif self._engine == "horovod":
            commands = [[*horovodrun(size), *worker]]
        elif self._engine == "jax":
            address = f"127.0.0.1:{free_port()}"
            commands = [[*worker, address, str(size), str(rank)] for rank in range(size)]
        else:
            commands = [worker]
        if self._engine == "xla":
            # Each waiting replica holds a thread of XLA's pools, which have one a core.
            threads = dict.fromkeys(["PJRT_NPROC", "NPROC", "XLA_THREAD_POOL_SIZE"], "8")
            environment.update(threads, CPU_NUM_DEVICES=str(size))
        for command in commands:
            self._launchers.append(self._start(command, environment))

    def _start(self, command, environment):
        with open(self.folder / "launcher.log", "ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(command, env=environment, **streams)

    def restart(self, rank):
        """A new process for a JAX rank that has died."""
        dead = self._launchers[rank]
        dead.wait()
        self._links[rank].close()
        self._links[rank] = None
        with self._door():
            self._launchers[rank] = self._start(dead.args, worker_environment())

    def _has_ended(self):
        return any(launcher.poll() is not None for launcher in self._launchers)

    def exit_codes(self):
        """Lets the ranks exit, and gives the codes of the processes that launched them."""
        self._dismiss()
        return [launcher.wait(PATIENCE) for launcher in self._launchers]

    def _end(self):
        if any(launcher.poll() is None for launcher in self._launchers):
            for pid in filter(None, self.pids):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for launcher in self._launchers:
            launcher.terminate()
            try:
                launcher.wait(10)
            except subprocess.TimeoutExpired:
                launcher.kill()
                launcher.wait()
