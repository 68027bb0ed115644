"""Torch tensors as values: which can be read, and how those on a device wait for an exchange.

Meta and fake tensors have no value, and are refused. A replicated DTensor gives this rank's copy.
Inside torch.func.grad, jvp and functionalize, tensors are logged as usual.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import torch
from torch._C import _are_functorch_transforms_active, _DisableFuncTorch, _functorch

from steptally import _torch_digest
from steptally._interrupts import pass_on_interrupt
from steptally._torch_counts import count_on_device
from steptally._torch_streams import mark, refuse_capture, stream_of, streams_of
from steptally._values import NEITHER, PLAIN_TORCH, TORCH, require_one_element

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_NUMPY_FLOATS = (torch.float16, torch.float32, torch.float64)
_apply_pending_changes: Callable[[torch.Tensor], None] = vars(torch)["_sync"]


class Route(NamedTuple):
    """How device.c takes the scalars of one device. It knows the fields by position."""

    stack: Callable[..., torch.Tensor]
    stream_of: Callable[[Any], object]
    device: object
    default_stream: object
    is_capturing: Callable[[], bool]
    is_transforming: Callable[[], bool] = _are_functorch_transforms_active
    is_grad_on: Callable[[], bool] = torch.is_grad_enabled
    set_grad: Callable[[bool], None] = torch._C._set_grad_enabled


def family(kind: type[torch.Tensor]) -> int:
    """A subclass with a dispatch of its own, such as DTensor, may have no memory."""
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return NEITHER
    runs_no_python = kind.__torch_function__ is torch._C._disabled_torch_function_impl
    return PLAIN_TORCH if kind is torch.Tensor or runs_no_python else TORCH


def route(device: torch.device) -> Route | None:
    if device.type in ("cpu", "meta"):
        return None
    streams = streams_of(device)
    return Route(
        torch.stack, streams.current_of, streams.device, streams.default, streams.is_capturing
    )


def _untransformed(function: Callable[..., Any]) -> Callable[..., Any]:
    """A transform of torch.func would wrap each tensor that `function` makes."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if not _are_functorch_transforms_active():
            return function(*arguments)
        with _DisableFuncTorch():
            return function(*arguments)

    return call


def _under_transforms(tensor: torch.Tensor) -> torch.Tensor:
    """The wrappers of torch.func have no memory of their own."""
    while _functorch.is_functorch_wrapped_tensor(tensor):
        if _functorch.is_batchedtensor(tensor):
            raise ValueError(
                "inside vmap it stands for a whole batch; return it, and log that with log_samples"
            )
        if _functorch.is_functionaltensor(tensor):
            _apply_pending_changes(tensor)
        tensor = _functorch.get_unwrapped(tensor)
    return tensor


def local_part(tensor: Any) -> Any:
    """A replicated DTensor's copy on this rank, and any other tensor as it is."""
    if hasattr(type(tensor), "placements") and hasattr(type(tensor), "to_local"):
        if not all(placement.is_replicate() for placement in tensor.placements):
            raise ValueError(
                f"the DTensor has the placements {tensor.placements}, so this rank holds only a "
                "part of it; use its .full_tensor()"
            )
        return tensor.to_local()
    return tensor


def _unwrapped(tensor: Any) -> Any:
    tensor = local_part(tensor)
    if hasattr(tensor, "fake_mode"):
        raise ValueError("a fake tensor has no values")
    return tensor


def _readable(tensor: torch.Tensor) -> torch.Tensor:
    """The dense, real tensor that holds the values, without a gradient."""
    tensor = _under_transforms(tensor).detach()
    if type(tensor) not in _PLAIN:
        tensor = _unwrapped(tensor)
    if tensor.dtype.is_complex:
        raise TypeError(f"its dtype is {tensor.dtype}, which is not a real number")
    if tensor.is_meta:
        raise ValueError("a tensor on the meta device has no values")
    refuse_capture(tensor.device)
    if tensor.layout is not torch.strided:
        return tensor.to_dense()
    return tensor.dequantize() if tensor.is_quantized else tensor


def _unreadable(error: RuntimeError) -> ValueError:
    reason = str(error).partition("\n")[0]
    return ValueError(f"torch cannot read the tensor: {reason}")


@_untransformed
def scalar(tensor: torch.Tensor, wait: bool) -> Any:
    tensor = _readable(tensor)
    require_one_element(tensor.numel(), "tensor")
    if not wait and tensor.device.type != "cpu":
        return mark((tensor.reshape(()) if tensor.ndim else tensor).clone())
    try:
        return tensor.item()
    except RuntimeError as error:
        pass_on_interrupt(error)
        raise _unreadable(error) from None


@_untransformed
def vector(tensor: torch.Tensor) -> Any:
    tensor = _readable(tensor)
    if tensor.device.type != "cpu":
        return mark(tensor.clone(memory_format=torch.contiguous_format).view(-1)), tensor.numel()
    try:
        if tensor.is_floating_point() and tensor.dtype not in _NUMPY_FLOATS:
            tensor = tensor.float()
        if type(tensor) not in _PLAIN or tensor._is_zerotensor():
            tensor = tensor.clone()
        if torch._is_functional_tensor(tensor):  # Its numpy() would be memory that nothing wrote.
            _apply_pending_changes(tensor)
            return vector(torch._from_functional_tensor(tensor))
        try:
            return tensor.resolve_neg().numpy()
        except RuntimeError as error:  # There is no numpy, or the tensor has no memory of its own.
            pass_on_interrupt(error)
            return tensor.reshape(-1).tolist()
    except RuntimeError as error:
        pass_on_interrupt(error)
        raise _unreadable(error) from None


@_untransformed
def counts(tensor: torch.Tensor, fine: bool) -> torch.Tensor | None:
    return count_on_device(_readable(tensor), fine)


@_untransformed
def digest(values: torch.Tensor, weights: Any, reducers: int, skips_nonfinite: bool) -> Any:
    """The values, weights, numbers and parts of a digest, each as `vector` gives it or None. If all
    the samples are to go to the host, only None."""
    # The devices without events lack doubles, or cannot see a float's bits.
    if values.numel() < _torch_digest.FEWEST_SAMPLES or not streams_of(values.device).has_events:
        return None
    if weights is not None:
        is_beside = isinstance(weights, torch.Tensor) and weights.device == values.device
        if not is_beside or weights.numel() != values.numel():
            return None
        weights = _readable(weights).resolve_neg().reshape(-1)
    values = _readable(values).resolve_neg().reshape(-1)
    made = _torch_digest.digest(values, weights, reducers, skips_nonfinite)
    if made is None:
        return None
    return *(None if one is None else (mark(one), one.numel()) for one in made[:3]), made[3]


@_untransformed
def stack(items: list[Any]) -> torch.Tensor | None:
    """One tensor from scalars of one dtype on one device, or None if they are not such."""
    first = items[0]
    if first.device.type != "cpu" and all(
        isinstance(item, torch.Tensor)
        and (item.device, item.dtype, item.numel()) == (first.device, first.dtype, 1)
        for item in items
    ):
        return torch.stack([_readable(item).reshape(()) for item in items])
    return None


def with_graph(tensor: torch.Tensor) -> torch.Tensor:
    with torch.enable_grad():
        return tensor.clone()


def _joined(snapshots: list[torch.Tensor]) -> torch.Tensor:
    flat = [one.reshape(-1) if one.ndim > 1 else one for one in snapshots]
    if len(flat) == 1:
        return flat[0].reshape(-1)
    return torch.cat(flat) if flat[0].ndim else torch.stack(flat)


class _Transfer:
    """The snapshots of one stream, on their way to the host in one piece.

    That stream does the work. So no stream waits for another, and the allocator may have the
    snapshots' memory back at any time.
    """

    def __init__(self, device: torch.device, stream: object, snapshots: list[torch.Tensor]) -> None:
        groups: dict[tuple[torch.dtype, bool], list[torch.Tensor]] = defaultdict(list)
        for snapshot in snapshots:
            groups[snapshot.dtype, not snapshot.ndim].append(snapshot)
        # The widest dtype comes first, so that each stays aligned.
        self._groups = sorted(groups.values(), key=lambda group: -group[0].element_size())
        self._sizes: list[int] | None = None
        refuse_capture(device)
        self._parts, self.event = streams_of(device).send(stream, lambda: self._packed(device))

    def _packed(self, device: torch.device) -> list[torch.Tensor]:
        parts = [_joined(group) for group in self._groups]
        # XLA cannot view a tensor as a dtype of another width.
        if len(parts) == 1 or device.type == "xla":
            return parts
        raw = [part.view(torch.uint8) for part in parts]
        self._sizes = [part.numel() for part in raw]
        return [torch.cat(raw)]

    def results(self) -> dict[int, Any]:
        """By the id of each snapshot."""
        parts = [part.cpu() for part in self._parts]
        if self._sizes:
            pieces = zip(parts[0].split_with_sizes(self._sizes), self._groups)
            parts = [piece.view(group[0].dtype) for piece, group in pieces]
        results: dict[int, Any] = {}
        for group, part in zip(self._groups, parts):
            if not group[0].ndim:
                results.update(zip(map(id, group), part.tolist()))
            elif len(group) == 1:
                results[id(group[0])] = part
            else:
                results.update(zip(map(id, group), part.split([one.numel() for one in group])))
        return results


class _Copies:
    @_untransformed
    def __init__(self, snapshots: list[torch.Tensor]) -> None:
        by_stream: dict[tuple[torch.device, object], list[torch.Tensor]] = defaultdict(list)
        for snapshot in snapshots:
            if snapshot.numel():
                by_stream[snapshot.device, stream_of(snapshot)].append(snapshot)
        self._snapshots = snapshots
        self._transfers = [_Transfer(*place, group) for place, group in by_stream.items()]

    def is_ready(self) -> bool:
        return all(one.event is None or one.event.query() for one in self._transfers)

    @_untransformed
    def results(self) -> list[Any]:
        results: dict[int, Any] = {}
        for transfer in self._transfers:
            results.update(transfer.results())
        return [results.get(id(snapshot), []) for snapshot in self._snapshots]


start_copies = _Copies
