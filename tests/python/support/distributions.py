"""What quantiles and histograms must be, from sorting, fractions and numpy."""

import math
from fractions import Fraction

import numpy as np


def in_8_bits(value):
    exact = Fraction(value)
    size = abs(exact)
    unit = Fraction(2) ** (size.numerator.bit_length() - size.denominator.bit_length() - 7)
    return round(exact / unit) * unit  # A Fraction's ties go to even.


def quantiles(names, values):
    """`values` is a list of Python numbers."""
    if any(value != value for value in values):
        return dict.fromkeys(names, math.nan)
    ordered, results = sorted(values), {}
    kind = int if all(isinstance(value, int) for value in values) else float
    for name in names:
        value = ordered[max(math.ceil(Fraction(name[1:]) * len(values) / 100), 1) - 1]
        if len(values) > 4096 and math.isfinite(value):
            value = min(max(in_8_bits(value), ordered[0]), ordered[-1])
        results[name] = kind(value) + 0
    return results


def exact_sum(values):
    total = Fraction(sum(n * (2**1074 // d) for n, d in (x.as_integer_ratio() for x in values)))
    try:
        return float(total / 2**1074)
    except OverflowError:
        return math.inf if total > 0 else -math.inf


def assert_is_histogram_of(histogram, values):
    finite = [value for value in values if math.isfinite(value)]
    edges, counts = list(histogram["edges"]), list(histogram["counts"])
    assert (histogram["count"], histogram["nonfinite"]) == (len(finite), len(values) - len(finite))
    assert histogram["sum"] == exact_sum(finite)
    assert len(edges) == len(counts) + 1 <= 129
    if not finite:
        assert counts == []
        return
    ends = float(min(finite)), float(max(finite))
    assert (histogram["min"], histogram["max"]) == (edges[0], edges[-1]) == ends
    assert counts == np.histogram(np.array(finite, float), edges)[0].tolist()
    assert counts[0] and counts[-1]
    assert edges == sorted(set(edges)) or ends[0] == ends[1]


def without_times(histograms):
    return [
        {key: list(value) if key in ("edges", "counts") else value for key, value in each.items()}
        | {"wall_time": None}
        for each in histograms
    ]
