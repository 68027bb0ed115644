"""The samples that a distributed sampler repeats in evaluation, to give all ranks equally many.

Lightning counts the batches with them, so all ranks agree on whether to evaluate and on the limits.
They are taken out only while the loop runs. A rank then finds that its dataloader ends early.

This applies to every dataloader to which Lightning adds its sampler, also around a user's own.
DDP's buffers are broadcast once, before the first batch. With fewer samples than ranks, some rank
has no batch, but still runs the other hooks. It gets rank 0's values for the unsynced names that it
lacks, so that ModelCheckpoint and EarlyStopping work, and its `validate` and `test` return rank 0's
list.

The repeats stay for a sharded model, whose every forward pass needs all ranks; a torchmetrics
object with `dist_sync_on_step`, or one that gathers a list item by item and so hangs if the ranks'
lists differ in length; a CombinedLoader that pairs batches; and a DistributedSampler of the user's
own.
"""

from __future__ import annotations

import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any, NoReturn

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DistributedSampler
from torchmetrics import Metric
from torchmetrics.utilities.data import dim_zero_cat

from steptally._core import Error, Warning
from steptally.lightning._distributed import DistributedConnector
from steptally.lightning._patches import Change, around, patch, wrap
from steptally.lightning._stock import LOOPS

# The sampler that Lightning gave each dataloader. A CombinedLoader keeps them for later runs.
_added: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class Padding:
    """Takes the padding out if `removes`, and warns once if any that stays changes a result."""

    def __init__(self, removes: bool) -> None:
        self.removes = removes
        self._has_warned = False

    def changes(self, trainer: Any) -> list[Change]:
        """The attributes to set for the length of a run."""
        hooks: list[Any] = [(trainer._data_connector, "_prepare_dataloader", self._prepare)]
        hooks += [(attrgetter(loop)(trainer), "run", self._evaluate) for loop in LOOPS[1:]]
        return [around(*each) for each in hooks]

    def _prepare(self, data: Any, prepare: Any, loader: Any, shuffle: bool, mode: Any) -> Any:
        if mode == "train":
            return prepare(loader, shuffle, mode)
        samplers = []
        removes = self.removes and not _obstacle(data.trainer)

        def resolve(_: Any, original: Any, *arguments: Any, **keywords: Any) -> Any:
            with warnings.catch_warnings():
                if removes:
                    warnings.filterwarnings("ignore", "Using `DistributedSampler`")
                samplers.append(sampler := original(*arguments, **keywords))
            if removes:  # A batch sampler of the user's may read it as soon as it is made.
                stack.enter_context(_unpadded(sampler))
            return sampler

        with contextlib.ExitStack() as stack:
            stack.enter_context(wrap(data, _resolve_sampler=resolve))
            prepared = prepare(loader, shuffle, mode)
        if samplers:
            _added[prepared] = samplers[0]
        return prepared

    def _evaluate(self, loop: Any, run: Any) -> Any:
        evaluation = _Evaluation(loop, self.removes)
        with evaluation.stack, wrap(loop, **evaluation.hooks()):
            outputs = evaluation.complete(run())
        if evaluation.warning and not self._has_warned and loop.trainer.is_global_zero:
            self._has_warned = True
            warnings.warn(evaluation.warning, Warning, stacklevel=1)
        return outputs


class _Evaluation:
    """One run of an evaluation loop. All ranks take the same decisions, without communicating."""

    def __init__(self, loop: Any, removes: bool) -> None:
        self.stack = contextlib.ExitStack()  # Undoes what lasts for the whole run.
        self.warning = ""
        self._batches = self.stack.enter_context(contextlib.ExitStack())  # And for its batches.
        self._trainer = loop.trainer
        self._removes = removes
        self._unpadded: list[Any] = []  # Samplers.
        self._padded: dict[int | None, str] = {}  # By dataloader, what to say of it.

    def hooks(self) -> dict[str, Callable[..., Any]]:
        return {
            "reset": self._reset,
            "on_run_start": self._start,
            "_on_evaluation_epoch_end": self._end_epoch,
            "_on_evaluation_end": self._end,
        }

    def _reset(self, loop: Any, reset: Any) -> None:
        loaders = loop._combined_loader.flattened
        are_several = len(loaders) > 1
        for index, (loader, limit) in enumerate(zip(loaders, loop.max_batches)):
            loader = getattr(loader, "_loader", loader)  # XLA wraps it.
            added = _added.get(loader) if isinstance(loader, torch.utils.data.DataLoader) else None
            sampler: Any = getattr(loader, "sampler", None) if added is None else added
            is_known = added is not None or type(sampler) is DistributedSampler
            if not is_known or not _repeats(sampler):
                continue
            if added is None:
                advice = "steptally leaves the dataloader's own sampler as it is"
            elif not self._removes:
                advice = "Engine(unpadded_evaluation=True) counts each sample once"
            elif reason := _obstacle(self._trainer, are_several and not loop._is_sequential):
                advice = f"unpadded_evaluation cannot leave them out, because {reason}"
            else:
                self.stack.enter_context(_unpadded(sampler))
                self._unpadded.append(sampler)
                continue
            if _reaches_padding(loader, sampler, limit):
                self._padded[index if are_several and loop._is_sequential else None] = (
                    f"the evaluation's results count repeated samples: the distributed sampler "
                    f"adds {_repeats(sampler)} to the {len(sampler.dataset)} of a dataloader, to "
                    f"give {sampler.num_replicas} ranks equally many; {advice}"
                )
        reset()

    def _start(self, loop: Any, start: Any) -> None:
        start()
        if not self._unpadded:
            return
        strategy = self._trainer.strategy
        self._batches.enter_context(wrap(strategy, all_gather=_refuse_gather))
        if isinstance(strategy.model, DistributedDataParallel):
            self._batches.enter_context(_without_collectives(strategy.model))
        if self._leaves_out(self._trainer.world_size - 1):
            for metric in _synced_metrics(self._trainer):
                if metric.dist_sync_fn is None:
                    self.stack.enter_context(wrap(metric, _sync_dist=_sync_states))

    def _leaves_out(self, rank: int) -> bool:
        """Whether some dataloader has no batch for that rank."""
        return any(len(sampler.dataset) <= rank for sampler in self._unpadded)

    def _end_epoch(self, loop: Any, end_epoch: Any) -> None:
        self._batches.close()
        self._lend_results()
        end_epoch()
        if not self._trainer.sanity_checking:
            self.warning = next((text for at, text in self._padded.items() if self._pools(at)), "")

    def _end(self, loop: Any, end: Any) -> None:
        self._lend_results()
        end()

    def _pools(self, dataloader: int | None) -> bool:
        """The first rank has no repeats, so only a result that draws on the others has them."""
        return self._trainer._logger_connector._run_rows.counts_repeats or any(
            entry.spec.hook.endswith("_epoch_end")
            or (entry.is_shared and dataloader in entry.dataloaders)
            for entry in self._trainer._results.entries.values()
        )

    def _lend_results(self) -> None:
        """A monitor that finds no value on a rank skips a collective there, or raises."""
        if self._leaves_out(self._trainer.world_size - 1):
            shown, own = self._trainer.callback_metrics, _own_names(self._trainer._logger_connector)
            [lent] = self._borrow([shown])
            shown.update({name: value for name, value in lent.items() if name not in own})

    def complete(self, outputs: list[Any]) -> list[Any]:
        """Lightning's list has a place only for the dataloaders that gave this rank a batch."""
        return self._borrow(outputs) if self._leaves_out(self._trainer.world_size - 1) else outputs

    def _borrow(self, results: list[Any]) -> list[Any]:
        """Collective. A rank that is left out gets the first rank's, and the others their own."""
        strategy = self._trainer.strategy
        firsts = strategy.broadcast([_moved(each, "cpu") for each in results])
        if not self._leaves_out(strategy.global_rank):
            return results
        return [_moved(each, strategy.root_device) for each in firsts]


def _moved(results: Mapping[str, Any], device: torch.device | str) -> dict[str, Any]:
    return {name: value.to(device) for name, value in results.items() if torch.is_tensor(value)}


def _own_names(connector: DistributedConnector) -> set[str]:
    entries = *connector.training.entries.values(), *connector.evaluation.entries.values()
    return {name for entry in entries for name in (entry.plain_name, *entry.names)}


# ---- Samplers ----


def _repeats(sampler: Any) -> int:
    return int(max(sampler.total_size - len(sampler.dataset), 0))


def _unpadded(sampler: Any) -> contextlib.ExitStack:
    size = len(sampler.dataset)
    own = len(range(sampler.rank, size, sampler.num_replicas))
    return patch((sampler, "total_size", size), (sampler, "num_samples", own))


def _reaches_padding(loader: Any, sampler: Any, limit: float) -> bool:
    """A repeat is the last sample of its rank."""
    is_dropped = loader.drop_last and sampler.num_samples % loader.batch_size
    return limit >= len(loader) and not is_dropped


# ---- What communicates in a batch, or cannot do without one ----


def _obstacle(trainer: Any, are_combined: bool = False) -> str | None:
    """Why the ranks must have equally many batches, if they must."""
    parameters = trainer.lightning_module.parameters()
    if trainer._logger_connector._is_sharded() or any(hasattr(p, "placements") for p in parameters):
        return "a sharded model needs all ranks in each batch"
    if are_combined:
        return 'a CombinedLoader that is not "sequential" pairs the batches of its dataloaders'
    for metric in _synced_metrics(trainer):
        name = type(metric).__name__
        if metric.dist_sync_on_step:
            return f"{name} has dist_sync_on_step=True"
        for state, reduction in metric._reductions.items():
            if isinstance(metric._defaults[state], list) and reduction is not dim_zero_cat:
                return f"{name} makes a collective for each item of its list {state!r}"
    return None


def _synced_metrics(trainer: Any) -> list[Any]:
    metrics = (each for each in trainer.lightning_module.modules() if isinstance(each, Metric))
    return [metric for metric in metrics if metric.sync_on_compute or metric.dist_sync_on_step]


@contextlib.contextmanager
def _without_collectives(model: Any) -> Iterator[None]:
    """All ranks do now what DDP would do in their first forward pass, which some may not make."""
    model.reducer._rebuild_buckets()
    if model.will_sync_module_buffers():
        model._sync_buffers()
    with wrap(model, will_sync_module_buffers=lambda *_: False):
        yield
    model.require_forward_param_sync = False


def _refuse_gather(*arguments: Any, **keywords: Any) -> NoReturn:
    raise Error(
        "all_gather in an evaluation batch would hang under unpadded_evaluation=True, where ranks "
        "have different batches; gather in on_validation_epoch_end or on_test_epoch_end, or use "
        "self.log(..., sync_dist=True)"
    )


def _sync_states(metric: Any, _sync: Any, _gather: Any = None, process_group: Any = None) -> None:
    """Older torchmetrics makes no collective for an empty list."""
    for name, reduction in metric._reductions.items():
        state = getattr(metric, name)
        if reduction is dim_zero_cat and isinstance(state, list) and not state:
            setattr(metric, name, [torch.empty(0, device=metric.device)])
    type(metric)._sync_dist(metric, _gather_states, process_group)


def _gather_states(state: torch.Tensor, group: Any = None) -> list[torch.Tensor]:
    """torchmetrics' own gather needs one dtype and as many dimensions on all ranks, and a state
    that was never updated may have others. The first rank always has a batch."""
    states: list[Any] = [None] * torch.distributed.get_world_size(group)
    torch.distributed.all_gather_object(states, state.cpu(), group)
    first = states[0]

    def like_first(other: torch.Tensor) -> torch.Tensor:
        if not other.numel():
            return first.new_empty((0, *first.shape[1:]))  # type: ignore[no-any-return]
        return other if other.ndim else other.expand_as(first)

    return [like_first(each).to(state.device) for each in states]
