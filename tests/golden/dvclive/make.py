"""Writes the DVCLive folders beside this file, and what DVCLive's own reader gives for them.

DVCLive brings DVC and some fifty other packages, so it is no test dependency. To make the files
again, run this in an environment that has dvclive 3.49.1.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

os.environ["DVC_NO_ANALYTICS"] = os.environ["DVC_STUDIO_OFFLINE"] = "true"

from dvclive import Live
from dvclive.utils import parse_metrics

HERE = Path(__file__).resolve().parent
OPTIONS = {"save_dvc_exp": False, "dvcyaml": None}


def write_resumed(folder):
    for resume in (False, True):
        with Live(folder, resume=resume, **OPTIONS) as live:
            live.log_params({"lr": 0.001, "model": {"layers": 3, "kind": "mlp"}, "bias": True})
            for _ in range(3):
                live.log_metric("train/loss", 1 / (live.step + 1))
                live.log_metric("epoch", live.step // 2)
                if live.step % 2:
                    live.log_metric("eval/loss", [0.75, float("nan"), 1e-7][live.step // 2])
                live.next_step()
    return live


def write_awkward(folder):
    with Live(folder, **OPTIONS) as live:
        for step in range(3):
            live.log_metric("timed", step / 4, timestamp=True)
            live.log_metric("phase", "warm up")
            live.log_metric("unplotted", step, plot=False)
            for name in ["a/epoch", "a/time", "a/value", "a/wall_time", "top 1, top 5 (%)", "x.y"]:
                live.log_metric(name, 1_700_000_000.5 + step)
            live.next_step()
    return live


def main():
    expected = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name, write in [("resumed", write_resumed), ("awkward", write_awkward)]:
            tables, _ = parse_metrics(write(name))
            expected[name] = {
                str(Path(path).relative_to(name, "plots/metrics").with_suffix("")): lines
                for path, lines in sorted(tables.items())
            }
            shutil.rmtree(HERE / name, ignore_errors=True)
            shutil.copytree(name, HERE / name)
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")


main()
