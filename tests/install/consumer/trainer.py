"""Logs a run into the folder that it is given, with nothing but steptally installed."""

import array
import importlib.util
import sys

import steptally

assert steptally.__file__.startswith(sys.prefix)
assert not importlib.util.find_spec("numpy") and not importlib.util.find_spec("torch")

config = {"lr": 0.1, "layers": [64, 10]}
with steptally.Run(sys.argv[1], sinks=["tensorboard", "csv", "jsonl"], config=config) as run:
    for step in range(4):
        run.log("loss", 0.5**step, weight=32, on_epoch=True)
        run.log("samples", 32, reduce="sum")
        # Long enough for the vector paths, and 0 if it were added up in doubles.
        run.log_samples("cancelling", array.array("d", [2.0**60, 1.0, -(2.0**60), 0.0] * 1024))
        run.commit()
    run.end_epoch()
    assert steptally.distributed.all_reduce(3) == 3

history = steptally.read(sys.argv[1])
assert history["loss_step"].values.tolist() == [1, 0.5, 0.25, 0.125]
assert history.config == config
