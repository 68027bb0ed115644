"""`Callback.run`: the logging calls of a run, inside a loop that Trainer owns."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, SupportsFloat, TypeVar

import torch
from transformers import Trainer

from steptally._core import Error, Run
from steptally.transformers._record import Record
from steptally.transformers._windows import Results, Windows, already_told

# Trainer's own names, which are not all in each of its logs.
_TAKEN = frozenset({"loss", "grad_norm", "learning_rate", "num_input_tokens_seen"})

_Method = TypeVar("_Method", bound=Callable[..., None])
# torch.compile cannot follow a walk up the stack.
_untraced: Callable[[_Method], _Method] = torch.compiler.disable


def calling_frame(function: str, of: type | None = None) -> FrameType | None:
    """The nearest call on the stack of that function, or of that method of a class."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        is_named = frame.f_code.co_name == function
        if is_named and (of is None or isinstance(frame.f_locals.get("self"), of)):
            break
        frame = frame.f_back
    return frame


class TrainerRun:
    """Takes values as a `steptally.Run` does. The callback commits them when Trainer logs."""

    def __init__(self, record: Record) -> None:
        self.callback_metrics: dict[str, Any] = {}
        self.logged_metrics: dict[str, Any] = {}
        self._record = record
        self._training, self._evaluation = Windows(), Windows()
        self._model: Any = None
        self._is_training = False
        self._is_evaluating = False  # From the end of an evaluation's first batch.
        self._loop: FrameType | None = None  # That of the evaluation, from its first value.
        self._derivations: Run | None = None
        self._derived: set[str] = set()
        self._sources: set[str] = set()

    @_untraced
    def log(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log`."""
        self._windows(options).add("log", arguments, options)

    @_untraced
    def log_dict(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log_dict`."""
        self._windows(options).add("log_dict", arguments, options)

    @_untraced
    def log_samples(self, *arguments: Any, **options: Any) -> None:
        """As `Run.log_samples`."""
        self._windows(options).add("log_samples", arguments, options)

    def derive(self, name: str, function: Callable[..., SupportsFloat], /, *sources: str) -> None:
        """As `Run.derive`. A source may also be one of Trainer's own, such as "loss"."""
        if self._derivations is None:
            self._derivations = Run(backend="serial")
        self._derivations.derive(name, function, *sources)
        self._derived.add(name)
        self._sources.update(sources)

    def update_config(self, values: object) -> None:
        """As `Run.update_config`."""
        self._record.update_config(values)

    def _windows(self, options: Mapping[str, Any]) -> Windows:
        if options and (options.get("on_epoch") or not options.get("on_step", True)):
            raise ValueError(
                "under Trainer a window ends at its next log, or with the evaluation, so leave out "
                'on_step and on_epoch; for a point an epoch, set logging_strategy="epoch"'
            )
        if not self._is_evaluating and getattr(self._model, "training", False):
            return self._training
        return self._evaluation if self._find_loop() or self._is_evaluating else self._training

    def _find_loop(self) -> bool:
        """Whether an evaluation loop is the caller.

        No hook marks the start of one, and the model stays in eval mode after it. Nor does a hook
        mark an exception, so a new loop is where the remains of one come to light.
        """
        loop = calling_frame("evaluation_loop")
        if loop is None or loop is self._loop:
            return loop is not None
        if self._is_training and calling_frame("train", Trainer) is None:
            self._is_training = False
            self._training.drop()
            self._evaluation.drop()
            self._record.abandon(Error("the training did not reach its end"))
        elif self._is_evaluating or not self._evaluation.is_open:
            self._evaluation.drop()
        self._is_evaluating, self._loop = False, loop
        return True

    def _leave_evaluation(self) -> None:
        self._is_evaluating, self._loop = False, None

    def _additions(self, results: Results, logs: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        """What one of Trainer's logs gains. Its names begin with `prefix`, as in "eval_"."""
        theirs = {name.removeprefix(prefix): value for name, value in logs.items()}
        every, logged = {}, {}
        for name, value in results.every.items():
            free = f"custom/{name}" if name in theirs or name in _TAKEN else name
            every[free] = value
            if name in results.logged:
                logged[prefix + free] = results.logged[name]
        for name, value in self._derive({**logs, **theirs, **every}).items():
            logged[prefix + name.removeprefix(prefix)] = value
        self.logged_metrics.update({**logs, **logged})
        self.callback_metrics.update({prefix + name: value for name, value in every.items()})
        self.callback_metrics.update({**logs, **logged})
        return logged

    def _derive(self, row: Mapping[str, Any]) -> dict[str, Any]:
        if self._derivations is None:
            return {}
        self._derivations.logged_metrics.clear()
        # A derived name that is also in the row goes along, to be refused.
        known = {name: row[name] for name in row if name in self._sources or name in self._derived}
        self._derivations.log_dict(known, reduce="last", logger=False)
        with already_told(known.values()):
            self._derivations.commit()
        return dict(self._derivations.logged_metrics)
