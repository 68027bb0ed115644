"""Counts a tensor's floats on its device, into the table that src/reduce/counts.h specifies.

Every size is known beforehand, so nothing here waits for the device.

For float32 and narrower, 6 kB go to the host for a histogram and 570 kB for quantiles; for float64,
21 kB and 4.4 MB. `log_samples` copies the values instead if they are smaller than that, if there
are 4,096 or fewer, or with `weights`, `ids`, `nonfinite="skip"`, `last` or `std`. It always copies
ints and JAX arrays.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

_MOST_EXACT_VALUES = 4096
_COARSE_SLOTS = 513
_CHUNK = 1 << 22  # Elements at a time, which bounds the device's memory in use.
_LOWER_BITS = 26  # A float64 is summed in two parts, so that no sum overflows.


class _Width(NamedTuple):
    dtype: torch.dtype
    digits: int
    lowest: int
    sum_count: int


_NARROW = _Width(torch.float32, 24, -148, 277)
_WIDE = _Width(torch.float64, 53, -1073, 2124)


def _split(finite: Tensor, width: _Width) -> tuple[Tensor, Tensor, Tensor]:
    """The fractions, the same as integers, and the exponents."""
    fractions, exponents = torch.frexp(finite)
    return fractions, (fractions * 2.0**width.digits).long(), exponents


def _nonfinite_and_extremes(chunks: list[Tensor], width: _Width) -> tuple[Tensor, Tensor]:
    """How many values are NaN, -inf and inf; and the least, greatest and largest finite one."""
    nonfinite, ends = [], []
    for chunk in chunks:
        values = chunk.to(width.dtype)
        kinds = values.isnan(), values.isneginf(), values.isposinf()
        nonfinite.append(torch.stack([kind.sum() for kind in kinds]))
        least = values.nan_to_num(math.inf, math.inf, math.inf).min()
        greatest = values.nan_to_num(-math.inf, -math.inf, -math.inf).max()
        ends.append(torch.stack([-least, greatest]))
    below, above = torch.stack(ends).amax(0).unbind()
    extremes = torch.stack([-below, above, torch.maximum(below, above)])
    return torch.stack(nonfinite).sum(0), extremes.nan_to_num(0, 0, 0)


def count_on_device(tensor: Tensor, fine: bool) -> Tensor | None:
    """None if the values themselves are needed, or take fewer bytes."""
    width = _WIDE if tensor.dtype is torch.float64 else _NARROW
    slot_count = 256 * width.sum_count + 258 if fine else _COARSE_SLOTS
    if (
        not tensor.is_floating_point()
        or tensor.numel() <= _MOST_EXACT_VALUES
        or tensor.numel() * tensor.element_size() <= 8 * (width.sum_count + slot_count)
    ):
        return None
    chunks = list(torch.split(tensor.reshape(-1), _CHUNK))
    nonfinite, extremes = _nonfinite_and_extremes(chunks, width)
    _, whole_extremes, extreme_exponents = _split(extremes, width)
    sums, slots = nonfinite.new_zeros(width.sum_count), nonfinite.new_zeros(slot_count)
    for chunk in chunks:
        values = chunk.to(width.dtype)
        fractions, wholes, exponents = _split(values.nan_to_num(0, 0, 0), width)
        places = exponents - width.lowest
        if width is _WIDE:
            sums.index_add_(0, places + _LOWER_BITS, wholes >> _LOWER_BITS)
            wholes &= (1 << _LOWER_BITS) - 1
        sums.index_add_(0, places, wholes)
        rounded = (fractions * 256).round().int()
        if fine:
            slot = (256 * places + 2 * rounded.abs() + (rounded < 0)) * (rounded != 0)
        else:
            slot = (rounded >> (extreme_exponents[2:] - exponents).clamp(0, 31)) + 256
        slots.index_add_(0, slot, values.isfinite().long())
    return torch.cat([nonfinite, whole_extremes, extreme_exponents.long(), sums, slots])
