"""Run.progress: a bar on a terminal, and plain lines in a log file.

A terminal without tqdm, or with TERM=dumb, gets a line every 2 s, and a file or a pipe every 30 s.
Both get one at the end. Control characters in a name are spelled out, and a stream that is closed
or full does not end the loop.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import Any, TextIO, TypeVar

from steptally._core import Run
from steptally._interrupts import pass_on_interrupt, suppress

Item = TypeVar("Item")

# Seconds between updates.
_BAR_INTERVAL = 0.1
_TERMINAL_INTERVAL = 2.0
_LOG_FILE_INTERVAL = 30.0

# What a stream raises when it is closed, full, or cannot encode a name. None may end the loop.
_STREAM_ERRORS = (OSError, ValueError)


def _printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.4g}"


def _metrics(run: Run) -> str:
    shown = run.progress_bar_metrics.copy()  # Another thread may be committing.
    return _printable(", ".join(f"{name}={_number(value)}" for name, value in shown.items()))


def _clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute:02}:{second:02}"


class _Lines:
    def __init__(self, stream: TextIO, title: str, total: int | None, interval: float) -> None:
        self.interval = interval
        self._stream, self._title, self._total = stream, title, total
        self._start = monotonic()

    def show(self, count: int, metrics: str) -> None:
        elapsed = monotonic() - self._start
        place, times = str(count), _clock(elapsed)
        if self._total and count <= self._total:
            place += f"/{self._total} ({100 * count // self._total}%)"
            if 0 < count < self._total:
                times += f"<{_clock(elapsed * (self._total - count) / count)}"
        if count and elapsed:
            slow = count < elapsed
            times += f", {elapsed / count:.2f}s/it" if slow else f", {count / elapsed:.2f}it/s"
        title = self._title and f"{self._title}: "
        self._stream.write(f"{title}{place} [{times}{metrics and ', '}{metrics}]\n")
        self._stream.flush()

    finish = show


class _Bar:
    interval = _BAR_INTERVAL

    def __init__(self, stream: TextIO, title: str, total: int | None) -> None:
        from tqdm import tqdm

        # Updates are throttled here already, so the bar draws each one.
        self._bar: Any = tqdm(
            desc=title,
            total=total,
            file=stream,
            leave=None,  # An inner loop's bar goes away when it ends.
            dynamic_ncols=True,
            mininterval=0,
            miniters=1,
        )

    def show(self, count: int, metrics: str) -> None:
        self._bar.set_postfix_str(metrics, refresh=False)
        self._bar.update(count - self._bar.n)

    def finish(self, count: int, metrics: str) -> None:
        self.show(count, metrics)
        self._bar.close()


def _is_watched(stream: TextIO) -> bool:
    if type(stream).__module__.startswith("ipykernel."):
        return True
    # What schedulers and launchers put in place of a stream may have little more than `write`.
    return hasattr(stream, "isatty") and stream.isatty()


def _display(stream: TextIO, title: str, total: int | None) -> _Bar | _Lines:
    if not _is_watched(stream):
        return _Lines(stream, title, total, _LOG_FILE_INTERVAL)
    if os.environ.get("TERM") != "dumb":
        with suppress(ImportError):
            return _Bar(stream, title, total)
    return _Lines(stream, title, total, _TERMINAL_INTERVAL)


def _follow(run: Run, items: Iterator[Item], title: str, total: int | None) -> Iterator[Item]:
    try:
        display = _display(sys.stderr, title, total)
    except _STREAM_ERRORS as error:
        pass_on_interrupt(error)
        yield from items
        return
    count, due = 0, monotonic() + display.interval
    try:
        for item in items:
            yield item
            del item  # A batch may be large, and the next one is about to be made.
            count += 1
            if monotonic() >= due and count != total:
                with suppress(*_STREAM_ERRORS):
                    display.show(count, _metrics(run))
                due = monotonic() + display.interval
    finally:
        with suppress(*_STREAM_ERRORS):
            display.finish(count, _metrics(run))


def _length(iterable: Any) -> int | None:
    try:
        return len(iterable)
    except (TypeError, NotImplementedError, OverflowError) as error:
        pass_on_interrupt(error)
        return None


def progress(
    run: Run, iterable: Iterable[Item], *, desc: str | None = None, total: int | None = None
) -> Iterator[Item]:
    # Every rank checks the arguments and starts the iteration here, so that they stay in step.
    if desc is not None and not isinstance(desc, str):
        raise TypeError(f"progress() takes a str as desc, not {type(desc).__name__}")
    if total is not None and not hasattr(total, "__index__"):
        raise TypeError(f"progress() takes an int as total, not {type(total).__name__}")
    if total is not None and total < 0:
        raise ValueError(f"progress() takes a total of 0 or more, not {total}")
    total = _length(iterable) if total is None else int(total)
    items = iter(iterable)
    if not run._is_writer or sys.stderr is None:
        return items
    return _follow(run, items, _printable(f"epoch {run.epoch}" if desc is None else desc), total)
