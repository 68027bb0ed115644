"""A release's Ignite checkpoints continue."""

import pytest
import torch
from ignite.engine import Engine, Events
from ignite.handlers import Checkpoint, DiskSaver

import steptally
from support.ranks import run_on_ranks
from support.reading import series_in

PRELOAD = ["steptally.ignite"]


def job(rank, folder, resume_at=None):
    """Three epochs of five iterations, with a row at every third and a checkpoint at each."""
    with steptally.ignite.Logger(folder / "run") as logger:

        def step(engine, batch):
            iteration = engine.state.iteration
            logger.run.log("window", 1 / (iteration + rank), weight=iteration)
            logger.run.log("samples", iteration + rank, reduce="total")
            return 1 / (iteration + 2 * rank)

        trainer = Engine(step)
        logger.attach_output_handler(
            trainer, Events.ITERATION_COMPLETED(every=3), "train", output_transform=float
        )
        objects = {"trainer": trainer, "run": logger.run}
        if resume_at:
            saved = torch.load(folder / f"checkpoint_{resume_at}.pt", weights_only=True)
            Checkpoint.load_objects(objects, saved)
        else:
            checkpoint = Checkpoint(objects, DiskSaver(folder, require_empty=False), n_saved=None)
            trainer.add_event_handler(Events.ITERATION_COMPLETED, logger.run.flush)
            trainer.add_event_handler(Events.ITERATION_COMPLETED, checkpoint)
        trainer.run(range(5), max_epochs=3)
        if not resume_at:
            logger.run.log("superseded", 1)


@pytest.mark.parametrize("world_size", [1, 2])
@pytest.mark.parametrize("iteration", [6, 8, 10], ids=["at a log", "between logs", "epoch end"])
def test_a_checkpoint_continues_as_the_unbroken_run_did(release, tmp_path, world_size, iteration):
    release.run(world_size, job, tmp_path, preload=PRELOAD)
    unbroken = series_in(tmp_path / "run")
    del unbroken["superseded"]
    assert len(unbroken["window"]) == 5
    run_on_ranks(world_size, job, tmp_path, iteration, preload=PRELOAD)
    assert series_in(tmp_path / "run") == unbroken
