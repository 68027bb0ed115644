"""Evaluation on real ranks, where the distributed sampler would repeat samples."""

import contextlib
import warnings
from fractions import Fraction

import pytest
import torch
import torch.distributed as dist
import torchmetrics
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

import steptally
from steptally.lightning import Engine
from support.lightning import PACKAGE, Model, batches, numbers, pl, rank_trainer
from support.ranks import Ranks

PRELOAD = (PACKAGE, "steptally.lightning", "torch.distributed.fsdp")


@pytest.fixture(scope="module")
def on_ranks():
    started = {}
    with contextlib.ExitStack() as stack:

        def run(size, function):
            if size not in started or started[size].broken:
                started[size] = stack.enter_context(Ranks(size, preload=PRELOAD))
            return started[size].run(function)

        yield run


class Evaluated(Model):
    """Notes each evaluation's samples, and logs their mean. `hooks["batch"]` gets each batch."""

    def __init__(self, **hooks):
        super().__init__(**hooks)
        self.seen = []

    def on_validation_start(self):
        self.seen.append([])

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.seen[-1] += batch.tolist()
        if "batch" in self.hooks:
            self.call("batch", batch)
        else:
            self.log("mean", batch.double().mean(), on_step=True, on_epoch=True, sync_dist=True)

    on_test_start, test_step = on_validation_start, validation_step


def squares(count, batch_size=2, **options):
    return DataLoader([n * n for n in range(count)], batch_size=batch_size, **options)


def mean_of_squares(count):
    return float(Fraction(sum(n * n for n in range(count)), count))


def trainer_with(*callbacks, unpadded=True, **options):
    engine = Engine(unpadded_evaluation=unpadded)
    return rank_trainer(engine, *callbacks, use_distributed_sampler=True, **options)


def training():
    return batches(*[2] * 6)


def all_seen(model):
    """The samples of each evaluation, from all ranks."""
    gathered = [None] * dist.get_world_size()
    dist.all_gather_object(gathered, model.seen)
    return [sorted(n for own in each for n in own) for each in zip(*gathered, strict=True)]


@contextlib.contextmanager
def warnings_of_padding():
    messages = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield messages
    messages += [str(each.message) for each in caught if each.category is steptally.Warning]


@pytest.mark.parametrize(
    ("size", "count"), [(2, 1), (2, 3), (2, 5), (3, 1), (3, 2), (3, 7), (3, 6)]
)
def test_each_sample_counts_once_in_every_kind_of_evaluation(on_ranks, size, count):
    def job(rank):
        model, trainer = Evaluated(), trainer_with(max_epochs=2, num_sanity_val_steps=-1)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*replicates some samples")
            trainer.fit(model, training(), squares(count))
            means = [value for _, value in trainer.logger.series("mean_epoch")]
            for evaluate in trainer.validate, trainer.test:
                [results] = evaluate(model, squares(count), verbose=False)
                means.append(results["mean_epoch"])
        return means, all_seen(model)

    for means, seen in on_ranks(size, job):
        assert means == [pytest.approx(mean_of_squares(count), rel=1e-15)] * 4
        assert seen == [[n * n for n in range(count)]] * 5


@pytest.mark.parametrize("counts", [(1, 5, 4), (4, 1, 7), (5, 4, 2), (1, 1, 1)])
def test_several_dataloaders_of_which_some_leave_a_rank_out(on_ranks, counts):
    def job(rank):
        trainer = trainer_with()
        outputs = trainer.validate(Evaluated(), [squares(n) for n in counts], verbose=False)
        return outputs, numbers(trainer.callback_metrics)

    names = [f"mean_epoch/dataloader_idx_{index}" for index in range(3)]
    expected = [{name: pytest.approx(mean_of_squares(n))} for name, n in zip(names, counts)]
    for outputs, shown in on_ranks(3, job):
        assert [{name: shown[name]} for name in names] == expected
        assert outputs == expected


class Eager(BatchSampler):
    def __init__(self, sampler, batch_size, drop_last):
        super().__init__(sampler, batch_size, drop_last)
        self.batches = list(super().__iter__())

    def __iter__(self):
        return iter(self.batches)


LOADERS = {
    "sampler": (lambda: squares(9, sampler=[8, 1, 3, 2, 5]), [1, 2, 3, 5, 8]),
    "shuffled": (lambda: squares(7, shuffle=True), range(7)),
    "batch sampler": (lambda: squares(7, 1, batch_sampler=Eager(range(7), 2, False)), range(7)),
    "workers": (lambda: squares(4, num_workers=1, persistent_workers=True), range(4)),
    "combined": (lambda: pl.utilities.CombinedLoader([squares(4)], "sequential"), range(4)),
}


@pytest.mark.parametrize("kind", LOADERS)
def test_a_dataloader_keeps_its_own_choice_of_samples(on_ranks, kind):
    make, indices = LOADERS[kind]

    def job(rank):
        model, loader = Evaluated(), make()
        trainer_with(max_epochs=2).fit(model, training(), loader)
        trainer_with().test(model, loader, verbose=False)
        return all_seen(model)

    assert on_ranks(3, job) == [[[n * n for n in indices]] * 3] * 3


@pytest.mark.parametrize(("limit", "count"), [(1, 3), (2, 6), (0.5, 3), (0.7, 6), (3, 7), (0, 0)])
def test_a_limit_on_batches_takes_the_samples_that_it_would_with_padding(on_ranks, limit, count):
    def job(rank):
        model = Evaluated()
        trainer_with(limit_val_batches=limit).fit(model, training(), squares(7, batch_size=1))
        return all_seen(model)

    assert on_ranks(3, job) == [[[n * n for n in range(count)]] if count else []] * 3


@pytest.mark.parametrize(("size", "count"), [(2, 1), (3, 4)])
@pytest.mark.parametrize("enables_grad", [False, True])
def test_ddps_buffers_and_weights_end_as_with_padding(on_ranks, size, count, enables_grad):
    def job(rank):
        def outcome(unpadded):
            def batch(model, _):
                evaluated_with[model.global_step] = model.layer[0].running_mean.tolist()

            torch.manual_seed(0)
            model, evaluated_with = Evaluated(batch=batch), {}
            model.on_validation_epoch_start = lambda: torch.set_grad_enabled(enables_grad)
            model.layer = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 1))
            data = DataLoader(torch.randn(6 * size, 2), batch_size=2)
            trainer = trainer_with(unpadded=unpadded, val_check_interval=1, num_sanity_val_steps=2)
            trainer.fit(model, data, squares(count, batch_size=1))
            return {
                name: each.tolist() for name, each in model.state_dict().items()
            }, evaluated_with

        (state, buffers), (padded_state, padded_buffers) = outcome(True), outcome(False)
        assert state == padded_state
        assert buffers == (padded_buffers if rank < count else {})
        return len(padded_buffers)

    assert on_ranks(size, job) == [4] * size


@pytest.mark.parametrize(("size", "count"), [(2, 5), (3, 2), (3, 4)])
def test_torchmetrics_objects_give_what_one_process_gets(on_ranks, size, count):
    def metrics():
        return torch.nn.ModuleDict(
            {
                "accuracy": torchmetrics.Accuracy("multiclass", num_classes=2),
                "auroc": torchmetrics.AUROC("multiclass", num_classes=2),  # It keeps lists.
                "variance": torchmetrics.ExplainedVariance(),  # Its sums change shape.
            }
        )

    def update(metrics, batch):
        scores = torch.stack([(batch + 2.0).sin(), batch.cos()], 1).softmax(1)
        metrics["accuracy"].update(scores, batch % 2)
        metrics["auroc"].update(scores, batch % 2)
        metrics["variance"].update(scores, torch.stack([batch, -batch], 1).float())

    def job(rank):
        def batch(model, batch):
            update(model.metrics, batch)
            model.log_dict(dict(model.metrics))

        model = Evaluated(batch=batch)
        model.metrics = metrics()
        trainer = trainer_with(max_epochs=2)
        trainer.fit(model, training(), squares(count, batch_size=1))
        assert "_sync_dist" not in vars(model.metrics["auroc"])
        return numbers(trainer.callback_metrics)

    alone = metrics()
    update(alone, torch.arange(count) ** 2)
    expected = {
        name: pytest.approx(float(each.compute()), abs=1e-6) for name, each in alone.items()
    }
    assert on_ranks(size, job) == [expected] * size


@pytest.mark.parametrize("sync_dist", [False, True])
@pytest.mark.parametrize(("size", "count"), [(2, 1), (3, 2), (2, 3)])
def test_monitors_decide_alike_on_all_ranks(on_ranks, size, count, sync_dist, tmp_path):
    def job(rank):
        def batch(model, _):
            model.log("error", [3.0, 1.0, 2.0, 0.0][model.current_epoch], sync_dist=sync_dist)

        best = pl.callbacks.ModelCheckpoint(tmp_path, "{epoch}", monitor="error")
        trainer = trainer_with(best, pl.callbacks.EarlyStopping("error", patience=1), max_epochs=4)
        read = []
        model = Evaluated(
            batch=batch,
            on_validation_epoch_end=lambda _: read.append(float(trainer.callback_metrics["error"])),
        )
        trainer.fit(model, training(), squares(count, batch_size=1))
        return read, float(best.best_model_score)

    assert on_ranks(size, job) == [([3, 1, 2], 1)] * size
    assert [each.name for each in tmp_path.iterdir()] == ["epoch=1.ckpt"]


@pytest.mark.parametrize("count", [2, 7])
def test_a_fit_that_is_resumed_after_a_validation_goes_on_unpadded(on_ranks, count, tmp_path):
    def job(rank):
        saver = pl.callbacks.ModelCheckpoint(
            tmp_path, "{step}", save_top_k=-1, save_on_train_epoch_end=False
        )
        trainer_with(saver, val_check_interval=1).fit(Evaluated(), training(), squares(count))
        again = trainer_with(max_epochs=2, val_check_interval=1)
        again.fit(Evaluated(), training(), squares(count), ckpt_path=tmp_path / "step=1.ckpt")
        return {value for _, value in again.logger.series("mean_epoch")}

    assert on_ranks(3, job) == [{mean_of_squares(count)}] * 3


def test_padding_that_changes_a_result_is_told_once(on_ranks):
    def job(rank):
        with warnings_of_padding() as messages:
            trainer = trainer_with(unpadded=False, max_epochs=2)
            trainer.fit(Evaluated(), training(), squares(3))
            [results] = trainer.test(Evaluated(), squares(3), verbose=False)
        return results["mean_epoch"], messages

    (mean, [message]), (_, others) = on_ranks(2, job)
    assert mean == (0 + 1 + 4 + 0) / 4
    assert "adds 1 to the 3" in message
    assert "unpadded_evaluation=True" in message
    assert not others


@pytest.mark.parametrize(
    ("unpadded", "count", "total"), [(True, 2, 1), (True, 4, 14), (False, 4, 15)]
)
def test_the_engines_run_is_unpadded_or_warned_of(on_ranks, unpadded, count, total):
    def job(rank):
        def batch(model, batch):
            trainer.callbacks[0].run.log("total", batch.sum(), reduce="sum")

        trainer = trainer_with(unpadded=unpadded)
        with warnings_of_padding() as messages:
            outputs = trainer.test(Evaluated(batch=batch), squares(count), verbose=False)
        return outputs, len(messages)

    outputs = [{"total": total}]
    assert on_ranks(3, job) == [(outputs, not unpadded), (outputs, 0), (outputs, 0)]


@pytest.mark.parametrize(
    ("has_ids", "options", "total", "is_told"),
    [
        ([True], {}, 5, False),
        ([False], {"sync_dist": False}, 3, False),
        ([False], {"logger": False}, 6, True),
        ([True, False], {}, 11, True),
    ],
)
def test_only_synced_values_with_no_ids_are_warned_of(on_ranks, has_ids, options, total, is_told):
    def job(rank):
        def batch(model, batch):
            for each in has_ids:
                ids = batch if each else None
                run.log_samples("x", 1 + (batch > 0), ids=ids, reduce="sum", **options)

        trainer = trainer_with(unpadded=False)
        run = trainer.callbacks[0].run
        with warnings_of_padding() as messages:
            trainer.test(Evaluated(batch=batch), squares(3), verbose=False)
        return float(trainer.callback_metrics["x"]), len(messages)

    # The values are 1, 2 and 2. Rank 0 has the first and the last, and the first is repeated.
    assert on_ranks(2, job)[0] == (total, is_told)


def test_one_name_is_pooled_over_unpadded_dataloaders(on_ranks):
    def job(rank):
        def batch(model, batch):
            model.log("n", len(batch), reduce_fx="sum", sync_dist=True, add_dataloader_idx=False)

        trainer = trainer_with()
        trainer.test(Evaluated(batch=batch), [squares(n) for n in (1, 7, 2)], verbose=False)
        return numbers(trainer.callback_metrics)

    assert on_ranks(3, job) == [{"n": 10}] * 3


@pytest.mark.parametrize("counts", [(5, 1), (1, 5), (1, 1), (5, 1, 3), (5,)], ids=str)
@pytest.mark.parametrize("has_steps", [False, True])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_torchmetrics_object_is_computed_again_on_a_rank_with_nothing_new(
    on_ranks, counts, has_steps, is_nested
):
    def job(rank):
        def batch(model, batch):
            model.total.update(batch + 1.0)
            model.log("total", model.total, add_dataloader_idx=False)
            if has_steps:  # A rank that has finished answers these, and has its object computed.
                model.log("step_value", 1.0, on_step=True, on_epoch=False, sync_dist=True)

        model, trainer = Evaluated(batch=batch), trainer_with()
        model.total = torchmetrics.SumMetric() * 1 if is_nested else torchmetrics.SumMetric()
        outputs = trainer.validate(model, [squares(n, 1) for n in counts], verbose=False)
        logged = [value for _, value in trainer.logger.series("total")]
        return outputs, float(trainer.callback_metrics["total"]), logged

    total = sum(n * n + 1 for count in counts for n in range(count))
    assert on_ranks(2, job) == [([{"total": total}] * len(counts), total, [total])] * 2


def test_padding_that_changes_no_result_is_not_told(on_ranks):
    def job(rank):
        unsynced = Evaluated(batch=lambda model, _: model.log("own", 1.0))
        with warnings_of_padding() as messages:
            for model, loader, limit in (
                (Evaluated(), squares(4), None),
                (Evaluated(), squares(5), 1),
                (Evaluated(), squares(5, drop_last=True), None),
                (unsynced, squares(3), None),
            ):
                trainer = trainer_with(unpadded=False, limit_test_batches=limit)
                trainer.test(model, loader, verbose=False)
        return messages

    assert on_ranks(2, job) == [[], []]


class Sharded(Evaluated):
    def configure_model(self):
        from torch.distributed.fsdp import fully_shard

        fully_shard(self.layer, mesh=self.device_mesh["data_parallel"])


@pytest.mark.parametrize(
    "reason",
    ["sharded model", "dist_sync_on_step", "RetrievalMAP", "CombinedLoader", "own sampler"],
)
def test_padding_that_must_stay_is_told_with_the_reason(on_ranks, reason):
    def job(rank):
        def batch(model, batch):
            model.layer(torch.ones(2))
            model.log("samples", len(batch), reduce_fx="sum", sync_dist=True)

        model, loader, strategy = Evaluated(batch=batch), squares(3, batch_size=1), "ddp"
        if reason == "sharded model":
            model, strategy = Sharded(batch=batch), pl.strategies.ModelParallelStrategy(2, 1)
        elif reason == "dist_sync_on_step":
            model.metric = torchmetrics.SumMetric(dist_sync_on_step=True)
        elif reason == "RetrievalMAP":
            model.metric = torchmetrics.retrieval.RetrievalMAP()
        elif reason == "CombinedLoader":
            loader = pl.utilities.CombinedLoader([loader, loader], "min_size")
            model.on_before_batch_transfer = lambda pair, dataloader_idx: pair[0]
        else:
            loader = squares(3, sampler=DistributedSampler(range(3)))
        with warnings_of_padding() as messages:
            [results] = trainer_with(strategy=strategy).test(model, loader, verbose=False)
        return results["samples"], messages

    (samples, [message]), _ = on_ranks(2, job)
    assert samples == 4
    assert reason in message


def test_a_gather_is_refused_in_a_batch_and_works_after_them(on_ranks):
    def job(rank):
        gathered = []
        model = Evaluated(on_validation_epoch_end=lambda m: gathered.extend(m.all_gather(rank)))
        trainer_with().validate(model, squares(3), verbose=False)
        with pytest.raises(steptally.Error, match="gather in on_validation_epoch_end"):
            model = Evaluated(batch=lambda model, batch: model.all_gather(batch))
            trainer_with().validate(model, squares(3), verbose=False)
        return [int(each) for each in gathered]

    assert on_ranks(2, job) == [[0, 1]] * 2


def test_training_keeps_its_padding_and_the_trainer_is_left_as_it_was(on_ranks):
    def job(rank):
        trainer = trainer_with()
        holders = trainer._data_connector, trainer.fit_loop.epoch_loop.val_loop, trainer.strategy
        trainer.fit(Evaluated(), batches(1, 1, 1), squares(3))
        assert not [v for h in holders for v in vars(h).values() if isinstance(v, type(h.__init__))]
        return trainer.global_step, len(trainer.val_dataloaders.sampler)

    assert on_ranks(2, job) == [(2, 2)] * 2
