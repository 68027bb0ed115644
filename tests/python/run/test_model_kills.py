"""Random jobs with every feature at once, which are killed and resumed, against a plain reference.

A run and its part are live together, each in a process of its own. Every job draws its `lag`, its
`sync_every` and its way to exchange anew, and after an epoch's end its number of ranks too.
"""

import json
import pickle
import random
import signal
import subprocess
import sys
from collections import Counter, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import steptally
from support.random_jobs import (
    bits,
    even_scripts,
    in_bits,
    points_in,
    random_metrics,
    random_script,
    random_value,
)
from support.ranks import on_path, worker_environment
from support.reference import Histogram, Job, Sample

pytestmark = pytest.mark.filterwarnings("ignore::steptally.Warning")
SIZES = [2, 3, 5]
# `scripts` is what each rank has done since step 0, and `sizes` are those at which it may load.
Checkpoint = namedtuple("Checkpoint", "file scripts sizes")


class Writer:
    """The jobs of one log."""

    def __init__(self, draw, scratch, part):
        self.draw, self.part, self.scratch = draw, part, scratch
        self.log = scratch / "run" / ("run.eval.tally" if part else "run.tally")
        self.writer_rank = draw.randrange(min(SIZES))
        self.metrics, self.kinds = random_metrics(draw)
        for options in self.metrics.values():  # A rank's own total is lost at another size.
            options["sync_dist"] |= "total" in options["reduce"]
        self.metrics["many"] = self.metrics["a"] | {"across": None, "sync_dist": True}
        self.metrics["many"]["reduce"] = ("p12.5", "p99.9", "histogram")
        self.checkpoints, self.found = [], None

    def stretch(self, size):
        """Calls up to a flush. A few have so many values that a window counts them."""
        scripts = even_scripts(self.draw, self.kinds, size)
        kind = self.draw.choice(["int", "float", None, None, None])
        for own in scripts if kind else ():
            values = [random_value(self.draw, kind) for _ in range(self.draw.choice([50, 4090]))]
            samples = [Sample(value, 1, None) for value in values if value == value]
            own.insert(self.draw.randrange(len(own)), ("log", "many", samples))
        return scripts

    def start(self, is_last):
        draw = self.draw
        loaded = draw.choice(self.checkpoints[-3:]) if self.checkpoints else None
        size = draw.choice(loaded.sizes if loaded else SIZES)
        self.whole = loaded.scripts if loaded else [[]] * max(SIZES)
        self.kept, scripts = self.whole, [[] for _ in range(size)]
        for _ in range(2):
            stretch, ends_epoch = self.stretch(size), draw.random() < 0.5
            stretch = [own + [("end_epoch", None), ("flush", None)] * ends_epoch for own in stretch]
            idle = [call for call in stretch[0] if call[0] != "log"]  # Like a rank that is absent.
            self.add(stretch, idle)
            file = self.scratch / f"{self.part}-{draw.getrandbits(64)}.json"
            self.checkpoints.append(Checkpoint(file, self.whole, SIZES if ends_epoch else [size]))
            scripts = [[*own, *more, ("save", file)] for own, more in zip(scripts, stretch)]
        uneven = [random_script(draw, self.kinds, 40) for _ in range(size)]
        self.add(uneven, [("close", None)])
        scripts = [own + more for own, more in zip(scripts, uneven)]

        self.sync_every, saver = draw.choice([1, 1, 3, None]), draw.randrange(size)
        first = 0 if loaded else [call[0] for call in scripts[saver]].index("save") + 1
        self.plan = SimpleNamespace(
            folder=self.log.parent,
            settings={
                "part": self.part,
                "sinks": [] if self.part else ["jsonl"],
                "writer_rank": self.writer_rank,
                "sync_every": self.sync_every,
                "lag": draw.choice([0, 1, 2, 5]),
            },
            metrics=self.metrics,
            scripts=scripts,
            loads=loaded and loaded.file,
            saver=saver,
            killed_at=None if is_last else draw.randrange(first, len(scripts[saver])),
        )
        file = self.scratch / f"{self.part}.pickle"
        file.write_bytes(pickle.dumps(self.plan))
        command = [sys.executable, "-m", "support.killed_job", file]
        with on_path(tree=draw.random() < 0.5):
            return subprocess.Popen(command, env=worker_environment(), stderr=subprocess.PIPE)

    def add(self, scripts, for_absent):
        scripts = scripts + [for_absent] * (max(SIZES) - len(scripts))
        self.whole = [own + more for own, more in zip(self.whole, scripts)]

    def reference(self, scripts):
        return Job(self.metrics, scripts, self.sync_every, self.writer_rank)

    def check_kill(self):
        """The log has all that the last checkpoint stands for, and then a start of the rest."""
        saved = [each for each in self.checkpoints[-2:] if each.file.exists()]
        self.checkpoints[-2:] = saved
        kept = [[*own, ("close",)] for own in (saved[-1].scripts if saved else self.kept)]
        least, most = self.reference(kept).before_close, in_bits(self.reference(self.whole).series)
        found, before = points_in(self.log), self.found
        self.found = found
        if found == before and not saved:  # The kill came before the writer had gone back.
            return
        for name in {*found, *least}:
            points = found.get(name, [])
            assert points == most[name][: len(points)]
            assert len(points) >= len(least.get(name, ()))

    def check_end(self):
        series = self.reference(self.whole).series
        assert points_in(self.log) == in_bits(series)
        for name, histograms in steptally.read(self.log).histograms.items():
            for found, (_, _, expected) in zip(histograms, series[name]):
                if expected.values:
                    counts, _ = np.histogram(np.array(expected.values, float), found["edges"])
                    assert list(found["counts"]) == list(counts)
        return series


def counted(*several_series):
    return Counter(
        (name, *point) for series in several_series for name in series for point in series[name]
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_run_and_its_part_that_are_killed_again_and_again_have_each_point_once(seed, tmp_path):
    draw, folder = random.Random(seed), tmp_path / "run"
    writers = [Writer(draw, tmp_path, part) for part in (None, "eval")]
    for is_last in False, False, False, True:
        jobs = [writer.start(is_last) for writer in writers]
        said = [job.communicate()[1].decode() for job in jobs]
        assert [job.returncode for job in jobs] == [0 if is_last else -signal.SIGKILL] * 2, said
        for writer in () if is_last else writers:
            writer.check_kill()

    series = [writer.check_end() for writer in writers]
    assert counted(points_in(folder)) == counted(*map(in_bits, series))
    assert not [event for event in steptally.read(folder).events if event["kind"] == "missing"]
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    assert Counter(
        (name, row["step"], row["epoch"], bits(float(value)))
        for row in rows
        for name, value in row.items()
        if name not in ("step", "epoch", "wall_time")
    ) == Counter(
        (*place, bits(value))
        for each in series
        for name, points in each.items()
        for *place, value in ((name, *point) for point in points)
        if not isinstance(value, (str, Histogram))
    )
