"""What log_grad_norms and log_histograms share: which parts this rank logs, and the warnings."""

from __future__ import annotations

import sys
import warnings

import torch

from steptally._core import Run, Warning, _Scope
from steptally._gradients.parts import Layout, Part


def layout_of(module: torch.nn.Module, method: str, of_parameters: bool = False) -> Layout:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"{method}() takes a torch.nn.Module, not {type(module).__name__}")
    what = "gradient norms" if method == "log_grad_norms" else "histograms"
    return Layout(module, what, of_parameters)


def own_parts(run: Run | _Scope, layout: Layout) -> tuple[list[Part], int]:
    """The parts that this rank gives to its copy of the model, and that copy's number."""
    copy = layout.copy()
    if len(copy) > run._world_size:
        raise ValueError(
            f"cannot log {layout.what}: the module is sharded over {len(copy)} ranks, but the run "
            f"has {run._world_size}; open the run on all ranks that hold a shard"
        )
    leader = min(copy)
    # Within the copy, other holders have replicas of the leader's parts.
    parts = [part for part in layout.parts if leader in part.holders]
    return parts, layout.in_first_stage(leader) if layout.is_distributed else run._rank


def _warn_once(run: Run | _Scope, kind: str, message: str) -> None:
    if not run._extras.get(kind):
        run._extras[kind] = True
        # Once torch's compiler is imported, a wrapper of its own stands between us and the caller.
        is_wrapped = sys._getframe(3).f_globals.get("__name__", "").startswith("torch._dynamo")
        warnings.warn(message, Warning, stacklevel=4 + is_wrapped)


def tell_of_deepspeed(run: Run | _Scope, layout: Layout, noun: str) -> None:
    if layout.of_parameters:
        message = (
            f"DeepSpeed's ZeRO stage 3 keeps the parameters out of reach, so no {noun} is logged"
        )
    else:
        message = (
            "DeepSpeed's ZeRO and bfloat16 optimizers keep the gradients out of reach, so no "
            f"{noun} is logged; log the DeepSpeed engine's get_global_grad_norm() after its step "
            "instead"
        )
    _warn_once(run, message, message)


def tell_what_is_missing(
    run: Run | _Scope, module: torch.nn.Module, layout: Layout, noun: str
) -> None:
    if layout.unreduced:
        held = "value" if layout.of_parameters else "gradient"
        left_out = "its norm and the total are" if noun == "norm" else f"its {noun} is"
        _warn_once(
            run,
            f"warned of unreduced {noun}s",
            f"the {held} of {layout.unreduced[0]!r} has not been summed over the ranks yet, so "
            f"{left_out} left out; log the {noun}s after the backward pass that "
            "synchronises, and redistribute a Partial gradient to its parameter's placements first",
        )
    elif not layout.parts and _should_have_gradients(module, layout):
        _warn_once(
            run,
            f"warned of no gradients for {noun}s",
            f"no parameter has a gradient, so no {noun} is logged; {noun}s are taken after "
            "backward() and before zero_grad()",
        )


def _should_have_gradients(module: torch.nn.Module, layout: Layout) -> bool:
    """A module may be frozen, and a rank's shards may all be empty."""
    return not layout.is_distributed and any(each.requires_grad for each in module.parameters())
