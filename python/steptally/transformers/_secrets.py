"""Takes the secrets out of training arguments, so that not even the run log has them."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

from steptally._config import MAX_DEPTH, _is_collection, _members, _text
from steptally._core import _is_secret, _masked


def without_secrets(value: Any, within: tuple[int, ...] = ()) -> object:
    """A copy made of dicts, lists, numbers and text."""
    if value is None or isinstance(value, (int, float)):
        return value
    if id(value) in within or len(within) == MAX_DEPTH:
        return "..."
    within = (*within, id(value))
    if (members := _members(value)) is not None:
        return {
            name: without_secrets(member, within)
            for name, member in members
            if not _is_secret(_text(name), isinstance(member, (int, float)))
        }
    if _is_collection(value):
        items = sorted(value, key=repr) if isinstance(value, Set) else value
        copies = [without_secrets(item, within) for item in items]
        return ["***" if _is_argument(*pair) else pair[1] for pair in zip([None, *copies], copies)]
    return _masked(_text(value))


def _is_argument(flag: object, value: object) -> bool:
    """Whether the two are as "--token" and its secret."""
    is_value = isinstance(value, str) and not value.startswith("-")
    return is_value and isinstance(flag, str) and _masked(f"{flag} x") == f"{flag} ***"
