"""Values on the stand-in for an accelerator, which counts waits."""

import gc
import math
import os
import subprocess
import sys
import time

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import steptally
from support.device import DeviceTensor, on_device, traffic, waits
from support.ranks import run_on_ranks
from support.recorder import Recorder


@pytest.fixture(autouse=True)
def fresh_counts():
    traffic.clear()


def test_the_stand_in_counts_reads_and_transfers():
    assert (float(on_device(1.0) * 2), on_device([3]).to("cpu").item()) == (2.0, 3)
    assert (traffic["reads"], traffic["transfers"]) == (1, 1)


def test_all_metrics_of_a_device_come_in_one_transfer_at_the_exchange():
    dtypes = [torch.bool, torch.float64, torch.bfloat16, torch.int64, torch.int8, torch.float32]
    with steptally.Run() as run:
        for dtype in dtypes:
            run.log(str(dtype), on_device(1, dtype), reduce="sum")
        run.log("large", on_device([2**60 + 1]), reduce="last")
        run.log_dict({"a": on_device(8.0), "b": 8.0}, weight=on_device(3))
        run.log_dict({"a": 0.0, "b": on_device(0.0, index=1)})
        run.log_samples("acc", on_device([True, False, False]), ids=on_device([1, 2, 2]))
        run.log_samples("half", on_device([1, 3], torch.bfloat16), weights=on_device([3.0, 1.0]))
        run.log_samples("list", [on_device(1.0), on_device(2.0)], weight=on_device(2))
        run.log_samples("empty", on_device([]))
        run._log_norms(("x", "y"), "xy", on_device([3.0, 4.0]), 0, 2.0)
        assert (run.callback_metrics, run.step, waits()) == ({}, 0, 0)
        run.commit()
    assert (traffic["reads"], traffic["transfers"]) == (0, 2)
    ones = {str(dtype): 1.0 if dtype.is_floating_point else 1 for dtype in dtypes}
    rest = {"a": 6.0, "b": 6.0, "acc": 0.5, "half": 1.5, "list": 1.5, "x": 3.0, "y": 4.0, "xy": 5.0}
    expected = {**ones, "large": 2**60 + 1, **rest}
    assert repr(sorted(run.callback_metrics.items())) == repr(sorted(expected.items()))


def test_a_snapshot_is_the_value_at_the_call_without_its_graph():
    value, values, weights = on_device(1.0).requires_grad_() * 1, on_device([1.0]), torch.ones(1)
    with steptally.Run() as run:
        run.log("value", value)
        run.log_samples("values", values, weights=weights)
        assert sum(type(o) is DeviceTensor and o.grad_fn is not None for o in gc.get_objects()) == 1
        value += 1
        values += 1
        weights -= 1
    assert run.callback_metrics == {"value": 1.0, "values": 1.0}


def test_commits_wait_with_their_values_until_the_exchange(tmp_path):
    with steptally.Run(tmp_path, sync_every=4) as run:
        run.log("step", 10)
        run.log("x", on_device(1.0))
        run.commit()
        assert run.step == 11
        time.sleep(0.01)
        after_first = time.time()
        run.log("x", 2.0)
        run.commit()
        run.log("x", on_device(3.0))
        run.commit(20)
        assert (run.step, run.callback_metrics, waits()) == (21, {}, 0)
        run.log("x", on_device(4.0))
        run.commit()
        assert (run.step, run.callback_metrics, waits()) == (22, {"x": 4.0}, 1)
    series = steptally.read(tmp_path)["x"]
    assert list(zip(series.steps, series.values)) == [(10, 1.0), (11, 2.0), (20, 3.0), (21, 4.0)]
    assert series.wall_times[0] < after_first <= series.wall_times[1]


small = st.integers(0, 5)
calls = st.lists(
    st.tuples(st.sampled_from(["mean", "last", "sum"]), small, small, st.integers(0, 3))
    | st.tuples(st.sampled_from(["commit", "end_epoch", "step"]), st.none() | small)
    | st.just(("commit", None))
    | st.just(("flush",)),
    max_size=25,
)


@pytest.mark.filterwarnings("ignore:a commit took the run back")
@settings(max_examples=150)
@given(calls, st.sampled_from([1, 2, 3, None]))
def test_values_on_a_device_give_the_rows_that_they_give_on_the_host(calls, sync_every):
    def play(place):
        sink, seen = Recorder(), []
        with steptally.Run(sinks=[sink], sync_every=sync_every) as run:
            for name, *arguments in calls:
                if len(arguments) == 3:
                    value, weight, where = arguments
                    value = place(value) if where & 1 else value
                    weight = place(weight) if where & 2 else weight
                    run.log(name, value, weight=weight, reduce=name, on_epoch=True)
                elif name == "step":
                    run.log("step", place(7), weight=arguments[0] or 0)
                else:
                    getattr(run, name)(*arguments)
                seen.append((run.step, run.epoch, dict(run.callback_metrics)))
        return sink.rows, seen

    assert play(on_device) == play(int)


def test_a_step_on_a_device_is_read_at_the_call():
    with steptally.Run() as run:
        with pytest.raises(ValueError, match="whole"):
            run.log("step", on_device(0.5))
        run.log("step", on_device(7))
        run.commit()
        assert run.step == 8
        run.commit(on_device(3.0))
        assert (run.step, traffic["reads"]) == (4, 3)


@pytest.mark.parametrize("bad", [-1.0, math.nan, math.inf])
def test_a_bad_weight_on_a_device_leaves_its_value_out_with_a_warning(bad):
    with steptally.Run() as run:
        for _ in range(2):
            run.log("x", 100.0, weight=on_device(bad))
        run.log("x", 1.0)
        run.log_samples("y", [100.0, 2.0], weights=on_device([bad, 1.0]))
        run.log_samples("z", [100.0], weight=on_device(bad))
        with pytest.warns(steptally.Warning, match="left out: its weight") as caught:
            run.commit()
    assert [str(warning.message).split("'")[1] for warning in caught] == ["x", "y", "z"]
    assert run.callback_metrics == {"x": 1.0, "y": 2.0}


def test_what_can_be_refused_without_waiting_is_refused_at_the_call():
    with steptally.Run() as run:
        run.log("x", on_device(1.0))
        for call in [
            lambda: run.log("y", on_device([1.0, 2.0])),
            lambda: run.log("y", on_device(1j)),
            lambda: run.log("y", on_device(1.0), weight=-1),
            lambda: run.log_samples("y", on_device([1.0]), weights=[-1]),
            lambda: run.log_samples("y", on_device([1.0]), ids=on_device([1.0])),
            lambda: run.log_samples("y", on_device([1.0]), ids=on_device([1, 2])),
        ]:
            with pytest.raises((TypeError, ValueError), match='"y"'):
                call()
        run.log("y", 2, reduce="sum")
        assert waits() == 0
    assert run.callback_metrics == {"x": 1.0, "y": 2}


def test_snapshots_never_hold_more_than_their_bound():
    million = on_device(torch.ones(1 << 20, dtype=torch.float64))  # No digest has their squares.
    with steptally.Run(sync_every=None) as run:
        for count in range(1, 21):
            run.log_samples("x", million, reduce=("total", "std"))
            run.commit()
            assert traffic["transfers"] == count // 8  # 64 MiB at a time.
        assert run.callback_metrics == {}
    assert run.callback_metrics == {"x/total": 20 << 20, "x/std": 0.0}


def test_a_device_that_fails_costs_only_its_values(monkeypatch):
    def fail(*_, **__):
        raise failure

    with steptally.Run() as run:
        run.log_dict({"device": on_device(1.0), "host": 2.0})
        monkeypatch.setattr(DeviceTensor, "to", fail)
        failure = KeyboardInterrupt()
        with pytest.raises(KeyboardInterrupt):
            run.commit()
        assert run.step == 0
        failure = RuntimeError("device lost")
        with pytest.warns(steptally.Warning, match="left out: RuntimeError: device lost"):
            run.commit()
    assert run.callback_metrics == {"host": 2.0}


def test_a_saved_state_and_a_failed_run_include_what_was_on_the_device():
    with pytest.raises(ZeroDivisionError), steptally.Run() as run:
        run.log("x", on_device(1.0), on_step=False, on_epoch=True)
        state = run.state_dict()
        run.log("x", on_device(3.0), on_step=False, on_epoch=True)
        raise ZeroDivisionError
    with steptally.Run() as resumed:
        resumed.load_state_dict(state)
    assert (run.callback_metrics, resumed.callback_metrics) == ({"x": 2.0}, {"x": 1.0})


def test_ranks_stay_in_step_when_only_one_holds_commits_back():
    def train(rank):
        sink = Recorder()
        with steptally.Run(sinks=[sink], sync_every=2) as run:
            for step in range(5):
                run.log("x", on_device(step + 1.0) if rank else float(step))
                run.commit()
        with (
            pytest.raises(ZeroDivisionError),
            pytest.warns(steptally.Warning, match="without waiting for 1 value"),
            steptally.Run() as run,
        ):
            run.log("x", on_device(1.0))
            raise ZeroDivisionError
        return sink.series("x"), waits()

    assert run_on_ranks(2, train) == [([(step, step + 0.5) for step in range(5)], 0), ([], 3)]


def test_jax_arrays_on_several_devices_are_taken():
    program = """
import jax, numpy as np, steptally
from jax.sharding import Mesh, NamedSharding, PartitionSpec
mesh = Mesh(np.array(jax.devices()), ("data",))
assert mesh.size == 2
sharded = jax.device_put(np.array([1.0, 4.0]), NamedSharding(mesh, PartitionSpec("data")))
with steptally.Run() as run:
    run.log("sum", sharded.sum())
    run.log_dict({"min": sharded.min(), "max": sharded.max()})
    run.log_samples("mean", sharded)
assert run.callback_metrics == {"sum": 5.0, "min": 1.0, "max": 4.0, "mean": 2.5}
"""
    two_devices = "--xla_force_host_platform_device_count=2"
    environment = {**os.environ, "XLA_FLAGS": two_devices, "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
