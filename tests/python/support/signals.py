"""Raises a real signal at the call boundaries of the package, and of functions that it calls."""

import inspect
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import steptally

PACKAGE = str(Path(steptally.__file__).parent)


class Preempted(RuntimeError, ValueError, TypeError, OSError):
    """Of every kind that the package has a reason to catch."""


def preempt(number, frame):
    raise Preempted


@contextmanager
def installed(handler):
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, before)


def send():
    signal.raise_signal(signal.SIGUSR1)


@contextmanager
def at_boundaries(visit, also):
    """Calls `visit(place)` as the package, or a function in `also`, calls or returns."""
    codes = {function.__code__ for function in also}

    def profile(frame, event, _):
        code = frame.f_code
        # Python itself drops what is raised while it closes a generator that nobody holds.
        is_closing = code.co_flags & inspect.CO_GENERATOR and event in ("call", "return")
        if (code in codes or code.co_filename.startswith(PACKAGE)) and not is_closing:
            visit((code, frame.f_lasti, event))

    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(None)


def preempt_everywhere(make_job, also=(), but=()):
    """Runs a new job for each boundary, until one meets no new boundary.

    It passes over the files in `but`, and returns the names of the functions that it reached.
    """
    seen, sent = set(), []

    def visit(place):
        if not sent and place not in seen and not place[0].co_filename.endswith(but):
            seen.add(place)
            sent.append(place)
            send()

    with installed(preempt):
        while True:
            job = make_job()
            sent.clear()
            try:
                with at_boundaries(visit, also):
                    job()
            except Preempted:
                continue
            assert not sent, f"the handler's exception was lost at {sent}"
            return {code.co_name for code, *_ in seen}
