"""Checkpoints and exceptions: a resumed job has the series of an unbroken one."""

import shutil
import warnings

import pytest
import torch

import steptally
from steptally.lightning import Engine, Logger
from support.device import on_device
from support.lightning import QUIET, Calls, Model, batches, make_trainer, pl, rank_trainer
from support.lightning_resumes import (
    AFTER_BATCH_2,
    AFTER_BATCH_3,
    AFTER_BATCH_4,
    BATCHES,
    EPOCH_END,
    IN_BATCH_3,
    MEANS,
    VALIDATED,
    At,
    Killed,
    assert_close,
    but_score,
    evaluate,
    fit,
    fit_on_ranks,
    history,
    mean_of,
    saving,
)

pytestmark = pytest.mark.filterwarnings(QUIET)


def kill(trainer):
    raise Killed


@pytest.mark.parametrize(
    ("options", "turns"),
    [
        ({}, range(2, 19)),
        ({"validates": False, "averages": False}, [8, 11, 14, 15]),
        ({"max_steps": 10, "max_epochs": -1}, [11, 14, 15, 16, 31, 32, 33]),
        ({"val_check_interval": 2}, [5, 6, 7, 13, 16]),
        ({"accumulate_grad_batches": 2}, [7, 8, 10, 11, 14]),
    ],
    ids=str,
)
def test_a_resume_from_any_hook_gives_the_unbroken_series(tmp_path, options, turns):
    def save(trainer):
        if (turn := len(saver.hooks) - 1) in turns:
            trainer.save_checkpoint(tmp_path / f"{turn}.ckpt")
            shutil.copytree(tmp_path / "first", tmp_path / f"killed_{turn}")

    monitor = pl.callbacks.ModelCheckpoint(tmp_path / "default")
    fit(tmp_path / "first", saver := At(save), monitor, **options)
    expected = history(tmp_path / "first")
    assert [mean for *_, mean in expected["x_epoch"]] == [mean for *_, mean in MEANS]
    for turn in turns:
        fit(tmp_path / "first", checkpoint=tmp_path / f"{turn}.ckpt", **options)
        assert history(tmp_path / "first") == expected, turn
        fit(tmp_path / f"killed_{turn}", checkpoint=tmp_path / f"{turn}.ckpt", **options)
        compared = but_score if saver.hooks[turn] == "on_train_batch_end" else dict
        assert compared(history(tmp_path / f"killed_{turn}")) == compared(expected), turn


@pytest.mark.parametrize("later", [VALIDATED, EPOCH_END])
def test_the_rows_between_a_checkpoint_and_a_kill_count_once(tmp_path, whole, later):
    copy = At(lambda _: shutil.copytree(tmp_path / "first", tmp_path / "killed"), later)
    fit(tmp_path / "first", saving(tmp_path / "c.ckpt", AFTER_BATCH_4), copy)
    for _ in range(2):
        fit(tmp_path / "killed", checkpoint=tmp_path / "c.ckpt")
        assert history(tmp_path / "killed") == whole


@pytest.mark.parametrize("turn", [1, 9, IN_BATCH_3, AFTER_BATCH_3, VALIDATED, EPOCH_END])
def test_a_checkpoint_after_an_exception_counts_each_batch_once(tmp_path, whole, turn):
    with pytest.raises(Killed):
        fit(tmp_path, At(kill, turn), pl.callbacks.OnExceptionCheckpoint(tmp_path, "c"))
    fit(tmp_path, saving(tmp_path / "next.ckpt", 5), checkpoint=tmp_path / "c.ckpt")
    assert history(tmp_path) == whole
    fit(tmp_path, checkpoint=tmp_path / "next.ckpt")
    assert history(tmp_path) == whole


def test_a_checkpoint_after_a_failed_fit_leaves_the_run_failed(tmp_path, whole):
    trainers = []
    with pytest.raises(Killed):
        fit(tmp_path, At(trainers.append), At(kill, AFTER_BATCH_3))
    trainers[0].save_checkpoint(tmp_path / "c.ckpt")
    assert steptally.read(tmp_path / "run").status == "failed"
    fit(tmp_path, checkpoint=tmp_path / "c.ckpt")
    assert history(tmp_path) == whole


def test_a_batch_on_a_device_that_is_done_again_counts_once(tmp_path):
    def step(model, index):
        model.log("x", on_device(torch.tensor(2.0**index)), on_step=False, on_epoch=True)
        if index == 2 and not model.trainer.ckpt_path:
            raise Killed

    saver = pl.callbacks.OnExceptionCheckpoint(tmp_path, "c")
    with pytest.raises(Killed):
        make_trainer(Engine(), saver).fit(Model(training_step=step), batches(1, 1, 1, 1))
    trainer = make_trainer(Engine())
    trainer.fit(Model(training_step=step), batches(1, 1, 1, 1), ckpt_path=tmp_path / "c.ckpt")
    assert trainer.logger.series("x") == [(3, 15 / 4)]


@pytest.mark.parametrize("first", [{}, {"max_steps": 3}])
def test_the_default_checkpoint_at_an_epochs_end_resumes(tmp_path, whole, first):
    class Saver(pl.callbacks.ModelCheckpoint):
        def on_train_epoch_end(self, *arguments):
            super().on_train_epoch_end(*arguments)
            shutil.copytree(tmp_path / "first", tmp_path / "killed")

    fit(tmp_path / "first", Saver(tmp_path, "c"), max_epochs=1, **first)
    for folder in "first", "killed":
        limits = {"max_steps": 10, "max_epochs": -1} if first else {}
        fit(tmp_path / folder, checkpoint=tmp_path / "c.ckpt", **limits)
        assert history(tmp_path / folder) == whole


def test_totals_go_on_in_a_second_fit_and_from_a_checkpoint_after_it(tmp_path):
    model = Model(training_step=lambda model, _: model.log("n", 1, reduce_fx="total"))
    trainer = make_trainer(engine := Engine(), log_every_n_steps=2)
    trainer.fit(model, batches(1, 1, 1))
    trainer.validate(model, batches(1), verbose=False)
    trainer.save_checkpoint(tmp_path / "c.ckpt")
    trainer.fit_loop.max_epochs = 2
    trainer.fit(model, batches(1, 1, 1))
    assert trainer.logger.series("n") == [(1, 2), (2, 3), (3, 4), (5, 6)]
    for checkpoint in tmp_path / "c.ckpt", None:
        other = make_trainer(engine, max_epochs=2, log_every_n_steps=2)
        other.fit(model, batches(1, 1, 1), ckpt_path=checkpoint)
        assert other.logger.series("n")[-1] == (5, 6)


def test_a_longer_fit_replaces_the_row_of_the_epoch_that_was_cut_short(tmp_path, whole):
    fit(tmp_path, saving(tmp_path / "c.ckpt", AFTER_BATCH_2), max_steps=3)
    assert history(tmp_path)["x_epoch"] == [(2, 0, mean_of(0, range(3)))]
    fit(tmp_path, checkpoint=tmp_path / "c.ckpt")
    assert history(tmp_path) == whole


@pytest.mark.parametrize("turn", [AFTER_BATCH_3, AFTER_BATCH_4, VALIDATED, EPOCH_END])
def test_another_logger_gets_the_rows_that_lightning_gives_again(tmp_path, turn):
    first = fit(tmp_path, saving(tmp_path / "c.ckpt", turn), logger=Calls()).logger
    again = fit(tmp_path, checkpoint=tmp_path / "c.ckpt", logger=Calls()).logger
    epochs = 2 if turn in (AFTER_BATCH_3, VALIDATED) else 1
    assert again.series("x_epoch") == [(step, mean) for step, _, mean in MEANS[-epochs:]]
    assert again.series("x_step") == first.series("x_step")[2:]


def test_an_epoch_mean_needs_no_logger(tmp_path):
    fit(tmp_path, saving(tmp_path / "c.ckpt", AFTER_BATCH_3), logger=False)
    shown = fit(
        tmp_path, checkpoint=tmp_path / "c.ckpt", logger=False, max_epochs=1
    ).callback_metrics
    assert shown["x_epoch"] == pytest.approx(MEANS[0][2])
    assert shown["early"] == mean_of(0, [0])


def test_no_result_of_half_an_epoch_is_shown(tmp_path):
    class Looks(pl.Callback):
        def on_train_start(self, trainer, model):
            assert not trainer.callback_metrics

    fit(tmp_path, saving(tmp_path / "c.ckpt", AFTER_BATCH_3))
    fit(tmp_path, Looks(), checkpoint=tmp_path / "c.ckpt")


def test_a_subclass_with_a_start_of_its_own_resumes(tmp_path):
    class Starts(Engine):
        def on_train_start(self, trainer, model):
            pass

    options = {"on_step": False, "on_epoch": True}
    model = Model(training_step=lambda model, index: model.log("x", 2**index, **options))
    for turn, checkpoint in (2, None), (2, tmp_path / "c.ckpt"), (-1, tmp_path / "c.ckpt"):
        trainer = make_trainer(Starts(), saving(tmp_path / "c.ckpt", turn))
        trainer.fit(model, batches(1, 1, 1, 1), ckpt_path=checkpoint)
        assert trainer.logger.series("x") == [(3, 15 / 4)]


def test_a_name_whose_arguments_have_changed_starts_anew(tmp_path):
    def model(how):
        options = {"on_step": False, "on_epoch": True, "reduce_fx": how}
        return Model(training_step=lambda model, index: model.log("x", 10 - index, **options))

    make_trainer(Engine(), saving(tmp_path / "c.ckpt", 2)).fit(model("sum"), batches(1, 1, 1))
    trainer = make_trainer(Engine(), max_epochs=2)
    trainer.fit(model("max"), batches(1, 1, 1), ckpt_path=tmp_path / "c.ckpt")
    assert trainer.logger.series("x") == [(2, 9), (5, 10)]


def test_the_state_has_plain_types_and_a_trainer_needs_no_engine(tmp_path):
    fit(tmp_path, saving(tmp_path / "c.ckpt", AFTER_BATCH_3))
    assert "steptally" in torch.load(tmp_path / "c.ckpt", weights_only=True)
    trainer = make_trainer()
    trainer.fit(Model(), batches(*[1] * BATCHES), ckpt_path=tmp_path / "c.ckpt")
    assert trainer.global_step == BATCHES


def test_a_rollback_over_checkpoints_with_no_row_between_them(tmp_path):
    def attempt(number, checkpoint):
        saver = pl.callbacks.ModelCheckpoint(
            tmp_path, "{step}", every_n_train_steps=2, save_top_k=-1
        )
        logger = Logger(tmp_path, "", "run", sinks=())
        trainer = make_trainer(Engine(), saver, logger=logger, log_every_n_steps=4)
        model = Model(training_step=lambda model, _: model.log("attempt", number))
        trainer.fit(model, batches(*[1] * 9), ckpt_path=checkpoint)
        return history(tmp_path)["attempt"]

    attempt(1, None)
    assert attempt(2, tmp_path / "step=2.ckpt") == [(3, 0, 2), (7, 0, 2)]
    assert attempt(3, tmp_path / "step=4.ckpt") == [(3, 0, 1), (7, 0, 3)]


@pytest.mark.parametrize("weights_only", [False, True])
@pytest.mark.parametrize(("turn", "step", "epoch"), [(AFTER_BATCH_2, 3, 0), (33, 10, 1)])
def test_an_evaluation_is_logged_at_the_checkpoints_step(tmp_path, turn, step, epoch, weights_only):
    fit(
        tmp_path,
        At(lambda trainer: trainer.save_checkpoint(tmp_path / "c.ckpt", weights_only), turn),
    )
    before = history(tmp_path)
    calls = Calls()
    trainer = make_trainer(Engine(), logger=[Logger(tmp_path, "", "run", sinks=()), calls])
    model = Model(
        validation_step=evaluate,
        test_step=lambda model, _: model.log("t", 1.0, on_step=True, on_epoch=True),
    )
    for run in trainer.validate, trainer.test:
        run(model, batches(1), tmp_path / "c.ckpt", verbose=False)
    assert calls.rows[0] == (step, {"score": 0, "epoch": epoch})
    assert history(tmp_path) == {
        **before,
        "score": [*before["score"], (step, epoch, 0)],
        "t_step": [(0, epoch, 1)],
        "t_epoch": [(step, epoch, 1)],
    }


def steps_in(folder):
    return {name: [step for step, *_ in points] for name, points in history(folder).items()}


def test_lightnings_extra_batch_after_an_epochs_end_joins_that_epoch(tmp_path):
    def trained(*callbacks, checkpoint=None, **options):
        def step(model, index):
            seen.append((model.current_epoch, index))
            model.log("x", index, on_step=False, on_epoch=True)

        seen = []
        trainer = make_trainer(*callbacks, **{"max_epochs": -1, "max_steps": 6, **options})
        trainer.fit(Model(training_step=step), batches(1, 1, 1), ckpt_path=checkpoint)
        return seen, trainer.logger.series("x")

    trained(Engine(), saving(tmp_path / "end.ckpt", 9), saving(tmp_path / "batch.ckpt", 8))
    seen, means = trained(Engine(), checkpoint=tmp_path / "end.ckpt")
    assert seen == trained(checkpoint=tmp_path / "end.ckpt")[0] == [(0, 3), (1, 0), (1, 1)]
    assert means == [(3, 6 / 4), (5, 1 / 2)]
    unbroken = [(1, 0), (1, 1), (1, 2)], [(5, 1)]
    assert trained(Engine(), checkpoint=tmp_path / "batch.ckpt") == unbroken
    limits = {"max_epochs": 2, "max_steps": -1}
    assert trained(Engine(), checkpoint=tmp_path / "end.ckpt", **limits) == unbroken


# ---- Checkpoints that hold no place ----


class TwoOptimizers(Model):
    def __init__(self, **hooks):
        super().__init__(**hooks)
        self.automatic_optimization = False

    def training_step(self, batch, batch_idx):
        self.call("training_step", batch_idx)
        for optimizer in self.optimizers():
            optimizer.step()

    def configure_optimizers(self):
        return [torch.optim.SGD([each], lr=0.1) for each in self.parameters()]


def fit_plainly(folder, *callbacks, checkpoint=None, kind=Model, **options):
    def step(model, index):
        model.log("x", index, on_step=True, on_epoch=True)

    options = {"logger": Logger(folder, "", "run", sinks=()), "max_epochs": 2, **options}
    model = kind(training_step=step)
    make_trainer(*callbacks, **options).fit(model, batches(1, 1, 1, 1), ckpt_path=checkpoint)


@pytest.mark.parametrize(
    ("options", "steps"),
    [({}, 4), ({"accumulate_grad_batches": 2}, 2), ({"kind": TwoOptimizers}, 4)],
    ids=["plain", "accumulating", "manual"],
)
@pytest.mark.parametrize("when", ["on_train_batch_end", "on_train_epoch_end"])
def test_a_stock_checkpoint_keeps_the_rows_that_it_completes(tmp_path, options, steps, when):
    class Saves(pl.Callback):
        def save(self, trainer, *_):
            if trainer.current_epoch == 0:  # The last one stays.
                trainer.save_checkpoint(tmp_path / "c.ckpt")

    setattr(Saves, when, Saves.save)
    fit_plainly(tmp_path, Saves(), **options)
    expected = {"x_step": list(range(2 * steps)), "x_epoch": [steps - 1, 2 * steps - 1]}
    for _ in range(2):
        fit_plainly(tmp_path, Engine(), checkpoint=tmp_path / "c.ckpt", **options)
        assert steps_in(tmp_path) == expected


@pytest.mark.parametrize("source", ["stock", "no logger", "another logger"])
def test_a_checkpoint_with_no_place_may_be_resumed_again(tmp_path, source):
    def attempt(*callbacks, checkpoint=None, logger):
        model = Model(
            training_step=lambda model, _: model.log("x", 1.0, on_step=True, on_epoch=True),
            validation_step=lambda model, _: model.log("v", 1.0, on_step=True, on_epoch=False),
        )
        trainer = make_trainer(*callbacks, logger=logger, max_epochs=2)
        trainer.fit(model, batches(1, 1, 1, 1), batches(1, 1), ckpt_path=checkpoint)
        return trainer, model

    checkpoint, engine = tmp_path / "c.ckpt", source != "stock" and Engine()
    attempt(engine, saving(checkpoint, 13), logger=source != "no logger" and Calls())
    expected = {"x_step": [4, 5, 6, 7], "x_epoch": [7], "v": [0, 1]}
    for _ in range(3):
        logger = Logger(tmp_path, "", "run", sinks=())
        trainer, model = attempt(Engine(), checkpoint=checkpoint, logger=logger)
        assert steps_in(tmp_path) == expected
    for run in trainer.validate, trainer.test:
        run(model, batches(1), checkpoint, verbose=False)
    assert steps_in(tmp_path) == {**expected, "v": [0, 1, 0]}


# ---- A full disk ----


@pytest.mark.parametrize("freed", ["in training", "at the end", "after the fit"])
def test_places_that_the_disk_refused_are_written_later(tmp_path, whole, freed):
    class Frees(pl.Callback):
        def on_train_epoch_start(self, trainer, model):
            if freed == "in training" and trainer.current_epoch == 1:
                places.unlink()

        def on_train_end(self, trainer, model):
            if freed == "at the end":
                places.unlink()
            if freed == "in training":  # What a kill would leave.
                shutil.copytree(tmp_path / "run", tmp_path / "killed" / "run")

    places = tmp_path / "run" / "checkpoint_places.jsonl"
    places.parent.mkdir()
    places.symlink_to("/dev/full")
    savers = saving(tmp_path / "c.ckpt", AFTER_BATCH_3), saving(tmp_path / "later.ckpt", 25)
    with pytest.warns(steptally.Warning, match="No space.*loses the rows") as caught:
        logger = fit(tmp_path, Frees(), *savers).logger
    assert [each.category for each in caught].count(steptally.Warning) == 1
    folder, options = tmp_path / "killed" if freed == "in training" else tmp_path, {}
    if freed == "after the fit":
        places.unlink()
        options["logger"] = logger
    fit(folder, checkpoint=tmp_path / "c.ckpt", **options)
    assert history(folder) == whole


def test_places_that_cannot_be_read_are_told_of(tmp_path, whole):
    fit(tmp_path, saving(tmp_path / "c.ckpt", AFTER_BATCH_3))
    places = tmp_path / "run" / "checkpoint_places.jsonl"
    places.rename(tmp_path / "aside")
    places.mkdir()
    with pytest.warns(steptally.Warning, match="cannot read.*resume again"):
        fit(tmp_path, checkpoint=tmp_path / "c.ckpt")
    places.rmdir()
    (tmp_path / "aside").rename(places)
    fit(tmp_path, checkpoint=tmp_path / "c.ckpt")
    assert history(tmp_path) == whole


# ---- Several ranks ----


@pytest.mark.parametrize(
    "turn", [AFTER_BATCH_2, IN_BATCH_3, AFTER_BATCH_3, AFTER_BATCH_4, VALIDATED]
)
def test_ranks_resume_at_any_world_size(ranks, tmp_path, whole, turn):
    def resume_on_each_size():
        ranks.run(fit_on_ranks, tmp_path, tmp_path / "c.ckpt")
        assert_close(history(tmp_path), whole)
        fit(tmp_path, checkpoint=tmp_path / "c.ckpt")
        assert_close(history(tmp_path), whole)

    ranks.run(fit_on_ranks, tmp_path, None, turn)
    resume_on_each_size()
    shutil.rmtree(tmp_path / "run")
    fit(tmp_path, saving(tmp_path / "c.ckpt", turn))
    resume_on_each_size()


def test_after_an_exception_no_rank_waits_for_another(ranks, tmp_path):
    class SavesAlone(pl.Callback):
        def on_exception(self, trainer, *_):
            if trainer.is_global_zero:
                torch.save(trainer._checkpoint_connector.dump_checkpoint(), tmp_path / "c.ckpt")

    def job(rank):
        with pytest.raises(Killed):
            fit(tmp_path, At(kill, 9), SavesAlone(), build=rank_trainer)

    ranks.run(job)
    with pytest.warns(steptally.Warning, match="without the other ranks' open windows"):
        fit(tmp_path, checkpoint=tmp_path / "c.ckpt")
    assert [step for step, *_ in history(tmp_path)["x_step"]] == [1, 3, 5, 7, 9]


@pytest.mark.parametrize("size", [1, 2])
def test_a_checkpoint_after_an_exception_hides_no_warning(ranks, tmp_path, size):
    def step(model, index):
        model.run.log("x", 1.0, weight=on_device(-1.0))

    def job(rank):
        model, engine = Model(training_step=step), Engine()
        model.run = engine.run
        build = rank_trainer if size > 1 else make_trainer
        trainer = build(engine, At(kill, 2), log_every_n_steps=2)
        with warnings.catch_warnings(record=True) as caught, pytest.raises(Killed):
            warnings.simplefilter("always", steptally.Warning)
            trainer.fit(model, batches(1, 1))
        told = [str(each.message) for each in caught if each.category is steptally.Warning]
        return told, trainer._checkpoint_connector.dump_checkpoint()["steptally"]["lacks_ranks"]

    for [message], lacks_ranks in ranks.run(job) if size > 1 else [job(0)]:
        assert "left out: its weight" in message
        assert lacks_ranks == (size > 1)
