"""Logs that other tools wrote read back as those tools' own readers give them."""

import csv
import io
import json
import math
import resource

import numpy as np
import pytest

import steptally
from support.paths import ROOT
from support.reading import notes, points, read_with_warnings, spelled

TENSORFLOW = ROOT / "tests" / "golden" / "tensorflow"
VALUES = [0.0, 0.1, -2.5, math.nan, math.inf, 1e-30]


def timed_points(history):
    series = [history[name] for name in history]
    return {
        each.name: [
            [step, repr(float(value)), time]
            for step, value, time in zip(each.steps, each.values, each.wall_times)
        ]
        for each in series
    }


def tensorboard_reads(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    reader = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    return {
        tag: [[event.step, repr(event.value), event.wall_time] for event in reader.Scalars(tag)]
        for tag in reader.Tags()["scalars"]
        if reader.Scalars(tag)
    }


@pytest.fixture(params=["torch", "tensorboardX"])
def summary_writer(request):
    if request.param == "torch":
        from torch.utils.tensorboard import SummaryWriter
    else:
        from tensorboardX import SummaryWriter
    return SummaryWriter


def write_session(summary_writer, folder, steps, **options):
    """Adds an event file whose name sorts after the others'."""
    before = set(folder.glob("*tfevents*"))
    with summary_writer(str(folder), filename_suffix=".new", **options) as writer:
        for step in steps:
            writer.add_scalar("loss", step + len(before) / 8, step)
            if step == 7:
                writer.add_scalar(f"only_in_{len(before)}", 1, step)
    (new,) = set(folder.glob("*tfevents*")) - before
    return new.rename(folder / f"events.out.tfevents.{len(before)}")


class TestEventFiles:
    def test_scalars_match_among_other_items(self, summary_writer, tmp_path):
        with summary_writer(str(tmp_path)) as writer:
            writer.add_image("picture", np.zeros((3, 4, 4)), 0)
            writer.add_histogram("weights", np.arange(9.0), 0)
            writer.add_pr_curve("curve", np.array([0, 1]), np.array([0.2, 0.9]), 0)
            for step, value in zip([0, 1, 1, -3, 2**40, 2], VALUES):
                writer.add_scalar("train/loss", value, step)
                writer.add_scalar("λ", step, step)
        history = steptally.read(tmp_path)
        assert history.format == "tensorboard" and len(history["train/loss"]) == len(VALUES)
        assert timed_points(history) == tensorboard_reads(tmp_path)
        assert 'left out 1 item other than scalars, such as "curve"' in notes(history)
        (file,) = tmp_path.iterdir()
        assert points(steptally.read(file.rename(tmp_path / "log.csv"))) == points(history)

    def test_histograms_text_and_images_are_read(self, summary_writer, tmp_path):
        from PIL import Image

        values = np.random.default_rng(0).standard_normal(1000)
        pixels = np.arange(36, dtype=np.uint8).reshape(3, 4, 3)
        with summary_writer(str(tmp_path)) as writer:
            for step in range(3):
                writer.add_scalar("loss", step, step)
                writer.add_histogram("weights", values + step, step)
                writer.add_text("remark", f"*λ* {step}", step)
                writer.add_image("picture", pixels, step, dataformats="HWC")
                writer.add_scalar("epoch", step + 1, step)
            writer.add_histogram("spoilt", np.array([1, 2, math.nan]), 0)
        next(tmp_path.iterdir()).rename(tmp_path / "events.out.tfevents.0")
        write_session(summary_writer, tmp_path, range(2, 3), purge_step=2)
        history = steptally.read(tmp_path)
        remarks = [(item["step"], item["epoch"], item["text"]) for item in history.media["remark"]]
        assert remarks == [(0, 1, "*λ* 0"), (1, 2, "*λ* 1")]
        assert np.array_equal(Image.open(io.BytesIO(history.media["picture"][1]["data"])), pixels)
        first, _ = history.histograms["weights"]
        assert (first["min"], first["max"], first["count"]) == (min(values), max(values), 1000)
        assert first["sum"] == pytest.approx(sum(values))
        assert list(first["counts"]) == np.histogram(values, first["edges"])[0].tolist()
        (spoilt,) = history.histograms["spoilt"]
        assert (spoilt["count"], spoilt["nonfinite"]) == (2, 1)

    def test_tensorflow_stores_them_as_tensors(self):
        from PIL import Image

        history = steptally.read(ROOT / "tests" / "fuzz" / "seeds" / "events" / "tensorflow")
        assert [item["text"] for item in history.media["remark"]] == ["hello"]
        assert Image.open(io.BytesIO(history.media["picture"][0]["data"])).size == (2, 2)
        first = history.histograms["weights"][0]
        assert (list(first["edges"]), list(first["counts"])) == ([1, 1.5, 2], [1, 1])

    def test_a_grid_of_strings_is_a_table(self, tmp_path):
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.plugins.text.summary_v2 import text_pb
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        rows = [["a", "b", "c"], ["d", "", "λ"]]
        writer = EventFileWriter(str(tmp_path))
        writer.add_event(Event(summary=text_pb("grid", rows)))
        writer.add_event(Event(summary=text_pb("list", rows[0])))
        writer.close()
        media = steptally.read(tmp_path).media
        assert (media["grid"][0]["columns"], media["grid"][0]["rows"]) == (["0", "1", "2"], rows)
        assert [item["text"] for item in media["list"]] == rows[0]

    @pytest.mark.parametrize("purges", [(None, None), (5, 8), (8, 3), (0, None)])
    def test_restarts_supersede_as_in_tensorboard(self, summary_writer, tmp_path, purges):
        write_session(summary_writer, tmp_path, range(10))
        for purge in purges:
            write_session(summary_writer, tmp_path, range(purge or 4, 12), purge_step=purge)
        history = steptally.read(tmp_path)
        assert timed_points(history) == tensorboard_reads(tmp_path)
        assert ("a restart superseded" in notes(history)) == (purges[0] is not None)

    def test_torch_may_store_scalars_as_tensors(self, tmp_path):
        from torch.utils.tensorboard import SummaryWriter

        with SummaryWriter(tmp_path) as writer:
            for step, value in enumerate(VALUES):
                writer.add_scalar("single", value, step, new_style=True)
                writer.add_scalar("double", value, step, new_style=True, double_precision=True)
        assert points(steptally.read(tmp_path)) == {
            "single": spelled(enumerate(np.float32(VALUES).tolist())),
            "double": spelled(enumerate(VALUES)),
        }

    @pytest.mark.parametrize("run", ["summaries", "keras/train", "keras/validation"])
    def test_tensorflow_2_files_match(self, run):
        expected = json.loads((TENSORFLOW / "expected.json").read_text())["scalars"][run]
        assert expected and timed_points(steptally.read(TENSORFLOW / run)) == expected

    def test_hyperparameters_are_the_config(self):
        config = steptally.read(TENSORFLOW / "summaries").config
        assert config == {"lr": 0.001, "layers": 3, "optimizer": "adam", "bias": True}

    def test_tags_that_name_a_rows_field_are_no_such_series(self, tmp_path):
        from tensorboardX import SummaryWriter

        with SummaryWriter(str(tmp_path)) as writer:
            for step in range(4):
                writer.add_scalar("step", 10 * step, step)
                writer.add_scalar("epoch", step // 2, step)
        history = steptally.read(tmp_path)
        assert history.names == ["logged/step"] and history["logged/step"].epochs == [0, 0, 1, 1]

    def test_a_file_cut_anywhere_gives_its_first_points(self, tmp_path):
        from tensorboardX import SummaryWriter

        file = write_session(SummaryWriter, tmp_path, range(1, 5))
        content, whole, silent = file.read_bytes(), points(steptally.read(file))["loss"], []
        for length in range(len(content)):
            file.write_bytes(content[:length])
            history, warnings = read_with_warnings(tmp_path)
            loss = points(history).get("loss", [])
            assert loss == whole[: len(loss)]
            silent += [] if warnings else [len(loss)]
        assert silent == [0, 1, 2, 3]  # Only the cuts between two records cannot be known.

    def test_damage_anywhere_costs_one_record_and_is_told(self, tmp_path):
        from tensorboardX import SummaryWriter

        file = write_session(SummaryWriter, tmp_path, range(1, 5))
        content, whole = file.read_bytes(), points(steptally.read(file))["loss"]
        for at in range(len(content)):
            file.write_bytes(content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :])
            history, (warning,) = read_with_warnings(file)
            assert "is damaged" in warning and "in 1 place" in warning
            assert len(history["loss"]) >= 3 and set(points(history)["loss"]) <= set(whole)


class TestTrainersTables:
    def test_lightnings_sparse_csv_matches_pandas_and_its_event_file(self, tmp_path):
        import pandas as pd
        from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger

        loggers = [CSVLogger(tmp_path, "csv"), TensorBoardLogger(tmp_path, "events")]
        for logger in loggers:
            logger.log_hyperparams({"lr": 0.5, "model": {"depth": 3}})
            for step in range(6):
                logger.log_metrics({"train_loss": step / 8, "epoch": step // 3}, step)
                if step % 3 == 2:
                    logger.log_metrics({"val_acc": step / 4, "epoch": step // 3}, step)
                    logger.save()
            logger.finalize("success")
        frame = pd.read_csv(f"{loggers[0].log_dir}/metrics.csv")
        histories = [steptally.read(logger.log_dir) for logger in loggers]
        for history in histories:
            for name in ("train_loss", "val_acc"):
                lines, series = frame[frame[name].notna()], history[name]
                assert series.steps == list(lines.step) and series.epochs == list(lines.epoch)
                assert series.values == list(lines[name])
        assert sorted(histories[0].names) == ["train_loss", "val_acc"]
        assert histories[1].config == {"lr": 0.5, "model": {"depth": 3}}

    def test_keras_log_matches_with_its_epochs_as_steps(self):
        with open(TENSORFLOW / "keras" / "training.csv", newline="") as file:
            lines = list(csv.DictReader(file))
        expected = {
            name: spelled(
                (int(line["epoch"]), float(line[name])) for line in lines if line[name] != "NA"
            )
            for name in lines[0]
            if name != "epoch"
        }
        assert (
            len(expected["val_loss"]) == 2
            and points(steptally.read(TENSORFLOW / "keras")) == expected
        )


class TestMlflowFileStore:
    @pytest.fixture
    def store(self, tmp_path, monkeypatch):
        monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
        from mlflow.store.tracking.file_store import FileStore

        return FileStore(str(tmp_path / "mlruns"))

    @pytest.fixture
    def run_id(self, store):
        return store.create_run("0", "user", 1_700_000_000_000, [], "name").info.run_id

    @pytest.fixture
    def folder(self, tmp_path, run_id):
        return tmp_path / "mlruns" / "0" / run_id

    def test_metrics_params_and_status_match(self, store, run_id, folder):
        from mlflow.entities import Metric, Param, RunStatus

        for step, value in zip([0, 1, 1, -3, 2**40, 2], VALUES):
            time = 1_700_000_000_123 - step % 5
            store.log_metric(run_id, Metric("train/top 1/loss", value, time, step))
            store.log_metric(run_id, Metric("n", 7, time, step))
        store.log_batch(run_id, [], [Param("lr", "0.1"), Param("model/note", "a\nb")], [])
        assert steptally.read(folder).status == "running"
        store.update_run_info(run_id, RunStatus.FAILED, 1_700_000_001_000, None)
        history = steptally.read(folder)
        assert (history.format, history.run_id, history.status) == ("mlflow", run_id, "failed")
        assert history.config == {"lr": "0.1", "model": {"note": "a\nb"}}
        assert timed_points(history) == {
            key: [
                [m.step, repr(m.value), m.timestamp / 1000]
                for m in store.get_metric_history(run_id, key)
            ]
            for key in ("train/top 1/loss", "n")
        }

    def test_steps_written_as_floats_are_read_though_mlflow_cannot(self, store, run_id, folder):
        from mlflow.entities import Metric

        store.log_metric(run_id, Metric("loss", 0.5, 1000, 12.0))
        assert (folder / "metrics" / "loss").read_text() == "1000 0.5 12.0\n"
        with pytest.raises(Exception, match=r"12\.0"):
            store.get_metric_history(run_id, "loss")
        assert points(steptally.read(folder)) == {"loss": [(12, "0.5")]}

    def test_a_point_of_a_dataset_keeps_its_step(self, store, run_id, folder):
        from mlflow.entities import Metric

        store.log_metric(run_id, Metric("a", 0.5, 1000, 3, dataset_name="d", dataset_digest="0"))
        assert points(steptally.read(folder)) == {"a": [(3, "0.5")]}

    def test_bad_lines_are_left_out_and_told(self, folder):
        lines = f"1 0.5\n\n2 oops 1\n3 1 2.5\n{'9' * 200_000}\n4 0.25 3\r\n5 0.125 4"
        (folder / "metrics" / "loss").write_text(lines)
        (folder / "metrics" / "empty").touch()
        (folder / "metrics" / "loop").symlink_to(folder / "metrics")
        history, (empty, damage, cut) = read_with_warnings(folder)
        assert points(history) == {"loss": [(0, "0.5"), (3, "0.25")]}
        assert "empty is empty" in empty and "line 3 and 2 more" in damage and "line 7" in cut

    def test_there_may_be_more_metrics_than_open_files(self, folder):
        for number in range(400):
            lines = "".join(f"{step} {number + step} {step}\n" for step in range(number % 7, 9))
            (folder / "metrics" / f"m{number}").write_text(lines)
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
        try:
            history = steptally.read(folder)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        frame = history.to_pandas()
        assert frame.shape == (9, 403) and list(frame.step) == list(range(9))
        assert history["m398"].values == [404, 405, 406]
