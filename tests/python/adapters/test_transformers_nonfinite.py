"""Under Trainer, each value that is not finite leaves an event with its series and its rank."""

import contextlib
import math
import warnings

import pytest

import steptally
from support import device
from support.program import call, call_json
from support.trainer import Hook, Job, on_ranks, series, texts


class Spoiled(Job):
    """`spoil(job)` is added to the loss of each batch, which leaves its gradients finite."""

    def __init__(self, folder, spoil, **changes):
        super().__init__(folder, **{"max_steps": 4, **changes})
        self.spoil = spoil

    def compute_loss(self, model, inputs, return_outputs=False, **options):
        loss, outputs = super().compute_loss(model, inputs, True, **options)
        loss = loss + self.spoil(self)
        return (loss, outputs) if return_outputs else loss


def in_batch(number, value, rank=0):
    return lambda job: value if (len(job.batches), job.args.process_index) == (number, rank) else 0


def events(folder):
    found = steptally.read(folder / "run").events
    return [(e["name"], e["step"], e.get("rank")) for e in found if e["kind"] == "nonfinite"]


def problems(folder):
    found = call_json("check", folder / "run", status=1)["problems"]
    return [(each["name"], each["step"]) for each in found if each["kind"] == "nonfinite"]


@contextlib.contextmanager
def warnings_told():
    told = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", steptally.Warning)
        yield told
    messages = [str(each.message) for each in caught if each.category is steptally.Warning]
    told += [message for message in messages if not message.startswith("continuing")]


@pytest.mark.parametrize(
    ("batch", "value", "word"),
    [(5, math.nan, "NaN"), (6, math.inf, "infinite"), (8, -math.inf, "infinite")],
    ids=["within a step", "at its end", "at a log"],
)
def test_a_loss_that_trainer_filters_out_fails_the_check(tmp_path, batch, value, word):
    with warnings_told() as told:
        Spoiled(tmp_path, in_batch(batch, value)).train()
    assert all(math.isfinite(loss) for _, loss in series(tmp_path, "loss"))
    assert told == [f'"loss" was {word} at step 4 on rank 0']
    assert events(tmp_path) == [("loss", 4, 0)]
    assert problems(tmp_path) == [("loss", 4)]


def test_finite_losses_pass_the_check(tmp_path):
    Spoiled(tmp_path, lambda job: 0).train()
    call("check", tmp_path / "run")


def test_a_loss_after_the_last_log_is_told_at_the_end(tmp_path):
    with pytest.warns(steptally.Warning, match='"loss" was NaN'):
        Spoiled(tmp_path, in_batch(1, math.nan), logging_strategy="no").train()
    assert events(tmp_path) == [("loss", 4, 0)]


@pytest.mark.parametrize(("filters", "gathers_objects"), [(True, False), (False, True)])
def test_the_event_of_a_loss_names_its_rank(tmp_path, filters, gathers_objects):
    def train(rank):
        options = {"logging_nan_inf_filter": filters, "eval_use_gather_object": gathers_objects}
        job = Spoiled(tmp_path, in_batch(1, math.nan, rank=1), **options)
        with warnings_told() as told:
            job.train()
            job.batches = []
            job.evaluate({"first": texts(8, seed=3)})
            job.batches, job.spoil = [], in_batch(2, math.inf, rank=0)
            job.predict(texts(5, seed=3))  # The second rank's last batch is all padding.
        return told

    told = on_ranks(2, train)[0]
    expected = [("loss", 2, 1), ("eval_first_loss", 4, 1), ("test_loss", 4, 0)]
    if not filters:
        expected.insert(1, ("train_loss", 4, None))
    assert events(tmp_path) == expected
    assert [message.split('"')[1] for message in told] == [name for name, *_ in expected]
    assert math.isfinite(series(tmp_path, "eval_first_loss")[0][1]) == filters


def test_a_checkpoint_keeps_a_filtered_loss_that_is_yet_to_be_told(tmp_path):
    with warnings_told():
        Spoiled(tmp_path, in_batch(5, math.nan), save_strategy="steps", save_steps=1).train()
    with warnings_told() as told:
        Spoiled(tmp_path, lambda job: 0).train(str(tmp_path / "checkpoints/checkpoint-3"))
    assert told == ['"loss" was NaN at step 4 on rank 0']
    assert problems(tmp_path) == [("loss", 4)]

    Spoiled(tmp_path, lambda job: 0).train(str(tmp_path / "checkpoints/checkpoint-2"))
    call("check", tmp_path / "run")


def test_a_loss_is_told_again_after_a_rollback_in_the_same_process(tmp_path):
    def spoil(job):
        if len(job.batches) == 9:
            raise MemoryError
        return math.nan if job.state.global_step == 2 else 0

    job = Spoiled(tmp_path, spoil, save_strategy="steps", save_steps=2, max_steps=5)
    with warnings_told():
        with pytest.raises(MemoryError):
            job.train()
        job.train(str(tmp_path / "checkpoints/checkpoint-2"))
    assert problems(tmp_path) == [("loss", 4)]


def test_the_loss_is_fetched_from_a_device_only_after_trainer_has_read_its_own(tmp_path):
    class OnDevice(Spoiled):
        def training_step(self, *arguments):
            self._tr_loss = device.on_device(self._tr_loss)
            return device.on_device(super().training_step(*arguments))

    def waits_in_each_step(is_recorded):
        counts = []
        count = Hook(on_step_begin=lambda *_: counts.append(device.waits()))
        job = OnDevice(tmp_path, in_batch(1, math.nan), others=[count], logging_steps=3)
        if not is_recorded:
            job.remove_callback(job.callback)
        job.train()
        return [after - before for before, after in zip(counts, counts[1:])]

    first, second, logging = waits_in_each_step(False)
    with pytest.warns(steptally.Warning, match='"loss" was NaN'):
        assert waits_in_each_step(True) == [first, second, logging + 1]
    assert events(tmp_path) == [("loss", 3, 0)]


def test_the_events_of_your_metrics_name_their_series_and_the_true_rank(tmp_path):
    def log(job):
        run, rank = job.callback.run, job.args.process_index
        value = math.nan if rank else 1
        run.log("skipped", value, nonfinite="skip")
        run.log("hidden", value, logger=False)
        run.log("pair", value, reduce=("mean", "max"))
        run.log("pair/innocent", 1)
        run.log("loss", 1 if rank else math.inf, reduce="min")
        if rank:
            run.log("nothing_left", value, nonfinite="skip", reduce=("min", "max"))

    def train(rank):
        job = Job(tmp_path, also=log, max_steps=4, eval_strategy="steps", eval_steps=3)
        job.eval_dataset = {"a": texts(4, seed=3), "b": texts(4, seed=4)}
        with warnings_told() as told:
            job.train()
        return told

    told = on_ranks(2, train)[0]
    names = ["skipped", "hidden", "pair/mean", "pair/max", "nothing_left/min", "nothing_left/max"]
    ranks = {**dict.fromkeys(names, 1), "custom/loss": 0}
    assert sorted(events(tmp_path)) == sorted(
        (prefix + name, step, rank)
        for prefix, step in [("", 2), ("eval_a_", 3), ("eval_b_", 3)]
        for name, rank in ranks.items()
    )
    assert len(told) == 2 * 5  # Each metric once in training, and once in evaluation.
    assert series(tmp_path, "skipped") == [(2, 1), (4, 1)]


def test_a_skipped_value_is_told_even_if_it_leaves_no_row(tmp_path):
    def log(*_):
        job.callback.run.log("late", math.nan, nonfinite="skip")

    job = Job(tmp_path, others=[Hook(on_evaluate=log)])
    with pytest.warns(steptally.Warning, match="skipped"):
        job.evaluate()
    assert problems(tmp_path) == [("eval_late", 0)]


@pytest.mark.parametrize("is_derived", [False, True])
def test_a_warning_that_is_an_error_waits_for_its_row(tmp_path, is_derived):
    def log(*_):
        job.callback.run.log("one", 1)
        if not is_derived:
            job.callback.run.log("x", math.nan)

    job = Job(tmp_path, others=[Hook(on_step_end=log)], max_steps=4)
    if is_derived:
        job.callback.run.derive("x", lambda _: math.nan, "one")
    with warnings.catch_warnings(), pytest.raises(steptally.Warning, match='"x" was NaN'):
        warnings.simplefilter("error", steptally.Warning)
        job.train()
    assert repr(series(tmp_path, "x")) == "[(2, nan)]"
    assert events(tmp_path) == [("x", 2, 0)]
