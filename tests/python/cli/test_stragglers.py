import random
import re
import time

import pytest

import steptally
from support.program import call, call_json
from support.ranks import run_on_ranks


def stragglers(*arguments):
    found = call_json("check", *arguments, status=1)["problems"]
    return [(one["kind"], one["name"], one["rank"], one["step"]) for one in found]


def write_job(folder, times_at, steps=2000, step_seconds=0.2):
    """`times_at(step, draw)` gives each section's seconds by rank."""
    draw = random.Random(1)
    with steptally.Run(folder) as run:
        for step in range(steps):
            run.log_dict({"loss": 1.0, "wall_time": 1e9 + step * step_seconds})
            for name, times in times_at(step, draw).items():
                spread = {"min": min(times), "mean": sum(times) / len(times), "max": max(times)}
                ranks = {"min_rank": times.index(min(times)), "max_rank": times.index(max(times))}
                run.log_dict({f"time/{name}": {**spread, **ranks}})
            run.commit()
    return folder


def noisy(draw, ranks, sigma=0.1):
    return [0.05 * draw.lognormvariate(0, sigma) for _ in range(ranks)]


HEALTHY = {
    "noise": lambda _, draw: {"data": noisy(draw, 8), "wild": noisy(draw, 2, sigma=1.5)},
    "ties": lambda *_: {"data": [0.05] * 4},
    "a little slower": lambda *_: {"data": [0.05, 0.06]},
    "too short to matter": lambda *_: {"tiny": [1e-5, 9e-4], "small": [0.001, 0.005]},
    "checkpoints within steps": lambda step, _: {"step": [0.1 if step % 5 else 9, 0.1]},
    "checkpoints apart": lambda step, _: {} if step % 10 else {"checkpoint": [9, 0.001]},
    "one rank alone": lambda *_: {"save": [9]},
    "a hiccup": lambda step, _: {"data": [0.05, 0.5 if 100 <= step < 110 else 0.05]},
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_gives_no_finding(tmp_path, name):
    call("check", write_job(tmp_path, HEALTHY[name]))


def test_each_rank_that_is_slow_for_most_of_a_stretch_is_named(tmp_path):
    def times_at(step, draw):
        times = noisy(draw, 64)
        if 300 <= step < 900 and step % 7 != 1:
            times[41] *= 3
        if 1000 <= step < 1050:
            times[0] *= 3
        return {"data": times, "forward": noisy(draw, 64)}

    write_job(tmp_path, times_at)
    (*first, start), (*second, later) = stragglers(tmp_path)
    assert (first, second) == (["straggler", "time/data", 41], ["straggler", "time/data", 0])
    assert (start, later) == pytest.approx((300, 1000), abs=3)
    told = " ".join(call("check", tmp_path, status=1).stdout.split())
    assert re.search(r"rank 41 .* at 8[56]% of the steps from 30. to 89.: it took 0.15", told)
    call("check", tmp_path, "--ignore", "straggler")
    call("check", tmp_path, "--exclude", "time/data")


def test_a_rank_that_may_only_have_waited_is_not_simply_blamed(tmp_path):
    def times_at(step, _):
        if step < 100:
            return {"data": [0.01, 0.11], "backward": [0.15, 0.05], "augment": [0.04, 0.01]}
        return {"save": [0.01, 0.11]} if step >= 200 else {}

    write_job(tmp_path, times_at, steps=300)
    found = call_json("check", tmp_path, status=1)["problems"]
    awaited = {one["name"]: re.findall(r"waited for rank (\d)", one["message"]) for one in found}
    assert awaited == {
        "time/data": ["0"],
        "time/backward": ["1"],
        "time/augment": ["1"],
        "time/save": [],
    }
    write_job(tmp_path / "small", lambda *_: {"a": [0.01, 0.11], "b": [0.04, 0.01]}, steps=100)
    assert "waited" not in call("check", tmp_path / "small", "-x", "time/b", status=1).stdout


def test_the_slow_one_of_three_real_ranks_is_found(tmp_path):
    def train(rank):
        with steptally.Run(tmp_path) as run:
            for step in range(40):
                with run.timer("data"), run.timer("load", across="each", on_epoch=True):
                    time.sleep(0.03 if rank == 2 else 0.002)
                with run.timer("forward"):
                    time.sleep(0.002)
                if step % 10 == 9:
                    with run.timer("checkpoint"):
                        time.sleep(0.05 if rank == 0 else 0)
                run.log_system()
                run.commit()

    run_on_ranks(3, train)
    found = sorted(one[:3] for one in stragglers(tmp_path))
    assert found == [("straggler", "time/data", 2), ("straggler", "time/load", 2)]
