"""Lightning's own callbacks, tools and launchers, under the engine and under stock."""

import os
import runpy
import subprocess
import sys
from unittest import mock

import pytest
import torch
import torchmetrics

import steptally
from steptally.lightning import Engine
from support.lightning import QUIET, Model, batches, make_trainer, numbers, pl
from support.paths import ROOT
from support.ranks import worker_environment

pytestmark = pytest.mark.filterwarnings(QUIET)


def as_in_stock(job):
    """What `job(engine)` gives, which is the same with and without one."""
    ours = job(Engine())
    assert ours == job(None)
    return ours


def valley(**hooks):
    """Its validation score is lowest in epoch 2."""

    def train(model, index):
        model.log("loss", float(index), prog_bar=True, on_step=True, on_epoch=True)

    def evaluate(model, _):
        model.log("score", abs(model.current_epoch - 2.0), prog_bar=True)

    return Model(**{"training_step": train, "validation_step": evaluate, **hooks})


def fit(trainer, model=None, **options):
    trainer.fit(model or valley(), batches(2, 2), batches(1), **options)
    return trainer


def test_early_stopping_and_checkpoints(tmp_path):
    def job(engine):
        stopper = pl.callbacks.EarlyStopping("score", patience=2)
        saver = pl.callbacks.ModelCheckpoint(
            tmp_path / str(bool(engine)), "{epoch}-{score}", "score"
        )
        trainer = fit(make_trainer(engine, stopper, saver, max_epochs=9))
        return trainer.current_epoch, os.path.basename(saver.best_model_path), trainer.logger.rows

    assert as_in_stock(job)[:2] == (5, "epoch=2-score=0.0.ckpt")


def test_plateau_schedulers_and_the_learning_rate_monitor():
    def with_scheduler(model, optimizer):
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "monitor": "score"},
        }

    def job(engine):
        trainer = make_trainer(engine, pl.callbacks.LearningRateMonitor("epoch"), max_epochs=5)
        fit(trainer, valley(lr=0.25, configure_optimizers=with_scheduler))
        return numbers(trainer.callback_metrics), trainer.logger.rows

    assert as_in_stock(job)[0]["lr-SGD"] == 0.125


def test_the_throughput_monitor_reaches_the_loggers():
    def job(engine):
        monitor = pl.callbacks.ThroughputMonitor(len, window_size=2)
        trainer = fit(make_trainer(engine, monitor))
        return list(trainer.logged_metrics), [(step, [*row]) for step, row in trainer.logger.rows]

    assert "train/samples" in as_in_stock(job)[0]


@pytest.mark.parametrize("kind", ["TQDMProgressBar", "RichProgressBar"])
def test_progress_bars(kind):
    def job(engine):
        shown = []

        class Bar(getattr(pl.callbacks, kind)):
            def get_metrics(self, *arguments):
                shown.append(super().get_metrics(*arguments))
                return dict(shown[-1])

        fit(make_trainer(engine, Bar(), max_epochs=2, num_sanity_val_steps=1))
        return shown

    assert as_in_stock(job)[-1] == {"v_num": 0, "loss_step": 1, "loss_epoch": 0.5, "score": 1}


def test_metric_collections_manual_optimization_and_fast_dev_run():
    class Manual(Model):
        def training_step(self, batch, batch_idx):
            self.manual_backward(self.layer(batch).sum())
            self.optimizers().step()
            self.metrics(torch.tensor(1.0 + batch_idx))
            self.log_dict(self.metrics, on_step=True, on_epoch=True)

    def job(engine):
        model = Manual()
        model.automatic_optimization = False
        parts = [torchmetrics.SumMetric(), torchmetrics.MaxMetric()]
        model.metrics = torchmetrics.MetricCollection(parts, prefix="t/", compute_groups=False)
        quick = fit(make_trainer(engine, fast_dev_run=1), model)
        return numbers(quick.logged_metrics), fit(make_trainer(engine), model).logger.rows

    assert as_in_stock(job)[1][-1] == (
        1,
        {"t/SumMetric_epoch": 3, "t/MaxMetric_epoch": 2, "epoch": 0},
    )


def test_an_epoch_that_is_cut_short():
    class Quitter(Model):
        def on_train_batch_start(self, batch, batch_idx):
            self.log("started", float(batch_idx), on_step=True, on_epoch=True)
            return -1 if batch_idx == 2 else None

    def job(engine):
        trainer = make_trainer(engine, max_epochs=2)
        trainer.fit(Quitter(), batches(1, 1, 1, 1))
        return float(trainer.callback_metrics["started"]), trainer.logger.rows

    assert as_in_stock(job)[0] == 1


def test_weight_averaging_copies_the_module():
    def job(engine):
        averager = pl.callbacks.StochasticWeightAveraging(0.1, swa_epoch_start=1)
        return fit(make_trainer(engine, averager, max_epochs=2)).logger.rows

    assert len(as_in_stock(job)) == 8


def test_the_tuner(tmp_path):
    class Tunable(Model):
        batch_size = 2

        def train_dataloader(self):
            return torch.utils.data.DataLoader(torch.ones(64, 2), batch_size=self.batch_size)

        val_dataloader = train_dataloader

    def job(engine):
        model = Tunable(training_step=lambda model, _: model.log("loss", model.loss))
        trainer = make_trainer(engine, default_root_dir=tmp_path)
        tuner = pl.tuner.Tuner(trainer)
        tuner.lr_find(model, num_training=20, max_lr=0.1)
        tuner.scale_batch_size(model, max_trials=2)
        assert "log" not in vars(model)
        trainer.fit(model)
        return model.lr, model.batch_size, trainer.logger.rows

    lr, batch_size, rows = as_in_stock(job)
    assert lr != 0.1 and batch_size > 2 and rows


def test_each_side_resumes_from_the_others_checkpoint(tmp_path):
    def job(engine):
        path = tmp_path / f"{bool(engine)}.ckpt"
        fit(make_trainer(engine)).save_checkpoint(path)
        saved = torch.load(path, weights_only=True)
        other = make_trainer(None if engine else Engine(), max_epochs=2)
        saved.pop("steptally", None)
        return list(saved), saved["loops"], fit(other, ckpt_path=path).logger.rows

    assert as_in_stock(job)[2][0] == (2, {"loss_step": 0, "epoch": 1})


@pytest.mark.parametrize("overrides", [False, True])
def test_a_compiled_module_logs_every_time(overrides):
    class Compiled(Model):
        def training_step(self, batch, batch_idx):
            loss = self.layer(batch).square().mean()
            self.log("loss", loss, on_step=True, on_epoch=True)
            self.log_dict({"twice": 2 * loss, "one": 1.0})
            return loss * 0.5

    class Overriding(Compiled):
        def log(self, *arguments, **options):
            super().log(*arguments, **options)

    def job(engine, compiled):
        torch._dynamo.reset()
        graphs = []
        model = Overriding() if overrides else Compiled()
        if compiled:
            model = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
        trainer = make_trainer(engine)
        trainer.fit(model, batches(*[2] * 12))
        return trainer.logger.rows, len(graphs)

    rows, graphs = job(Engine(), compiled=True)
    assert 0 < graphs <= 4
    assert rows == [(step, pytest.approx(row)) for step, row in job(None, compiled=False)[0]]


def test_lightnings_mlflow_logger_gets_integer_steps(mlflow_server, mlflow_experiment, request):
    import mlflow

    request.addfinalizer(lambda: mlflow.set_tracking_uri(None))  # The logger sets it for good.

    def step(model, _):
        model.log("step", model.trainer.global_step, on_step=False, on_epoch=True)
        model.log("x", 0.5, on_step=False, on_epoch=True)

    def end(model, _):
        model.log_dict({"step": 2**24 + 1 + 2 * model.trainer.global_step, "y": 0.25})

    logger = pl.loggers.MLFlowLogger(mlflow_experiment, tracking_uri=mlflow_server.uri)
    trainer = make_trainer(Engine(), logger=logger, max_epochs=2)
    trainer.fit(Model(training_step=step, on_train_batch_end=end), batches(1, 1))
    run = mlflow_server.only_run(mlflow_experiment)
    assert mlflow_server.history(run, "x") == [(1, 0.5), (3, 0.5)]
    assert mlflow_server.history(run, "y") == [(2**24 + 1 + 2 * n, 0.25) for n in range(1, 5)]


LAUNCHED = """
import sys
import steptally
from support.lightning import Model, batches, make_trainer, numbers

def step(model, index):
    size = 3 + model.global_rank
    model.log("x", 7.0 * model.global_rank, on_epoch=True, sync_dist=True, batch_size=size)

if __name__ == "__main__":
    logger = steptally.lightning.Logger(sys.argv[1], "", "run")
    logger.log_hyperparams({"launched": True})
    engine = steptally.lightning.Engine()
    trainer = make_trainer(engine, logger=logger, strategy=sys.argv[2], devices=2)
    trainer.fit(Model(training_step=step), batches(1, 1))
    assert numbers(trainer.callback_metrics) == {"x": 4, "x_step": 3.5, "x_epoch": 4}
"""


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn", "ddp_fork"])
def test_lightning_may_launch_the_ranks(tmp_path, strategy):
    (tmp_path / "train.py").write_text(LAUNCHED)
    command = [sys.executable, "train.py", tmp_path, strategy]
    subprocess.run(command, cwd=tmp_path, env=worker_environment(), check=True)
    history = steptally.read(tmp_path / "run")
    assert history.config == {"launched": True}
    assert (list(history["x_step"].values), list(history["x_epoch"].values)) == ([3.5, 3.5], [4])


def test_the_example_learns(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["lightning_digits.py", "--dir", str(tmp_path)])
    with mock.patch.dict(os.environ):
        runpy.run_path(str(ROOT / "examples" / "lightning_digits.py"), run_name="__main__")
    history = steptally.read(tmp_path / "lightning_logs" / "version_0")
    assert history.config == {"width": 64, "lr": 0.01}
    assert history["val/accuracy"].values[-1] > 0.9
    assert list(history["grad_2.0_norm_total"].steps) == list(history["train/loss_step"].steps)
