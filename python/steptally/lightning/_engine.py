"""The callback that puts the engine behind `self.log`."""

from __future__ import annotations

import warnings
from typing import Any, Literal

from steptally._core import Warning, _checked_lag
from steptally.lightning import _checkpoints, _places, _seam
from steptally.lightning._connector import Connector
from steptally.lightning._distributed import DistributedConnector
from steptally.lightning._logger import own_loggers
from steptally.lightning._packages import CALLBACKS, package_of
from steptally.lightning._padding import Padding
from steptally.lightning._plan import BATCH_HOOKS
from steptally.lightning._probes import Probes
from steptally.lightning._run import EngineRun
from steptally.lightning._state import KEY, next_step, state_in


class Engine(*CALLBACKS):  # type: ignore[misc]
    """Makes `self.log` and `self.log_dict` exact and cheap, under any logger or none.

    With `average_steps`, a logged step has the mean of all batches since the one before.
    `grad_norms`, the order of a norm, and `gpu_memory`, "all" or "min_max", add those series at
    logged steps. With `unpadded_evaluation`, several ranks count each evaluation sample once.
    With `lag`, loggers get a step's row that many batches later, and it waits for no device.
    `run` has the logging calls of a `steptally.Run`.

    Beside those of docs/lightning.md, it differs from stock Lightning in these ways:

    - Tensors in the dictionaries keep stock's dtype, but a `step` or `epoch` above 2**24 is
      float64. `enable_graph=True` keeps no graph, because Lightning 2.6 detaches every value too.
    - A `prog_bar` value on a device is waited for only when it is read. Epoch values on a device
      are read once, when the result is first needed or when 64 MiB of them wait.
    - An integer tensor is taken exactly, with no warning. A bad `batch_size` on a device gives a
      warning, and its value is left out.
    - A name may have other options in a later `fit`, `validate` or `test`.
    - The step values of a batch that `on_train_batch_start` skips are in the dictionaries.
    - On several ranks the engine comes first in `trainer.callbacks`, and a torchmetrics object is
      computed before the `on_*_epoch_end` hooks.

    The means of `average_steps` are weighted by batch size, and count micro-batches and the batches
    of the previous epoch. Another `reduce_fx` applies to those batches instead. Callbacks and the
    progress bar still see the latest batch, and torchmetrics objects are not averaged.
    """

    lag = 0  # For an engine that an older release has pickled.

    def __init__(
        self,
        *,
        average_steps: bool = False,
        grad_norms: float | Literal["inf"] | None = None,
        gpu_memory: Literal["all", "min_max"] | None = None,
        unpadded_evaluation: bool = False,
        lag: int = 0,
    ) -> None:
        super().__init__()
        Probes(grad_norms, gpu_memory).check()
        self.lag = _checked_lag(lag)
        self.grad_norms = grad_norms
        self.gpu_memory = gpu_memory
        self.average_steps = average_steps
        self.run = EngineRun()
        self._padding = Padding(unpadded_evaluation)
        self._connector: Connector | None = None
        self._has_warned = False
        self._left: dict[str, Any] = {}  # The state in which the latest fit ended.

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in self.__dict__.items() if name not in BATCH_HOOKS}
        return {**state, "_connector": None}

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        for logger in own_loggers(trainer):
            logger._follow(trainer)
        if stage == "predict" or isinstance(getattr(trainer, "_logger_connector", None), Connector):
            return
        try:
            self._connector = _seam.install(
                trainer, package_of(trainer), self.run, self.average_steps, self._padding
            )
        except _seam.Unsupported as reason:
            if not self._has_warned:
                message = f"steptally leaves Lightning's own logging in place: {reason}"
                warnings.warn(message, Warning, stacklevel=1)
            self._has_warned = True
            return
        self._connector.checkpoints = _checkpoints.Checkpoints(self._connector, self._left)
        self._connector.probes = Probes(self.grad_norms, self.gpu_memory)
        self._connector.late_rows.lag = self.lag
        if isinstance(self._connector, DistributedConnector):
            # The ranks exchange in this callback's hooks, before any other reads the results.
            trainer.callbacks = [self, *(each for each in trainer.callbacks if each is not self)]
        self._skip_idle_hooks()

    def _skip_idle_hooks(self) -> None:
        """Lightning passes over a hook that is None, and saves the profiler's cost around it."""
        idle = set(BATCH_HOOKS)
        if self.grad_norms:
            idle.remove("on_before_optimizer_step")
        if isinstance(self._connector, DistributedConnector):
            idle.remove("on_train_batch_end")
        if type(self) is Engine:  # A subclass may have work of its own there.
            self.__dict__.update(dict.fromkeys(idle))

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._remove(trainer)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._remove(trainer)

    def _remove(self, trainer: Any) -> None:
        for hook in BATCH_HOOKS:
            self.__dict__.pop(hook, None)
        connector, self._connector = self._connector, None
        if connector and connector.on_teardown:
            connector.on_teardown()
        for logger in own_loggers(trainer):
            logger._follow(None)

    def on_before_optimizer_step(self, trainer: Any, pl_module: Any, optimizer: object) -> None:
        if self._connector:
            self._connector.on_before_optimizer_step(optimizer)

    def on_train_batch_end(self, *arguments: Any, **keywords: Any) -> None:
        if isinstance(self._connector, DistributedConnector):
            self._connector.before_batch_end_hooks()

    on_validation_batch_end = on_test_batch_end = on_train_batch_end

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        if self._connector:
            self._connector.on_evaluation_start()

    on_test_start = on_validation_start

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if self._connector:
            self._connector.signals.defer()
            self._connector.checkpoints.resume()

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        if self._connector:
            self._connector.checkpoints.end_training()

    # The state goes beside the callbacks' states, not among them, so that a trainer without the
    # engine loads the checkpoint without a warning.

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        connector = self._connector
        if connector and connector.on_teardown and trainer.state.fn == "fit":
            checkpoint[KEY] = connector.checkpoints.save()
        else:
            checkpoint[KEY] = _checkpoints.save_after_fit(trainer, self._left)

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if trainer.state.fn == "fit":
            state = state_in(checkpoint)
            reached = _checkpoints.go_back(trainer, state, _places.MOMENTS)
            _checkpoints.go_back_without_place(trainer, state, next_step(trainer, checkpoint))
            if self._connector:
                self._connector.checkpoints.load(state, reached)
        elif self._connector:
            self._connector.position.find_evaluated()
