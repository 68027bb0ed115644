"""Run.log_grad_norms.

Each rank logs the norms of the parts of the gradients that it holds. The parts of one copy of the
model, at one call, share an id. The commit's exchange then joins the parts of each id into the norm
of the whole, and takes the mean over the ids: over the calls, and over the copies.
"""

from __future__ import annotations

import sys
import warnings
from collections import defaultdict
from typing import Any

import torch

from steptally._core import Run, Warning, _Scope
from steptally._gradients.norms import norms_of
from steptally._gradients.parts import Layout, Part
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


def _warn_once(run: Run | _Scope, kind: str, message: str) -> None:
    if not run._extras.get(kind):
        run._extras[kind] = True
        # Once torch's compiler is imported, a wrapper of its own stands between us and the caller.
        is_wrapped = sys._getframe(2).f_globals.get("__name__", "").startswith("torch._dynamo")
        warnings.warn(message, Warning, stacklevel=3 + is_wrapped)


def _should_have_gradients(module: torch.nn.Module, layout: Layout) -> bool:
    """A module may be frozen, and a rank's shards may all be empty."""
    return not layout.is_distributed and any(each.requires_grad for each in module.parameters())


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
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"log_grad_norms() takes a torch.nn.Module, not {type(module).__name__}")
    order = _order(p)
    layout = Layout(module)
    if layout.is_under_deepspeed:
        _warn_once(
            run,
            "warned of DeepSpeed",
            "DeepSpeed's ZeRO and bfloat16 optimizers keep the gradients out of reach, so no norm "
            "is logged; log the DeepSpeed engine's get_global_grad_norm() after its step instead",
        )
        return
    copy = layout.copy()
    if len(copy) > run._world_size:
        raise ValueError(
            f"cannot log gradient norms: the module is sharded over {len(copy)} ranks, but the run "
            f"has {run._world_size}; open the run on all ranks that hold a shard"
        )
    leader = min(copy)
    # Within the copy, other holders have replicas of the leader's parts.
    measured = _measure([part for part in layout.parts if leader in part.holders], order, _scaling)

    prefix = f"grad_{order}_norm"
    total = None if layout.unreduced else f"{prefix}_total"
    copy_number = layout.in_first_stage(leader) if layout.is_distributed else run._rank
    vector_id = _next_call(run, order) * _MOST_RANKS + copy_number
    for parts, vector in measured:
        names = tuple([f"{prefix}/{part.name}" for part in parts]) if per_parameter else None
        run._log_norms(names, total, vector, vector_id, order)
    if layout.unreduced:
        _warn_once(
            run,
            "warned of unreduced gradients",
            f"the gradient of {layout.unreduced[0]!r} has not been summed over the ranks yet, so "
            "its norm and the total are left out; log the norms after the backward pass that "
            "synchronises, and redistribute a Partial gradient to its parameter's placements first",
        )
    elif not layout.parts and _should_have_gradients(module, layout):
        _warn_once(
            run,
            "warned of no gradients",
            "no parameter has a gradient, so no norm is logged; norms are taken after backward() "
            "and before zero_grad()",
        )
