"""The engine on one process: exactness, misuse, averaged steps, devices, and its way in and out."""

import copy
import inspect
import math
import pickle
import sys
import warnings
from fractions import Fraction

import numpy as np
import pytest
import torch
import torchmetrics

import steptally
from steptally.lightning import Engine, Logger
from support.device import DeviceTensor, calls, on_device, waits
from support.frames import frames_of_ours
from support.lightning import PACKAGE, QUIET, Model, batches, make_trainer, numbers, pl

pytestmark = pytest.mark.filterwarnings(QUIET)

BOTH = {"on_step": True, "on_epoch": True}


def fit(engine, step, train=(2, 2), **options):
    trainer = make_trainer(engine, **options)
    trainer.fit(Model(training_step=step), batches(*train))
    return trainer


class TestResults:
    def test_an_epochs_mean_is_exact(self):
        values, sizes = [1e8, 0.1, -1e8, 0.7], [3, 1, 3, 2]

        def step(model, index):
            model.log("x", values[index], on_step=False, on_epoch=True)

        exact = float(sum(Fraction(v) * size for v, size in zip(values, sizes)) / sum(sizes))
        assert fit(Engine(), step, sizes).logger.series("x") == [(3, exact)]
        assert fit(None, step, sizes).logger.series("x")[0][1] != pytest.approx(exact)

    @pytest.mark.parametrize("kind", [int, np.int64, torch.tensor, on_device])
    def test_a_logged_step_is_an_exact_int(self, kind):
        def step(model, index):
            model.log_dict({"step": kind(2**53 + 1 + index), "x": 1.0})

        steps = [step for step, _ in fit(Engine(), step).logger.rows]
        assert steps == [2**53 + 1, 2**53 + 2]
        assert {type(step) for step in steps} == {int}

    def test_the_latest_step_and_epoch_count_for_an_epoch(self):
        def step(model, index):
            model.log_dict({"step": 2**24 + index, "epoch": index}, on_step=False, on_epoch=True)

        trainer = fit(Engine(), step, [1] * 4)
        assert trainer.logger.rows == [(2**24 + 3, {"epoch": 3})]
        assert int(trainer.callback_metrics["step"]) == 2**24 + 3

    @pytest.mark.parametrize(("value", "size"), [(1e39, 1), (-math.inf, 2), (1.0, 0), (1.0, 0.5)])
    def test_extreme_values_and_sizes_show_as_in_stock(self, value, size):
        def step(model, _):
            model.log("x", value, batch_size=size, **BOTH)

        ours, stock = (numbers(fit(engine, step).callback_metrics) for engine in (Engine(), None))
        np.testing.assert_equal(ours, stock)

    def test_a_tensor_is_taken_as_it_is_at_the_call(self):
        value = torch.zeros(())

        def step(model, _):
            model.log("x", value.add_(1), **BOTH)
            value.add_(10)

        assert numbers(fit(Engine(), step).logged_metrics) == {"x_step": 12, "x_epoch": 6.5}

    def test_a_dictionary_that_is_held_stays_current(self):
        def watch(engine):
            held, seen = [], []

            def step(model, index):
                held[:] = held or [model.trainer.callback_metrics]
                seen.append(numbers(held[0]))
                model.log("x", float(index))

            fit(engine, step, [1] * 3, log_every_n_steps=50)
            return seen

        assert watch(Engine()) == watch(None) == [{}, {"x": 0}, {"x": 1}]

    def test_arguments_may_be_positional_or_built_at_run_time(self):
        def step(model, index):
            model.log("a", 1.0 + index, True, True, False, True, "".join(["s", "um"]))
            model.log(**{"".join(["na", "me"]): "".join("bb"), "value": 1.0 + index})

        assert numbers(fit(Engine(), step, [1] * 3).callback_metrics) == {"a": 6, "bb": 3}

    def test_a_repeated_call_runs_no_python(self):
        frames = []

        def step(model, _):
            loss = model.loss.requires_grad_() * 1
            sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
            frames.clear()
            model.log("loss", loss, on_step=True, on_epoch=True, batch_size=4)
            model.log("lr", 0.1)
            sys.setprofile(None)

        fit(Engine(), step)
        assert frames == []


MISUSES = {
    "text": lambda m: m.log("x", "1"),
    "none": lambda m: m.log("x", None),
    "list": lambda m: m.log("x", [1.0]),
    "array": lambda m: m.log("x", np.array(1.0)),
    "complex": lambda m: m.log("x", 1j),
    "dict": lambda m: m.log("x", {"a": 1.0}),
    "nested": lambda m: m.log_dict({"x": {"a": {"b": 1.0}}}),
    "vector": lambda m: m.log("x", torch.ones(2)),
    "empty": lambda m: m.log("x", torch.ones(0)),
    "other options": lambda m: m.log("x", 1.0, prog_bar=True),
    "other reducer": lambda m: m.log("x", 1.0, reduce_fx="sum"),
    "metric for a number": lambda m: m.log("x", m.metric),
    "no scope": lambda m: m.log("y", 1.0, on_step=False, on_epoch=False),
    "reducer for a metric": lambda m: m.log("y", m.metric, reduce_fx="total"),
    "suffix": lambda m: m.log("y/dataloader_idx_0", 1.0),
    "stray metric": lambda m: m.log("y", torchmetrics.MeanMetric()),
    "keyword": lambda m: m.log("x", 1.0, step=3),
    "twice": lambda m: m.log("x", 1.0, name="x"),
    "no value": lambda m: m.log("x"),
}


class TestMisuse:
    def errors(self, job):
        raised = []
        for engine in Engine(), None:
            with pytest.raises(Exception) as caught:
                job(engine)
            raised.append((caught.type, str(caught.value)))
        return raised

    @pytest.mark.parametrize("misuse", MISUSES)
    def test_a_bad_call_raises_as_in_stock_even_after_good_ones(self, misuse):
        def step(model, index):
            return model.log("x", 1.0) if index < 2 else MISUSES[misuse](model)

        def job(engine):
            model = Model(training_step=step)
            model.metric = torchmetrics.MeanMetric()
            make_trainer(engine).fit(model, batches(1, 1, 1))

        ours, stock = self.errors(job)
        assert ours == stock

    @pytest.mark.parametrize("reduce_fx", ["totl", torch.median])
    def test_an_unknown_reducer_raises_stocks_type_and_names_ours_too(self, reduce_fx):
        model = Model(training_step=lambda model, _: model.log("y", 1.0, reduce_fx=reduce_fx))
        (kind, message), (stock_kind, _) = self.errors(
            lambda engine: make_trainer(engine).fit(model, batches(1))
        )
        assert kind is stock_kind
        assert f'"y": reduce_fx={reduce_fx!r}' in message
        assert "min, max, mean, sum, total, rate, std, last, nanmean" in message

    @pytest.mark.parametrize(
        "hook", ["on_fit_start", "on_train_end", "on_predict_start", "on_train_epoch_end"]
    )
    def test_a_hook_that_may_not_log_raises_as_in_stock(self, hook):
        def job(engine):
            model = Model(training_step=lambda model, _: model.log("x", 1.0, on_step=True))
            setattr(model, hook, lambda: model.log("x", 1.0, on_step=True))
            model.forward = model.layer
            trainer = make_trainer(engine)
            trainer.fit(model, batches(1, 1))
            trainer.predict(model, batches(1))

        ours, stock = self.errors(job)
        assert ours == stock

    def test_a_batch_of_unknown_size_raises_as_in_stock(self):
        model = Model(test_step=lambda model, _: model.log("x", 1.0))
        ours, stock = self.errors(lambda engine: make_trainer(engine).test(model, iter("ab")))
        assert ours == stock

    def test_a_metric_that_gives_no_tensor_raises_as_in_stock(self):
        class Several(torchmetrics.SumMetric):
            def compute(self):
                return [1]

        def job(engine):
            model = Model(test_step=lambda m, _: (m.metric.update(1.0), m.log("x", m.metric)))
            model.metric = Several()
            make_trainer(engine).test(model, batches(1))

        ours, stock = self.errors(job)
        assert ours == stock

    @pytest.mark.parametrize("size", [-1, math.nan, "4"])
    def test_a_bad_batch_size_is_refused_and_adds_nothing(self, size):
        def step(model, _):
            model.log("x", 1.0, batch_size=1, **BOTH)
            with pytest.raises((TypeError, ValueError), match='cannot log "x"'):
                model.log("x", 5.0, batch_size=size, **BOTH)

        assert numbers(fit(Engine(), step).logged_metrics) == {"x_step": 1, "x_epoch": 1}


class TestAveragedSteps:
    def series(self, train, values=None, log=(), **options):
        def step(model, index):
            number = float(index + len(train) * model.current_epoch)
            model.log("x", values(number) if values else number, **dict(log))

        return fit(Engine(average_steps=True), step, train, **options).logger.series("x")

    @pytest.mark.parametrize("values", [float, on_device])
    def test_all_batches_since_the_last_logged_step_count_by_their_size(self, values):
        logged = self.series([1, 3, 2, 2], values, log_every_n_steps=2)
        assert logged == [(1, 0.75), (3, 2.5)]

    def test_micro_batches_count(self):
        logged = self.series([1] * 8, log_every_n_steps=2, accumulate_grad_batches=2)
        assert logged == [(1, 1.5), (3, 5.5)]

    def test_a_span_runs_across_epochs_and_validations(self):
        assert self.series([1] * 3, log_every_n_steps=4, max_epochs=3) == [(3, 1.5), (7, 5.5)]

    def test_another_reducer_applies_to_the_span(self):
        logged = self.series([1] * 4, lambda x: -x, {"reduce_fx": "max"}, log_every_n_steps=2)
        assert logged == [(1, 0), (3, -2)]

    def test_callbacks_still_see_the_latest_batch_and_step_is_not_averaged(self):
        def step(model, index):
            model.log_dict({"x": float(index), "step": 10 * index})

        trainer = fit(Engine(average_steps=True), step, [1] * 4, log_every_n_steps=4)
        assert trainer.logger.rows == [(30, {"x": 1.5})]
        assert (trainer.callback_metrics["x"], trainer.logged_metrics["x"]) == (3, 1.5)

    def test_batches_of_unknown_size_count_alike(self):
        class Wordy(Model):
            def training_step(self, batch, batch_idx):
                self.log("x", float(len(batch)))

        trainer = make_trainer(Engine(average_steps=True), log_every_n_steps=2)
        trainer.fit(Wordy(), iter(["a", "bcd"]))
        assert trainer.logger.series("x") == [(1, 2)]


class TestDevices:
    def waits_by_step(self, engine, steps=7, look=False, **log):
        counts = []

        def step(model, index):
            counts.append(waits())
            for name in "abc":
                model.log(name, on_device(float(index)), **{**BOTH, **log})
            if look:
                assert type(model.trainer.callback_metrics["a"]) is DeviceTensor

        trainer = fit(engine, step, [1] * steps, log_every_n_steps=4)
        return [b - a for a, b in zip(counts, counts[1:])], trainer

    @pytest.mark.parametrize("look", [False, True])
    @pytest.mark.parametrize("averages", [False, True])
    def test_only_a_logged_step_waits_and_only_once(self, look, averages):
        counts, trainer = self.waits_by_step(Engine(average_steps=averages), look=look)
        assert counts == [0, 0, 0, 1, 0, 0]
        assert trainer.logger.series("a_step") == [(3, 1.5 if averages else 3)]
        assert trainer.logger.series("a_epoch") == [(6, 3)]

    def test_a_call_that_lightning_has_checked_is_one_copy_and_no_frame_of_ours(self):
        def step(model, index):
            value = on_device(float(index))
            calls.clear()
            with frames_of_ours() as frames:
                model.log("x", value, batch_size=2, **BOTH)
            seen.append((frames, list(calls)))

        seen = []
        assert fit(Engine(), step, [1] * 4).logger.series("x_epoch") == [(3, 1.5)]
        assert (seen[-1] == ([], ["clone"])) == hasattr(torch.Tensor, "__dlpack_c_exchange_api__")

    def test_a_progress_bar_value_is_read_only_for_a_bar(self):
        assert self.waits_by_step(Engine(), prog_bar=True)[0] == [0, 0, 0, 1, 0, 0]

    def test_a_long_epoch_of_values_and_sizes_waits_at_its_end_alone(self):
        def step(model, index):
            assert waits() == before
            for part in range(200):
                size = on_device(part) if part % 2 else part
                model.log(
                    "x", on_device(part * index), on_step=False, on_epoch=True, batch_size=size
                )

        def end(model):
            assert "x" in model.trainer.callback_metrics
            assert waits() == before + 1

        before, trainer = waits(), make_trainer(Engine())
        trainer.fit(Model(training_step=step, on_train_epoch_end=end), batches(1, 1, 1, 1))
        total = sum(part * part * index for index in range(4) for part in range(200))
        assert trainer.logger.series("x") == [(3, total / (4 * sum(range(200))))]

    def test_a_bad_batch_size_on_a_device_leaves_its_value_out(self):
        def step(model, index):
            model.log("x", 1.0 + index, batch_size=on_device(1 - 2 * index), **BOTH)

        with pytest.warns(steptally.Warning, match="'x' was left out"):
            assert fit(Engine(), step).logger.series("x_epoch") == [(1, 1)]

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    def test_a_real_gpu_is_not_waited_for(self):
        def step(model, _):
            torch.cuda.set_sync_debug_mode("error")
            try:
                model.log_dict({"loss": model.loss, "number": 0.5}, **BOTH)
                shown = model.trainer.callback_metrics
            finally:
                torch.cuda.set_sync_debug_mode("default")
            assert shown["loss"].is_cuda and shown["number"].is_cuda

        ours = fit(Engine(), step, accelerator="cuda", devices=1)
        stock = fit(None, lambda model, _: model.log("loss", model.loss, **BOTH))
        expected = float(stock.callback_metrics["loss_epoch"])
        assert ours.logger.series("loss_epoch") == [(1, pytest.approx(expected, rel=1e-3))]


class TestProbes:
    @pytest.mark.parametrize("order", [2.0, 1, "inf"])
    def test_gradient_norms_at_logged_steps_are_lightnings_own(self, order):
        class Measured(Model):
            def on_before_optimizer_step(self, optimizer):
                self.log_dict(pl.utilities.grad_norm(self, order))

        options = {"log_every_n_steps": 2, "accumulate_grad_batches": 2}
        ours, stock = make_trainer(Engine(grad_norms=order), **options), make_trainer(**options)
        ours.fit(Model(lr=0.0), batches(*[1] * 16))
        stock.fit(Measured(lr=0.0), batches(*[1] * 16))
        assert len(stock.logger.rows) == 4
        assert ours.logger.rows == [(step, pytest.approx(row)) for step, row in stock.logger.rows]
        assert numbers(ours.callback_metrics) == pytest.approx(numbers(stock.callback_metrics))

    def test_a_norm_is_not_repeated_once_its_gradient_is_gone(self):
        model = Model(on_train_batch_end=lambda model, _: model.layer.bias.requires_grad_(False))
        trainer = make_trainer(Engine(grad_norms=2.0))
        trainer.fit(model, batches(1, 1, 1, 1))
        assert len(trainer.logger.series("grad_2.0_norm_total")) == 4
        assert len(trainer.logger.series("grad_2.0_norm/layer.bias")) == 1

    @pytest.mark.parametrize(
        "option", [{"grad_norms": 0}, {"grad_norms": True}, {"grad_norms": "2"}, {"gpu_memory": 1}]
    )
    def test_a_bad_option_is_refused_at_once(self, option):
        with pytest.raises(ValueError, match=next(iter(option))):
            Engine(**option)


def log_loss(model, _):
    model.log("loss", model.loss, **BOTH)


def fail(model, index):
    log_loss(model, index)
    raise ZeroDivisionError


class TestSeam:
    @pytest.mark.parametrize("step", [log_loss, fail])
    def test_all_is_put_back_after_a_run(self, step):
        trainer, model = make_trainer(Engine()), Model(training_step=step)
        connector, attributes = trainer._logger_connector, set(vars(model))
        try:
            trainer.fit(model, batches(1))
        except ZeroDivisionError:
            assert step is fail
        assert trainer._logger_connector is connector
        assert set(vars(model)) - attributes <= {"loss", "_hparams"}
        assert trainer.callbacks[0].log.__func__ is pl.LightningModule.log
        assert "loss_step" in pickle.loads(pickle.dumps(trainer)).callback_metrics

    def test_the_module_can_be_copied_and_pickled_while_it_trains(self):
        copies = []

        def end(model):
            model.hooks = {}
            assert inspect.signature(model.log) == inspect.signature(Model().log)
            copies.extend([copy.deepcopy(model), pickle.loads(pickle.dumps(model))])
            assert b"steptally" not in pickle.dumps(model)

        model = Model(training_step=log_loss, on_train_epoch_end=end)
        make_trainer(Engine()).fit(model, batches(1))
        for clone in copies:
            for engine in None, Engine():
                clone.hooks = {"training_step": lambda model, _: model.log("own", 2.0)}
                trainer = make_trainer(engine)
                trainer.fit(clone, batches(1, 1))
                assert numbers(trainer.callback_metrics) == {"own": 2}

    def test_a_module_that_overrides_log_keeps_its_override_and_is_exact(self):
        class Prefixed(Model):
            def log(self, name, value, **options):
                super().log(f"train/{name}", value, **options)

        trainer = make_trainer(Engine())
        trainer.fit(Prefixed(training_step=lambda m, _: m.log_dict({"x": 0.1})), batches(1, 1))
        assert trainer.logger.series("train/x") == [(0, 0.1), (1, 0.1)]

    def test_a_second_engine_changes_nothing(self):
        trainer = make_trainer(Engine(), Engine())
        trainer.fit(Model(training_step=lambda model, _: model.log("x", 0.1)), batches(1))
        assert trainer.logger.series("x") == [(0, 0.1)]

    def test_the_module_may_bring_the_engine(self):
        model = Model(training_step=lambda model, _: model.log("x", 0.1))
        model.configure_callbacks = Engine
        trainer = make_trainer()
        trainer.fit(model, batches(1))
        assert trainer.logger.series("x") == [(0, 0.1)]

    @pytest.mark.parametrize("change", ["member", "parameter"])
    def test_a_lightning_without_the_seam_gets_one_warning_and_stock_logging(
        self, monkeypatch, change
    ):
        if change == "member":
            monkeypatch.delattr(type(make_trainer()._logger_connector), "log_eval_end_metrics")
        else:
            log = pl.LightningModule.log
            monkeypatch.setattr(pl.LightningModule, "log", lambda *a, new=0, **k: log(*a, **k))
        engine = Engine()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", steptally.Warning)
            for _ in range(2):
                trainer = fit(engine, lambda model, _: model.log("x", 0.1), [1])
        (warning,) = (each for each in caught if each.category is steptally.Warning)
        assert "own logging in place" in str(warning.message)
        assert trainer.logger.series("x") == [(0, float(np.float32(0.1)))]

    def test_each_installed_package_takes_the_classes_for_its_own(self, tmp_path):
        names = {PACKAGE, "pytorch_lightning"}  # `lightning` brings the other along.
        for package in map(sys.modules.get, names):
            assert isinstance(Engine(), package.Callback)
            assert isinstance(Logger(tmp_path), package.loggers.Logger)
