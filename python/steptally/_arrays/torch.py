from __future__ import annotations

import sys
from typing import Any

import torch

from steptally._arrays import Library
from steptally._core import advise_huge_pages

_HUGE_BYTES = 1 << 22


class Torch(Library):
    name = "torch"
    noun = "torch tensor"
    math = torch

    def plain(self, array: Any) -> Any:
        if hasattr(array, "placements"):
            if not all(placement.is_replicate() for placement in array.placements):
                raise TypeError(
                    "the DTensor is not replicated; pass its full_tensor() or to_local()"
                )
            array = array.to_local()
        if hasattr(array, "trigger_wait"):  # The result of a functional collective.
            array = array.trigger_wait()
        if array.is_meta:
            raise TypeError("a meta tensor has no values")
        if array.layout != torch.strided or array.is_quantized or array.is_nested:
            raise TypeError("the tensor is sparse, quantised or nested; pass a dense one")
        return array.detach().resolve_conj().resolve_neg()

    def dtype(self, array: Any) -> str:
        return _name(array.dtype)

    def device_type(self, array: Any) -> str:
        return str(array.device.type)

    def default_float(self) -> str:
        return _name(torch.get_default_dtype())

    def copy(self, array: Any, dtype: str | None = None) -> Any:
        wanted = getattr(torch, dtype) if dtype else array.dtype
        return allocate(array.shape, wanted, array.device).copy_(array)

    def contiguous(self, array: Any) -> Any:
        return array.contiguous()

    def cast(self, array: Any, dtype: str) -> Any:
        return array.to(getattr(torch, dtype))

    def empty(self, shape: tuple[int, ...], dtype: str, device_type: str) -> Any:
        return allocate(shape, getattr(torch, dtype), device_type)

    def to_host(self, array: Any) -> Any:
        return array.cpu()

    def place(self, array: Any, like: Any) -> Any:
        return array.to(like.device)

    def to_bytes(self, array: Any) -> bytearray:
        return to_bytes(array)

    def from_bytes(self, data: bytearray, dtype: str, shape: tuple[int, ...]) -> Any:
        # A tensor over foreign memory could never be resized, so this is a copy.
        if not data:
            return self.empty(shape, dtype, "cpu")
        return torch.frombuffer(data, dtype=getattr(torch, dtype)).view(shape).clone()


def _name(dtype: torch.dtype) -> str:
    return str(dtype).rpartition(".")[2]


def allocate(shape: tuple[int, ...], dtype: torch.dtype, device: Any) -> torch.Tensor:
    """Faulting a large result in by small pages takes as long as reducing it over gloo."""
    tensor = torch.empty(shape, dtype=dtype, device=device)
    size = tensor.numel() * tensor.element_size()
    if size >= _HUGE_BYTES and tensor.device.type == "cpu":
        advise_huge_pages(tensor.data_ptr(), size)
    return tensor


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """A flat uint8 view of a contiguous tensor."""
    # A dimension of length 1 may have any stride, which a view as another dtype refuses.
    return tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8)


def as_tensor(array: Any) -> Any:
    """A tensor over the memory of a tensor or of a numpy array; else None."""
    if isinstance(array, getattr(sys.modules.get("numpy"), "ndarray", ())):
        return torch.from_numpy(array)
    return array if isinstance(array, torch.Tensor) else None


def to_bytes(tensor: torch.Tensor) -> bytearray:
    data = bytearray(tensor.numel() * tensor.element_size())
    if data:
        torch.frombuffer(data, dtype=torch.uint8).copy_(as_bytes(tensor.cpu().contiguous()))
    return data


LIBRARY = Torch()
