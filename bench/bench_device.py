"""What logging a device's values costs the host, on a CUDA GPU and on a stand-in for one."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import torch

import steptally
from harness import Figure, best_times
from support.device import BareDeviceTensor

NAMES = [f"metric/{index}" for index in range(20)]
LAYERS, WIDTH, STEPS = 24, 32, 20


@dataclass(frozen=True)
class Device:
    name: str
    place: str
    disguise: Callable[[torch.Tensor], torch.Tensor]
    drain: Callable[[], object]


STAND_IN = Device("stand-in", "cpu", lambda one: one.as_subclass(BareDeviceTensor), lambda: None)
GPU = Device("GPU", "cuda", lambda one: one, torch.cuda.synchronize)


def host_times(
    run: steptally.Run, before: Callable[[], object], calls: int, *works: Callable[[], object]
) -> list[float]:
    """The least seconds that each work takes the host. Every result is kept until the round is
    over, as a snapshot is, and there are too few calls to fill a device's queue."""
    best = [float("inf")] * len(works)
    for _ in range(60):
        for index, work in enumerate(works):
            before()
            start = time.perf_counter()
            kept = [work() for _ in range(calls)]
            best[index] = min(best[index], (time.perf_counter() - start) / calls)
            del kept
            run.commit()
    return best


def tensors(device: Device) -> Iterator[Figure]:
    values = [device.disguise(one.clone()) for one in torch.rand(20, device=device.place)]
    loss = device.disguise(torch.rand((), device=device.place, requires_grad=True) * 2)
    by_name = dict(zip(NAMES, values))
    mixed = {**by_name, NAMES[0]: device.disguise(torch.tensor(7, device=device.place))}
    with steptally.Run() as run:
        times = partial(host_times, run, device.drain, 100)
        for what, value in [("a tensor", values[0]), ("a tensor with a gradient", loss)]:
            ours, clone = times(partial(run.log, "x", value), value.clone)
            yield Figure(f"log {what} ({device.name})", ours, "s", "clone", clone, at_most=1.5)
        alike, unlike, stack = times(
            partial(run.log_dict, by_name),
            partial(run.log_dict, mixed),
            partial(torch.stack, values),
        )
    for which, ours in [("", alike), (" of two dtypes", unlike)]:
        work = f"log_dict of 20 tensors{which} ({device.name})"
        yield Figure(work, ours, "s", "torch.stack of 20", stack, at_most=2)


def training(device: Device) -> Iterator[Figure]:
    """The layers are so small that a GPU waits for the host to launch them."""
    layers = [torch.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)]
    model = torch.nn.Sequential(*(part for layer in layers for part in (layer, torch.nn.Tanh())))
    optimizer = torch.optim.AdamW(model.to(device.place).parameters())
    batch = torch.rand(len(NAMES), WIDTH, device=device.place)

    def train(log: Callable[[dict[str, torch.Tensor]], object]) -> None:
        for _ in range(STEPS):
            losses = model(batch).square().mean(1)
            optimizer.zero_grad()
            losses.mean().backward()
            optimizer.step()
            log(dict(zip(NAMES, map(device.disguise, losses.detach()))))
        device.drain()

    def together(values: dict[str, torch.Tensor]) -> None:
        run.log_dict(values)
        run.commit()

    def one_by_one(values: dict[str, torch.Tensor]) -> None:
        for name, value in values.items():
            run.log(name, value)
        run.commit()

    with steptally.Run(lag=2) as run:
        works = [partial(train, log) for log in (together, one_by_one, len)]
        *times, idle = (seconds / STEPS for seconds in best_times(*works, rounds=25))
    assert len(run.logged_metrics) == len(NAMES)
    for how, ours in zip(["log_dict of 20", "20 calls of log"], times):
        work = f"a launch-bound step, {how} and commit with lag=2 ({device.name})"
        yield Figure(work, ours, "s", "no logging", idle, at_most=1.05 if device is GPU else None)


def jax_arrays() -> Iterator[Figure]:
    """The arrays are still being computed when they are logged."""
    platform = jax.default_backend()
    size = 384 if platform == "cpu" else 2048

    @jax.jit
    def slow(x: jax.Array) -> list[jax.Array]:
        return list(jax.lax.fori_loop(0, 20, lambda _, m: m @ m / size, x)[0, : len(NAMES)])

    values: dict[str, jax.Array] = {}
    ones = jnp.ones((size, size))

    def launch() -> None:
        jax.block_until_ready(values)
        values.update(zip(NAMES, slow(ones)))

    with steptally.Run() as run:
        one, several, copy = host_times(
            run,
            launch,
            5,
            lambda: run.log("x", values[NAMES[0]]),
            lambda: run.log_dict(values),
            lambda: values[NAMES[0]].copy(),
        )
    yield Figure(f"log a JAX array in flight ({platform})", one, "s", "its copy()", copy)
    yield Figure(f"log_dict of 20 JAX arrays in flight ({platform})", several)


def figures() -> Iterator[Figure]:
    torch.set_num_threads(1)
    for device in [STAND_IN, *[GPU] * torch.cuda.is_available()]:
        yield from tensors(device)
        yield from training(device)
    yield from jax_arrays()
