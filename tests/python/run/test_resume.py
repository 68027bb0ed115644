"""Saved states and rewinds, at the same and at other world sizes."""

import json

import pytest

import steptally
from support.paths import ROOT
from support.ranks import run_on_ranks
from support.reading import series_in
from support.thread_ranks import run_on_threads

EPOCH_ONLY = {"on_step": False, "on_epoch": True}


def values(folder, name):
    return list(steptally.read(folder)[name].values)


def log_batches(run, rank, world_size, steps):
    """Each step has the same twelve samples, however many ranks share them."""
    for step in steps:
        for sample in range(rank, 12, world_size):
            run.log("loss", 0.1 * step + sample, weight=1 + sample, on_epoch=True)
            run.log("tokens", 2**53 + sample, reduce="total")
            run.log("hours", 0.1, reduce="total", **EPOCH_ONLY)
            run.log_samples("seen", [1], ids=[step // 2 * 12 + sample], reduce="sum", **EPOCH_ONLY)
        run.commit()


@pytest.mark.parametrize(("before", "after"), [(1, 3), (4, 1), (4, 3), (2, 6), (3, 3)])
def test_a_state_counts_once_at_any_world_size(before, after, tmp_path):
    with steptally.Run(tmp_path / "through") as run:
        log_batches(run, 0, 1, range(6))

    def first_job(rank):
        with steptally.Run(tmp_path / "resumed") as run:
            log_batches(run, rank, before, range(3))
            run.flush()
            state = run.state_dict()
            log_batches(run, rank, before, range(3, 5))
        return state

    def second_job(rank, state):
        with steptally.Run(tmp_path / "resumed") as run:
            run.load_state_dict(state)
            log_batches(run, rank, after, range(run.step, 6))

    run_on_threads(after, second_job, run_on_threads(before, first_job)[-1])
    assert series_in(tmp_path / "resumed") == series_in(tmp_path / "through")
    assert values(tmp_path / "resumed", "tokens")[-1] == 6 * (12 * 2**53 + 66)
    assert values(tmp_path / "resumed", "seen") == [36]


def test_a_state_goes_through_distributed_checkpoint_to_fewer_ranks(tmp_path):
    def job(rank, world_size, steps):
        import torch.distributed.checkpoint as dcp

        with steptally.Run(tmp_path / "resumed") as run:
            if steps.start:
                dcp.load({"run": run}, checkpoint_id=tmp_path / "checkpoint")
            log_batches(run, rank, world_size, steps)
            run.flush()
            dcp.save({"run": run}, checkpoint_id=tmp_path / "checkpoint")

    preload = ["torch.distributed.checkpoint"]
    run_on_ranks(3, job, 3, range(3), preload=preload)
    run_on_ranks(2, job, 2, range(3, 6), preload=preload)
    with steptally.Run(tmp_path / "through") as run:
        log_batches(run, 0, 1, range(6))
    assert series_in(tmp_path / "resumed") == series_in(tmp_path / "through")


def test_per_rank_windows_are_dropped_at_another_size(tmp_path):
    def job(rank):
        with steptally.Run() as run:
            run.log("slowest", 9.0, across="max", **EPOCH_ONLY)
            run.log("mine", 9, sync_dist=False, reduce="total")
            run.log("pooled", rank, **EPOCH_ONLY)
            run.commit()
            run.flush()
            return run.state_dict()

    state = run_on_threads(2, job)[0]
    with steptally.Run(tmp_path) as run:
        with pytest.warns(steptally.Warning, match="saved on 2 ranks and is loaded on 1"):
            run.load_state_dict(state)
        run.log("mine", 1, sync_dist=False, reduce="total")
    assert series_in(tmp_path) == {"mine": [(1, 1)], "pooled": [(1, 0.5)]}


def test_a_state_without_a_flush_warns_on_several_ranks():
    def job(rank):
        with steptally.Run() as run:
            run.state_dict()
            run.log("a", 1.0, on_epoch=True)
            run.end_epoch()
            run.state_dict()
            run.log("a", 1.0, on_epoch=True)
            with pytest.warns(steptally.Warning, match=r"call flush\(\)"):
                run.state_dict()
            run.flush()
            run.state_dict()
            run.commit()
            with pytest.warns(steptally.Warning, match=r"call flush\(\)"):
                run.state_dict()

    run_on_ranks(2, job)


def test_a_bad_state_on_one_rank_is_refused_on_all_and_changes_nothing():
    def job(rank):
        with steptally.Run() as run:
            state = run.state_dict()
            run.log("a", rank)
            if rank == 1:
                state = {
                    key: value[:-8] if type(value) is str else value for key, value in state.items()
                }
            with pytest.raises(ValueError, match="damaged"):
                run.load_state_dict(state)
            run.commit()
            return run.callback_metrics

    assert run_on_threads(2, job) == [{"a": 0.5}] * 2


def test_ranks_that_load_different_states_fail():
    def job(rank):
        run = steptally.Run()
        states = [run.state_dict(), (run.end_epoch(), run.state_dict())[1]]
        with pytest.raises(steptally.SyncError, match=r"rank 0 loaded .* and rank 1 loaded"):
            run.load_state_dict(states[rank])

    run_on_threads(2, job)


def test_a_state_of_another_run_brings_its_totals_and_supersedes_nothing(tmp_path):
    with steptally.Run() as other:
        other.log("tokens", 100, reduce="total")
        other.commit()
        state = other.state_dict()
    with steptally.Run(tmp_path) as run:
        for _ in range(3):
            run.log("tokens", 1, reduce="total")
            run.commit()
        run.load_state_dict(state)
        run.log("tokens", 1, reduce="total")
    assert series_in(tmp_path) == {"tokens": [(0, 1), (1, 2), (2, 3), (1, 101)]}


def test_a_restored_metric_keeps_its_options_but_takes_prog_bar():
    with steptally.Run() as run:
        run.log("a", 1.0, **EPOCH_ONLY)
        state = run.state_dict()
    with steptally.Run() as run:
        run.load_state_dict(state)
        with pytest.raises(ValueError, match='the loaded state has it with reduce="mean"'):
            run.log("a", 3.0, reduce="sum", **EPOCH_ONLY)
        run.log("a", 3.0, prog_bar=True, **EPOCH_ONLY)
    assert run.progress_bar_metrics == {"a": 2.0}


def test_reopened_and_rewound_runs_continue_totals_from_the_last_live_point(tmp_path):
    def job(rank):
        def step():
            run.log("tokens", 10, reduce="total", on_epoch=True)
            run.commit()

        with steptally.Run(tmp_path, writer_rank=1) as run:
            for _ in range(2):
                step(), step(), run.end_epoch()
        with steptally.Run(tmp_path, writer_rank=1) as run:
            counters = [(run.step, run.epoch)]
            step()
            reopened = run.callback_metrics["tokens"]
            run.log("tokens", 1000, reduce="total", on_epoch=True)
            run.rewind(3)
            counters.append((run.step, run.epoch))
            step()
        return counters, reopened

    assert run_on_threads(2, job) == [([(4, 2), (3, 1)], 100)] * 2
    assert series_in(tmp_path) == {
        "tokens_step": [(0, 20), (1, 40), (2, 60), (3, 80)],
        "tokens_epoch": [(1, 40), (3, 80)],
    }
    assert [event["kind"] for event in steptally.read(tmp_path).events] == ["resume", "rewind"]


def test_reopening_says_so_and_resume_false_refuses(tmp_path):
    with steptally.Run(tmp_path) as run:
        run.commit(41)
    with pytest.raises((steptally.Error, ValueError), match="resume"):
        steptally.Run(tmp_path, resume=False)
    with pytest.warns(steptally.Warning, match="continuing the run in .* at step 42; for a new"):
        steptally.Run(tmp_path).close()


def test_the_golden_state_of_version_1_loads(tmp_path):
    """It was saved on two ranks, after log_batches of steps 0 to 2 and a flush."""
    state = json.loads((ROOT / "tests/golden/state-1.json").read_text())
    with steptally.Run(tmp_path / "resumed") as run:
        run.load_state_dict(state)
        log_batches(run, 0, 1, range(3, 6))
    with steptally.Run(tmp_path / "through") as run:
        log_batches(run, 0, 1, range(6))
    through = series_in(tmp_path / "through")
    assert series_in(tmp_path / "resumed") == {
        name: [point for point in points if point[0] >= 3] for name, points in through.items()
    }


def test_the_golden_state_with_distributions_and_media_loads(tmp_path):
    """Two ranks flushed and saved it within step 0. They had logged 1 to 8 as "few"; as "many",
    one had 1 to 5,000 and the other 5000.0; and each had a text, and 10 plus its rank."""
    state = json.loads((ROOT / "tests/golden/state-distributions.json").read_text())

    def play(rank):
        with steptally.Run(tmp_path) as run:
            run.load_state_dict(state)
            run.commit()

    run_on_threads(2, play)
    history = steptally.read(tmp_path)
    spread = {"min": 10, "mean": 10.5, "max": 11, "min_rank": 0, "max_rank": 1}
    assert series_in(tmp_path) == {
        "few/p50": [(0, 4)],
        "few/p99.9": [(0, 8)],
        "many/p50": [(0, 2496)],  # 2,501 in 8 significant bits.
        **{f"rank/{ending}": [(0, value)] for ending, value in spread.items()},
    }
    (many,) = history.histograms["many/histogram"]
    assert (sum(many["counts"]), many["min"], many["max"]) == (5001, 1, 5000)
    assert many["sum"] == 5000 * 5001 / 2 + 5000
    texts = [(item["rank"], item["text"]) for item in history.media["note"]]
    assert texts == [(0, "from 0"), (1, "from 1")]


def test_reopening_names_the_epoch_only_if_the_run_counts_them(tmp_path):
    with steptally.Run(tmp_path) as run:
        run.log_dict({"loss": 1.0, "epoch": 7})
    with pytest.warns(steptally.Warning, match="at step 1; "), steptally.Run(tmp_path) as run:
        run.end_epoch()
    with pytest.warns(steptally.Warning, match="at step 1, epoch 1; "):
        steptally.Run(tmp_path).close()
