"""Every kind of scalar and vector, as a value, a weight and a step."""

import enum
import gc
import math
import weakref
from decimal import Decimal
from fractions import Fraction

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import steptally
from support.ranks import run_on_ranks
from support.recorder import Recorder


class Plain(torch.Tensor):
    pass


class Level(enum.IntEnum):
    THREE = 3


def negative_view(*numbers):
    view = torch.tensor([complex(0, -number) for number in numbers]).conj().imag
    assert view.is_neg()
    return view


def made_in_inference_mode():
    with torch.inference_mode():
        return torch.tensor(3.0)


NUMPY_INTS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64"
TORCH_INTS = [name for name in NUMPY_INTS.split() if hasattr(torch, name)]  # 2.1 has only uint8.
WHOLE = {
    "int": 3,
    "int enum": Level.THREE,
    **{f"numpy {name}": np.dtype(name).type(3) for name in NUMPY_INTS.split()},
    **{f"torch {name}": torch.tensor(3, dtype=getattr(torch, name)) for name in TORCH_INTS},
    "numpy 0-d int": np.array(3),
    "numpy big-endian int": np.array([3], dtype=">i4"),
    "numpy object": np.array([3], dtype=object),
    "ml_dtypes int4": ml_dtypes.int4(3),
    "jax int": jnp.int32(3),
}
TORCH_FLOATS = "float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2"
FLOATING = {
    "float": 3.0,
    "fraction": Fraction(3),
    "decimal": Decimal(3),
    **{f"numpy {code}": np.dtype(code).type(3) for code in "efdg"},
    "numpy 1x1": np.full((1, 1), 3.0, dtype=np.float32),
    "numpy big-endian": np.array(3, dtype=">f4"),
    "numpy read-only": np.broadcast_to(np.float32(3), (1,)),
    "numpy unaligned": np.frombuffer(b"\0" + np.float64(3).tobytes(), np.float64, offset=1),
    "numpy unmasked": np.ma.array([3.0], mask=[False]),
    "ml_dtypes bfloat16": ml_dtypes.bfloat16(3),
    "ml_dtypes float8 array": np.array([3], dtype=ml_dtypes.float8_e4m3fn),
    **{f"torch {n}": torch.tensor(3.0).to(getattr(torch, n)) for n in TORCH_FLOATS.split()},
    "torch with a graph": torch.tensor(1.5, requires_grad=True) * 2,
    "torch parameter": torch.nn.Parameter(torch.full((1, 1), 3.0)),
    "torch offset view": torch.arange(8.0)[3],
    "torch inference": made_in_inference_mode(),
    "torch subclass": torch.tensor(3.0).as_subclass(Plain),
    "torch negative view": negative_view(3.0),
    "torch sparse": torch.tensor([3.0]).to_sparse(),
    **{f"jax {n}": jnp.array([3], dtype=n) for n in ("float32", "bfloat16", "float8_e4m3fn")},
}
THREES = {**WHOLE, **FLOATING}


def result_of(value, method="log", reduce="sum", **options):
    with steptally.Run() as run:
        getattr(run, method)("x", value, reduce=reduce, **options)
    return run.callback_metrics["x"]


def assert_same(found, expected):
    assert (type(found), repr(found)) == (type(expected), repr(expected))


@pytest.mark.parametrize("kind", THREES)
def test_a_scalar_works_as_value_weight_and_step(kind):
    three, sink = THREES[kind], Recorder()
    with steptally.Run(sinks=[sink]) as run:
        run.log("value", three, reduce="sum")
        run.log("mean", 8.0, weight=three)
        run.log("mean", 0.0)
        run.commit(three)
        run.log("step", three)
        run.log("value", three, reduce="sum")
        run.commit()
    assert_same(run.callback_metrics["value"], 3 if kind in WHOLE else 3.0)
    assert sink.series("mean") == [(3, 6.0)]
    assert [(type(step), step) for step, _ in sink.rows] == [(int, 3), (int, 3)]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (True, 1),
        (np.True_, 1),
        (torch.tensor(True), 1),
        (jnp.array(True), 1),
        (np.int8(-128), -128),
        (torch.tensor(-(2**63)), -(2**63)),
        (2**63 - 1, 2**63 - 1),
        (2**63, 2.0**63),
        (-(2**63) - 1, -(2.0**63)),
        (np.uint64(2**64 - 1), 2.0**64),
        *[(torch.tensor(2**63, dtype=torch.uint64), 2.0**63) for n in TORCH_INTS if n == "uint64"],
        (2**64 + 2**11 + 1, 2.0**64 + 2.0**12),
        (Fraction(1, 3), 1 / 3),
        (Decimal("0.1"), 0.1),
        (np.float32(0.1), 0.10000000149011612),
        (torch._efficientzerotensor(()), 0.0),
    ],
)
def test_a_scalar_becomes_the_int64_or_the_nearest_double(value, expected):
    assert_same(result_of(value), expected)


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_a_quantised_tensor_gives_its_real_value():
    assert result_of(torch.quantize_per_tensor(torch.tensor(3.0), 0.5, 10, torch.quint8)) == 3.0


@pytest.mark.parametrize(
    ("value", "expected"),
    [(10**400, math.inf), (Fraction(-(10**400), 3), -math.inf), (Decimal("sNaN"), math.nan)],
)
def test_a_number_beyond_every_double_is_not_finite(value, expected):
    with pytest.warns(steptally.Warning, match='"x"'):
        assert_same(result_of(value), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_finite_16_bit_float_is_read_as_torch_reads_it(dtype):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    with steptally.Run() as run:
        for value in every[every.isfinite()]:
            run.log("x", value)
            run.commit()
            assert run.callback_metrics["x"] == value.item()
        run.log_samples("rest", every[~every.isfinite()], nonfinite="skip")
        run.log("rest", 1.0, nonfinite="skip")
        with pytest.warns(steptally.Warning, match="rest"):
            run.commit()
    assert run.callback_metrics["rest"] == 1.0


REFUSED = {
    "str": ("3", TypeError, "str is not a real number; use log_text"),
    "bytes": (b"3", TypeError, "bytes"),
    "bytearray": (bytearray(b"3"), TypeError, "bytearray"),
    "None": (None, TypeError, "None is not"),
    "list": ([3.0], TypeError, "log_samples"),
    "dict": ({"a": 3}, TypeError, "log_dict"),
    "complex": (3 + 0j, TypeError, "complex"),
    "numpy complex": (np.complex64(3), TypeError, "complex64"),
    "numpy str": (np.str_("3"), TypeError, "not a real number"),
    "numpy bytes": (np.bytes_(b"3"), TypeError, "not a real number"),
    "numpy date": (np.datetime64(3, "ns"), TypeError, "datetime64"),
    "numpy duration": (np.timedelta64(3, "ns"), TypeError, "timedelta64"),
    "numpy record": (np.zeros((), dtype=[("a", "f8")]), TypeError, "not a real number"),
    "numpy masked": (np.ma.masked, ValueError, "masked"),
    "numpy vector": (np.ones(2), ValueError, "2 elements"),
    "torch vector": (torch.ones(32), ValueError, "32 elements; log its .mean"),
    "torch empty": (torch.ones(0), ValueError, "0 elements"),
    "torch complex": (torch.tensor(3 + 0j), TypeError, "complex64"),
    "torch conjugate": (torch.tensor(3j).conj(), TypeError, "complex64"),
    "torch meta": (torch.ones((), device="meta"), ValueError, "meta"),
    "jax vector": (jnp.ones(2), ValueError, "2 elements"),
    "jax complex": (jnp.array(3j), TypeError, "complex64"),
    "jax key": (jax.random.key(0), TypeError, "key"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_what_is_not_a_real_scalar_is_refused_by_name_and_leaves_no_trace(kind):
    value, error, reason = REFUSED[kind]
    with steptally.Run() as run:
        with pytest.raises(error, match=f'cannot log "x": .*{reason}'):
            run.log("x", value)
        with pytest.raises(error, match=f'cannot log "x" with that weight: .*{reason}'):
            run.log("x", 1.0, weight=value)
        if value is not None:
            with pytest.raises(error, match=f"step: .*{reason}"):
                run.commit(value)
        run.log("x", 5, reduce="max")
        run.commit()
        assert (run.callback_metrics, run.step) == ({"x": 5}, 1)


def test_tensors_without_memory_of_their_own_are_read_or_refused():
    from torch._subclasses import FakeTensorMode

    with steptally.Run() as run:
        with FakeTensorMode(), pytest.raises(ValueError, match=r'"x".*fake'):
            run.log("x", torch.ones(()))
        with pytest.raises(ValueError, match=r'"x".*vmap'):
            torch.vmap(lambda one: run.log("x", one) or one)(torch.ones(2))
        with pytest.raises(TypeError, match=r'"x".*tracer'):
            jax.jit(lambda one: run.log("x", one))(1.0)
        torch.func.grad(lambda one: run.log("x", one * 2) or one)(torch.tensor(1.5))
        torch.func.grad(lambda two: run.log_samples("y", two) or two.sum())(torch.tensor([1.0, 2]))
    assert run.callback_metrics == {"x": 3.0, "y": 1.5}


def test_only_a_replicated_dtensor_is_taken():
    def check(rank):
        from torch.distributed._functional_collectives import all_reduce
        from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

        mesh = init_device_mesh("cpu", (2,))
        sharded = distribute_tensor(torch.tensor([3.0, 4.0]), mesh, [Shard(0)])
        replicated = distribute_tensor(torch.tensor([1.0, 2.0, 6.0]), mesh, [Replicate()])
        with steptally.Run() as run:
            with pytest.raises(ValueError, match=r'"norm".*full_tensor\(\)'):
                run.log("norm", sharded.norm())
            with pytest.raises(ValueError, match=r'"norm".*full_tensor\(\)'):
                run.log_samples("norm", sharded)
            run.log("norm", sharded.norm().full_tensor())
            run.log("element", replicated[2])
            run.log_samples("mean", replicated)
            run.log("async", all_reduce(torch.tensor(rank + 1.0), "sum", mesh))
            run.log_samples("asyncs", all_reduce(torch.tensor([1.0, 3.0]), "sum", mesh))
        return run.callback_metrics

    expected = {"norm": 5.0, "element": 6.0, "mean": 3.0, "async": 3.0, "asyncs": 4.0}
    assert run_on_ranks(2, check, preload=["torch._dynamo"]) == [expected] * 2


def test_a_value_is_taken_as_it_is_at_the_call_and_its_graph_is_freed():
    tensor, array = torch.tensor(2.0, requires_grad=True) * 1, np.array([2.0])
    with steptally.Run() as run:
        run.log("tensor", tensor, on_epoch=True)
        run.log_samples("array", array)
        tensor += 1
        array += 1
        run.commit()
        assert (tensor.item(), array[0]) == (3.0, 3.0)
        watched = weakref.ref(tensor)
        del tensor
        gc.collect()
        assert watched() is None
        assert run.logged_metrics == {"tensor_step": 2.0, "array": 2.0}


@pytest.mark.parametrize("two", [np.float32(2), np.float64(2)])
def test_a_tensor_with_a_gradient_and_a_numpy_scalar_go_together_either_way(two):
    leaf = torch.tensor(1.5, requires_grad=True)
    with steptally.Run() as run:
        run.log("a", leaf * 2, weight=two, enable_graph=True)
        run.log("a", leaf * 4, enable_graph=True)
        run.log("b", two, weight=leaf * 2)
        run.log("b", 6.0)
        run.commit()
        kept = run.callback_metrics["a"]
    assert run.logged_metrics == {"a": 4.0, "b": 3.0}
    for product in (kept * two, two * kept):
        assert (product.dtype, product.item()) == (torch.float32, 12.0)
        assert torch.autograd.grad(product, leaf, retain_graph=True)[0].item() == 8.0


@pytest.mark.parametrize("step", [2**24 + 1, 2**32 + 1])
def test_a_large_step_stays_the_same_integer(step):
    sink = Recorder()
    forms = [step, float(step), np.int64(step), np.float64(step), torch.tensor(step)]
    with steptally.Run(sinks=[sink]) as run:
        for form in forms:
            run.log_dict({"step": form, "x": 1.0})
            run.commit()
    assert [(type(found), found) for found, _ in sink.rows] == [(int, step)] * len(forms)


VECTORS = {
    "list": [1, 2, 6],
    "tuple of kinds": (np.float32(1), torch.tensor(2), Fraction(6)),
    "dict values": {"a": 1, "b": 2, "c": 6}.values(),
    **{f"numpy {n}": np.array([1, 2, 6], n) for n in [*NUMPY_INTS.split(), *"efdgO", ">f8", ">i2"]},
    "numpy strided": np.array([1.0, 0, 2, 0, 6])[::2],
    "numpy matrix": np.array([[1.0], [2], [6]]),
    "numpy unaligned": np.frombuffer(b"\0" + np.array([1.0, 2, 6]).tobytes(), offset=1),
    "numpy bfloat16": np.array([1, 2, 6], ml_dtypes.bfloat16),
    **{
        f"torch {n}": torch.tensor([1, 2, 6]).to(getattr(torch, n))
        for n in [*TORCH_INTS, *TORCH_FLOATS.split()]
    },
    "torch with a graph": torch.tensor([1.0, 2, 6], requires_grad=True) * 1,
    "torch strided": torch.tensor([[1.0, 0], [2, 0], [6, 0]], dtype=torch.bfloat16)[:, 0],
    "torch negative view": negative_view(1, 2, 6),
    "torch sparse": torch.tensor([1.0, 2, 6]).to_sparse(),
    "torch subclass": torch.tensor([1.0, 2, 6]).as_subclass(Plain),
    "jax": jnp.array([1, 2, 6]),
    "jax bfloat16": jnp.array([1, 2, 6], dtype="bfloat16"),
}


@pytest.mark.parametrize("kind", VECTORS)
def test_a_vector_works_as_values_and_as_weights(kind):
    assert result_of(VECTORS[kind], "log_samples") == 9
    assert result_of([9, 18, 27], "log_samples", "mean", weights=VECTORS[kind]) == 23.0


def test_a_transposed_matrix_stays_matched_with_its_weights():
    values = torch.tensor([[1.0, 2.0], [4.0, 8.0]])
    for matrix in (values.T, values.numpy().T):
        assert result_of(matrix, "log_samples", weights=[0, 1, 0, 0]) == 4.0


@pytest.mark.parametrize(
    "ids",
    [[7, 2**60 + 1, 7, 2**60], np.array([1, 2, 1, 3], np.uint64), torch.tensor([1, 2, 1, 3]).int()],
)
def test_a_repeated_id_counts_once(ids):
    assert_same(result_of(torch.tensor([True, False, False, True]), "log_samples", ids=ids), 2)


@pytest.mark.parametrize(
    ("arguments", "error", "reason"),
    [
        ({"values": 3.0}, TypeError, "not a sequence"),
        ({"values": "12"}, TypeError, "not a sequence"),
        ({"values": [1, None]}, TypeError, "element 1: None"),
        ({"values": np.array(["1", "2"])}, TypeError, "not a real number"),
        ({"values": torch.ones(2) * 1j}, TypeError, "complex"),
        ({"values": np.ma.array([1, 2], mask=[0, 1])}, ValueError, "masked"),
        ({"weights": [1]}, ValueError, "2 values but 1 weights"),
        ({"weights": [1, -1]}, ValueError, "weight"),
        ({"weights": [1, 1], "weight": 2}, ValueError, "not both"),
        ({"ids": [1, 2, 3]}, ValueError, "2 values but 3 ids"),
        ({"ids": [1.0, 2.0]}, TypeError, "not an integer"),
        ({"ids": ["a", "b"]}, TypeError, "ids"),
    ],
)
def test_refused_samples_name_the_metric_and_leave_no_trace(arguments, error, reason):
    with steptally.Run() as run:
        with pytest.raises(error, match=f'"x".*{reason}'):
            run.log_samples("x", **{"values": [1, 2], **arguments})
        run.log_samples("x", range(3), reduce="sum")
        run.log_samples("x", (n for n in [4]), reduce="sum")
        for empty in ([], np.ones(0), torch.ones(0)):
            run.log_samples("empty", empty, ids=[])
    assert run.callback_metrics == {"x": 7}


numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**63), 2**63 - 1)


@given(st.lists(st.tuples(numbers, numbers.map(abs).filter(bool)), min_size=1, max_size=8))
def test_a_mean_has_the_bits_of_the_exact_fraction(pairs):
    exact = sum(Fraction(v) * Fraction(w) for v, w in pairs) / sum(Fraction(w) for _, w in pairs)
    with steptally.Run() as run:
        for value, weight in pairs:
            run.log("each", value, weight=weight)
        run.log_samples("all", [v for v, _ in pairs], weights=[w for _, w in pairs])
    assert run.callback_metrics == {"each": float(exact), "all": float(exact)}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_compiled_step_logs_every_time():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    with steptally.Run() as run:

        @torch.compile(backend=backend)
        def step(x):
            loss = (x * 2).sum()
            run.log("loss", loss, reduce="sum", enable_graph=True)
            run.log("calls", 1, reduce="sum")
            run.log_samples("strided", x[::2], reduce="sum")
            run.commit()
            return loss + 1

        for count in range(1, 13):
            assert step(torch.full((3,), float(count))).item() == 6 * count + 1
            assert run.logged_metrics == {"loss": 6 * count, "calls": 1, "strided": 2 * count}
    assert not any("clone" in graph.code or "detach" in graph.code for graph in graphs)
