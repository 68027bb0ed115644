from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from os import PathLike
from types import TracebackType
from typing import Any, Literal, Protocol, SupportsFloat

from typing_extensions import Self, TypeAlias, disjoint_base

__version__: str

_Reducer: TypeAlias = Literal["mean", "sum", "min", "max", "last", "std", "total", "rate"]
_Reduce: TypeAlias = _Reducer | tuple[_Reducer, ...]
_Across: TypeAlias = Literal["mean", "sum", "min", "max"] | None
_Nonfinite: TypeAlias = Literal["keep", "skip", "raise"]
_Values: TypeAlias = Mapping[Any, SupportsFloat | _Values]

class _ObjectSink(Protocol):
    def log_metrics(self, metrics: Any, step: int, /) -> object: ...

class Error(Exception): ...
class SyncError(Error): ...
class NonFiniteError(Error): ...
class Warning(UserWarning): ...

@disjoint_base
class Run:
    def __init__(
        self,
        dir: str | PathLike[str] | None = None,
        *,
        sinks: str | _ObjectSink | Iterable[str | _ObjectSink] = (),
        config: object = None,
        resume: bool = True,
        backend: str = "auto",
        group: object = None,
        writer_rank: int = 0,
        sync_every: int | None = 1,
        timeout: float | timedelta = 1800.0,
    ) -> None: ...
    def log(
        self,
        name: str,
        value: SupportsFloat,
        *,
        weight: SupportsFloat = 1,
        reduce: _Reduce = "mean",
        across: _Across = None,
        on_step: bool = True,
        on_epoch: bool = False,
        sync_dist: bool = True,
        prog_bar: bool = False,
        logger: bool = True,
        nonfinite: _Nonfinite = "keep",
        enable_graph: bool = False,
    ) -> None: ...
    def log_dict(
        self,
        values: _Values,
        *,
        weight: SupportsFloat = 1,
        reduce: _Reduce = "mean",
        across: _Across = None,
        on_step: bool = True,
        on_epoch: bool = False,
        sync_dist: bool = True,
        prog_bar: bool = False,
        logger: bool = True,
        nonfinite: _Nonfinite = "keep",
        enable_graph: bool = False,
    ) -> None: ...
    def log_samples(
        self,
        name: str,
        values: Iterable[Any],
        *,
        ids: Iterable[Any] | None = None,
        weights: Iterable[Any] | None = None,
        weight: SupportsFloat = 1,
        reduce: _Reduce = "mean",
        across: _Across = None,
        on_step: bool = True,
        on_epoch: bool = False,
        sync_dist: bool = True,
        prog_bar: bool = False,
        logger: bool = True,
        nonfinite: _Nonfinite = "keep",
        enable_graph: bool = False,
    ) -> None: ...
    def derive(
        self, name: str, function: Callable[..., SupportsFloat], /, *sources: str
    ) -> None: ...
    def commit(self, step: SupportsFloat | None = None) -> None: ...
    def end_epoch(self, step: SupportsFloat | None = None) -> None: ...
    def flush(self) -> None: ...
    def close(self) -> None: ...
    def update_config(self, values: object) -> None: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...
    def rewind(self, step: SupportsFloat, epoch: SupportsFloat | None = None) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(
        self,
        type: type[BaseException] | None,
        value: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...
    # A value is an int or a float, or with enable_graph=True a tensor.
    @property
    def callback_metrics(self) -> dict[str, Any]: ...
    @property
    def logged_metrics(self) -> dict[str, float]: ...
    @property
    def progress_bar_metrics(self) -> dict[str, float]: ...
    @property
    def step(self) -> int: ...
    @property
    def epoch(self) -> int: ...
    @property
    def _rank(self) -> int: ...
    @property
    def _world_size(self) -> int: ...
    @property
    def _is_writer(self) -> bool: ...
    @property
    def _is_open(self) -> bool: ...
    @property
    def _extras(self) -> dict[str, Any]: ...
    def _log_norms(
        self,
        names: tuple[str, ...] | None,
        total: str | None,
        norms: Iterable[Any],
        id: int,
        order: float,
        /,
        **options: Any,
    ) -> None: ...
    def _save_state(self) -> str: ...
    def _load_state(self, text: str, /) -> None: ...
