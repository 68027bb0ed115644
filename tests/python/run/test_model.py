"""Random jobs on up to 16 uneven ranks, against a plain reference."""

import math
import random

import pytest

import steptally
from support.reference import Job, Sample
from support.thread_ranks import run_on_threads

pytestmark = pytest.mark.filterwarnings("ignore::steptally.Warning")
REDUCERS = ["mean", "sum", "min", "max", "last", "total"]


def random_options(draw):
    reduce = tuple(draw.sample(REDUCERS, 3)) if draw.random() < 0.3 else draw.choice(REDUCERS)
    on_step, on_epoch = draw.choice([(True, False), (True, True), (False, True)])
    is_across = "total" not in reduce and draw.random() < 0.3
    return {
        "reduce": reduce,
        "across": draw.choice(REDUCERS[:4]) if is_across else None,
        "on_step": on_step,
        "on_epoch": on_epoch,
        "sync_dist": draw.random() < 0.8,
        "nonfinite": draw.choice(["keep", "skip"]),
    }


def random_value(draw, kind):
    if kind == "int" or (kind == "mixed" and draw.random() < 0.5):
        return draw.randrange(-(2**56), 2**56) >> draw.choice([0, 50])
    if draw.random() < 0.01:
        return math.nan
    return draw.uniform(-1, 1) * 10.0 ** draw.choice([0, 0, 0, -30, 100])


def random_script(draw, kinds, length):
    script = []
    names = draw.sample(sorted(kinds), draw.randint(0, len(kinds)))
    for _ in range(draw.randint(0, length)):
        [call] = draw.choices(["log", "commit", "flush", "end_epoch"], [20, 8, 0.5, 1])
        if call != "log":
            script.append((call, draw.randrange(2**40) if draw.random() < 0.05 else None))
        elif names:
            name = draw.choice(names)
            has_ids = kinds[name] == "ids"
            samples = [
                Sample(
                    random_value(draw, kinds[name]),
                    draw.choice([1, 1, 3, 0.1, 0]),
                    draw.randrange(12) if has_ids else None,
                )
                for _ in range(draw.randint(1, 4) if has_ids else 1)
            ]
            script.append(("log", name, samples))
    return [*script, ("close", None)]


def perform(run, metrics, call, *arguments):
    if call == "log":
        name, samples = arguments
        values, weights, ids = map(list, zip(*samples))
        if ids[0] is None:
            run.log(name, values[0], weight=weights[0], **metrics[name])
        else:
            run.log_samples(name, values, weights=weights, ids=ids, **metrics[name])
    elif call in ("commit", "end_epoch"):
        getattr(run, call)(*arguments)
    else:
        getattr(run, call)()


def random_metrics(draw):
    kinds = {name: draw.choice(["int", "float", "mixed", "ids"]) for name in "abcdef"}
    metrics = {name: random_options(draw) for name in kinds}
    for name, options in metrics.items():
        if "last" in options["reduce"] and kinds[name] == "ids":
            kinds[name] = "float"
    return metrics, kinds


def bits(value):
    return float(value).hex()


def points_in(folder):
    history = steptally.read(folder)
    return {
        name: list(zip(history[name].steps, history[name].epochs, map(bits, history[name].values)))
        for name in history.names
    }


def points_of(job):
    return {
        name: [(step, epoch, bits(value)) for step, epoch, value in points]
        for name, points in job.series.items()
    }


@pytest.mark.parametrize("seed", range(150))
def test_random_calls_on_uneven_ranks_give_the_references_rows(seed, tmp_path):
    draw = random.Random(seed)
    world_size = draw.choice([1, 2, 2, 3, 3, 4, 7, 16])
    settings = {
        "sync_every": draw.choice([1, 1, 2, 5, None]),
        "writer_rank": draw.randrange(world_size),
    }
    metrics, kinds = random_metrics(draw)
    scripts = [random_script(draw, kinds, 120) for _ in range(world_size)]

    def play(rank):
        run = steptally.Run(tmp_path, **settings)
        for call in scripts[rank]:
            perform(run, metrics, *call)
        return run.step, run.epoch, run.logged_metrics

    ends = run_on_threads(world_size, play)
    job = Job(metrics, scripts, **settings)
    assert points_in(tmp_path) == points_of(job)
    latest = {name: repr(points[-1][2]) for name, points in job.series.items()}
    shared = {name for name, options in metrics.items() if options["sync_dist"]}
    for rank, (step, epoch, view) in enumerate(ends):
        names = metrics if rank == settings["writer_rank"] else shared
        assert (step, epoch) == (job.step, job.epoch)
        assert {name: repr(value) for name, value in view.items() if name[0] in names} == {
            name: value for name, value in latest.items() if name[0] in names
        }


@pytest.mark.parametrize("seed", range(60))
def test_going_back_to_any_saved_state_gives_the_rows_of_a_job_that_ran_through(seed, tmp_path):
    draw = random.Random(seed)
    world_size = draw.choice([1, 2, 3, 5])
    settings = {"sync_every": draw.choice([1, 3, None]), "writer_rank": draw.randrange(world_size)}
    metrics, kinds = random_metrics(draw)

    def even_scripts():
        """The ranks log different things between the same calls."""
        calls = [call for call in random_script(draw, {}, 40)[:-1] if call[0] != "log"]
        return [
            [
                entry
                for call in [*calls, ("flush", None)]
                for entry in [*(c for c in random_script(draw, kinds, 8) if c[0] == "log"), call]
            ]
            for _ in range(world_size)
        ]

    before, lost, after = even_scripts(), even_scripts(), even_scripts()
    reopens = draw.random() < 0.7

    def play(rank):
        run = steptally.Run(tmp_path, **settings)
        for call in before[rank]:
            perform(run, metrics, *call)
        state = run.state_dict()
        for call in lost[rank]:
            perform(run, metrics, *call)
        if reopens:
            run.close()
            run = steptally.Run(tmp_path, **settings)
        run.load_state_dict(state)
        for call in after[rank]:
            perform(run, metrics, *call)
        run.close()
        return state

    states = run_on_threads(world_size, play)
    scripts = [[*first, *second, ("close",)] for first, second in zip(before, after)]
    assert points_in(tmp_path) == points_of(Job(metrics, scripts, **settings))
    assert states == states[:1] * world_size
