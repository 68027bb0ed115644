"""One script under `import wandb` and under `import steptally.wandb as wandb`."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator

from harness import Figure
from support import wandb_sdk

STEPS, ROUNDS = 5_000, 3
SCRIPT = f"""
import json, random, time
import wandb

rows = [{{f"metric_{{n}}": random.random() for n in range(20)}} for _ in range({STEPS})]
times = []
for _ in range({ROUNDS}):
    opened = time.perf_counter()
    wandb.init(project="bench")
    started = time.perf_counter()
    for step, row in enumerate(rows):
        wandb.log(row, step=step)
    logged = time.perf_counter()
    wandb.finish()
    times.append(((logged - started) / {STEPS}, time.perf_counter() - opened))
print(json.dumps([min(each) for each in zip(*times)]))
"""


def seconds(script: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        return json.loads(wandb_sdk.run_script(folder, script).stdout)


def figures() -> Iterator[Figure]:
    ours = seconds(SCRIPT.replace("import wandb", "import steptally.wandb as wandb"))
    works = "wandb.log of 20 floats", f"A run of {STEPS:,} such steps"
    for work, our, their in zip(works, ours, seconds(SCRIPT)):
        yield Figure(work, our, peer="the SDK, offline", theirs=their, times_faster=10)
