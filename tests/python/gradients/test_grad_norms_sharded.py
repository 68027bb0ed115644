"""Gradient norms and histograms on four real ranks, beside those of the unsharded model."""

import contextlib
import functools
import math
import warnings

import pytest
import torch
from torch import nn

import steptally
from support.distributions import assert_is_histogram_of
from support.ranks import Ranks

ORDERS = (1.0, 2.0, 3.0, math.inf)
ROWS = 8  # Of a batch, over all ranks.


@pytest.fixture(scope="module")
def ranks():
    preload = ["torch._dynamo", "torch.distributed.fsdp", "torch.distributed.tensor.parallel"]
    with Ranks(4, preload=preload) as ranks:
        yield ranks


def whole_model():
    """Its sizes leave uneven shards, padding, and ranks with no part of a parameter."""
    torch.manual_seed(0)
    first = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 3))
    model = nn.Sequential(first, nn.LayerNorm(3), nn.Linear(3, 3), nn.Linear(3, 3), nn.Linear(3, 1))
    model[3].weight = model[2].weight
    return model


def backward(model, seed, share=0, shares=1):
    batch = torch.randn(ROWS, 5, generator=torch.Generator().manual_seed(seed))
    model.zero_grad()
    for parameter in getattr(model, "_module_parameters", ()):  # DDP hides those of DTensors.
        parameter.grad = None
    model(batch.chunk(shares)[share]).square().mean().backward()


def norms_of_whole(*seeds, orders=ORDERS):
    model, means = whole_model().double(), {}
    model.register_forward_pre_hook(lambda _, inputs: inputs[0].double())
    for seed in seeds:
        backward(model, seed)
        gradients = {f"/{name}": each.grad.flatten() for name, each in model.named_parameters()}
        gradients["_total"] = torch.cat(list(gradients.values()))
        for p in orders:
            for name, gradient in gradients.items():
                series = f"grad_{p}_norm{name}"
                means[series] = means.get(series, 0) + gradient.norm(p).item() / len(seeds)
    return pytest.approx(means, rel=1e-4)


@functools.cache
def mesh(*names):
    from torch.distributed.device_mesh import init_device_mesh

    return init_device_mesh("cpu", (2, 2) if len(names) == 2 else (4,), mesh_dim_names=names)


def older_fsdp(model, strategy="FULL_SHARD", **options):
    from torch.distributed import fsdp

    options.update(device_id=torch.device("cpu"), sharding_strategy=fsdp.ShardingStrategy[strategy])
    return fsdp.FullyShardedDataParallel(model, **options)


def checkpointed(module):
    from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

    return checkpoint_wrapper(module)


def nested_fsdp(model, inner=None, **options):
    model[0] = older_fsdp(checkpointed(model[0]), **{**options, **(inner or {})})
    model[4] = checkpointed(model[4])
    return older_fsdp(model, **options)


def fully_sharded(model, on, **options):
    from torch.distributed.fsdp import fully_shard

    fully_shard(model[0], mesh=on, **options)
    return fully_shard(model, mesh=on, **options)


def split(model, on):
    from torch.distributed.tensor import parallel

    plan = {"0.0": parallel.ColwiseParallel(), "0.2": parallel.RowwiseParallel()}
    return parallel.parallelize_module(model, on, plan)


def split_in_pairs(model):
    return split(model, mesh("dp", "tp")["tp"])


def hybrid(model, **options):
    return nested_fsdp(model, strategy="HYBRID_SHARD", device_mesh=mesh("dp", "tp"), **options)


# How to spread the model, and how many ranks in a row share a part of the batch.
LAYOUTS = {
    "ddp": (nn.parallel.DistributedDataParallel, 1),
    "ddp over tensor parallelism": (
        lambda model: nn.parallel.DistributedDataParallel(
            split_in_pairs(model), device_mesh=mesh("dp", "tp")["dp"]
        ),
        2,
    ),
    "fsdp": (nested_fsdp, 1),
    "fsdp, original parameters": (lambda model: nested_fsdp(model, use_orig_params=True), 1),
    "fsdp, hybrid": (hybrid, 1),
    "fsdp, hybrid, original parameters": (lambda model: hybrid(model, use_orig_params=True), 1),
    "fsdp, gradients only": (lambda model: nested_fsdp(model, strategy="SHARD_GRAD_OP"), 1),
    "fsdp, one unit unsharded": (lambda model: nested_fsdp(model, {"strategy": "NO_SHARD"}), 1),
    "fsdp, a module ignored": (lambda model: older_fsdp(model, ignored_modules=[model[1]]), 4),
    "fsdp over tensor parallelism": (
        lambda model: older_fsdp(
            split_in_pairs(model), device_mesh=mesh("dp", "tp")["dp"], use_orig_params=True
        ),
        2,
    ),
    "fully_shard": (lambda model: fully_sharded(model, mesh("dp")), 1),
    "fully_shard, replicas by shards": (lambda model: fully_sharded(model, mesh("dp", "tp")), 1),
    "fully_shard over tensor parallelism": (
        lambda model: fully_sharded(split_in_pairs(model), mesh("dp", "tp")["dp"]),
        2,
    ),
    "tensor parallelism": (lambda model: split(model, mesh("tp")), 4),
    "tensor parallelism, two copies": (split_in_pairs, 4),
}


@contextlib.contextmanager
def no_collectives():
    from torch.utils._python_dispatch import TorchDispatchMode

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            assert "c10d" not in function.namespace
            return function(*args, **(kwargs or {}))

    with Watch():
        yield


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_rank_gets_the_mean_of_the_norms_of_the_whole(ranks, layout):
    def work(rank):
        spread, sharing = LAYOUTS[layout]
        model, rows = spread(whole_model()), []
        with steptally.Run() as run:
            for seeds in ([0], [1, 2]):
                for seed in seeds:
                    backward(model, seed, rank // sharing, 4 // sharing)
                    with no_collectives():
                        for p in ORDERS:
                            run.log_grad_norms(model, p)
                run.commit()
                rows.append(dict(run.logged_metrics))
        return rows

    results = ranks.run(work)
    assert results[0] == [norms_of_whole(0), norms_of_whole(1, 2)]
    assert results == [results[0]] * 4


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_histogram_has_each_element_of_the_whole_once(ranks, layout, tmp_path):
    def work(rank):
        spread, sharing = LAYOUTS[layout]
        model = spread(whole_model())
        with steptally.Run(tmp_path) as run:
            run.log_histograms(model, of="parameters")
            run.commit()
            backward(model, 0, rank // sharing, 4 // sharing)
            with no_collectives():
                run.log_histograms(model)
                run.log_histograms(model, of="parameters")

    ranks.run(work)
    model, histograms = whole_model(), dict(steptally.read(tmp_path).histograms)
    backward(model, 0)
    for name, parameter in model.named_parameters():
        before, after = histograms.pop(f"parameters/{name}")
        for histogram in (before, after):
            assert_is_histogram_of(histogram, parameter.flatten().tolist())
        [found], gradient = histograms.pop(f"gradients/{name}"), parameter.grad
        wanted = [
            gradient.numel(),
            *(how(gradient).item() for how in (torch.min, torch.max, torch.sum)),
        ]
        assert [found[key] for key in ("count", "min", "max", "sum")] == pytest.approx(
            wanted, 1e-4, 1e-5
        )
    assert histograms == {}


def logged(model, **options):
    with steptally.Run(**options) as run:
        run.log_grad_norms(model)
    return run.logged_metrics


def test_a_forward_pass_that_leaves_parameters_gathered_hides_no_gradient(ranks):
    def work(rank):
        model = fully_sharded(whole_model(), mesh("dp"), reshard_after_forward=False)
        backward(model, 0, rank, 4)
        with torch.no_grad():
            model(torch.ones(1, 5))
        return logged(model)

    assert ranks.run(work)[0] == norms_of_whole(0, orders=[2.0])


def test_any_one_replica_may_log_alone(ranks):
    def work(rank):
        model = nn.parallel.DistributedDataParallel(whole_model())
        backward(model, 0, rank, 4)
        return logged(model if rank == 2 else nn.Module())

    assert ranks.run(work)[0] == norms_of_whole(0, orders=[2.0])


def test_a_run_on_the_ranks_of_one_copy_has_the_whole(ranks):
    def work(rank):
        model = fully_sharded(whole_model(), mesh("dp", "tp"))
        backward(model, 0, rank, 4)
        return logged(model, group=[2, 3]) if rank >= 2 else None

    assert ranks.run(work)[2] == norms_of_whole(0, orders=[2.0])


def test_a_call_on_one_rank_and_a_resume_do_not_disturb_later_rows(ranks):
    def work(rank):
        model = fully_sharded(whole_model(), mesh("dp"))
        backward(model, 0, rank, 4)
        with steptally.Run() as run:
            if rank == 1:
                run.log_grad_norms(model)
            run.commit(7)
            run.log_grad_norms(model)
            run.commit(7)
            run.flush()
            state = run.state_dict()
        with steptally.Run() as resumed:
            resumed.load_state_dict(state)
            resumed.log_grad_norms(model)
        return [run.logged_metrics, resumed.logged_metrics]

    assert ranks.run(work)[0] == [norms_of_whole(0, orders=[2.0])] * 2


def test_the_stages_of_a_pipeline_add_up(ranks):
    def work(rank):
        from torch.distributed.tensor import Shard, distribute_tensor

        model, stage = whole_model(), nn.Module()
        backward(model, 0)
        on = mesh("pp", "dp")["dp"]
        model[3].weight = None  # It is tied to the one before.
        for name, child in model.named_children():
            if (name == "0") == (rank < 2):
                stage.add_module(name, child)
        for name, parameter in list(stage.named_parameters()):
            sharded = nn.Parameter(distribute_tensor(parameter.detach(), on, [Shard(0)]))
            sharded.grad = distribute_tensor(parameter.grad, on, [Shard(0)])
            path, _, attribute = name.rpartition(".")
            setattr(stage.get_submodule(path), attribute, sharded)
        return logged(stage)

    assert ranks.run(work)[0] == norms_of_whole(0, orders=[2.0])


def test_a_gradient_that_is_still_to_be_summed_is_left_out_with_one_warning(ranks):
    def work(rank):
        from torch.distributed.tensor import DTensor, Partial, Shard

        def filled(placement):
            return DTensor.from_local(torch.ones(1), mesh("dp"), [placement])

        partial = nn.ParameterDict({"a": filled(Partial()), "b": filled(Shard(0))})
        partial["a"].grad, partial["b"].grad = filled(Partial()), filled(Shard(0))
        unsynchronised = older_fsdp(whole_model())
        with unsynchronised.no_sync():
            backward(unsynchronised, 0)
        with warnings.catch_warnings(record=True) as caught, steptally.Run() as run:
            warnings.simplefilter("always", steptally.Warning)
            run.log_grad_norms(partial)
            run.log_grad_norms(unsynchronised)
        return run.logged_metrics, [str(warning.message) for warning in caught]

    for norms, [warning] in ranks.run(work):
        assert norms == {"grad_2.0_norm/b": 2.0}
        assert "the gradient of 'a' has not been summed" in warning


@pytest.mark.parametrize("original", [False, True])
def test_a_shard_never_passes_for_the_whole(ranks, original):
    def work(rank):
        model = older_fsdp(whole_model(), use_orig_params=original)
        backward(model, 0, rank, 4)
        with pytest.raises(ValueError, match="sharded over 4 ranks, but the run has 1"):
            logged(model, backend="serial")
        for inside in (model.module, model.module[0]):
            with pytest.raises(ValueError, match="inside a FullyShardedDataParallel"):
                logged(inside)

    ranks.run(work)
