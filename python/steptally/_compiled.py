"""Logging from inside a graph of torch.compile.

A call becomes an operator that the compiler may neither drop nor reorder. It finds the current run
each time that the graph runs, so the graph depends on no run. Its numbers travel as tensors, and
all else as text, which is why a cached graph means the same in another process.

Names and options are constants of the graph. A Python number that changes from call to call is
compiled a second time, as torch does for any argument, and then no more.

`steptally.current()`, a run's own methods, `enable_graph=True`, and any call on an old torch such
as 2.1 break the graph. They still log every time, but `fullgraph=True` refuses them.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from steptally import _current
from steptally._torch_values import local_part

_HAS_EFFECTS = hasattr(getattr(torch.library, "CustomOpDef", None), "register_effect")


def _as_tensor(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return local_part(value).detach()
    if isinstance(value, float):  # Only as a factor can a float change without a new graph.
        return torch.ones((), dtype=torch.float64, device="cpu") * value
    if isinstance(value, int):
        return torch.full((), value, dtype=torch.int64, device="cpu")
    return torch.as_tensor(value)


def _outline(value: Any, tensors: list[torch.Tensor]) -> str:
    """`value` as a Python literal, with `...` for each part that is added to `tensors`."""
    if value is None or isinstance(value, (str, bool)):
        return repr(value)
    if isinstance(value, Mapping):
        return "{" + ",".join([f"{key!r}:{_outline(value[key], tensors)}" for key in value]) + "}"
    if isinstance(value, (tuple, list, range)):
        return "(" + "".join([_outline(item, tensors) + "," for item in value]) + ")"
    tensors.append(_as_tensor(value))
    return "..."


def _filled(outline: Any, tensors: Iterator[torch.Tensor]) -> Any:
    if isinstance(outline, dict):
        return {key: _filled(item, tensors) for key, item in outline.items()}
    if isinstance(outline, tuple):
        return tuple(_filled(item, tensors) for item in outline)
    return next(tensors) if outline is ... else outline


_parsed = functools.lru_cache(maxsize=1 << 16)(ast.literal_eval)


def _run_call(outline: str, tensors: list[torch.Tensor]) -> None:
    name, arguments, options = _filled(_parsed(outline), iter(tensors))
    getattr(_current, name)(*arguments, **options)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _call_outside(name: str, arguments: tuple[object, ...], options: dict[str, object]) -> None:
    getattr(_current, name)(*arguments, **options)


def call(name: str, arguments: tuple[object, ...], options: dict[str, object]) -> None:
    """While torch.compile traces a call of the function `name`."""
    if not _HAS_EFFECTS or options.get("enable_graph"):
        _call_outside(name, arguments, options)
    else:
        tensors: list[torch.Tensor] = []
        torch.ops.steptally.log(_outline((name, arguments, options), tensors), tensors)


if _HAS_EFFECTS:
    # A CUDA graph would replay only the operator's kernels, and so log nothing.
    _operator = torch.library.custom_op(
        "steptally::log", _run_call, mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,)
    )
    _operator.register_fake(lambda outline, tensors: None)
    _operator.register_effect(torch._library.effects.EffectType.ORDERED)
