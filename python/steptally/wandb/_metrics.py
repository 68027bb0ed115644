"""What `define_metric` declares, and `wandb.summary`."""

from __future__ import annotations

import math
import operator
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

from steptally._core import History
from steptally.wandb._lacking import Error, tell_once
from steptally.wandb._rows import NUMBERS, Row, key_of, row_of, series_name, whole

SUMMARY = "summary/"  # The run keeps a summary's own values as series under this.


def _unless_nan(pick: Callable[[list[float]], float]) -> Callable[[list[float]], float]:
    return lambda values: math.nan if any(each != each for each in values) else pick(values)


_AGGREGATES: dict[str, Callable[[list[float]], float]] = {
    "min": _unless_nan(min),
    "max": _unless_nan(max),
    "mean": statistics.mean,
    "first": operator.itemgetter(0),
    "last": operator.itemgetter(-1),
}


class Metric(NamedTuple):
    name: str
    step_metric: str | None = None
    summary: tuple[str, ...] = ()


class Metrics:
    """The declarations, and the values of the finished rows as far as those need them."""

    def __init__(self) -> None:
        self.latest: Row = {}
        self.declared: dict[str, Metric] = {}
        self._found: dict[str, Metric] = {}
        self._values: dict[str, list[float]] = {}  # Of the names with a declared summary.
        self._earlier: dict[str, Iterable[float]] = {}  # From before a resume.
        self._unfit_axes: set[str] = set()

    def declare(self, metric: Metric, overwrite: bool) -> Metric:
        if not metric.name or "*" in metric.name[:-1]:
            raise Error(f"define_metric() takes a name, with a * only at its end: {metric.name!r}")
        if unknown := set(metric.summary) - {*_AGGREGATES, "none", "copy"}:
            raise Error(
                f"define_metric() has no summary {min(unknown)!r}: {', '.join(_AGGREGATES)}"
            )
        name = series_name(metric.name)
        if not overwrite and (earlier := self.declared.get(name)):
            summary = tuple(dict.fromkeys(earlier.summary + metric.summary))
            metric = Metric(metric.name, metric.step_metric or earlier.step_metric, summary)
        self.declared[name] = metric
        self._found.clear()
        return metric

    def of(self, name: str) -> Metric:
        """Its own declaration, or else the longest pattern that it matches."""
        if (metric := self._found.get(name)) is None:
            patterns = [
                key for key in self.declared if key[-1] == "*" and name.startswith(key[:-1])
            ]
            key = name if name in self.declared else max(patterns, key=len, default="")
            metric = self._found[name] = self.declared.get(key) or Metric(name)
        return metric

    def take(self, row: Row) -> None:
        self.latest.update(row)
        if self.declared:
            for name, value in row.items():
                if self.of(name).summary and type(value) in NUMBERS:
                    self._values.setdefault(name, []).append(value)

    def replace(self, row: Row) -> None:
        """Values that the script gives to the summary take the place of all before them."""
        self.latest.update(row)
        for name in row:
            self._values.pop(name, None)
            self._earlier.pop(name, None)

    def forget(self, path: str) -> None:
        for name in [name for name in self.latest if f"{name}/".startswith(f"{path}/")]:
            self.replace({name: None})
            del self.latest[name]

    def continue_from(self, history: History) -> None:
        """A resumed run's summary goes on from its series."""
        series = [history[name] for name in history]
        self._earlier = {each.name: each.values for each in series}
        self.latest = {each.name: each.values[-1] for each in series}
        for each in series:
            name = each.name.removeprefix(SUMMARY)
            head, _, kind = name.rpartition("/")
            if name != each.name:
                del self.latest[each.name]
                is_aggregate = kind in _AGGREGATES and head in history
                is_outdated = name in history and history[name].wall_times[-1] > each.wall_times[-1]
                if not is_aggregate and not is_outdated:
                    self.replace({name: each.values[-1]})

    def step_on(self, axis: str | None, otherwise: int) -> int:
        """The latest value of a step metric, if it is one that can be a step."""
        value = self.latest.get(series_name(axis)) if axis else None
        if axis is None or value is None or axis in self._unfit_axes:
            return otherwise
        if (step := whole(value)) is None:
            self._unfit_axes.add(axis)
            tell_once(
                f"axis {axis}",
                f'the step metric "{axis}" is {value!r:.100}, and a step is a whole number, so its '
                f"metrics keep W&B's own step; plot them with --against {series_name(axis)}",
            )
        return otherwise if step is None else step

    def aggregates(self, name: str) -> Row:
        kinds = [kind for kind in self.of(name).summary if kind in _AGGREGATES]
        values = [*self._earlier.get(name, ()), *self._values.get(name, ())] if kinds else []
        return {f"{name}/{kind}": _AGGREGATES[kind](values) for kind in kinds} if values else {}

    def summarised(self, name: str) -> Row:
        """What the summary shows of one name."""
        if "none" in self.of(name).summary:
            return {}
        return self.aggregates(name) or {name: self.latest[name]}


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
