"""JAX arrays as values: which can be read, and how those in flight wait for an exchange."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from operator import methodcaller
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from steptally._values import JAX, NEITHER, require_one_element

# An array never changes, but its memory can be donated, and JAX then has no way to read it. So a
# snapshot is a copy. A compiled function is the cheapest way to ask for one.
_copy = jax.jit(jnp.copy)
_stack = jax.jit(jnp.stack)
_flat_copy = jax.jit(lambda array: jnp.copy(array).reshape(-1))
_is_ready = methodcaller("is_ready")


class Route(NamedTuple):
    """How device.c takes the scalars of one type and sharding. It knows the fields by position."""

    stack: Callable[..., Any]
    copy: Callable[..., Any]
    is_on_cpu: bool
    is_replicated: bool


def family(kind: type) -> int:
    return NEITHER if issubclass(kind, jax.core.Tracer) else JAX


def route(array: Any) -> Route | None:
    """A refusal, which is raised, is not remembered."""
    local = _readable(array)
    if array.size != 1:
        return None
    copy = jax.jit(lambda one: jnp.copy(one).reshape(())) if array.ndim else _copy
    return Route(_stack, copy, _is_on_cpu(local), local is not array)


def _readable(array: Any) -> Any:
    if isinstance(array, jax.core.Tracer):
        raise TypeError("a tracer has no value; return it from the traced function and log that")
    if jnp.iscomplexobj(array) or jnp.issubdtype(array.dtype, jax.dtypes.extended):
        raise TypeError(f"its dtype is {array.dtype}, which is not a real number")
    if array.is_deleted():
        raise ValueError("the array has been deleted or donated; log it before that")
    if len(array.sharding.device_set) > 1 and array.is_fully_replicated:
        return array.addressable_data(0)
    if not array.is_fully_addressable:
        raise ValueError(
            "the array is sharded over several processes; use its .addressable_shards, or gather it"
        )
    return array


def _is_on_cpu(array: Any) -> bool:
    return all(device.platform == "cpu" for device in array.devices())


def _is_at_hand(array: Any) -> bool:
    # JAX runs ahead of its CPU devices too.
    return _is_on_cpu(array) and bool(array.is_ready())


def _snapshot(array: Any, is_scalar: bool) -> Any:
    with jax.ensure_compile_time_eval():  # A function may be being traced.
        copy = _flat_copy(array)
        return copy.reshape(()) if is_scalar else copy


def scalar(array: Any, wait: bool) -> Any:
    array = _readable(array)
    require_one_element(array.size, "array")
    return np.asarray(array).item() if wait or _is_at_hand(array) else _snapshot(array, True)


def vector(array: Any) -> Any:
    array = _readable(array)
    return np.asarray(array) if _is_at_hand(array) else (_snapshot(array, False), array.size)


def stack(items: list[Any]) -> Any | None:
    """One array from scalars of one dtype that are in flight, or None if they are not such."""
    first = items[0]
    if all(
        isinstance(item, jax.Array) and (item.dtype, item.size) == (first.dtype, 1)
        for item in items
    ) and not all(_is_at_hand(_readable(item)) for item in items):
        return jnp.stack([item.reshape(()) for item in items])
    return None


def with_graph(array: Any) -> None:
    """JAX arrays carry no graph."""


@cache
def _has_accelerator() -> bool:
    """Without one, the host reads an array where it is."""
    return bool(jax.default_backend() != "cpu")


class _Copies:
    def __init__(self, snapshots: list[Any]) -> None:
        # Joining them on the device would compile a program for each new set of them.
        if _has_accelerator():
            for snapshot in snapshots:
                snapshot.copy_to_host_async()
        self._snapshots = snapshots

    def is_ready(self) -> bool:
        return all(map(_is_ready, self._snapshots))

    def results(self) -> list[Any]:
        return [array if array.ndim else array.item() for array in map(np.asarray, self._snapshots)]


start_copies = _Copies
