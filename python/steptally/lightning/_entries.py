"""An entry: what one hook logs under one name, for one dataloader."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Mapping
from typing import Any

import torch

from steptally import _core
from steptally._adapter import AdapterRun
from steptally._interrupts import pass_on_interrupt
from steptally.lightning import _scopes
from steptally.lightning._specs import Spec

COUNTERS = ("step", "epoch")
WEIGHED = ("mean", "nanmean", "std")
_PRECISE = (torch.float32, torch.float64)
_FLOAT32_MAX = torch.finfo(torch.float32).max


class Reading:
    """A result, as of the entry's `count`-th value. It has a number, a source, or both."""

    __slots__ = ("count", "is_pooled", "number", "parts", "source", "tensor")

    def __init__(self, count: int, number: Any, source: Any = None, pooled: bool = False) -> None:
        self.count = count
        self.number = number
        self.source = source  # A snapshot, or what a torchmetrics object gave.
        self.is_pooled = pooled
        self.parts: list[tuple[Entry, Reading]] | None = None  # In place of both, for a dict.
        self.tensor: torch.Tensor | None = None  # Made when someone first looks.


class Entry(_core._Entry):
    def __init__(self, reducer: _core._Reducer, spec: Spec, metric: Any, averages: bool) -> None:
        is_synced = spec.ranks is not None  # On one rank too, for a resume on several.
        self.is_shared = is_synced and reducer._world_size > 1
        key, label = spec.key, spec.label(reducer._rank)
        reduce = spec.reducer.removeprefix("nan")

        def define(scope: int, is_needed: bool) -> _core._Metric | None:
            if not is_needed:
                return None
            on_step = scope in (_scopes.STEPS, _scopes.METRIC_OBJECTS)
            return reducer.define(scope, key, spec.name, label, reduce, on_step, is_synced)

        epochs = _scopes.TRAINING_EPOCHS if spec.training else _scopes.EVALUATION_EPOCHS
        super().__init__(
            reducer,
            define(_scopes.STEPS if metric is None else _scopes.METRIC_OBJECTS, self.is_shared),
            define(epochs, spec.on_epoch and metric is None),
            define(_scopes.SPANS, averages and spec.on_step and spec.logger and metric is None),
        )
        self._reducer = reducer
        self.spec = spec
        self.metric = metric
        self.arguments: object = None  # Of this rank's first call; later ones must agree.
        self.needs_advice = False  # That an epoch value on several ranks be synced.
        self.plain_name = spec.name + spec.suffix
        self.names = spec.names  # By on_step.
        self.dataloaders = {spec.dataloader}  # With None if it is pooled over several.
        self._parts: dict[str, Entry | None] = {}  # Of a torchmetrics object that gives a dict.
        self.is_plain = metric is None and spec.reducer != "nanmean"
        self.needs_batch_size = spec.reducer in WEIGHED and bool(self.epoch or self.span)
        self.is_default_wide = torch.get_default_dtype() == torch.float64
        self.pooled_span: float | None = None
        self.forget()

    def forget(self) -> None:
        """All but its windows."""
        self.count = 0
        self.is_resumed = False  # Its epoch window has values from a checkpoint.
        self.is_wide = self.was_wide = self.is_default_wide
        self.is_number = True
        self.step_reading: Reading | None = None
        self.epoch_reading: Reading | None = None
        self.span_reading: Reading | None = None

    def add_scalar(self, value: Any, batch_size: Any) -> None:
        """Adds a real number or a tensor of one element, without waiting for a device."""
        try:
            self.add(value, self._unless_nan(value, batch_size if self.needs_batch_size else 1))
        except (TypeError, ValueError) as error:
            pass_on_interrupt(error)
            raise type(error)(f'cannot log "{self.spec.name}": {error}') from None
        self.is_number = not isinstance(value, torch.Tensor)
        keeps_dtype = not self.is_number and value.dtype in _PRECISE
        self.is_wide = value.dtype == torch.float64 if keeps_dtype else self.is_default_wide
        self.was_wide |= self.is_wide

    def _unless_nan(self, value: Any, weight: Any) -> Any:
        """A weight of 0 leaves a value out, with no wait to learn whether it is NaN."""
        return weight * (value == value) if self.spec.reducer == "nanmean" else weight

    def offer_latest(self) -> None:
        self.offer(self._unless_nan(self.latest if self.snapshot is None else self.snapshot, 1))

    def pool_step(self) -> None:
        """After its exchange. It has had no result if all ranks left their values out."""
        if not self.is_pooled(self.step_reading):
            self.step_reading = Reading(self.count, math.nan, None, True)

    def add_metric(self, metric: Any) -> None:
        self.metric = metric
        self.count += 1
        self.step_reading = self._of_metric(metric._forward_cache) if self.spec.on_step else None

    def compute_metric(self) -> None:
        """Collective, if the entry is shared."""
        if self.is_shared:
            # A rank with no update since would give its cached result, and skip the others' gather.
            for module in self.metric.modules():
                if hasattr(module, "_computed"):
                    module._computed = None
        self.epoch_reading = self._of_metric(self.metric.compute(), self.is_shared)

    def _of_metric(self, result: Any, pooled: bool = True) -> Reading | None:
        if result is None:
            return None
        if isinstance(result, Mapping):
            whole = Reading(self.count, None, None, pooled)
            whole.parts = [pair for each in result.items() for pair in self._of_part(*each, pooled)]
            return whole
        if not isinstance(result, torch.Tensor):
            raise ValueError(
                f"The `.compute()` return of the metric logged as {self.spec.name!r} must be a "
                f"tensor. Found {result}"
            )
        reading = Reading(self.count, None, result.detach(), pooled)
        reading.tensor = reading.source
        return reading

    def _of_part(self, key: object, value: Any, pooled: bool) -> list[tuple[Entry, Reading]]:
        name = f"{self.spec.name}/{key}"
        if isinstance(value, (int, float)):
            value = torch.tensor(value, dtype=torch.float64)
        is_number = isinstance(value, torch.Tensor) and value.numel() == 1
        if name not in self._parts:
            self._parts[name] = None
            if is_number or isinstance(value, Mapping):
                spec = self.spec._replace(name=name, ranks=None)
                self._parts[name] = Entry(self._reducer, spec, self.metric, False)
            else:
                message = f'"{name}" is left out: it is not a single number'
                warnings.warn(message, _core.Warning, stacklevel=1)
        part = self._parts[name] if is_number or isinstance(value, Mapping) else None
        reading = part._of_metric(value, pooled) if part else None
        if part is None or reading is None:
            return []
        return [(part, reading)] if reading.parts is None else reading.parts

    def is_current(self, reading: Reading | None) -> bool:
        return reading is not None and reading.count == self.count

    def is_pooled(self, reading: Reading | None) -> bool:
        return reading is not None and reading.count == self.count and reading.is_pooled

    def read_step(self) -> Reading | None:
        reading = self.step_reading
        if self.count and self.metric is None and (reading is None or reading.count != self.count):
            number = self.latest if self.snapshot is None else None
            reading = self.step_reading = Reading(self.count, number, self.snapshot)
        return reading

    def read_epoch(self) -> Reading | None:
        """Never communicates."""
        if (self.count or self.is_resumed) and not self.is_current(self.epoch_reading):
            if self.epoch:
                number = self._reducer.result(self.epoch)  # None if all batch sizes were 0.
                self.epoch_reading = Reading(self.count, math.nan if number is None else number)
            elif not self.is_shared:
                self.compute_metric()
        return self.epoch_reading

    def read_span(self) -> Reading | None:
        """The result since the last logged step, if there is one."""
        assert self.span
        number = self.pooled_span if self.is_shared else self._reducer.result(self.span)
        if number is None:
            return None
        self.pooled_span = None
        self.span_reading = Reading(self.count, number, None, True)
        return self.span_reading

    def tensor_of(self, reading: Reading, on_step: bool, module: Any) -> torch.Tensor:
        """The reading with the dtype and on the device that Lightning would give it."""
        if reading.tensor is None:
            dtype = torch.float64 if (self.is_wide if on_step else self.was_wide) else torch.float32
            reading.tensor = self._new_tensor(reading, dtype, module)
        return reading.tensor

    def _new_tensor(self, reading: Reading, dtype: torch.dtype, module: Any) -> Any:
        if reading.source is not None:
            return reading.source.to(dtype, copy=True)
        number = reading.number
        if self.spec.name in COUNTERS and abs(number) > 2**24:
            dtype = torch.float64
        elif abs(number) > _FLOAT32_MAX and dtype == torch.float32:
            number = math.copysign(math.inf, number)
        # Filling a tensor, unlike copying one to its device, does not wait.
        if self.snapshot is not None:
            return self.snapshot.new_full((), number, dtype=dtype)
        device = module.device if self.is_number else "cpu"
        return torch.scalar_tensor(number, dtype=dtype, device=device)


class RunEntry(Entry):
    """An entry whose result needs every batch since the last logged step, as a total does. It
    passes its values on to `Engine.run`."""

    def __init__(self, run: AdapterRun, spec: Spec, is_synced: bool) -> None:
        if spec.ranks:
            raise ValueError(
                f'cannot log "{spec.name}": reduce_fx="{spec.reducer}" takes no sync_dist_group'
            )
        hidden = spec._replace(on_step=False, on_epoch=False, ranks=None)
        super().__init__(run._reducer, hidden, None, False)
        self.is_plain = False
        self.needs_batch_size = spec.reducer in WEIGHED
        # An evaluation has one window.
        name = spec.name if spec.training else spec.names[not spec.on_epoch]
        self._log = functools.partial(
            run.log,
            name,
            reduce=spec.reducer,
            on_step=spec.on_step or not spec.training,
            on_epoch=spec.on_epoch and spec.training,
            sync_dist=is_synced,
            prog_bar=spec.prog_bar,
            logger=spec.logger,
        )

    def add_scalar(self, value: Any, batch_size: Any) -> None:
        self._log(value, weight=batch_size if self.needs_batch_size else 1)
