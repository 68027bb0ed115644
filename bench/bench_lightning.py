"""self.log and whole training steps under the engine, beside stock Lightning."""

from __future__ import annotations

import logging
import os
import statistics
import time
import warnings
from collections.abc import Iterator
from typing import Any

import pytorch_lightning as pl
import torch

from harness import ROOT, Figure
from steptally.lightning import Engine

NAMES = [f"metric_{index}" for index in range(20)]
INTERVAL = 50  # Lightning's default log_every_n_steps.


class Discard(pl.loggers.Logger):
    """Keeps the cost of any one logger out of the figures."""

    name, version = "discard", 0

    def log_metrics(self, metrics: object, step: object = None) -> None:
        pass

    def log_hyperparams(self, params: object) -> None:
        pass


class Tiny(pl.LightningModule):
    def __init__(self, names: list[str], prog_bar: bool = False) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(32, 2)
        self.names = names
        self.prog_bar = prog_bar
        self.times: list[float] = []

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        if batch_idx % INTERVAL == 0:
            self.times.append(time.perf_counter())
        loss = self.layer(batch).square().mean()
        synced = torch.distributed.is_initialized()
        for name in self.names:
            self.log(name, loss, on_step=True, on_epoch=True, batch_size=4, sync_dist=synced)
        if self.prog_bar:
            self.log("shown", loss, prog_bar=True, sync_dist=synced)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01)


class Repeater(Tiny):
    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        loss = self.layer(batch).square().mean()
        start = time.perf_counter()
        for name in self.names:
            self.log(name, loss, on_step=True, on_epoch=True, batch_size=4)
        self.times.append((time.perf_counter() - start) / len(self.names))
        return loss


def fit(model: Tiny, engine: bool, steps: int) -> list[float]:
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    ranks: dict[str, Any] = {}
    if torch.distributed.is_initialized():
        ranks = {"strategy": "ddp", "devices": torch.distributed.get_world_size()}
    trainer = pl.Trainer(
        accelerator="cpu",
        callbacks=[Engine()] * engine,
        logger=Discard(),
        max_epochs=1,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **ranks,
    )
    trainer.fit(model, (torch.ones(4, 32) for _ in range(steps)))
    return model.times


def step_time(model: Tiny, engine: bool, intervals: int) -> list[float]:
    """Seconds a step, over each whole logging interval but the first."""
    times = fit(model, engine, (intervals + 1) * INTERVAL + 1)[1:]
    return [(end - start) / INTERVAL for start, end in zip(times, times[1:])]


def step_times(rank: int = 0) -> list[float]:
    """With no logging, under the engine, under stock; and on ranks, with an exchange a step."""
    torch.set_num_threads(1)
    bare, ours, shown = [], [], []
    for _ in range(6):
        bare += step_time(Tiny([]), False, 6)
        ours += step_time(Tiny(NAMES), True, 6)
        if torch.distributed.is_initialized():
            shown += step_time(Tiny(NAMES, prog_bar=True), True, 4)
    stock = step_time(Tiny(NAMES), False, 3)
    return [statistics.median(each) for each in (bare, ours, stock, shown) if each]


def step_figures(work: str, times: list[float], at_most: float) -> Iterator[Figure]:
    bare, ours, stock = times[:3]
    yield Figure(work, ours, "s", "no logging", bare, at_most)
    yield Figure(work, ours, "s", "stock", stock)


def figures() -> Iterator[Figure]:
    ours, stock = (min(fit(Repeater(NAMES * 20), engine, 10)) for engine in (True, False))
    yield Figure("self.log on step and epoch", ours, "s", "stock", stock, times_faster=100)
    yield from step_figures("A step with 20 metrics", step_times(), 1.2)

    from support.ranks import run_on_ranks

    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["PYTHONPATH"] = str(ROOT / "bench")
    times = run_on_ranks(2, step_times, preload=["steptally.lightning"])[0]
    yield from step_figures("A step with 20 synced metrics, 2 ranks", times, 1.3)
    yield Figure("The same with one in the progress bar", times[3], "s", "no logging", times[0])
