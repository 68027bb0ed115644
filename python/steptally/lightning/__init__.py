"""steptally behind Lightning's `self.log`, and as a Lightning logger."""

from steptally.lightning import _packages  # noqa: F401  First, since it warns of old versions.
from steptally.lightning._engine import Engine
from steptally.lightning._logger import Logger

__all__ = ["Engine", "Logger"]
