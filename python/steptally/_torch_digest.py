"""A digest of a long vector, made on its device with no wait. src/reduce/digest.h says what it is.

All sums are of integers, so they are exact in whatever order the device adds.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import reduce

import torch
from torch import Tensor

# A digest takes dozens of kernels, which for fewer samples cost more than moving them all.
FEWEST_SAMPLES = 1 << 16

# It bounds the memory of temporaries, and keeps sums within int64: nine products of pieces for
# each sample, each below 2^36.
_CHUNK = 1 << 21

_MEAN, _SUM, _MIN, _MAX, _LAST, _STD, _TOTAL, _RATE = (1 << bit for bit in range(8))
_OF_WEIGHTS, _OF_PRODUCTS, _OF_SQUARES, _OF_VALUES = (1 << bit for bit in range(4))

# The significant bits of each of the pieces that a value is cut into.
_DIGITS = {
    **dict.fromkeys([torch.uint8, torch.int8, torch.bfloat16], 8),
    torch.bool: 0,
    torch.float16: 11,
    torch.int16: 16,
    torch.int32: 16,
    torch.int64: 22,
    torch.float32: 24,
    torch.float64: 53,
}
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def _sums_for(reducers: int, is_weighted: bool) -> dict[str, int]:
    """Which sums each product goes to. A product is spelled with "v" and "w" for its factors."""
    weight = "w" * is_weighted
    sums = {}
    if reducers & (_MEAN | _STD):
        sums = {weight: _OF_WEIGHTS, weight + "v": _OF_PRODUCTS}
    if reducers & _STD:
        sums[weight + "vv"] = _OF_SQUARES
    if reducers & (_SUM | _TOTAL | _RATE):
        sums["v"] = sums.get("v", 0) | _OF_VALUES
    return sums


def _pieces(numbers: Tensor) -> list[Tensor]:
    """Doubles that add up to the numbers exactly."""
    if numbers.dtype not in (torch.int32, torch.int64):
        return [numbers.double()]
    step = _DIGITS[numbers.dtype]
    *cuts, top = range(0, 8 * numbers.element_size(), step)
    masks = [((1 << step) - 1) << cut for cut in cuts] + [-1 << top]
    return [(numbers & mask).double() for mask in masks]


def _sum_of_products(factors: list[Tensor]) -> Iterator[tuple[int, Tensor]]:
    """Each part of the sum: its exponent, and its numbers."""
    first = factors[0]
    if len(factors) == 1 and first.dtype == torch.int64:
        yield 0, (first & 0xFFFFFFFF).sum(0, keepdim=True)
        yield 32, (first >> 32).sum(0, keepdim=True)
        return
    if len(factors) == 1 and not first.is_floating_point():
        yield 0, first.sum(0, keepdim=True)
        return
    # No exponent is further from 0.
    reach = sum(1075 if factor.dtype == torch.float64 else 150 for factor in factors)
    table = first.new_zeros(reach // 4 + 4, dtype=torch.int64)
    for pieces in itertools.product(*map(_pieces, factors)):
        fractions, exponents = torch.frexp(reduce(torch.mul, pieces))
        whole = (fractions * 2.0**53).long()
        exponents = exponents.long() + reach
        places, shifts = exponents >> 3, exponents & 7
        table.index_add_(0, places, (whole & 0xFFFFFF) << shifts)
        table[3:].index_add_(0, places, (whole >> 24) << shifts)
    yield -reach - 53, table


def _order_keys(values: Tensor) -> Tensor:
    """Integers in the order of the values, with -0.0 below 0.0."""
    if not values.is_floating_point():
        return values.to(torch.uint8) if values.dtype == torch.bool else values
    bits = values.view(_INTEGERS[values.element_size()])
    return torch.where(bits < 0, bits ^ torch.iinfo(bits.dtype).max, bits)


def _firsts(masks: list[Tensor]) -> Tensor:
    """The index of each mask's first True. Without one it is 0, which is a sample as any other."""
    return torch.stack(masks).to(torch.uint8).argmax(1)


class _Chunk:
    def __init__(self, values: Tensor, weights: Tensor | None, skips_nonfinite: bool) -> None:
        self._values, self._weights = values, weights
        self._rare: list[Tensor] = []  # Masks of the samples that the host must hear of.
        if weights is None:
            weighty = torch.ones_like(values, dtype=torch.bool)
        elif weights.dtype == torch.bool:
            weighty = weights
        else:
            is_bad = ~weights.isfinite() | (weights < 0)
            weighty = (weights != 0) & ~is_bad
            self._rare.append(is_bad)
        self._finite = weighty
        if values.is_floating_point():
            self._finite = weighty & values.isfinite()
            kinds = [values.isnan(), values == math.inf, values == -math.inf]
            self._rare += [weighty & kind for kind in kinds]
        self._counted = self._finite if skips_nonfinite else weighty

    def picks(self, reducers: int) -> Tensor:
        """The indices of the samples that go to the host, in order."""
        picks = [_firsts([self._finite, *self._rare])]
        if reducers & _LAST:
            picks.append(self._values.numel() - 1 - _firsts([self._counted.flip(0)]))
        if reducers & (_MIN | _MAX):
            keys = _order_keys(self._values)
            limits = torch.iinfo(keys.dtype)
            if reducers & _MIN:
                picks.append(keys.masked_fill(~self._finite, limits.max).argmin(0, keepdim=True))
            if reducers & _MAX:
                picks.append(keys.masked_fill(~self._finite, limits.min).argmax(0, keepdim=True))
        return torch.cat(picks).sort().values

    def factors(self, product: str) -> list[Tensor]:
        """With zeros for the samples that are left out."""
        factors = {}
        if "v" in product:
            factors["v"] = self._values.masked_fill(~self._finite, 0)
        if "w" in product and self._weights is not None:
            factors["w"] = self._weights.masked_fill(~self._counted, 0)
        return [factors[letter] for letter in product] or [self._counted]


def digest(
    values: Tensor, weights: Tensor | None, reducers: int, skips_nonfinite: bool
) -> tuple[Tensor, Tensor | None, Tensor | None, list[int]] | None:
    """A few values, their weights, and a digest's numbers and parts; or None if some product would
    not fit a double. The vectors are flat."""
    dtypes = {"v": values.dtype, "w": torch.bool if weights is None else weights.dtype}
    sums = _sums_for(reducers, dtypes["w"] != torch.bool)
    if not _DIGITS.keys() >= set(dtypes.values()) or any(
        sum(_DIGITS[dtypes[letter]] for letter in product) > 53 for product in sums
    ):
        return None
    picks, numbers, parts = [], [], []
    for start in range(0, values.numel(), _CHUNK):
        span = slice(start, start + _CHUNK)
        chunk = _Chunk(values[span], None if weights is None else weights[span], skips_nonfinite)
        picks.append(chunk.picks(reducers) + start)
        for product, bits in sums.items():
            for exponent, part in _sum_of_products(chunk.factors(product)):
                numbers.append(part)
                parts += [bits, exponent, part.numel()]
    places = torch.cat(picks)
    return (
        values.index_select(0, places),
        None if weights is None else weights.index_select(0, places),
        torch.cat(numbers) if numbers else None,
        parts,
    )
