"""What stands in for a feature of W&B that steptally lacks, and says so once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from steptally._telling import tell

_told: set[str] = set()


def tell_once(topic: str, message: str) -> None:
    if topic not in _told:
        _told.add(topic)
        tell(message)


def tell_lacking(feature: str) -> None:
    tell_once(feature, f"steptally.wandb has no {feature}; the job goes on without it")


class Lacking:
    """A feature's name. Calling it, or anything under it, says once that it does nothing.

    What it returns takes whatever a script does next with an artifact, a chart or an API.
    `present` are the names, at any depth under it, that do work.
    """

    def __init__(self, feature: str, **present: object) -> None:
        self._feature, self._present = feature, present

    def __call__(self, *arguments: Any, **options: Any) -> Lacking:
        tell_lacking(self._feature)
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Libraries probe for such names.
            raise AttributeError(name)
        return self._present.get(name, self)

    def _itself(self, *arguments: object) -> Lacking:
        return self

    def _nothing(self, *arguments: object) -> None:
        pass

    __getitem__ = __enter__ = __or__ = __ror__ = __add__ = __radd__ = __truediv__ = _itself
    __setitem__ = __delitem__ = __exit__ = _nothing

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __len__(self) -> int:
        return 0

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<steptally.wandb has no {self._feature}>"

    __fspath__ = __repr__  # A file that is looked for in a download is missed under this name.

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, Lacking) and value._feature == self._feature

    def __mro_entries__(self, bases: object) -> tuple[type]:
        def take_anything(_: object, *arguments: Any, **options: Any) -> None:
            self()

        return (type(self._feature, (), {"__init__": take_anything}),)
