"""Tensors inside torch's transforms, which have no memory of their own."""

import pytest
import torch
import torch._lazy.ts_backend
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.func import functionalize, grad, jvp, vmap

import steptally

OUTSIDE = torch.full((6, 2), 3.0).bfloat16()[:, 0]


def changed_view(tensor):
    base = torch.zeros_like(tensor)
    view = base[2:]
    base.add_(tensor)
    return view


CALLS = {
    "scalar": lambda run, threes: run.log("x", threes.mean()),
    "element": lambda run, threes: run.log_dict({"x": threes[3]}),
    "weight": lambda run, threes: (run.log("x", 4, weight=threes[1]), run.log("x", 0)),
    "samples": lambda run, threes: run.log_samples("x", threes),
    "slice": lambda run, threes: run.log_samples("x", threes[4:], weights=threes[:2]),
    "ids": lambda run, threes: run.log_samples("x", [3, 3], ids=threes.long()[4:]),
    "list": lambda run, threes: run.log_samples("x", [threes[1], threes[2]]),
    "changed": lambda run, threes: run.log_samples("x", changed_view(threes)),
    "commit": lambda run, threes: (run.log_samples("x", threes), run.commit()),
}


@pytest.fixture(scope="module", autouse=True)
def lazy_device():
    torch._lazy.ts_backend.init()


def results(call, transform, device="cpu"):
    def function(tensor):
        call(run, tensor * 2)
        return tensor.sum()

    with steptally.Run() as run:
        transform(function)(torch.full((6,), 1.5).to(device))
    return run.logged_metrics


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_tensor_inside_a_transform_gives_its_values(call):
    for transform in [
        functionalize,
        grad,
        lambda function: grad(functionalize(function)),
        lambda function: functionalize(grad(function)),
        lambda function: lambda tensor: jvp(function, (tensor,), (tensor,)),
    ]:
        assert results(call, transform) == {"x": 3.0}
    assert results(call, lambda function: function, "lazy") == {"x": 3.0}
    assert results(call, grad, "lazy") == {"x": 3.0}


@pytest.mark.parametrize("transform", [functionalize, grad, vmap])
def test_a_tensor_from_outside_a_transform_gives_its_values_inside(transform):
    assert results(lambda run, _: run.log_samples("x", OUTSIDE), transform) == {"x": 3.0}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_tensor_that_has_no_values_is_refused_at_the_call(call):
    for device in "cpu", "lazy":
        with pytest.raises(ValueError, match=r'"x".*vmap'):
            results(call, lambda function: lambda one: vmap(function)(one.expand(2, 6)), device)
    with FakeTensorMode(), pytest.raises(ValueError, match=r'"x".*fake'):
        results(call, lambda function: function)


def test_gradient_norms_inside_functionalize():
    module = torch.nn.Linear(2, 1, bias=False)
    module.weight.grad = torch.tensor([[3.0, 4.0]])
    found = results(lambda run, _: run.log_grad_norms(module, per_parameter=False), functionalize)
    assert found == {"grad_2.0_norm_total": 5.0}
