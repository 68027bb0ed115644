"""Windows give the bits that fractions.Fraction gives, in any order and on any split."""

import decimal
import itertools
import math
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from support.windows import DTYPES, Windows

ALL = ("mean", "sum", "min", "max", "last", "std")
LARGEST = sys.float_info.max
TINIEST = 5e-324
MERGED, STEP, TOTAL = 13, 14, 15


@pytest.fixture(scope="module")
def windows():
    driver = Windows()
    yield driver
    driver.close()


def nearest(exact):
    try:
        return float(exact) + 0.0
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def expected(samples, reducer):
    """The result for (value, weight) pairs, oldest first; for std, the exact variance."""
    values = [value for value, _ in samples]
    if reducer == "last":
        return values[-1] + 0
    nonfinite = [value for value in values if not math.isfinite(value)]
    all_ints = all(isinstance(value, int) for value in values)
    if any(map(math.isnan, nonfinite)) or (nonfinite and reducer == "std"):
        return math.nan
    if reducer in ("min", "max"):
        extreme = min(values) if reducer == "min" else max(values)
        return extreme if all_ints else nearest(extreme)
    if nonfinite:
        return sum(nonfinite)
    if reducer == "sum":
        total = sum(map(Fraction, values))
        return int(total) if all_ints and -(2**63) <= total < 2**63 else nearest(total)
    exact = [(Fraction(value), Fraction(weight)) for value, weight in samples]
    weights = sum(weight for _, weight in exact)
    mean = sum(weight * value for value, weight in exact) / weights
    if reducer == "mean":
        return nearest(mean)
    return sum(weight * (value - mean) ** 2 for value, weight in exact) / weights


def assert_is_root(actual, square):
    margin = Fraction(math.ulp(actual)) * Fraction(51, 100)
    assert max(Fraction(actual) - margin, 0) ** 2 <= square <= (Fraction(actual) + margin) ** 2
    assert square or repr(actual) == "0.0"


def check(windows, window, samples, reducers):
    for reducer in reducers:
        actual = windows.result(window, reducer)
        wanted = expected(samples, reducer) if samples else None
        if isinstance(wanted, Fraction):
            assert_is_root(actual, wanted)
        else:
            assert repr(actual) == repr(wanted), reducer


ints = st.one_of(st.integers(-9, 9), st.integers(-(2**63), 2**63 - 1))
edges = [LARGEST, TINIEST, 2.0**-1022, 2.0**970, 2.0**53, 1.0, 2.0**-53, 2.0**-54, 0.0, 2**53 + 1]
finite = st.one_of(
    ints,
    st.floats(allow_nan=False, allow_infinity=False),
    st.floats(-4, 4, width=32),
    st.builds(math.ldexp, st.integers(-(2**53) + 1, 2**53 - 1), st.integers(-1074, 971)),
    st.sampled_from([*edges, *(-edge for edge in edges), -(2**63), 2**63 - 1]),
)
anything = st.one_of(finite, st.sampled_from([math.nan, -math.nan, math.inf, -math.inf]))
weights = st.one_of(
    st.just(1),
    st.integers(1, 64),
    st.integers(1, 2**63 - 1),
    st.floats(TINIEST, LARGEST),
    st.sampled_from([TINIEST, LARGEST, 0.5, 0.1]),
)
reducer_sets = st.one_of(
    st.sampled_from([[name] for name in ALL]),
    st.lists(st.sampled_from(ALL), min_size=1, unique=True),
)


def on_ranks(values, weights=weights):
    return st.lists(st.lists(st.tuples(values, weights), max_size=6), min_size=1, max_size=4)


def unweighted(*ranks):
    return [[(value, 1) for value in rank] for rank in ranks]


@settings(max_examples=600)
@given(st.one_of(on_ranks(finite), on_ranks(ints), on_ranks(anything)), reducer_sets)
@example(unweighted([LARGEST, LARGEST], [-LARGEST, TINIEST], [-LARGEST]), ALL)
@example(unweighted([LARGEST], [2.0**970]), ALL)
@example(unweighted([LARGEST], [2.0**970, -TINIEST]), ALL)
@example(unweighted([TINIEST], [0.0]), ALL)
@example(unweighted([-TINIEST], [0.0]), ALL)
@example(unweighted([3 * TINIEST], [0.0]), ALL)
@example(unweighted([1.0, 2.0**-53]), ALL)
@example(unweighted([1.0, 2.0**-53], [TINIEST]), ALL)
@example(unweighted([2**53 + 1], [2**53 + 1, 2**53 + 1]), ALL)
@example(unweighted([2**63 - 1, 1]), ALL)
@example(unweighted([2**63 - 1, 1], [-1]), ALL)
@example(unweighted([-(2**63) + 1, -1]), ALL)
@example(unweighted([2**53 + 1], [2.0**53]), ALL)
@example(unweighted([1e9 + 0.1], [1e9 + 0.2]), ALL)
@example(unweighted([-0.0, -0.0]), ALL)
@example([[(0.1, 3), (0.1, 0.7)], [(0.1, 1879)]], ALL)
@example([[(LARGEST, LARGEST), (-LARGEST, LARGEST)], [(TINIEST, TINIEST)]], ALL)
def test_any_values_on_any_ranks_give_the_exact_result(windows, ranks, reducers):
    windows.start(*reducers)
    for rank, samples in enumerate(ranks):
        for value, weight in samples:
            windows.add(rank, value, weight)
        check(windows, rank, samples, reducers)
        windows.merge(MERGED, rank)
    check(windows, MERGED, list(itertools.chain(*reversed(ranks))), reducers)


@settings(max_examples=200)
@given(st.lists(st.tuples(finite, weights), min_size=1, max_size=10), st.randoms())
def test_std_has_the_same_bits_in_any_order_and_split(windows, samples, random):
    windows.start("std")
    for value, weight in samples:
        windows.add(STEP, value, weight)
    for value, weight in random.sample(samples, len(samples)):
        windows.add(random.randrange(3), value, weight)
    windows.append(0, 1)
    windows.merge(0, 2)
    assert windows.result(0, "std") == windows.result(STEP, "std")


@pytest.mark.parametrize("low", [0.1, 1.0, 1 + 2**-52, -0.3, 1e300, 3 * TINIEST])
def test_a_mean_at_or_beside_a_tie_rounds_the_right_way(windows, low):
    ends = [low, math.nextafter(low, math.inf)]
    for weight, nudged in itertools.product([1, 0.1, 2**63 - 1], [[], ends[:1], ends[1:], ends]):
        samples = [(end, weight) for end in ends] + [(end, TINIEST) for end in nudged]
        windows.start("mean")
        for sample in samples:
            windows.add(0, *sample)
        check(windows, 0, samples, ["mean"])


ids = st.one_of(st.none(), st.integers(0, 5), st.sampled_from([-(2**63), 2**63 - 1]))
steps = st.lists(st.lists(st.tuples(ids, finite, weights), max_size=4), max_size=3)


def first_copies(logged, seen):
    kept = []
    for sample_id, value, weight in logged:
        if sample_id is None or sample_id not in seen:
            kept.append((value, weight))
            seen.add(sample_id)
    return kept


@settings(max_examples=300)
@given(st.lists(steps, min_size=1, max_size=3))
def test_an_id_counts_once_over_steps_and_ranks_and_totals_add_up(windows, ranks):
    windows.start(*ALL)
    windows.start_total(TOTAL)
    seen, epoch, total = set(), [], []
    for rank, its_steps in enumerate(ranks):
        for logged in its_steps:
            for sample_id, value, weight in logged:
                if sample_id is None:
                    windows.add(STEP, value, weight)
                else:
                    windows.add_samples(STEP, np.array([value]), weight=weight, ids=[sample_id])
            check(windows, STEP, first_copies(logged, set()), ["last"])
            total += first_copies(logged, set())
            windows.accumulate(TOTAL, STEP)
            windows.append(rank, STEP)
            windows.clear(STEP)
        windows.merge(MERGED, rank)
        epoch = first_copies(itertools.chain(*its_steps), seen) + epoch
    check(windows, MERGED, epoch, ALL)
    check(windows, TOTAL, total, ["sum"])


def random_array(random, dtype, count):
    """Numbers of like or very different sizes, at times with zeros and one odd element."""
    if dtype == "bool":
        return random.random(count) < random.choice([0, 0.5, 1])
    if dtype.startswith("int"):
        info = np.iinfo(dtype)
        numbers = random.integers(info.min, info.max, count, dtype, endpoint=True)
        return numbers >> int(random.choice([0, 11, 12, info.bits - 8]))
    info = np.finfo(dtype)
    spread = random.choice([1, 10, 28, 52, 100, 300, 700])
    centre = random.choice([0, 0, 0, info.minexp + 64, info.maxexp - 64])
    exponents = np.minimum(centre - random.integers(0, spread, count), info.maxexp - 1)
    digits = random.choice([1, 8, 24, 27, 53])
    mantissas = random.choice(
        [random.integers(-(2**digits), 2**digits, count), [2**digits - 1] * count]
    )
    numbers = np.ldexp(mantissas / 2.0**digits, exponents).astype(dtype)
    numbers[random.random(count) < random.choice([0, 0.3])] = 0
    if random.random() < 0.3:
        odd = [np.nan, np.inf, -np.inf, -0.0, info.max, info.smallest_subnormal]
        numbers[random.integers(count)] = random.choice(odd)
    return numbers


def as_numbers(array):
    return (array.astype(int) if array.dtype == bool else array).tolist()


@pytest.mark.parametrize("weight_dtype", [None, *DTYPES])
@pytest.mark.parametrize("dtype", DTYPES)
def test_both_vector_paths_give_the_exact_result(windows, dtype, weight_dtype):
    random = np.random.default_rng(list(f"{dtype}{weight_dtype}".encode()))
    for count in [1, 1024, 1100, *random.integers(8, 70, 40 if weight_dtype else 150)]:
        values = random_array(random, dtype, count)
        options = {"weight": [1, 3, 0.1][random.integers(3)], "skip": bool(random.integers(2))}
        each_weight = [options["weight"]] * count
        if weight_dtype:
            drawn = random_array(random, weight_dtype, count)
            drawn[~(np.isfinite(drawn) & (drawn >= 0))] = random.integers(2)
            options["weights"], each_weight = drawn, as_numbers(drawn)
        samples = [
            (value, weight)
            for value, weight in zip(as_numbers(values), each_weight)
            if weight and (math.isfinite(value) or not options["skip"])
        ]
        reducers = [name for name in ALL if random.random() < 0.4] or ["mean"]
        windows.start(*reducers)
        windows.add_samples(0, values, **options)
        windows.add_samples(1, values, **options, path=1 + count % 2)  # One of the slower ones.
        check(windows, 0, samples, reducers)
        for reducer in reducers:
            assert repr(windows.result(1, reducer)) == repr(windows.result(0, reducer))


@pytest.mark.parametrize("digits", [25, 26, 27, 28])
def test_products_just_too_long_for_a_double_stay_exact(windows, digits):
    values = np.array([2.0**27 - 1, 3 - 2.0**27] * 8)
    each_weight = np.full(16, 2.0**digits - 3)
    each_weight[0] -= 2
    windows.start("mean")
    windows.add_samples(0, values, weights=each_weight)
    check(windows, 0, list(zip(values.tolist(), each_weight.tolist())), ["mean"])


def whole_norm(shards, order):
    if math.isinf(order) or not any(shards):
        return max(shards)
    with decimal.localcontext(decimal.Context(prec=40, Emax=10**9, Emin=-(10**9))):
        power = decimal.Decimal(order)
        return float(sum((+decimal.Decimal(shard)) ** power for shard in shards) ** (1 / power))


@settings(max_examples=200)
@given(
    st.lists(st.one_of(st.floats(0, LARGEST), st.floats(0, 9)), min_size=1, max_size=5),
    st.sampled_from([1.0, 2.0, math.inf, 0.01, 0.5, 3.0, 1000.0]),
)
@example([1e308, 1e308], 2.0)
@example([1e308, 1e308], 3.0)
@example([1e-320, 1e-320], 2.0)
def test_shards_give_the_norm_of_the_whole_in_any_order(windows, shards, order):
    windows.start("norm")
    for rank, shard in enumerate(shards):
        windows.add_samples(rank, np.array([shard]), ids=[7])
        assert windows.result(rank, "norm", order) == shard
        windows.merge(MERGED, rank)
    windows.add_samples(STEP, np.array(shards[::-1]), ids=[7] * len(shards))
    actual = windows.result(MERGED, "norm", order)
    assert actual == windows.result(STEP, "norm", order)
    assert actual == pytest.approx(whole_norm(shards, order), rel=1e-15, abs=TINIEST)


@pytest.mark.parametrize(
    ("shards", "order", "mean"),
    [
        ([3.0, 5.0, 4.0, 12.0], 2.0, 9.0),
        ([3.0, 5.0, 4.0, 12.0], 1.0, 12.0),
        ([3.0, 5.0, 4.0, 12.0], math.inf, 8.0),
        ([math.inf, 5.0, 4.0, 12.0], 3.0, math.inf),
        ([math.nan, 5.0, math.inf, 12.0], math.inf, math.nan),
    ],
)
def test_several_vectors_give_the_mean_of_their_norms(windows, shards, order, mean):
    windows.start("norm")
    windows.add_samples(0, np.array(shards), ids=[0, 1, 0, 1])
    assert repr(windows.result(0, "norm", order)) == repr(mean)
