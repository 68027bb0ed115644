"""Exact windows that take values on a device, and read them only when a result is wanted."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import torch

from steptally import _core, _values

# A tensor takes hundreds of bytes however small it is, so this many are joined on their device.
_CHUNK = 256


class Window(_core._Window):
    __slots__ = ("_chunks", "_keeps_last", "_loose", "_name")

    def __init__(self, reducer: str, name: str) -> None:
        self._name = name
        self._keeps_last = reducer == "last"
        self._loose: dict[object, list[tuple[Any, Any]]] = {}  # Pairs that can be joined.
        self._chunks: list[list[Any]] = []  # Values and weights, each a tensor or numbers.

    def __new__(cls, reducer: str, name: str) -> Window:
        return super().__new__(cls, reducer)

    def put(self, value: Any, weight: Any) -> None:
        """Each is a number or a snapshot."""
        if self._keeps_last:
            self.clear()
        kind = _kind(value), _kind(weight)
        if kind == (None, None):
            self.add(value, weight)
            return
        pairs = self._loose.setdefault(kind, [])
        pairs.append((value, weight))
        if len(pairs) == _CHUNK:
            self._join(kind)

    def clear(self) -> None:
        super().clear()
        self._loose.clear()
        self._chunks.clear()

    def _join(self, kind: object) -> None:
        columns = zip(*self._loose.pop(kind))
        self._chunks.append([torch.stack(each) if _kind(each[0]) else each for each in columns])

    def _staged(self) -> list[torch.Tensor]:
        for kind in list(self._loose):
            self._join(kind)
        return [each for chunk in self._chunks for each in chunk if isinstance(each, torch.Tensor)]

    def _take(self, fetched: Any) -> None:
        chunks, self._chunks = self._chunks, []
        for chunk in chunks:
            columns = [next(fetched) if isinstance(each, torch.Tensor) else each for each in chunk]
            for value, weight in zip(*columns):
                try:
                    self.add(value, weight)
                except ValueError:
                    message = f'a value of "{self._name}" is left out: its batch_size is {weight}'
                    warnings.warn(message, _core.Warning, stacklevel=1)


def _kind(operand: Any) -> object:
    return (operand.dtype, operand.device) if isinstance(operand, torch.Tensor) else None


def fetch(windows: Iterable[Window], scalars: Iterable[torch.Tensor] = ()) -> list[Any]:
    """Completes `windows` and reads `scalars`, with one transfer for each device."""
    waiting = [window for window in windows if window._loose or window._chunks]
    tensors = [tensor for window in waiting for tensor in window._staged()]
    tensors += scalars
    if not tensors:
        return []
    fetched = iter(_values.fetch(tensors))
    for window in waiting:
        window._take(fetched)
    return list(fetched)
