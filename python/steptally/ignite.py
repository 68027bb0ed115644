"""A logger for PyTorch-Ignite. Make it and attach it on every rank."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

import ignite

from steptally._versions import warn_if_old

warn_if_old(ignite)  # Before the imports that an old one fails.

from ignite.engine import Engine
from ignite.handlers import global_step_from_engine
from ignite.handlers.base_logger import (
    BaseHandler,
    BaseLogger,
    BaseOptimizerParamsHandler,
    BaseOutputHandler,
)

from steptally._core import Run, Warning
from steptally._interrupts import pass_on_interrupt

__all__ = ["Logger", "OptimizerParamsHandler", "OutputHandler", "global_step_from_engine"]


class Logger(BaseLogger):
    """Writes a row for each call of a handler, with the mean of each value over the ranks.

    The arguments are those of `steptally.Run`, and the run itself is the attribute `run`.

    A row is at the event's count, or at what `global_step_transform` gives. Its epoch is that of
    the furthest engine that the logger is attached to, counted from 0.
    """

    def __init__(
        self, dir: str | PathLike[str] | None = None, *, sinks: Any = None, **options: Any
    ) -> None:
        if "log_dir" in options:
            raise TypeError("Logger() takes its folder as the first argument, not as log_dir=")
        if sinks is None:
            sinks = () if dir is None else ("tensorboard",)
        self.run = Run(dir, sinks=sinks, **options)
        self._engines: weakref.WeakSet[Engine] = weakref.WeakSet()
        self._warned_of: set[str] = set()

    def attach(self, engine: Engine, log_handler: Any, *arguments: Any, **options: Any) -> Any:
        kind = type(log_handler)
        # Ignite's own would fail only at their first event, which may be hours away.
        if isinstance(log_handler, BaseHandler) and kind.__module__.startswith("ignite."):
            raise TypeError(
                f"{kind.__module__}.{kind.__name__} works only with Ignite's own logger; use "
                "steptally.ignite's OutputHandler or OptimizerParamsHandler, or "
                "logger.run.log_grad_norms(model)"
            )
        handle = super().attach(engine, log_handler, *arguments, **options)
        self._engines.add(engine)
        return handle

    def close(self) -> None:
        self.run.close()

    def __exit__(self, type: Any, value: Any, traceback: Any) -> None:
        # After an exception the other ranks are elsewhere, and `close` would wait for them.
        self.run.__exit__(type, value, traceback)

    def _create_output_handler(self, *arguments: Any, **options: Any) -> OutputHandler:
        return OutputHandler(*arguments, **options)

    def _create_opt_params_handler(self, *arguments: Any, **options: Any) -> OptimizerParamsHandler:
        return OptimizerParamsHandler(*arguments, **options)

    def _write(self, values: Iterable[tuple[str, Any]], step: Any, weight: Any = 1) -> None:
        self.run.log("step", step)
        # An evaluator is always in its first epoch, so the furthest engine is the trainer.
        reached = max((engine.state.epoch for engine in self._engines), default=0)
        self.run.log("epoch", max(reached - 1, 0))
        refusals = {}
        for name, value in values:
            try:
                self.run.log(name, value, weight=weight)
            except (TypeError, ValueError) as error:
                pass_on_interrupt(error)
                refusals[name] = str(error)
        self.run.commit()
        for name, reason in refusals.items():
            if name not in self._warned_of:
                self._warned_of.add(name)
                warnings.warn(f"a value is left out: {reason}", Warning, stacklevel=2)


def _require_ours(logger: object, handler: object) -> None:
    if not isinstance(logger, Logger):
        raise TypeError(
            f"steptally's {type(handler).__name__} needs a steptally.ignite.Logger, "
            f"not a {type(logger).__name__}"
        )


def _under(tag: str | None, name: object) -> str:
    return f"{tag}/{name}" if tag else str(name)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Spreads mappings, sequences and vectors as Ignite does, but reads no tensor."""
    if isinstance(value, Mapping):
        items: Iterable[tuple[Any, Any]] = value.items()
    elif getattr(value, "ndim", None) == 1 or (
        isinstance(value, Sequence) and not isinstance(value, (str, bytes))
    ):
        items = enumerate(value)
    else:
        yield name, value
        return
    for key, item in items:
        yield from _leaves(_under(name, key), item)


class OutputHandler(BaseOutputHandler):
    """Logs an engine's metrics, output or state attributes, as `<tag>/<name>`.

    `weight_transform(engine)` gives this rank's weight in the means, such as its batch size.
    """

    def __init__(
        self,
        tag: str,
        metric_names: list[str] | str | None = None,
        output_transform: Callable[[Any], Any] | None = None,
        global_step_transform: Callable[[Engine, Any], int] | None = None,
        state_attributes: list[str] | None = None,
        *,
        weight_transform: Callable[[Engine], Any] | None = None,
    ) -> None:
        super().__init__(
            tag, metric_names, output_transform, global_step_transform, state_attributes
        )
        if weight_transform is not None and not callable(weight_transform):
            raise TypeError(f"weight_transform must be a function, not {weight_transform!r:.100}")
        self.weight_transform = weight_transform

    def __call__(self, engine: Engine, logger: Logger, event_name: Any) -> None:
        _require_ours(logger, self)
        state = engine.state
        names = state.metrics if self.metric_names == "all" else self.metric_names or ()
        values = {name: state.metrics.get(name, _Missing("metric")) for name in names}
        if self.output_transform is not None:
            output = self.output_transform(state.output)
            values.update(output if isinstance(output, dict) else {"output": output})
        for name in self.state_attributes or ():
            values[name] = getattr(state, name, _Missing("attribute"))
        weight = 1 if self.weight_transform is None else self.weight_transform(engine)
        step = self.global_step_transform(engine, event_name)
        logger._write(list(_leaves(self.tag, values)), step, weight)


class _Missing:
    """Stands for a value that was asked for by name, and gives the reason when it is logged."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __float__(self) -> float:
        raise ValueError(f"the engine's state has no such {self._kind}")


class OptimizerParamsHandler(BaseOptimizerParamsHandler):
    """Logs a setting of each parameter group, as `<tag>/<param_name>/group_<index>`."""

    def __call__(self, engine: Engine, logger: Logger, event_name: Any) -> None:
        _require_ours(logger, self)
        groups = self.optimizer.param_groups
        values = {f"group_{index}": group[self.param_name] for index, group in enumerate(groups)}
        step = engine.state.get_event_attrib_value(event_name)
        logger._write(list(_leaves(_under(self.tag, self.param_name), values)), step)
