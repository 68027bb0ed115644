"""Gradient norms and GPU memory, at logged steps.

Under float16 the norms are those of the unscaled gradients, also with a fused optimizer, which
unscales for itself. With a gradient scaler and several optimizers, each optimizer's step measures
only its own parameters, because the others may or may not carry the scale.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from steptally._core import _Scope
from steptally._gradients import log_grad_norms
from steptally._gradients.scaling import scaling_at_step


class Probes(NamedTuple):
    grad_norms: Any = None
    gpu_memory: Any = None

    def check(self) -> None:
        order = self.grad_norms
        is_number = isinstance(order, (int, float)) and not isinstance(order, bool)
        if order not in (None, "inf") and not (is_number and order > 0):
            raise ValueError(f"grad_norms must be an order above 0, such as 2.0, not {order!r}")
        if self.gpu_memory not in (None, "all", "min_max"):
            raise ValueError(f'gpu_memory must be "all" or "min_max", not {self.gpu_memory!r}')

    def measure_gradients(self, scope: _Scope, trainer: Any, optimizer: Any) -> None:
        if self.grad_norms:
            scaler = getattr(trainer.precision_plugin, "scaler", None)
            scaling = scaling_at_step(scaler, optimizer, trainer.optimizers)
            log_grad_norms(scope, trainer.strategy.model, self.grad_norms, _scaling=scaling)

    def measure_memory(self, scope: _Scope) -> None:
        if self.gpu_memory:
            scope.log_gpu_memory(self.gpu_memory)
