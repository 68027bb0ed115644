"""Changes attributes of Lightning's objects for a while."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from types import MethodType
from typing import Any

Change = tuple[object, str, object]  # An object, the name of an attribute, and its new value.


def patch(*changes: Change) -> ExitStack:
    """Makes the changes at once. Closing what it gives, or leaving its `with`, undoes them."""
    undo = ExitStack()
    for holder, name, value in changes:
        own = vars(holder)
        if name in own:
            undo.callback(own.update, {name: own[name]})
        else:
            undo.callback(own.pop, name, None)
        own[name] = value
    return undo


def around(holder: object, name: str, hook: Callable[..., Any]) -> Change:
    """To a method that calls `hook(holder, original, ...)`, and that pickles as the original."""
    original = getattr(holder, name)

    def method(self: object, *arguments: Any, **keywords: Any) -> Any:
        return hook(self, original, *arguments, **keywords)

    method.__name__ = name
    return holder, name, MethodType(method, holder)


def wrap(holder: object, **hooks: Callable[..., Any]) -> ExitStack:
    return patch(*(around(holder, name, hook) for name, hook in hooks.items()))
