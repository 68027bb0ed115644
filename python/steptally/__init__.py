"""Exact, cheap metric logging for model training."""

from steptally._core import (
    Error,
    History,
    NonFiniteError,
    Run,
    Series,
    SyncError,
    Warning,
    __version__,
    read,
)

__all__ = [
    "Error",
    "History",
    "NonFiniteError",
    "Run",
    "Series",
    "SyncError",
    "Warning",
    "__version__",
    "read",
]

# steptally.distributed is imported at first use, which keeps this import quick.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from steptally import distributed as distributed
else:

    def __getattr__(name: str) -> object:
        if name != "distributed":
            raise AttributeError(f"module 'steptally' has no attribute {name!r}")
        return __import__("steptally.distributed", fromlist=["connect"])


del TYPE_CHECKING
