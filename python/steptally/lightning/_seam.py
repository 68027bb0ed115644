"""Puts the engine's parts in place of Lightning's for one run of a trainer, and takes them out."""

from __future__ import annotations

import contextlib
import functools
from operator import attrgetter
from types import MethodType
from typing import Any

import torch

from steptally import _backends, _core
from steptally._interrupts import pass_on_interrupt, suppress
from steptally.lightning._connector import Connector
from steptally.lightning._distributed import DistributedConnector
from steptally.lightning._padding import Padding
from steptally.lightning._patches import Change, patch
from steptally.lightning._results import Results, is_scalar
from steptally.lightning._run import EngineRun
from steptally.lightning._stock import LOOPS, Stock

_TO_TENSOR = "_LightningModule__to_tensor"
# After an exception on several ranks, a device may be in a collective that will never end.
_SECONDS_FOR_A_DEVICE = 10.0


class Unsupported(Exception):
    """The engine cannot serve this trainer. Nothing has been changed."""


def install(
    trainer: Any, package: Any, run: EngineRun, average_steps: bool, padding: Padding
) -> Connector:
    """Collective. The connector's `on_teardown` undoes it."""
    try:
        stock = Stock(package, trainer)
    except (ImportError, AttributeError) as error:
        pass_on_interrupt(error)
        version = getattr(package, "__version__", "")
        raise Unsupported(f"Lightning {version} is built otherwise ({error})") from error
    module = trainer.lightning_module
    fast_log = _fast_log(stock, trainer)
    channel = _connect(trainer) if trainer.world_size > 1 else None
    run._disconnect()
    run._reducer.connect(channel)
    connector = (DistributedConnector if channel else Connector)(trainer, stock, fast_log, run)
    run._find_scope = connector.run_scope
    _core._make_current(run)
    connector.training.averages = average_steps

    changes: list[Change] = [(trainer, "_logger_connector", connector)]
    for loop, results in zip(LOOPS, [connector.training] + [connector.evaluation] * 3):
        changes.append((attrgetter(loop)(trainer), "_results", results))
    changes += padding.changes(trainer) if channel else ()
    # Bound methods with the names of Lightning's own follow a deep copy, and pickle as those.
    if hasattr(module, _TO_TENSOR):
        changes.append((module, _TO_TENSOR, MethodType(_keep_scalar, module)))
    function = getattr(module.log, "__func__", None)
    if function is stock.log or isinstance(function, _core._Log):
        function = fast_log
    elif function is type(module).log:  # The user's own, which torch.compile need not trace.
        function = torch.compiler.disable(function)
    else:
        function = None
    if function is not None:
        log = MethodType(function, module)
        changes += [(holder, "log", log) for holder in (module, *trainer.callbacks)]

    connector.on_teardown = functools.partial(_remove, connector, fast_log, patch(*changes))
    return connector


def _remove(connector: Connector, fast_log: _core._Log, patches: contextlib.ExitStack) -> None:
    connector.on_teardown = None
    has_failed = connector.trainer.interrupted
    reducer = connector.run._reducer
    timeout = reducer.timeout
    try:
        if has_failed and connector.trainer.world_size > 1:
            reducer.timeout = min(timeout, _SECONDS_FOR_A_DEVICE)
        with suppress(*[Exception] * has_failed):
            connector.late_rows.end()
        if not has_failed:
            connector.leave()
        connector.checkpoints.finish()
        # What ended the job may be a broken device, and its error is the one to see.
        with suppress(*[Exception] * has_failed):
            connector.hand_back()
    finally:
        reducer.timeout = timeout
        patches.close()
        connector.run._find_scope = None
        connector.run._disconnect()
        fast_log.trainer = fast_log.checked = fast_log.results = fast_log.reached = None
        connector.signals.release()
    connector.signals.handle_last()


def _connect(trainer: Any) -> Any:
    timeout = getattr(trainer.strategy, "_timeout", None) or _backends.DEFAULT_TIMEOUT
    try:
        backend = _backends.choose("auto")
    except _core.Error:
        backend = "serial"
    if backend == "serial" or _backends.adapter(backend).job_size() != trainer.world_size:
        raise Unsupported(f"it cannot reach the ranks of {type(trainer.strategy).__name__}")
    return _backends.connect(backend, None, timeout)


def _fast_log(stock: Stock, trainer: Any) -> _core._Log:
    def add(entry: Any, value: Any, batch_size: Any) -> bool:
        return bool(fast_log.results.add(entry, value, batch_size))

    def check(*arguments: Any, **keywords: Any) -> object:
        fast_log.reached = None
        # On one process Lightning hides this argument, which a resume on several will need.
        vars(fast_log)["asks_to_sync"] = bool(keywords.get("sync_dist") or any(arguments[9:10]))
        stock.log(*arguments, **keywords)
        return fast_log.reached

    untraced = torch.compiler.disable
    fast_log = _core._Log(trainer.lightning_module, torch.Tensor, untraced(add), untraced(check))
    fast_log.trainer = trainer
    return functools.update_wrapper(fast_log, stock.log, updated=())  # type: ignore[return-value]


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _keep_scalar(module: Any, value: Any, name: str) -> Any:
    """Lightning's own would round a Python number to float32, and copy it to the device."""
    if is_scalar(value) and isinstance(module._trainer._results, Results):
        return value
    return getattr(type(module), _TO_TENSOR)(module, value, name)


_keep_scalar.__name__ = _TO_TENSOR
