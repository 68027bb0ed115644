"""MLflow: what the training thread pays, and how fast a backlog is delivered to a real server."""

from __future__ import annotations

import itertools
import os
import socket
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import steptally
from harness import Figure
from support.mlflow_server import serve

NAMES = [f"train/metric_{index}" for index in range(20)]
FILE_SINKS = ["tensorboard", "csv", "jsonl"]
BACKLOG_POINTS = 100_000


def values_at(step: int) -> dict[str, float]:
    return {name: (step + index) / 7 for index, name in enumerate(NAMES)}


def time_in_steps(log_step: Callable[[int], object], seconds: float) -> float:
    """The mean seconds of a step, over bursts that are spread out so that sinks work meanwhile."""
    steps, spent, end = itertools.count(), 0.0, time.monotonic() + seconds
    while time.monotonic() < end:
        start = time.perf_counter()
        for step in itertools.islice(steps, 50):
            log_step(step)
        spent += time.perf_counter() - start
        time.sleep(0.01)
    return spent / next(steps)


def our_step(folder: Path, sinks: list[str]) -> float:
    values = values_at(1)

    def log_step(step: int) -> None:
        run.log_dict(values)
        run.commit(step)

    with steptally.Run(tempfile.mkdtemp(dir=folder), sinks=sinks) as run:
        return time_in_steps(log_step, 2)


def lightning_step(uri: str) -> float:
    from pytorch_lightning.loggers import MLFlowLogger

    logger = MLFlowLogger("lightning", tracking_uri=uri)
    values = values_at(1)
    logger.log_metrics(values, -1)
    return time_in_steps(lambda step: logger.log_metrics(values, step), 2)


def step_figures(folder: Path, uri: str) -> Iterator[Figure]:
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        setups = [
            [],
            [*FILE_SINKS, f"mlflow:{uri}"],
            [*FILE_SINKS, f"mlflow:http://127.0.0.1:{deaf.getsockname()[1]}"],
        ]
        # The loop outruns the server by far, and `close` is not what is measured.
        os.environ["_STEPTALLY_WAIT_SCALE"] = "0.001"
        rounds = [[our_step(folder, sinks) for sinks in setups] for _ in range(3)]
        del os.environ["_STEPTALLY_WAIT_SCALE"]
    bare, up, down = map(min, zip(*rounds))
    work = "A step of 20 metrics, all four sinks"
    yield Figure(f"{work}, server up", up, peer="no sink", theirs=bare, at_most=1.2)
    yield Figure(f"{work}, server down", down, peer="no sink", theirs=bare, at_most=1.2)
    yield Figure(
        work, up, peer="Lightning's MLFlowLogger", theirs=lightning_step(uri), times_faster=100
    )


def our_backlog(folder: Path, uri: str, rows: int) -> float:
    with steptally.Run(folder) as run:
        for step in range(rows):
            run.log_dict(dict(itertools.islice(values_at(step).items(), 19)))
            run.commit()
    start = time.perf_counter()
    steptally.Run(folder, sinks=[f"mlflow:{uri}"]).close()
    return time.perf_counter() - start


def client_backlog(client: Any, rows: int) -> float:
    from mlflow.entities import Metric

    now = int(time.time() * 1000)
    metrics = [
        Metric(name, value, now, step)
        for step in range(rows)
        for name, value in values_at(step).items()
    ]
    start = time.perf_counter()
    client.log_batch(client.create_run("0").info.run_id, metrics)
    return time.perf_counter() - start


def backlog_figure(folder: Path, server: Any) -> Figure:
    """Both send 20 points a row, ours with the epoch as one. The server slows as it fills, so each
    sends one half before the other and one half after."""
    rows = BACKLOG_POINTS // 20 // 2
    ours = our_backlog(folder / "first half", server.uri, rows)
    theirs = client_backlog(server.client, rows) + client_backlog(server.client, rows)
    ours += our_backlog(folder / "second half", server.uri, rows)
    for half in ("first half", "second half"):
        (run,) = server.client.search_runs(["0"], f"run_name = '{half}'")
        if len(server.history(run, NAMES[0])) != rows:
            raise RuntimeError("the backlog did not arrive")
    work = f"A backlog of {BACKLOG_POINTS:,} points to MLflow"
    return Figure(work, ours, peer="MlflowClient.log_batch", theirs=theirs, at_most=1)


def figures() -> Iterator[Figure]:
    warnings.simplefilter("ignore", steptally.Warning)
    for name in list(os.environ):
        if name.startswith("MLFLOW_") and name != "MLFLOW_DISABLE_TELEMETRY":
            del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch, serve(Path(scratch)) as server:
        yield backlog_figure(Path(scratch), server)
        yield from step_figures(Path(scratch), server.uri)
