"""What `self.log` can do under the engine that stock Lightning cannot."""

import math
import statistics
import time

import pytest
import torch
import torchmetrics

import steptally
from steptally.lightning import Engine
from support.device import on_device
from support.lightning import QUIET, Model, batches, fit, make_trainer, rank_trainer

pytestmark = pytest.mark.filterwarnings(QUIET)


class TestReducers:
    def test_a_total_counts_every_batch(self):
        def step(model, index):
            model.log("n", index + 1, reduce_fx="total", on_step=True, on_epoch=True)

        hooks = {
            "training_step": step,
            "validation_step": lambda m, _: m.log("seen", 2, reduce_fx="total"),
        }
        options = {"log_every_n_steps": 2, "max_epochs": 2}
        logger = fit(Engine(), [1] * 3, [1, 1], options=options, **hooks).logger
        assert logger.series("n_step") == [(1, 3), (3, 7), (5, 12)]
        assert logger.series("n_epoch") == [(2, 6), (5, 12)]
        assert logger.series("seen") == [(2, 4), (5, 4)]

    def test_a_rate_counts_every_batch(self):
        times = []

        def step(model, _):
            times.append(time.monotonic())
            time.sleep(0.01)
            model.log("speed", 100, reduce_fx="rate")

        logger = fit(Engine(), [1] * 9, options={"log_every_n_steps": 4}, training_step=step).logger
        [_, (at, rate), _] = logger.series("speed")
        assert at == 7
        assert 400 / (times[8] - times[3]) <= rate <= 400 / (times[7] - times[4])

    def test_a_std_is_over_the_batches_by_their_sizes(self):
        def step(model, index):
            model.log("s", index**2, reduce_fx="std", on_step=True, on_epoch=True)
            model.log("e", index**2, reduce_fx="std", on_step=False, on_epoch=True)

        options = {"log_every_n_steps": 2}
        logger = fit(Engine(), [1, 1, 1, 3], options=options, training_step=step).logger
        assert logger.series("s_step") == [(1, 0.5), (3, statistics.pstdev([4, 9, 9, 9]))]
        whole = [(3, statistics.pstdev([0, 1, 4, 9, 9, 9]))]
        assert logger.series("s_epoch") == logger.series("e") == whole

    def test_a_quantile_is_over_the_batches(self):
        def step(model, index):
            value = [5.0, 1.0, 9.0, 7.0, 3.0, 8.0][index]
            model.log("s", value, reduce_fx="p50", on_step=True, on_epoch=True)
            model.log("e", value, reduce_fx="p83.3", on_step=False, on_epoch=True)

        options = {"log_every_n_steps": 3}
        logger = fit(Engine(), [1, 9, 1, 1, 1, 1], options=options, training_step=step).logger
        assert logger.series("s_step") == [(2, 5), (5, 7)]
        assert (logger.series("s_epoch"), logger.series("e")) == ([(5, 5)], [(5, 8)])

    @pytest.mark.parametrize("convert", [float, torch.tensor, on_device])
    def test_last_and_nanmean(self, convert):
        def step(model, index):
            model.log("last", convert(float(index)), reduce_fx="last")
            model.log("mean", convert([1.0, math.nan, 4.0][index]), reduce_fx=torch.nanmean)
            model.log("inf", convert([1.0, math.nan, math.inf][index]), reduce_fx=torch.nanmean)

        model = Model(validation_step=step)
        outputs = make_trainer(Engine()).validate(model, batches(1, 5, 2), verbose=False)
        assert outputs == [{"last": 2, "mean": 3, "inf": math.inf}]

    def test_ranks_share_them_with_sync_dist(self, ranks):
        def job(rank):
            def step(model, index):
                model.log("all", rank + 1, reduce_fx="total", sync_dist=True)
                model.log("own", rank + 1, reduce_fx="total")
                value = math.nan if rank or index else 5.0
                model.log("mean", value, reduce_fx=torch.nanmean, sync_dist=True)

            logger = fit(Engine(), [1, 1], build=rank_trainer, training_step=step).logger
            return logger.series("all"), logger.series("own"), repr(logger.series("mean"))

        for rank, (pooled, own, mean) in enumerate(ranks.run(job)):
            assert pooled == [(0, 3), (1, 6)]
            assert own == [(0, rank + 1), (1, 2 * rank + 2)]
            assert mean == "[(0, 5.0), (1, nan)]"


class Scores(Model):
    def __init__(self, predictions, targets):
        super().__init__()
        recall = torchmetrics.classification.MulticlassRecall(2, average="none")
        wrapped = torchmetrics.ClasswiseWrapper(recall, labels=["cat", "dog"], prefix="of_")
        self.scores = torchmetrics.MetricCollection({"recall": wrapped}, prefix="val_")
        self.data = torch.tensor(predictions), torch.tensor(targets)

    def validation_step(self, batch, index):
        self.scores(*self.data)
        self.log_dict(self.scores, on_step=True, on_epoch=True)


class TestDicts:
    def test_each_entry_is_logged(self):
        trainer = make_trainer(Engine())
        outputs = trainer.validate(Scores([0, 1, 1], [0, 1, 0]), batches(1), verbose=False)
        assert outputs == [{"val_recall/of_cat_epoch": 0.5, "val_recall/of_dog_epoch": 1}]
        assert trainer.callback_metrics["val_recall/of_dog"] == 1

    def test_ranks_compute_it_together(self, ranks):
        def job(rank):
            model = Scores([rank, 1], [0, 1])
            return rank_trainer(Engine()).validate(model, batches(1), verbose=False)

        expected = [{"val_recall/of_cat_epoch": 0.5, "val_recall/of_dog_epoch": 1}]
        assert ranks.run(job) == [expected] * 2

    def test_what_is_no_number_is_left_out_with_a_warning(self):
        class Nested(torchmetrics.SumMetric):
            def compute(self):
                return {"deep": {"sum": super().compute()}, "classes": torch.arange(3)}

        def step(model, _):
            model.nested(2.0)
            model.log("m", model.nested, on_step=True)

        model = Model(validation_step=step)
        model.nested = Nested()
        with pytest.warns(steptally.Warning, match='"m/classes" is left out'):
            outputs = (trainer := make_trainer(Engine())).validate(
                model, batches(1, 1), verbose=False
            )
        assert outputs == [{"m/deep/sum_epoch": 4}]
        assert trainer.logger.series("m/deep/sum_step") == [(0, 2), (1, 2)]


class Pooled(Model):
    def __init__(self, logs_in=(0, 1), **options):
        super().__init__()
        self.logs_in, self.options = logs_in, {"add_dataloader_idx": False, **options}

    def validation_step(self, batch, index, dataloader_idx):
        if dataloader_idx in self.logs_in:
            self.log("x", float(dataloader_idx), **self.options)
        self.log(f"own{dataloader_idx}", 7.0, **self.options)


class TestDataloaders:
    def test_one_name_from_several_is_pooled(self):
        trainer = make_trainer(Engine())
        outputs = trainer.validate(Pooled(), [batches(1), batches(2, 1)], verbose=False)
        assert outputs == [{"x": 0.75, "own0": 7}, {"x": 0.75, "own1": 7}]
        assert trainer.logger.series("x") == [(0, 0.75)]
        assert trainer.callback_metrics["x"] == 0.75

    @pytest.mark.parametrize("logs_in", [[(0, 1), (0,)], [(0,), (1,)], [(), (0, 1)]])
    def test_ranks_may_log_it_for_different_ones(self, ranks, logs_in):
        def job(rank):
            trainer, model = rank_trainer(Engine()), Pooled(logs_in[rank], sync_dist=True)
            outputs = trainer.validate(model, [batches(1), batches(3)], verbose=False)
            return [each["x"] for each in outputs], trainer.logger.series("x")

        sizes = [(1, 3)[index] for indices in logs_in for index in indices]
        mean = 3 * sizes.count(3) / sum(sizes)
        for outputs, series in ranks.run(job):
            assert outputs == [pytest.approx(mean)] * 2
            assert series == [(0, mean)]
