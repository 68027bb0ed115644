"""Chooses the engine that a run rides on. Each module named after one adapts it to a Channel.

Every run comes through here, so this imports no adapter that the program has no use for.
"""

from __future__ import annotations

import os
import sys

from steptally._core import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from steptally._backends.channel import Channel

DEFAULT_TIMEOUT = 1800.0
_LONGEST_TIMEOUT = 1e9  # Engines count nanoseconds in 64 bits.

# In the order that "auto" tries them, each with the module that a program on it has imported.
_ENGINES = {
    "horovod": "horovod.torch",
    "xla": "torch_xla",
    "torch": "torch.distributed",
    "jax": "jax",
    "mpi": "mpi4py.MPI",
}

_START_TORCH = "torch.distributed.init_process_group()"
_START_MPI = f"`from mpi4py import MPI`, hvd.init() or {_START_TORCH}"

# What launchers set to the number of ranks. SLURM_NTASKS is not among them, because a batch script
# has it even when it runs a single process.
_SIZE_VARIABLES = {
    "WORLD_SIZE": _START_TORCH,
    "HOROVOD_SIZE": "hvd.init()",
    "OMPI_COMM_WORLD_SIZE": _START_MPI,
    "PMI_SIZE": _START_MPI,
    "MV2_COMM_WORLD_SIZE": _START_MPI,
    "SLURM_STEP_NUM_TASKS": f"{_START_TORCH} or jax.distributed.initialize()",
}


def connect(
    backend: str = "auto", group: object = None, timeout: float = DEFAULT_TIMEOUT
) -> Channel | None:
    """Collective. A new channel between the ranks of `group`; None for the serial back end."""
    seconds = seconds_of(timeout)
    name = choose(backend)
    if name != "serial":
        return adapter(name)(group, seconds).open()
    if group is not None:
        from steptally._backends.channel import members_of

        members_of(group, rank=0, job_size=1, backend=name)
    return None


# The extension's ways in, which it hides from torch.compile.


def all_gather(channel: Channel, block: bytes) -> bytes | bytearray:
    return channel.all_gather(block)


def start(channel: Channel, block: bytes, peer: int | None) -> None:
    channel.start(block, peer)


def is_done(channel: Channel) -> bool:
    return channel.is_done()


def finish(channel: Channel, waited: float) -> bytes | bytearray:
    return channel.finish(waited)


def choose(backend: str) -> str:
    """The name of the back end that `backend` stands for now. It never communicates."""
    if not isinstance(backend, str):
        raise TypeError(f"backend must be a str, not {type(backend).__name__}")
    if backend == "auto":
        return _first_running()
    if backend != "serial" and backend not in _ENGINES:
        hint = '; use "torch" for torch.distributed' if backend in ("gloo", "nccl") else ""
        known = ", ".join(["auto", "serial", *sorted(_ENGINES)])
        raise ValueError(f"backend must be one of {known}, not {backend!r}{hint}")
    return backend


def adapter(name: str) -> type[Channel]:
    module = f"{__name__}.{name}"
    try:
        __import__(module)  # Also waits for another thread that is importing it.
    except ModuleNotFoundError as error:
        package = _ENGINES[name].partition(".")[0]
        raise Error(f'backend="{name}" needs the package {package}: {error}') from error
    channel: type[Channel] = sys.modules[module].CHANNEL
    return channel


def _first_running() -> str:
    alone = None
    for name, module in _ENGINES.items():
        size = adapter(name).job_size() if sys.modules.get(module) else 0
        if size > 1:
            return name
        if size == 1:  # Merely importing mpi4py starts such an engine, in a job of any size.
            alone = alone or name
    refuse_unconnected_ranks()
    return alone or "serial"


def refuse_unconnected_ranks() -> None:
    """For a process that finds itself alone: raises if its launcher says that it is not."""
    for variable, start in _SIZE_VARIABLES.items():
        count = os.environ.get(variable, "")
        if count.isdecimal() and int(count) > 1:
            raise Error(
                f"{variable}={count} shows several ranks, but no engine connects them, so each "
                "would take itself for the whole job. Initialise the engine first, as with "
                f'{start}, or pass backend="serial" for this process alone'
            )


def seconds_of(timeout: object) -> float:
    if hasattr(timeout, "total_seconds"):
        timeout = timeout.total_seconds()
    if not hasattr(timeout, "__float__"):
        raise TypeError(f"timeout must be a number of seconds, not {type(timeout).__name__}")
    seconds = float(timeout)
    if not seconds > 0:
        raise ValueError(f"timeout must be above 0 seconds, not {seconds:g}")
    return min(seconds, _LONGEST_TIMEOUT)
