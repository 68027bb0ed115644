"""Gradient norms and GPU memory at logged steps, reduced by a run that writes nothing."""

from __future__ import annotations

from typing import Any

from steptally._core import Error, Run


def check(grad_norms: Any, gpu_memory: object) -> None:
    is_number = isinstance(grad_norms, (int, float)) and not isinstance(grad_norms, bool)
    if grad_norms not in (None, "inf") and not (is_number and grad_norms > 0):
        raise ValueError(f"grad_norms must be an order above 0, such as 2.0, not {grad_norms!r}")
    if gpu_memory not in (None, "all", "min_max"):
        raise ValueError(f'gpu_memory must be "all" or "min_max", not {gpu_memory!r}')


class Probes:
    def __init__(self, trainer: Any, grad_norms: Any, gpu_memory: Any) -> None:
        """Collective."""
        self._run = Run(backend="auto" if trainer.world_size > 1 else "serial")
        self._trainer = trainer
        self._grad_norms = grad_norms
        self._gpu_memory = gpu_memory

    def measure_gradients(self) -> None:
        self._run.log_grad_norms(self._trainer.strategy.model, self._grad_norms)

    def take_row(self) -> dict[str, float]:
        """Collective."""
        if self._gpu_memory is not None:
            self._run.log_gpu_memory(self._gpu_memory)
        self._run.commit()
        row = dict(self._run.logged_metrics)
        self._run.logged_metrics.clear()  # So that a series with no new value is not repeated.
        return row

    def close(self, in_step: bool) -> None:
        if in_step:
            self._run.close()
        else:
            self._run.__exit__(Error, Error("the trainer failed"), None)
