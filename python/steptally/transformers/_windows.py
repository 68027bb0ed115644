"""The open windows of training, or of an evaluation: a run on all ranks, with no folder."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from steptally._core import Error, NonFiniteError, Run, Warning

MAX_EARLY_CALLS = 100_000


class Results(NamedTuple):
    every: dict[str, Any]
    logged: dict[str, Any]
    error: NonFiniteError | None  # To raise once the row is written.


@contextmanager
def already_told(results: Iterable[Any]) -> Iterator[None]:
    """While results are passed to another run. Their own has warned of a NaN, and knew its rank."""
    if all(math.isfinite(result) for result in results if isinstance(result, float)):
        yield
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", '".*" was (NaN|infinite) at step', Warning)
        yield


def _as_it_is_now(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if isinstance(value, Mapping):
        return {name: _as_it_is_now(member) for name, member in value.items()}
    if isinstance(value, (list, Iterator)):
        return [_as_it_is_now(item) for item in value]
    return copy.copy(value)


class Windows:
    """All ranks make each call but `add` and `drop` together."""

    def __init__(self) -> None:
        self._run: Run | None = None
        self._blank: dict[str, Any] = {}
        # Trainer evaluates a whole batch before its first hook, where the ranks can connect.
        self._early_calls: list[Any] = []

    @property
    def is_open(self) -> bool:
        return self._run is not None

    def add(self, method: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        if self._run is not None:
            getattr(self._run, method)(*arguments, **options)
        elif len(self._early_calls) < MAX_EARLY_CALLS:
            self._early_calls.append(_as_it_is_now([method, list(arguments), options]))
        else:
            raise Error(
                f"{MAX_EARLY_CALLS:,} calls are waiting for a Trainer to train or evaluate; "
                "pass the callback to it, as in Trainer(callbacks=[callback])"
            )

    def open(self, backend: str, timeout: float) -> None:
        self._disconnect()
        self._run = Run(backend=backend, timeout=timeout)
        self._blank = self.save()

    def add_early_calls(self) -> None:
        calls, self._early_calls = self._early_calls, []
        for call in calls:
            self.add(*call)

    def reduce(self, step: int) -> Results:
        assert self._run is not None
        views = self._run.callback_metrics, self._run.logged_metrics
        for view in views:
            view.clear()
        error = None
        try:
            self._run.commit(step)
        except NonFiniteError as raised:
            error = raised
        return Results(dict(self._run.callback_metrics), dict(self._run.logged_metrics), error)

    def is_true_anywhere(self, fact: bool) -> bool:
        """For windows that hold nothing yet."""
        name = "steptally: true on some rank"
        self.add("log", (name, fact), {"reduce": "max"})
        return bool(self.reduce(0).every[name])

    def save(self) -> dict[str, Any]:
        assert self._run is not None
        self._run.flush()
        return self._run.state_dict()

    def load(self, state: Mapping[str, Any]) -> None:
        assert self._run is not None
        self._run.load_state_dict(state)

    def reset(self) -> None:
        """Empties the windows and the totals, and restarts the clock of the rates."""
        self.load(self._blank)

    def close(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.close()

    def drop(self) -> None:
        """Forgets every value, and closes."""
        self._early_calls = []
        self._disconnect()

    def _disconnect(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.__exit__(SystemExit, SystemExit(), None)
