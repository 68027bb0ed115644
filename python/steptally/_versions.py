"""The oldest supported release of each framework. An older one gets a warning, and no refusal."""

from __future__ import annotations

import re
import warnings
from types import ModuleType

from steptally._core import Warning

# By the name of the package that is imported.
OLDEST = {
    "torch": "2.1",
    "lightning": "2.5",
    "pytorch_lightning": "2.5",
    "ignite": "0.5",
    "transformers": "4.42",
    "jax": "0.5",
    "mlflow": "2.12",
}


def _numbers(version: str) -> list[int]:
    """Those before any suffix, so that a vendor's 2.1.0a0+git counts as 2.1.0."""
    leading = re.split(r"[^\d.]", version)[0]
    return [int(number) for number in leading.split(".") if number]


def warn_if_old(*modules: ModuleType) -> None:
    """Call it before the first use of anything that an old release may lack."""
    for module in modules:
        name = module.__name__.partition(".")[0]
        found = str(getattr(module, "__version__", ""))
        if _numbers(found) and _numbers(found) < _numbers(OLDEST[name]):
            warnings.warn(
                f"{name} {found} is older than {OLDEST[name]}, the oldest release that steptally "
                "supports; if something fails or differs, upgrade it",
                Warning,
                stacklevel=2,
            )
