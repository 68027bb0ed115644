"""Rows at an earlier step, which move no counter."""

import math
import time
import warnings

import pytest

import steptally
from support.program import call, call_json
from support.runlog import RunLog
from support.sink_files import (
    PythonServerReader,
    RustServerReader,
    ScriptReader,
    tensorboard_series,
)
from support.thread_ranks import run_on_threads


def train(run, count):
    for _ in range(count):
        run.log("loss", run.step)
        run.commit()


def late(run, step, name="val"):
    run.log(name, step / 2)
    run.commit(step, advance=False)


def pairs(folder, name):
    series = steptally.read(folder)[name]
    return list(zip(series.steps, series.values))


def test_a_late_row_moves_no_counter_for_the_run_or_its_readers(tmp_path):
    with steptally.Run(tmp_path) as run:
        train(run, 10)
        run.log("mean", 1, on_step=False, on_epoch=True)
        late(run, 3)
        assert (run.step, run.logged_metrics["val"], run.state_dict()["step"]) == (10, 1.5, 10)
        run.end_epoch()
        run.log_text("note", "now")
        run.commit(advance=False)
        late(run, 4)
    assert pairs(tmp_path, "val") == [(3, 1.5), (4, 2)]
    assert pairs(tmp_path, "mean") == [(9, 1)]
    assert steptally.read(tmp_path).media["note"][0]["step"] == 9
    assert call_json("ls", tmp_path)[0]["step"] == call_json("show", tmp_path)["step"] == 9
    call("check", tmp_path)


@pytest.mark.filterwarnings("ignore:continuing")
def test_a_run_that_is_killed_at_any_byte_of_a_late_row_goes_on_from_its_own_step(tmp_path):
    log, cut = tmp_path / "run.tally", tmp_path / "cut"
    with steptally.Run(tmp_path) as run:
        train(run, 10)
        start = log.stat().st_size
        late(run, 3)
        whole = log.read_bytes()
    cut.mkdir()
    for end in range(start, len(whole) + 1, 3):
        (cut / "run.tally").write_bytes(whole[:end])
        with steptally.Run(cut) as run:
            assert run.step == 10


def test_a_rewind_goes_by_a_late_rows_step(tmp_path):
    with steptally.Run(tmp_path) as run:
        for _ in range(300):  # Enough for several blocks, some of which start with a late row.
            train(run, 2)
            late(run, run.step // 2)
        for step in range(590, 190, -20):
            run.rewind(step)
    assert [step for step, _ in pairs(tmp_path, "val")] == list(range(1, 210))
    assert RunLog(tmp_path / "run.tally").standings
    assert call_json("ls", tmp_path)[0]["step"] == 209


def test_a_late_row_leaves_rates_their_rows_and_their_clock(tmp_path):
    with steptally.Run(tmp_path, sync_every=4) as run:
        for step in range(4):
            time.sleep(0.02)
            late(run, 0)
            run.log("tokens", 1, reduce="rate")
            run.commit(10 + step)
            run.flush()
        time.sleep(0.02)
        run.log("tokens", 1, reduce="rate")
        run.commit()
        late(run, 0)
    steps, rates = zip(*pairs(tmp_path, "tokens"))
    assert steps == (10, 11, 12, 13, 14)
    assert max(rates) <= 1 / 0.02


@pytest.mark.parametrize("settings", [{}, {"sync_every": 3}, {"lag": 2}])
def test_uneven_ranks_pool_a_late_result(tmp_path, settings):
    def play(rank):
        with steptally.Run(tmp_path, **settings) as run:
            for _ in range(2 + 3 * rank):
                run.log("count", 1, reduce="sum")
                run.commit()
            run.log("val", rank)
            run.commit(1, advance=False)
            return run.step, run.logged_metrics["val"]

    assert run_on_threads(2, play) == [(5, 0.5)] * 2
    assert pairs(tmp_path, "count") == [(0, 2), (1, 2), (2, 1), (3, 1), (4, 1)]
    assert pairs(tmp_path, "val") == [(1, 0.5)]


@pytest.mark.filterwarnings("ignore::steptally.Warning")
@pytest.mark.parametrize("lag", [0, 2])
def test_all_ranks_raise_for_a_late_value_that_is_not_finite(lag):
    def play(rank):
        with steptally.Run(lag=lag) as run:
            train(run, 3)
            run.log("val", math.nan if rank else 0, nonfinite="raise")
            with pytest.raises(steptally.NonFiniteError):
                run.commit(1, advance=False) if rank else run.flush()
            return run.step

    assert run_on_threads(2, play) == [3, 3]


def test_tensorboards_readers_keep_the_later_points(tmp_path):
    with steptally.Run(tmp_path, sinks="tensorboard") as run:
        train(run, 6)
        late(run, 2)
        train(run, 2)
    for reader in (ScriptReader, PythonServerReader, RustServerReader):
        series = tensorboard_series(tmp_path, reader)
        assert [point[:2] for point in series["loss"]] == [(step, step) for step in range(8)]
        assert [point[:2] for point in series["val"]] == [(2, 1)]


def test_a_run_that_counts_its_steps_says_once_that_a_commit_took_them_back():
    with steptally.Run() as run:
        train(run, 10)
        with pytest.warns(steptally.Warning, match=r"from step 9 to step 3.*advance=False"):
            run.commit(3)
        train(run, 2)
        run.commit(1)
        assert run.step == 2
    with steptally.Run() as run:
        run.commit(9)
        run.commit(3)
        with pytest.warns(steptally.Warning, match="from step 9 to step 3"):
            run.commit()


@pytest.mark.filterwarnings("ignore:continuing")
def test_a_reopened_run_says_so_too(tmp_path):
    with steptally.Run(tmp_path) as run:
        train(run, 10)
    with steptally.Run(tmp_path) as run, pytest.warns(steptally.Warning, match="9 to step 3"):
        run.commit(3)


def test_steps_that_go_back_on_purpose_get_no_warning():
    with warnings.catch_warnings(), steptally.Run() as run:
        warnings.simplefilter("error")
        for step in (9, 3, 10, None, 11):
            run.commit(step)
        run.rewind(2)
        run.commit(0)
        run.commit()
