"""`Callback.run`: the logging calls of a run, inside a loop that Trainer owns."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

from transformers import Trainer

from steptally import _backends
from steptally._adapter import NO_RANK, AdapterRun
from steptally._core import Error, NonFiniteError, _Reducer
from steptally.transformers._record import Record

TRAINING, EVALUATION, _AGREEMENT, _DERIVED = range(4)
MAX_EARLY_CALLS = 100_000

# Trainer's own names, which are not all in each of its logs.
_TAKEN = frozenset({"loss", "grad_norm", "learning_rate", "num_input_tokens_seen"})


def calling_frame(function: str, of: type | None = None) -> FrameType | None:
    """The nearest call on the stack of that function, or of that method of a class."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        is_named = frame.f_code.co_name == function
        if is_named and (of is None or isinstance(frame.f_locals.get("self"), of)):
            break
        frame = frame.f_back
    return frame


class TrainerRun(AdapterRun):
    """Takes values as a `steptally.Run` does. The callback commits them when Trainer logs."""

    def __init__(self, record: Record) -> None:
        super().__init__(_DERIVED + 1, TRAINING + 1)
        self.callback_metrics: dict[str, Any] = {}
        self.logged_metrics: dict[str, Any] = {}
        self._record = record
        self._model: Any = None
        self._is_connected = False
        self._early_calls = 0  # Trainer evaluates a whole batch before the hook that connects.
        self._is_training = False
        self._is_evaluating = False  # From the end of an evaluation's first batch.
        self._loop: FrameType | None = None  # That of the evaluation, from its first value.

    def update_config(self, values: object) -> None:
        """As `Run.update_config`."""
        self._record.update_config(values)

    def _reducer_for(self, options: Mapping[str, Any]) -> _Reducer:
        if options and (options.get("on_epoch") or not options.get("on_step", True)):
            raise ValueError(
                "under Trainer a window ends at its next log, or with the evaluation, so leave out "
                'on_step and on_epoch; for a point an epoch, set logging_strategy="epoch"'
            )
        is_plainly_training = not self._is_evaluating and getattr(self._model, "training", False)
        evaluates = not is_plainly_training and (self._find_loop() or self._is_evaluating)
        self._early_calls += not self._is_connected
        if self._early_calls > MAX_EARLY_CALLS:
            raise Error(
                f"{MAX_EARLY_CALLS:,} calls are waiting for a Trainer to train or evaluate; "
                "pass the callback to it, as in Trainer(callbacks=[callback])"
            )
        self._reducer.scope = EVALUATION if evaluates else TRAINING
        return self._reducer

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
            self._disconnect()
            self._record.abandon(Error("the training did not reach its end"))
        elif self._is_evaluating and not self._is_training:
            self._disconnect()
        elif self._is_evaluating or not self._is_connected:
            self._reducer.clear(EVALUATION)
        self._is_evaluating, self._loop = False, loop
        return True

    def _leave_evaluation(self) -> None:
        self._is_evaluating, self._loop = False, None

    def _disconnect(self) -> None:
        self._is_connected, self._early_calls = False, 0
        super()._disconnect()

    # All ranks make the calls below together.

    def _connect(self, args: Any) -> None:
        if self._is_connected:  # An exception has left it so.
            self._disconnect()
        backend = "auto" if args.world_size > 1 else "serial"
        self._reducer.connect(_backends.connect(backend, None, args.ddp_timeout))
        self._is_connected, self._early_calls = True, 0

    def _is_true_anywhere(self, fact: bool) -> bool:
        self._reducer.scope = _AGREEMENT
        self._reducer.log("fact", fact, reduce="max")
        _, [(_, _, [result], _)], _ = self._reducer.exchange(0, 0, 1 << _AGREEMENT, 0, 0)
        return bool(result[1])

    def _complete(
        self, logs: dict[str, Any], scope: int, prefix: str, step: int
    ) -> tuple[dict[str, int], NonFiniteError | None]:
        """Closes the windows of `scope`, and adds their results to one of Trainer's logs.

        Their names begin with `prefix`, as in "eval_". It gives the rank at fault for each result
        that is not finite for the first time, and an error to raise once the row is written.
        """
        _, [(_, _, results, sightings)], problem = self._reducer.exchange(0, step, 1 << scope, 0, 0)
        theirs = {name.removeprefix(prefix): value for name, value in logs.items()}
        every, logged, ranks = {}, {}, {}
        for name, value, is_logged, *_ in results:
            free = f"custom/{name}" if name in theirs or name in _TAKEN else name
            every[free] = value
            if is_logged:
                logged[prefix + free] = value
            for metric, _, rank in sightings:
                if metric in (name, name.rpartition("/")[0]):
                    ranks[prefix + free] = rank
        if self._derivations:
            row = {**logs, **theirs, **every}
            sources = [(str(name), value, False, False, False) for name, value in row.items()]
            for name, value, *_ in self._reducer.derive_from(sources, False):
                logged[derived := prefix + name.removeprefix(prefix)] = value
                if sightings:
                    ranks[derived] = NO_RANK
        logs.update(logged)
        self.logged_metrics.update(logs)
        self.callback_metrics.update({prefix + name: value for name, value in every.items()})
        self.callback_metrics.update(logs)
        return ranks, None if problem is None else NonFiniteError(problem)
