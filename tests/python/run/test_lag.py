"""Run(lag=N). The random jobs of test_model.py check its rows and its views."""

import json
import math
import os
import random
import signal
import threading
import time
import warnings
from contextlib import ExitStack, suppress

import pytest
import torch

import steptally
from support.device import current_stream, on_device, traffic
from support.paths import ROOT
from support.ranks import Ranks, on_path
from support.signals import Preempted, installed, preempt, preempt_everywhere
from support.thread_ranks import run_on_threads


def points(folder, name):
    series = steptally.read(folder)[name]
    return list(zip(series.steps, series.values))


def events(folder, kind):
    return [event for event in steptally.read(folder).events if event["kind"] == kind]


def counted(count, factor=1):
    return [(step, factor * step) for step in range(count)]


@pytest.mark.parametrize(
    ("lag", "error"), [(-1, ValueError), (1025, ValueError), (None, TypeError), (True, TypeError)]
)
def test_a_bad_lag_is_refused(lag, error):
    with pytest.raises(error, match="lag must be a whole number from 0 to 1024"):
        steptally.Run(lag=lag)


def test_the_longest_lag_works():
    with steptally.Run(lag=1024) as run:
        for step in range(1030):
            run.log("x", step)
            run.commit()
        assert (run.step, run.logged_metrics) == (1030, {"x": 5})


@pytest.mark.parametrize("settings", [{"lag": 2}, {"sync_every": 4}])
def test_a_late_result_takes_its_turn_behind_values_on_a_device(tmp_path, settings):
    with steptally.Run(tmp_path, **settings) as run:
        for step in range(6):
            run.log("x", on_device(step))
            run.commit()
            if step == 2:
                run.log("val", on_device(7))
                run.commit(1, advance=False)
            assert run.step == step + 1
    history = steptally.read(tmp_path)
    assert list(history["x"].steps) == list(history["x"].values) == list(range(6))
    assert (list(history["val"].steps), list(history["val"].values)) == ([1], [7])


def test_ranks_must_agree_on_the_lag():
    def play(rank):
        with pytest.raises(steptally.SyncError, match="sync_every=1, lag=1; give all ranks the"):
            steptally.Run(lag=rank)

    run_on_threads(2, play)


@pytest.mark.parametrize("world_size", [1, 2])
@pytest.mark.parametrize("sync_every", [1, 3])
def test_a_commit_waits_for_no_device_and_shows_nothing_early(tmp_path, world_size, sync_every):
    """The device is busy at some commits, and has long been idle at others."""

    def play(rank):
        with steptally.Run(tmp_path, lag=2, sync_every=sync_every) as run, ExitStack() as device:
            for step in range(14):
                if rank == 0 and step % 6 == 2:
                    device.enter_context(current_stream().busy())
                elif step % 6 == 4:
                    device.close()
                run.log("x", on_device(step) if rank == 0 else step, on_epoch=True)
                run.log("host", step, reduce="total")
                run.commit()
                newest = (step - 1) // sync_every * sync_every - 1
                assert run.logged_metrics.get("x_step") == (newest if newest >= 0 else None)
                assert run.step == step + 1

    traffic.clear()
    run_on_threads(world_size, play)
    assert traffic["blocking"] == 0
    assert traffic["transfers"] == math.ceil(14 / sync_every)
    assert points(tmp_path, "x_step") == counted(14)
    assert points(tmp_path, "x_epoch") == [(13, 6.5)]
    assert points(tmp_path, "host")[-1] == (13, 91 * world_size)


@pytest.mark.parametrize("place", [float, on_device])
def test_a_row_is_as_of_its_commit(tmp_path, place):
    """In its time, the clock of its rates, its derived series and the step of a config change."""
    spans = []
    with steptally.Run(tmp_path, lag=3, config={"lr": 1}) as run:
        for step, pause in enumerate([0, 0.05, 0, 0.02, 0]):
            time.sleep(pause)
            run.log("x", place(step))
            run.log("speed", place(1), reduce="rate")
            before = time.time()
            run.commit(10 * step)
            spans.append((before, time.time()))
            if step == 1:
                run.derive("double", lambda x: 2 * x, "x")
                run.update_config({"lr": 2})
        time.sleep(0.05)
    history = steptally.read(tmp_path)
    for (before, after), written in zip(spans, history["x"].wall_times):
        assert before <= written <= after
    for earlier, later, rate in zip(spans, spans[1:], history["speed"].values[1:]):
        assert later[0] - earlier[1] - 1e-3 <= 1 / rate <= later[1] - earlier[0] + 1e-3
    assert points(tmp_path, "double") == [(20, 4), (30, 6), (40, 8)]
    assert [event["step"] for event in events(tmp_path, "config")] == [11]


@pytest.mark.filterwarnings("ignore::steptally.Warning")
@pytest.mark.parametrize("place", [float, on_device])
@pytest.mark.parametrize(
    ("counts", "raised_at"), [([9], [4]), ([9, 9, 3], [4, 4, 3]), ([4, 3], [4, 3])]
)
def test_a_nan_is_raised_on_all_ranks_and_loses_no_commit(tmp_path, place, counts, raised_at):
    def play(rank):
        step = 0
        with (
            pytest.raises(steptally.NonFiniteError, match="NaN at step 2 on rank 0"),
            steptally.Run(tmp_path, lag=2) as run,
        ):
            for step in range(counts[rank]):
                value = math.nan if (rank, step) in [(0, 2), (0, 3)] else step
                run.log("loss", place(value), nonfinite="raise")
                run.log("x", step)
                run.commit()
            step += 1
        return step

    assert run_on_threads(len(counts), play) == raised_at
    assert points(tmp_path, "x") == counted(min(counts[0], 5))
    assert [event["step"] for event in events(tmp_path, "nonfinite")] == [2]


@pytest.mark.filterwarnings("ignore::steptally.Warning")
def test_a_job_can_go_back_after_a_nan(tmp_path):
    def play(rank):
        with steptally.Run(tmp_path, lag=2) as run:
            state, is_broken = run.state_dict(), True
            while run.step < 6:
                run.log("x", math.nan if is_broken and run.step else run.step, nonfinite="raise")
                try:
                    run.commit()
                except steptally.NonFiniteError:
                    run.load_state_dict(state)
                    is_broken = False

    run_on_threads(2, play)
    assert points(tmp_path, "x") == counted(6)


def test_rewind_catches_up_first(tmp_path):
    with steptally.Run(tmp_path, lag=4) as run:
        for step in [0, 1, 2, 3, 4, 2]:
            if step < run.step:
                run.rewind(step)
            run.log("x", on_device(step), reduce="total")
            run.commit()
        assert run.logged_metrics == {}
    assert points(tmp_path, "x") == [(0, 0), (1, 1), (2, 3)]


def test_an_exception_on_one_rank_writes_the_commits_under_way(tmp_path):
    with suppress(KeyboardInterrupt), steptally.Run(tmp_path, lag=5) as run:
        for step in range(3):
            run.log("x", on_device(step))
            run.commit()
        raise KeyboardInterrupt
    assert points(tmp_path, "x") == counted(3)


def test_an_exit_on_several_ranks_tells_of_the_commits_under_way(tmp_path):
    def play(rank):
        with suppress(SystemExit), steptally.Run(tmp_path, lag=2) as run:
            for step in range(5):
                run.log_dict({f"new {step}": on_device(step), "x": step})
                run.commit()
            raise SystemExit

    with pytest.warns(steptally.Warning, match="commits?, so the rows from step [34] on .* lag"):
        run_on_threads(2, play)
    [missing] = events(tmp_path, "missing")
    assert points(tmp_path, "x") == counted(missing["step"])
    assert [(each["step"], each["message"]) for each in events(tmp_path, "unexchanged")] == [
        (step, f"on rank 0 alone: new {step} = {step}.0, x = {step}.0")
        for step in range(missing["step"], 5)
    ]


def test_ctrl_c_ends_a_wait_for_the_device_and_loses_nothing(tmp_path):
    with steptally.Run(tmp_path, lag=1) as run:
        with current_stream().busy(), installed(preempt):
            run.log("x", on_device(0))
            run.commit()
            run.log("x", on_device(1))
            timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGUSR1))
            with pytest.raises(Preempted):
                timer.start()
                run.commit()
        run.log("x", on_device(2))
        run.commit()
        assert run.logged_metrics == {"x": 1}
    assert points(tmp_path, "x") == counted(3)


def test_a_signal_at_any_point_of_a_commit_is_raised_and_loses_nothing():
    def make_job():
        run = steptally.Run(lag=1)
        run.log("x", on_device(1), reduce="total")
        run.commit()
        run.log("x", on_device(2), reduce="total")
        runs.append(run)
        return run.commit

    runs = []
    assert {"start_fetch", "collect"} <= preempt_everywhere(make_job)
    for run in runs:
        run.close()
        assert (run.step, run.logged_metrics) == (2, {"x": 3})


@pytest.mark.filterwarnings("ignore:this state lacks what the other ranks")
def test_rows_that_arrive_early_keep_every_kind_of_result(tmp_path):
    def play(rank, folder, lag, place, meeting):
        with steptally.Run(folder, lag=lag, writer_rank=1) as run:
            for step in range(8):
                values = [step + rank / 4, -step, 0.125]
                run.log_samples("q", place(values), reduce=("p50", "std", "last", "histogram"))
                run.log_samples("ids", values, ids=[rank, 1, 7])
                run.log("own", rank, sync_dist=False)
                for across in "each", "spread":
                    run.log(across, place(step * rank), across=across)
                if step % 3 != rank:
                    run.log_text("said", f"{rank} at {step}" * 100 * step)
                    run.log_table("table", [{"rank": rank, "step": step}])
                run.commit()
                meeting.wait(60)  # So the next commit finds this exchange done.
                if step == 5:  # Each rank's own state holds its commits under way.
                    run.load_state_dict(run.state_dict())

    def untimed(attachments):
        return {
            name: [{**each, "wall_time": 0} for each in attachments[name]] for name in attachments
        }

    found = []
    for lag, tree, place in [
        (0, False, torch.tensor),
        (5, False, torch.tensor),
        (5, True, torch.tensor),
        (2, True, on_device),
    ]:
        folder = tmp_path / str(len(found))
        with on_path(tree):
            run_on_threads(3, play, folder, lag, place, threading.Barrier(3))
        history = steptally.read(folder)
        series = [(name, points(folder, name)) for name in history.names]
        found.append((series, untimed(history.media), untimed(history.histograms)))
    series, media, histograms = found[0]
    assert dict(series)["q/last"] == [(step, 0.125) for step in range(8)]
    assert media["table"][7]["rows"] == [[0, 7], [2, 7]]
    assert [each["count"] for each in histograms["q/histogram"]] == [9] * 8
    assert found == found[:1] * 4


def log_totals(run, rank, steps):
    for step in steps:
        run.log("x", step + rank, reduce="total", on_epoch=True)
        run.log("own", step, sync_dist=False)
        run.commit()


def test_the_golden_states_of_version_2_load(tmp_path):
    """Each of two ranks with lag=2 saved one, after log_totals of steps 0 to 2."""
    states = json.loads((ROOT / "tests/golden/state-2.json").read_text())

    def play(rank):
        with steptally.Run(tmp_path) as run:
            run.load_state_dict(states[rank])
            log_totals(run, rank, [3])

    run_on_threads(2, play)
    assert points(tmp_path, "x_step") == [(1, 4), (2, 9), (3, 16)]
    assert points(tmp_path, "own") == counted(4)[1:]


def test_one_ranks_commits_never_pass_for_those_of_all(tmp_path):
    state = json.loads((ROOT / "tests/golden/state-2.json").read_text())[0]

    def play(rank):
        with steptally.Run(tmp_path) as run:
            run.load_state_dict(state)
            return run.step

    with pytest.warns(steptally.Warning, match="the totals lack the last 2 commits"):
        assert run_on_threads(2, play) == [3, 3]
    assert "x_step" not in steptally.read(tmp_path).names


# ---- On real ranks ----


@pytest.fixture(scope="module")
def ranks():
    with Ranks(2) as started:
        yield started


def train_between_collectives(rank, folder):
    pauses, views = random.Random(rank), []
    with steptally.Run(folder, lag=3, timeout=60) as run:
        for step in range(30):
            time.sleep(pauses.choice([0, 0, 0.01]))
            run.log_dict({"x": on_device(step + rank), f"new/{step}/{rank}": 1})
            run.log_samples("seen", [1] * 40 * step, ids=range(40 * step), reduce="sum")
            run.commit()
            views.append(run.logged_metrics.get("x"))
            torch.distributed.all_reduce(total := torch.tensor(step))
            assert total == 2 * step
            if step == 10 and not (child := os.fork()):
                with warnings.catch_warnings(), suppress(steptally.Error):
                    run.commit()
                    os._exit(1)
                run.close()
                os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    return views


def test_the_jobs_own_collectives_and_forks_may_come_between_commits(ranks, tmp_path):
    views = [None] * 3 + [step + 0.5 for step in range(27)]
    assert ranks.run(train_between_collectives, tmp_path) == [views, views]
    assert points(tmp_path, "seen") == counted(30, 40)[1:]
    assert points(tmp_path, "new/0/1") == [(0, 1)]


def run_ahead(rank, folder):
    """Rank 0 makes three commits while rank 1 makes one, after a pause longer than the timeout."""
    turns = [
        "commit commit meet pause meet commit meet",
        "meet pause commit meet meet commit commit",
    ]
    with steptally.Run(folder, lag=2, timeout=2) as run:
        for turn in turns[rank].split():
            if turn == "commit":
                run.log("x", run.step)
                run.commit()
            elif turn == "meet":
                torch.distributed.barrier()
            else:
                time.sleep(3.5)
        return dict(run.logged_metrics)


def test_an_exchange_goes_on_between_commits_however_long_that_is(ranks, tmp_path):
    assert ranks.run(run_ahead, tmp_path) == [{"x": 0}] * 2
    assert points(tmp_path, "x") == counted(3)


def disagree(rank, folder):
    run = steptally.Run(folder, lag=4, timeout=60)
    with warnings.catch_warnings(), pytest.raises(steptally.SyncError, match="same options"):
        warnings.simplefilter("ignore")
        for step in range(9):
            run.log("x", step)
            if step == 2:
                run.log("y", 1, reduce=("min", "max")[rank])
            run.commit()
            torch.distributed.barrier()
            time.sleep(0.02)
    return step


def test_a_failed_exchange_is_raised_when_it_is_due_after_the_rows_before(ranks, tmp_path):
    assert ranks.run(disagree, tmp_path) == [6, 6]
    assert points(tmp_path, "x") == counted(2)
