"""Exchanges: one for all the entries that ranks share, matched by name."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

from steptally._core import SyncError, _Pool
from steptally.lightning._entries import Entry, Reading, Spec, or_nan
from steptally.lightning._results import Results
from steptally.lightning._windows import fetch

# A position is a phase, a dataloader, a batch and a part. A rank whose position is not the lowest
# answers the exchanges of those behind it, so ranks need not have the same number of batches.
Position = tuple[int, int, int, int]
EVALUATING, TRAINING, LEAVING = range(3)
END = 2**62

# What a key stands for.
SPEC, STEP, SPAN, EPOCH, METRIC = range(5)
_WATCHED = "watched"

Offer = tuple[str, str, Any]


class Ranks:
    def __init__(self, channel: Any, module: Any, by_phase: Sequence[Results]) -> None:
        self._rank = channel.rank
        self._pool = _Pool(channel)
        self._module = module
        self._by_phase = by_phase
        self._keys: dict[Entry, list[str]] = {}
        self._meanings: dict[str, tuple[int, Spec | None]] = {}
        self._specs: dict[object, tuple[Spec, int]] = {}  # Each with a rank that sent it.
        self.step_hooks: set[str] = set()  # Those of training from which step values have come.
        self.is_watched_here = False
        self.is_watched = False  # Some rank has said that it reads results between logged steps.

    def close(self) -> None:
        self._pool.close()

    def has_new_steps(self, results: Results) -> bool:
        return bool(_new_steps(results))

    def exchange(
        self, position: Position, scopes: Sequence[int], on_missed: Callable[[Position], None]
    ) -> None:
        """Collective. `on_missed` follows each exchange that this rank has only answered."""
        offers = self._offers(self._by_phase[position[0]], scopes) if scopes else []
        if self.is_watched_here and not self.is_watched:
            offers.append((_WATCHED, "last", None))
        while True:
            lowest, pooled = self._pool.exchange(position, offers)
            if _WATCHED in pooled:
                del pooled[_WATCHED]
                self.is_watched = True
            if pooled:
                self._take(self._by_phase[lowest[0]], pooled)
            if lowest == position:
                return
            on_missed(lowest)

    # ---- Sending ----

    def _offers(self, results: Results, scopes: Sequence[int]) -> list[Offer]:
        steps = _new_steps(results)
        contents: list[tuple[Entry, int, Any]] = []
        if SPAN in scopes:
            contents += [(entry, SPAN, entry.span) for entry in results.shared if entry.span]
        if EPOCH in scopes:
            contents += [(e, EPOCH, e.epoch) for e in results.shared if e.epoch and e.count]
        staged = [entry for entry in steps if entry.snapshot is not None]
        if staged or contents:
            numbers = fetch((window for *_, window in contents), (e.snapshot for e in staged))
            for entry, number in zip(staged, numbers):
                entry.latest = number
        contents += [(entry, STEP, entry.latest) for entry in steps]
        if results.training and not self.is_watched:
            self.is_watched_here |= any(entry.spec.prog_bar for entry in steps)
        if EPOCH in scopes:
            contents += [(entry, METRIC, None) for entry in _uncomputed_metrics(results)]

        offers: list[Offer] = []
        for entry, scope, content in contents:
            keys = self._keys.get(entry)
            if keys is None:
                keys = self._keys[entry] = _keys_of(entry.spec)
                offers.append((keys[SPEC], "last", self._rank))
            offers.append((keys[scope], entry.spec.reducer, content))
        return offers

    # ---- Receiving ----

    def _take(self, results: Results, pooled: dict[str, Any]) -> None:
        entries, meanings = results.entries, self._meanings
        for key, number in pooled.items():
            scope, spec = meanings.get(key) or self._learn(key, number)
            if spec is None:
                continue
            if scope == STEP and results.training:
                self.step_hooks.add(spec.hook)
            if spec.ranks and self._rank not in spec.ranks:
                continue
            entry = entries.get(spec[:2]) or results.define(spec, self._metric_of(spec))
            if entry.spec.ranks != spec.ranks:
                continue
            if scope == STEP:
                entry.step_reading = Reading(entry.count, number, None, True)
            elif scope == EPOCH:
                entry.epoch_reading = Reading(entry.count, or_nan(number), None, True)
            elif scope == SPAN:
                entry.pooled_span = number
            else:
                entry.compute_metric()

    def _learn(self, key: str, sender: int) -> tuple[int, Spec | None]:
        """A rank sends an entry's whole spec before any of its other keys."""
        *fields, ranks = json.loads(key)[1:]
        spec = Spec._make([*fields, tuple(ranks)])
        known, first = self._specs.setdefault((spec.hook, spec.name, spec.ranks), (spec, sender))
        if _keys_of(known)[STEP] != _keys_of(spec)[STEP]:
            raise SyncError(
                f'the ranks log "{spec.name}" in {spec.hook} with different arguments: '
                f"{_describe(known)} on rank {first}, and {_describe(spec)} on rank {sender}"
            )
        for scope, other_key in enumerate(_keys_of(spec)):
            self._meanings.setdefault(other_key, (scope, None if scope == SPEC else spec))
        return SPEC, None

    def _metric_of(self, spec: Spec) -> Any:
        try:
            return None if spec.attribute is None else self._module.get_submodule(spec.attribute)
        except AttributeError as error:
            raise SyncError(
                f'another rank logs "{spec.name}", a torchmetrics object that all must compute, '
                f"but the module of rank {self._rank} has no {spec.attribute!r}"
            ) from error


def _new_steps(results: Results) -> list[Entry]:
    return [
        entry
        for entry in results.shared
        if entry.count
        and entry.spec.on_step
        and entry.metric is None
        and (
            (last := entry.step_reading) is None or last.count != entry.count or not last.is_pooled
        )
    ]


def _uncomputed_metrics(results: Results) -> list[Entry]:
    return [
        entry
        for entry in results.shared
        if entry.metric is not None
        and entry.count
        and entry.spec.on_epoch
        and entry.spec.dataloader == results.dataloader_idx
        and not entry.is_current(entry.epoch_reading)
    ]


def _keys_of(spec: Spec) -> list[str]:
    """By scope. Where a value is shown is each rank's own affair, so only SPEC's key says it."""
    common = spec._replace(prog_bar=False, logger=False)
    return [json.dumps([scope, *(common if scope else spec)]) for scope in range(METRIC + 1)]


def _describe(spec: Spec) -> str:
    how = f"reduce_fx={spec.reducer!r}" if spec.attribute is None else f"self.{spec.attribute}"
    where = "" if spec.dataloader is None else f" for dataloader {spec.dataloader}"
    return f"{how}, on_step={spec.on_step}, on_epoch={spec.on_epoch}{where}"
