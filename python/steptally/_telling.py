"""A warning of something that is left out, which must never end the job."""

from __future__ import annotations

import sys
import warnings

from steptally._core import Warning


def tell(message: str) -> None:
    """It points at the nearest caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("steptally."):
        frame, level = frame.f_back, level + 1
    try:
        warnings.warn(message, Warning, stacklevel=level)
    except Warning:  # A filter has made it an error.
        print(message, file=sys.stderr)
