"""Logs from several threads, with forks, sinks and reopenings, and checks that nothing piles up.

python soak.py VALUES
"""

import gc
import os
import sys
import tempfile
import threading
import warnings
from array import array
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import steptally

OPENINGS, EPOCHS, THREADS = 10, 3, 3
VALUES_A_LAP = 10

# Objects that the extension is handed again and again, whose references are counted.
NAME, VALUE, WEIGHT, THIRD = "".join(["lo", "ss"]), float("0.25"), int("1000"), Fraction(1, 3)
NESTED = {"layer": {"a": VALUE, "b": THIRD}, "seen": 1}
SAMPLES, IDS = array("d", [1, 2, 3, 4]), array("q", [1, 2, 3, 4])
WATCHED = (NAME, VALUE, WEIGHT, THIRD, NESTED, NESTED["layer"], SAMPLES, IDS, abs, steptally.Run)


class CountingSink:
    laps = 0

    def log_metrics(self, metrics, step):
        CountingSink.laps += int(metrics.get("laps", 0))


def log_laps(run, laps, halfway):
    for lap in range(laps):
        run.log(NAME, VALUE, weight=WEIGHT, on_epoch=True, prog_bar=True)
        run.log("laps", 1, reduce="sum")
        run.log("spread", lap * 0.1, reduce=("std", "max", "rate"))
        run.log_dict(NESTED, reduce="total")
        run.log_samples("samples", SAMPLES, ids=IDS if lap % 2 else None, on_epoch=True)
        if lap % 100 == 0:
            with suppress(TypeError):
                run.log_dict({NAME: VALUE, "refused": SAMPLES})
            run.commit()
        if lap == laps // 2:
            halfway.set()


def fork_a_worker(run):
    if (child := os.fork()) == 0:
        warnings.simplefilter("ignore")
        run.log("laps", 1, reduce="sum")
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def run_an_epoch(run, laps):
    halfway = threading.Event()
    threads = [threading.Thread(target=log_laps, args=(run, laps, halfway)) for _ in range(THREADS)]
    for thread in threads:
        thread.start()
    halfway.wait()
    fork_a_worker(run)
    for thread in threads:
        thread.join()
    run.load_state_dict(run.state_dict())
    run.end_epoch()
    run.update_config({"epoch": run.epoch, "nested": NESTED})
    run.flush()
    assert run.progress_bar_metrics["loss_epoch"] == run.callback_metrics["size"] == VALUE


def holdings():
    gc.collect()
    # The cache of attribute look-ups keeps their names alive.
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    return {
        "files": len(os.listdir("/proc/self/fd")),
        "references": [sys.getrefcount(thing) for thing in WATCHED],
        "objects": sys.getallocatedblocks(),
        "MiB": int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        >> 20,
    }


def soak(folder, values):
    laps = -(-values // (OPENINGS * EPOCHS * THREADS * VALUES_A_LAP))
    while_open = []
    for opening in range(OPENINGS):
        sinks = ["csv", "jsonl", "tensorboard", CountingSink()]
        with steptally.Run(folder, sinks=sinks, backend="serial") as run:
            run.derive("size", abs, NAME)
            for _ in range(EPOCHS):
                run_an_epoch(run, laps)
                while_open.append(holdings()["MiB"])
        del run, sinks
        done = (opening + 1) * EPOCHS * THREADS * laps
        assert CountingSink.laps == done
        now = holdings()
        print(f"{done * VALUES_A_LAP:>12,} values: {now}; open: {while_open[-EPOCHS:]} MiB")
        if opening == 2:
            warm = now

    for path in (folder, Path(folder, "metrics.csv"), Path(folder, "metrics.jsonl")):
        history = steptally.read(path)
        assert history["seen"].values[-1] == sum(history["laps"].values) == done
    assert now["files"] == warm["files"]
    assert now["references"] == warm["references"]
    assert now["objects"] - warm["objects"] < 100  # Caches. The laps number many thousands.
    assert max(while_open) - max(while_open[: 3 * EPOCHS]) <= 8


def fail(hook_arguments):
    sys.excepthook(*hook_arguments[:3])
    os._exit(1)


if __name__ == "__main__":
    threading.excepthook = fail
    warnings.simplefilter("error", steptally.Warning)
    warnings.filterwarnings("ignore", "continuing the run|.*use of fork")
    with tempfile.TemporaryDirectory() as scratch:
        soak(scratch, int(sys.argv[1]))
