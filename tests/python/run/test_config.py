"""Configs of Python objects, as the run log gives them back."""

import argparse
import dataclasses
import enum
import math
import pathlib
import types

import numpy as np
import pytest
import torch

import steptally


@dataclasses.dataclass
class Optimiser:
    lr: float = 3e-4
    betas: tuple = (0.9, 0.999)
    unset: int = dataclasses.field(init=False)


class Mode(str, enum.Enum):
    FAST = "fast"


class Unprintable:
    def __str__(self):
        raise RuntimeError


def read_back(folder, config):
    steptally.Run(folder, config=config).close()
    return steptally.read(folder).config


def test_mappings_dataclasses_and_namespaces_nest(tmp_path):
    shared = {"x": 1}
    config = argparse.Namespace(
        optimiser=Optimiser(),
        model=types.SimpleNamespace(layers=[{"width": 8}, Optimiser(betas=())], extras={}),
        twice=types.MappingProxyType({"a/b": shared, "c\\": shared, 3: None}),
    )
    assert read_back(tmp_path, config) == {
        "optimiser": {"lr": 3e-4, "betas": [0.9, 0.999]},
        "model": {"layers": [{"width": 8}, {"lr": 3e-4, "betas": []}], "extras": {}},
        "twice": {"a/b": {"x": 1}, "c\\": {"x": 1}, "3": None},
    }


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (True, True),
        (np.False_, False),
        (np.float32(0.5), 0.5),
        (torch.tensor(3), 3),
        (2**70, 2**70),
        (math.inf, math.inf),
        ([math.inf, np.int8(1), None, "é"], ["Infinity", 1, None, "é"]),
        ({"b", "a", "c"}, ["a", "b", "c"]),
        (Mode.FAST, "fast"),
        (pathlib.PurePosixPath("/data"), "/data"),
        (torch.bfloat16, "torch.bfloat16"),
        (torch.ones((), device="meta"), "tensor(..., device='meta', size=())"),
        (Optimiser, str(Optimiser)),
        (range(10**12), "range(0, 1000000000000)"),
        ("a\0\ud800", "a\\x00\\ud800"),
        (Unprintable(), "<Unprintable>"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_leaf_keeps_its_type_or_becomes_text(tmp_path, value, expected):
    assert repr(read_back(tmp_path, {"leaf": value})) == repr({"leaf": expected})


def test_update_config_adds_and_a_refused_one_changes_nothing(tmp_path):
    looped, deep, wide = {"fine": 1}, 0, [0]
    looped["list"] = [looped]
    for _ in range(101):
        deep = {"a": deep}
    for _ in range(8):
        wide = [wide * 50]
    with steptally.Run(tmp_path, config={"a": 1, "b": {"c": 2}}) as run:
        run.update_config({"b": {"d": 3}, "a": 4})
        for bad, reason in [(looped, "itself at 'list'"), (deep, "deep"), ({"w": wide}, "values")]:
            with pytest.raises(ValueError, match=reason):
                run.update_config(bad)
    assert steptally.read(tmp_path).config == {"a": 4, "b": {"c": 2, "d": 3}}
