from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from os import PathLike
from types import TracebackType
from typing import (
    Any,
    Generic,
    Literal,
    Protocol,
    SupportsFloat,
    TypeVar,
    final,
    overload,
    type_check_only,
)

from typing_extensions import Self, TypeAlias, disjoint_base

__version__: str

_Item = TypeVar("_Item")
_ReducerName: TypeAlias = Literal["mean", "sum", "min", "max", "last", "std", "total", "rate"]
_Reduce: TypeAlias = _ReducerName | tuple[_ReducerName, ...]
_Across: TypeAlias = Literal["mean", "sum", "min", "max"] | None
_Nonfinite: TypeAlias = Literal["keep", "skip", "raise"]
_Values: TypeAlias = Mapping[Any, SupportsFloat | _Values]

class _ObjectSink(Protocol):
    def log_metrics(self, metrics: Any, step: int, /) -> object: ...

class Error(Exception): ...
class SyncError(Error): ...
class NonFiniteError(Error): ...
class Warning(UserWarning): ...

@type_check_only
class _Logging:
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
    def log_grad_norms(
        self, module: Any, p: float | Literal["inf"] = 2.0, per_parameter: bool = True
    ) -> None: ...
    def log_gpu_memory(self, mode: Literal["all", "min_max"] = "all") -> None: ...
    def derive(
        self, name: str, function: Callable[..., SupportsFloat], /, *sources: str
    ) -> None: ...
    @property
    def _rank(self) -> int: ...
    @property
    def _world_size(self) -> int: ...
    @property
    def _is_open(self) -> bool: ...
    @property
    def _commit_count(self) -> int: ...
    @property
    def _extras(self) -> dict[str, Any]: ...
    def _log_norms(
        self,
        names: tuple[str, ...] | None,
        total: str | None,
        norms: Any,
        id: int,
        order: float,
        /,
    ) -> None: ...

@disjoint_base
class Run(_Logging):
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
    def commit(self, step: SupportsFloat | None = None) -> None: ...
    def end_epoch(self, step: SupportsFloat | None = None) -> None: ...
    def flush(self) -> None: ...
    def close(self) -> None: ...
    def update_config(self, values: object) -> None: ...
    def progress(
        self, iterable: Iterable[_Item], *, desc: str | None = None, total: int | None = None
    ) -> Iterator[_Item]: ...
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
    def _is_writer(self) -> bool: ...
    def _tell_nonfinite(self, name: str, value: float, step: int, rank: int, /) -> str | None: ...
    def _save_state(self) -> str: ...
    def _load_state(self, text: str, /) -> None: ...

_Number_co = TypeVar("_Number_co", bound=float, covariant=True)

@final
class Column(Generic[_Number_co]):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[_Number_co]: ...
    @overload
    def __getitem__(self, key: int, /) -> _Number_co: ...
    @overload
    def __getitem__(self, key: slice, /) -> list[_Number_co]: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def tolist(self) -> list[_Number_co]: ...

@final
class Series:
    @property
    def name(self) -> str: ...
    @property
    def steps(self) -> Column[int]: ...
    @property
    def values(self) -> Column[float]: ...
    @property
    def epochs(self) -> Column[int]: ...
    @property
    def wall_times(self) -> Column[float]: ...
    def __len__(self) -> int: ...

@final
class History:
    @property
    def names(self) -> list[str]: ...
    @property
    def config(self) -> dict[str, Any]: ...
    @property
    def events(self) -> list[dict[str, Any]]: ...
    @property
    def format(self) -> str: ...
    @property
    def run_id(self) -> str | None: ...
    @property
    def status(self) -> str | None: ...
    def __getitem__(self, name: str, /) -> Series: ...
    def __contains__(self, name: object, /) -> bool: ...
    def __iter__(self) -> Iterator[str]: ...
    def __len__(self) -> int: ...
    def to_pandas(self) -> Any: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...

def read(path: str | bytes | PathLike[str] | PathLike[bytes]) -> History: ...

@final
class Group:
    def __new__(cls, channel: object) -> Group: ...
    @staticmethod
    def number(value: object, /) -> float: ...
    def barrier(self) -> None: ...
    def all_reduce(self, op: int, value: float, weight: float, /) -> float: ...
    def all_gather(self, item: float | str | bytes, purpose: str | None, /) -> list[Any]: ...
    def broadcast(self, item: float | str | bytes, source: int, /) -> Any: ...
    def refuse(self, reason: str, /) -> None: ...
    def is_usable(self) -> bool: ...
    def close(self) -> None: ...

# A name or a label, a value, logger, prog_bar, and whether the name is the plain one of a pair.
_Result: TypeAlias = tuple[str, float, bool, bool, bool]
# A scope, whether the row ends an epoch, its results, and each metric's first value that was not
# finite: a name or a label, the value, and its rank.
_Row: TypeAlias = tuple[int, bool, list[_Result], list[tuple[str, float, int]]]

@final
class _Metric: ...

@final
class _Reducer(_Logging):
    """The reducer by itself. Only `exchange`, and `save` if `together`, communicate."""

    scope: int  # Where the logging calls go. Derived series belong to the last one.
    def __new__(cls, scope_count: int, saved_count: int, /) -> Self: ...
    def connect(self, channel: object, /) -> None: ...
    def close(self) -> None: ...
    # One round, with the fields of tally_request. It gives the place whose ranks have completed
    # (None for a `save`), the rows, and the message of a NonFiniteError to raise.
    def exchange(
        self, place: int, step: int, steps: int, epochs: int, kept_epochs: int, /
    ) -> tuple[int | None, list[_Row], str | None]: ...
    def derive_from(self, results: list[_Result], on_epoch: bool, /) -> list[_Result]: ...
    # The open windows and the totals of the first `saved_count` scopes. Loading adds to them.
    def save(self, together: bool, but_held: bool = False, /) -> str: ...
    def load(self, text: str, /) -> None: ...
    # The values from here to the next `hold` stay out of those windows until they are read.
    def hold(self) -> None: ...
    def clear(self, scope: int, /) -> None: ...
    # A metric that is known by a key, and whose results come with its label.
    def define(
        self,
        scope: int,
        key: str,
        name: str,
        label: str,
        reduce: str,
        on_step: bool,
        is_shared: bool,
        /,
    ) -> _Metric: ...
    # These three are about this rank's epoch windows.
    def result(self, metric: _Metric, /) -> float | None: ...
    def empty(self, metrics: Iterable[_Metric], /) -> None: ...
    def open_labels(self, scope: int, /) -> list[str]: ...

# The parts of steptally.lightning that are written in C.

@disjoint_base
class _Entry:
    count: int
    is_plain: bool
    needs_batch_size: bool
    is_default_wide: bool
    is_wide: bool
    was_wide: bool
    is_number: bool
    def __init__(
        self,
        reducer: _Reducer,
        step: _Metric | None,
        epoch: _Metric | None,
        span: _Metric | None,
        /,
    ) -> None: ...
    def add(self, value: SupportsFloat, weight: SupportsFloat, /) -> None: ...
    def offer(self, weight: SupportsFloat, /) -> None: ...  # Logs the latest value to `step`.
    @property
    def latest(self) -> float: ...
    @property
    def snapshot(self) -> Any: ...  # In place of `latest`, if that is on a device.
    @property
    def epoch(self) -> _Metric | None: ...
    @property
    def span(self) -> _Metric | None: ...

@final
class _Log:
    trainer: Any
    checked: dict[str, Any] | None
    hook: str | None
    first_batch: bool | None
    batch_size: int | None
    results: Any
    reached: object
    def __new__(
        cls,
        module: object,
        tensor_type: type,
        add: Callable[..., bool],
        check: Callable[..., object],
        /,
    ) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> None: ...

def _is_secret(name: str, is_number: bool, /) -> bool: ...
def _masked(text: str, /) -> str: ...
def advise_huge_pages(address: int, size: int, /) -> None: ...
