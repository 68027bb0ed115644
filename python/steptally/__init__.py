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
