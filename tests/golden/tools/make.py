"""Wrote the folders beside it, with the versions in expected.json. That file also has what each
tool's own callbacks were told during training, as (step, value).

Each tool is a function, which trains in `work` and gives the files to keep and those points.
"""

import argparse
import collections
import importlib.metadata
import json
import os
import pathlib
import shutil
import tempfile
import types

os.environ.update(KERAS_BACKEND="torch", RAY_USAGE_STATS_ENABLED="0")

import numpy as np
import torch

HERE = pathlib.Path(__file__).resolve().parent
X = torch.arange(16.0).reshape(8, 2) / 16


def stable_baselines3(work, points):
    from stable_baselines3 import PPO
    from stable_baselines3.common import logger

    class Witness(logger.KVWriter):
        def write(self, values, _excluded, step=0):
            for name in {"rollout/ep_rew_mean", "train/loss"} & set(values):
                points[name].append((step, float(values[name])))

    log = logger.configure(str(work), ["csv", "json"])
    log.output_formats.append(Witness())
    model = PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, seed=0)
    model.set_logger(log)
    model.learn(256)
    return ["progress.csv", "progress.json"]


def train_mmengine(work, points, by_epoch):
    from mmengine.evaluator import BaseMetric
    from mmengine.hooks import Hook
    from mmengine.model import BaseModel
    from mmengine.runner import Runner

    class Model(BaseModel):
        def __init__(self):
            super().__init__()
            self.line = torch.nn.Linear(2, 1)

        def forward(self, x, mode):
            return {"loss": self.line(x).square().mean()} if mode == "loss" else self.line(x)

    class Mean(BaseMetric):
        default_prefix = "accuracy"

        def process(self, _batch, outputs):
            self.results += [output.item() for output in outputs]

        def compute_metrics(self, results):
            return {"top1": float(np.mean(results))}

    class Witness(Hook):
        def after_train_iter(self, runner, batch_idx, data_batch, outputs):
            if runner.iter % 2:
                points["loss"].append((runner.iter + 1, outputs["loss"].item()))

        def after_val_epoch(self, runner, metrics):
            points["accuracy/top1"].append((runner.iter, metrics["accuracy/top1"]))

    data = torch.utils.data.DataLoader([{"x": x} for x in X], batch_size=2)
    length = {"max_epochs": 3} if by_epoch else {"max_iters": 12, "val_interval": 4}
    Runner(
        Model(),
        str(work),
        train_dataloader=data,
        val_dataloader=data,
        train_cfg={"by_epoch": by_epoch, **length},
        val_cfg={},
        val_evaluator=[Mean()],
        optim_wrapper={"optimizer": {"type": "SGD", "lr": 0.1}},
        default_hooks={
            "logger": {"type": "LoggerHook", "interval": 2, "log_metric_by_epoch": by_epoch},
            "checkpoint": None,
        },
        custom_hooks=[Witness()],
        log_processor={"window_size": 1, "by_epoch": by_epoch},
    ).train()
    return work.glob("*/vis_data/scalars.json")


def mmengine_by_epoch(work, points):
    return train_mmengine(work, points, True)


def mmengine_by_step(work, points):
    return train_mmengine(work, points, False)


def keras_restarted(work, points):
    import keras

    def witness(epoch, logs):
        for name, value in logs.items():
            points[name].append((epoch, float(value)))

    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    for first, end in [(0, 4), (2, 6)]:
        callbacks = [
            keras.callbacks.LambdaCallback(on_epoch_end=witness),
            keras.callbacks.CSVLogger(work / "training_log.csv", append=True),
        ]
        data = (X, X[:, 0])
        options = {"validation_data": data, "validation_freq": 2, "callbacks": callbacks}
        model.fit(*data, initial_epoch=first, epochs=end, verbose=0, **options)
    return ["training_log.csv"]


def lightning(work, points):
    import pytorch_lightning as pl
    from pytorch_lightning.plugins.environments import LightningEnvironment

    class Model(pl.LightningModule):
        def __init__(self, **_settings):
            super().__init__()
            self.save_hyperparameters()
            self.line = torch.nn.Linear(2, 1)

        def training_step(self, batch):
            loss = self.line(batch).square().mean()
            self.log("loss", loss)
            points["loss"].append((self.global_step, loss.item()))
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    model = Model(
        lr=1e-5,
        betas=(0.9, 0.999),
        data=pathlib.PosixPath("data/train"),
        activation=torch.nn.ReLU,
        decay=np.float64(0.1),
        args=argparse.Namespace(depth=3, name="010", resume=None),
    )
    logger = pl.loggers.CSVLogger(work, name="", version="")
    alone = LightningEnvironment()
    trainer = pl.Trainer(logger=logger, max_epochs=2, log_every_n_steps=1, plugins=alone)
    trainer.fit(model, torch.utils.data.DataLoader(X, batch_size=4))
    return ["metrics.csv", "hparams.yaml"]


def ray_tune(work, points):
    """Its loggers alone, since a whole trial would record the machine's name and address."""
    from ray.tune.logger import CSVLoggerCallback, JsonLoggerCallback

    class Trial(types.SimpleNamespace):
        __hash__ = object.__hash__

    config = {"lr": 0.01, "model": {"layers": [64, 32], "act": "relu"}}
    trial = Trial(config=config, local_path=str(work), init_local_path=lambda: None)
    loggers = [CSVLoggerCallback(), JsonLoggerCallback()]
    for logger in loggers:
        logger._restore_from_remote = lambda *_: None
        logger.log_trial_start(trial)
    for count in range(1, 4):
        points["loss"].append((count, 1 / count))
        result = {
            "loss": 1 / count,
            "timestamp": 1700000000 + count,
            "done": False,
            "training_iteration": count,
            "trial_id": "a1b2c_00000",
            "date": f"2023-11-14_22-13-2{count}",
            "config": config,
            "iterations_since_restore": count,
        }
        for logger in loggers:
            logger.log_trial_result(count, trial, result)
    for logger in loggers:
        logger.log_trial_end(trial)
    return ["progress.csv", "result.json", "params.json"]


PACKAGES = ["stable-baselines3", "mmengine", "keras", "pytorch-lightning", "ray"]
TOOLS = [
    stable_baselines3,
    mmengine_by_epoch,
    mmengine_by_step,
    keras_restarted,
    lightning,
    ray_tune,
]

expected = {"versions": {name: importlib.metadata.version(name) for name in PACKAGES}}
for tool in TOOLS:
    torch.manual_seed(0)
    expected[tool.__name__] = collections.defaultdict(list)
    (HERE / tool.__name__).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for path in tool(pathlib.Path(folder), expected[tool.__name__]):
            shutil.copy(pathlib.Path(folder, path), HERE / tool.__name__)
lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in expected.items()]
(HERE / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
