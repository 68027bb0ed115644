"""For mypy alone: what the collectives give for values of no framework."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from typing_extensions import assert_type

import steptally
from steptally.distributed import all_gather, all_reduce, broadcast, connect, rank


def results(maybe: str | None, op: str) -> None:
    assert_type(all_reduce(1.0), float)
    assert_type(all_reduce(1), int)
    assert_type(all_reduce(1, "MAX"), int)
    assert_type(all_reduce(1, "mean", weight=2), float)
    assert_type(all_reduce(1, op), float)
    assert_type(all_reduce(True), int)
    assert_type(all_reduce(True, "or"), bool)
    assert_type(all_reduce(Fraction(1, 2)), float)
    assert_type(all_gather(1.0), list[float])
    assert_type(all_gather(1), list[int])
    assert_type(all_gather("a"), list[str])
    assert_type(all_gather({"a": 1}), list[dict[str, int]])
    assert_type(broadcast(1.0), float)
    assert_type(broadcast(maybe, src=1), str)
    assert_type(broadcast(None), Any)
    assert_type(rank(), int)
    assert_type(steptally.distributed.all_gather("a"), list[str])
    with connect() as connection:
        assert_type(connection.all_gather("a"), list[str])
        assert_type(connection.all_reduce(1.0), float)


def refusals() -> None:
    all_reduce("a")  # type: ignore[call-overload]
    all_reduce([1.0])  # type: ignore[call-overload]
