"""What goes into rows and events beyond plain values: rates, derived series, and failures."""

import math
import time

import pytest

import steptally
from support.ranks import run_on_ranks
from support.thread_ranks import run_on_threads


class Stopwatch:
    """Bounds the time between two calls, so that no test depends on how long they take."""

    def __init__(self, call):
        self.before = time.monotonic()
        self.result = call()
        self.after = time.monotonic()

    def bounds_rate(self, rate, amount, since):
        return amount / (self.after - since.before) <= rate <= amount / (self.before - since.after)


def test_a_rate_is_the_sum_of_all_ranks_over_the_writers_time():
    def job(rank):
        opened = Stopwatch(lambda: steptally.Run(writer_rank=1))
        run, last = opened.result, opened
        for amount in 1000, 3000:
            run.log("tokens", amount, reduce="rate", on_epoch=True)
            time.sleep(0.05 * rank)
            commit = Stopwatch(run.commit)
            rate = run.callback_metrics["tokens_step"]
            assert rank == 0 or commit.bounds_rate(rate, 2 * amount, since=last)
            run.flush()
            last = commit
        end = Stopwatch(run.end_epoch)
        assert rank == 0 or end.bounds_rate(run.callback_metrics["tokens_epoch"], 8000, opened)
        run.close()
        return run.callback_metrics

    first, second = run_on_threads(2, job)
    assert first == second


def test_with_sync_every_a_rate_covers_the_exchange_and_is_on_its_last_row(tmp_path):
    opened = Stopwatch(lambda: steptally.Run(tmp_path, sync_every=3))
    run, commits = opened.result, []
    for _ in range(4):
        run.log("tokens", 100, reduce=("sum", "rate"))
        time.sleep(0.02)
        commits.append(Stopwatch(run.commit))
    run.log("tokens", 100, reduce=("sum", "rate"))
    close = Stopwatch(run.close)
    history = steptally.read(tmp_path)
    assert list(history["tokens/sum"].values) == [100] * 5
    assert list(history["tokens/rate"].steps) == [2, 4]
    assert commits[2].bounds_rate(history["tokens/rate"].values[0], 300, since=opened)
    assert close.bounds_rate(history["tokens/rate"].values[1], 200, since=commits[2])


def test_a_rate_is_sound_while_the_writer_only_waits():
    def job(rank):
        opened = Stopwatch(steptally.Run)
        with opened.result as run:
            if rank == 1:
                run.log("tokens", 1000, reduce="rate")
                time.sleep(0.1)
                commit = Stopwatch(run.commit)
                assert commit.bounds_rate(run.callback_metrics["tokens"], 1000, since=opened)

    run_on_threads(2, job)


def test_the_first_rate_after_loading_counts_nothing_from_before():
    options = {"reduce": ("total", "rate"), "on_epoch": True}
    with steptally.Run() as run:
        run.log("tokens", 10**9, **options)
        run.commit()
        run.log("tokens", 10**9, **options)
        state = run.state_dict()
    with steptally.Run() as run:
        time.sleep(0.2)
        loaded = Stopwatch(lambda: run.load_state_dict(state))
        run.log("tokens", 50, **options)
        time.sleep(0.02)
        end = Stopwatch(run.end_epoch)
    results = run.callback_metrics
    assert results["tokens/total_step"] == results["tokens/total_epoch"] == 2 * 10**9 + 50
    assert end.bounds_rate(results["tokens/rate_step"], 50, since=loaded)
    assert end.bounds_rate(results["tokens/rate_epoch"], 50, since=loaded)


def test_a_derived_series_comes_from_the_reduced_results_on_every_rank(tmp_path):
    def job(rank):
        with steptally.Run(tmp_path) as run:
            run.derive("ppl", math.exp, "loss")
            for step in range(2):
                if rank == 1:
                    run.log("loss", 1.0 + 2 * step, on_epoch=True)
                run.commit()
        return run.callback_metrics

    for view in run_on_threads(2, job):
        assert (view["ppl_step"], view["ppl_epoch"], view["ppl"]) == (
            math.exp(3),
            *[math.exp(2)] * 2,
        )
    assert list(steptally.read(tmp_path)["ppl_step"].values) == [math.exp(1), math.exp(3)]
    assert "ppl" not in steptally.read(tmp_path).names


def test_a_name_that_another_rank_logs_is_not_derived():
    def job(rank):
        with steptally.Run() as run:
            run.log("loss", 1.0)
            if rank == 0:
                run.derive("ppl", math.exp, "loss")
                with pytest.warns(steptally.Warning, match='"ppl" is not derived'):
                    run.commit()
            else:
                run.log("ppl", 7.0)
                run.commit()
        return run.callback_metrics["ppl"]

    assert run_on_ranks(2, job) == [7.0, 7.0]


def test_the_lowest_rank_that_gave_a_step_decides_with_one_warning(tmp_path):
    def job(rank):
        with pytest.warns(steptally.Warning) as caught, steptally.Run(tmp_path) as run:
            for base in 100, 200:
                run.log("a", 1.0)
                run.commit(base + rank if rank else None)
        return [str(warning.message).partition(";")[0] for warning in caught]

    assert run_on_ranks(3, job) == [["rank 2 gave step 102 where rank 1 gave step 101"]] * 3
    assert list(steptally.read(tmp_path)["a"].steps) == [101, 201]


def test_a_failed_job_keeps_the_writers_unexchanged_values_as_events(tmp_path):
    def job(rank):
        with pytest.raises(KeyError), steptally.Run(tmp_path, sync_every=2) as run:
            for step in range(3):
                run.log("loss", step + rank / 2, on_epoch=True)
                run.commit()
            run.log("mine", 7, sync_dist=False, reduce="max")
            raise KeyError("boom")

    run_on_threads(2, job)
    history = steptally.read(tmp_path)
    assert history.names == ["loss_step"]
    assert list(history["loss_step"].values) == [0.25, 1.25]
    *kept, failure = [(e["kind"], e["step"], e["message"]) for e in history.events]
    assert kept == [
        ("unexchanged", 2, "on rank 0 alone: loss_step = 2.0"),
        ("unexchanged", 3, "on rank 0 alone: mine = 7"),
        ("unexchanged", 3, "on rank 0 alone: loss_epoch = 1.0"),
    ]
    assert failure[0] == "failed"
    assert "boom" in failure[2]
