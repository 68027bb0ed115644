"""`engine.run`: what a run can do, under the engine."""

import copy
import math
import pickle
import warnings
from fractions import Fraction

import pytest

import steptally
from steptally.lightning import Engine, Logger
from support.device import on_device, waits
from support.lightning import QUIET, Model, batches, fit, make_trainer, pl, rank_trainer

pytestmark = pytest.mark.filterwarnings(QUIET)


class TestRun:
    def test_a_training_window_lasts_from_one_logged_step_to_the_next(self):
        engine = Engine()

        def step(model, _):
            engine.run.log("x", 0.1 * model.global_step, weight=model.global_step + 1)
            engine.run.log_dict({"n": {"seen": 3}}, reduce="total")

        options = {"log_every_n_steps": 4, "max_epochs": 2}
        trainer = fit(engine, [1] * 5, options=options, training_step=step)

        def mean(steps):
            return float(
                sum(Fraction(0.1 * i) * (i + 1) for i in steps) / sum(i + 1 for i in steps)
            )

        assert trainer.logger.series("x") == [
            (3, mean(range(4))),
            (7, mean(range(4, 8))),
            (9, mean([8, 9])),
        ]
        assert trainer.logger.series("n/seen") == [(3, 12), (7, 24), (9, 30)]

    def test_the_results_reach_the_dictionaries_as_their_options_say(self):
        engine = Engine()

        def step(*_):
            engine.run.log("plain", 1)
            engine.run.log("shown", 2, prog_bar=True)
            engine.run.log("hidden", 3, logger=False)
            engine.run.log("big", 2**40 + 1, reduce="total")

        trainer = fit(engine, [1], training_step=step)
        logged = {"plain": 1, "shown": 2, "big": 2**40 + 1}
        assert trainer.callback_metrics == {**logged, "hidden": 3}
        assert trainer.logged_metrics == logged
        assert trainer.progress_bar_metrics == {"shown": 2}
        assert trainer.logger.rows == [(0, {**logged, "epoch": 0})]

    @pytest.mark.parametrize("field", ["step", "epoch", "wall_time"])
    def test_a_field_of_the_row_is_ignored_with_one_warning(self, field):
        engine = Engine()

        def step(*_):
            engine.run.log_dict({field: 100, "x": 1})

        with pytest.warns(steptally.Warning, match=f'"{field}" is ignored') as caught:
            trainer = fit(engine, [1, 1], training_step=step)
        assert sum(each.category is steptally.Warning for each in caught) == 1
        assert trainer.logger.rows == [(0, {"x": 1, "epoch": 0}), (1, {"x": 1, "epoch": 0})]

    def test_an_epoch_may_end_between_logged_steps(self):
        engine = Engine()

        def step(model, _):
            engine.run.log("x", model.global_step, on_epoch=True)

        options = {"log_every_n_steps": 4, "max_epochs": 3}
        logger = fit(engine, [1] * 3, options=options, training_step=step).logger
        assert logger.series("x_step") == [(3, 1.5), (7, 5.5), (8, 8)]
        assert logger.series("x_epoch") == [(2, 1), (5, 4), (8, 7)]

    @pytest.mark.parametrize("has_monitor", [False, True])
    def test_a_value_of_an_epochs_end_is_its_own_point_only_with_on_epoch(self, has_monitor):
        engine = Engine()

        def end(model):
            engine.run.log("window", model.current_epoch)
            engine.run.log("own", model.current_epoch, on_step=False, on_epoch=True)

        monitor = has_monitor and pl.callbacks.EarlyStopping("own", mode="max")
        options = {"log_every_n_steps": 5, "max_epochs": 4}
        logger = fit(engine, [1, 1], None, monitor, options=options, on_train_epoch_end=end).logger
        assert logger.series("window") == [(4, 0.5), (7, 2.5)]
        assert logger.series("own") == [(1, 0), (3, 1), (5, 2), (7, 3)]

    def test_an_evaluation_has_one_window_and_totals_of_its_own(self):
        engine = Engine()

        def step(_, index):
            engine.run.log("score", index)
            engine.run.log("count", 1, reduce="total")

        hooks = {
            "training_step": lambda *_: engine.run.log("count", 100, reduce="total"),
            "validation_step": step,
            "on_validation_epoch_end": lambda _: engine.run.log("score", 9),
        }
        options = {"max_epochs": 2, "num_sanity_val_steps": 2}
        trainer = fit(engine, [1], [1] * 3, options=options, **hooks)
        assert trainer.logger.series("score") == [(0, 3), (1, 3)]
        assert trainer.logger.series("count") == [(0, 100), (0, 3), (1, 200), (1, 3)]
        outputs = trainer.validate(Model(**hooks), [batches(1), batches(1, 1)], verbose=False)
        assert outputs == [{"score": 2.5, "count": 3}] * 2

    def test_monitors_see_the_results(self):
        engine = Engine()

        def step(model, _):
            engine.run.log("loss", abs(model.current_epoch - 1), on_step=False, on_epoch=True)

        stopping = pl.callbacks.EarlyStopping("loss", patience=1, check_on_train_epoch_end=True)
        trainer = fit(engine, [1], None, stopping, options={"max_epochs": 9}, training_step=step)
        assert trainer.logger.series("loss") == [(0, 1), (1, 0), (2, 1)]

    def test_a_source_of_derive_may_come_from_self_log(self):
        engine = Engine()
        engine.run.derive("ratio", lambda a, b: a / b, "a", "b")
        engine.run.derive("ppl", math.exp, "val_loss")

        def step(model, index):
            model.log("a", 6.0 * (index + 1), on_step=True, on_epoch=True, logger=False)
            engine.run.log("b", 2, on_epoch=True)

        hooks = {"training_step": step, "validation_step": lambda m, i: m.log("val_loss", i)}
        logger = fit(engine, [1, 1], [1, 1], **hooks).logger
        assert logger.series("ratio_step") == [(0, 3), (1, 6)]
        assert logger.series("ratio_epoch") == [(1, 4.5)]
        assert logger.series("ppl") == [(1, math.exp(0.5))]

    def test_a_value_on_a_device_is_read_at_the_logged_step(self):
        engine, seen = Engine(), []

        def step(_, index):
            engine.run.log("x", on_device(float(index)))
            seen.append(waits())

        trainer = fit(engine, [1] * 8, options={"log_every_n_steps": 4}, training_step=step)
        assert [count - seen[0] for count in seen] == [0] * 4 + [1] * 4
        assert trainer.logger.series("x") == [(3, 1.5), (7, 5.5)]

    def test_a_nan_raises_once_its_row_is_written(self):
        engine = Engine()
        trainer = make_trainer(engine)
        model = Model(training_step=lambda *_: engine.run.log("x", math.nan, nonfinite="raise"))
        with pytest.warns(steptally.Warning), pytest.raises(steptally.NonFiniteError, match='"x"'):
            trainer.fit(model, batches(1, 1))
        assert repr(trainer.logger.series("x")) == "[(0, nan)]"

    def test_a_value_with_no_window_is_dropped_with_a_warning(self):
        engine = Engine()
        with pytest.warns(steptally.Warning, match="no window is open") as caught:
            engine.run.log("x", 100)
        assert caught[0].filename == __file__
        trainer = fit(engine, [1], training_step=lambda *_: engine.run.log("x", 1))
        assert trainer.logger.series("x") == [(0, 1)]

    @pytest.mark.parametrize(
        ("arguments", "options"),
        [(("x", 1), {key: 2}) for key in ("step", "global_step", "commit", "sync_dist_group")]
        + [(("x", 1, 2), {}), (({"x": 1},), {})],
    )
    def test_advice_on_a_bad_call_holds_without_a_commit(self, arguments, options):
        engine = Engine()
        with pytest.raises(TypeError, match=r"under an adapter .*; otherwise"):
            fit(engine, [1], training_step=lambda *_: engine.run.log(*arguments, **options))

    def test_a_name_that_self_log_has_too_is_told(self):
        engine = Engine()

        def step(model, _):
            model.log("x", 1)
            engine.run.log("x", 2)

        with pytest.warns(steptally.Warning, match='"x" of engine.run hides'):
            fit(engine, [1], training_step=step)

    def test_it_follows_a_copy_and_a_pickle(self):
        engine = Engine()
        engine.run.derive("ppl", math.exp, "loss")
        assert copy.deepcopy(engine.run) is engine.run
        engine = pickle.loads(pickle.dumps(engine))
        trainer = fit(engine, [1], training_step=lambda *_: engine.run.log("loss", 0))
        assert trainer.logger.series("ppl") == [(0, 1)]

    @pytest.mark.parametrize("hook", ["training_step", "on_train_batch_end"])
    @pytest.mark.parametrize("is_watched", [False, True])
    def test_ranks_are_pooled_whichever_hook_logs(self, ranks, hook, is_watched):
        def job(rank):
            engine = Engine()

            def step(model, index):
                if is_watched:
                    model.log("bar", 1.0, prog_bar=True, sync_dist=True)
                if rank:
                    engine.run.log("only", index, reduce="sum")
                engine.run.log("x", index + 10 * rank)

            hooks = {hook: step}
            options = {"log_every_n_steps": 3}
            logger = fit(engine, [1] * 6, build=rank_trainer, options=options, **hooks).logger
            return logger.series("x"), logger.series("only")

        assert ranks.run(job) == [([(2, 6), (5, 9)], [(2, 3), (5, 12)])] * 2

    def test_a_sample_that_two_uneven_ranks_saw_counts_once(self, ranks):
        def job(rank):
            engine, ids = Engine(), [[0, 2, 4], [1, 0]][rank]

            def step(_, index):
                engine.run.log_samples("x", [10.0 * ids[index]], ids=[ids[index]])

            loader = batches(*[1] * len(ids))
            return rank_trainer(engine).validate(Model(validation_step=step), loader, verbose=False)

        assert ranks.run(job) == [[{"x": 17.5}]] * 2

    def test_an_event_names_the_rank_of_a_nan(self, ranks, tmp_path):
        def job(rank):
            engine = Engine()

            def step(model, index):
                value = math.nan if rank and index else 1.0
                model.log("logged", value, on_step=True, on_epoch=True, sync_dist=True)
                engine.run.log("skipped", value, nonfinite="skip")
                engine.run.log("both", value, reduce=("min", "max"))

            options = {"logger": Logger(tmp_path, name="", version=0, sinks=())}
            with pytest.warns(steptally.Warning, match="on rank 1"):
                fit(engine, [1, 1], build=rank_trainer, options=options, training_step=step)

        ranks.run(job)
        events = steptally.read(tmp_path / "version_0").events
        found = {(e["name"], e["step"], e["rank"]) for e in events if e["kind"] == "nonfinite"}
        names = "logged_step", "logged_epoch", "skipped", "both/min", "both/max"
        assert found == {(name, 1, 1) for name in names}

    def test_a_nan_after_the_last_logged_step_raises_at_the_epochs_end(self, ranks, tmp_path):
        def job(rank):
            engine = Engine()

            def step(_, index):
                value = math.nan if rank and index == 2 else 1.0
                engine.run.log("x", value, on_step=False, on_epoch=True, nonfinite="raise")

            options = {"logger": own_logger(tmp_path), "log_every_n_steps": 2}
            with pytest.warns(steptally.Warning), pytest.raises(steptally.NonFiniteError):
                fit(engine, [1] * 3, build=rank_trainer, options=options, training_step=step)

        ranks.run(job)
        assert nonfinite_events(tmp_path) == [("x", 2, 1)]


def own_logger(folder):
    return Logger(folder, name="", version=0, sinks=())


def nonfinite_events(folder):
    events = steptally.read(folder / "version_0").events
    return sorted((e["name"], e["step"], e.get("rank")) for e in events if e["kind"] == "nonfinite")


class TestNonfinite:
    @pytest.mark.parametrize("options", [{}, {"logger": False}, {"nonfinite": "skip"}])
    def test_one_between_logged_steps_is_told_at_the_next(self, tmp_path, options):
        def step(_, index):
            engine.run.log("x", math.nan if index == 2 else 1, **options)
            engine.run.log("x_steps", 1)

        engine, given = Engine(), {"logger": own_logger(tmp_path), "log_every_n_steps": 2}
        with pytest.warns(steptally.Warning, match='"x" was NaN') as caught:
            fit(engine, [1] * 6, options=given, training_step=step)
        assert nonfinite_events(tmp_path) == [("x", 3, 0)]
        assert [each.category for each in caught].count(steptally.Warning) == 1

    def test_a_hidden_one_after_the_last_logged_step_is_told_with_its_epoch(self, tmp_path):
        def step(_, index):
            value = math.inf if index == 2 else 1
            engine.run.log("x", value, on_step=False, on_epoch=True, logger=False)

        engine, given = Engine(), {"logger": own_logger(tmp_path), "log_every_n_steps": 2}
        with pytest.warns(steptally.Warning, match='"x" was infinite'):
            fit(engine, [1] * 3, options=given, training_step=step)
        assert nonfinite_events(tmp_path) == [("x", 2, 0)]

    def test_an_evaluation_tells_a_hidden_one_but_the_sanity_check_does_not(self, tmp_path):
        def step(*_):
            engine.run.log("x", math.nan, logger=False)

        engine, given = Engine(), {"logger": own_logger(tmp_path), "num_sanity_val_steps": 1}
        with pytest.warns(steptally.Warning, match='"x" was NaN'):
            fit(engine, [1] * 3, [1], options=given, validation_step=step)
        assert nonfinite_events(tmp_path) == [("x", 2, 0)]

    def test_one_of_self_log_is_told_if_it_reaches_the_logger(self, tmp_path):
        def step(model, index):
            model.log("hidden", math.nan, logger=False)
            model.log("x", math.nan if index == 0 else 1, on_step=True, on_epoch=True)

        given = {"logger": own_logger(tmp_path), "log_every_n_steps": 2}
        with pytest.warns(steptally.Warning, match='"x_epoch" was NaN'):
            fit(Engine(), [1] * 2, options=given, training_step=step)
        assert nonfinite_events(tmp_path) == [("x_epoch", 1, 0)]

    def test_each_series_names_the_lowest_rank_at_fault(self, ranks, tmp_path):
        def job(rank):
            def step(model, _):
                model.log("logged", math.nan, sync_dist=True)
                engine.run.log("all", math.nan)
                engine.run.log("pair", math.nan if rank else 1, on_epoch=True)
                engine.run.log("hidden", math.nan if rank else 1, logger=False)

            engine, given = Engine(), {"logger": own_logger(tmp_path)}
            with pytest.warns(steptally.Warning):
                fit(engine, [1], build=rank_trainer, options=given, training_step=step)

        ranks.run(job)
        blamed = {"all": 0, "hidden": 1, "logged": 0, "pair_epoch": 1, "pair_step": 1}
        assert nonfinite_events(tmp_path) == [(name, 0, rank) for name, rank in blamed.items()]

    @pytest.mark.parametrize("is_self_log", [False, True])
    def test_a_warning_that_is_an_error_waits_for_its_row(self, ranks, tmp_path, is_self_log):
        def job(rank):
            def step(model, _):
                (model if is_self_log else engine.run).log("x", math.nan, sync_dist=True)
                engine.run.log("y", 5)

            engine, given = Engine(), {"logger": own_logger(tmp_path)}
            with warnings.catch_warnings():
                warnings.simplefilter("error", steptally.Warning)
                try:
                    fit(engine, [1], build=rank_trainer, options=given, training_step=step)
                except (steptally.Warning, steptally.SyncError, RuntimeError) as error:
                    return str(error)

        assert ranks.run(job)[0] == '"x" was NaN at step 0 on rank 0'
        history = steptally.read(tmp_path / "version_0")
        assert repr([list(history[name].values) for name in "xy"]) == "[[nan], [5.0]]"
        assert nonfinite_events(tmp_path) == [("x", 0, 0)]


class TestTheEndOfAFit:
    def count(self, *callbacks, checkpoint=None, build=make_trainer, **options):
        """Epochs of three batches, with a row at every fourth step."""
        engine = Engine()
        engine.run.derive("twice", lambda loss: 2 * loss, "loss")

        def step(model, index):
            engine.run.log("n", 1, reduce="total")
            engine.run.log("speed", 1, reduce="rate")
            engine.run.log("x", index, on_epoch=True)
            model.log("m", 1, reduce_fx="total", sync_dist=True)
            model.log("loss", 1.0)

        trainer = build(engine, *callbacks, **{"log_every_n_steps": 4, "max_epochs": 2, **options})
        trainer.fit(Model(training_step=step), batches(1, 1, 1), ckpt_path=checkpoint)
        return trainer

    def test_the_open_windows_are_logged_at_the_last_step(self):
        class Looks(pl.Callback):
            def on_train_end(self, trainer, model):
                assert trainer.callback_metrics["n"] == trainer.callback_metrics["m"] == 6

        trainer = self.count(Looks())
        step, row = trainer.logger.rows[-1]
        assert row.pop("speed") > 0
        assert (step, row) == (5, {"n": 6, "m": 6, "x_step": 1.5, "epoch": 1})
        assert trainer.callback_metrics["x"] == 1

    @pytest.mark.parametrize(
        ("options", "points"),
        [
            ({"max_epochs": 4}, [(3, 4), (7, 8), (11, 12)]),
            ({"max_steps": 5}, [(3, 4), (4, 5)]),
            ({"accumulate_grad_batches": 2, "max_epochs": 3}, [(3, 6), (5, 9)]),
            ({"log_every_n_steps": 0}, []),
        ],
        ids=str,
    )
    def test_each_step_comes_once(self, options, points):
        logger = self.count(**options).logger
        assert logger.series("n") == points
        assert [step for step, _ in logger.series("speed")] == [step for step, _ in points]

    def test_a_value_on_one_rank_is_enough(self, ranks):
        def job(rank):
            engine = Engine()

            def step(_, index):
                if rank and index == 2:
                    engine.run.log("late", 7, reduce="total")

            options = {"log_every_n_steps": 2}
            late = fit(engine, [1] * 3, build=rank_trainer, options=options, training_step=step)
            return late.logger.series("late"), self.count(build=rank_trainer).logger.series("m")

        assert ranks.run(job) == [([(2, 7)], [(3, 8), (5, 12)])] * 2

    @pytest.mark.parametrize("saving", [{}, {"every_n_train_steps": 6}], ids=str)
    def test_a_resume_gives_the_series_of_an_unbroken_fit(self, tmp_path, saving):
        def attempt(*callbacks, **options):
            logger = Logger(tmp_path, "", "run", sinks=())
            trainer = self.count(*callbacks, logger=logger, **options)
            series = steptally.read(logger.log_dir)["n"]
            assert trainer.callback_metrics["n"] == series.values[-1]
            return list(zip(series.steps, series.epochs, series.values))

        path, short = tmp_path / "c.ckpt", [(3, 1, 4), (5, 1, 6)]
        assert attempt(pl.callbacks.ModelCheckpoint(tmp_path, "c", **saving)) == short
        assert attempt(checkpoint=path, max_steps=6) == short
        assert attempt(checkpoint=path, max_epochs=3) == [(3, 1, 4), (7, 2, 8), (8, 2, 9)]
        assert attempt(checkpoint=path) == short

    def test_another_logger_does_not_get_the_row_twice(self, tmp_path):
        self.count(pl.callbacks.ModelCheckpoint(tmp_path, "c"))
        again = self.count(checkpoint=tmp_path / "c.ckpt")
        assert not again.logger.rows
        assert again.callback_metrics["n"] == 6

    def test_the_tuners_batches_give_no_row(self, tmp_path):
        model = Model(training_step=lambda model, _: model.log("n", 1, reduce_fx="total"))
        trainer = make_trainer(Engine(), default_root_dir=tmp_path, log_every_n_steps=4)
        pl.tuner.Tuner(trainer).lr_find(model, batches(1, 1, 1), num_training=5, update_attr=False)
        trainer.fit(model, batches(1, 1, 1))
        assert trainer.logger.series("n") == [(2, 3)]
