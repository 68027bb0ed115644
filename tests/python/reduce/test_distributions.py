"""Quantiles and histograms, beside sorting, fractions and numpy."""

import math
import random
import sys

import numpy as np
import pytest

import steptally
from support.distributions import assert_is_histogram_of, quantiles, without_times
from support.thread_ranks import run_on_threads

NAMES = ("p0", "p0.01", "p25", "p33.333333333333336", "p50", "p99", "p99.9", "p100")
ALL = (*NAMES, "histogram")
NO_QUANTILES = "p|pN|p101|p100.1|p-1|p1e1|p.5|p5.|P5|p5,p6|p5 |p5\0|p\u0665|p4294967346"
ignore_nonfinite = pytest.mark.filterwarnings("ignore:.* was (NaN|infinite):steptally.Warning")


def bit_patterns(draw, count, dtype):
    values = np.frombuffer(draw.bytes(count * np.dtype(dtype).itemsize), dtype)
    return np.where(np.isfinite(values), values, 0)


def mixed(draw, count):
    return [int(x) if i % 2 else x for i, x in enumerate((draw.normal(size=count) * 999).tolist())]


def with_infinities(draw, count):
    return np.where(draw.random(count) < 0.01, [math.inf], draw.normal(size=count)) * draw.choice(
        [-1, 1], count
    )


DATA = {
    "normal": lambda draw, count: draw.normal(size=count).astype(np.float32),
    "latencies": lambda draw, count: draw.lognormal(-3, 2, count),
    "half zeros": lambda draw, count: draw.normal(size=count).clip(0).astype(np.float32),
    "narrow": lambda draw, count: 1000 + draw.random(count) / 2,
    "constant": lambda draw, count: np.full(count, -0.1),
    "ties": lambda draw, count: draw.integers(-1023, 1024, count).astype(np.float32),
    # By way of float32, these would become ties.
    "beside ties": lambda draw, count: (
        draw.integers(-511, 512, count) + draw.choice([-1, 1], count) * 2.0**-40
    ),
    "any float32": lambda draw, count: bit_patterns(draw, count, np.float32),
    "any float64": lambda draw, count: bit_patterns(draw, count, np.float64),
    "subnormal float32": lambda draw, count: (draw.normal(size=count) * 1e-41).astype(np.float32),
    "subnormal float64": lambda draw, count: draw.integers(-99_999, 99_999, count) * 5e-324,
    "largest": lambda draw, count: sys.float_info.max * draw.choice([-1, 0.999, 1], count),
    "flags": lambda draw, count: draw.random(count) < 0.3,
    "lengths": lambda draw, count: draw.integers(1, 5000, count, np.int32),
    "any int64": lambda draw, count: draw.integers(-(2**63), 2**63, count),
    "ends of int64": lambda draw, count: draw.choice([-(2**63), 2**63 - 1], count),
    "mixed": mixed,
    "infinities": with_infinities,
}


def as_list(values):
    return [x + 0 for x in (values if isinstance(values, list) else values.tolist())]


def shown(metrics, name, names=NAMES):
    return {each: repr(metrics[f"{name}/{each}"]) for each in names}


def expected(values, names=NAMES):
    return {name: repr(value) for name, value in quantiles(names, values).items()}


@ignore_nonfinite
@pytest.mark.parametrize("count", [1, 2, 1000, 4096, 4097, 12_000])
def test_any_split_over_calls_and_ranks_gives_what_sorting_and_numpy_give(count, tmp_path):
    data = {name: make(np.random.default_rng(count), count) for name, make in DATA.items()}

    def job(rank, world_size):
        with steptally.Run(tmp_path / str(world_size)) as run:
            for name, values in data.items():
                cuts = sorted(random.Random(name).choices(range(count + 1), k=world_size - 1))
                own = values[slice(*[0, *cuts, count][rank : rank + 2])]
                own = own[::-1] if world_size == 2 else own
                singles = len(own) // 2 if world_size == 3 else 0
                for value in own[:singles]:
                    run.log(name, value, reduce=ALL)
                run.log_samples(name, own[singles:], reduce=ALL[::-1])
        return {name: shown(run.logged_metrics, name) for name in data}

    wanted = {name: expected(as_list(values)) for name, values in data.items()}
    for world_size in (1, 2, 3):
        assert run_on_threads(world_size, job, world_size) == [wanted] * world_size
    first, *others = (steptally.read(tmp_path / str(size)).histograms for size in (1, 2, 3))
    for name, values in data.items():
        histograms = without_times(first[f"{name}/histogram"])
        assert [without_times(each[f"{name}/histogram"]) for each in others] == [histograms] * 2
        assert_is_histogram_of(*histograms, as_list(values))


def test_the_rank_comes_from_the_decimal_as_it_was_written():
    names = ["p99.9", "p7", "p05", "p50.0", "p50", "p1.1", "p0.1" + "0" * 27 + "1", "p100.00"]
    with steptally.Run() as run:
        run.log_samples("x", range(1000, 0, -1), reduce=names)
        run.log_samples("alone", range(1, 101), reduce="p7")  # In doubles, 0.07 * 100 is over 7.
    ranks = [999, 70, 50, 500, 500, 11, 2, 1000]
    assert run.logged_metrics == {"alone": 7, **{f"x/{n}": r for n, r in zip(names, ranks)}}


def test_an_int64_is_rounded_in_one_step():
    above_tie = 2**62 + 2**54 + 1  # As a double it would be a tie, and go down.
    with steptally.Run() as run:
        run.log_samples("x", [0, 2**63 - 1] + [above_tie] * 5000, reduce="p50")
    assert run.logged_metrics == {"x": 2**62 + 2**55}


@ignore_nonfinite
def test_a_long_vector_stays_exact_if_few_of_its_samples_count():
    few = np.random.default_rng(0).normal(size=4096).tolist()
    with steptally.Run() as run:
        run.log_samples("skipped", [*few, math.nan], reduce=NAMES, nonfinite="skip")
        run.log_samples("masked", [*few, 1.0], reduce=NAMES, weights=[1] * 4096 + [0])
    assert shown(run.logged_metrics, "skipped") == expected(few)
    assert shown(run.logged_metrics, "masked") == expected(few)


def test_buckets_are_fine_and_equally_wide_and_a_gap_is_one(tmp_path):
    with steptally.Run(tmp_path) as run:
        run.log_samples("few", np.linspace(1000, 1000.5, 1000), reduce="histogram")
        run.log_samples("many", np.linspace(-3, 3, 100_000), reduce="histogram")
        run.log_samples("gap", [0, 1, 1, 100], reduce="histogram")
    assert run.logged_metrics == {}
    found = {name: each for name, [each] in steptally.read(tmp_path).histograms.items()}
    assert list(found["few"]["edges"]) == [1000 + i / 128 for i in range(65)]
    assert list(found["many"]["edges"]) == pytest.approx(
        [i / 16 for i in range(-48, 49)] + [3], 0.004
    )
    assert list(found["gap"]["edges"]) == [0, 1, 2, 99, 100]
    assert list(found["gap"]["counts"]) == [1, 2, 0, 1]


@pytest.mark.parametrize("count", [10, 6000])
def test_values_that_are_not_finite(count, tmp_path):
    finite = np.random.default_rng(0).normal(size=count).tolist()
    values = [math.nan, *finite, math.inf, -math.inf]
    with pytest.warns(steptally.Warning, match="NaN"), steptally.Run(tmp_path) as run:
        run.log_samples("kept", values, reduce=ALL)
        run.log_samples("skipped", values, reduce=ALL, nonfinite="skip")
        run.log_samples("none", [math.nan] * count, reduce="histogram")
        run.log("raised", math.nan, reduce="p50", nonfinite="raise")
        with pytest.raises(steptally.NonFiniteError):
            run.commit()
    assert set(shown(run.logged_metrics, "kept").values()) == {"nan"}
    assert shown(run.logged_metrics, "skipped") == expected(finite)
    histograms = steptally.read(tmp_path).histograms
    assert_is_histogram_of(*histograms["kept/histogram"], values)
    assert_is_histogram_of(*histograms["skipped/histogram"], finite)
    assert_is_histogram_of(*histograms["none"], [math.nan] * count)


@pytest.mark.parametrize("count", [100, 9000])
def test_weights_ids_across_and_other_reducers_on_three_ranks(count, tmp_path):
    draw = np.random.default_rng(1)
    values, weights = draw.normal(size=count).astype(np.float32), draw.integers(0, 3, count)
    kept = values[weights > 0].tolist()
    beside = ("mean", "max", "last", "total", "rate", "std", *ALL)

    def job(rank):
        own, overlapping = slice(rank, None, 3), slice(rank * count // 4, None)
        with steptally.Run(tmp_path) as run:
            run.log_samples("weighted", values[own], weights=weights[own], reduce=ALL)
            run.log_samples("weighted", values, weight=0, reduce=ALL)
            ids = np.arange(count)[overlapping]
            run.log_samples("ids", values[overlapping], ids=ids, reduce=beside)
            run.log_samples("across", values[own], reduce=NAMES, across="max")
            run.log_samples("each", values[own], reduce=("p50", "p99"), across="each")
            run.log_samples("local", values[own], reduce=ALL, sync_dist=False)
            run.log_samples("hidden", values[own], reduce="histogram", logger=False)
        return run.logged_metrics

    by_rank = [quantiles(NAMES, values[rank::3].tolist()) for rank in range(3)]
    for rank, metrics in enumerate(run_on_threads(3, job)):
        assert shown(metrics, "weighted") == expected(kept)
        assert shown(metrics, "ids") == expected(values.tolist())
        assert (metrics["ids/total"], metrics["ids/max"]) == (math.fsum(values), values.max())
        for name in NAMES:
            assert metrics[f"across/{name}"] == max(own[name] for own in by_rank)
            assert metrics[f"local/{name}"] == by_rank[rank][name]
        assert [metrics[f"each/p99/rank{r}"] for r in range(3)] == [own["p99"] for own in by_rank]
    histograms = steptally.read(tmp_path).histograms
    wanted = {"weighted": kept, "ids": values.tolist(), "local": values[::3].tolist()}
    assert set(histograms) == {f"{name}/histogram" for name in wanted}
    for name, own in wanted.items():
        assert_is_histogram_of(*histograms[f"{name}/histogram"], own)


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 2), (2, 2)])
def test_an_epoch_goes_on_at_another_world_size_and_replayed_steps_show_once(
    before, after, tmp_path
):
    batches = np.random.default_rng(2).normal(size=(6, 1500))

    def train(run, steps, rank, world_size):
        for step in steps:
            run.log_samples("x", batches[step, rank::world_size], reduce=ALL, on_epoch=True)
            run.log_samples("few", batches[step, rank:9:world_size], reduce="p50", on_epoch=True)
            run.commit()

    def first(rank):
        with steptally.Run(tmp_path, sync_every=2) as run:
            train(run, range(3), rank, before)
            run.flush()
            state = run.state_dict()
            train(run, [0, 0], rank, before)
        return state

    def second(rank, state):
        with steptally.Run(tmp_path, sync_every=2) as run:
            run.load_state_dict(state)
            train(run, range(3, 6), rank, after)
            run.end_epoch()
        return run.logged_metrics

    [metrics, *_] = run_on_threads(after, second, run_on_threads(before, first)[0])
    whole = batches.ravel().tolist()
    assert {name: metrics[f"x/{name}_epoch"] for name in NAMES} == quantiles(NAMES, whole)
    assert metrics["few_epoch"] == np.quantile(batches[:, :9], 0.5, method="inverted_cdf")
    histograms = steptally.read(tmp_path).histograms
    assert_is_histogram_of(*histograms["x/histogram_epoch"], whole)
    assert [each["step"] for each in histograms["x/histogram_step"]] == list(range(6))
    for histogram, batch in zip(histograms["x/histogram_step"], batches):
        assert_is_histogram_of(histogram, batch.tolist())


def test_a_state_stops_growing():
    values, sizes = np.random.default_rng(3).uniform(1, 2, 100_000), []
    with steptally.Run() as run:
        for _ in range(30):
            run.log_samples("x", values, reduce=ALL, on_step=False, on_epoch=True)
            sizes.append(len(run.state_dict()["state"]))
    assert sizes[0] <= sizes[-1] < 1100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"reduce": name}, 'a quantile from "p0" to "p100"') for name in NO_QUANTILES.split("|")],
        ({"reduce": ("p50", "mean", "p50")}, "a quantile twice"),
        ({"reduce": "p0." + "1" * 30}, "over 32 characters"),
        ({"reduce": [f"p0.{n}" for n in range(129)]}, "over 128 quantiles"),
        ({"reduce": "histogram", "across": "max"}, "takes no across"),
    ],
)
def test_bad_options_are_refused_and_leave_no_trace(options, message):
    with steptally.Run() as run:
        with pytest.raises(ValueError, match=f'cannot log "x".*{message}'):
            run.log("x", 1, **options)
        run.log("x", 2, reduce=[f"p0.{n}" for n in range(128)])
    assert list(run.logged_metrics.values()) == [2] * 128


def test_a_name_keeps_its_quantiles_and_owns_their_series():
    with steptally.Run() as run:
        run.log("x", 1, reduce=("p99", "p50"))
        with pytest.raises(ValueError, match=r'reduce=\("p50", "p90"\).*reduce=\("p50", "p99"\)'):
            run.log("x", 1, reduce=("p50", "p90"))
        with pytest.raises(ValueError, match=r'"p7", .*\.\.\.\)'):
            run.log("x", 1, reduce=[f"p{n}" for n in range(101)])
        with pytest.raises(ValueError, match="already belongs"):
            run.log("x/p99", 1)
        with pytest.raises(ValueError, match="shorten it"):
            run.log("y" * 4096, 1, reduce=NAMES)

    def disagree(rank):
        run = steptally.Run()
        run.log("x", 1, reduce=f"p5{rank}")
        with pytest.raises(steptally.SyncError, match=r'"p50" on rank 0.*"p51" on rank 1'):
            run.commit()

    run_on_threads(2, disagree)
