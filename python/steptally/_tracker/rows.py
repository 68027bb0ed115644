"""From a dict of anything to a row: one value for each name, of which the last wins."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

from steptally import _media, _values
from steptally._core import Run
from steptally._interrupts import pass_on_interrupt, suppress
from steptally._tracker.lacking import Lacking, tell_once
from steptally._tracker.media import Histogram, Image, Table

MAX_NESTING = 64
MAX_SERIES_OF_A_LIST = 1024
MAX_SERIES_OF_AN_ARRAY = 32  # W&B makes a larger one a histogram, of as many bins.

# These name a row's fields here, and are ordinary keys in W&B. Readers rename them likewise.
_RENAMED = {field: f"logged/{field}" for field in ("step", "epoch", "wall_time")}
EPOCH = _RENAMED["epoch"]
NUMBERS = frozenset((float, int, bool))
_WRITABLE = (Image, Table, Histogram)

Row = dict[str, Any]


def series_name(key: str) -> str:
    return _RENAMED.get(key, key)


def key_of(name: str) -> str:
    """The other way round."""
    key = name.removeprefix("logged/")
    return key if key in _RENAMED else name


def whole(value: Any) -> int | None:
    """The int64 that a value of a row equals, if there is one."""
    is_whole = type(value) in NUMBERS and -(2**63) <= value < 2**63 and value == int(value)
    return int(value) if is_whole else None


def step_of(given: Any) -> int:
    step = whole(given if type(given) is int else _values.scalar(given, True))
    if step is None:
        raise ValueError(f"the step must be a whole number within int64, not {given!r:.100}")
    return step


def row_of(data: Mapping[str, Any]) -> Row:
    """A copy, which later changes to the values do not reach."""
    if type(data) is not dict and not isinstance(data, Mapping):
        raise TypeError(f"log() takes a dict of names and values, not {type(data).__name__}")
    if not {str}.issuperset(map(type, data)):
        for key in data:
            if not isinstance(key, str):
                raise TypeError(f"log() takes strings as names, not {key!r:.100}")
    if NUMBERS.issuperset(map(type, data.values())):
        row = dict(data)
    else:
        row = {}
        _flatten(data, "", row, 0)
    for key, name in _RENAMED.items():
        if key in row:
            row[name] = row.pop(key)
    return row


def _flatten(data: Mapping[Any, Any], prefix: str, row: Row, depth: int) -> None:
    if depth == MAX_NESTING:
        raise ValueError(
            f'cannot log "{prefix:.200}": it is nested {depth} deep, or contains itself'
        )
    for key, value in data.items():
        name = prefix + (key if isinstance(key, str) else str(key))
        if type(value) in NUMBERS:
            row[name] = value
        elif isinstance(value, Mapping):
            _flatten(value, name + "/", row, depth + 1)
        else:
            try:
                row[name] = _kept(value)
            except (TypeError, ValueError) as error:
                _leave_out(name, error, f'cannot log "{name:.200}": {error}')


def _kept(value: Any) -> Any:
    """None, a number, a text, a list of numbers, one of `_WRITABLE`, or a tuple of those."""
    if value is None or isinstance(value, (str, Image, Histogram)):
        return value
    if isinstance(value, Lacking):
        return None
    if isinstance(value, Table):
        return Table(value.columns, value.data)
    if isinstance(value, (list, tuple, range, set)):
        return _kept_list(list(value))
    if hasattr(value, "columns"):
        return Table(dataframe=value)
    if hasattr(value, "shape") and (size := math.prod(value.shape)) != 1:
        if size > MAX_SERIES_OF_AN_ARRAY:
            return Histogram(value, num_bins=MAX_SERIES_OF_AN_ARRAY)
        return _kept_list(_media._listed(value))
    if hasattr(value, "__float__"):
        return _values.scalar(value, True)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    file = _media.file_of(value)
    return str(value) if file is None else Image(file)


def _kept_list(items: list[Any]) -> Any:
    items = [item for item in items if not isinstance(item, Lacking)]
    if all(isinstance(item, _WRITABLE) for item in items):
        return tuple(map(_kept, items))
    if len(items) <= MAX_SERIES_OF_A_LIST:
        with suppress(TypeError, ValueError):
            return [_values.scalar(item, True) for item in items]
    return json.dumps(items, default=_media._plain, ensure_ascii=False)


def _leave_out(name: str, error: Exception, message: str) -> None:
    pass_on_interrupt(error)
    tell_once(f"value {name}", f"{message}. It is left out, and the rest of its row is kept")


def write(run: Run, row: Row, epoch: int | None) -> None:
    """Puts the row into the run's step windows. A value that is refused costs only itself."""
    if epoch is not None and row:
        run.log("epoch", epoch)
    if NUMBERS.issuperset(map(type, row.values())):
        try:
            return run.log_dict(row, reduce="last")
        except ValueError as error:
            pass_on_interrupt(error)
    for name, value in row.items():
        try:
            _write_value(run, name, value)
        except (TypeError, ValueError) as error:
            _leave_out(name, error, str(error))


def _write_value(run: Run, name: str, value: Any) -> None:
    if isinstance(value, (int, float)):
        run.log(name, value, reduce="last")
    elif isinstance(value, str):
        run.log_text(name, value)
    elif isinstance(value, list):
        run.log_vector(name, value, reduce="last")
    elif value is not None:
        for item in value if isinstance(value, tuple) else (value,):
            item._write(run, name)


def epoch_in(row: Row, otherwise: int | None) -> int | None:
    value: Any = row.get(EPOCH)
    epoch = whole(value // 1) if type(value) in NUMBERS else None
    return otherwise if epoch is None else epoch
