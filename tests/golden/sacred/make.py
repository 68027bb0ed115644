"""Wrote the files beside it, with sacred 0.8.7. That needs pkg_resources, and so setuptools<81."""

import math
import shutil
import tempfile
from pathlib import Path

import sacred
import sacred.observers

sacred.SETTINGS.HOST_INFO.INCLUDE_CPU_INFO = sacred.SETTINGS.HOST_INFO.INCLUDE_GPU_INFO = False
experiment = sacred.Experiment("demo", save_git_info=False)
experiment.add_config({"lr": 0.02, "seed": 3})


@experiment.main
def train(_run):
    for step in range(6):
        _run.log_scalar("train.loss", 1 / (step + 1) if step else math.nan)
        if step % 2:
            _run.log_scalar("val.correct", 10 * step, step)


with tempfile.TemporaryDirectory() as runs:
    experiment.observers.append(sacred.observers.FileStorageObserver(runs))
    experiment.run()
    for name in ("config.json", "metrics.json"):  # run.json describes the machine.
        shutil.copy(Path(runs, "1", name), Path(__file__).parent)
