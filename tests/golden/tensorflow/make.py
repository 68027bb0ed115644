"""Writes the TensorFlow 2 and Keras logs in this folder, and what their own readers give for them.

TensorFlow is too large to be a test dependency. To make the files again, run this in an environment
that has tensorflow-cpu and tensorboard.
"""

import csv
import json
import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import api as hparams
from tensorboard.plugins.scalar.metadata import create_summary_metadata

HERE = Path(__file__).parent
DTYPES = ["float64", "float16", "bfloat16", "int8", "int32", "int64", "uint8", "uint64", "bool"]


def write_summaries(folder):
    with tf.summary.create_file_writer(str(folder)).as_default():
        hparams.hparams({"lr": 0.001, "layers": 3, "optimizer": "adam", "bias": True})
        tf.summary.image("picture", np.zeros((1, 2, 2, 1)), step=0)
        tf.summary.text("remark", "hello", step=0)
        tf.summary.write("untyped", tf.constant(1.0), step=0)
        for step, value in enumerate([0.0, 0.1, -2.5, float("nan"), float("inf")]):
            tf.summary.scalar("train/loss", value, step=step * 2**33)
            tf.summary.histogram("weights", [1.0, 2.0], step=step, buckets=2)
        for dtype in DTYPES:
            metadata = create_summary_metadata(None, None)
            for step, value in enumerate([0.0, 100.1, 3.0 if dtype[0] == "u" else -3.0]):
                tensor = tf.cast(tf.constant(value, tf.float64), dtype)
                tf.summary.write(dtype, tensor, step=step, metadata=metadata)
        tf.summary.flush()


def fit_keras(folder):
    keras.utils.set_random_seed(0)
    x = np.random.default_rng(0).normal(size=(32, 2))
    y = x.sum(axis=1) > 0
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, activation="sigmoid")])
    model.compile("sgd", "binary_crossentropy", metrics=["accuracy"])
    folder.mkdir()
    callbacks = [
        keras.callbacks.TensorBoard(str(folder), write_graph=False),
        keras.callbacks.CSVLogger(str(folder / "training.csv")),
    ]
    model.fit(
        x, y, epochs=4, validation_data=(x, y), validation_freq=2, callbacks=callbacks, verbose=0
    )


def scalars_in(folder):
    for index, file in enumerate(sorted(folder.iterdir())):  # Their names hold the host's.
        file.rename(folder / f"events.out.tfevents.{index:010}.host.v2")
    reader = EventAccumulator(str(folder), size_guidance={"tensors": 0})
    reader.Reload()
    return {
        tag: [
            [event.step, repr(float(tf.make_ndarray(event.tensor_proto))), event.wall_time]
            for event in reader.Tensors(tag)
        ]
        for tag in reader.PluginTagToContent("scalars")
    }


def main():
    for name in ("summaries", "keras"):
        shutil.rmtree(HERE / name, ignore_errors=True)
    write_summaries(HERE / "summaries")
    fit_keras(HERE / "keras")
    runs = ["summaries", "keras/train", "keras/validation"]
    with open(HERE / "keras" / "training.csv", newline="") as file:
        lines = list(csv.DictReader(file))
    expected = {
        "versions": {"tensorflow": tf.__version__, "keras": keras.__version__},
        "scalars": {run: scalars_in(HERE / run) for run in runs},
        "csv": lines,
    }
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
