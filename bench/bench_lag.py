"""What a commit at every step costs a loop whose device runs behind its host."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp

import steptally
from harness import Figure, best_times

STEPS = 60
SIZE = 4096  # JAX would run a step on much less at once, on the host's own thread.


@jax.jit
def train(state: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A chain of small steps, so that JAX's CPU device leaves the host a core."""
    state = jax.lax.fori_loop(0, 40, lambda _, x: jnp.sin(x) + 1, state)
    return state, state.mean()


def work_on_host(seconds: float) -> None:
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def loop(host_seconds: float, run: steptally.Run | None) -> None:
    state = jnp.ones(SIZE)
    for _ in range(STEPS):
        work_on_host(host_seconds)
        state, loss = train(state)
        if run is not None:
            run.log("loss", loss)
            run.commit()
    state.block_until_ready()


def figures() -> Iterator[Figure]:
    if all(train(jnp.ones(SIZE))[1].is_ready() for _ in range(10)):
        raise RuntimeError("JAX does not run this step behind the host; raise SIZE")
    [device_seconds] = best_times(partial(loop, 0, None), rounds=4)
    step: Callable[..., None] = partial(loop, device_seconds / STEPS)
    with (
        tempfile.TemporaryDirectory() as folder,
        steptally.Run(f"{folder}/2", lag=2) as late,
        steptally.Run(f"{folder}/0") as prompt,
    ):
        bare, *times = best_times(*(partial(step, run) for run in (None, late, prompt)), rounds=15)
    for lag, ours, target in zip((2, 0), times, (1.05, None)):
        work = f"a JAX step, equally long on host and device, with lag={lag}"
        yield Figure(work, ours / STEPS, peer="no logging", theirs=bare / STEPS, at_most=target)
