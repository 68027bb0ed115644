"""steptally.lightning.Logger: its folders, its rows, and resuming from checkpoints."""

import argparse
import copy
import csv
import math
import pickle
import shutil
from pathlib import Path

import pytest
import torch

import steptally
from steptally.lightning import Engine, Logger
from support.lightning import QUIET, Calls, Model, batches, make_trainer, pl
from support.program import call_json

pytestmark = pytest.mark.filterwarnings(QUIET)


def points(logger, name):
    series = steptally.read(logger.log_dir)[name]
    return list(zip(series.steps, series.values))


def all_points(logger):
    return {name: points(logger, name) for name in steptally.read(logger.log_dir).names}


def logging_model(**hooks):
    def train(model, index):
        model.log("loss", model.loss, on_step=True, on_epoch=True)

    def evaluate(model, index):
        model.log("score", model.layer.bias + index, on_step=True, on_epoch=True)

    return Model(**{"training_step": train, "validation_step": evaluate, **hooks})


@pytest.mark.parametrize("name", ["lightning_logs", "sweep/a", "", None])
@pytest.mark.parametrize("version", [None, 7, "best"])
def test_folders_and_versions_are_those_of_lightnings_loggers(tmp_path, name, version):
    for folder in "version_0", "version_3_old", "version_x", "other":
        (tmp_path / (name or "") / folder).mkdir(parents=True)
    (tmp_path / (name or "") / "version_9").touch()
    ours, stock = Logger(tmp_path, name, version), pl.loggers.CSVLogger(tmp_path, name, version)
    for attribute in "name", "version", "save_dir", "root_dir", "log_dir":
        assert getattr(ours, attribute) == getattr(stock, attribute)


def test_checkpoints_and_log_dir_are_in_the_versions_folder(tmp_path):
    for version in range(2):
        trainer = make_trainer(logger=Logger(tmp_path), enable_checkpointing=True)
        trainer.fit(logging_model(), batches(2))
        folder = tmp_path / "lightning_logs" / f"version_{version}"
        assert Path(trainer.log_dir) == folder
        assert Path(trainer.checkpoint_callback.best_model_path).parent == folder / "checkpoints"


@pytest.mark.parametrize("engine", [None, Engine()])
def test_the_run_log_holds_what_any_logger_gets(tmp_path, engine):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logger, calls = Logger(tmp_path, sinks=("tensorboard", "csv")), Calls()
    trainer = make_trainer(engine, logger=[logger, calls], max_epochs=2)
    trainer.fit(logging_model(), batches(2, 3), batches(1, 1, 1))
    names = "loss_step", "loss_epoch", "score_step", "score_epoch"
    assert all_points(logger) == {name: calls.series(name) for name in names}
    assert list(steptally.read(logger.log_dir)["loss_step"].epochs) == [0, 0, 1, 1]
    assert list(steptally.read(logger.log_dir)["score_step"].epochs) == [0, 0, 0, 1, 1, 1]

    events = EventAccumulator(logger.log_dir).Reload().Scalars("loss_step")
    assert [(event.step, event.value) for event in events] == calls.series("loss_step")
    with open(Path(logger.log_dir, "metrics.csv")) as file:
        assert len(list(csv.DictReader(file))) == len(calls.rows)


def test_hyperparameters_become_the_config(tmp_path):
    class Tuned(Model):
        def __init__(self, lr, layers):
            super().__init__(lr)
            self.save_hyperparameters()

    logger = Logger(tmp_path)
    logger.log_hyperparams(argparse.Namespace(seed=3))
    make_trainer(logger=logger).fit(Tuned(0.5, {"width": [1, 2]}), batches(2))
    assert steptally.read(logger.log_dir).config == {
        "seed": 3,
        "lr": 0.5,
        "layers": {"width": [1, 2]},
    }


def test_it_takes_rows_directly(tmp_path):
    logger = Logger(tmp_path, sinks="csv")
    logger.log_metrics({"a": torch.tensor(0.5), "n": 2**60 + 1, "step": 0.5}, step=4)
    logger.log_metrics({"a": 1.5})
    with pytest.raises(TypeError, match='"text"'):
        logger.log_metrics({"a": 9.0, "text": "x"}, step=6)
    assert all_points(logger) == {"a": [(4, 0.5), (5, 1.5)], "n": [(4, 2**60 + 1)]}
    logger.finalize("success")


@pytest.mark.filterwarnings("error::steptally.Warning")
def test_logging_after_finalize_reopens_the_run_quietly(tmp_path):
    logger = Logger(tmp_path)
    for step in range(2):
        logger.log_metrics({"a": step}, step)
        logger.finalize("success")
    assert points(logger, "a") == [(0, 0), (1, 1)]


def test_a_version_that_exists_is_continued(tmp_path):
    first, second = Logger(tmp_path, version=1), Logger(tmp_path, version=1)
    first.log_metrics({"a": 1}, 5)
    first.finalize("success")
    with pytest.warns(steptally.Warning, match="continuing the run"):
        second.log_metrics({"a": 2}, 6)
    second.finalize("success")
    assert points(second, "a") == [(5, 1), (6, 2)]


def test_a_failed_fit_marks_the_run_and_keeps_its_rows(tmp_path):
    logger = Logger(tmp_path)
    model = logging_model(on_train_epoch_end=lambda model: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        make_trainer(Engine(), logger=logger).fit(model, batches(2, 2))
    assert len(points(logger, "loss_step")) == 2
    assert [event["kind"] for event in steptally.read(logger.log_dir).events] == ["failed"]


@pytest.mark.parametrize("error", [KeyError("boom"), SystemExit(3)], ids=repr)
def test_check_names_the_exception_also_after_a_later_checkpoint(tmp_path, error):
    def fail(model):
        raise error

    trainer = make_trainer(Engine(), logger=Logger(tmp_path))
    with pytest.raises(type(error)):
        trainer.fit(logging_model(on_train_epoch_end=fail), batches(2, 2))
    for _ in range(2):
        (problem,) = call_json("check", trainer.log_dir, status=1)["problems"]
        assert problem["message"].endswith(f"{type(error).__name__}: {error}")
        trainer.save_checkpoint(tmp_path / "last.ckpt")


def test_check_passes_evaluations_but_not_training_that_goes_back(tmp_path):
    logger, model = Logger(tmp_path), logging_model()
    keep = pl.callbacks.ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    options = {"logger": logger, "max_epochs": 2}
    trainer = make_trainer(Engine(), keep, **options)
    trainer.fit(model, batches(2, 2), batches(1, 1))
    for _ in range(2):
        trainer.validate(model, batches(1, 1), tmp_path / "epoch=0.ckpt", verbose=False)
    assert [step for step, _ in points(logger, "score_epoch")] == [1, 3, 2, 2]
    assert call_json("check", logger.log_dir)["problems"] == []

    make_trainer(Engine(), **options).fit(logging_model(), batches(2, 2))
    found = call_json("check", logger.log_dir, status=1)["problems"]
    assert {(each["kind"], each["name"]) for each in found} == {
        ("backwards", "loss_step"),
        ("backwards", "loss_epoch"),
    }


def test_copying_an_open_logger_leaves_it_open(tmp_path):
    logger = Logger(tmp_path)
    run = logger.experiment
    assert pickle.loads(pickle.dumps(logger)).log_dir == copy.deepcopy(logger).log_dir
    assert logger.experiment is run
    logger.finalize("success")


def test_a_remote_folder_is_refused():
    with pytest.raises(ValueError, match="mounted disk"):
        Logger("s3://bucket/runs")


class TestResuming:
    def fit(self, folder, *callbacks, checkpoint=None, version=0, **options):
        logger = Logger(folder, version=version, sinks=())
        callbacks = Engine(), pl.callbacks.LearningRateMonitor("step"), *callbacks
        trainer = make_trainer(*callbacks, logger=logger, **{"max_epochs": 3, **options})
        # Validation counts more steps than training does.
        trainer.fit(logging_model(), batches(2, 2, 2, 2), batches(*[1] * 9), ckpt_path=checkpoint)
        return logger

    def saver(self, folder, **options):
        return pl.callbacks.ModelCheckpoint(folder / "saved", "{step}", save_top_k=-1, **options)

    @pytest.mark.parametrize(
        ("when", "step", "options"),
        [
            ({}, 4, {}),
            ({"save_on_train_epoch_end": False}, 4, {}),
            ({"every_n_train_steps": 1}, 4, {}),
            ({"every_n_train_steps": 1}, 5, {}),
            ({"every_n_train_steps": 1}, 6, {"val_check_interval": 2}),
            ({}, 6, {"val_check_interval": 2}),
        ],
    )
    def test_each_step_is_in_the_history_once(self, tmp_path, when, step, options):
        whole = all_points(self.fit(tmp_path, self.saver(tmp_path, **when), **options))
        checkpoint = tmp_path / "saved" / f"step={step}.ckpt"
        for _ in range(2):
            resumed = all_points(self.fit(tmp_path, checkpoint=checkpoint, **options))
            for name, expected in whole.items():
                if name == "score_step":  # Lightning counts these from 0 again.
                    assert len(resumed[name]) == len(expected)
                else:
                    assert [at for at, _ in resumed[name]] == [at for at, _ in expected], name
            assert resumed["loss_step"][:step] == whole["loss_step"][:step]
            assert resumed["score_step"][:9] == whole["score_step"][:9]

    def test_rows_that_lightning_gives_no_epoch_have_the_trainers(self, tmp_path):
        def epochs(*callbacks, checkpoint=None):
            logger = Logger(tmp_path, version=0, sinks=())
            monitor = pl.callbacks.LearningRateMonitor("step")
            trainer = make_trainer(monitor, Engine(), *callbacks, logger=logger, max_epochs=2)
            trainer.fit(logging_model(), batches(2, 2, 2, 2), ckpt_path=checkpoint)
            series = steptally.read(logger.log_dir)["lr-SGD"]
            return list(zip(series.steps, series.epochs))

        expected = [(step, step // 4) for step in range(8)]
        assert epochs(self.saver(tmp_path, every_n_train_steps=1)) == expected
        assert epochs(checkpoint=tmp_path / "saved/step=6.ckpt") == expected

    def test_a_later_checkpoint_brings_its_rows_back(self, tmp_path):
        whole = all_points(self.fit(tmp_path, self.saver(tmp_path)))
        self.fit(tmp_path, checkpoint=tmp_path / "saved/step=4.ckpt", max_epochs=2)
        logger = self.fit(tmp_path, checkpoint=tmp_path / "saved/step=12.ckpt")
        assert all_points(logger) == whole

    def test_validate_and_test_supersede_nothing(self, tmp_path):
        logger = self.fit(tmp_path, self.saver(tmp_path))
        before = all_points(logger)
        trainer = make_trainer(Engine(), logger=logger)
        for run in trainer.validate, trainer.test:
            run(logging_model(), batches(1), tmp_path / "saved/step=4.ckpt", verbose=False)
        after = all_points(logger)
        assert len(after["score_step"]) == len(before["score_step"]) + 1
        assert all(after[name][: len(old)] == old for name, old in before.items())

    def test_a_checkpoint_of_another_version_supersedes_nothing(self, tmp_path):
        first = self.fit(tmp_path, self.saver(tmp_path))
        self.fit(tmp_path, version=1)
        second = self.fit(tmp_path, checkpoint=tmp_path / "saved/step=4.ckpt", version=1)
        assert len(points(first, "loss_step")) == 12
        assert len(points(second, "loss_step")) == 12 + 8

    def test_a_checkpoint_of_another_version_loaded_again_supersedes_the_first_try(self, tmp_path):
        self.fit(tmp_path, self.saver(tmp_path))
        for _ in range(2):
            tuned = self.fit(tmp_path, checkpoint=tmp_path / "saved/step=4.ckpt", version=1)
        assert [step for step, _ in points(tuned, "loss_step")] == list(range(4, 12))

    def test_a_backup_that_missed_a_resume_tells_of_the_gap_and_repeats_no_step(self, tmp_path):
        saved = tmp_path / "saved"
        first = self.fit(tmp_path, self.saver(tmp_path), max_epochs=1)
        shutil.copytree(first.log_dir, Path(first.root_dir) / "version_1")
        self.fit(tmp_path, self.saver(tmp_path), checkpoint=saved / "step=4.ckpt", max_epochs=2)
        for _ in range(2):
            with pytest.warns(steptally.Warning, match="newer than the run log"):
                backup = self.fit(tmp_path, checkpoint=saved / "step=8.ckpt", version=1)
        assert [step for step, _ in points(backup, "loss_step")] == [*range(4), *range(8, 12)]

    def test_new_hyperparameters_and_a_second_nan_are_told_at_their_steps(self, tmp_path):
        def fit(rate, bad_step, *callbacks, checkpoint=None):
            def train(model, index):
                model.log("score", math.nan if model.global_step == bad_step else 1.0)

            logger, model = Logger(tmp_path, version=0, sinks=()), Model(training_step=train)
            model.save_hyperparameters({"rate": rate})
            trainer = make_trainer(Engine(), *callbacks, logger=logger, max_epochs=2)
            with pytest.warns(steptally.Warning, match=f"NaN at step {bad_step}"):
                trainer.fit(model, batches(2, 2, 2, 2), ckpt_path=checkpoint)
            return [(each["kind"], each["step"]) for each in steptally.read(logger.log_dir).events]

        fit(0.1, 5, self.saver(tmp_path))
        events = fit(0.01, 6, checkpoint=tmp_path / "saved/step=4.ckpt")
        told = [event for event in events if event[0] != "resume"]
        assert told == [("nonfinite", 5), ("config", 4), ("nonfinite", 6)]

    def test_a_checkpoint_saved_after_fit_has_its_place(self, tmp_path):
        logger = Logger(tmp_path, version=0)
        trainer = make_trainer(Engine(), logger=logger)
        trainer.fit(logging_model(), batches(2, 2, 2, 2))
        trainer.save_checkpoint(tmp_path / "end.ckpt")
        for _ in range(2):
            self.fit(tmp_path, checkpoint=tmp_path / "end.ckpt", max_epochs=2)
        assert [step for step, _ in points(logger, "loss_step")] == list(range(8))


def test_a_tilde_in_save_dir_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    logger = Logger("~/runs", sinks=())
    logger.log_metrics({"a": 1.0}, 0)
    logger.finalize("success")
    assert steptally.read(tmp_path / "runs/lightning_logs/version_0").names == ["a"]


@pytest.mark.filterwarnings("ignore:continuing the part")
def test_a_second_trainer_tests_checkpoints_as_a_part_while_the_first_trains(tmp_path):
    biases = []

    def test(model, index):
        model.log("bias", model.layer.bias)

    def evaluate(model):
        biases.append((model.global_step, model.layer.bias.item()))
        model.trainer.save_checkpoint(tmp_path / "latest.ckpt")
        second = make_trainer(Engine(), logger=Logger(tmp_path, version=0, part="test"))
        second.test(Model(test_step=test), batches(1), ckpt_path=tmp_path / "latest.ckpt")

    logger = Logger(tmp_path)
    trainer = make_trainer(Engine(), logger=logger, max_epochs=2)
    trainer.fit(logging_model(on_train_epoch_end=evaluate), batches(2, 3))
    assert points(logger, "bias") == biases
    assert [step for step, _ in points(logger, "loss_step")] == [0, 1, 2, 3]
    assert call_json("check", logger.log_dir)["problems"] == []
    with pytest.raises(ValueError, match="give that run's version"):
        Logger(tmp_path, part="test")
