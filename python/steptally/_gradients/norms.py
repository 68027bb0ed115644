"""The norms of many tensors, computed where they are. Nothing here waits for a device."""

from __future__ import annotations

import math

import torch
from torch import Tensor


def _widened(dtype: torch.dtype) -> torch.dtype:
    """A dtype whose range holds a norm: float16 ends at 65,504."""
    if dtype.is_complex:
        return torch.complex128 if dtype is torch.complex128 else torch.complex64
    return torch.float64 if dtype is torch.float64 else torch.float32


def _summed_values(sparse: Tensor) -> Tensor:
    """The values with repeated indices summed, and padded with zeros.

    `coalesce` would ask the device how many remain.
    """
    indices, values = sparse._indices(), sparse._values().to(_widened(sparse.dtype))
    places = indices.new_zeros(len(values))
    for row, length in zip(indices, sparse.shape):
        places = places * length + row
    places, order = places.sort()
    slots = (places != places.roll(1)).cumsum(0)
    sums = values.new_zeros((len(values) + 1, *values.shape[1:]))
    return sums.index_add_(0, slots, values[order])


def _elements(tensor: Tensor) -> Tensor:
    """A dense tensor with the same norms, and at least one element."""
    if tensor.layout is torch.sparse_coo:
        tensor = tensor._values() if tensor.is_coalesced() else _summed_values(tensor)
    elif tensor.layout is not torch.strided:
        tensor = tensor.values()
    return tensor if tensor.numel() else tensor.new_zeros(1)


def _fused_norms(tensors: list[Tensor], order: float, dtype: torch.dtype) -> Tensor:
    if all(tensor.dtype is dtype for tensor in tensors):
        return torch.stack(torch._foreach_norm(tensors, order))
    if tensors[0].dtype in (torch.float16, torch.bfloat16) and torch.__version__ >= "2.4":
        return torch.stack(torch._foreach_norm(tensors, order, dtype=dtype))
    return torch.stack([torch.linalg.vector_norm(tensor.to(dtype), order) for tensor in tensors])


def _scaled_norms(tensors: list[Tensor], order: float, dtype: torch.dtype) -> Tensor:
    """Divides by the largest element first, since 0.001 ** 20 is already 0 in float32."""
    largest = _fused_norms(tensors, math.inf, dtype)
    scales = torch.where(largest.isfinite() & (largest > 0), largest, 1)
    sums = [
        tensor.to(dtype).abs().div_(scale).pow_(order).sum()
        for tensor, scale in zip(tensors, scales.unbind())
    ]
    widest = scales.dtype if scales.device.type == "mps" else torch.float64
    return torch.stack(sums).to(widest).pow_(1 / order).mul_(scales)


def norms_of(tensors: list[Tensor], order: float) -> Tensor:
    """A vector of the norms of tensors that share a device and a dtype."""
    norms = _fused_norms if order in (1, 2, math.inf) else _scaled_norms
    return norms([_elements(tensor) for tensor in tensors], order, _widened(tensors[0].dtype))
