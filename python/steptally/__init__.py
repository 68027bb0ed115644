"""Exact, cheap metric logging for model training."""

from steptally._core import (
    Error,
    History,
    NonFiniteError,
    Run,
    Runs,
    Series,
    SyncError,
    Warning,
    __version__,
    current,
    read,
    read_all,
)
from steptally._current import log, log_dict, log_samples

__all__ = [
    "Error",
    "History",
    "NonFiniteError",
    "Run",
    "Runs",
    "Series",
    "SyncError",
    "Warning",
    "__version__",
    "current",
    "log",
    "log_dict",
    "log_samples",
    "read",
    "read_all",
]

# The submodules are imported at first use, which keeps this import quick.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from steptally import accelerate as accelerate
    from steptally import distributed as distributed
    from steptally import ignite as ignite
    from steptally import lightning as lightning
    from steptally import transformers as transformers
    from steptally import wandb as wandb
else:

    def __getattr__(name: str) -> object:
        if name not in (
            "accelerate",
            "distributed",
            "ignite",
            "lightning",
            "transformers",
            "wandb",
        ):
            raise AttributeError(f"module 'steptally' has no attribute {name!r}")
        return __import__(f"steptally.{name}", fromlist=["__name__"])


del TYPE_CHECKING
