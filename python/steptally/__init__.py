"""Exact, cheap metric logging for model training."""

from steptally._core import Error, NonFiniteError, SyncError, Warning, __version__

__all__ = [
    "Error",
    "NonFiniteError",
    "SyncError",
    "Warning",
    "__version__",
]
