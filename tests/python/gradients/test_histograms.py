"""Histograms of a model, and counting on a device. The sharded cases are beside those of norms."""

import math

import pytest
import torch
from torch import nn

import steptally
from support.device import on_device, traffic, waits
from support.distributions import assert_is_histogram_of, quantiles, without_times
from support.thread_ranks import run_on_threads

ignore_nonfinite = pytest.mark.filterwarnings("ignore:.* was (NaN|infinite):steptally.Warning")


def histograms_in(folder):
    return {name: each for name, [each] in steptally.read(folder).histograms.items()}


def flat(tensor):
    return tensor.detach().to_dense().flatten().tolist()


def test_each_parameter_has_a_histogram_of_its_gradient_and_of_its_values(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(900, 8, sparse=True), nn.Linear(8, 600), nn.Linear(600, 2))
    model[2].bias.requires_grad = False
    model(torch.tensor([3, 3, 7])).square().sum().backward()
    model.half_precision = nn.Parameter(torch.randn(70, 70).bfloat16().t())
    model.quantised = nn.Parameter(torch.arange(-99, 99, dtype=torch.int8), requires_grad=False)
    model.complex = nn.Parameter(torch.tensor([1 + 2j]).conj())
    with steptally.Run(tmp_path) as run:
        run.log_histograms(model)
        run.log_histograms(model, of="parameters")
    histograms = histograms_in(tmp_path)
    assert_is_histogram_of(histograms.pop("parameters/complex"), [1, -2])
    del model.complex
    for name, parameter in model.named_parameters():
        assert_is_histogram_of(histograms.pop(f"parameters/{name}"), flat(parameter))
        if parameter.grad is not None:
            assert_is_histogram_of(histograms.pop(f"gradients/{name}"), flat(parameter.grad))
    assert histograms == {}


def test_the_lowest_replica_with_a_parameter_counts_also_after_a_resume_on_fewer_ranks(tmp_path):
    def save(rank):
        values = {
            name: torch.full((3,), float(rank)) for name in ["all", "late", "last"][: rank + 1]
        }
        with steptally.Run() as run:
            for _ in range(2):
                run.log_histograms(nn.ParameterDict(values), of="parameters")
            run.flush()
            return run.state_dict()

    with steptally.Run(tmp_path) as run:
        run.load_state_dict(run_on_threads(3, save)[0])
    for rank, name in enumerate(["all", "late", "last"]):
        assert_is_histogram_of(histograms_in(tmp_path)[f"parameters/{name}"], [rank] * 6)


def test_mistakes_are_named():
    model = nn.Linear(1, 1)
    with steptally.Run() as run:
        with pytest.raises(ValueError, match="of='gradients' or of='parameters', not 'weights'"):
            run.log_histograms(model, of="weights")
        with pytest.raises(TypeError, match=r"log_histograms\(\) takes a torch.nn.Module"):
            run.log_histograms(model.weight)
        with pytest.raises(TypeError, match=r'log_samples\(name, values, reduce="histogram"\)'):
            run.log_histograms("weight", model.weight)
        with pytest.warns(steptally.Warning, match="so no histogram is logged") as caught:
            run.log_histograms(model)
        assert caught[0].filename == __file__
        model.weight.ds_id = 0
        with pytest.warns(steptally.Warning, match="keeps the parameters out of reach"):
            run.log_histograms(model, of="parameters")


def bit_patterns(count, dtype):
    return torch.randint(256, (count * torch.finfo(dtype).bits // 8,), dtype=torch.uint8).view(
        dtype
    )


def awkward_tensors(count):
    torch.manual_seed(0)
    normal = torch.randn(count)
    return {
        "normal": normal,
        "small, from zero": normal.clamp(min=0) * 1e-9,
        "negative": -1 - normal.abs().double(),
        "subnormal": normal * 1e-41,
        "subnormal float64": (normal * 99).round().double() * 5e-324,
        "ties": torch.randint(-1023, 1024, (count,)).float(),
        "zeros": torch.zeros(count),
        "infinite": torch.where(normal > 2, math.inf, normal),
        "mostly NaN": torch.where(normal > 2, normal, math.nan),
        "all NaN": normal * math.nan,
        **{
            str(dtype): bit_patterns(count, dtype)
            for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64)
        },
    }


@ignore_nonfinite
def test_a_device_counts_without_a_wait_and_gives_the_histograms_of_the_host(tmp_path, monkeypatch):
    monkeypatch.setattr("steptally._torch_counts._CHUNK", 7000)
    tensors = awkward_tensors(20_000)

    def job(rank, place, world_size):
        model = nn.Module()
        for name, tensor in tensors.items():
            model._parameters[name] = place(tensor)
        with steptally.Run(tmp_path / str(world_size)) as run:
            if world_size == 1:
                run.log_histograms(model, of="parameters")
                return
            # The ranks' tables have different tops, and one rank's values are on the host.
            for name, tensor in tensors.items():
                own = tensor[tensor.double().abs().argsort()].chunk(3)[rank]
                own = own if rank == 1 else place(own)
                run.log_samples(f"parameters/{name}", own, reduce="histogram")

    traffic.clear()
    job(0, on_device, 1)
    assert (traffic["reads"], traffic["transfers"]) == (0, 1)
    assert traffic["bytes"] < 10_000 * len(tensors)
    run_on_threads(3, job, on_device, 3)
    with steptally.Run(tmp_path / "host") as run:
        for name, tensor in tensors.items():
            run.log_samples(f"parameters/{name}", tensor, reduce="histogram")
    host, *counted = (histograms_in(tmp_path / name) for name in ("host", "1", "3"))
    for name, tensor in tensors.items():
        found = without_times(each[f"parameters/{name}"] for each in (host, *counted))
        assert found == found[:1] * 3
        assert_is_histogram_of(found[0], tensor.tolist())


@ignore_nonfinite
def test_a_device_counts_for_quantiles_where_that_moves_less():
    names = ("p0", "p0.1", "p50", "p99", "p100")
    options = {"reduce": (*names, "mean", "sum", "min", "max"), "weight": 0.3}
    tensors = awkward_tensors(300_000)
    tensors = {name: tensors[name] for name in ("small, from zero", "subnormal", "infinite")}
    tensors["any"] = bit_patterns(300_000, torch.float32).nan_to_num(0, 0, 0)
    tensors["wide"] = bit_patterns(600_000, torch.float64).nan_to_num(0, 0, 0)
    tensors["NaN"] = torch.full((300_000,), math.nan)
    traffic.clear()
    with steptally.Run() as run, steptally.Run() as host:
        for name, tensor in tensors.items():
            run.log_samples(name, on_device(tensor), **options)
            run.log_samples(name, on_device(tensor + 1), **{**options, "weight": on_device(0)})
            host.log_samples(name, tensor, **options)
        assert waits() == 0
    assert traffic["bytes"] < 2 * (5 * 580_000 + 4_400_000)
    assert repr(run.logged_metrics) == repr(host.logged_metrics)
    found = {name: run.logged_metrics[f"any/{name}"] for name in names}
    assert found == quantiles(names, tensors["any"].tolist())


@ignore_nonfinite
def test_a_device_sends_the_values_where_the_result_needs_them():
    values = torch.rand(200_000)
    sparse = torch.where(values < 0.01, values, math.nan)
    calls = {
        "few": (values[:4096], {"reduce": "p50"}),
        "skipped": (sparse, {"reduce": "p50", "nonfinite": "skip"}),
        "masked": (values, {"reduce": "p50", "weights": values < 0.01}),
        "ids": (values, {"reduce": "p50", "ids": torch.arange(200_000) % 99}),
        "last": (values, {"reduce": ("p50", "last", "std")}),
        "whole": ((values * 100).long(), {"reduce": "p50"}),
    }
    with steptally.Run() as run, steptally.Run() as host:
        for name, (tensor, options) in calls.items():
            run.log_samples(name, on_device(tensor), **options)
            host.log_samples(name, tensor, **options)
    assert repr(run.logged_metrics) == repr(host.logged_metrics)
    assert run.logged_metrics["skipped"] == values[values < 0.01].median()


def test_a_nan_among_counted_values_is_told():
    with steptally.Run() as run, pytest.warns(steptally.Warning, match='"x" was NaN'):
        run.log_samples("x", on_device([1.0] * 9999 + [math.nan]), reduce="histogram")
        run.commit()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@ignore_nonfinite
def test_a_gpu_counts_without_a_wait(tmp_path):
    tensors = {name: tensor.cuda() for name, tensor in awkward_tensors(20_000).items()}
    with steptally.Run(tmp_path) as run:
        torch.cuda.set_sync_debug_mode("error")
        try:
            for name, tensor in tensors.items():
                run.log_samples(name, tensor, reduce="histogram")
        finally:
            torch.cuda.set_sync_debug_mode("default")
    for name, histogram in histograms_in(tmp_path).items():
        assert_is_histogram_of(histogram, tensors.pop(name).tolist())
    assert tensors == {}
