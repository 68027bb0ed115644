"""Lightning comes as two packages with separate classes. Ours derive from those of both."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from steptally._interrupts import pass_on_interrupt
from steptally._versions import warn_if_old

_NAMES = ("lightning.pytorch", "pytorch_lightning")


def _import_installed() -> dict[str, Any]:
    packages, failure = {}, None
    for name in _NAMES:
        try:
            packages[name] = import_module(name)
        except Exception as error:  # One that is broken must not keep the other from being used.
            pass_on_interrupt(error)
            failure = error
    if not packages:
        raise ImportError(
            "steptally.lightning needs Lightning: pip install lightning, or pytorch-lightning"
        ) from failure
    return packages


PACKAGES = _import_installed()
warn_if_old(import_module("torch"), *PACKAGES.values())
CALLBACKS = tuple(package.Callback for package in PACKAGES.values())
LOGGERS = tuple(package.loggers.Logger for package in PACKAGES.values())


def package_of(trainer: object) -> Any:
    return next(package for package in PACKAGES.values() if isinstance(trainer, package.Trainer))


def global_rank() -> int:
    return max(int(package.utilities.rank_zero_only.rank) for package in PACKAGES.values())
