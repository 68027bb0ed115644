"""logger.experiment in place of TensorBoard's SummaryWriter."""

import io
import math
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

import steptally
from steptally.lightning import Engine, Logger
from support.lightning import QUIET, Model, batches, make_trainer, pl
from support.program import call_json

pytestmark = pytest.mark.filterwarnings(QUIET)

KINDS = "histograms", "images", "tensors"
RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(20, 30))
BINS = {
    "default": {},
    "few": {"max_bins": 20},
    "seven": {"bins": 7},
    "auto": {"bins": "auto"},
    "edges": {"bins": [-9, -1, 0, 0.5, 9]},
}
IMAGES = {
    "CHW": torch.tensor(RANDOM.uniform(-1, 12, (3, 4, 5))),
    "HWC": RANDOM.integers(0, 256, (3, 4, 3), np.uint8),
    "WH": RANDOM.random((4, 6)),
    "CWH": torch.tensor(RANDOM.integers(0, 2, (1, 3, 4))),
    "NCHW": torch.tensor(RANDOM.random((11, 1, 3, 2))),
    "NHWC": RANDOM.random((2, 3, 4, 3)),
}


def figure():
    drawn, axes = plt.subplots(figsize=(0.6, 0.4))
    axes.plot([1, 3, 2])
    return drawn


def train(model, index):
    writer, step = model.logger.experiment, model.global_step
    model.log("loss", model.loss)
    writer.add_scalar("train/loss", model.loss, step)
    writer.add_scalars("pair/of", {"a": index, "b": np.array([0.5])}, torch.tensor(step))


def evaluate(model, index):
    model.logger.experiment.add_scalar("by_batch", index / 4, index, walltime=1000.5 + index)


def end_epoch(model):
    writer, epoch = model.logger.experiment, model.current_epoch
    for name, options in BINS.items():
        writer.add_histogram(name, torch.tensor(VALUES + epoch), epoch, **options)
    for axes, image in IMAGES.items():
        add = writer.add_images if "N" in axes else writer.add_image
        add(axes, image, epoch, dataformats=axes)
    kept, closed = figure(), [figure(), figure()]
    writer.add_figure("figure", kept, epoch, close=False)
    writer.add_figure("figures", closed, epoch)
    assert [plt.fignum_exists(each.number) for each in (kept, *closed)] == [True, False, False]
    plt.close(kept)
    writer.add_text("note", f"epoch {epoch} é")
    writer.flush()


def events(folder):
    return EventAccumulator(str(folder), dict.fromkeys(("scalars", *KINDS), 0)).Reload()


def points(folder, name):
    series = steptally.read(folder)[name]
    return list(zip(series.steps, series.values))


def rgb(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB")).tolist()


def test_a_module_records_what_it_does_under_tensorboards_logger(tmp_path):
    theirs, ours = pl.loggers.TensorBoardLogger(tmp_path, "theirs"), Logger(tmp_path, "ours")
    for logger in theirs, ours:
        model = Model(training_step=train, validation_step=evaluate, on_train_epoch_end=end_epoch)
        make_trainer(logger=logger, max_epochs=2).fit(model, batches(1, 2, 1), batches(1, 1))
    stock, history = events(theirs.log_dir), steptally.read(ours.log_dir)

    def scalars(found, tag):
        return [(each.step, each.value) for each in found.Scalars(tag)]

    for name in "loss", "train/loss", "by_batch":
        assert points(ours.log_dir, name) == scalars(stock, name)
        assert scalars(events(ours.log_dir), name) == scalars(stock, name)
    assert list(history["by_batch"].wall_times) == [1000.5, 1001.5] * 2
    assert list(history["by_batch"].epochs) == [0, 0, 1, 1]
    for key in "ab":
        beside = events(f"{theirs.log_dir}/pair_of_{key}")
        assert points(ours.log_dir, f"pair/of/{key}") == scalars(beside, "pair/of")
    for name in BINS:
        assert len(history.histograms[name]) == 2
        for found, event in zip(history.histograms[name], stock.Histograms(name)):
            wanted = event.histogram_value
            assert list(found["edges"]) == wanted.bucket_limit
            assert [0, *found["counts"]] == wanted.bucket
            fields = [found[key] for key in ("step", "count", "min", "max", "sum")]
            assert fields == [event.step, wanted.num, wanted.min, wanted.max, wanted.sum]
    for name in *IMAGES, "figure", "figures":
        assert [(each["step"], rgb(each["data"])) for each in history.media[name]] == [
            (each.step, rgb(each.encoded_image_string)) for each in stock.Images(name)
        ]
    assert [(each["step"], each["text"].encode()) for each in history.media["note"]] == [
        (each.step, *each.tensor_proto.string_val) for each in stock.Tensors("note/text_summary")
    ]
    delivered = events(ours.log_dir)
    assert {kind: set(tags) for kind, tags in delivered.Tags().items() if kind in KINDS} == {
        kind: set(stock.Tags()[kind]) for kind in KINDS
    }
    assert call_json("check", ours.log_dir)["problems"] == []


def test_a_call_moves_no_counter_and_closes_no_window(tmp_path):
    logger = Logger(tmp_path, sinks=())
    run = logger.experiment
    assert isinstance(run, steptally.Run)
    assert run.log_dir == run.get_logdir() == logger.log_dir
    run.add_scalar("early", 1, walltime=5)
    logger.log_metrics({"x": 1}, 50)
    run.log("open", 1)
    run.log_text("waiting", "for the commit")
    run.add_scalar("x", 2, 900)
    run.add_scalar("epoch", 7, 3)
    run.log("open", 3)
    assert (run.step, run.epoch) == (51, 0)
    logger.log_metrics({"x": 3})
    run.add_scalar("x", 4)
    copy = tmp_path / "killed"
    copy.mkdir()
    (copy / "run.tally").write_bytes((tmp_path / logger.log_dir / "run.tally").read_bytes())
    with steptally.Run(copy) as reopened:
        assert reopened.step == 52
    logger.finalize("success")
    run.add_scalar("x", 5, 1)  # Modules keep their writer.
    assert points(logger.log_dir, "x") == [(50, 1), (900, 2), (51, 3), (0, 4), (1, 5)]
    assert points(logger.log_dir, "open") == [(51, 2)]
    assert points(logger.log_dir, "logged/epoch") == [(3, 7)]
    assert steptally.read(logger.log_dir).media["waiting"][0]["step"] == 51
    assert call_json("check", logger.log_dir)["problems"] == []
    logger.log_metrics({"x": 6}, 10)
    logger.finalize("success")
    (problem,) = call_json("check", logger.log_dir, status=1)["problems"]
    assert problem["message"] == '"x" went back from step 51 to step 10'


@pytest.mark.parametrize(("fails", "lag"), [(False, 0), (True, 0), (True, 2)])
def test_a_resume_rolls_the_calls_back(tmp_path, fails, lag):
    def step(model, index):
        model.log("loss", index)
        model.logger.experiment.add_scalar("seen", model.global_step, index)
        model.logger.experiment.add_text("text", str(model.global_step))
        if model.global_step == model.stop:
            raise ZeroDivisionError

    def fit(*callbacks, stop=None, **options):
        logger, model = Logger(tmp_path, "", "run"), Model(training_step=step)
        model.stop = stop
        trainer = make_trainer(Engine(lag=lag), *callbacks, logger=logger, max_epochs=2)
        trainer.fit(model, batches(1, 1, 1), **options)

    if fails:
        saver = pl.callbacks.OnExceptionCheckpoint(tmp_path, "saved")
    else:
        saver = pl.callbacks.ModelCheckpoint(tmp_path, "saved")
    with pytest.raises(ZeroDivisionError):
        fit(saver, stop=4)
    fit(ckpt_path=tmp_path / "saved.ckpt")
    folder = tmp_path / "run"
    assert points(folder, "seen") == [(step % 3, step) for step in range(6)]
    assert [each.value for each in events(folder).Scalars("seen")] == list(range(6))
    assert points(folder, "loss") == [(step, step % 3) for step in range(6)]
    assert [each["text"] for each in steptally.read(folder).media["text"]] == list("012345")
    assert call_json("check", folder)["problems"] == []


def test_the_other_methods_say_once_that_they_keep_nothing(tmp_path, capsys):
    logger = Logger(tmp_path, sinks=())
    kept = "scalar", "scalars", "histogram", "text", "image", "images", "figure"
    kept += "histogram_raw", "hparams", "image_with_boxes", "pr_curve", "pr_curve_raw"
    others = [name for name in vars(SummaryWriter) if name[:4] == "add_" and name[4:] not in kept]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        logger.experiment.add_graph(None)
    assert "does not keep what add_graph" in capsys.readouterr().err
    with pytest.warns(steptally.Warning) as told:
        for name in others * 2:
            getattr(logger.experiment, name)("tag", None, global_step=1)
    others.remove("add_graph")
    assert [str(each.message).split()[5] for each in told] == others
    logger.finalize("success")


def test_bad_input_is_refused_and_odd_values_are_kept(tmp_path):
    logger = Logger(tmp_path, sinks=())
    run = logger.experiment
    for call, reason in [
        (lambda: run.add_scalars("a", {"fine": 1, "b": torch.ones(3)}), '"a/b"'),
        (lambda: run.add_scalar("", 1), "must not be empty"),
        (lambda: run.add_scalar("a", 1, 2**70), "within int64"),
        (lambda: run.add_scalar("a", 1, walltime=math.nan), "at the time"),
        (lambda: run.add_text("a", None), "must be a str"),
        (lambda: run.add_histogram("a", np.ones(0)), "at least one value"),
        (lambda: run.add_image("a", np.ones((8, 8))), "does not fit dataformats"),
        (lambda: run.add_image("a", np.ones((8, 8, 3))), "8 channels"),
    ]:
        with pytest.raises((TypeError, ValueError), match=reason):
            call()
    run.add_histogram("h", torch.tensor([1, math.inf, 2, math.nan], dtype=torch.bfloat16))
    run.add_histogram("h", np.array([math.nan]))
    run.add_histogram("h", np.array([-5, 1, 7]), bins=[-math.inf, 0, math.inf])
    run.add_histogram("h", np.array([-1e30, 1e30, 1, 1]))
    logger.finalize("success")
    history = steptally.read(logger.log_dir)
    found = [(each["count"], each["nonfinite"], each["sum"]) for each in history.histograms["h"]]
    assert found == [(2, 2, 3), (0, 1, 0), (3, 0, 3), (4, 0, 2)]
    assert not history.names
    assert not history.media


def test_other_ranks_write_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(pl.utilities.rank_zero_only, "rank", 1)
    logger = Logger(tmp_path)
    logger.experiment.add_scalar("x", 1, 0)
    logger.experiment.add_image("x", np.ones((3, 2, 2)))
    assert not list(tmp_path.iterdir())
