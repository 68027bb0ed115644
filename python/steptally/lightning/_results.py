"""What stands in for a loop's result collection: its entries, and their results."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from steptally import _core, _values
from steptally._adapter import AdapterRun
from steptally._interrupts import pass_on_interrupt
from steptally._torch_streams import mark
from steptally.lightning import _scopes
from steptally.lightning._entries import COUNTERS, Entry, Reading, RunEntry
from steptally.lightning._specs import Spec
from steptally.lightning._stock import Stock

CALLBACK, LOGGED, PROGRESS_BAR = VIEWS = range(3)
_OWN_REDUCERS = "total", "rate", "std", "last", "nanmean", "histogram"
_QUANTILE = re.compile(r"p[0-9.]+")  # The reducer checks the number.

Readings = list[tuple[Entry, Reading]]


class Results:
    def __init__(self, stock: Stock, log: _core._Log, run: AdapterRun, training: bool) -> None:
        self.training = training
        self.scope = _scopes.TRAINING_EPOCHS if training else _scopes.EVALUATION_EPOCHS
        self.averages = False
        self.has_ranks = run._reducer._world_size > 1
        self.batch: Any = None
        self.dataloader_idx: int | None = None
        self.entries: dict[tuple[str, str], Entry] = {}
        self.names: set[str] = set()  # Of their series.
        self.shared: list[Entry] = []
        self._stock = stock
        self._log = log
        self._run = run
        self._reducer = run._reducer
        self._checked: dict[int | None, dict[str, list[Entry]]] = {None: {}}
        self._in_view: list[list[list[Entry]]] = [[[] for _ in VIEWS] for _ in (False, True)]

    def __reduce__(self) -> tuple[Any, ...]:
        return self._stock.Results, (self.training,)

    # ---- Lightning calls these ----

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def log(
        self,
        fx: str,
        name: str,
        value: Any,
        *,
        add_dataloader_idx: bool,
        batch_size: Any,
        sync_dist: bool,
        sync_dist_fn: object,
        sync_dist_group: Any,
        rank_zero_only: bool,
        **options: Any,
    ) -> None:
        """Takes a call that LightningModule.log has checked."""
        index = self.dataloader_idx
        has_suffix = add_dataloader_idx and index is not None
        hook = f"{fx}.{index}" if has_suffix else fx
        metric = value if isinstance(value, self._stock.Metric) else None
        ours = _own_reducer(options["reduce_fx"]) if metric is None else None
        try:
            meta = self._stock.Metadata(
                hook,
                name,
                add_dataloader_idx=add_dataloader_idx,
                **{**options, "reduce_fx": "mean" if ours else options["reduce_fx"]},
            )
        except self._stock.Misconfiguration as error:
            pass_on_interrupt(error)
            if metric is not None or not (options["on_step"] or options["on_epoch"]):
                raise
            raise self._stock.Misconfiguration(
                f'cannot log "{name}": reduce_fx={options["reduce_fx"]!r} is none of min, max, '
                f"mean, sum, {', '.join(_OWN_REDUCERS)}, p0 to p100; for another reduction, log a "
                "torchmetrics.Metric"
            ) from None
        arguments = meta, ours, metric is None, sync_dist, sync_dist_group, rank_zero_only
        entry = self.entries.get((hook, name))
        if entry is None or entry.arguments is None:
            if rank_zero_only:
                ranks = None
            elif self.has_ranks:
                ranks = _ranks_sharing(metric, sync_dist, sync_dist_group)
            elif entry is not None:  # A checkpoint's, perhaps from several ranks.
                ranks = entry.spec.ranks
            else:
                ranks = () if vars(self._log).get("asks_to_sync") else None
            suffix = self._stock.Results.DATALOADER_SUFFIX.format(index) if has_suffix else ""
            spec = _spec(self.training, meta, suffix, metric, ranks)._replace(dataloader=index)
            entry = self.define(_with_reducer(spec, ours) if ours else spec, metric)
            entry.arguments = arguments
            entry.needs_advice = self.has_ranks and metric is None and not sync_dist
        elif arguments != entry.arguments:
            raise self._stock.Misconfiguration(
                f"You called `self.log({name}, ...)` twice in `{hook}` with different arguments. "
                "This is not allowed"
            )
        if entry not in (checked := self._checked.setdefault(index, {}).setdefault(name, [])):
            checked.append(entry)
            entry.dataloaders |= {index, None} if entry.dataloaders != {index} else set()
        if metric is not None:
            entry.add_metric(metric)
        elif not self.add(entry, value, batch_size):
            raise ValueError(f'cannot log "{name}": {value!r:.100} is not a scalar')
        self.activate()
        self._log.reached = entry

    def reset(self, metrics: bool | None = None, fx: str | None = None) -> None:
        """Spans are left alone: they run from one logged step to the next, across epochs."""
        entries = [
            entry
            for entry in self.entries.values()
            if metrics in (None, entry.metric is not None) and fx in (None, entry.spec.hook)
        ]
        self._reducer.empty([entry.epoch for entry in entries if entry.epoch])
        for entry in entries:
            entry.forget()
            if entry.metric is not None:
                entry.metric.reset()

    def cpu(self) -> Results:
        return self

    # ---- Logging ----

    def activate(self) -> None:
        """Lets `self.log` reach the entries of the current dataloader."""
        self._log.checked = self._checked.get(self.dataloader_idx)
        self._log.results = self

    def define(self, spec: Spec, metric: Any) -> Entry:
        """An entry that was known only from other ranks or a checkpoint gives way to a new one."""
        is_spread = spec.reducer == "std" or _QUANTILE.fullmatch(spec.reducer)
        if spec.reducer in ("total", "rate", "histogram") or (is_spread and spec.on_step):
            entry: Entry = RunEntry(self._run, spec, spec.ranks is not None)
        else:
            entry = Entry(self._reducer, spec, metric, self.averages)
            self.names.update(entry.names)
        if (replaced := self.entries.get((spec.hook, spec.name))) is not None:
            entry.dataloaders |= replaced.dataloaders
            for entries in self._lists_for(replaced.spec):
                entries.remove(replaced)
            if replaced.spec.key == spec.key:
                entry.is_resumed = replaced.is_resumed
            else:  # A checkpoint's, from before the arguments changed.
                self._reducer.empty(filter(None, (replaced.epoch, replaced.span)))
        self.entries[spec.hook, spec.name] = entry
        for entries in self._lists_for(entry.spec):
            entries.append(entry)
        return entry

    def _lists_for(self, spec: Spec) -> Iterator[list[Entry]]:
        if spec.ranks is not None:
            yield self.shared
        for on_step, is_on in enumerate((spec.on_epoch, spec.on_step)):
            is_in_view = self.training or not on_step, spec.logger, spec.prog_bar
            yield from (self._in_view[on_step][v] for v in VIEWS if is_on and is_in_view[v])

    def add(self, entry: Entry, value: Any, batch_size: Any) -> bool:
        """False for a value that Lightning must judge first."""
        if entry.metric is not None:
            if value is entry.metric:
                entry.add_metric(value)
            return value is entry.metric
        if not is_scalar(value):
            return False
        if batch_size is None and entry.needs_batch_size:
            batch_size = self._infer_batch_size(strictly=entry.spec.on_epoch)
        entry.add_scalar(value, batch_size)
        return True

    def _infer_batch_size(self, strictly: bool) -> int:
        if self._log.batch_size is None and self.batch is not None:
            try:
                self._log.batch_size = self._stock.extract_batch_size(self.batch)
            except (self._stock.Misconfiguration, RecursionError) as error:
                pass_on_interrupt(error)
                if strictly:  # Otherwise only average_steps asked, and Lightning would not have.
                    raise
        return 1 if self._log.batch_size is None else self._log.batch_size

    # ---- Sharing with other ranks ----

    def new_steps(self) -> list[Entry]:
        """The shared entries whose latest value has not been pooled."""
        return [
            entry
            for entry in self.shared
            if entry.count
            and entry.spec.on_step
            and entry.metric is None
            and not entry.is_pooled(entry.step_reading)
        ]

    def offer_steps(self) -> list[Entry]:
        for entry in (entries := self.new_steps()):
            entry.offer_latest()
        return entries

    def offer_metric_objects(self) -> None:
        for entry in self.shared:
            is_due = entry.spec.on_epoch and self.dataloader_idx in entry.dataloaders
            is_new = entry.count and not entry.is_current(entry.epoch_reading)
            if entry.metric is not None and is_due and is_new:
                entry.offer(1)

    def take(self, spec: Spec, scope: int, number: float) -> None:
        """A pooled result, perhaps of an entry that this rank has never logged."""
        entry = self.entries.get((spec.hook, spec.name)) or self.define(spec, self._metric_of(spec))
        if entry.spec.ranks != spec.ranks:
            return
        if scope == _scopes.STEPS:
            entry.step_reading = Reading(entry.count, number, None, True)
        elif scope == self.scope:
            before = entry.epoch_reading
            if before and before.is_pooled and before.number != number and not spec.suffix:
                entry.dataloaders.add(None)  # Another rank has logged it for a further dataloader.
            entry.epoch_reading = Reading(entry.count, number, None, True)
        elif scope == _scopes.SPANS:
            entry.pooled_span = number
        else:
            is_past = self.dataloader_idx not in entry.dataloaders
            if entry.epoch_reading and is_past and not spec.suffix:
                entry.dataloaders.add(None)  # As above.
            entry.compute_metric()

    def pool_empty_epochs(self) -> None:
        """An entry has no result if all of its batch sizes were 0."""
        for entry in self.shared:
            if entry.epoch and entry.count and not entry.is_pooled(entry.epoch_reading):
                entry.epoch_reading = Reading(entry.count, math.nan, None, True)

    def _metric_of(self, spec: Spec) -> Any:
        module = self._log.trainer.lightning_module
        try:
            return None if spec.attribute is None else module.get_submodule(spec.attribute)
        except AttributeError as error:
            pass_on_interrupt(error)
            raise _core.SyncError(
                f'another rank logs "{spec.name}", a torchmetrics object that all must compute, '
                f"but the module of rank {self._reducer._rank} has no {spec.attribute!r}"
            ) from error

    # ---- Reading. None of these communicates. ----

    def read(self, on_step: bool, view: int, dataloader: int | None) -> Readings:
        entries = [e for e in self._in_view[on_step][view] if dataloader in e.dataloaders]
        if on_step:
            readings = [entry.read_step() for entry in entries]
        else:
            self._advise_syncing(entries)
            readings = [entry.read_epoch() for entry in entries]
        found = [pair for pair in zip(entries, readings) if pair[1] is not None]
        if self.averages and on_step and view == LOGGED:
            found = [(e, e.span_reading if e.is_current(e.span_reading) else r) for e, r in found]
        return _with_parts(found)  # type: ignore[arg-type]

    def as_sources(self, names: set[str], on_step: bool) -> list[Any]:
        """The final results that have one of `names`, as `_Reducer.derive_from` takes them."""
        readings: Readings = []
        for entry in self.entries.values():
            is_wanted = entry.metric is not None or names & {entry.plain_name, entry.names[on_step]}
            if is_wanted and (entry.spec.on_step if on_step else entry.spec.on_epoch):
                reading = entry.read_step() if on_step else entry.read_epoch()
                if on_step and entry.is_current(entry.span_reading):
                    reading = entry.span_reading
                if reading and (reading.is_pooled or not entry.is_shared):
                    readings.append((entry, reading))
        sources = []
        for entry, reading in _with_parts(readings):
            for name in names & {entry.plain_name, entry.names[on_step]}:
                [number] = self.numbers([(entry, reading)], on_step).collect().values()
                is_plain = name != entry.names[on_step]
                sources.append((name, number, False, entry.spec.prog_bar, is_plain))
        return sources

    def numbers(self, readings: Readings, on_step: bool) -> Numbers:
        return Numbers(readings, on_step, self._stock, self._reducer)

    def close_spans(self) -> Readings:
        entries = [entry for entry in self._in_view[True][LOGGED] if entry.span]
        readings = [(entry, reading) for entry in entries if (reading := entry.read_span())]
        self._reducer.empty([entry.span for entry, _ in readings if entry.span])
        return readings

    def drop_spans(self) -> None:
        if self.averages:
            self._reducer.clear(_scopes.SPANS)

    def _advise_syncing(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.count and entry.needs_advice:
                entry.needs_advice = False
                self._stock.advise(
                    f"It is recommended to use `self.log({entry.spec.name!r}, ..., "
                    "sync_dist=True)`: without it, each rank has an epoch value of its own."
                )


def _with_parts(readings: Readings) -> Readings:
    return [each for e, r in readings for each in ([(e, r)] if r.parts is None else r.parts)]


def _own_reducer(reduce_fx: object) -> str | None:
    """The name of a reducer that Lightning lacks."""
    name = "nanmean" if reduce_fx is torch.nanmean else reduce_fx
    is_own = isinstance(name, str) and (
        name.lower() in _OWN_REDUCERS or _QUANTILE.fullmatch(name.lower())
    )
    return str(name).lower() if is_own else None


def _with_reducer(spec: Spec, reducer: str) -> Spec:
    """An evaluation starts its totals from 0, so one at its end is a sum."""
    is_sum = reducer == "total" and not spec.training and not spec.on_step
    return spec._replace(reducer="sum" if is_sum else reducer)


def is_scalar(value: object) -> bool:
    if isinstance(value, torch.Tensor):
        return value.numel() == 1
    return isinstance(value, numbers.Real)


class Numbers:
    """Readings on their way to the host, with one transfer for each device."""

    def __init__(
        self, readings: Readings, on_step: bool, stock: Stock, reducer: _core._Reducer
    ) -> None:
        self._readings, self._on_step, self._reducer = readings, on_step, reducer
        self._unread = unread = [reading for _, reading in readings if reading.number is None]
        for reading in unread:
            if reading.source.numel() != 1:
                stock.to_scalars(reading.source)  # For its error.
        # What a torchmetrics object gave is its own tensor, and is not yet a snapshot.
        sources = [
            mark(tensor.reshape(())) if tensor is not None and tensor is source else source
            for tensor, source in ((each.tensor, each.source) for each in unread)
        ]
        self._fetch = _values.start_fetch(sources) if unread else None

    def collect(self) -> dict[str, Any]:
        """By name, as Python numbers. It raises TimeoutError if a device is stuck."""
        readings, on_step = self._readings, self._on_step
        fetched = _values.collect(self._fetch, self._reducer.timeout) if self._fetch else ()
        for reading, number in zip(self._unread, fetched):
            reading.number = number
        numbers = {
            entry.names[on_step]: float(reading.number) if entry.metric is None else reading.number
            for entry, reading in readings
        }
        if "step" in numbers:
            exact = next(r.number for e, r in reversed(readings) if e.names[on_step] == "step")
            numbers["step"] = int(exact) if exact % 1 == 0 else exact
        return numbers


def _spec(
    training: bool, meta: Any, suffix: str, metric: Any, ranks: tuple[int, ...] | None
) -> Spec:
    reducer = meta.reduce_fx.__name__
    if reducer == "mean" and meta.name in COUNTERS:
        reducer = "last"
    flags = [bool(flag) for flag in (meta.prog_bar, meta.logger, meta.on_step, meta.on_epoch)]
    attribute = None if metric is None else meta.metric_attribute
    return Spec._make(
        [
            training,
            meta.fx,
            meta.name,
            suffix,
            meta.dataloader_idx,
            *flags,
            reducer,
            attribute,
            ranks,
        ]
    )


def _ranks_sharing(metric: Any, sync_dist: bool, group: Any) -> tuple[int, ...] | None:
    if metric is not None:  # It has collectives of its own, whatever sync_dist says.
        sync_dist, group = getattr(metric, "sync_on_compute", True), metric.process_group
    if not sync_dist or group is None:
        return () if sync_dist else None
    if isinstance(group, (list, tuple)):
        return tuple(sorted(group))
    distributed = torch.distributed
    if group is distributed.GroupMember.NON_GROUP_MEMBER:
        return None
    ranks = tuple(sorted(distributed.get_process_group_ranks(group)))
    return () if len(ranks) == distributed.get_world_size() else ranks
