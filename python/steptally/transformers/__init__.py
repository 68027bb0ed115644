"""A callback for Hugging Face's Trainer.

Trainer may evaluate between two of its logs, and users may call its `log` on one rank alone. So
training and evaluation each have windows of their own, which are reduced only where Trainer itself
makes all ranks meet, and the first rank writes the finished rows without communicating.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Literal

import torch
import transformers

from steptally._versions import warn_if_old

warn_if_old(torch, transformers)  # Before the imports that an old one fails.

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from steptally._core import Error, Warning, _make_current
from steptally._interrupts import pass_on_interrupt
from steptally.transformers import _stack
from steptally.transformers._record import Nonfinite, Record
from steptally.transformers._run import TRAINING, TrainerRun, Windows
from steptally.transformers._secrets import without_secrets

__all__ = ["Callback", "TrainerRun"]

# Our entry among the callbacks' states in trainer_state.json. Under the name of a callback's class,
# Trainer would replace that callback with a new one, which `compute_loss` does not know.
_KEY = "steptally"


def _prefix_of(metrics: Mapping[str, Any]) -> str | None:
    """That of the summary of a whole loop, such as "eval_". None for any other log."""
    ending = "steps_per_second"
    names = [name for name in metrics if str(name).endswith("_" + ending)]
    return names[-1].removesuffix(ending) if names else None


def _saved(state: TrainerState) -> dict[str, Any]:
    states: Any = state.stateful_callbacks
    entry: dict[str, Any] = states.setdefault(_KEY, {})
    return entry


class Callback(TrainerCallback):
    """Records Trainer's logs in `dir`, and adds to them what is logged to `run`.

    The arguments are those of `steptally.Run`. `config` is added to the training arguments, and
    unlike them keeps its secrets in the run log. What Trainer logs that is not a number is left
    out, with one warning.

    The run is closed when `train`, or an `evaluate` or `predict` outside it, returns, and the next
    call reopens it. An exception in training loses only the open windows. The run is marked failed
    if the exception ends the process, or when an evaluation or a new callback next uses the folder.

    On resuming:

    - An evaluation that `eval_on_start` repeats is not recorded again.
    - A checkpoint made without the callback supersedes the rows after its step. Totals start from
      0.
    - Callbacks are not told of a checkpoint of `enable_jit_checkpoint`, so totals and windows
      continue from the last log, evaluation or checkpoint before it, with a warning.
    - With `restore_callback_states_from_checkpoint`, Trainer says that it ignores "steptally". The
      state is restored all the same.

    Each series has at most one `nonfinite` event, even with `nonfinite="skip"` or `logger=False`.
    Its step is that of the log or evaluation that ends the window, so `logging_steps=1` gives the
    exact one. Its rank is the lowest that had such a value; on several ranks there is none for a
    value that belongs to them all, such as `grad_norm`, or that came from a checkpoint.
    """

    def __init__(
        self,
        dir: str | os.PathLike[str] | None = None,
        *,
        sinks: Any = (),
        config: object = None,
        resume: bool | Literal["new"] = True,
    ) -> None:
        self._record = Record(dir, sinks, resume)
        self._windows = Windows(self._record)
        self.run: TrainerRun = self._windows
        self._is_log_due = False
        self._is_repeat = False  # This step's evaluation is in the record, from before a resume.
        self._taken_logs: object = None
        self._last_results: dict[str, Any] = {}  # Those in the summary of the training.
        if config is not None:
            self._record.update_config(config)
        _make_current(self.run)

    def _take_places(self) -> None:
        """Logs must pass here before the reporters, and the control after all who may change it."""
        if (handler := _stack.callback_handler()) is None:
            return
        others = [each for each in handler.callbacks if each is not self]
        if any(isinstance(each, Callback) for each in others):
            raise ValueError("a Trainer takes one steptally callback; give that one all the sinks")
        others = [each for each in others if not isinstance(each, _LogCompleter)]
        handler.callbacks = [_LogCompleter(self, handler), *others, self]

    def _open_record(self, args: TrainingArguments) -> None:
        if args.process_index == 0:
            # Not args.to_dict(), which changes the dicts inside the arguments.
            given = {field.name: getattr(args, field.name) for field in fields(args) if field.init}
            self._record.open(without_secrets(given))

    def _open(self, args: TrainingArguments) -> None:
        self._windows.connect(args)
        failure = None
        try:
            self._open_record(args)
        except Exception as error:
            failure = error
        if self._windows.is_true_anywhere(failure is not None):
            self._windows.disconnect()
            raise failure or Error("rank 0 cannot open the run; its own error says why")

    def _close(self, state: TrainerState) -> None:
        self._report(TRAINING, state, {}, "")
        self._windows.disconnect()
        self._record.close()

    def _report(
        self, scope: int, state: TrainerState, logs: dict[str, Any], prefix: str
    ) -> dict[str, Any]:
        """Adds the results of `scope` to `logs`, records them all, and gives what it added."""
        results = self._windows.reduce(scope, logs, prefix, state.global_step)
        logs.update(results.logged)
        if not self._is_repeat:
            self._write(state, logs, results.nonfinite, results.attachments)
        if results.error is not None:
            raise results.error
        return results.logged

    def _write(
        self,
        state: TrainerState,
        logs: Mapping[str, Any],
        nonfinite: Nonfinite,
        attachments: bytes = b"",
    ) -> None:
        self._record.write(logs, state.global_step, state.epoch or 0, nonfinite, attachments)
        if self._windows.is_training:
            _saved(state)["record"] = self._record.place()

    def _write_alone(
        self, args: TrainingArguments, state: TrainerState, logs: Mapping[str, Any]
    ) -> None:
        """For a call of `trainer.log` by the user, which the other ranks may not be making."""
        was_open = self._record.is_open
        if not was_open:
            self._open_record(args)
        self._write(state, logs, Nonfinite({}, {}, args.process_index))
        if not was_open:
            self._record.close()

    def _save_windows(self, state: TrainerState) -> None:
        _saved(state).update(windows={"state": self._windows.save()}, step=state.global_step)

    def _resume(self, args: TrainingArguments, state: TrainerState) -> None:
        saved, step = _saved(state), state.global_step
        self._record.go_back(saved.get("record"), step)
        self._is_repeat = args.eval_on_start and saved.get("evaluated") == step
        if "windows" not in saved:
            return
        try:
            self._windows.load(saved["windows"]["state"])
        except (KeyError, TypeError, ValueError) as error:
            pass_on_interrupt(error)
            warnings.warn(f"the totals start again from 0: {error}", Warning, stacklevel=2)
            return
        if saved["step"] != step:
            warnings.warn(
                f"the checkpoint of step {step} was saved without notice to Trainer's callbacks, "
                f"so the totals and open windows lack what was logged after step {saved['step']}",
                Warning,
                stacklevel=2,
            )

    def _take_logs(
        self, args: TrainingArguments, state: TrainerState, logs: dict[str, Any]
    ) -> None:
        self._taken_logs = logs
        windows, prefix = self._windows, _prefix_of(logs)
        is_evaluation = prefix is not None and self._join_evaluation(args)
        is_training_log = (self._is_log_due and "loss" in logs) or prefix == "train_"
        if prefix and is_evaluation and windows.summary is None:
            added = windows.summary = self._report(windows.evaluation_scope(), state, logs, prefix)
        elif windows.is_training and is_training_log and not is_evaluation:
            self._is_log_due = False
            added = self._report(TRAINING, state, logs, "")
            self._last_results = added if prefix else {}
            self._save_windows(state)
        else:
            return self._write_alone(args, state, logs)
        if state.log_history:  # Trainer has already put a copy there.
            state.log_history[-1].update(added)

    def _prepare_for(self, control: TrainerControl, state: TrainerState) -> None:
        """At the last hook before Trainer logs, evaluates and saves, in that order."""
        self._is_log_due = control.should_log
        if control.should_evaluate:
            self._windows.clear_evaluation()
        if control.should_save:
            self._save_windows(state)

    def _begin_evaluation(self, args: TrainingArguments) -> None:
        self._take_places()
        if not self._windows.is_connected:
            self._open(args)
        self._windows.is_evaluating = True

    def _join_evaluation(self, args: TrainingArguments) -> bool:
        """Whether one is under way. If it had no batches, no earlier hook has told of it."""
        if not self._windows.is_evaluating and _stack.is_in_evaluate_or_predict():
            self._begin_evaluation(args)
        return self._windows.is_evaluating

    def _complete_metrics(
        self, args: TrainingArguments, state: TrainerState, metrics: dict[str, Any]
    ) -> None:
        """Trainer may have logged a copy of an evaluation's metrics, or on this rank nothing."""
        windows = self._windows
        if windows.summary is not None:
            metrics.update(windows.summary)
        elif self._join_evaluation(args):
            prefix = _prefix_of(metrics) or "eval_"
            windows.summary = self._report(windows.evaluation_scope(), state, metrics, prefix)

    def _end_evaluation(self, state: TrainerState, logs: dict[str, Any], prefix: str) -> None:
        self._report(self._windows.evaluation_scope(), state, logs, prefix)
        if not self._windows.leave_evaluation():
            return
        if not self._windows.is_training:
            return self._close(state)
        _saved(state)["evaluated"] = state.global_step
        self._save_windows(state)  # With save_strategy="best", a checkpoint follows unannounced.

    # Trainer's hooks. Each takes (args, state, control), and keywords.

    def on_init_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._take_places()

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._take_places()
        self._is_log_due = self._is_repeat = False
        self._windows.leave_evaluation()
        self._open(args)
        self._windows.is_training = True
        _make_current(self.run)
        if state.global_step > 0:
            self._resume(args, state)
        _saved(state)["record"] = self._record.place()
        self._save_windows(state)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._is_repeat = False

    def on_step_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._is_log_due = False
        self._windows.leave_evaluation()  # One may have raised, and some callback caught that.

    def on_substep_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._windows.watch("loss", _stack.training_loss())

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._windows.watch("loss", _stack.training_loss())
        self._prepare_for(control, state)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._prepare_for(control, state)

    def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if given["logs"] is not self._taken_logs:
            self._take_logs(args, state, given["logs"])
        self._taken_logs = None

    def on_save(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._record.flush()

    def on_prediction_step(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._windows.follow_loops()
        if not self._windows.is_evaluating:
            self._begin_evaluation(args)
        self._windows.watch(*_stack.evaluation_losses(args.process_index))

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._windows.is_evaluating:  # Other callbacks may have logged since Trainer did.
            self._end_evaluation(state, {}, _prefix_of(given["metrics"]) or "eval_")

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **given: Any) -> None:
        if self._join_evaluation(args):
            self._end_evaluation(state, metrics, _prefix_of(metrics) or "test_")

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._windows.is_training:
            _stack.training_summary().update(self._last_results)  # It may have logged a copy.
            self._close(state)


class _LogCompleter(TrainerCallback):
    """Stands first among the callbacks, to complete each log before a reporter sees it."""

    def __init__(self, callback: Callback, handler: Any) -> None:
        self._callback, self._handler = callback, handler

    def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._callback in self._handler.callbacks:
            self._callback._take_logs(args, state, given["logs"])

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._callback in self._handler.callbacks:
            self._callback._complete_metrics(args, state, given["metrics"])
