"""Our SummaryWriter beside torch's, through TensorBoard's own readers."""

import inspect
import io
import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from tensorboard.util.tensor_util import make_ndarray
from torch.utils.tensorboard import SummaryWriter as TorchWriter

import steptally
from steptally.tensorboard import SummaryWriter
from support.program import call, call_json
from support.runlog import COUNTERS, records
from support.sink_files import TENSORBOARD_READERS, tensorboard_series

SCRIPT = """
from torch.utils.tensorboard import SummaryWriter

torch.manual_seed(0)
writer = SummaryWriter(folder, filename_suffix=".mine")
for step in [0, 1, 1, 7, 3, 8]:
    loss = torch.rand(1, requires_grad=True) * 2
    writer.add_scalar("train/loss", loss.detach(), step, 100.0 + step)
    writer.add_scalar(scalar_value=np.float64(step / 3), tag="lr", global_step=np.int64(step))
    writer.add_scalar("lr", step, global_step=step + 0.5)
    writer.add_scalar("no step", True)
    writer.add_histogram("weights", torch.randn(50), step)
writer.close()
writer.add_text("note", "after close", 4)
writer.add_image("picture", torch.rand(3, 5, 6), 2)
writer.add_histogram_raw("raw", 0.5, 3.5, 6, 12.0, 30.0, [0, 1, 2, 4], [0, 1, 2, 3], 5)
writer.add_pr_curve("curve", torch.rand(40) > 0.5, torch.rand(40), 6, num_thresholds=11)
writer.add_hparams({"lr": 0.1, "name": "a", "on": True}, {"hparam/best": 0.75}, run_name="trial")
writer.close()
"""


def events(folder):
    kinds = "scalars", "histograms", "images", "tensors"
    return EventAccumulator(str(folder), dict.fromkeys(kinds, 0)).Reload()


def pairs(folder, name):
    series = steptally.read(folder)[name]
    return list(zip(series.steps, series.values))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    both = tmp_path_factory.mktemp("theirs"), tmp_path_factory.mktemp("ours")
    for folder, package in zip(both, ("torch.utils", "steptally")):
        script = SCRIPT.replace("torch.utils", package)
        exec(script, {"folder": str(folder), "torch": torch, "np": np})
    return both


def test_it_has_torchs_methods_with_their_parameters():
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()][1:]

    for name, theirs in vars(TorchWriter).items():
        if inspect.isfunction(theirs) and (name == "__init__" or name[0] != "_"):
            ours = getattr(SummaryWriter, name)
            assert "Keeps nothing" in (ours.__doc__ or "") or parameters(ours) == parameters(theirs)


@pytest.mark.parametrize("reader", TENSORBOARD_READERS)
def test_each_of_tensorboards_readers_sees_the_same_scalars(folders, reader):
    theirs, ours = (tensorboard_series(folder, reader) for folder in folders)
    assert ours == theirs
    assert set(ours) >= {"train/loss", "lr", "no step"}


def test_tensorboard_sees_the_same_tags_times_histograms_text_and_images(folders):
    def buckets(value):
        return [(round(a, 9), b) for a, b in zip(value.bucket_limit, value.bucket) if b]

    def seen(folder):
        found = events(folder)
        histograms = [
            (each.step, value.min, value.max, value.num, pytest.approx(value.sum), buckets(value))
            for tag in ("weights", "raw")
            for each in found.Histograms(tag)
            for value in [each.histogram_value]
        ]
        [image], [note] = found.Images("picture"), found.Tensors("note/text_summary")
        return (
            sorted(found.Tags()["scalars"]),
            [each.wall_time for each in found.Scalars("train/loss")],
            histograms,
            (image.step, Image.open(io.BytesIO(image.encoded_image_string)).tobytes()),
            (note.step, b"after close" in note.tensor_proto.string_val[0]),
        )

    assert seen(folders[1]) == seen(folders[0])
    [name] = [name for name in os.listdir(folders[1]) if "tfevents" in name]
    assert name.endswith(".mine")
    call("check", folders[1])


def test_hparams_are_a_run_of_their_own_as_in_torch(folders):
    def seen(folder):
        found = events(folder / "trial")
        content = found.SummaryMetadata("_hparams_/session_start_info").plugin_data.content
        hparams = parse_session_start_info_plugin_data(content).hparams
        return {key: str(hparams[key]) for key in ("lr", "name")}, found.Scalars("hparam/best")[
            0
        ].value

    assert seen(folders[1]) == seen(folders[0])
    assert steptally.read(folders[1] / "trial").config == {"lr": 0.1, "name": "a", "on": True}


def test_a_curve_has_torchs_numbers(folders):
    theirs = make_ndarray(events(folders[0]).Tensors("curve")[0].tensor_proto)
    [table] = steptally.read(folders[1]).media["curve"]
    ours = np.array(table["rows"]).T
    assert ours[0] == pytest.approx(np.linspace(0, 1, 11))
    assert ours[1:] == pytest.approx(theirs)


def test_boxes_are_outlined(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_image_with_boxes("a", np.zeros((1, 8, 9)), np.array([[1, 2, 7, 6]]), labels="b")
    file = io.BytesIO(events(tmp_path).Images("a")[0].encoded_image_string)
    expected = np.zeros((8, 9, 3))
    expected[2:7, 1:8, 0], expected[4, 3:6] = 255, 0
    assert np.array_equal(Image.open(file), expected)


def test_the_default_folder_is_named_as_torchs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours, theirs = SummaryWriter(comment="_a"), TorchWriter(comment="_a")
    ours.close()
    theirs.close()
    stamp = slice(len("runs/"), len("runs/Jan01_00-00-00"))
    time.strptime("2024" + ours.log_dir[stamp], "%Y%b%d_%H-%M-%S")
    assert ours.get_logdir()[stamp.stop :] == theirs.get_logdir()[stamp.stop :]


def test_a_writer_is_never_the_current_run(tmp_path):
    with steptally.Run() as run, SummaryWriter(tmp_path) as writer:
        writer.add_scalar("a", 1)
        assert steptally.current() is run


def test_purge_step_takes_back_the_later_points_once(tmp_path):
    with SummaryWriter(tmp_path, filename_suffix="1") as writer:
        for step in range(5):
            writer.add_scalar("a", step, step)
    [first] = tmp_path.glob("*tfevents*")
    kept = first.read_bytes()
    (copy := first.with_name(first.name + ".bak")).write_bytes(kept)
    writer = SummaryWriter(tmp_path, purge_step=3)
    for step in (3, 4):
        writer.add_scalar("a", -step, step)
        writer.close()
    assert copy.read_bytes() == kept
    copy.unlink()
    expected = [(0, 0), (1, 1), (2, 2), (3, -3), (4, -4)]
    assert pairs(tmp_path, "a") == tensorboard_series(tmp_path)["a"] == expected


def test_a_loop_of_scalars_takes_a_row_a_step_and_few_other_records(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        for step in range(200):
            for index in range(20):
                writer.add_scalar(f"m{index}", 2**60 + step, step, 5.0)
    assert call_json("show", tmp_path)["rows"] == 200
    assert list(steptally.read(tmp_path)["m7"].steps) == list(range(200))
    kinds = [record[0] for record in records((tmp_path / "run.tally").read_bytes())]
    assert kinds.count(COUNTERS) < 20


def test_threads_lose_nothing_while_another_closes(tmp_path):
    writer = SummaryWriter(tmp_path)

    def log(name):
        for step in range(300):
            writer.add_scalar(name, step, step)
            if step % 100 == 50:
                (writer.close if name == "a" else writer.flush)()
                writer.add_text(name + "/text", "x", step)

    threads = [threading.Thread(target=log, args=(name,)) for name in "abc"]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    writer.close()
    for name in "abc":
        assert pairs(tmp_path, name) == [(step, step) for step in range(300)]


@pytest.mark.parametrize("protocol", [0, 2, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize("is_closed", [True, False])
def test_a_pickled_writer_goes_on_in_the_same_folder(tmp_path, is_closed, protocol):
    with SummaryWriter(tmp_path, purge_step=0, flush_secs=7) as writer:
        writer.add_scalar("a", 1, 0)
        if is_closed:
            writer.close()
        with pickle.loads(pickle.dumps(writer, protocol)) as copy:
            assert (copy.get_logdir(), copy.flush_secs) == (tmp_path, 7)
            copy.add_scalar("b", 2, 1)
    assert (pairs(tmp_path, "a"), pairs(tmp_path, "b")) == ([(0, 1)], [(1, 2)])
    assert tensorboard_series(tmp_path) == {"a": [(0, 1)], "b": [(1, 2)]}


def test_several_writers_on_a_folder_make_one_run(tmp_path):
    first, idle, second, third = (SummaryWriter(tmp_path) for _ in range(4))
    for number, writer in enumerate((first, second, third)):
        writer.add_scalar(f"w{number}", number, 5)
    for writer in (second, first, idle, third):
        writer.close()
    logs = sorted(path.name for path in tmp_path.glob("*.tally"))
    assert logs == ["run.tally", "run.writer2.tally", "run.writer3.tally"]
    expected = {f"w{number}": [(5, number)] for number in range(3)}
    assert {name: pairs(tmp_path, name) for name in expected} == expected
    assert tensorboard_series(tmp_path) == expected


def test_a_writer_too_many_gets_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(steptally.tensorboard, "_MAX_WRITERS", 1)
    with (
        SummaryWriter(tmp_path),
        SummaryWriter(tmp_path) as other,
        pytest.warns(steptally.Warning, match="cannot take another writer"),
    ):
        other.add_scalar("a", 1, 2)
    assert pairs(next(tmp_path.glob("writer-*")), "a") == [(2, 1)]


UNCLOSED = """
import multiprocessing, sys
from steptally.tensorboard import SummaryWriter

writer = SummaryWriter(sys.argv[1], flush_secs=0.05)
writer.add_scalar("a", 1.5, 3)
if sys.argv[2] == "wait":
    sys.stdin.read()
child = multiprocessing.get_context("fork").Process(target=writer.add_scalar, args=("b", 2.5, 4))
child.start()
child.join()
writer.add_scalar("a", 2, 5)
assert not {"torch", "numpy", "tensorboard"} & set(sys.modules)
"""


def test_a_script_that_forks_and_never_closes_loses_nothing(tmp_path):
    subprocess.run([sys.executable, "-c", UNCLOSED, tmp_path, "exit"], check=True)
    assert tensorboard_series(tmp_path) == {"a": [(3, 1.5), (5, 2)], "b": [(4, 2.5)]}


@pytest.mark.filterwarnings("ignore::steptally.Warning")
def test_an_idle_writer_writes_its_last_scalar_before_a_kill(tmp_path):
    command = [sys.executable, "-c", UNCLOSED, tmp_path, "wait"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as job:
        deadline = time.monotonic() + 60
        while not any(tmp_path.glob("*tfevents*")) or "a" not in steptally.read(tmp_path).names:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        job.send_signal(signal.SIGKILL)
    SummaryWriter(tmp_path).close()
    assert tensorboard_series(tmp_path) == {"a": [(3, 1.5)]}


def test_bad_arguments_are_refused_and_lose_nothing(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("a", 1, 0)
        for error, match, arguments, options in [
            (TypeError, "takes tag and scalar_value", ("a",), {}),
            (TypeError, "each once", ("a", 1), {"tag": "b"}),
            (TypeError, "must be a str", (1, 1), {}),
            (ValueError, "3 elements", ("a", torch.ones(3)), {}),
            (ValueError, "global_step", ("a", 1, 2**63), {}),
            (ValueError, "at the time", ("a", 1, 0, float("nan")), {}),
        ]:
            with pytest.raises(error, match=match):
                writer.add_scalar(*arguments, **options)
    assert pairs(tmp_path, "a") == [(0, 1)]
    for suffix in ("a/b", "x" * 129):
        with pytest.raises(ValueError, match="up to 128 bytes"):
            SummaryWriter(tmp_path, filename_suffix=suffix)
    SummaryWriter(tmp_path / "longest", filename_suffix="x" * 128).close()
    with pytest.raises(ValueError, match="is a URL"):
        SummaryWriter("s3://bucket/run")
