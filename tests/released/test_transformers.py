"""A release's Trainer checkpoints continue."""

import shutil

import pytest
import torch
from transformers import Trainer, TrainingArguments

import steptally
from support.ranks import run_on_ranks
from support.reading import series_in

PRELOAD = ["steptally.transformers", "transformers.trainer"]
# Trainer's summary of a resumed training covers only the steps since the resume.
INCOMPARABLE = ("runtime", "per_second", "train_loss")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(()))

    def forward(self, number, labels):
        return {"loss": (self.scale * number - labels).square().mean()}


def job(rank, folder, world_size, resume_at=None):
    """Epochs of five steps. It logs at every third, evaluates at every fourth, saves at each."""
    callback = steptally.transformers.Callback(folder / "run", sinks=["csv"])
    callback.run.derive("double", lambda mean: 2 * mean, "number")

    class Logging(Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            numbers = inputs["number"]
            callback.run.log("number", numbers[0] / 3, weight=numbers[1] + 1)
            callback.run.log("largest", numbers.max(), reduce="max")
            callback.run.log("tokens", numbers.sum(), reduce="total")
            callback.run.log_samples("residue", numbers % 4, ids=numbers % 4)
            return super().compute_loss(model, inputs, return_outputs)

    arguments = TrainingArguments(
        str(folder),
        use_cpu=True,
        disable_tqdm=True,
        report_to="none",
        max_steps=12,
        per_device_train_batch_size=2,
        per_device_eval_batch_size=2,
        logging_steps=3,
        eval_strategy="steps",
        eval_steps=4,
        save_steps=1,
        ddp_find_unused_parameters=False,
    )
    data = [{"number": number, "labels": 2.0 * number} for number in range(10 * world_size)]
    trainer = Logging(
        Model(), arguments, train_dataset=data, eval_dataset=data[:8], callbacks=[callback]
    )
    trainer.train(resume_at and str(folder / f"checkpoint-{resume_at}"))
    if not resume_at:
        trainer.log({"superseded": 1})


@pytest.fixture(scope="module", params=[1, 2])
def finished_job(request, release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainer")
    release.run(request.param, job, folder, request.param, preload=PRELOAD)
    return folder, request.param


def comparable(folder, step):
    series = series_in(folder / "run")
    if step % 3:  # Trainer's own next loss covers only the steps since the resume.
        del series["loss"][step // 3]
    return {name: series[name] for name in series if not name.endswith(INCOMPARABLE)}


@pytest.mark.parametrize(
    "step", [6, 7, 8, 5], ids=["at a log", "between logs", "at an evaluation", "epoch end"]
)
def test_a_checkpoint_continues_as_the_unbroken_run_did(finished_job, tmp_path, step):
    source, world_size = finished_job
    folder = shutil.copytree(source, tmp_path / "job")
    unbroken = comparable(folder, step)
    del unbroken["superseded"]
    assert {"double", "tokens", "eval_residue"} <= set(unbroken)

    run_on_ranks(world_size, job, folder, world_size, step, preload=PRELOAD)
    assert comparable(folder, step) == unbroken
