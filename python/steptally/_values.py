"""Values that the extension cannot read by itself, and their way from a device to the host.

A refusal's message is only the reason: the extension puts the metric's name in front of it.

What a value on a device costs:

- `log` makes one copy there, and `log_samples` and `log_vector` one of each vector. `log_dict`
  makes one fused copy for all values and the weight, or one for each dtype and device if they
  differ. JAX's donation of an array does not reach a copy.
- From 65,536 samples on, a GPU reduces them itself, exactly, and a few kilobytes at most go to the
  host for each 2 million. All samples go to the host with `ids`, with weights on another device,
  from JAX, XLA and MPS, and when an exact product would not fit a double, as for the `std` of
  float64.
- The stream that was current at the call sends its copies to the host in one piece, and an exchange
  waits for that stream alone. Ctrl-C ends the wait, and so does the run's `timeout`. On MPS and XLA
  the wait is torch's own, which nothing ends.
- Values wait in at most 64 MiB, which is about 60,000 scalars or 8 million samples.
- When a run of several ranks fails, values that are still on a device are dropped with a warning,
  because the device may be stuck in a collective.
- On XLA, and before torch 2.10, a call goes through Python and takes some microseconds more, and
  `log_dict` copies each value by itself. JAX compiles a small program the first time that it copies
  a new shape, dtype or number of values.

The values, weights and ids of `log_samples` pair up in row-major order. So those that are not flat
must have one shape, dimensions of length 1 aside, and a transposed mask is refused.
"""

from __future__ import annotations

import math
import numbers
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib import import_module
from typing import Any, Protocol

from steptally._backends.channel import poll
from steptally._interrupts import suppress

NEITHER, TORCH, JAX, PLAIN_TORCH = range(4)  # As in device.c.
_SPIN_SECONDS = 2e-4  # The shortest sleep would outlast a copy from an idle device.


@cache
def _module(name: str) -> Any:
    return import_module(f"steptally.{name}")


def _adapter(value: object) -> Any:
    """The module that handles the framework of `value`, or None. It imports no framework."""
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        return _module("_torch_values")
    jax = sys.modules.get("jax")
    if jax and isinstance(value, (jax.Array, jax.core.Tracer)):
        return _module("_jax_values")
    return None


def family(value: object) -> int:
    """How device.c can take values of this type."""
    adapter = _adapter(value)
    return adapter.family(type(value)) if adapter else NEITHER


def _is_numpy(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


def _refusal(kind: type[Exception], reason: str, advice: str) -> Exception:
    """The advice names a run's methods, so other callers read the field `without_advice`."""
    error = kind(reason + advice)
    vars(error)["without_advice"] = reason
    return error


def require_one_element(count: int, noun: str) -> None:
    if count != 1:
        advice = "; log its .mean(), or use log_samples" if count else ""
        raise _refusal(ValueError, f"the {noun} has {count} elements", advice)


def _require_real(array: Any) -> None:
    # The small types of ml_dtypes, such as bfloat16, have kinds of their own but cast to a double.
    numpy = sys.modules["numpy"]
    if array.dtype.kind not in "biufO" and not numpy.can_cast(array.dtype, numpy.float64):
        raise TypeError(f"its dtype is {array.dtype}, which is not a real number")
    if numpy.any(getattr(array, "mask", False)):
        raise ValueError("it has masked elements; use its .compressed() or .filled()")


def _nearest_double(value: Any) -> float:
    if hasattr(value, "is_snan") and value.is_snan():
        return math.nan
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _number(value: Any) -> int | float:
    kind = type(value)
    is_complex = isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real)
    if not is_complex and not isinstance(value, (str, bytes)):
        if hasattr(kind, "__index__"):
            with suppress(TypeError):  # Some libraries' floats have it too.
                return operator.index(value)
        if hasattr(kind, "__float__"):
            return _nearest_double(value)
    if isinstance(value, Mapping):
        advice = "; use log_dict for a mapping"
    elif isinstance(value, (list, tuple)):
        advice = "; log_samples and log_vector take a flat sequence"
    elif isinstance(value, str):
        advice = "; use log_text for a text"
    else:
        advice = ""
    found = "None" if value is None else f"a value of type {kind.__name__}"
    raise _refusal(TypeError, f"{found} is not a real number", advice)


def scalar(value: Any, wait: bool) -> Any:
    """A Python number; or, unless `wait`, a 0-d snapshot if the value is on a device."""
    if adapter := _adapter(value):
        return adapter.scalar(value, wait)
    if _is_numpy(value):
        _require_real(value)
    if hasattr(value, "shape") and hasattr(value, "item"):
        require_one_element(math.prod(value.shape), "array")
        value = value.item()
    return _number(value)


def _flat(array: Any) -> Any:
    _require_real(array)
    numpy = sys.modules["numpy"]
    array = numpy.asarray(array).ravel()
    if array.dtype.kind == "O":
        return array.tolist()
    if array.dtype.kind in "biu" or array.dtype.char in "efd":
        return array.astype(array.dtype.newbyteorder("="), copy=False).view(array.dtype.str[1:])
    return array.astype(numpy.int64 if "int" in array.dtype.name else numpy.float64)


def vector(values: Any) -> Any:
    """A list or a flat, plain numpy array; on a device, a 1-d snapshot and its length."""
    if adapter := _adapter(values):
        values = adapter.vector(values)
        if isinstance(values, (list, tuple)):
            return values
    if hasattr(values, "__array__") and "numpy" in sys.modules:
        return _flat(sys.modules["numpy"].asanyarray(values))
    if isinstance(values, (str, bytes, Mapping)) or not isinstance(values, Iterable):
        raise TypeError(f"a value of type {type(values).__name__} is not a sequence of numbers")
    items = list(values)
    # Reading these one by one would wait for their device.
    if items and (adapter := _adapter(items[0])) and (joined := adapter.stack(items)) is not None:
        return vector(joined)
    return items


def ids(values: Any) -> Any:
    """As `vector`, but refuses at once a snapshot that cannot hold ids."""
    taken = vector(values)
    if isinstance(taken, tuple) and "int" not in str(taken[0].dtype):
        raise TypeError(f"their dtype is {taken[0].dtype}, which is not an integer")
    return taken


def with_graph(value: object) -> object | None:
    """A copy of a tensor that shares its graph, or None for anything else."""
    adapter = _adapter(value)
    return adapter.with_graph(value) if adapter else None


class Copies(Protocol):
    """Snapshots on their way to the host."""

    def is_ready(self) -> bool:
        """Never waits."""

    def results(self) -> list[Any]:
        """A new list with one for each snapshot, once they are ready."""


class _Several:
    """Copies each snapshot once, together with those of its kind."""

    def __init__(self, snapshots: list[Any]) -> None:
        self._snapshots = snapshots
        wholes = [one[0] if type(one) is tuple else one for one in snapshots]
        groups: dict[Callable[[list[Any]], Copies], list[Any]] = {}
        for whole in dict(zip(map(id, wholes), wholes)).values():
            groups.setdefault(_starter(whole), []).append(whole)
        self._groups = [(group, start(group)) for start, group in groups.items()]

    def is_ready(self) -> bool:
        return all(copies.is_ready() for _, copies in self._groups)

    def results(self) -> list[Any]:
        results: dict[int, Any] = {}
        for group, copies in self._groups:
            results.update(zip(map(id, group), copies.results()))
        shared = {id(one[0]) for one in self._snapshots if type(one) is tuple}
        numbers = {key: results[key].reshape(-1).tolist() for key in shared}
        return [
            numbers[id(one[0])][one[1]] if type(one) is tuple else results[id(one)]
            for one in self._snapshots
        ]


_starters: dict[type, Callable[[list[Any]], Copies]] = {tuple: _Several}


def _starter(snapshot: object) -> Callable[[list[Any]], Copies]:
    kind: Any = type(snapshot)
    if kind not in _starters:
        _starters[kind] = (_adapter(snapshot) or kind).start_copies
    return _starters[kind]


def start_fetch(snapshots: list[Any]) -> Copies:
    """Starts to copy snapshots to the host, without waiting for any device.

    A snapshot is what `scalar` or `vector` gave, or an object of a class with a static method
    `start_copies(snapshots) -> Copies`, which is given all the snapshots of that class. A tuple of
    a snapshot and an index stands for one element of it.
    """
    return (_starter(snapshots[0]) if len(snapshots) == 1 else _Several)(snapshots)


# The extension calls plain functions, and no methods, to keep torch.compile from them.
def is_fetched(copies: Copies) -> bool:
    return copies.is_ready()


def collect(copies: Copies, timeout: float = math.inf) -> list[Any]:
    """A number for each scalar, and an array on the host for each vector.

    After an interrupt or a TimeoutError it may be called again.
    """
    if not copies.is_ready() and not poll(copies.is_ready, timeout, _SPIN_SECONDS):
        raise TimeoutError(f"the device did not finish its work within {timeout:g} s")
    return copies.results()


def fetch(snapshots: list[Any], timeout: float = math.inf) -> list[Any]:
    return collect(start_fetch(snapshots), timeout)
