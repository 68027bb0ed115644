"""Gradient norms on one rank. The expected values are torch's norms of the same gradients."""

import math
from fractions import Fraction

import pytest
import torch
from torch import nn

import steptally
from support.device import on_device, traffic, waits
from support.recorder import Recorder


def holding(**gradients):
    module = nn.Module()
    for name, gradient in gradients.items():
        parameter = nn.Parameter(torch.zeros(gradient.shape, dtype=gradient.dtype))
        parameter.grad = gradient
        module.register_parameter(name, parameter)
    return module


def logged(module, *arguments, **options):
    with steptally.Run() as run:
        run.log_grad_norms(module, *arguments, **options)
    return run.logged_metrics


def trained():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.LayerNorm(7), nn.Linear(7, 3))
    model(torch.randn(4, 5)).square().sum().backward()
    return model


@pytest.mark.parametrize("p", [0.5, 1, 2, 3.5, math.inf, "inf"])
def test_names_and_values_are_those_of_lightning(p):
    from pytorch_lightning.utilities import grad_norm

    model = trained()
    expected = {name: norm.item() for name, norm in grad_norm(model, p).items()}
    assert logged(model, p) == pytest.approx(expected, rel=1e-5)


def test_the_total_can_be_logged_alone():
    module = holding(a=torch.tensor([3.0]), b=torch.tensor([4.0], dtype=torch.float64))
    assert logged(module, per_parameter=False) == {"grad_2.0_norm_total": 5.0}


def test_missing_gradients_are_left_out_and_tied_ones_count_once():
    module = holding(first=torch.tensor([3.0, -4.0]), empty=torch.zeros(0))
    module.again, module.unused = module.first, nn.Linear(1, 1, bias=False)
    assert logged(module, math.inf) == {
        "grad_inf_norm/first": 4.0,
        "grad_inf_norm/empty": 0.0,
        "grad_inf_norm_total": 4.0,
    }
    assert logged(module, 1)["grad_1.0_norm_total"] == 7.0
    with pytest.warns(steptally.Warning, match="no parameter has a gradient"):
        assert logged(module.unused) == {}


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("p", [1, 2, 3, math.inf])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_sparse_gradient_has_the_norm_of_its_dense_form(p, dtype):
    def sparse(indices, values):
        return torch.sparse_coo_tensor(indices, values, (3, 2), dtype=dtype)

    gradients = {
        "rows": sparse([[2, 0, 2, 2]], [[1, 2], [3, -4], [5, -2], [1, 1]]),
        "cells": sparse([[0, 1, 0, 1], [1, 0, 1, 1]], [2, 3, -7, 1]),
        "one_row": sparse([[1, 1]], [[1, 2], [3, 4]]),
        "coalesced": sparse([[1, 1]], [[1, 2], [3, 4]]).coalesce(),
        "none": sparse(torch.zeros(1, 0), torch.zeros(0, 2)),
    }
    norms = logged(holding(**gradients), p)
    for name, gradient in gradients.items():
        expected = torch.linalg.vector_norm(gradient.to_dense().double(), p).item()
        assert norms[f"grad_{float(p)}_norm/{name}"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_compressed_sparse_gradient_is_read_too():
    module = nn.ParameterList([torch.eye(4).to_sparse_csr()])
    module[0].grad = torch.eye(4).to_sparse_csr()
    assert logged(module)["grad_2.0_norm/0"] == 2.0


@pytest.mark.parametrize("p", [1, 2, 4])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float8_e5m2])
def test_a_norm_may_pass_the_range_and_precision_of_its_dtype(p, dtype):
    module = holding(w=torch.full((625,), 49152.0).to(dtype))
    expected = 49152 * 625 ** (1 / p)
    assert logged(module, p)[f"grad_{float(p)}_norm/w"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("p", "size"), [(200, 2.0**-20), (200, 2.0**20), (0.025, 1.0), (3, 0.0)])
def test_no_power_overflows_or_underflows(p, size):
    module = holding(a=torch.full((16,), -size), b=torch.full((16,), size))
    total = logged(module, p)[f"grad_{float(p)}_norm_total"]
    assert total == pytest.approx(size * 32 ** (1 / p), rel=1e-6, abs=0)


@pytest.mark.parametrize("p", [2, 3, math.inf])
def test_a_complex_gradient_has_a_real_norm(p):
    assert set(logged(holding(z=torch.tensor([3 + 4j])), p).values()) == {5.0}


@pytest.mark.parametrize("p", [2, 3, math.inf])
@pytest.mark.parametrize("bad", [math.inf, math.nan])
def test_an_exploded_gradient_shows_in_its_norm_and_the_total(p, bad):
    with pytest.warns(steptally.Warning, match="grad_"):
        norms = logged(holding(good=torch.ones(1), bad=torch.tensor([1, bad, 2])), p)
    by_name = {name.partition("norm")[2]: norm for name, norm in norms.items()}
    assert by_name == pytest.approx({"/good": 1, "/bad": bad, "_total": bad}, nan_ok=True)


def test_several_calls_give_the_mean_of_their_norms_also_after_a_resume(tmp_path):
    def window(run, *sizes):
        for size in sizes:
            run.log_grad_norms(holding(a=torch.tensor([3.0 * size]), b=torch.tensor([4.0 * size])))
        run.commit()

    with steptally.Run(tmp_path) as run:
        window(run, 1, 2, 4)
        state = run.state_dict()
        window(run, 100)
    with steptally.Run(tmp_path) as run:
        run.load_state_dict(state)
        window(run, 1, 3)
    totals = steptally.read(tmp_path)["grad_2.0_norm_total"].values
    assert list(totals) == [float(Fraction(35, 3)), 10.0]


def test_the_gradients_are_unchanged_and_taken_at_the_call():
    module = holding(w=torch.tensor([-2.0, 0.0], requires_grad=True))
    with steptally.Run() as run:
        run.log_grad_norms(module, 3)
        assert module.w.grad.tolist() == [-2.0, 0.0]
        module.zero_grad(set_to_none=False)
    assert run.logged_metrics["grad_3.0_norm_total"] == 2.0


def test_wrappers_leave_no_trace_in_the_names():
    from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

    inner = torch.compile(checkpoint_wrapper(holding(w=torch.ones(1))), backend="eager")
    model = nn.DataParallel(nn.ModuleDict({"module": inner}))
    assert set(logged(model)) == {"grad_2.0_norm/module.w", "grad_2.0_norm_total"}


def test_a_compiled_step_logs_every_time_and_compiles_none_of_it():
    module, rows, graphs = holding(w=torch.ones(1)), Recorder(), []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return graph

    @torch.compile(backend=backend)
    def step(run):
        module.w.grad.mul_(2)
        run.log_grad_norms(module)

    with steptally.Run(sinks=[rows]) as run:
        for _ in range(3):
            step(run)
            run.commit()
    assert rows.series("grad_2.0_norm_total") == [(0, 2.0), (1, 4.0), (2, 8.0)]
    assert graphs
    assert "norm" not in "".join(graphs)


@pytest.mark.parametrize("p", [2, 3])
def test_norms_on_a_device_travel_in_the_one_transfer_of_the_exchange(p):
    module, rows = holding(**{name: on_device([0.0, 2.0]) for name in "abc"}), Recorder()
    with steptally.Run(sinks=[rows], sync_every=None) as run:
        traffic.clear()
        for _ in range(2):
            run.log_grad_norms(module, p)
            run.commit()
            module.a.grad.mul_(2)
        assert waits() == 0
        run.flush()
        assert (traffic["transfers"], traffic["reads"]) == (1, 0)
    assert rows.series(f"grad_{p}.0_norm/a") == [(0, 2.0), (1, 4.0)]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (([torch.ones(1)],), TypeError, "a torch.nn.Module, not list"),
        ((nn.Module(), None), TypeError, "a number as p"),
        ((nn.Module(), "fro"), ValueError, "a number as p"),
        ((nn.Module(), 0), ValueError, "above 0"),
        ((nn.Module(), math.nan), ValueError, "above 0"),
    ],
)
def test_a_bad_argument_is_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        logged(*arguments)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("p", [2.0, 3.0, math.inf])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_real_gpu_is_never_waited_for(p, dtype):
    model = nn.Sequential(nn.Embedding(9, 4, sparse=True), nn.Linear(4, 2)).to("cuda", dtype)
    model(torch.tensor([1, 5, 1], device="cuda")).sum().backward()
    with steptally.Run() as run:
        torch.cuda.set_sync_debug_mode("error")
        try:
            run.log_grad_norms(model, p)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    whole = torch.cat([each.grad.double().to_dense().flatten() for each in model.parameters()])
    assert run.logged_metrics[f"grad_{p}_norm_total"] == pytest.approx(whole.norm(p).item(), 1e-5)


def test_a_call_after_zero_grad_warns_once():
    module = holding(a=torch.ones(2))
    module.zero_grad()
    with (
        pytest.warns(steptally.Warning, match="before zero_grad") as caught,
        steptally.Run() as run,
    ):
        run.log_grad_norms(module)
        run.log_grad_norms(module)
    assert [warning.filename for warning in caught] == [__file__]
    assert run.logged_metrics == {}
