"""What must hold on a real accelerator. Each test runs on the stand-in, and on a GPU if it can."""

import math
import os
import random
import signal
import threading
import warnings
from contextlib import ExitStack, contextmanager, nullcontext
from fractions import Fraction

import pytest
import torch

import steptally
from steptally import _torch_digest, _values
from support.accelerators import ACCELERATORS
from support.device import calls, on_device, traffic
from support.frames import frames_of_ours

DTYPES = [torch.float32, torch.bfloat16, torch.float16, torch.float64]
DTYPES += [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool]
LONG = _torch_digest.FEWEST_SAMPLES

# Before torch 2.10 a tensor cannot be examined from C, and the same work is done in Python.
IS_QUICK = hasattr(torch.Tensor, "__dlpack_c_exchange_api__")


@pytest.fixture(params=ACCELERATORS)
def accelerator(request):
    return request.param()


def test_logging_enters_no_frame_of_ours_and_keeps_no_graph(accelerator):
    leaf = accelerator.tensor(2.0).requires_grad_()
    values = {"a": leaf * 1, "b": accelerator.tensor([[3]]), "c": accelerator.tensor(True)}
    weight = accelerator.tensor(5)
    with steptally.Run() as run:
        for _ in range(2):  # The first calls ask Python about the device.
            with frames_of_ours() as frames:
                run.log("x", values["a"], weight=weight)
                run.log("y", values["b"])
                run.log_dict(values, weight=weight)
        assert (frames == []) == IS_QUICK and torch.is_grad_enabled()
        with torch.no_grad():
            run.log("x", leaf)
            assert not torch.is_grad_enabled()
            for value in values.values():
                value.zero_()
    assert run.callback_metrics == {"x": 2.0, "y": 3.0, "a": 2.0, "b": 3.0, "c": 1.0}


def test_a_call_makes_one_copy_for_each_dtype_and_device():
    floats = {str(index): on_device(index / 4) for index in range(20)}
    others = {"count": on_device(2**60 + 1), "far": on_device(1.0, index=1), "host": 1.0}
    weight = on_device(0.5)
    with steptally.Run() as run:
        for call, copies in [
            (lambda: run.log("x", weight), ["clone"]),
            (lambda: run.log_dict(floats, weight=weight), ["stack"]),
            (lambda: run.log_dict({"m": {**floats, **others}}), ["stack", "clone", "clone"]),
        ]:
            calls.clear()
            call()
            assert (calls == copies) == IS_QUICK


def test_a_dict_keeps_every_bit_of_every_dtype(accelerator):
    values = {}
    for dtype in DTYPES[:-1]:
        info = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype)
        least = info.smallest_normal * info.eps if dtype.is_floating_point else 1
        for name, number in [("max", info.max), ("min", info.min), ("least", least)]:
            values[f"{dtype}/{name}"] = (number, dtype)
    with steptally.Run() as run:
        tensors = {name: accelerator.tensor(*each) for name, each in values.items()}
        tensors["negated"] = torch._neg_view(accelerator.tensor(1.5))
        tensors["step"] = accelerator.tensor(7)
        with torch.autocast("cpu", torch.bfloat16):  # There, stacking float16 fails.
            run.log_dict(tensors, reduce="last")
        run.commit()
        assert run.step == 8
    assert run.callback_metrics == {"negated": -1.5, **{k: v for k, (v, _) in values.items()}}


def test_logging_and_committing_never_block(accelerator):
    ones = {str(dtype): accelerator.tensor(1, dtype) for dtype in DTYPES}
    ids, long = accelerator.tensor([0, 1, 2, 3]), accelerator.tensor([0.5] * LONG)
    with steptally.Run() as run, accelerator.never_blocking():
        for _ in range(3):
            run.log_dict(ones, weight=ones["torch.int64"])
            run.log_samples("samples", ids * 2, ids=ids)
            run.log_samples("long", long, weights=long, reduce=("mean", "max", "last"))
            run.commit()
    longs = dict.fromkeys(["long/mean", "long/max", "long/last"], 0.5)
    assert run.callback_metrics == {**dict.fromkeys(ones, 1.0), "samples": 3.0, **longs}


def test_each_device_gives_its_own_values(accelerator):
    places = range(accelerator.device_count)
    with steptally.Run() as run:
        run.log_dict({f"{k}{at}": accelerator.tensor(at, index=at) for k in "ab" for at in places})
    assert run.callback_metrics == {f"{k}{at}": at for k in "ab" for at in places}


def test_only_the_stream_that_made_a_value_is_waited_for(accelerator):
    side, value = accelerator.new_stream(), accelerator.tensor(0.0)
    with steptally.Run() as run:
        for is_rehearsal in (True, False):
            with accelerator.on_stream(side):
                value.add_(1)
                run.log("x", value)
                run.log_samples("y", value.reshape(1))
            with nullcontext() if is_rehearsal else accelerator.busy():
                run.commit()
        assert run.callback_metrics == {"x": 2.0, "y": 2.0}


def test_a_fetch_from_a_busy_stream_is_not_ready_and_can_be_given_up(accelerator):
    side, value = accelerator.new_stream(), accelerator.tensor(0.0)

    def snapshots():
        with accelerator.on_stream(side):
            return [_values.scalar(value.add_(1), False), _values.vector(value.reshape(1))[0]]

    assert _values.fetch(snapshots())[0] == 1.0
    with busy(accelerator, side):
        fetch = _values.start_fetch(snapshots())
        assert not fetch.is_ready()
        with pytest.raises(TimeoutError):
            _values.collect(fetch, 0.01)
    number, vector = _values.collect(fetch)
    assert (fetch.is_ready(), number, vector.tolist()) == (True, 2.0, [2.0])


@contextmanager
def busy(accelerator, stream):
    """`stream` is busy, but is not the current one."""
    with ExitStack() as stack:
        with accelerator.on_stream(stream):
            stack.enter_context(accelerator.busy())
        yield


def test_ctrl_c_ends_the_wait_and_loses_nothing(accelerator):
    value = accelerator.tensor(1.0)
    with steptally.Run() as run:
        run.log("rehearsal", value)
        run.commit()
        with accelerator.busy(), pytest.raises(KeyboardInterrupt):
            run.log("x", value)
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            run.commit()
    assert run.callback_metrics["x"] == 1.0


def test_the_timeout_ends_the_wait_for_a_stuck_device(accelerator):
    value = accelerator.tensor(1.0)
    with steptally.Run(timeout=0.2) as run:
        run.log("rehearsal", value)
        run.commit()
        with accelerator.busy(), pytest.warns(steptally.Warning, match="within 0.2 s"):
            run.log_dict({"device": value, "host": 2.0})
            run.commit()
    assert run.callback_metrics == {"rehearsal": 1.0, "host": 2.0}


def test_a_call_waits_once_however_many_commits_are_stuck(accelerator):
    value = accelerator.tensor(1.0)
    with steptally.Run(timeout=0.1, lag=3) as run:
        for is_rehearsal in (True, False):
            with nullcontext() if is_rehearsal else accelerator.busy():
                for _ in range(3):
                    run.log("x", value)
                    run.commit()
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always")
                    run.flush()
    assert [str(each.message).split("within ")[1] for each in caught] == ["0.1 s", "0 s", "0 s"]


def test_a_call_during_graph_capture_is_refused_and_changes_nothing(accelerator):
    value, long = accelerator.tensor(1.0), accelerator.tensor([1.0] * LONG)
    with steptally.Run() as run:
        run.log("x", value)
        with accelerator.capturing():
            for call in [
                lambda: run.log("x", value),
                lambda: run.log("x", 5.0, weight=value),
                lambda: run.log("step", value),
                lambda: run.log_dict({"host": 1.0, "x": value, "y": value}),
                lambda: run.log_samples("x", long),
                lambda: run.log_samples("x", [value, value]),
            ]:
                with pytest.raises(ValueError, match=r'"(x|step)".*captured.*after each replay'):
                    call()
        run.log("x", value * 3)
    assert run.callback_metrics == {"x": 2.0}


# ---- Long vectors ----


def any_bits(dtype, count, generator):
    """Finite numbers of every size that the dtype has."""
    if dtype == torch.bool:
        return torch.rand(count, generator=generator) < 0.7
    size = (count * dtype.itemsize,)
    numbers = torch.randint(256, size, dtype=torch.uint8, generator=generator).view(dtype)
    return numbers.masked_fill(~numbers.isfinite(), 0)


def outcome(place, values, weights, **options):
    """All that a caller can see of two calls in one window."""
    with warnings.catch_warnings(record=True) as caught, steptally.Run() as run:
        warnings.simplefilter("always")
        for _ in range(2):
            given = {} if weights is None else {"weights": place(weights)}
            run.log_samples("x", place(values), **given, **options)
        run.commit()
    return repr(sorted(run.callback_metrics.items())), [str(each.message) for each in caught]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_digest_gives_the_bits_that_the_samples_give(accelerator, dtype, monkeypatch):
    monkeypatch.setattr(_torch_digest, "FEWEST_SAMPLES", 1)
    monkeypatch.setattr(_torch_digest, "_CHUNK", 64)
    chooser, generator = random.Random(str(dtype)), torch.Generator().manual_seed(1)
    for _ in range(30):
        count = chooser.choice([1, 3, 64, 100])
        values = any_bits(dtype, count, generator)
        if dtype.is_floating_point:
            values = chooser.choice([values, values.sign() * 0, values.clamp(-3, 3)])
            for _ in range(chooser.choice([0, 0, 1, 3])):
                values[chooser.randrange(count)] = chooser.choice([math.nan, math.inf, -math.inf])
        weights, options = None, {"nonfinite": chooser.choice(["keep", "skip"])}
        if chooser.random() < 0.6:
            weights = any_bits(chooser.choice(DTYPES), count, generator)
            weights = weights.masked_fill((weights < 0) | any_bits(torch.bool, count, generator), 0)
        else:
            options["weight"] = chooser.choice([0, 1, 3, 0.1, 1e-320])
        reducers = ["mean", "sum", "min", "max", "last", "std", "total"]
        options["reduce"] = tuple(chooser.sample(reducers, chooser.randint(1, 4)))
        on_host = outcome(lambda tensor: tensor, values, weights, **options)
        assert outcome(accelerator.tensor, values, weights, **options) == on_host, options


def test_a_long_vector_has_its_exact_mean_without_its_bad_weights(accelerator):
    generator = torch.Generator().manual_seed(2)
    values = any_bits(torch.float32, LONG, generator).reshape(256, -1)
    weights = torch.randint(3, values.shape, generator=generator)
    weights[5, 5] = -1
    pairs = zip(values.T.reshape(-1).tolist(), weights.T.reshape(-1).clamp(min=0).tolist())
    exact = sum(Fraction(v) * w for v, w in pairs) / int(weights.clamp(min=0).sum())
    with steptally.Run() as run:
        values, weights = accelerator.tensor(values), accelerator.tensor(weights)
        with pytest.raises(ValueError, match="transpose or reshape"):
            run.log_samples("x", values, weights=weights.reshape(2, -1))
        run.log_samples("x", values.T, weights=weights.T)
        values.zero_()
        with pytest.warns(steptally.Warning, match="left out: its weight"):
            run.commit()
    assert run.callback_metrics == {"x": float(exact)}


@pytest.mark.parametrize(
    ("dtype", "options", "most_bytes"),
    [
        (torch.bool, {}, 20),
        (torch.int64, {"reduce": "rate"}, 30),
        (torch.float32, {"reduce": ("min", "max", "last")}, 30),
        (torch.float32, {"reduce": "mean"}, 400),
        (torch.bfloat16, {"reduce": "std", "weights": torch.float32}, 2000),
        (torch.float64, {"reduce": "sum", "weights": torch.bool}, 2300),
    ],
)
def test_a_long_vector_stays_on_its_device(dtype, options, most_bytes):
    ones = torch.ones(LONG)
    if "weights" in options:
        options = {**options, "weights": on_device(ones, options["weights"])}
    traffic.clear()
    with steptally.Run() as run:
        run.log_samples("x", on_device(ones, dtype), **options)
    assert run.callback_metrics and 0 < traffic["bytes"] <= most_bytes
