"""`Engine.run`: the logging calls of a run, inside the loops that Lightning owns.

A training window ends at the next logged step, after its `on_train_batch_end` hooks, even if an
epoch ends first. The last ends with the fit and is logged at the last step, as a second point if
that step was logged. An epoch window ends before EarlyStopping and ModelCheckpoint read. An
evaluation's ends after its `on_*_epoch_end` hooks, over all of its dataloaders, and totals and
rates start anew in each.

A value that is logged when no window is open, as in `predict`, is dropped with a warning, and so
are `step`, `epoch` and `wall_time`, which Lightning gives. A source of `derive` may be a name of
`self.log`. Media go to our logger with the next logged step, or with the evaluation's results.

A total, a rate, a histogram, and a step's std or quantile of `self.log` have these windows too, and
take no `sync_dist_group`. A std is weighted by batch size.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

from steptally._adapter import AdapterRun
from steptally._core import Warning, _Reducer, _Scope
from steptally.lightning._scopes import SAVED_COUNT, SCOPE_COUNT


class EngineRun(AdapterRun):
    """Takes values as a `steptally.Run` does, pooled over ranks by default.

    In training a window lasts from one logged step to the next, and in an evaluation until its end.
    """

    def __init__(self) -> None:
        super().__init__(SCOPE_COUNT, SAVED_COUNT)
        # While a trainer runs: gives the scope that takes values now, if there is one.
        self._find_scope: Callable[[], int | None] | None = None
        self._has_warned = False

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_find_scope": None}

    def _is_current(self) -> bool:
        return self._find_scope is not None

    def _scope_for(self, options: Mapping[str, Any]) -> _Scope:
        scope = self._find_scope() if self._find_scope else None
        if scope is not None:
            return self._reducer.scope(scope)
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                "values logged to engine.run here are dropped: no window is open. Give the engine "
                "to the Trainer, and log in training or in an evaluation, up to its on_*_epoch_end",
                Warning,
                stacklevel=4,
            )
        return _Reducer(SCOPE_COUNT, SAVED_COUNT).scope(0)
