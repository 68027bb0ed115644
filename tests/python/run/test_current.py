"""steptally.current(), and the functions that log to it, in and outside torch.compile."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.distributed.tensor import DTensor, Replicate, init_device_mesh
from torch.utils.checkpoint import checkpoint

import steptally
from support.ranks import run_on_ranks


@pytest.fixture(autouse=True)
def _no_other_run():
    gc.collect()
    while run := steptally.current():
        run.close()


def test_the_current_run_is_the_last_one_opened_that_is_still_open(tmp_path):
    first, second, third = steptally.Run(), steptally.Run(), steptally.Run(tmp_path)
    with pytest.raises(steptally.Error):
        steptally.Run(tmp_path)
    assert steptally.current() is third
    second.close()
    assert steptally.current() is third
    with pytest.raises(KeyError), third:
        raise KeyError
    assert steptally.current() is first
    del first
    assert steptally.current() is None


def test_the_functions_go_to_the_current_run_and_do_nothing_without_one():
    def step(value):
        steptally.log("a", value, weight=value)
        steptally.log_dict({"b": {"c": value}}, reduce="sum")
        steptally.log_samples("d", [value, 2 * value], reduce="max")

    step(100)
    with steptally.Run() as outer:
        step(1)
        with steptally.Run() as inner:
            step(5)
        step(3)
        with pytest.raises(TypeError, match='cannot log "a"'):
            steptally.log("a", "text")
    step(100)
    assert inner.logged_metrics == {"a": 5, "b/c": 5, "d": 10}
    assert outer.logged_metrics == {"a": 2.5, "b/c": 4, "d": 6}


def test_a_subclass_gets_the_calls():
    class Doubling(steptally.Run):
        def log(self, name, value):
            super().log(name, 2 * value)

    with Doubling() as run:
        steptally.log("a", 2)
    assert run.logged_metrics == {"a": 4}


def test_a_model_that_holds_a_function_can_be_copied():
    assert pickle.loads(pickle.dumps(steptally.log_dict)) is steptally.log_dict
    assert copy.deepcopy(steptally.log) is steptally.log


def test_a_fork_has_no_current_run_and_is_told_that_its_values_are_dropped():
    with steptally.Run(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if (child := os.fork()) == 0:
            steptally.log("a", 1)
            is_told = any(warning.category is steptally.Warning for warning in caught)
            os._exit(0 if is_told and steptally.current() is None else 1)
        assert os.waitpid(child, 0)[1] == 0


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.tensor(2.0))
        self.name = "layer"

    def inner(self, x):
        steptally.log("calls", 1, reduce="sum")
        return (x * self.scale).relu()

    def forward(self, x, rate):
        hidden = checkpoint(self.inner, x, use_reentrant=False)
        steptally.log(f"{self.name}/sum", hidden.sum(), weight=len(x), reduce=("mean", "max"))
        steptally.log_dict({"rate": rate, "n": {0: len(x), "numpy": np.float32(0.5)}})
        steptally.log_samples("once", hidden[:2], ids=[7, 7], reduce="sum")
        for value in (hidden[1], hidden[0], hidden[1]):  # Two equal calls are still two.
            steptally.log("ordered", value, reduce=("last", "sum"))
        hidden = hidden.clone()
        steptally.log("before", hidden[0])
        return hidden.add_(100).sum()


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_each_call_in_a_whole_graph_logs_once_to_the_run_that_is_current_then(backend):
    torch._dynamo.reset()
    compiler, layer = CompileCounterWithBackend(backend), Layer()
    compiled = torch.compile(layer, backend=compiler, fullgraph=True, dynamic=True)
    compiled(torch.ones(9), 0.9).backward()
    for size, rate in [(3, 0.1), (4, 0.2), (5, 1 / 3)]:
        layer.zero_grad()
        with steptally.Run() as run:
            compiled(torch.arange(1.0, size + 1), rate).backward()
        total = size * (size + 1)
        assert layer.scale.grad == total / 2
        assert run.logged_metrics == {
            "calls": 1,
            "layer/sum/mean": total,
            "layer/sum/max": total,
            "rate": rate,
            "n/0": size,
            "n/numpy": 0.5,
            "once": 2,
            "before": 2,
            "ordered/last": 4,
            "ordered/sum": 10,
        }
    assert compiler.frame_count == 1


def test_a_graph_logs_a_replicated_dtensor():
    def job(_):
        mesh = init_device_mesh("cpu", (2,))
        x = DTensor.from_local(torch.ones(3), mesh, [Replicate()])
        step = torch.compile(lambda x: steptally.log("a", x.sum()), backend="eager", fullgraph=True)
        with steptally.Run() as run:
            step(x)
        return run.logged_metrics

    assert run_on_ranks(2, job, preload=["torch._dynamo"]) == [{"a": 3}] * 2


def test_a_graph_refuses_a_value_as_the_run_does():
    step = torch.compile(lambda x: steptally.log("a", x), backend="aot_eager", fullgraph=True)
    with steptally.Run(), pytest.raises(ValueError, match=r'cannot log "a".*log_samples'):
        step(torch.ones(3))


def test_enable_graph_breaks_the_graph_and_keeps_the_gradient():
    step = torch.compile(lambda x: steptally.log("a", x * 3, enable_graph=True), backend="eager")
    x = torch.tensor(1.0, requires_grad=True)
    with steptally.Run() as run:
        step(x)
        run.callback_metrics["a"].backward()
    assert x.grad == 3


def test_the_functions_may_be_imported_before_torch_is():
    program = """if True:
        from steptally import Run, log
        import torch
        with Run() as run:
            torch.compile(lambda x: log("a", x + 1), backend="aot_eager", fullgraph=True)(
                torch.ones(())
            )
        assert run.logged_metrics == {"a": 2}
    """
    subprocess.run([sys.executable, "-c", program], check=True)
