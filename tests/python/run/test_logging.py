"""Run's logging methods, options, views and derived series, on one rank."""

import collections
import inspect
import math
import statistics
import subprocess
import sys
import time
import types

import numpy as np
import pytest
import torch

import steptally
from support.recorder import Recorder


@pytest.fixture
def run():
    with steptally.Run() as run:
        yield run


@pytest.mark.parametrize(
    ("reduce", "expected"),
    [("mean", 4.0), ("sum", 12), ("min", 1), ("max", 7), ("last", 4), ("total", 12)],
)
def test_each_reducer_has_its_name(run, reduce, expected):
    for value in (1, 7, 4):
        run.log("x", value, reduce="".join(reduce))  # A string that is not interned.
    run.commit()
    assert repr(run.callback_metrics) == repr({"x": expected})


def test_a_tuple_of_reducers_gives_a_series_each(run):
    values = [1e9 + 0.1, 1e9 + 0.2, 1e9 + 0.6]
    run.log_samples("x", values, reduce=("mean", "std", "max"))
    run.log("one", 2, reduce=("sum",))
    run.commit()
    assert run.logged_metrics == {
        "x/mean": statistics.mean(values),
        "x/std": pytest.approx(statistics.pstdev(values), rel=3e-16),
        "x/max": values[2],
        "one/sum": 2,
    }


def test_a_rate_is_the_sum_over_the_seconds_of_the_window(run):
    earliest = time.time()
    run.commit()
    run.log("tokens", 1000, reduce="rate")
    time.sleep(0.05)
    run.commit()
    assert 1000 / (time.time() - earliest) <= run.callback_metrics["tokens"] <= 1000 / 0.049


def test_the_views_hold_what_their_options_say(run):
    run.log("both", 1.0, on_epoch=True, prog_bar=True)
    run.log("quiet", 2.0, logger=False)
    assert run.callback_metrics == {}
    run.commit()
    run.log("both", 3.0, on_epoch=True, prog_bar=True)
    run.end_epoch()
    pair = {"both_step": 3.0, "both_epoch": 2.0}
    assert run.callback_metrics == {**pair, "both": 2.0, "quiet": 2.0}
    assert run.logged_metrics == run.progress_bar_metrics == pair
    assert type(run.callback_metrics) is dict
    assert (run.step, run.epoch) == (2, 1)


def test_a_view_that_is_kept_stays_up_to_date(run):
    kept = run.logged_metrics
    for value in (1.0, 2.0):
        run.log("x", value)
        run.commit()
        assert kept == {"x": value}


def test_enable_graph_keeps_a_copy_of_the_latest_tensor_from_the_call_on(run):
    leaf = torch.tensor(2.0, dtype=torch.float16, requires_grad=True)
    loss = leaf * 3
    with torch.no_grad():
        run.log("loss", loss, enable_graph=True, on_epoch=True)
    kept = run.callback_metrics["loss"]
    loss += 1
    run.end_epoch()
    assert run.callback_metrics["loss"] is kept
    assert (kept.item(), kept.dtype) == (6.0, torch.float16)
    assert torch.autograd.grad(kept, leaf)[0].item() == 3.0
    assert run.logged_metrics == {"loss_step": 6.0, "loss_epoch": 6.0}
    run.log("loss", 1.0, enable_graph=True, on_epoch=True)
    run.commit()
    assert run.callback_metrics["loss"] == 1.0


def test_log_dict_flattens_any_mappings(run):
    per_class = collections.OrderedDict({0: 0.5, np.int64(1): 0.25})
    run.log_dict({"a": 1, "val": types.MappingProxyType({"acc": per_class, "none": {}})})
    run.log_dict({f"m{i}": i for i in range(100)}, reduce="sum", logger=False)
    run.commit()
    assert run.logged_metrics == {"a": 1.0, "val/acc/0": 0.5, "val/acc/1": 0.25}
    assert [run.callback_metrics[f"m{i}"] for i in range(100)] == list(range(100))


def containing_itself():
    mapping = {}
    mapping["again"] = mapping
    return mapping


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ({"nested": {"text": "a"}}, "nested/text"),
        ({"maximum": 1.0}, "maximum"),
        ({"step": 3.5}, "step"),
        ({"epoch": math.nan}, "epoch"),
        ({"wall_time": math.inf}, "wall_time"),
        ({"": 1.0}, "empty"),
        ({7: 1.0}, "7"),
        ({"loop": containing_itself()}, "loop/again.*contains itself"),
    ],
)
def test_log_dict_logs_all_or_nothing(run, bad, named):
    run.log("old", 1.0)
    run.log("maximum", 5, reduce="max")
    with pytest.raises((TypeError, ValueError), match=named):
        run.log_dict({"old": 100.0, "new": 100.0, **bad})
    run.log("new", 2, reduce="sum")
    run.commit()
    assert (run.callback_metrics, run.step) == ({"old": 1.0, "maximum": 5, "new": 2}, 1)


@pytest.mark.parametrize(
    ("options", "error", "reason"),
    [
        ({"step": 3}, TypeError, r"run\.commit\(step\)"),
        ({"global_step": 3}, TypeError, r"run\.commit\(step\)"),
        ({"batch_size": 4}, TypeError, "weight="),
        ({"reduce_fx": "max"}, TypeError, "reduce="),
        ({"rank_zero_only": True}, TypeError, "sync_dist=False"),
        ({"ids": [1]}, TypeError, "log_samples"),
        ({"wieght": 1}, TypeError, "unexpected keyword argument 'wieght'"),
        ({"value": 1}, TypeError, "twice"),
        ({"reduce": "avg"}, ValueError, "reduce must be \"mean\".*not 'avg'"),
        ({"reduce": max}, TypeError, "reduce must be"),
        ({"reduce": ()}, ValueError, "empty"),
        ({"reduce": ("max", "max")}, ValueError, "twice"),
        ({"reduce": "total", "across": "sum"}, ValueError, "across"),
        ({"across": "last"}, ValueError, "across must be"),
        ({"nonfinite": "drop"}, ValueError, "nonfinite must be"),
        ({"on_epoch": "no"}, TypeError, "on_epoch must be True or False"),
        ({"on_step": False}, ValueError, "on_epoch"),
        ({"weight": -1}, ValueError, "negative"),
        ({"weight": math.inf}, ValueError, "finite"),
        ({"weight": math.nan}, ValueError, "finite"),
    ],
)
def test_a_refused_option_names_the_metric_and_what_to_write(run, options, error, reason):
    with pytest.raises(error, match=f'"x".*{reason}'):
        run.log("x", 1.0, **options)
    run.log(name="x", value=2, reduce="max", prog_bar=np.True_)
    run.commit()
    assert run.progress_bar_metrics == {"x": 2}


@pytest.mark.parametrize(
    ("arguments", "error", "reason"),
    [
        (({"x": 1.0},), TypeError, "log_dict"),
        (({"x": 1.0}, 3), TypeError, "log_dict"),
        (("x", 1.0, 3), TypeError, r"run\.commit\(step\)"),
        (("x",), TypeError, "'value'"),
        ((3, 1.0), TypeError, "must be a str"),
        (("a\0b", 1.0), ValueError, r"a\\x00b.*NUL"),
        (("a\ud800", 1.0), ValueError, "surrogate"),
        (("x" * 5000, 1.0), ValueError, "4096"),
    ],
)
def test_a_call_of_the_wrong_shape_says_what_to_write(run, arguments, error, reason):
    with pytest.raises(error, match=reason):
        run.log(*arguments)


@pytest.mark.parametrize(
    "other",
    [
        {"reduce": "sum"},
        {"reduce": ("mean",)},
        {"across": "max"},
        {"on_epoch": True},
        {"sync_dist": False},
        {"logger": False},
        {"prog_bar": True},
        {"nonfinite": "skip"},
        {"enable_graph": True},
    ],
)
def test_a_name_keeps_its_options(run, other):
    run.log("x", 1.0)
    with pytest.raises(ValueError, match=f'"x".*{next(iter(other))}'):
        run.log("x", 100.0, **other)
    run.log(np.str_("x"), 3.0, weight=1, reduce="mean", across=None, **{"on_" + "step": 1})
    run.commit()
    assert run.callback_metrics == {"x": 2.0}


@pytest.mark.parametrize("step", [3.5, math.nan, 2**63, torch.tensor(0.5)])
def test_a_step_must_be_whole(run, step):
    for call in (run.commit, run.end_epoch, run.rewind, lambda step: run.log("step", step)):
        with pytest.raises(ValueError, match=r"step.*whole number"):
            call(step=step)
    assert (run.step, run.epoch) == (0, 0)


def test_a_nonfinite_value_raises_after_its_row_and_the_run_goes_on(run):
    run.log("x", math.inf, nonfinite="raise")
    with pytest.warns(steptally.Warning), pytest.raises(steptally.NonFiniteError, match='"x"'):
        run.commit()
    assert run.callback_metrics == {"x": math.inf}
    run.log("x", 1.0, nonfinite="raise")
    run.commit()
    assert (run.callback_metrics, run.step) == ({"x": 1.0}, 2)


def test_a_derived_series_reaches_the_views_and_the_sinks():
    sink = Recorder()
    with steptally.Run(sinks=[sink]) as run:
        run.derive("ppl", math.exp, "loss")
        run.derive("ratio", lambda a, b: torch.tensor(a // b), "a", "b")
        run.log("loss", 1.0, on_epoch=True)
        run.log_dict({"a": 7, "b": 2}, reduce="sum")
        run.commit()
        run.log("loss", 3.0, on_epoch=True)
        run.end_epoch()
    assert sink.series("ppl_step") == [(0, math.exp(1)), (1, math.exp(3))]
    assert sink.series("ppl_epoch") == [(1, math.exp(2))]
    assert repr(run.callback_metrics["ratio"]) == "3"


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda run, x: 1 / 0, "ZeroDivisionError"),
        (lambda run, x: "text", "its result.*str"),
        (lambda run, x: run.log("y", x), "inside a derive function"),
        (lambda run, x: run.commit(), "inside another call"),
    ],
)
def test_a_derive_function_that_fails_gives_nan_and_one_warning(run, function, reason):
    run.derive("bad", lambda x: function(run, x), "x")
    run.log("x", 1.0)
    with pytest.warns(steptally.Warning, match=f"bad.*{reason}"):
        run.commit()
    run.log("x", 2.0)
    run.commit()
    assert math.isnan(run.callback_metrics["bad"])
    assert run.callback_metrics["x"] == 2.0


@pytest.mark.filterwarnings("ignore::steptally.Warning")
def test_ctrl_c_in_a_derive_function_is_raised_after_the_row(run):
    def interrupted(x):
        raise KeyboardInterrupt

    run.derive("y", interrupted, "x")
    run.log("x", 1.0)
    with pytest.raises(KeyboardInterrupt):
        run.commit()
    assert (run.callback_metrics["x"], run.step) == (1.0, 1)


def test_derive_refuses_what_cannot_work(run):
    run.log("x", 1.0)
    run.derive("a", abs, "b")
    for arguments in [("y", abs), ("y", "x", "x"), ("y", abs, 3)]:
        with pytest.raises(TypeError, match="'y'"):
            run.derive(*arguments)
    for name, source in [("x", "z"), ("b", "a")]:
        with pytest.raises(ValueError, match=f'"{name}"'):
            run.derive(name, abs, source)
    with pytest.raises(ValueError, match='"a"'):
        run.log("a", 1.0)
    run.log("b", -2.0)
    run.commit()
    assert run.logged_metrics["a"] == 2.0


def test_shard_norms_give_the_mean_of_each_whole_norm(run):
    run._log_norms(("a", "b"), "all", torch.tensor([3.0, 12.0]), 0, 2.0)
    run._log_norms(("a",), "all", [4.0], 0, 2.0)
    run._log_norms(("a",), "all", [1.0], 1, 2.0)
    with pytest.raises(ValueError, match='"all"'):
        run._log_norms(None, "all", [1.0], 1, 1.0)
    run.commit()
    assert run.callback_metrics == {"a": 3.0, "b": 12.0, "all": 7.0}


def test_logging_keeps_no_reference_and_no_memory(run):
    name, value, array = "".join("name"), torch.tensor(1.0), np.ones(3, np.float16)

    def work():
        for _ in range(200):
            run.log(name, value, weight=value)
            run.log_dict({"nested": {name: value}})
            run.log_samples("samples", array, weights=[1, 2, 3], ids=np.arange(3, dtype=np.int32))
            run.commit()
            run.callback_metrics.copy()
            for bad in ({"fresh": 1, name: array}, {"fresh": 1, "samples": 1, "step": 0.5}):
                try:  # noqa: SIM105
                    run.log_dict(bad)
                except ValueError:
                    pass
        return [sys.getrefcount(held) for held in (name, value, array)], sys.getallocatedblocks()

    counts, blocks = work()
    later_counts, later_blocks = work()
    assert later_counts == counts
    assert later_blocks - blocks < 100


def test_the_signatures_can_be_inspected():
    assert inspect.signature(steptally.Run).parameters["timeout"].default == 1800.0
    for name, method in inspect.getmembers(steptally.Run, inspect.ismethoddescriptor):
        if not name.startswith("__"):
            assert "self" in inspect.signature(method).parameters


def test_importing_and_logging_import_no_framework():
    program = (
        "import sys, steptally\n"
        "ours = {m for m in sys.modules if 'steptally.' in m}\n"
        "assert ours == {'steptally._core', 'steptally._current'}, ours\n"
        "from fractions import Fraction\n"
        "with steptally.Run(config={'a': [1]}) as run:\n"
        "    run.log('a', Fraction(1, 2)); run.log_samples('a', range(2))\n"
        "assert run.callback_metrics == {'a': 0.5}\n"
        "assert not {'numpy', 'torch', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("sources", "reason"),
    [
        (["los"], 'no row had a series "los"'),
        (["loss", "length"], 'no row had a series "length"'),
        (["loss", "val"], "no row had all of its sources"),
    ],
)
def test_close_tells_of_a_series_that_was_never_derived(sources, reason):
    run = steptally.Run()
    run.derive("wanted", max, *sources)
    run.derive("fine", abs, "length/max")
    run.log("loss", 1.0)
    run.log("length", 2, reduce=("mean", "max"))
    run.log("val", 3.0, on_step=False, on_epoch=True)
    with pytest.warns(steptally.Warning) as told:
        run.close()
    (warning,) = told
    assert str(warning.message).startswith(f'"wanted" was never derived: {reason}')


def test_a_run_without_rows_says_nothing_of_its_derived_series(recwarn):
    with steptally.Run() as run:
        run.derive("ppl", math.exp, "loss")
    assert not recwarn


def test_swapped_arguments_are_blamed_on_the_name():
    with steptally.Run() as run, pytest.raises(TypeError, match=r"name must be a str, not 0\.3"):
        run.log(0.3, "loss")


def test_a_changed_prog_bar_names_the_one_that_holds():
    with steptally.Run() as run:
        run.log("loss", 1.0)
        with pytest.raises(ValueError, match="prog_bar=True: it was logged with prog_bar=False"):
            run.log("loss", 1.0, prog_bar=True)


@pytest.mark.parametrize(("name", "advice"), [("step", r"commit\(step\)"), ("epoch", "end_epoch")])
def test_assigning_a_counter_says_how_to_move_it(name, advice):
    with steptally.Run() as run, pytest.raises(AttributeError, match=advice):
        setattr(run, name, 5)
