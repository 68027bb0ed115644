"""What `define_metric` declares, and what it needs of the rows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from steptally._core import History, _Aggregates
from steptally._tracker.lacking import tell_once
from steptally._tracker.rows import NUMBERS, Row, series_name, whole
from steptally.wandb._lacking import Error

SUMMARY = "summary/"  # The run keeps a summary's own values as series under this.
_AGGREGATES = ("min", "max", "mean", "first", "last")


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
        self._aggregates: dict[str, _Aggregates] = {}  # Of the names with a declared summary.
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
                    self._aggregates_of(name).add(value)

    def _aggregates_of(self, name: str) -> _Aggregates:
        if name not in self._aggregates:
            made = _Aggregates()
            for value in self._earlier.get(name, ()):
                made.add(value)
            self._aggregates.setdefault(name, made)  # Another thread may read the summary.
        return self._aggregates[name]

    def replace(self, row: Row) -> None:
        """Values that the script gives to the summary take the place of all before them."""
        self.latest.update(row)
        for name in row:
            self._aggregates.pop(name, None)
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
        results = self._aggregates_of(name).results() if kinds else {}
        return {f"{name}/{kind}": results[kind] for kind in kinds if results}

    def summarised(self, name: str) -> Row:
        """What the summary shows of one name."""
        if "none" in self.of(name).summary:
            return {}
        return self.aggregates(name) or {name: self.latest[name]}
