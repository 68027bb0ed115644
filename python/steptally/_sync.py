"""The rest of `steptally sync`: the sinks that need Python."""

from __future__ import annotations

import signal
import sys

from steptally._core import Error, _sync

_CLEAR_LINE = "\r\x1b[K"


def main(dir: str, status: str, *sinks: str) -> int:
    """`status` is the exit status that the program's own sinks have earned."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Each sink continues from its saved position.
    try:
        _sync(dir, list(sinks), _warn, _report)
    except (OSError, ValueError, Error) as error:
        raise Error(_printable(str(error))) from None
    return int(status)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)


def _warn(message: str) -> None:
    _show_progress("")
    print(f"steptally: {_printable(message)}", file=sys.stderr)


def _report(sink: str, rows: int, is_done: bool) -> None:
    counted = "1 row" if rows == 1 else f"{rows:,} rows"
    _show_progress("" if is_done else f"sending: {counted}")
    if is_done:
        print(f"{_printable(sink)} is up to date" + (f": sent {counted}" if rows else ""))
