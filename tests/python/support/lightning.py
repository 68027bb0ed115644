"""Small Lightning models and trainers, and a logger that keeps its calls.

STEPTALLY_TEST_LIGHTNING names the package to test.
"""

import importlib
import logging
import os

import torch

PACKAGE = os.environ.get("STEPTALLY_TEST_LIGHTNING", "pytorch_lightning")
pl = importlib.import_module(PACKAGE)
logging.getLogger(PACKAGE).setLevel(logging.ERROR)
logging.getLogger(f"{PACKAGE}.utilities.rank_zero").setLevel(logging.ERROR)

# Lightning's advice on workers, intervals and so on.
QUIET = "ignore::Warning:(pytorch_)?lightning"


class Calls(pl.loggers.Logger):
    name, version = "calls", 0

    def __init__(self):
        super().__init__()
        self.rows = []
        self.saves = 0

    def log_metrics(self, metrics, step=None):
        self.rows.append((step, dict(metrics)))

    def log_hyperparams(self, params):
        pass

    def save(self):
        self.saves += 1

    def series(self, name):
        return [(step, row[name]) for step, row in self.rows if name in row]


class Model(pl.LightningModule):
    """Calls `hooks[name](self, *arguments)` in the hook of that name."""

    def __init__(self, lr=0.1, **hooks):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
        torch.nn.init.constant_(self.layer.weight, 0.5)
        torch.nn.init.zeros_(self.layer.bias)
        self.lr = lr
        self.hooks = hooks

    def call(self, hook, *arguments):
        return self.hooks[hook](self, *arguments) if hook in self.hooks else None

    def training_step(self, batch, batch_idx):
        self.loss = (loss := self.layer(batch).square().mean()).detach()
        self.call("training_step", batch_idx)
        return loss

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.call("validation_step", batch_idx)

    def test_step(self, batch, batch_idx, dataloader_idx=0):
        self.call("test_step", batch_idx)

    def on_train_batch_end(self, outputs, batch, batch_idx):
        self.call("on_train_batch_end", batch_idx)

    def on_train_epoch_end(self):
        self.call("on_train_epoch_end")

    def on_validation_epoch_end(self):
        self.call("on_validation_epoch_end")

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=self.lr)
        return self.call("configure_optimizers", optimizer) or optimizer


def batches(*sizes):
    data = [torch.full((size, 2), 0.25 * (1 + index % 3)) for index, size in enumerate(sizes)]
    return torch.utils.data.DataLoader(data, batch_size=None)


def make_trainer(*callbacks, **options):
    defaults = {
        "accelerator": "cpu",
        "logger": Calls(),
        "max_epochs": 1,
        "log_every_n_steps": 1,
        "num_sanity_val_steps": 0,
        "enable_checkpointing": any(isinstance(c, pl.callbacks.Checkpoint) for c in callbacks),
        "enable_progress_bar": any(isinstance(c, pl.callbacks.ProgressBar) for c in callbacks),
        "enable_model_summary": False,
        "use_distributed_sampler": False,
    }
    return pl.Trainer(callbacks=list(filter(None, callbacks)), **{**defaults, **options})


def rank_trainer(*callbacks, strategy="ddp", **options):
    """A trainer for a process that support.ranks has started."""
    return make_trainer(
        *callbacks, strategy=strategy, devices=torch.distributed.get_world_size(), **options
    )


def fit(engine, train, val=None, *callbacks, build=make_trainer, options=(), **hooks):
    trainer = build(engine, *callbacks, **dict(options))
    trainer.fit(Model(**hooks), batches(*train), val and batches(*val))
    return trainer


def numbers(dictionary):
    return {name: float(value) for name, value in dictionary.items()}
