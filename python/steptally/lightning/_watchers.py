"""Whether anything may read a step's results between logged steps."""

from __future__ import annotations

from typing import Any

BATCH_HOOKS = (
    "on_train_batch_start",
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
    "on_train_batch_end",
)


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
