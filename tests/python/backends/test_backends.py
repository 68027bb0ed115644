"""Choosing a back end, in a process that is on its own."""

import math
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest

import steptally
from support.ranks import run_on_ranks


def test_a_plain_run_imports_next_to_nothing():
    script = (
        "import sys, steptally; before = set(sys.modules); steptally.Run().close();"
        "print(*set(sys.modules) - before)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "steptally._backends" in imported
    assert set(imported) <= {"steptally._backends", "steptally._process", "__future__", "atexit"}


def test_the_collectives_work_with_no_framework():
    script = (
        "import sys, steptally; d = steptally.distributed;"
        "print(d.backend(), d.all_reduce(2), d.all_gather([]), d.broadcast('a'),"
        "{'numpy', 'torch', 'jax', 'mpi4py'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "serial 2 [[]] a set()\n"


@pytest.mark.parametrize(
    "variable",
    ["WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "HOROVOD_SIZE", "SLURM_STEP_NUM_TASKS"],
)
def test_several_ranks_with_no_engine_are_refused(variable, monkeypatch, tmp_path):
    monkeypatch.setenv(variable, "4")
    with pytest.raises(steptally.Error, match=f'{variable}=4 shows several .* backend="serial"'):
        steptally.Run(tmp_path / "run")
    assert not (tmp_path / "run").exists()
    steptally.Run(backend="serial").close()
    for harmless in ("1", "", "many"):
        monkeypatch.setenv(variable, harmless)
        steptally.Run().close()


def test_one_process_in_a_batch_job_of_several_tasks_is_alone(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "8")
    assert steptally.distributed.world_size() == 1


def test_an_engine_of_one_rank_gives_way_to_one_of_several():
    def check(rank):
        from steptally._backends import torch as adapter

        class Lonely(adapter.TorchChannel):
            job_size = staticmethod(lambda: 1)

        sys.modules["torch_xla"] = sys.modules["steptally._backends.xla"] = type(sys)("stand-in")
        sys.modules["torch_xla"].CHANNEL = Lonely
        return steptally.distributed.backend()

    assert run_on_ranks(2, check) == ["torch"] * 2
    assert run_on_ranks(1, check) == ["xla"]


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"backend": "nccl"}, ValueError, 'use "torch"'),
        ({"backend": "../os"}, ValueError, "one of auto, serial, horovod, jax, mpi, torch, xla"),
        ({"backend": None}, TypeError, "backend must be a str"),
        ({"backend": "horovod"}, steptally.Error, "needs the package horovod"),
        ({"timeout": 0}, ValueError, "above 0 seconds"),
        ({"timeout": math.nan}, ValueError, "above 0 seconds"),
        ({"timeout": timedelta(seconds=-1)}, ValueError, "above 0 seconds"),
        ({"timeout": "60"}, TypeError, "number of seconds"),
        ({"group": [0, 1]}, ValueError, "ranks from 0 to 0"),
    ],
)
def test_a_bad_setting_is_refused_alike_by_runs_and_connections(options, kind, message):
    for opener in (steptally.Run, steptally.distributed.connect):
        with pytest.raises(kind, match=message):
            opener(**options)


def test_an_endless_timeout_is_taken():
    def check(rank):
        with steptally.distributed.connect(timeout=math.inf) as connection:
            return connection.all_reduce(1)

    assert run_on_ranks(2, check) == [2, 2]


@pytest.mark.parametrize(
    ("variable", "start"),
    [("WORLD_SIZE", "torch"), ("HOROVOD_SIZE", "hvd.init"), ("PMI_SIZE", "`from mpi4py import")],
)
def test_the_advice_to_unconnected_ranks_suits_their_launcher(variable, start, monkeypatch):
    monkeypatch.setenv(variable, "2")
    with pytest.raises(steptally.Error, match=f"as with {start}"):
        steptally.Run()


@pytest.mark.parametrize(
    ("value", "weight", "ending"),
    [
        ([1.0], None, "list is not a real number"),
        ({"a": 1.0}, None, "dict is not a real number"),
        (1.0, (1, 2), "tuple is not a real number"),
        (1.0, np.ones(2), "the weight must be a number: the array has 2 elements"),
    ],
)
def test_a_collective_does_not_advise_a_runs_methods(value, weight, ending):
    with pytest.raises((TypeError, ValueError), match=f"{ending}$"):
        steptally.distributed.all_reduce(value, "mean", weight=weight)
