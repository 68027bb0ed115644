"""Logging the gradient norms of 300 parameters, beside Lightning's own way; and progress."""

from __future__ import annotations

import contextlib
import io
import logging
import warnings
from collections import deque
from collections.abc import Iterator

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers.logger import DummyLogger
from pytorch_lightning.utilities import grad_norm
from tqdm import tqdm

import steptally
from harness import Figure, best_times

LAYERS, WIDTH = 150, 32
ITEMS = 200_000


class Timed(pl.LightningModule):
    """Stock `log_dict` works only inside a hook, so both ways are timed in one."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS))

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return sum(layer(batch).square().mean() for layer in self.layers)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        with steptally.Run() as run:

            def ours() -> None:
                run.log_grad_norms(self)
                run.commit()

            def stock() -> None:
                self.log_dict(grad_norm(self, 2))

            works = [ours, stock]
            if self.device.type == "cuda":
                works = [lambda work=work: (work(), torch.cuda.synchronize()) for work in works]
            self.seconds = best_times(*works, rounds=30)
        assert len(run.logged_metrics) == 2 * LAYERS + 1


def norms(accelerator: str) -> Figure:
    module = Timed()
    pl.Trainer(
        accelerator=accelerator,
        devices=1,
        max_steps=1,
        log_every_n_steps=1,
        logger=DummyLogger(),
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(module, torch.utils.data.DataLoader(torch.randn(4, WIDTH), batch_size=4))
    ours, stock = module.seconds
    work = f"log and commit the norms of {2 * LAYERS} parameters ({accelerator})"
    return Figure(work, ours, "s", "Lightning's grad_norm and log_dict", stock, times_faster=5)


def progress() -> Figure:
    with steptally.Run() as run, contextlib.redirect_stderr(io.StringIO()):
        ours, theirs = best_times(
            lambda: deque(run.progress(range(ITEMS)), 0), lambda: deque(tqdm(range(ITEMS)), 0)
        )
    return Figure("an item of progress", ours / ITEMS, "s", "tqdm", theirs / ITEMS)


def figures() -> Iterator[Figure]:
    warnings.simplefilter("ignore", UserWarning)
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    yield norms("cpu")
    if torch.cuda.is_available():
        yield norms("cuda")
    yield progress()
