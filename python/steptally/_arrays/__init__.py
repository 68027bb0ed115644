"""What the collectives need of an array library. Each module named after one provides it."""

from __future__ import annotations

import contextlib
import importlib
import sys
from abc import ABC, abstractmethod
from typing import Any

from steptally._interrupts import pass_on_interrupt

_ARRAY_TYPES = {"torch": "Tensor", "numpy": "ndarray", "jax": "Array"}


class Library(ABC):
    """Dtypes go by their names, such as "bfloat16"."""

    name: str
    noun: str  # For messages.
    math: Any  # The module, for the functions that all three libraries name alike.

    @property
    def host(self) -> Library:
        """The library whose arrays `to_host` gives."""
        return self

    @abstractmethod
    def plain(self, array: Any) -> Any:
        """The values alone, which may share memory with `array`. TypeError if they are not here."""

    @abstractmethod
    def dtype(self, array: Any) -> str: ...

    @abstractmethod
    def device_type(self, array: Any) -> str: ...

    @abstractmethod
    def default_float(self) -> str:
        """The dtype that dividing integers gives."""

    @abstractmethod
    def copy(self, array: Any, dtype: str | None = None) -> Any:
        """A contiguous array of its own."""

    def contiguous(self, array: Any) -> Any:
        """As the channels' collectives need it, which take no numpy array to gather."""
        return array

    def ignoring_overflow(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    @abstractmethod
    def cast(self, array: Any, dtype: str) -> Any:
        """`array` itself if it has that dtype."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: str, device_type: str) -> Any: ...

    @abstractmethod
    def to_host(self, array: Any) -> Any: ...

    @abstractmethod
    def place(self, array: Any, like: Any) -> Any:
        """`array`, which may be a host array, as one of this library on the device of `like`."""

    @abstractmethod
    def to_bytes(self, array: Any) -> bytearray: ...

    @abstractmethod
    def from_bytes(self, data: bytearray, dtype: str, shape: tuple[int, ...]) -> Any:
        """A host array, which takes over `data`."""


def library_named(name: str) -> Library:
    library: Library = importlib.import_module(f"{__name__}.{name}").LIBRARY
    return library


def library_of(value: object) -> Library | None:
    """None for what is no array. It imports no library that the program has not."""
    for name, array_type in _ARRAY_TYPES.items():
        if isinstance(value, getattr(sys.modules.get(name), array_type, ())):
            return library_named(name)
    return None


def host_view(array: Any) -> Any:
    """A numpy array over the same memory, if there can be one that is writable; else None."""
    library = library_of(array)
    if library is None or library.name == "jax" or library.device_type(array) != "cpu":
        return None
    try:
        return array if library.name == "numpy" else array.numpy()
    except RuntimeError as error:  # torch without numpy.
        pass_on_interrupt(error)
        return None
