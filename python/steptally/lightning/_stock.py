"""The private parts of Lightning that the engine uses, and the check that they are all there."""

from __future__ import annotations

import inspect
from importlib import import_module
from operator import attrgetter
from typing import Any

LOOPS = ("fit_loop.epoch_loop", "fit_loop.epoch_loop.val_loop", "validate_loop", "test_loop")

_LOG = (
    "self name value prog_bar logger on_step on_epoch reduce_fx enable_graph sync_dist "
    "sync_dist_group add_dataloader_idx batch_size metric_attribute rank_zero_only"
)
_RESULTS_LOG = (
    "self fx name value prog_bar logger on_step on_epoch reduce_fx enable_graph sync_dist "
    "sync_dist_fn sync_dist_group add_dataloader_idx batch_size metric_attribute rank_zero_only"
)
_CONNECTOR = (
    "_callback_metrics _logged_metrics _progress_bar_metrics _current_fx _first_loop_iter "
    "_evaluation_epoch_end epoch_end_reached log_eval_end_metrics log_metrics on_batch_end "
    "on_batch_start on_epoch_end reset_metrics reset_results should_reset_tensors "
    "should_update_logs teardown update_eval_epoch_metrics update_eval_step_metrics "
    "update_train_epoch_metrics update_train_step_metrics"
)
_OF_TRAINER = (
    *(f"{loop}._results" for loop in LOOPS),
    *(f"_logger_connector.{member}" for member in _CONNECTOR.split()),
    "_results",
    "_accelerator_connector.cluster_environment",
    "_checkpoint_connector._loaded_checkpoint",
    "_data_connector._prepare_dataloader",
    "_data_connector._resolve_sampler",
    "test_loop._on_evaluation_end",
    "test_loop._on_evaluation_epoch_end",
    "fit_loop._should_accumulate",
    "fit_loop.epoch_loop._batches_that_stepped",
    "lightning_module._current_fx_name",
    "lightning_module._trainer",
)


class Stock:
    """Raises ImportError or AttributeError on a Lightning that is built otherwise."""

    def __init__(self, package: Any, trainer: Any) -> None:
        attrgetter(*_OF_TRAINER)(trainer)
        result = import_module(f"{package.__name__}.trainer.connectors.logger_connector.result")
        self.package = package
        self.log = package.LightningModule.log
        self.Results = result._ResultCollection
        self.Metadata = result._Metadata
        self.Metric = result.Metric
        self.Misconfiguration = result.MisconfigurationException
        self.extract_batch_size = result.extract_batch_size
        self.to_scalars = result.convert_tensors_to_scalars
        self._warn_once, self._advice = result.warning_cache.warn, result.PossibleUserWarning
        for function, expected in (self.log, _LOG), (self.Results.log, _RESULTS_LOG):
            if list(inspect.signature(function).parameters) != expected.split():
                raise AttributeError(f"{function.__qualname__} has other parameters")

    def advise(self, message: str) -> None:
        self._warn_once(message, category=self._advice)
