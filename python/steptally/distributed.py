"""Collectives that behave alike on every engine, and on one rank as on many.

All ranks of the group make the same calls in the same order. Calls that disagree raise SyncError on
every rank. No input is changed, and no result carries a gradient.

`all_reduce` of a number gives a Python number, and of an array a new one of the same library, dtype
and device.

- `op` is sum, mean, min, max, product, and or or, in either letter case. The last two are bitwise,
  and take bools and ints. On an array of bools, sum is `or` and product is `and`.
- For numbers, sum, mean, min and max are exact and rounded once. A NaN shows under min and max.
- `weight` goes with mean. Weight 0 leaves a rank out, and if all have it the result is NaN. The
  mean of an integer array has its library's default float dtype.
- An array of up to 2 KiB is reduced in double precision. A larger one goes through the engine's own
  collective, on its own device, with 16-bit floats summed as float32. What the engine cannot take,
  such as int16 or a NaN under max, goes through the host.

`all_gather` joins arrays along dimension 0, whose length may differ by rank; 0-d ones give the
shape (world,). Anything else comes as a list, each item as its rank gave it.

In `broadcast`, ranks other than `src` may pass anything. An array arrives on the receiver's own
device of that type.

After a SyncError for shapes, dtypes, ops or calls that disagree, later calls still work. A bad
argument raises TypeError or ValueError on its own rank, and SyncError on the others. A rank in
`commit` while another is in a collective is seen only at the timeout, because a run has a
connection of its own.

The functions connect at a group's first call. Threads that call collectives at the same time each
need a Connection, from `connect`.
"""

from __future__ import annotations

import atexit
import functools
import math
import operator
import pickle
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, SupportsFloat, TypeVar, cast, overload

from steptally import _backends
from steptally._arrays import library_of, move, reduce
from steptally._backends.channel import members_of
from steptally._core import Error, Group
from steptally._interrupts import pass_on_interrupt
from steptally._link import Link

if TYPE_CHECKING:
    from datetime import timedelta

__all__ = [
    "Connection",
    "all_gather",
    "all_reduce",
    "backend",
    "barrier",
    "broadcast",
    "connect",
    "rank",
    "world_size",
]

_OPS = ("sum", "mean", "min", "max", "product", "and", "or")  # In the order of tally_op.
_PICKLE_PROTOCOL = 5
_INLINE_BROADCAST_BYTES = 1 << 12  # More would be sent by the engine's broadcast.

_Value = TypeVar("_Value")
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Detached_co = TypeVar("_Detached_co", covariant=True)
_Bitwise = Literal["and", "or", "AND", "OR"]
_Integral = Literal["sum", "min", "max", "product", "SUM", "MIN", "MAX", "PRODUCT", _Bitwise]


# Arrays are known by their methods. To name torch.Tensor would make every overload match anything
# wherever torch is not installed.
class _Tensor(Protocol[_Detached_co]):
    def detach(self) -> _Detached_co: ...
    def data_ptr(self) -> int: ...


class _Array(Protocol):
    @property
    def shape(self) -> object: ...
    def __len__(self) -> int: ...
    def reshape(self, *args: Any, **kwargs: Any) -> object: ...


_SomeArray = TypeVar("_SomeArray", bound=_Array)


def _untraced(function: _Function) -> _Function:
    """Keeps torch.compile out of a function. Nothing can be compiling until the compiler has been
    imported, and importing it takes seconds."""
    disabled = None

    @functools.wraps(function)
    def call(*arguments: object, **options: object) -> object:
        nonlocal disabled
        compiler: Any = None if disabled else sys.modules.get("torch._dynamo")
        if hasattr(compiler, "disable"):
            compiler.eval_frame.skip_code(cast(Any, call).__code__)
            disabled = compiler.disable(function)
        return (disabled or function)(*arguments, **options)

    call._torchdynamo_disable = True  # type: ignore[attr-defined]  # So that it is not inlined.
    return cast(_Function, call)


class Connection:
    """The collectives of one back end and group. `connect` makes one.

    A `group` is the engine's own, or a list of the job's ranks. Only its members make the call, and
    ranks count within it.
    """

    def __init__(self, backend: str, group: object, timeout: float) -> None:
        self._backend, self._group, self._timeout = backend, group, timeout
        self._closed = False
        # By back end, own rank and members. The rank is there because replicas may be threads.
        self._links: dict[tuple[str, int, Sequence[int]], Link] = {}

    @_untraced
    def backend(self) -> str:
        """The back end's name, such as "torch". It never communicates."""
        return _backends.choose(self._backend)

    @_untraced
    def rank(self) -> int:
        """It never communicates."""
        _, job_rank, members = self._place(self._group)
        return members.index(job_rank)

    @_untraced
    def world_size(self) -> int:
        """It never communicates."""
        return len(self._place(self._group)[2])

    @_untraced
    def barrier(self, group: object = None) -> None:
        """Returns once every rank has called it."""
        with self._link(group) as link:
            link.checked().barrier()

    @overload
    def all_reduce(
        self,
        x: _Tensor[_Value],
        op: str = "sum",
        group: object = None,
        *,
        weight: SupportsFloat | None = None,
    ) -> _Value: ...
    @overload
    def all_reduce(
        self,
        x: _SomeArray,
        op: str = "sum",
        group: object = None,
        *,
        weight: SupportsFloat | None = None,
    ) -> _SomeArray: ...
    @overload
    def all_reduce(self, x: bool, op: _Bitwise, group: object = None) -> bool: ...  # type: ignore[overload-overlap]
    @overload
    def all_reduce(self, x: int, op: _Integral = "sum", group: object = None) -> int: ...  # type: ignore[overload-overlap]
    @overload
    def all_reduce(
        self,
        x: SupportsFloat,
        op: str = "sum",
        group: object = None,
        *,
        weight: SupportsFloat | None = None,
    ) -> float: ...
    @_untraced
    def all_reduce(
        self, x: Any, op: str = "sum", group: object = None, *, weight: SupportsFloat | None = None
    ) -> Any:
        """Combines the ranks' numbers into a Python number, or their arrays into a new array.

        `op` is "sum", "mean", "min", "max", "product", "and" or "or". `weight` goes with "mean".
        Numbers are combined exactly, and rounded once.
        """
        with self._link(group) as link:
            op = _checked_op(op)
            checked_weight = _checked_weight(weight, op)
            library = None if type(x) in (int, float) else library_of(x)
            if library is not None:
                return reduce.all_reduce(link, library, x, op, checked_weight)
            number = _number(x, "all_reduce takes a number, a tensor or an array")
            bitwise = op in ("and", "or")
            if bitwise and isinstance(number, float):
                raise TypeError(f'the op "{op}" takes bools, and ints within int64, not {x!r}')
            result = link.checked().all_reduce(_OPS.index(op), number, checked_weight)
            is_truth = bitwise and type(x).__name__ in ("bool", "bool_") and result in (0, 1)
            return bool(result) if is_truth else result

    @overload
    def all_gather(self, x: _Tensor[_Value], group: object = None) -> _Value: ...  # type: ignore[overload-overlap]
    @overload
    def all_gather(self, x: _SomeArray, group: object = None) -> _SomeArray: ...  # type: ignore[overload-overlap]
    @overload
    def all_gather(self, x: _Value, group: object = None) -> list[_Value]: ...
    @_untraced
    def all_gather(self, x: Any, group: object = None) -> Any:
        """Arrays are joined along dimension 0, whose length may differ by rank. Anything else
        gives a list, by rank."""
        with self._link(group) as link:
            if _goes_as_it_is(x):
                item = x
            elif (library := library_of(x)) is not None:
                return move.all_gather(link, library, x)
            else:
                item = _pickled(x)
            items = link.checked().all_gather(item, None)
        return [pickle.loads(theirs) if type(theirs) is bytes else theirs for theirs in items]

    @overload
    def broadcast(self, x: _Tensor[_Value], src: int = 0, group: object = None) -> _Value: ...
    @overload
    def broadcast(self, x: None, src: int = 0, group: object = None) -> Any: ...
    @overload
    def broadcast(self, x: _Value | None, src: int = 0, group: object = None) -> _Value: ...
    @_untraced
    def broadcast(self, x: Any, src: int = 0, group: object = None) -> Any:
        """A copy of what the rank `src` gave. The other ranks may pass anything."""
        with self._link(group) as link:
            source = _checked_source(src, link.world_size)
            item, withheld = _offer(x) if link.rank == source else (0, None)
            item = link.checked().broadcast(item, source)
            if type(item) is not bytes:
                return item
            notice = pickle.loads(item)
            if isinstance(notice, move.Announcement):
                return move.broadcast(link, notice, withheld, source)
            if isinstance(notice, int):  # The length of a pickle that follows.
                length, notice = notice, withheld
                if link.world_size > 1:
                    channel = link.begin_transfer()
                    notice = bytearray(withheld or length)
                    channel.broadcast(notice, source)
        return pickle.loads(notice)

    def close(self) -> None:
        """Releases the connection. It never waits for other ranks."""
        self._closed = True
        self._disconnect()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _disconnect(self) -> None:
        while self._links:
            self._links.popitem()[1].close()

    def _place(self, group: object) -> tuple[str, int, Sequence[int]]:
        name = _backends.choose(self._backend)
        if name == "serial":
            return name, 0, members_of(group, rank=0, job_size=1, backend=name)
        adapter = _backends.adapter(name)
        members = adapter.find_members(group)
        return name, adapter.job_rank(), members

    def _link(self, group: object) -> Link:
        """Connects at a group's first call, and again after a failure or a new start of the job."""
        if self._closed:
            raise Error("the connection is closed")
        group = self._group if group is None else group
        place = self._place(group)
        name = place[0]
        identity = None if name == "serial" else _backends.adapter(name).job_identity()
        link = self._links.get(place)
        if link is None or link.job_identity != identity or not link.group.is_usable():
            if link is not None:
                link.close()
            link = self._links[place] = Link(
                _backends.connect(name, group, self._timeout), identity
            )
        return link


def connect(
    backend: str = "auto",
    group: object = None,
    *,
    timeout: float | timedelta = _backends.DEFAULT_TIMEOUT,
) -> Connection:
    """Collective. A connection of its own, on which a wait for other ranks ends in SyncError after
    `timeout` seconds."""
    connection = Connection(_backends.choose(backend), group, _backends.seconds_of(timeout))
    connection._link(None)
    return connection


def _checked_op(op: object) -> str:
    if not isinstance(op, str):
        raise TypeError(f'op must be a str such as "sum", not {op!r}')
    if op.lower() not in _OPS:
        raise ValueError(f"op must be one of {', '.join(_OPS)}, not {op!r}")
    return op.lower()


def _checked_weight(weight: object, op: str) -> float:
    if weight is None:
        return 1
    if op != "mean":
        raise ValueError(f'a weight goes with the op "mean", not with "{op}"')
    number = _number(weight, "the weight must be a number")
    if not 0 <= number < math.inf:
        raise ValueError(f"the weight must be finite and not negative, not {number}")
    return number


def _checked_source(source: Any, world_size: int) -> int:
    if not hasattr(source, "__index__"):
        raise TypeError(f"src must be a rank, not {source!r}")
    if not 0 <= operator.index(source) < world_size:
        raise ValueError(f"src must be a rank from 0 to {world_size - 1}, not {source}")
    return operator.index(source)


def _number(value: object, rule: str) -> float:
    try:
        return Group.number(value)
    except (TypeError, ValueError) as error:
        pass_on_interrupt(error)
        reason = getattr(error, "without_advice", error)  # A run's methods are of no help here.
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{rule}: {reason}") from None


def _goes_as_it_is(value: Any) -> bool:
    kind = type(value)
    return kind in (float, bool, str) or (kind is int and -(2**63) <= value < 2**63)


def _pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value, _PICKLE_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        pass_on_interrupt(error)
        raise TypeError(
            f"a {type(value).__name__} goes by pickle, which failed: {error}"
        ) from error


def _offer(value: Any) -> tuple[Any, Any]:
    """What the source of a broadcast sends first, and what it may have to send after that."""
    if _goes_as_it_is(value) and not (type(value) is str and len(value) > _INLINE_BROADCAST_BYTES):
        return value, None
    library = library_of(value)
    if library is not None and not move.holds_objects(library, array := library.plain(value)):
        return _pickled(move.announce(library, array)), array
    pickled = _pickled(value)
    return _pickled(pickled if len(pickled) <= _INLINE_BROADCAST_BYTES else len(pickled)), pickled


# The functions follow whichever engine the program has initialised by the time of each call.
_job = Connection("auto", None, _backends.DEFAULT_TIMEOUT)
atexit.register(_job._disconnect)

backend = _job.backend
rank = _job.rank
world_size = _job.world_size
barrier = _job.barrier
all_reduce = _job.all_reduce
all_gather = _job.all_gather
broadcast = _job.broadcast
