"""`wandb.config`, and the forms in which scripts give one."""

from __future__ import annotations

import os
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping
from typing import Any

from steptally._config import _members
from steptally._tracker.lacking import Lacking
from steptally.wandb._lacking import UsageError


def settings_of(given: Any) -> dict[str, Any]:
    """From a mapping, a dataclass, absl's flags, any object with attributes, or a YAML file."""
    if given is None or isinstance(given, Lacking):
        return {}
    if isinstance(given, (str, os.PathLike)):
        return _settings_in(given)
    members = _members(given)
    if members is None:
        given = getattr(given, "FLAGS", given)
        if hasattr(given, "flag_values_dict"):
            members = given.flag_values_dict().items()
        elif hasattr(given, "__dict__"):
            members = [item for item in vars(given).items() if not item[0].startswith("__")]
        else:
            raise TypeError(
                f"a config is a dict or an object with attributes, not {type(given).__name__}"
            )
    return {str(key).strip("-"): _as_read(value) for key, value in members}


def _as_read(value: Any) -> Any:
    """Scripts index into a nested dataclass, which W&B has made a dict."""
    members = _members(value) if hasattr(type(value), "__dataclass_fields__") else None
    return value if members is None else {key: _as_read(member) for key, member in members}


def _settings_in(path: str | os.PathLike[str]) -> dict[str, Any]:
    """W&B's files keep each setting under "value"."""
    try:
        yaml = __import__("yaml")
    except ModuleNotFoundError:
        raise UsageError(f"reading the config {path} needs the package PyYAML") from None
    with open(path, "rb") as file:
        loaded = yaml.safe_load(file) or {}
    if not isinstance(loaded, dict):
        raise UsageError(f"the config {path} must hold a mapping of names to values")
    return {
        key: entry["value"] if isinstance(entry, dict) and "value" in entry else entry
        for key, entry in loaded.items()
        if key not in ("wandb_version", "_wandb")
    }


def default_settings() -> dict[str, Any]:
    paths = ["config-defaults.yaml"] if os.path.exists("config-defaults.yaml") else []
    paths += filter(None, os.environ.get("WANDB_CONFIG_PATHS", "").split(","))
    return {key: value for path in paths for key, value in settings_of(path).items()}


class Config:
    """Settings, as items and as attributes. Each change goes to the run.

    It has few methods, as in W&B, since each takes a name from the settings.
    """

    _items: dict[str, Any]
    _record: Callable[[dict[str, Any]], object]

    def __init__(self, _items: Any = (), _record: Callable[..., object] = len) -> None:
        vars(self).update(_items=dict(_items), _record=_record)

    def update(self, d: Any = None, allow_val_change: bool | None = None, **more: Any) -> None:
        """Adds settings or changes them, whatever `allow_val_change` says."""
        settings = {**settings_of(d), **more}
        self._record(settings)
        self._items.update(settings)

    def setdefaults(self, d: Any) -> None:
        """Adds those settings that are not there yet."""
        self.update({key: value for key, value in settings_of(d).items() if key not in self})

    def persist(self) -> None:
        """Records the changes that were made inside a nested value."""
        self._record(self._items)

    def get(self, key: str, default: Any = None) -> Any:
        return self._items.get(key, default)

    def keys(self) -> KeysView[str]:
        return self._items.keys()

    def items(self) -> ItemsView[str, Any]:
        return self._items.items()

    def as_dict(self) -> dict[str, Any]:
        return dict(self._items)

    _as_dict = as_dict

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    __setattr__ = __setitem__

    def __getattr__(self, key: str) -> Any:
        if key not in self._items:
            raise AttributeError(f"the config has no setting {key!r}")
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __contains__(self, key: object) -> bool:
        return key in self._items

    def __repr__(self) -> str:
        return repr(self._items)

    def __reduce__(self) -> tuple[type[Config], tuple[dict[str, Any]]]:
        """A copy, such as one in a checkpoint, belongs to no run."""
        return Config, (self._items,)


Mapping.register(Config)
