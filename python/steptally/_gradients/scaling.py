"""Which gradients still carry a loss scale when an optimizer is about to step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import Tensor


class Scaling(NamedTuple):
    """The sets hold the ids of parameters."""

    scale: Tensor | float
    unscaled: frozenset[int] = frozenset()
    unknown: frozenset[int] = frozenset()  # They may be fresh, or left from an optimizer's step.

    def divide(self, norms: Tensor) -> Tensor:
        """A scale on a device is never read."""
        scale = self.scale
        return norms / (scale.to(norms.device) if isinstance(scale, Tensor) else scale)


def scaling_at_step(scaler: Any, optimizer: Any, optimizers: Iterable[Any]) -> Scaling | None:
    """A GradScaler says this only in private attributes; its `get_scale` waits for the device."""
    scale = getattr(scaler, "_scale", None)
    if scale is None:
        own_scale = getattr(optimizer, "loss_scale", None)  # DeepSpeed's for float16.
        return Scaling(own_scale) if isinstance(own_scale, (int, float)) else None
    state = scaler._per_optimizer_states.get(id(optimizer))
    is_unscaled = state is not None and state["stage"].name != "READY"
    own = _parameters_of([optimizer])
    return Scaling(scale, own if is_unscaled else frozenset(), _parameters_of(optimizers) - own)


def _parameters_of(optimizers: Iterable[Any]) -> frozenset[int]:
    groups = (group for optimizer in optimizers for group in optimizer.param_groups)
    return frozenset(id(parameter) for group in groups for parameter in group["params"])
