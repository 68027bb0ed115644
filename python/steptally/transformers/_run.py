"""`Callback.run`: the logging calls of a run, inside a loop that Trainer owns.

Trainer gives each row its `step`, `epoch` and `wall_time`, so the user's are ignored, with a
warning. Media go with Trainer's next log, and an evaluation's names get its prefix. The rate of an
evaluation outside `train` has no true start, so its clock starts after the first batch; Trainer's
`eval_samples_per_second` is better there.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from types import FrameType
from typing import Any, NamedTuple

from steptally import _backends
from steptally._adapter import NO_RANK, AdapterRun
from steptally._core import Error, _Scope
from steptally._interrupts import suppress
from steptally.transformers import _stack
from steptally.transformers._record import Nonfinite, Record

# The reducer's scopes. A checkpoint holds the first two. _LOSSES has Trainer's own losses, only to
# find those that are not finite. _INNER is for an evaluation that starts within another's loop.
TRAINING, _LOSSES, EVALUATION, _INNER, _AGREEMENT, _DERIVED = range(6)
MAX_EARLY_CALLS = 100_000

# Trainer's own names, which are not all in each of its logs.
_TAKEN = frozenset({"loss", "grad_norm", "learning_rate", "num_input_tokens_seen"})


class TrainerRun(AdapterRun):
    """Takes values as a `steptally.Run` does. The callback commits them when Trainer logs."""

    def __init__(self, record: Record) -> None:
        super().__init__(_DERIVED + 1, _LOSSES + 1)
        self.callback_metrics: dict[str, Any] = {}
        self.logged_metrics: dict[str, Any] = {}
        self._record = record

    @property
    def dir(self) -> str | None:
        """As `Run.dir`, on rank 0 once Trainer has begun. Otherwise it is None."""
        return self._record.facts.dir

    @property
    def id(self) -> str | None:
        """As `Run.id`, on rank 0 once Trainer has begun. Otherwise it is None."""
        return self._record.facts.id

    @property
    def config(self) -> dict[str, Any]:
        """As `Run.config`, on rank 0 once Trainer has begun. Otherwise it is empty."""
        return self._record.facts.config

    def update_config(self, values: object) -> None:
        """As `Run.update_config`."""
        self._record.update_config(values)


class Results(NamedTuple):
    logged: dict[str, Any]
    attachments: bytes
    nonfinite: Nonfinite
    error: Exception | None  # To raise once the row is written.


class Windows(TrainerRun):
    """The callback's side of the run: which windows a value goes to, and how they close."""

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.is_connected = False
        self.is_training = False
        self.is_evaluating = False  # From an evaluation's first hook.
        self.summary: dict[str, Any] | None = None  # The evaluation's results, once it has them.
        self._loop: FrameType | None = None  # That of the evaluation, from its first value.
        self._early_calls = 0  # Trainer evaluates a whole batch before the hook that connects.

    def _is_current(self) -> bool:
        callbacks = () if self.is_connected else _stack.evaluating_callbacks()
        return self.is_connected or any(getattr(each, "run", None) is self for each in callbacks)

    def _scope_for(self, options: Mapping[str, Any]) -> _Scope:
        if options and (options.get("on_epoch") or not options.get("on_step", True)):
            raise ValueError(
                "under Trainer a window ends at its next log, or with the evaluation, so leave out "
                'on_step and on_epoch; for a point an epoch, set logging_strategy="epoch"'
            )
        depth = self.follow_loops()
        self._early_calls += not self.is_connected
        if self._early_calls > MAX_EARLY_CALLS:
            raise Error(
                f"{MAX_EARLY_CALLS:,} calls are waiting for a Trainer to train or evaluate; "
                "pass the callback to it, as in Trainer(callbacks=[callback])"
            )
        is_evaluating = depth or self.is_evaluating
        scope = _INNER if depth > 1 else EVALUATION if is_evaluating else TRAINING
        return self._reducer.scope(scope)

    def follow_loops(self) -> int:
        """How many evaluation loops the caller is in.

        No hook marks the start of one. Nor does a hook mark an exception, so a new loop is where
        the remains of one come to light.
        """
        loops = _stack.evaluation_loops()
        if not loops or loops[-1] is self._loop:
            return len(loops)
        if self.is_training and not _stack.is_in_train():
            self.disconnect()
            self._record.abandon(Error("the training did not reach its end"))
        elif self.is_evaluating and not self.is_training:
            self.disconnect()
        elif self._loop or self.is_evaluating or not self.is_connected:
            self.clear_evaluation()
        self.is_evaluating, self.summary, self._loop = False, None, loops[-1]
        return len(loops)

    def evaluation_scope(self) -> int:
        """That of an evaluation whose loop has just ended."""
        return _INNER if self._loop in _stack.evaluation_loops() else EVALUATION

    def clear_evaluation(self) -> None:
        """Its totals and the clocks of its rates start again too."""
        self._reducer.clear(EVALUATION)
        self._reducer.clear(_INNER)

    def leave_evaluation(self) -> bool:
        """False if it was within another, which goes on."""
        self.summary = None
        if self.evaluation_scope() == _INNER:
            self._reducer.clear(_INNER)
            return False
        if self.is_evaluating or self._loop:
            self.clear_evaluation()
        self.is_evaluating, self._loop = False, None
        return True

    def watch(self, name: str, losses: Any) -> None:
        """Losses on a device wait there, like any value, until Trainer has read its own."""
        # The user has not asked for this, so a loss that cannot be read must not end the job.
        with suppress(TypeError, ValueError):
            self._reducer.scope(_LOSSES).log_samples(name, losses)

    def load(self, state: str) -> None:
        self._reducer.load(state)

    def disconnect(self) -> None:
        self.is_connected, self.is_training, self._early_calls = False, False, 0
        self._disconnect()

    # All ranks make the calls below together.

    def connect(self, args: Any) -> None:
        if self.is_connected:  # An exception has left it so.
            self.disconnect()
        backend = "auto" if args.world_size > 1 else "serial"
        self._reducer.connect(_backends.connect(backend, None, args.ddp_timeout))
        self.is_connected, self._early_calls = True, 0

    def save(self) -> str:
        return self._reducer.save(True)[0]

    def is_true_anywhere(self, fact: bool) -> bool:
        self._reducer.scope(_AGREEMENT).log("fact", fact, reduce="max")
        _, [(_, _, [result], _)], error = self._reducer.exchange(0, 0, 1 << _AGREEMENT, 0, 0)
        if error:
            raise error
        return bool(result[1])

    def reduce(self, scope: int, logs: Mapping[str, Any], prefix: str, step: int) -> Results:
        """Closes the windows of `scope`, for one of Trainer's logs whose names have that prefix."""
        _, rows, error = self._reducer.exchange(0, step, 1 << scope | 1 << _LOSSES, 0, 0)
        by_scope = {number: (results, sightings) for number, _, results, sightings in rows}
        results, sightings = by_scope[scope]
        theirs = {name.removeprefix(prefix): value for name, value in logs.items()}

        def own(name: str) -> str:
            return f"custom/{name}" if name in theirs or name in _TAKEN else name

        ours = {own(name): value for name, value, *_ in results}
        logged = {prefix + own(name): value for name, value, is_logged, *_ in results if is_logged}
        derived = self._derive({**logs, **theirs, **ours}, prefix)
        logged.update(derived)
        self.logged_metrics.update({**logs, **logged})
        self.callback_metrics.update({prefix + name: value for name, value in ours.items()})
        self.callback_metrics.update({**logs, **logged})

        sightings = [(prefix + own(name), value, rank) for name, value, rank in sightings]
        attachments = self._reducer.take_attachments(prefix)
        return Results(
            logged, attachments, self._blame(sightings, *by_scope[_LOSSES], derived), error
        )

    def _blame(
        self, sightings: list[Any], losses: list[Any], bad_losses: list[Any], derived: Iterable[str]
    ) -> Nonfinite:
        any_rank = 0 if self._reducer._world_size == 1 else NO_RANK
        # A checkpoint keeps a NaN in the window of the losses, but not its sighting.
        values = {name: value for name, value, *_ in losses if not math.isfinite(value)}
        ranks = {}
        for name, value, rank in reversed([*bad_losses, *sightings]):  # The lowest rank stays.
            values[name], ranks[name] = value, rank
        if ranks:  # The reducer has warned, so what derives from them needs no warning.
            ranks.update(dict.fromkeys(derived, any_rank))
        return Nonfinite(values, ranks, any_rank)

    def _derive(self, row: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        if not self._derivations:
            return {}
        sources = [(str(name), value, False, False, False) for name, value in row.items()]
        derived = self._reducer.derive_from(sources, False)
        return {prefix + name.removeprefix(prefix): value for name, value, *_ in derived}
