"""Run.log_grad_norms.

Each rank logs the norms of the parts of the gradients that it holds. The parts of one copy of the
model, at one call, share an id. The commit's exchange then joins the parts of each id into the norm
of the whole, and takes the mean over the ids: over the calls, and over the copies.

- `p` is any number above 0, or infinity. 1, 2 and infinity use torch's fused norms, and the others
  are scaled so that no power overflows.
- A parameter without a gradient has no series, and tied ones have one, which counts once. No
  gradient at all, as after `zero_grad`, gives one warning, unless the module is frozen or sharded.
- A sparse, float16 or bfloat16 gradient gives the dense one's norm, computed in float32 at least.
- FullyShardedDataParallel gives the original parameters' names. It takes the wrapper, and a module
  inside it is refused.
- A Partial DTensor, or FullyShardedDataParallel inside `no_sync`, gives one warning, and neither
  that norm nor the total, which would need a collective.
- Names lose the prefixes of DDP, FSDP, torch.compile, checkpoint wrappers and Fabric.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import torch

from steptally._core import Run, _Scope
from steptally._gradients.calls import layout_of, own_parts, tell_of_deepspeed, tell_what_is_missing
from steptally._gradients.norms import norms_of
from steptally._gradients.parts import Part
from steptally._gradients.scaling import Scaling
from steptally._interrupts import pass_on_interrupt

_MOST_RANKS = 1 << 24


def _order(p: Any) -> float:
    try:
        order = float(p)
    except (TypeError, ValueError) as error:
        pass_on_interrupt(error)
        raise type(error)(f"log_grad_norms() takes a number as p, not {p!r:.100}") from None
    if not order > 0:
        raise ValueError(f"log_grad_norms() takes a p above 0, or infinity, not {p!r:.100}")
    return order


def _next_call(run: Run | _Scope, order: float) -> int:
    """Counts from 0 in each window, so a call that only some ranks make affects no later one."""
    key, window = f"norm calls {order}", run._commit_count
    latest_window, count = run._extras.get(key, (window, 0))
    call = count if latest_window == window else 0
    run._extras[key] = window, call + 1
    return call


def _measure(
    parts: list[Part], order: float, scaling: Scaling | None
) -> list[tuple[list[Part], torch.Tensor]]:
    """Groups of parts, each with the vector of its norms."""
    alike: dict[tuple[torch.device, torch.dtype, bool], list[Part]] = defaultdict(list)
    for part in parts:
        if scaling is None or id(part.parameter) not in scaling.unknown:
            is_scaled = scaling is not None and id(part.parameter) not in scaling.unscaled
            alike[part.tensor.device, part.tensor.dtype, is_scaled].append(part)
    measured = []
    with torch.no_grad():
        for (_, _, is_scaled), group in alike.items():
            norms = norms_of([part.tensor for part in group], order)
            measured.append((group, scaling.divide(norms) if scaling and is_scaled else norms))
    return measured


def log_grad_norms(
    run: Run | _Scope,
    module: torch.nn.Module,
    p: float | str = 2.0,
    per_parameter: bool = True,
    *,
    _scaling: Scaling | None = None,
) -> None:
    layout = layout_of(module, "log_grad_norms")
    order = _order(p)
    if layout.is_under_deepspeed:
        tell_of_deepspeed(run, layout, "norm")
        return
    parts, copy_number = own_parts(run, layout)
    measured = _measure(parts, order, _scaling)

    prefix = f"grad_{order}_norm"
    total = None if layout.unreduced else f"{prefix}_total"
    vector_id = _next_call(run, order) * _MOST_RANKS + copy_number
    for group, vector in measured:
        names = tuple([f"{prefix}/{part.name}" for part in group]) if per_parameter else None
        run._log_norms(names, total, vector, vector_id, order)
    tell_what_is_missing(run, module, layout, "norm")
