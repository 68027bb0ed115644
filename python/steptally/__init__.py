"""Exact, cheap metric logging for model training."""

from steptally._core import Error, NonFiniteError, Run, SyncError, Warning, __version__

__all__ = [
    "Error",
    "NonFiniteError",
    "Run",
    "SyncError",
    "Warning",
    "__version__",
]
