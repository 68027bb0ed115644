"""GPU memory. tests/faults/gpus.c stands in for the driver, and says what its cards hold."""

import ctypes
import os
import subprocess
import sys
import warnings

import pytest
import torch

import steptally
from support.device import on_device, traffic, waits
from support.paths import NATIVE
from support.ranks import Ranks
from support.recorder import Recorder


@pytest.fixture(scope="module")
def ranks():
    """Two ranks with the stand-in, which cannot be unloaded."""

    def load(rank):
        for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
            ctypes.CDLL(str(NATIVE / "tests" / "gpus" / name))

    with Ranks(2) as ranks:
        ranks.run(load)
        yield ranks


def set_machine(machine):
    for name in ("visible", "active", "current", "lost", "driver"):
        os.environ.pop(f"FAKE_{name.upper()}", None)
    os.environ.update({f"FAKE_{name.upper()}": cards for name, cards in machine.items()})


def observe(*machines, mode="all", backend="serial"):
    """Logs once in each state of the machine, in one window. Gives the row and the warnings."""
    with warnings.catch_warnings(record=True) as caught, steptally.Run(backend=backend) as run:
        warnings.simplefilter("always", steptally.Warning)
        for machine in machines:
            set_machine(machine)
            run.log_gpu_memory(mode)
    return run.logged_metrics, [str(warning.message) for warning in caught]


def on_cards(**mib):
    return {f"gpu_memory/rank0/{card}": used + 0.25 for card, used in mib.items()}


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({"visible": "210", "active": "20"}, on_cards(gpu0=3000, gpu2=1000)),
        ({"visible": "1", "active": "1"}, on_cards(gpu0=2000)),
        ({"visible": "3", "active": "3"}, on_cards(gpu0=4000)),
        ({"visible": "02", "current": "2"}, on_cards(gpu1=3000)),
        ({"visible": "0", "active": "0", "driver": "old"}, on_cards(gpu0=1300)),
    ],
    ids=["reordered", "one visible", "a slice", "its own context", "an old driver"],
)
def test_the_cards_in_use_are_found_by_uuid(ranks, machine, expected):
    assert ranks.run(lambda rank: observe(machine))[0] == (expected, [])


def test_each_rank_logs_its_cards_and_the_extremes_are_over_all(ranks):
    def work(rank, mode):
        machine = {"visible": "2013", "active": ["01", "23"][rank]}
        return observe(machine, mode=mode, backend="torch")[0]

    others = {"gpu_memory/rank1/gpu0": 3000.25, "gpu_memory/rank1/gpu3": 4000.25}
    assert ranks.run(work, "all") == [{**on_cards(gpu1=1000, gpu2=2000), **others}] * 2
    assert ranks.run(work, "min_max") == [{"min_gpu_mem": 1000.25, "max_gpu_mem": 4000.25}] * 2


@pytest.mark.parametrize(
    ("machines", "expected", "words"),
    [
        ([{}, {"visible": "01"}], {}, "has not used a GPU"),
        ([{}, {"visible": "01", "active": "1"}], on_cards(gpu1=2000), "has not used a GPU"),
        ([{"visible": "0", "active": "0", "driver": "stale"}] * 2, {}, "(version mismatch)"),
        (
            [{"visible": "01", "active": "01", "lost": "0"}] * 2,
            on_cards(gpu1=2000),
            "GPU 0 (GPU is lost)",
        ),
    ],
    ids=["never used", "used later", "a stale driver", "a lost card"],
)
def test_what_cannot_be_read_is_left_out_with_one_warning(ranks, machines, expected, words):
    row, [warning] = ranks.run(lambda rank: observe(*machines))[0]
    assert row == expected
    assert words in warning


def test_a_reading_joins_its_own_row_behind_values_that_wait_for_a_device(ranks):
    def work(rank):
        rows = Recorder()
        with steptally.Run(sinks=[rows], backend="serial", sync_every=None) as run:
            traffic.clear()
            for card in "012":
                set_machine({"visible": "012", "active": card})
                run.log("loss", on_device(1.0))
                run.log_gpu_memory("min_max")
                run.commit()
            assert waits() == 0
        return rows.series("max_gpu_mem")

    assert ranks.run(work)[0] == [(0, 1000.25), (1, 2000.25), (2, 3000.25)]


def python(code, **variables):
    command = [sys.executable, "-W", "always", "-c", code]
    environment = {**os.environ, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def test_a_process_without_a_gpu_is_warned_once_and_logs_nothing():
    done = python(
        "import steptally\n"
        "with steptally.Run() as run:\n"
        "    run.log_gpu_memory()\n"
        "    run.log_gpu_memory(mode='min_max')\n"
        "print(run.callback_metrics)"
    )
    assert done.stdout == "{}\n"
    assert done.stderr.count("GPU memory is left out on rank 0") == 1


def test_a_bad_mode_and_a_closed_run_are_refused():
    with steptally.Run() as run:
        for mode, error in [("max", ValueError), (True, TypeError)]:
            with pytest.raises(error, match="takes 'all' or 'min_max'"):
                run.log_gpu_memory(mode)
    with pytest.raises(steptally.Error, match="closed"):
        run.log_gpu_memory("all")


ON_THE_LAST_CARD = """
import subprocess, steptally, torch
last = torch.cuda.device_count() - 1
torch.cuda.set_device(last)
held = torch.ones(2**28, dtype=torch.uint8, device="cuda")
torch.cuda.synchronize()
with steptally.Run() as run:
    run.log_gpu_memory("all")
query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits"]
card = f"--id=GPU-{torch.cuda.get_device_properties(last).uuid}"
shown = float(subprocess.check_output(["nvidia-smi", card, *query]))
assert list(run.logged_metrics) == [f"gpu_memory/rank0/gpu{last}"]
[used] = run.logged_metrics.values()
assert used >= 256 and abs(used - shown) <= 2, (used, shown)
assert not any(map(torch._C._cuda_hasPrimaryContext, range(last)))
"""


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_real_card_reads_as_in_nvidia_smi_and_no_other_is_touched():
    cards = [torch.cuda.get_device_properties(at).uuid for at in range(torch.cuda.device_count())]
    reversed_order = ",".join(f"GPU-{uuid}" for uuid in reversed(cards))
    python(ON_THE_LAST_CARD, CUDA_VISIBLE_DEVICES=reversed_order)
