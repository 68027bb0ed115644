"""The engine on real gloo ranks, and the faults that stock Lightning has there."""

import contextlib
import ctypes
import os
from datetime import timedelta
from fractions import Fraction
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torchmetrics

import steptally
from steptally._backends.torch import TorchChannel
from steptally.lightning import Engine, Logger
from support.device import on_device, waits
from support.lightning import PACKAGE, Model, batches, numbers, pl, rank_trainer
from support.lightning_scripts import Script, assert_same, observe
from support.paths import NATIVE
from support.ranks import Ranks

PRELOAD = (PACKAGE, "steptally.lightning", "support.lightning_scripts")
SYNCED = {"on_step": True, "on_epoch": True, "sync_dist": True}


@pytest.fixture(scope="module")
def shared_ranks():
    started = {}
    with contextlib.ExitStack() as stack:

        def of_size(size):
            if size not in started or started[size].broken:
                started[size] = stack.enter_context(Ranks(size, preload=PRELOAD))
            return started[size]

        yield of_size


@pytest.fixture
def on_ranks(shared_ranks):
    return lambda function, *arguments, size=2: shared_ranks(size).run(function, *arguments)


def fit(engine, *callbacks, train=(2, 2), val=None, options=(), model=None, **hooks):
    """The trainer, after a fit with the engine, or with stock logging if `engine` is false."""
    trainer = rank_trainer(Engine() if engine is True else engine, *callbacks, **dict(options))
    trainer.fit(model or Model(**hooks), batches(*train), val and [batches(*each) for each in val])
    return trainer


def results(trainer):
    return numbers(trainer.callback_metrics), trainer.logger.rows


def stalls_stock(job):
    """Whether stock ranks end up in collectives that never complete."""

    def with_short_patience(rank):
        dist.barrier()
        dist.distributed_c10d._set_pg_timeout(timedelta(seconds=2))
        job(rank, False)

    with Ranks(2, preload=PRELOAD) as ranks:
        ranks.start(with_short_patience)
        outcomes = [ranks.outcome(rank) for rank in range(2)]
    return any("Timed out" in str(outcome) for outcome in outcomes)


@contextlib.contextmanager
def counted_exchanges():
    with mock.patch.object(
        TorchChannel, "all_gather", autospec=True, side_effect=TorchChannel.all_gather
    ) as all_gather:
        yield all_gather


@pytest.mark.parametrize("seed", range(1000, 1012))
def test_generated_jobs_match_stock(on_ranks, seed):
    def job(rank):
        script = Script(seed, ranks=True)
        stock = observe(script, None, build=rank_trainer)
        assert_same(observe(script, Engine(), build=rank_trainer), stock)

    on_ranks(job)


def test_a_constant_stays_itself(on_ranks):
    def job(rank):
        return results(fit(True, training_step=lambda m, _: m.log("d_acc", 100.0, **SYNCED)))

    for shown, rows in on_ranks(job):
        assert shown == {"d_acc": 100, "d_acc_step": 100, "d_acc_epoch": 100}
        assert rows == [
            (0, {"d_acc_step": 100, "epoch": 0}),
            (1, {"d_acc_step": 100, "epoch": 0}),
            (1, {"d_acc_epoch": 100, "epoch": 0}),
        ]


def test_a_mean_over_uneven_batch_sizes_is_exact(on_ranks):
    def job(rank, engine):
        def step(model, _):
            model.log_dict({"one": 1.0, "x": 0.1 + rank}, **SYNCED)

        return fit(engine, train=[3 + rank], training_step=step).logger.rows[-1][1]

    assert on_ranks(job, False)[0]["one_epoch"] == pytest.approx(7 / 6)
    exact = float((3 * Fraction(0.1) + 4 * Fraction(1.1)) / 7)
    assert on_ranks(job, True) == [{"one_epoch": 1.0, "x_epoch": exact, "epoch": 0}] * 2


def test_keys_may_come_in_any_order(on_ranks):
    def job(rank, engine):
        def step(model, _):
            model.log_dict(dict([("a", 1.0), ("b", 100.0)][:: 1 - 2 * rank]), **SYNCED)

        shown, _ = results(fit(engine, training_step=step))
        return [shown[name] for name in ("a_step", "a_epoch", "b_step", "b_epoch")]

    assert on_ranks(job, False) == [[50.5] * 4] * 2
    assert on_ranks(job, True) == [[1, 1, 100, 100]] * 2


def test_a_key_may_be_on_some_ranks_only(on_ranks):
    def job(rank, engine):
        def step(name):
            return lambda model, index: rank == 1 and model.log(name, 1.0 + index, **SYNCED)

        def end(model):
            if rank == 1:
                model.log("end", 7.0, sync_dist=True)

        hooks = {"training_step": step("t"), "validation_step": step("v")}
        return results(fit(engine, val=[[1, 1]], on_train_epoch_end=end, **hooks))

    assert stalls_stock(job)
    for shown, rows in on_ranks(job, True):
        assert shown == {"t": 1.5, "t_step": 2, "t_epoch": 1.5, "v": 1.5, "v_epoch": 1.5, "end": 7}
        assert rows == [
            (0, {"t_step": 1, "epoch": 0}),
            (1, {"t_step": 2, "epoch": 0}),
            (0, {"v_step": 1}),
            (1, {"v_step": 2}),
            (1, {"v_epoch": 1.5, "epoch": 0}),
            (1, {"t_epoch": 1.5, "end": 7, "epoch": 0}),
        ]


def test_step_and_epoch_are_never_averaged_over_ranks(on_ranks):
    def job(rank, engine):
        def step(model, index):
            values = {"step": 2**24 + 1 + index + 10 * rank, "epoch": 3 + rank, "x": 1.0}
            model.log_dict(values, sync_dist=True)

        return [(step, row["epoch"]) for step, row in fit(engine, training_step=step).logger.rows]

    assert on_ranks(job, False)[0][0] == (2**24 + 6, 3.5)
    assert on_ranks(job, True) == [[(2**24 + 1, 3), (2**24 + 2, 3)]] * 2


@pytest.mark.parametrize("bar", ["TQDMProgressBar", "RichProgressBar"])
def test_an_all_gather_at_an_epochs_end_does_not_meet_the_progress_bar(on_ranks, bar):
    def job(rank, engine):
        def end(model):
            model.gathered = model.all_gather(torch.tensor(rank)).tolist()

        def step(model, _):
            model.log("x", float(rank), prog_bar=True, **SYNCED)

        progress = getattr(pl.callbacks, bar)()
        trainer = fit(engine, progress, training_step=step, on_train_epoch_end=end)
        return trainer.lightning_module.gathered, trainer.progress_bar_metrics

    assert bar != "TQDMProgressBar" or stalls_stock(job)
    assert on_ranks(job, True) == [([0, 1], {"x_step": 0.5, "x_epoch": 0.5})] * 2


def test_reading_on_one_rank_starts_no_collective(on_ranks):
    def job(rank, engine):
        def step(model, _):
            model.mean.update(float(rank))
            model.log("x", float(rank), on_step=False, on_epoch=True, sync_dist=True)
            model.log("mean", model.mean, on_step=False, on_epoch=True)

        def end(model):
            model.seen = rank == 0 and numbers(model.trainer.callback_metrics)
            model.all_gather(torch.zeros(1))

        model = Model(training_step=step, on_train_epoch_end=end)
        model.mean = torchmetrics.MeanMetric()
        return fit(engine, model=model).lightning_module.seen

    assert stalls_stock(job)
    assert on_ranks(job, True) == [{"x": 0.5, "mean": 0.5}, False]


def test_a_torchmetrics_object_may_be_logged_on_some_ranks_only(on_ranks):
    def job(rank):
        def step(model, index):
            if rank == 1:
                model.total.update(1.0 + index)
                model.log("total", model.total)

        model = Model(validation_step=step)
        model.total = torchmetrics.SumMetric()
        return fit(True, model=model, val=[[1, 1]], options={"max_epochs": 2}).logger.series(
            "total"
        )

    assert on_ranks(job) == [[(1, 3), (3, 3)]] * 2


def test_monitors_see_what_the_module_logs_at_an_epochs_end(on_ranks, tmp_path):
    def job(rank):
        def end(model):
            model.log("score", 10.0 * rank + model.current_epoch, sync_dist=True)

        stopper = pl.callbacks.EarlyStopping("score", patience=1, check_on_train_epoch_end=True)
        saver = pl.callbacks.ModelCheckpoint(tmp_path, "{score:.0f}", "score")
        trainer = fit(True, stopper, saver, options={"max_epochs": 9}, on_train_epoch_end=end)
        assert "on_train_epoch_end" not in vars(stopper)
        return trainer.current_epoch, float(stopper.best_score), saver.best_model_path

    assert on_ranks(job) == [(2, 5, str(tmp_path / "score=5.ckpt"))] * 2


def test_a_checkpoint_callback_sees_each_synced_step(on_ranks, tmp_path):
    def job(rank):
        def step(model, index):
            model.log("x", 10.0 * rank + index, sync_dist=True)

        saver = pl.callbacks.ModelCheckpoint(
            tmp_path, None, "x", save_top_k=3, every_n_train_steps=1
        )
        fit(True, saver, train=[1] * 3, options={"log_every_n_steps": 50}, training_step=step)
        return sorted(map(float, saver.best_k_models.values()))

    assert on_ranks(job) == [[5, 6, 7]] * 2


def test_each_group_has_its_own_result(on_ranks):
    def job(rank, engine):
        group = [dist.new_group(members) for members in ([0, 2], [1])][rank % 2]

        def step(model, _):
            model.log("group", float(rank * rank), sync_dist_group=group, **SYNCED)
            model.log("all", float(rank * rank), reduce_fx="sum", **SYNCED)
            model.log("own", float(rank), rank_zero_only=True, **SYNCED)

        return results(fit(engine, training_step=step))

    ours = on_ranks(job, True, size=3)
    assert ours == on_ranks(job, False, size=3)
    assert [shown["group_epoch"] for shown, _ in ours] == [2, 1, 2]


@pytest.mark.parametrize("short_rank", [0, 1])
def test_ranks_may_evaluate_different_numbers_of_batches(on_ranks, short_rank):
    def job(rank):
        model = Model(validation_step=lambda m, index: m.log("v", 1.0 + index + rank, **SYNCED))
        model.allow_zero_length_dataloader_with_multiple_devices = True
        sizes = ([], [1], [], [1], []) if rank == short_rank else ([1], [1, 1], [1], [1], [1])
        trainer = rank_trainer(Engine())
        trainer.validate(model, [batches(*each) for each in sizes], verbose=False)
        logged = trainer.logger.rows[-1][1]
        names = [f"v_epoch/dataloader_idx_{index}" for index in range(5)]
        return [
            [float(each[name]) for name in names] for each in (logged, trainer.callback_metrics)
        ]

    alone = 2 - short_rank
    expected = pytest.approx([alone, (3 + alone + 1) / 3, alone, 1.5, alone])
    assert on_ranks(job) == [[expected] * 2] * 2


def test_a_rank_may_have_nothing_to_evaluate(on_ranks):
    def job(rank):
        model = Model(test_step=lambda model, index: model.log("t", 1.0 + index, sync_dist=True))
        model.allow_zero_length_dataloader_with_multiple_devices = True
        trainer = rank_trainer(Engine())
        trainer.test(model, batches(*[1] * 2 * rank), verbose=False)
        return numbers(trainer.callback_metrics)

    assert on_ranks(job) == [{"t": 1.5}] * 2


class Unwatched(Model):
    """Has no code of its own in a batch's hooks."""

    on_train_batch_end = pl.LightningModule.on_train_batch_end


AT_LOGGED_STEPS, ALWAYS, NEVER = [0, 0, 1, 0, 0, 0, 1], [1] * 7, [0] * 7


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        (Model, {"on_step": True, "on_epoch": True}, [AT_LOGGED_STEPS, NEVER]),
        (Model, {**SYNCED, "on_step": False}, [AT_LOGGED_STEPS, NEVER]),
        (Model, SYNCED, [ALWAYS, ALWAYS]),
        (Unwatched, SYNCED, [AT_LOGGED_STEPS, ALWAYS]),
        (Unwatched, {**SYNCED, "prog_bar": True}, [ALWAYS, ALWAYS]),
    ],
)
def test_ranks_exchange_once_for_all_metrics_and_only_when_due(on_ranks, kind, options, expected):
    def job(rank):
        counts = {"training_step": [], "validation_step": []}

        def step(model, _):
            model.log_dict({f"m{index}": 1.0 for index in range(20)}, **options)
            counts[model._current_fx_name].append(all_gather.call_count)

        with counted_exchanges() as all_gather:
            model = kind(**dict.fromkeys(counts, step))
            fit(True, model=model, train=[1] * 9, val=[[1] * 9], options={"log_every_n_steps": 4})
        return [[b - a for a, b in zip(each[1:], each[2:])] for each in counts.values()]

    assert on_ranks(job) == [expected] * 2


@pytest.mark.parametrize("reader", ["step", "holder", "validation", "scheduler", "stopper"])
def test_whoever_reads_between_logged_steps_gets_synced_values(on_ranks, reader):
    def job(rank, engine):
        seen, held = [], []

        def look(model, _=None):
            seen.append(numbers(held[0] if held else model.trainer.callback_metrics))

        def step(model, index):
            if reader == "holder" and not held:
                held.append(model.trainer.callback_metrics)
            if reader in ("step", "holder") and rank == 1:
                look(model)
            model.log("x", 10.0 * rank - index - 9 * model.current_epoch, sync_dist=True)
            model.trainer.should_stop = reader == "stopper" and index == 2

        def with_scheduler(model, optimizer):
            scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
            scheduler.step = lambda value: seen.append(float(value))
            config = {"scheduler": scheduler, "monitor": "x", "interval": "step"}
            return reader == "scheduler" and {"optimizer": optimizer, "lr_scheduler": config}

        model = Unwatched(
            training_step=step, validation_step=look, configure_optimizers=with_scheduler
        )
        options = {"log_every_n_steps": 50, "val_check_interval": 3, "max_epochs": 2}
        val = [[1]] if reader == "validation" else None
        return seen, results(fit(engine, model=model, train=[1] * 7, val=val, options=options))

    assert on_ranks(job, True) == on_ranks(job, False)


def test_a_synced_step_metric_that_appears_late_waits_for_the_next_logged_step(on_ranks):
    def job(rank):
        seen = []

        def step(model, index):
            if index >= 1:
                model.log("late", 10.0 * rank + index, sync_dist=True)

        def end(model, index):
            seen.append(numbers(model.trainer.callback_metrics).get("late"))

        hooks = {"training_step": step, "on_train_batch_end": end}
        trainer = fit(True, train=[1] * 6, options={"log_every_n_steps": 3}, **hooks)
        return seen, trainer.logger.series("late")

    for rank, (seen, logged) in enumerate(on_ranks(job)):
        assert seen == [None, 10 * rank + 1, 10 * rank + 2, 8, 9, 10]
        assert logged == [(2, 7), (5, 10)]


def test_averaged_steps_span_batches_and_ranks(on_ranks):
    def job(rank):
        def step(model, index):
            model.log("x", 10.0 * rank + index, sync_dist=True)

        options = {"log_every_n_steps": 2, "accumulate_grad_batches": 2}
        engine = Engine(average_steps=True)
        trainer = fit(engine, train=[1 + 2 * rank] * 8, options=options, training_step=step)
        return trainer.logger.series("x")

    assert on_ranks(job) == [[(1, 1.5 + 7.5), (3, 5.5 + 7.5)]] * 2


def test_gradient_norms_count_replicas_once(on_ranks):
    def job(rank):
        return fit(Engine(grad_norms=2.0), train=[1]).logger.rows

    # The output is 0.25, so the gradients are 0.125 for each weight and 0.5 for the bias.
    norms = {"/layer.weight": 0.125 * 2**0.5, "/layer.bias": 0.5, "_total": 0.28125**0.5}
    row = {"epoch": 0, **{f"grad_2.0_norm{name}": norm for name, norm in norms.items()}}
    assert on_ranks(job) == [[(0, pytest.approx(row))]] * 2


def test_a_sharded_model_gives_whole_norms_and_takes_a_key_on_one_rank(on_ranks):
    class Sharded(Model):
        def configure_model(self):
            from torch.distributed.fsdp import fully_shard

            fully_shard(self.layer, mesh=self.device_mesh["data_parallel"])

        def validation_step(self, batch, batch_idx):
            self.layer(batch)
            if self.global_rank == 1:
                self.log("v", 1.0 + batch_idx, **SYNCED)

    def job(rank):
        options = {"strategy": pl.strategies.ModelParallelStrategy(2, 1)}
        engine = Engine(grad_norms=2.0)
        logger = fit(engine, model=Sharded(), train=[1], val=[[1, 1]], options=options).logger
        return logger.series("grad_2.0_norm_total"), logger.series("v_step")

    assert on_ranks(job) == [([(0, pytest.approx(0.28125**0.5))], [(0, 1), (1, 2)])] * 2


def test_gpu_memory_is_over_all_ranks_at_logged_steps():
    def job(rank):
        for name in "libcuda.so.1", "libnvidia-ml.so.1":
            ctypes.CDLL(str(NATIVE / "tests" / "gpus" / name))
        os.environ.update(FAKE_VISIBLE="01", FAKE_ACTIVE=str(rank))
        options = {"log_every_n_steps": 2}
        return fit(Engine(gpu_memory="min_max"), train=[1] * 4, options=options).logger.rows

    row = {"min_gpu_mem": 1000.25, "max_gpu_mem": 2000.25, "epoch": 0}
    with Ranks(2, preload=PRELOAD) as ranks:
        assert ranks.run(job) == [[(1, row), (3, row)]] * 2


def test_values_on_a_device_are_read_once_an_exchange(on_ranks):
    def job(rank):
        counts = []

        def step(model, index):
            counts.append(waits())
            model.log_dict({name: on_device(float(index + rank)) for name in "abc"}, **SYNCED)

        model = Unwatched(training_step=step)
        trainer = fit(True, model=model, train=[1] * 9, options={"log_every_n_steps": 4})
        logged = trainer.logger.series("a_step") + trainer.logger.series("a_epoch")
        return [b - a for a, b in zip(counts[1:], counts[2:])], logged

    for counts, logged in on_ranks(job):
        assert counts == AT_LOGGED_STEPS
        assert logged == [(3, 3.5), (7, 7.5), (8, 4.5)]


def test_different_arguments_on_two_ranks_raise_on_both(on_ranks):
    def job(rank):
        def step(model, _):
            model.log("x", 1.0, reduce_fx=["sum", "max"][rank], sync_dist=True)

        blame = r'"x" in training_step.*sum.* on rank 0, .*max.* on rank 1$'
        with pytest.raises(steptally.SyncError, match=blame):
            fit(True, training_step=step)

    on_ranks(job)


def test_a_rank_that_fails_does_not_leave_the_other_waiting(on_ranks):
    def job(rank):
        with pytest.raises([steptally.SyncError, ZeroDivisionError][rank]):
            fit(True, on_train_epoch_end=lambda model: 1 / (1 - rank))

    on_ranks(job)


def test_only_rank_0_writes_and_resumes(on_ranks, tmp_path):
    def job(rank):
        model = Model(training_step=lambda model, _: model.log("x", float(rank), sync_dist=True))
        saver = pl.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1)
        for checkpoint in None, tmp_path / "step=2.ckpt":
            trainer = rank_trainer(Engine(), saver, logger=Logger(tmp_path, "", 0), max_epochs=2)
            trainer.fit(model, batches(1, 1), ckpt_path=checkpoint)

    on_ranks(job)
    series = steptally.read(tmp_path / "version_0")["x"]
    assert list(zip(series.steps, series.values)) == [(step, 0.5) for step in range(4)]
