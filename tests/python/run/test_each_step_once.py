"""Second resumes, states from after an ending, lost rows, and what a job is told anew."""

import json
import math
import os
import re
import shutil
import signal
import warnings
from contextlib import suppress

import pytest

import steptally
from support.program import start
from support.ranks import Died, Ranks
from support.runlog import RunLog
from support.thread_ranks import run_on_threads

pytestmark = pytest.mark.filterwarnings(
    "error::steptally.Warning", "ignore:continuing the run:steptally.Warning"
)
NEWER = "newer than the run log, which lacks the rows between its own step {} and .* step {};"


def train(run, end, value=1.0):
    while run.step < end:
        run.log("loss", value)
        run.commit()


def job(folder, state, end, value=1.0, **options):
    with steptally.Run(folder, **options) as run:
        if state:
            run.load_state_dict(state)
        train(run, end, value)
        return run.state_dict()


def points(folder, name):
    series = steptally.read(folder)[name]
    return list(zip(series.steps, series.values))


def at(steps, value):
    return [(step, value) for step in steps]


def steps_of(folder, kind):
    return [event["step"] for event in steptally.read(folder).events if event["kind"] == kind]


def problems(folder):
    with start("check", folder, "--json") as check:
        found = json.loads(check.communicate()[0])["problems"]
    assert check.returncode == bool(found)
    return [(problem["kind"], problem.get("step")) for problem in found]


def forget_end(folder):
    """Leaves the log as a job does that is killed just before it closes the run."""
    log = folder / "run.tally"
    os.truncate(log, log.read_bytes().rindex(b"\xf7\xc1\x07"))


# Loading a state again


@pytest.mark.parametrize("first_end", [7, 3000], ids=["short", "with digests since"])
def test_another_runs_state_supersedes_what_followed_its_first_load(tmp_path, first_end):
    state = job(tmp_path / "pretrained", None, 4)
    job(tmp_path / "tuned", None, 2, 0.5)
    job(tmp_path / "tuned", state, first_end, 2.0)
    job(tmp_path / "tuned", state, 6, 3.0)
    assert points(tmp_path / "tuned", "loss") == at([0, 1], 0.5) + at([4, 5], 3.0)
    assert RunLog(tmp_path / "tuned").series("loss") == points(tmp_path / "tuned", "loss")


def test_different_states_of_another_run_supersede_nothing(tmp_path):
    states = [job(tmp_path / "trained", None, end) for end in (2, 4, 6)]
    for state in reversed(states):
        job(tmp_path / "judged", state, state["step"] + 1)
    assert points(tmp_path / "judged", "loss") == at([6, 4, 2], 1.0)


def test_states_of_two_copies_at_the_same_place_are_different_states(tmp_path):
    job(tmp_path / "a", None, 2)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    for value, name in enumerate("ab"):
        with steptally.Run(tmp_path / name) as run:
            run.log("tokens", value, reduce="total")
            run.commit()
            state = run.state_dict()
        job(tmp_path / "judged", state, 4, value)
    assert points(tmp_path / "judged", "loss") == [(3, 0), (3, 1)]


@pytest.mark.parametrize("missed", [1, 3])
def test_a_backup_resumes_from_any_state_of_the_reopenings_that_it_missed(tmp_path, missed):
    job(tmp_path / "run", None, 3)
    shutil.copytree(tmp_path / "run", tmp_path / "backup")
    for _ in range(missed - 1):
        job(tmp_path / "run", None, 3)
    with steptally.Run(tmp_path / "run") as run:
        states = [(train(run, end), run.state_dict())[1] for end in (6, 8)]
    for value, state in enumerate([states[0], states[0], states[1], states[0]]):
        with pytest.warns(steptally.Warning, match=NEWER.format(3, state["step"])):
            job(tmp_path / "backup", state, 20, value)
        expected = at(range(3), 1.0) + at(range(state["step"], 20), value)
        assert points(tmp_path / "backup", "loss") == expected


# A state from after the ending


@pytest.mark.parametrize("exception", [KeyboardInterrupt, SystemExit, RuntimeError])
@pytest.mark.parametrize(("world_size", "sync_every"), [(1, 1), (1, 4), (3, 1)])
def test_a_state_after_an_exception_is_that_from_just_before(
    tmp_path, exception, world_size, sync_every
):
    def work(run, rank, halves, stop=None):
        for half in halves:
            if half == stop:
                raise exception
            run.log("loss", half + rank, on_epoch=True)
            run.log("tokens", 1, reduce="total")
            if half % 2:
                run.commit()

    def interrupted(rank):
        with suppress(exception), steptally.Run(tmp_path, sync_every=sync_every) as run:
            work(run, rank, range(8), stop=5)
        state = run.state_dict()
        assert (state["step"], run.step) == (2, 2)
        with steptally.Run(tmp_path, sync_every=sync_every) as run:
            run.load_state_dict(state)
            work(run, rank, range(5, 8))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run_on_threads(world_size, interrupted)
    advised = sum("let each rank save and load" in str(each.message) for each in caught)
    assert advised == (world_size if world_size > 1 else 0)
    mean_rank = (world_size - 1) / 2
    assert points(tmp_path, "loss_step") == [(n, 2 * n + 0.5 + mean_rank) for n in range(4)]
    assert points(tmp_path, "loss_epoch") == [(3, 3.5 + mean_rank)]
    assert points(tmp_path, "tokens") == [(n, 2 * (n + 1) * world_size) for n in range(4)]


def test_commits_that_several_ranks_never_exchanged_are_missing_and_told(tmp_path):
    def interrupted(rank):
        with suppress(SystemExit), steptally.Run(tmp_path, sync_every=4) as run:
            train(run, 6)
            raise SystemExit
        job(tmp_path, run.state_dict(), 8)

    with pytest.warns(steptally.Warning) as caught:
        run_on_threads(2, interrupted)
    assert any(re.search(NEWER.format(4, 6), str(each.message)) for each in caught)
    assert points(tmp_path, "loss") == at([0, 1, 2, 3, 6, 7], 1.0)


# A checkpoint that is newer than the log


def test_lost_rows_are_told_and_found_until_they_are_trained_again(tmp_path):
    with steptally.Run(tmp_path) as run:
        train(run, 3)
        run.flush()
        early, size = run.state_dict(), (tmp_path / "run.tally").stat().st_size
        train(run, 8)
        late = run.state_dict()
    os.truncate(tmp_path / "run.tally", size)
    for _ in range(2):
        with pytest.warns(steptally.Warning, match=NEWER.format(3, 8)) as caught:
            job(tmp_path, late, 10)
        assert sum("newer" in str(each.message) for each in caught) == 1
        assert problems(tmp_path) == [("missing", 3)]
    assert steps_of(tmp_path, "missing") == [3, 3]
    job(tmp_path, early, 10)
    assert problems(tmp_path) == []


@pytest.mark.parametrize("world_size", [1, 2])
def test_commits_without_a_row_are_no_loss(tmp_path, world_size):
    def first(rank):
        with steptally.Run(tmp_path) as run:
            train(run, 2)
            states = []
            for _ in range(2):
                run.commit()
                if world_size > 1:
                    run.flush()
                if rank == world_size - 1:
                    states.append(run.state_dict())
        return states

    states = run_on_threads(world_size, first)[-1]
    forget_end(tmp_path)
    for state in states:
        job(tmp_path, state, 6)
    assert steps_of(tmp_path, "missing") == []


@pytest.mark.parametrize("world_size", [1, 2])
def test_a_rewind_beyond_a_log_of_every_step_tells_of_the_gap(tmp_path, world_size):
    def resume(step):
        with steptally.Run(tmp_path) as run:
            run.rewind(step)
            train(run, 7)

    job(tmp_path, None, 2)
    with pytest.warns(steptally.Warning, match=NEWER.format(2, 5)):
        run_on_threads(world_size, lambda _: resume(5))
    assert problems(tmp_path) == [("missing", 2)]
    resume(5)
    assert problems(tmp_path) == [("missing", 2)]
    resume(2)
    assert problems(tmp_path) == []


@pytest.mark.parametrize(
    ("rows", "empty_commits", "step"),
    [
        ([], 0, 1000),
        ([0], 0, 30),
        ([0, 50, 100], 0, 130),
        ([2, 2, 2, 4, 4, 4], 0, 6),
        ([0, 1, 2], 0, 3),
        ([0, 1, 2], 2, 5),
        ([1, 2, 3, 4, 1], 0, 5),
    ],
)
def test_a_rewind_over_steps_that_logged_nothing_is_no_loss(tmp_path, rows, empty_commits, step):
    with steptally.Run(tmp_path) as run:
        for index, row in enumerate(rows):
            run.log(f"value {index}", 1.0)
            run.commit(row)
        for _ in range(empty_commits):
            run.commit()
    with steptally.Run(tmp_path) as run:
        run.rewind(step)
        train(run, step + 2)
    assert problems(tmp_path) == []


# What is told anew


@pytest.mark.parametrize("way", ["rewind", "load"])
@pytest.mark.parametrize("world_size", [1, 2])
def test_after_going_back_the_next_nan_is_told(tmp_path, way, world_size):
    def work(rank):
        with steptally.Run(tmp_path) as run:
            state = run.state_dict()
            for first_bad in 2, 4:
                run.rewind(0) if way == "rewind" else run.load_state_dict(state)
                for step in range(6):
                    is_bad = step >= first_bad and rank == world_size - 1
                    run.log("loss", math.nan if is_bad else 1.0, nonfinite="skip")
                    run.commit()

    with pytest.warns(steptally.Warning, match="NaN at step [24]"):
        run_on_threads(world_size, work)
    assert steps_of(tmp_path, "nonfinite") == [2, 4]
    assert problems(tmp_path) == [("nonfinite", 4)]


# The step of a change of config


def ten_steps_with_a_state_at_5(folder):
    state = job(folder, None, 5, config={"lr": 0.1})
    job(folder, None, 10)
    return state


@pytest.mark.parametrize("way", ["rewind", "load"])
@pytest.mark.parametrize("when", ["opening", "before", "after"])
def test_a_change_holds_from_the_step_that_the_run_goes_back_to(tmp_path, way, when):
    state = ten_steps_with_a_state_at_5(tmp_path)
    with steptally.Run(tmp_path, config={"lr": 0.01 if when == "opening" else 0.1}) as run:
        if when == "before":
            run.update_config({"lr": 0.01})
        run.rewind(5) if way == "rewind" else run.load_state_dict(state)
        run.update_config({"lr": 0.01})
        train(run, 7)
        assert steps_of(tmp_path, "config") == [5]
    assert steps_of(tmp_path, "config") == [5]


def test_a_change_that_steps_have_followed_keeps_its_step(tmp_path):
    with steptally.Run(tmp_path, config={"lr": 0.1}) as run:
        for step in range(8):
            if step in (2, 3):
                run.update_config({"lr": step})
            run.commit()
        run.rewind(5)
    assert steps_of(tmp_path, "config") == [2, 3]


@pytest.mark.parametrize("loads", [False, True])
def test_a_change_outlives_a_job_that_is_killed_before_its_first_row(tmp_path, loads):
    state = ten_steps_with_a_state_at_5(tmp_path)

    def killed(rank):
        warnings.simplefilter("ignore")
        run = steptally.Run(tmp_path, config={"lr": 0.01})
        if loads:
            run.load_state_dict(state)
        os.kill(os.getpid(), signal.SIGKILL)

    with Ranks(1) as ranks:
        ranks.start(killed)
        assert ranks.outcome(0) is Died
    for _ in range(2):
        job(tmp_path, state, 7, config={"lr": 0.01})
    log = RunLog(tmp_path)
    assert set(log.changes) == {"lr changed from 0.1 to 0.01"}
    assert [event for event in log.events if event[0] == "config"] == [
        ("config", 5, "lr changed from 0.1 to 0.01")
    ]


# Going back very often


@pytest.mark.parametrize("way", ["rewind", "load"])
def test_the_log_grows_in_step_with_the_times_that_a_run_goes_back(tmp_path, way):
    def size_after(count):
        folder = tmp_path / str(count)
        with steptally.Run(folder) as run:
            for _ in range(count):
                train(run, run.step + 2)
                state = run.state_dict()
                train(run, run.step + 1, 9.0)
                run.rewind(state["step"]) if way == "rewind" else run.load_state_dict(state)
        assert points(folder, "loss") == at(range(2 * count), 1.0)
        return (folder / "run.tally").stat().st_size

    assert size_after(1000) < 11 * size_after(100)
    assert RunLog(tmp_path / "100").standings > 50
