"""log_system on this machine, beside psutil. tests/c/system has machines with limits."""

import ctypes
import os
import time
from pathlib import Path

import psutil
import pytest
import torch

import steptally
from support.paths import NATIVE
from support.ranks import run_on_ranks


def reading(run, name):
    return run.logged_metrics[f"system/{name}"]


def counters():
    return time.monotonic(), time.process_time(), psutil.disk_io_counters()


def test_the_readings_follow_a_real_load(tmp_path):
    process = psutil.Process()

    def look():
        """psutil's counters before and after, between which the run's must lie."""
        before = counters()
        run.log_system(disk=tmp_path)
        after = counters()
        run.commit()
        return before, after

    with steptally.Run() as run:
        first = look()
        assert "system/cpu_percent" not in run.logged_metrics
        resident = reading(run, "process_memory_mib")
        held = b"x" * (100 << 20)
        while time.process_time() < first[1][1] + 0.3:
            pass
        last = look()
    shortest, longest = last[0][0] - first[1][0], last[1][0] - first[0][0]
    least, most = (last[0][1] - first[1][1]) / longest, (last[1][1] - first[0][1]) / shortest
    assert least <= reading(run, "process_cpu_percent") / 100 <= most
    assert reading(run, "cpu_percent") / 100 >= 0.8 * least / psutil.cpu_count()
    assert reading(run, "process_memory_mib") - resident == pytest.approx(len(held) >> 20, abs=20)
    assert reading(run, "process_memory_mib") == pytest.approx(
        process.memory_info().rss >> 20, abs=5
    )
    whole = 100 * reading(run, "memory_mib") / reading(run, "memory_percent")
    assert len(held) >> 20 < whole <= psutil.virtual_memory().total / 2**20 + 1
    room = psutil.disk_usage(str(tmp_path))
    assert reading(run, "disk_percent") == pytest.approx(room.percent, abs=2)
    assert reading(run, "disk_free_gib") == pytest.approx(room.free / 2**30, abs=2)
    if "system/disk_write_mib_per_s" in run.logged_metrics:  # psutil counts volumes too.
        written = (last[1][2].write_bytes - first[0][2].write_bytes) / 2**20
        assert reading(run, "disk_write_mib_per_s") <= written / shortest


def test_ranks_that_share_a_machine_or_a_card_count_once():
    def train(rank):
        for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
            ctypes.CDLL(str(NATIVE / "tests" / "gpus" / name))
        os.environ.update(FAKE_VISIBLE="002"[rank] + "1", FAKE_ACTIVE="02")
        held = b"x" * (200 << 20 if rank == 1 else 1)
        with steptally.Run() as run:
            run.log_system()
        del held
        with steptally.Run(backend="serial") as alone:
            os.environ.update(FAKE_ACTIVE="1", FAKE_LOST="1")
            with pytest.warns(steptally.Warning, match="GPU is lost"):
                alone.log_system()
        return run.logged_metrics

    row = run_on_ranks(3, train)[0]

    def spread(name):
        return [
            row[f"system/{name}{end}"] for end in ("", "/min", "/max", "/min_rank", "/max_rank")
        ]

    assert spread("memory_mib") == [row["system/memory_mib"]] * 3 + [0, 0]
    assert row["system/process_memory_mib/max_rank"] == 1
    assert spread("gpu0/utilization_percent") == [20, 10, 30, 0, 2]
    assert spread("gpu0/power_watts") == [200.5, 100.5, 300.5, 0, 2]
    assert spread("gpu0/temperature_celsius") == [61, 60, 62, 0, 2]
    assert spread("gpu0/throttled") == [0.5, 0, 1, 0, 2]
    assert not any("gpu1" in name for name in row)


def test_a_missing_disk_is_told_once_and_a_taken_name_refuses_all():
    with steptally.Run() as run:
        with pytest.warns(steptally.Warning, match="nowhere"):
            run.log_system(disk=Path("nowhere"))
        time.sleep(0.1)
        run.log_system(disk="nowhere")
    assert "system/disk_percent" not in run.logged_metrics
    with steptally.Run() as run:
        run.log("system/disk_percent", 1)
        with pytest.raises(ValueError, match="system/disk_percent"):
            run.log_system()
    assert run.logged_metrics == {"system/disk_percent": 1}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_real_gpu_at_work():
    torch.cuda._sleep(5 * 10**9)
    time.sleep(1.5)
    with steptally.Run() as run:
        run.log_system()
    assert reading(run, "gpu0/utilization_percent") > 50
    assert 10 < reading(run, "gpu0/power_watts") < 2000
    assert 10 < reading(run, "gpu0/temperature_celsius") < 110
    assert reading(run, "gpu0/throttled") in (0, 1)
