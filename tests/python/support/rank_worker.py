"""The processes behind support.ranks: each engine's rank, and the parent of the gloo ranks."""

import faulthandler
import gc
import importlib
import os
import signal
import socket
import sys
import traceback
import warnings
from multiprocessing.connection import Connection
from pathlib import Path

import cloudpickle

import steptally


def serve(folder, rank):
    """Runs the functions that the test sends, until it hangs up."""
    faulthandler.enable()
    warnings.simplefilter("error", steptally.Warning)
    warnings.filterwarnings("ignore", "continuing the run in", steptally.Warning)
    door = socket.socket(socket.AF_UNIX)
    door.connect(str(Path(folder) / "door"))
    with Connection(door.detach()) as link:
        link.send((rank, os.getpid()))
        while True:
            try:
                task = link.recv_bytes()
            except (EOFError, ConnectionError):
                return
            link.send_bytes(perform(task, rank))


def perform(task, rank):
    try:
        function, arguments = cloudpickle.loads(task)
        return cloudpickle.dumps((function(rank, *arguments), None))
    except BaseException as error:
        trace = traceback.format_exc()
        try:
            answer = cloudpickle.dumps((error, trace))
            cloudpickle.loads(answer)
        except Exception:
            answer = cloudpickle.dumps((RuntimeError(repr(error)), trace))
        return answer
    finally:
        sys.stdout.flush()


def become_gloo_rank(environment, working_folder, folder, init):
    import torch.distributed as dist

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(working_folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rank, world_size = int(environment["RANK"]), int(environment["WORLD_SIZE"])
    with open(folder / f"{rank}.log", "ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    if init:
        dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=world_size)
    serve(folder, rank)


def fork_ranks(link):
    """Answers the test's requests. It returns only in a child, with what that is to become."""
    gc.disable()
    importlib.import_module("torch.distributed")
    codes = {}  # By child; None while it runs.

    def reap(child, options):
        if codes[child] is None and (ended := os.waitpid(child, options))[0]:
            codes[child] = os.waitstatus_to_exitcode(ended[1])
        return codes[child]

    def end(child):
        if reap(child, os.WNOHANG) is None:
            os.kill(child, signal.SIGKILL)
        return reap(child, 0)

    while True:
        try:
            request, subject, *details = link.recv()
        except (EOFError, ConnectionError, KeyboardInterrupt):
            for child in codes:
                end(child)
            os._exit(0)
        if request == "fork":
            for module in subject:
                importlib.import_module(module)
            gc.freeze()  # Or each child's first collection would copy all of torch's pages.
            child = os.fork()
            if child == 0:
                gc.enable()
                link.close()
                return details
            codes[child] = None
            link.send(child)
        else:
            link.send(end(subject) if request == "end" else reap(subject, os.WNOHANG))


def become_mpi_rank(folder):
    from mpi4py import MPI

    serve(folder, MPI.COMM_WORLD.rank)


def become_horovod_rank(folder):
    import horovod.torch as hvd

    hvd.init(process_sets="dynamic")
    serve(folder, hvd.rank())


def become_jax_rank(folder, address, world_size, rank):
    import jax

    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(
        address,
        int(world_size),
        int(rank),
        local_device_ids=[0],  # An old JAX leaves out cluster detection only if it has this too.
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    serve(folder, jax.process_index())


def become_xla_ranks(folder):
    import torch_xla

    torch_xla.launch(serve_replica, args=(folder,))


def serve_replica(rank, folder):
    serve(folder, rank)


if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    if role == "parent":
        become_gloo_rank(*fork_ranks(Connection(int(arguments[0]))))
    else:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        {
            "serial": lambda folder: serve(folder, 0),
            "mpi": become_mpi_rank,
            "horovod": become_horovod_rank,
            "jax": become_jax_rank,
            "xla": become_xla_ranks,
        }[role](*arguments)
