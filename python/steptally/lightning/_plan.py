"""At which points of a training batch the ranks exchange.

A rank that waits alone would stall the others' next backward pass, so all follow one plan. They
exchange in the first step, at logged steps and at an epoch's end; and at every batch, once that has
shown them a shared step value and someone who may read it.

Someone may read it if it has `prog_bar=True`, a callback or the module has code in a batch's hooks,
a checkpoint or a plateau scheduler works by steps, or some rank has read a dictionary during the
batches. That exchange comes before the `on_train_batch_end` hooks, and one follows them if a shared
step value has come from them.

So a shared step metric that first appears between logged steps waits for the next one, and so does
one that only `training_step` reads, if it first reads there. If the ranks exchange before the hooks
of every batch, and the very first call of `Engine.run` comes in such a hook of a later logged step,
that value counts in the next window.
"""

from __future__ import annotations

from typing import Any

from steptally.lightning._scopes import Point

BATCH_HOOKS = (
    "on_train_batch_start",
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
    "on_train_batch_end",
)


class Plan:
    """All ranks have the same, but for `is_watched_here`."""

    def __init__(self) -> None:
        self.points = {Point.BEFORE_TRAINING_BATCH_HOOKS, Point.TRAINING_BATCH_END}
        self.is_first_step = True
        self.has_exchanged = False  # In this batch.
        self.step_hooks: set[str] = set()  # Those from which step values have come in this epoch.
        self._had_step_hooks = False  # In the epoch before.
        self.is_watched_here = False  # This rank may read results between logged steps.
        self.is_watched = False  # Some rank has said so.
        self.has_run = False  # Some rank uses Engine.run, which takes values in every hook.

    def is_due_after_hooks(self, is_logged_step: bool) -> bool:
        if Point.TRAINING_BATCH_END in self.points or (is_logged_step and self.has_run):
            return True
        return not self.has_exchanged and (is_logged_step or bool(self.points))

    def may_hold_steps_back(self) -> bool:
        return bool(self.step_hooks or self._had_step_hooks) and not self.points

    def learn(self, ends_step: bool) -> None:
        """After an exchange in a batch."""
        self.has_exchanged = True
        if self.is_first_step and ends_step:
            self.points, self.is_first_step = set(), False
        self.points |= self._points_in_use()

    def end_epoch(self) -> None:
        self.points = self._points_in_use()
        self._had_step_hooks = bool(self.step_hooks)
        self.step_hooks.clear()

    def _points_in_use(self) -> set[Point]:
        before, after = Point.BEFORE_TRAINING_BATCH_HOOKS, Point.TRAINING_BATCH_END
        hooks = self.step_hooks if self.is_watched else ()
        return {after if hook == "on_train_batch_end" else before for hook in hooks}


def may_watch_steps(trainer: Any, package: Any) -> bool:
    """True of any code of the user's in a batch's hooks, since what it does is not known."""
    if any(
        each.reduce_on_plateau and each.interval == "step" for each in trainer.lr_scheduler_configs
    ):
        return True
    callbacks = package.callbacks
    bars = callbacks.TQDMProgressBar, callbacks.RichProgressBar  # They read only prog_bar values.
    kinds = package.LightningModule, package.Callback, callbacks.ModelCheckpoint, *bars
    harmless = [None, *(getattr(kind, hook) for kind in kinds for hook in BATCH_HOOKS)]
    for holder in trainer.lightning_module, *trainer.callbacks:
        if getattr(holder, "_every_n_train_steps", 0) or getattr(holder, "_train_time_interval", 0):
            return True
        hooks = (getattr(holder, hook) for hook in BATCH_HOOKS)
        functions = (getattr(hook, "__func__", hook) for hook in hooks)
        if any(each not in harmless and not _is_ours(each) for each in functions):
            return True
    return False


def _is_ours(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith(f"{__package__}.")
