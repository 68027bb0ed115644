"""Lightning, Trainer and Ignite feed the real W&B SDK."""

import os
import shlex
import sys

import pytest
from ignite.engine import Engine as IgniteEngine
from ignite.engine import Events

import steptally
import steptally.ignite
import steptally.transformers
from steptally.lightning import Engine, Logger
from support import wandb_sdk
from support.lightning import QUIET, Model, batches, make_trainer
from support.trainer import Job

pytestmark = pytest.mark.filterwarnings(QUIET)


def test_wandb_gets_what_each_adapter_records(tmp_path, monkeypatch):
    # Only the sink's worker imports the SDK, so it alone needs the namespace.
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {shlex.join([*wandb_sdk.LAUNCHER, sys.executable])} "$@"\n')
    python.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        patch.setattr(os, "environ", wandb_sdk.environment(tmp_path))
        patch.chdir(tmp_path)

        model = Model(training_step=lambda model, index: model.log("loss", index + 0.5))
        logger = Logger(tmp_path, "", "lightning", sinks=["wandb"])
        make_trainer(Engine(), logger=logger, log_every_n_steps=1).fit(model, batches(1, 1))
        logger.experiment.close()

        callback = steptally.transformers.Callback(tmp_path / "trainer", sinks=["wandb"])
        Job(tmp_path, callback=callback, max_steps=4).train()

        with steptally.ignite.Logger(tmp_path / "ignite", sinks=["wandb"]) as logger:
            engine = IgniteEngine(lambda _, batch: {"loss": batch})
            logger.attach_output_handler(
                engine, Events.ITERATION_COMPLETED, tag="train", output_transform=dict
            )
            engine.run([3.0, 4.0])

    files = {file.info["display_name"]: file for file in wandb_sdk.read_runs(tmp_path)}
    for folder, name in [("lightning", "loss"), ("trainer", "loss"), ("ignite", "train/loss")]:
        series = steptally.read(tmp_path / folder)[name]
        sent = [(row["step"], row[name]) for row in files[folder].rows if name in row]
        assert len(sent) == 2 and sent == list(zip(series.steps, series.values))
        assert files[folder].exit_code == 0
