"""What the adapters of Lightning and Trainer share: a run's logging calls, and its record.

Their frameworks decide when windows close, and let only one rank write. So all ranks log to a
reducer, and that rank gives its results to a run of its own, which never communicates.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, SupportsFloat, TypeVar, Union

import torch

from steptally._core import Run, _adapter_timer, _Reducer, _Scope, _Timer

NO_RANK = -1
Resume = Union[bool, Literal["new"]]

_Method = TypeVar("_Method", bound=Callable[..., Any])
_untraced: Callable[[_Method], _Method] = torch.compiler.disable


class AdapterRun:
    """Takes values as a `steptally.Run` does. The adapter closes the windows."""

    def __init__(self, scope_count: int, saved_count: int) -> None:
        self._scope_counts = scope_count, saved_count
        self._derivations: list[tuple[Any, ...]] = []
        self._made: _Reducer | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_made": None}

    def __deepcopy__(self, memo: object) -> AdapterRun:
        """A copy of a model that holds it logs to the same run."""
        return self

    @_untraced
    def log(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log`."""
        self._scope_for(options).log(*arguments, **options)

    @_untraced
    def log_dict(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log_dict`."""
        self._scope_for(options).log_dict(*arguments, **options)

    @_untraced
    def log_samples(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log_samples`."""
        self._scope_for(options).log_samples(*arguments, **options)

    @_untraced
    def log_grad_norms(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log_grad_norms`."""
        self._scope_for({}).log_grad_norms(*arguments, **options)

    @_untraced
    def log_histograms(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log_histograms`."""
        self._scope_for({}).log_histograms(*arguments, **options)

    @_untraced
    def log_gpu_memory(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log_gpu_memory`."""
        self._scope_for({}).log_gpu_memory(*arguments, **options)

    @_untraced
    def log_vector(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log_vector`."""
        self._scope_for(options).log_vector(*arguments, **options)

    @_untraced
    def log_system(self, **options: Any) -> None:
        """As `Run.log_system`."""
        self._scope_for({}).log_system(**options)

    @_untraced
    def timer(self, *arguments: Any, **options: Any) -> _Timer:
        """As `Run.timer`. A block counts in the window that is open at its end."""
        return _adapter_timer(self, options, *arguments, **options)

    @_untraced
    def _scope_for_timer(self, options: Mapping[str, Any]) -> _Scope:
        return self._scope_for(options)

    @_untraced
    def log_text(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log_text`."""
        self._scope_for({}).log_text(*arguments, **options)

    @_untraced
    def log_table(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log_table`."""
        self._scope_for({}).log_table(*arguments, **options)

    @_untraced
    def log_image(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log_image`."""
        self._scope_for({}).log_image(*arguments, **options)

    def derive(self, name: str, function: Callable[..., SupportsFloat], /, *sources: str) -> None:
        """As `Run.derive`. A source may also be a value that the framework logs."""
        self._reducer.derive(name, function, *sources)
        self._derivations.append((name, function, *sources))

    def _scope_for(self, options: Mapping[str, Any]) -> _Scope:
        """The scope that a call with these options belongs to."""
        raise NotImplementedError

    def _is_current(self) -> bool:
        """Whether `steptally.current()` may give it now, once `_make_current` has been called."""
        raise NotImplementedError

    @property
    def _reducer(self) -> _Reducer:
        """It takes values before the ranks have connected."""
        if self._made is None:
            self._made = _Reducer(*self._scope_counts)
            for derivation in self._derivations:
                self._made.derive(*derivation)
        return self._made

    def _disconnect(self) -> None:
        """Forgets every value, and waits for no rank."""
        reducer, self._made = self._made, None
        if reducer is not None:
            reducer.close()


def open_record(
    dir: str | os.PathLike[str] | None,
    sinks: Any,
    resume: Resume,
    again: bool,
    kind: type[Run] = Run,
    **options: Any,
) -> Run:
    """A run that this process opens `again` is continued with no warning."""
    options.update(resume=again or resume, _is_record=True, _is_reopened=again)
    return kind(dir, sinks=sinks, backend="serial", **options)


def tell_nonfinite(
    record: Run, row: Mapping[str, Any], step: int, ranks: Mapping[str, int], otherwise: int
) -> list[str]:
    """Before `row` is logged to `record`, which would blame its own rank.

    `ranks` has the names of which a reducer has warned already, each with the rank at fault. It
    gives the warnings for the others, which wait for the row since a filter may make them errors.
    """
    messages = []
    for name, value in row.items():
        if isinstance(value, float) and not math.isfinite(value):
            message = record._tell_nonfinite(name, value, step, ranks.get(name, otherwise))
            if message and name not in ranks:
                messages.append(message)
    return messages
