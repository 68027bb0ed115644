"""Runs with images: what logging one costs, and what they add to the reading of scalars."""

from __future__ import annotations

import io
import random
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from bench_program import call
from PIL import Image

import steptally
from harness import Figure, best_times

STEPS, IMAGES, IMAGE_BYTES = 20_000, 2_000, 500_000


def write_run(folder: Path, image: bytes | None) -> None:
    uniform = random.Random(0).random
    with steptally.Run(folder) as run:
        for step in range(STEPS):
            run.log_dict({f"metric_{number}": uniform() for number in range(10)})
            if image and step % (STEPS // IMAGES) == 0:
                run.log_image("samples", image)
            run.commit()


def reading(folder: Path) -> Iterator[Figure]:
    runs = folder / "images", folder / "plain"
    write_run(runs[0], b"\xff\xd8\xff" + random.Random(0).randbytes(IMAGE_BYTES))
    write_run(runs[1], None)
    work, peer = f"on {STEPS:,} rows with 1 GB in {IMAGES:,} images", "the run without them"
    ours, theirs = best_times(*(partial(call, "show", run) for run in runs), rounds=15)
    yield Figure(f"steptally show {work}", ours, peer=peer, theirs=theirs, at_most=2)
    ours, theirs = best_times(*(partial(steptally.read, run) for run in runs), rounds=15)
    yield Figure(f"steptally.read {work}", ours, peer=peer, theirs=theirs)


def writing(folder: Path) -> Iterator[Figure]:
    ramp = np.linspace(0, 200, 512 * 512 * 3).reshape(512, 512, 3)
    pixels = (ramp + np.random.default_rng(0).integers(0, 8, ramp.shape)).astype(np.uint8)
    with steptally.Run(folder / "logged") as run:

        def log() -> None:
            run.log_image("picture", pixels)
            run.commit()

        ours, theirs = best_times(log, lambda: Image.fromarray(pixels).save(io.BytesIO(), "PNG"))
    work = "log_image of 512 × 512 RGB, committed"
    yield Figure(work, ours, peer="Pillow's PNG of it", theirs=theirs)


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        yield from reading(Path(name))
        yield from writing(Path(name))
