import numpy as np
import pytest
import torch

import steptally
from support.device import calls, on_device, waits
from support.thread_ranks import run_on_threads


def elements(run, name):
    return [value for key, value in run.logged_metrics.items() if key.startswith(f"{name}/")]


@pytest.mark.parametrize("convert", [np.ndarray.tolist, np.asarray, torch.tensor, on_device])
def test_each_element_is_reduced_on_its_own_over_steps_and_ranks(convert):
    counts = np.random.default_rng(0).integers(1, 100, (3, 4, 5))
    recalls = np.random.default_rng(1).random((3, 4, 5))

    def train(rank):
        with steptally.Run() as run:
            for own, recall in zip(counts[rank], recalls[rank]):
                run.log_vector("load", convert(own), reduce="sum")
                run.log_vector("recall", convert(recall), weights=convert(own))
        return elements(run, "load"), elements(run, "recall")

    for load, recall in run_on_threads(3, train):
        assert repr(load) == repr(counts.sum((0, 1)).tolist())
        assert recall == pytest.approx(np.average(recalls, (0, 1), counts), rel=1e-6)


def test_lengths_may_differ_and_the_usual_options_apply():
    with steptally.Run() as run:
        for values in ([], [1], np.array([[3, 4]]), (5, float("nan"))):
            run.log_vector("v", values, reduce=("sum",), on_epoch=True, nonfinite="skip")
        with pytest.warns(steptally.Warning, match="v/1"):
            run.end_epoch()
    assert run.logged_metrics == {
        f"v/{index}/sum_{window}": total
        for index, total in enumerate([9, 4])
        for window in ("step", "epoch")
    }


def test_a_device_tensor_is_copied_once_and_not_waited_for():
    counts = on_device(list(range(64)))
    with steptally.Run() as run:
        before = waits()
        calls.clear()
        run.log_vector("load", counts, reduce="sum")
        assert (waits(), calls.count("clone")) == (before, 1)
        counts.zero_()
        run.log_vector("bad", [1, 2], weight=on_device(-1))
        with pytest.warns(steptally.Warning, match="'bad/0' was left out"):
            run.commit()
    assert list(run.logged_metrics.values()) == list(range(64))


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        ([1, "2"], {}, "element 1"),
        (1.0, {}, "not a sequence"),
        (np.ones((2, 2)), {}, "several axes"),
        (on_device([[1, 2], [3, 4]]), {}, "several axes"),
        ([1, 2], {"weights": [1, -1]}, "weight"),
        ([1, 2], {"weights": [1]}, "2 values but 1 weights"),
        ([1, 2, 3], {}, '"v/2" with reduce="mean"'),
        (np.zeros(65_537), {}, "at most 65536"),
    ],
)
def test_a_refused_vector_leaves_no_trace(values, options, words):
    with steptally.Run() as run:
        run.log("v/2", 7, reduce="max")
        with pytest.raises((TypeError, ValueError), match=words):
            run.log_vector("v", values, **options)
        run.log_vector("v", [8], reduce="min")
    assert run.logged_metrics == {"v/2": 7, "v/0": 8}


def test_the_longest_vector():
    with steptally.Run() as run:
        run.log_vector("v", np.arange(65_536))
    assert elements(run, "v") == list(range(65_536))
