"""A .wandb file that the SDK wrote, beside parsing it with the SDK's protobuf classes."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import ROOT, Figure
from support import wandb_sdk

ROWS, METRICS = 20_000, 20

# It imports wandb, and so runs where there is no network. Both sides check each checksum.
SCRIPT = """
    import collections, json, pathlib, random, sys
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    sys.path.append(sys.argv[1])
    import steptally
    from harness import best_times
    from support.wandb_sdk import payloads

    rows, metrics = map(int, sys.argv[2:])
    uniform = random.Random(0).random
    with wandb.init() as run:
        for _ in range(rows):
            run.log({f"train/metric_{number}": uniform() for number in range(metrics)})
    (path,) = pathlib.Path(run.dir).parent.glob("*.wandb")

    def parse():
        series = collections.defaultdict(list)
        for payload in payloads(path.read_bytes()):
            for item in Record.FromString(payload).history.item:
                series[item.nested_key[0]].append(json.loads(item.value_json))
        return series

    history, parsed = steptally.read(path), parse()
    assert len(history) == metrics and len(parsed["_step"]) == rows
    assert all(list(history[name].values) == parsed[name] for name in history)
    times = best_times(lambda: steptally.read(path), parse, rounds=5)
    pathlib.Path("times.json").write_text(json.dumps(times))
"""


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        wandb_sdk.run_script(folder, SCRIPT, ROOT / "bench", ROWS, METRICS)
        ours, theirs = json.loads(Path(folder, "times.json").read_text())
    work = f"read(...), a .wandb file of {ROWS * METRICS:,} points"
    yield Figure(work, ours, peer="The SDK's protobuf classes", theirs=theirs, times_faster=10)
