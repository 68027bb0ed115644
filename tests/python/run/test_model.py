"""Random jobs on up to 16 uneven ranks, against a plain reference."""

import random
import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

import steptally
from support.random_jobs import (
    even_scripts,
    in_bits,
    perform,
    points_in,
    random_logs,
    random_metrics,
    random_script,
)
from support.ranks import on_path
from support.reference import Job
from support.thread_ranks import run_on_threads

pytestmark = pytest.mark.filterwarnings("ignore::steptally.Warning")


def shown(view, metrics):
    return {name: repr(value) for name, value in view.items() if name.startswith((*metrics,))}


@pytest.fixture(autouse=True)
def either_path(seed):
    with on_path(tree=seed % 2):
        yield


@pytest.mark.parametrize("seed", range(150))
def test_random_calls_on_uneven_ranks_give_the_references_rows(seed, tmp_path):
    draw = random.Random(seed)
    world_size = draw.choice([1, 2, 2, 3, 3, 4, 7, 16])
    settings = {
        "sync_every": draw.choice([1, 1, 2, 5, None]),
        "writer_rank": draw.randrange(world_size),
        "lag": draw.choice([0, 0, 1, 2, 5]),
    }
    metrics, kinds = random_metrics(draw)
    scripts = [random_script(draw, kinds, 120) for _ in range(world_size)]

    def play(rank):
        run, views = steptally.Run(tmp_path, **settings), []
        for call in scripts[rank]:
            perform(run, metrics, *call)
            if call[0] != "log":
                views.append(dict(run.logged_metrics))
        return run.step, run.epoch, views

    ends = run_on_threads(world_size, play)
    job = Job(metrics, scripts, **settings)
    assert points_in(tmp_path) == in_bits(job.series)
    shared = {name for name, options in metrics.items() if options["sync_dist"]}
    for rank, (step, epoch, views) in enumerate(ends):
        names = metrics if rank == settings["writer_rank"] else shared
        assert (step, epoch) == (job.step, job.epoch)
        assert [shown(view, names) for view in views] == [
            shown(view, names) for view in job.views[rank]
        ]


@pytest.mark.parametrize("seed", range(60))
def test_going_back_to_any_saved_state_gives_the_rows_of_a_job_that_ran_through(seed, tmp_path):
    draw = random.Random(seed)
    world_size = draw.choice([1, 2, 3, 5])
    settings = {"sync_every": draw.choice([1, 3, None]), "writer_rank": draw.randrange(world_size)}
    settings["lag"] = draw.choice([0, 2])
    metrics, kinds = random_metrics(draw)
    settings["part"] = "eval" if seed % 3 == 0 else None

    before, lost, after = (even_scripts(draw, kinds, world_size) for _ in range(3))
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
    log = tmp_path / "run.eval.tally" if settings.pop("part") else tmp_path
    assert points_in(log) == in_bits(Job(metrics, scripts, **settings).series)
    assert states == states[:1] * world_size


@pytest.mark.parametrize("seed", range(30))
def test_states_that_each_rank_saves_with_commits_under_way_lose_nothing(seed, tmp_path):
    draw = random.Random(seed)
    world_size = draw.choice([1, 2, 3])
    settings = {"sync_every": draw.choice([1, 1, 3, None]), "lag": draw.choice([1, 2, 5])}
    settings["writer_rank"] = draw.randrange(world_size)
    metrics, kinds = random_metrics(draw)
    before, lost, after = (even_scripts(draw, kinds, world_size) for _ in range(3))
    before = [[*own[:-1], ("commit", None), *random_logs(draw, kinds)] for own in before]
    crashes = draw.random() < 0.5

    def play(rank):
        with suppress(KeyboardInterrupt), steptally.Run(tmp_path, **settings) as run:
            for call in before[rank]:
                perform(run, metrics, *call)
            if crashes:
                raise KeyboardInterrupt
            state = run.state_dict()
            for call in lost[rank]:
                perform(run, metrics, *call)
        state = run.state_dict() if crashes else state
        with steptally.Run(tmp_path, **settings) as run:
            run.load_state_dict(state)
            for call in after[rank]:
                perform(run, metrics, *call)

    run_on_threads(world_size, play)
    scripts = [[*first, *second, ("close",)] for first, second in zip(before, after)]
    assert points_in(tmp_path) == in_bits(Job(metrics, scripts, **settings).series)


@dataclass(eq=False)
class Checkpoint:
    run: object  # Stands for the run's id.
    scripts: list  # What each rank has done since step 0.
    states: list  # What each rank loads.


@dataclass
class Folder:
    path: Path
    run: object = field(default_factory=object)
    series: dict = field(default_factory=dict)
    series_at: dict = field(default_factory=dict)  # What loading a checkpoint goes back to.
    gaps: dict = field(default_factory=dict)  # For checkpoints that it lost: whether steps lack.
    newer: "Checkpoint | None" = None  # One that it lost, and that its next job loads.

    def copy_to(self, path):
        shutil.copytree(self.path, path)
        return replace(self, path=path, series_at=dict(self.series_at), gaps=dict(self.gaps))


def followed_by(series, whole, skipped):
    """`series`, and then the points of `whole` that come after those in `skipped`."""
    added = {name: points[len(skipped.get(name, ())) :] for name, points in whole.items()}
    joined = {name: series.get(name, []) + added.get(name, []) for name in {*series, *added}}
    return {name: points for name, points in joined.items() if points}


class Cluster:
    """Runs jobs, each of which loads a checkpoint, trains, saves one, and ends in some way."""

    def __init__(self, draw):
        self.draw, self.world_size = draw, draw.choice([1, 1, 2, 3])
        self.settings = {
            "sync_every": draw.choice([1, 3, None]),
            "writer_rank": draw.randrange(self.world_size),
            "lag": draw.choice([0, 2]),
        }
        self.metrics, self.kinds = random_metrics(draw)

    def reference(self, *parts):
        scripts = [[call for part in own for call in part] + [("close",)] for own in zip(*parts)]
        return Job(self.metrics, scripts, **self.settings)

    def scripts(self):
        return even_scripts(self.draw, self.kinds, self.world_size)

    def play(self, rank, path, loaded, work, extra, exception):
        with suppress(KeyboardInterrupt, SystemExit), steptally.Run(path, **self.settings) as run:
            opened_at = run.step, run.epoch
            if loaded:
                run.load_state_dict(loaded.states[rank])
            run.flush()
            size = (path / "run.tally").stat().st_size
            for call in work[rank]:
                perform(run, self.metrics, *call)
            if exception:
                raise exception
            state = run.state_dict()
            for call in extra[rank]:
                perform(run, self.metrics, *call)
        return run.state_dict() if exception else state, opened_at, size

    def run_job(self, folder, loaded, loses_tail):
        exception = self.draw.choice([None, None, KeyboardInterrupt, SystemExit])
        nothing = [[]] * self.world_size
        work, extra = self.scripts(), nothing if exception else self.scripts()
        if exception:  # It comes in mid-step, and on one rank also with commits held back.
            end = -1 if self.world_size == 1 else None
            work = [own[:end] + random_logs(self.draw, self.kinds) for own in work]
        told = count_missing(folder.path)
        ends = run_on_threads(
            self.world_size, self.play, folder.path, loaded, work, extra, exception
        )
        _, (step, epoch), size = ends[self.settings["writer_rank"]]

        if folder.newer:
            state = loaded.states[0]
            folder.gaps[loaded] = state["step"] != step or state["epoch"] > epoch
        assert count_missing(folder.path) == told + folder.gaps.get(loaded, False)
        start = folder.series_at.setdefault(loaded, folder.series)
        before = loaded.scripts if loaded else nothing
        skipped = self.reference(before).before_close
        scripts = [first + second for first, second in zip(before, work)]
        saved = Checkpoint(folder.run, scripts, [state for state, _, _ in ends])
        at_save = followed_by(start, self.reference(scripts).before_close, skipped)
        at_end = followed_by(start, self.reference(scripts, extra).series, skipped)
        folder.series = at_save if exception and self.world_size > 1 else at_end
        folder.series_at[saved], folder.newer = at_save, None
        assert points_in(folder.path) == in_bits(folder.series)
        if loses_tail:
            with open(folder.path / "run.tally", "r+b") as log:
                log.truncate(size)
            folder.series = folder.series_at[saved] = start
            folder.newer = saved
        return saved


def count_missing(path):
    events = steptally.read(path).events if path.exists() else []
    return sum(event["kind"] == "missing" for event in events)


@pytest.mark.parametrize("seed", range(40))
def test_any_chain_of_resumes_copies_and_losses_leaves_each_step_once(seed, tmp_path):
    draw = random.Random(seed)
    cluster, folders = Cluster(draw), [Folder(tmp_path / "first")]
    checkpoints = [cluster.run_job(folders[0], None, loses_tail=False)]
    for number in range(7):
        accident = draw.choice([None, None, "new folder", "copy", "backup", "lost tail"])
        folder, path = draw.choice(folders), tmp_path / str(number)
        if accident in ("new folder", "copy"):
            folder = Folder(path) if accident == "new folder" else folder.copy_to(path)
            folders.append(folder)
        known = [each for each in checkpoints if each in folder.series_at]
        foreign = [each for each in checkpoints if each.run is not folder.run]
        loaded = folder.newer or draw.choice(known + foreign + list(folder.gaps) * 2)
        backup = folder.copy_to(path) if accident == "backup" and not folder.newer else None
        checkpoints.append(cluster.run_job(folder, loaded, accident == "lost tail"))
        if backup:  # It has missed that job, and takes the place of the folder.
            folders[folders.index(folder)] = replace(backup, newer=checkpoints[-1])
