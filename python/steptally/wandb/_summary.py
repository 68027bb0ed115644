"""`wandb.summary`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

from steptally._tracker.rows import Row, key_of, row_of, series_name
from steptally.wandb._metrics import Metrics


class Summary(MutableMapping[str, Any]):
    """The latest value of each name, or what was declared or set in its place.

    Names are flat. The part of one before a "/" gives a view of all that are under it.
    """

    _metrics: Metrics
    _record: Callable[[Row], None]
    _prefix: str

    def __init__(self, metrics: Metrics, record: Callable[[Row], None], prefix: str = "") -> None:
        vars(self).update(_metrics=metrics, _record=record, _prefix=prefix)

    def _under(self, path: str) -> Row:
        """The entries whose names start so."""
        related = [n for n in self._metrics.latest if n.startswith(path) or path.startswith(n)]
        entries = (entry for name in related for entry in self._metrics.summarised(name).items())
        return {name: value for name, value in entries if name.startswith(path)}

    def __getitem__(self, key: str) -> Any:
        name = series_name(f"{self._prefix}{key}")
        entries = self._under(name)
        if name in entries:
            return entries[name]
        if any(each.startswith(name + "/") for each in entries):
            return Summary(self._metrics, self._record, name + "/")
        raise KeyError(key)

    def __getattr__(self, key: str) -> Any:
        if key.startswith("__") or key not in self:
            raise AttributeError(f"the summary has no {key!r}")
        return self[key]

    def update(self, d: Any = (), /, **more: Any) -> None:
        """Sets values, which the run keeps under `summary/`."""
        row = row_of({f"{self._prefix}{key}": value for key, value in dict(d, **more).items()})
        self._record(row)
        self._metrics.replace(row)

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    __setattr__ = __setitem__

    def __delitem__(self, key: str) -> None:
        self._metrics.forget(series_name(f"{self._prefix}{key}"))

    __delattr__ = __delitem__

    def __iter__(self) -> Iterator[str]:
        return iter(self._as_dict())

    def __len__(self) -> int:
        return len(self._under(self._prefix))

    def _as_dict(self) -> Row:
        entries = self._under(self._prefix).items()
        return {key_of(name[len(self._prefix) :]): each for name, each in entries}

    def __repr__(self) -> str:
        return repr(self._as_dict())

    def __reduce__(self) -> tuple[type[Row], tuple[Mapping[str, Any]]]:
        return dict, (self._as_dict(),)
