"""Finds the leaves of a config, whatever objects it is made of.

A numpy scalar, or a 0-d array or tensor, is its `item()`. A set is sorted, and within a list NaN
and infinities are strings.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, TypeVar

from steptally._interrupts import pass_on_interrupt, suppress

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
MAX_TEXT = 64 << 20

_Part = TypeVar("_Part")
_INT64 = range(-(2**63), 2**63)
_NONFINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def _members(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """The keys and values of anything that has named parts, or None."""
    if isinstance(value, Mapping):
        return value.items()
    if hasattr(type(value), "__dataclass_fields__"):
        names = (field.name for field in sys.modules["dataclasses"].fields(value))
        return [(name, getattr(value, name)) for name in names if hasattr(value, name)]
    namespace = getattr(sys.modules.get("argparse"), "Namespace", SimpleNamespace)
    return vars(value).items() if isinstance(value, (namespace, SimpleNamespace)) else None


def _is_collection(value: object) -> bool:
    return isinstance(value, (Sequence, Set)) and not isinstance(
        value, (str, bytes, bytearray, range)
    )


def _text(value: object) -> str:
    try:
        text = str.__str__(value) if isinstance(value, str) else str(value)
    except Exception as error:
        pass_on_interrupt(error)
        text = f"<{type(value).__name__}>"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _simple(value: Any) -> bool | int | float | str | None:
    if getattr(type(value), "item", None) and getattr(value, "shape", None) == ():
        with suppress(RuntimeError):  # A tensor on the meta device has none.
            value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, float) else _text(value)


class _Walk:
    def __init__(self) -> None:
        self.leaves: dict[str, object] = {}
        self._open: list[int] = []
        self._seen = 0
        self._characters = 0

    @contextmanager
    def _inside(self, container: object, key: str) -> Iterator[None]:
        if id(container) in self._open:
            raise ValueError(f"the config contains itself at {key!r:.200}")
        if len(self._open) == MAX_DEPTH:
            raise ValueError(f"the config is nested more than {MAX_DEPTH} deep at {key!r:.200}")
        self._open.append(id(container))
        yield
        self._open.pop()

    def _count(self, key: str) -> None:
        self._seen += 1
        if self._seen > MAX_VALUES:
            raise ValueError(f"the config passes {MAX_VALUES:,} values at {key!r:.200}")

    def _measured(self, part: _Part, key: str) -> _Part:
        """Refuses early what the core would, since each use of a shared text makes a copy."""
        if isinstance(part, str):
            self._characters += len(part)
            if self._characters > MAX_TEXT:
                raise ValueError(
                    f"the config passes {MAX_TEXT >> 20} MiB at {key!r:.200}; keep data in a file, "
                    "and its path in the config"
                )
        return part

    def _for_json(self, value: Any, key: str) -> object:
        self._count(key)
        if (members := _members(value)) is not None:
            with self._inside(value, key):
                return {
                    self._measured(_text(name), key): self._for_json(member, key)
                    for name, member in members
                }
        if _is_collection(value):
            with self._inside(value, key):
                items = [self._for_json(item, key) for item in value]
            # A set's order changes from process to process, which would look like a new value.
            return sorted(items, key=repr) if isinstance(value, Set) else items
        value = self._measured(_simple(value), key)
        finite = not isinstance(value, float) or math.isfinite(value)
        return value if finite else _NONFINITE[str(value)]

    def _json(self, value: object, key: str) -> bytes:
        import json

        return json.dumps(self._for_json(value, key), ensure_ascii=False).encode()

    def add_members(self, value: object, members: Iterable[tuple[Any, Any]], prefix: str) -> None:
        with self._inside(value, prefix[:-1]):
            for name, member in members:
                self._add(member, prefix + _text(name).replace("\\", "\\\\").replace("/", "\\/"))

    def _add(self, value: object, key: str) -> None:
        self._count(self._measured(key, key))
        if members := _members(value):
            self.add_members(value, members, key + "/")
        elif members is not None or _is_collection(value):
            self.leaves[key] = self._json(value, key)
        else:
            leaf = self._measured(_simple(value), key)
            too_wide = isinstance(leaf, int) and leaf not in _INT64
            self.leaves[key] = self._json(leaf, key) if too_wide else leaf


def leaves(config: object) -> dict[str, object]:
    """Each leaf by its path: None, a bool, an int64, a float, a str, or JSON as bytes."""
    members = _members(config)
    if members is None:
        raise TypeError(
            "a config must be a mapping, a dataclass or an argparse.Namespace, not a value of type "
            + type(config).__name__
        )
    walk = _Walk()
    walk.add_members(config, members, "")
    return walk.leaves


class _ReadOnly(dict[str, Any]):
    """A change would never reach the run. Its copies are plain dicts."""

    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("run.config cannot be changed in place; call run.update_config(values)")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def read_only(config: dict[str, Any]) -> dict[str, Any]:
    return _ReadOnly(
        (key, read_only(value) if isinstance(value, dict) else value)
        for key, value in config.items()
    )
