"""A release's Lightning checkpoints continue."""

import shutil
from fractions import Fraction

import pytest
import pytorch_lightning as pl
import torch

import steptally
from support.ranks import run_on_ranks
from support.reading import series_in

PRELOAD = ["steptally.lightning", "torch._dynamo"]
BATCHES = 7  # In an epoch.


def loss_at(step, rank):
    return (100 - step + rank) / 64


def size_at(step, rank):
    return 1 + step % 3 + rank


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, index):
        place = self.global_step, self.global_rank
        options = {"on_epoch": True, "sync_dist": True, "batch_size": size_at(*place)}
        self.log("loss", loss_at(*place), **options)
        return self.layer(batch).sum()

    def validation_step(self, batch, index):
        self.log("score", self.global_step + index / 4, sync_dist=True, batch_size=1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def job(rank, folder, world_size, resume_at=None):
    """Three epochs, with a row at every second step. It saves at every fifth and at each epoch."""
    saving = {"dirpath": folder, "filename": "{step}", "save_top_k": -1}
    checkpoints = [
        pl.callbacks.ModelCheckpoint(**saving, every_n_train_steps=5),
        pl.callbacks.ModelCheckpoint(**saving, save_on_train_epoch_end=True),
    ]
    logger = steptally.lightning.Logger(folder, name="", version="run")
    trainer = pl.Trainer(
        accelerator="cpu",
        strategy="ddp" if world_size > 1 else "auto",
        devices=world_size,
        callbacks=[steptally.lightning.Engine(), *checkpoints],
        logger=logger,
        max_epochs=3,
        log_every_n_steps=2,
        num_sanity_val_steps=0,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )
    loaders = [torch.utils.data.DataLoader(torch.ones(count, 1)) for count in (BATCHES, 2)]
    trainer.fit(Model(), *loaders, ckpt_path=resume_at and folder / f"step={resume_at}.ckpt")
    if not resume_at:
        logger.log_metrics({"superseded": 1}, 100)
        logger.finalize("success")


@pytest.fixture(scope="module", params=[1, 2])
def finished_job(request, release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lightning")
    release.run(request.param, job, folder, request.param, preload=PRELOAD)
    assert (folder / "run" / "checkpoint_places.jsonl").exists()
    return folder, request.param


def mean_loss(steps, world_size):
    places = [(step, rank) for step in steps for rank in range(world_size)]
    total = sum(Fraction(loss_at(*place)) * size_at(*place) for place in places)
    return float(total / sum(size_at(*place) for place in places))


@pytest.mark.parametrize(
    "step", [5, 10, 7, 14], ids=["between logs", "at a log", "epoch end", "logged epoch end"]
)
def test_a_checkpoint_continues_as_the_unbroken_run_did(finished_job, tmp_path, step):
    source, world_size = finished_job
    folder = shutil.copytree(source, tmp_path / "job")
    expected = series_in(folder / "run")
    del expected["superseded"]
    epoch, within = divmod(step, BATCHES)
    if within:  # The checkpoint holds no open epoch values, so that mean is of the later batches.
        end = (epoch + 1) * BATCHES
        expected["loss_epoch"][epoch] = (end - 1, mean_loss(range(step, end), world_size))

    run_on_ranks(world_size, job, folder, world_size, step, preload=PRELOAD)
    assert series_in(folder / "run") == expected
