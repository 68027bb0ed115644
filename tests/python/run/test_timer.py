"""Each time must lie between what the test's own clock saw inside the block and around it."""

import asyncio
import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import steptally
from support import device
from support.thread_ranks import run_on_threads

NAP = 0.02


@pytest.fixture
def run():
    with steptally.Run() as run:
        yield run


def assert_took(run, start, **least):
    most = time.monotonic() - start
    run.commit()
    assert set(run.logged_metrics) == {f"time/{name}" for name in least}
    for name, seconds in least.items():
        assert seconds <= run.logged_metrics[f"time/{name}"] <= most


def test_blocks_add_up_nest_and_count_when_they_raise(run):
    start = time.monotonic()
    with run.timer("step"):
        with run.timer("data"):
            time.sleep(NAP)
        with pytest.raises(KeyError), run.timer("data"):
            time.sleep(NAP)
            raise KeyError
    assert_took(run, start, step=2 * NAP, data=2 * NAP)


def test_recursion_counts_once(run):
    @run.timer("walk")
    def walk(depth, *, result):
        """Its own words."""
        with run.timer("walk"):
            time.sleep(NAP / 2)
            return walk(depth - 1, result=result) if depth else result

    start = time.monotonic()
    assert (walk(3, result=7), walk.__doc__) == (7, "Its own words.")
    assert_took(run, start, walk=2 * NAP)


def test_coroutines_that_overlap_count_once(run):
    @run.timer("wait")
    async def wait(seconds):
        await asyncio.sleep(seconds)

    async def both():
        await asyncio.gather(wait(NAP), wait(3 * NAP))

    start = time.monotonic()
    asyncio.run(both())
    assert_took(run, start, wait=2.5 * NAP)


def test_threads_share_a_timer_and_their_times_add_up(run):
    timer, barrier = run.timer("load", reduce=("sum", "min")), threading.Barrier(4)

    def load(_):
        start = time.monotonic()
        with timer:
            barrier.wait()
            time.sleep(NAP)
        return time.monotonic() - start

    with ThreadPoolExecutor(4) as pool:
        most = sum(pool.map(load, range(4)))
    run.commit()
    assert 4 * NAP <= 4 * run.logged_metrics["time/load/min"] <= most
    assert 4 * NAP <= run.logged_metrics["time/load/sum"] <= most


def test_several_ranks_get_the_spread_unless_they_ask_otherwise():
    def train(rank):
        with steptally.Run() as run:
            with run.timer("data"), run.timer("own", across="each"):
                pass
            with run.timer("all", reduce="total"), run.timer("pooled", across=None):
                pass
        return run.logged_metrics

    row = run_on_threads(2, train)[0]
    spread = [f"data/{ending}" for ending in ("min", "mean", "max", "min_rank", "max_rank")]
    names = ["data", *spread, "own/rank0", "own/rank1", "all", "pooled"]
    assert set(row) == {f"time/{name}" for name in names}
    assert row["time/data"] == row["time/data/mean"]


def test_a_devices_work_is_timed_by_events_without_waiting():
    stream = device.Stream()
    with steptally.Run(sync_every=3) as run:
        with device.on_stream(stream), stream.busy():
            for seconds in (2, 3):
                stream.work_for(100)
                with run.timer("forward", device="ipu:0"), run.timer("forward", device="ipu:0"):
                    stream.work_for(seconds)
            run.commit()
        with pytest.raises(ValueError, match=r"time/graph.*captured"), device.capturing():
            run.timer("graph", device="ipu:0").__enter__()
        with run.timer("host", device=torch.device("cpu")):
            time.sleep(NAP)
    assert run.logged_metrics["time/forward"] == 5
    assert run.logged_metrics["time/host"] >= NAP


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_on_a_real_gpu_the_kernels_are_timed_and_not_their_launch(run):
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    start = time.monotonic()
    with run.timer("spin", device="cuda"):
        torch.cuda._sleep(10**9)
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()
    assert_took(run, start, spin=0.2)


def test_it_works_inside_a_compiled_function(run):
    @torch.compile(backend="eager")
    def forward(x):
        with run.timer("forward"):
            return 2 * x

    for _ in range(2):
        start = time.monotonic()
        assert forward(torch.ones(1)) == 2
        assert_took(run, start, forward=1e-9)


def test_mistakes_are_refused_and_never_hide_the_blocks_exception(run):
    def generate():
        yield

    for mistake, words in [
        (lambda: run.timer(generate), "must be a str"),
        (lambda: run.timer(""), "empty"),
        (lambda: run.timer("x", reduce="median"), "reduce must be"),
        (lambda: run.timer("x", device=True), "a torch device"),
        (lambda: run.timer("x", device="mps"), "no mps device here"),
        (lambda: run.timer("x", device="meta"), "no events"),
        (lambda: run.timer("x")(generate), "generator"),
        (lambda: run.timer("x").__exit__(None, None, None), "not been entered"),
    ]:
        with pytest.raises((TypeError, ValueError, steptally.Error), match=words):
            mistake()
    with pytest.raises(KeyError), run.timer("x"):
        run.close()
        raise KeyError
    with pytest.raises(steptally.Error, match="closed"), run.timer("x"):
        pass


def test_a_cycle_through_a_timer_is_collected():
    with steptally.Run() as run:
        function = run.timer("derive")(abs)
        run.derive("y", function, "x")
    gone = weakref.ref(function)
    del run, function
    gc.collect()
    assert gone() is None
