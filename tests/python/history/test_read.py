"""steptally.read on run logs, and a History in numpy, pandas and Arrow."""

import contextlib
import gc
import gzip
import math
import os
import pickle
import random
import shutil

import numpy as np
import pytest

import steptally
from support.reading import points, read_with_warnings, spelled

CONFIG = {"lr": 3e-4, "model": {"a/b": [1, {"c": None}], "e\\": {}, "on": True}, "big": 2**70}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with steptally.Run(folder, config=CONFIG) as run:
        for step in range(4):
            run.log_dict({"loss": 1 / (step + 1), "wall_time": 100.0 + step})
            run.log("tokens", 2**60 + step, reduce="last")
            if step % 2:
                run.log("mixed", 1 if step == 1 else 2.5, reduce="last")
                run.log("val/acc", step / 4, on_step=False, on_epoch=True)
            run.commit()
            if step % 2:
                run.end_epoch()
    return folder


@pytest.fixture
def history(folder):
    return steptally.read(folder)


def test_series_have_steps_values_epochs_and_wall_times(history):
    assert sorted(history.names) == sorted(history) == ["loss", "mixed", "tokens", "val/acc"]
    assert "loss" in history and "nothing" not in history and len(history) == 4
    loss, mixed = history["loss"], history["mixed"]
    assert (loss.name, len(loss)) == ("loss", 4)
    assert (loss.steps, loss.values) == ([0, 1, 2, 3], [1, 1 / 2, 1 / 3, 1 / 4])
    assert (loss.epochs, loss.wall_times) == ([0, 0, 1, 1], [100, 101, 102, 103])
    assert (mixed.steps, mixed.epochs, mixed.wall_times) == ([1, 3], [0, 1], [101, 103])


def test_values_are_int64_only_if_every_point_is_an_int(history):
    assert np.asarray(history["tokens"].values).dtype.type is np.int64
    assert list(history["tokens"].values) == [2**60 + step for step in range(4)]
    assert points(history)["mixed"] == [(1, "1.0"), (3, "2.5")]


def test_numpy_reads_without_a_copy_and_keeps_the_memory_alive(folder):
    history = steptally.read(folder)
    one, other = np.asarray(history["loss"].values), np.asarray(history["loss"].values)
    assert np.shares_memory(one, other) and not one.flags.writeable
    del history, other
    gc.collect()
    assert one.tolist() == [1, 1 / 2, 1 / 3, 1 / 4]


def test_a_column_indexes_as_a_list_does(history):
    steps = history["loss"].steps
    assert (steps[-1], steps[np.int64(1)], steps[::-2], steps.tolist()) == (
        3,
        1,
        [3, 1],
        [0, 1, 2, 3],
    )
    assert steps == history["tokens"].steps and steps != [0, 1, 2]
    for index in (4, -5):
        with pytest.raises(IndexError):
            steps[index]


def test_the_config_is_nested_as_it_was_given(history):
    assert repr(history.config) == repr(CONFIG)


def test_a_run_log_is_found_by_its_content_and_by_any_kind_of_path(folder, history, tmp_path):
    copy = tmp_path / "metrics.csv"
    copy.write_bytes((folder / "run.tally").read_bytes())
    for path in (copy, os.fsencode(copy), str(tmp_path)):
        other = steptally.read(path)
        assert (other.format, other.run_id) == ("runlog", history.run_id)
        assert points(other) == points(history)


@pytest.mark.parametrize(
    ("name", "advice"),
    [("val_acc", "did you mean 'val/acc'"), ("epoch", r"as \.epochs"), ("zzz", "it has .*'loss'")],
)
def test_a_missing_name_gets_advice(history, name, advice):
    with pytest.raises(KeyError, match=advice):
        history[name]


def test_reprs_say_what_is_there(history):
    assert "(runlog, finished): 12 points in 4 series [" in repr(history)
    assert repr(history["loss"]) == "<Series 'loss': 4 points, steps 0 to 3, last 0.25>"
    assert repr(history["loss"].steps) == "Column([0, 1, 2, 3])"


def test_a_live_run_is_read_without_its_superseded_rows(tmp_path):
    with steptally.Run(tmp_path) as run:
        for name in ("a", "a", "gone"):
            run.log(name, 1.0)
            run.commit()
        run.rewind(1)
        run.log("a", math.nan)
        with pytest.warns(steptally.Warning):
            run.commit()
        history = steptally.read(tmp_path)
    assert history.status == "running"
    assert points(history) == {"a": [(0, "1.0"), (1, "nan")]}
    (event,) = [event for event in history.events if event["kind"] == "nonfinite"]
    assert event["step"] == 1 and event["wall_time"] > 1e9 and '"a"' in event["message"]


class TestTables:
    def test_pandas_gets_a_line_a_row_and_neighbours_of_one_step_share_one(self, history):
        import pandas as pd

        frame = history.to_pandas()
        assert list(frame) == ["step", "epoch", "wall_time", *history.names]
        expected = {
            "step": [0, 1, 2, 3],
            "epoch": [0, 0, 1, 1],
            "wall_time": [100.0, 101.0, 102.0, 103.0],
            "loss": [1, 1 / 2, 1 / 3, 1 / 4],
            "tokens": [2**60 + step for step in range(4)],
            "mixed": [None, 1, None, 2.5],
            "val/acc": [None, 0.25, None, 0.75],
        }
        pd.testing.assert_frame_equal(frame, pd.DataFrame(expected)[list(frame)], check_exact=True)
        frame.loc[0, "loss"] = 7
        assert history["loss"].values[0] == 1

    def test_a_series_that_repeats_within_a_step_starts_a_line(self, tmp_path):
        with steptally.Run(tmp_path) as run:
            for value, name in enumerate("abab"):
                run.log(name, value)
                run.commit(5)
        frame = steptally.read(tmp_path).to_pandas()
        assert frame[["step", "a", "b"]].to_numpy().tolist() == [[5, 0, 1], [5, 2, 3]]

    def test_a_run_without_rows_gives_empty_tables(self, tmp_path):
        import pyarrow as pa

        steptally.Run(tmp_path).close()
        history = steptally.read(tmp_path)
        assert history.to_pandas().shape == (0, 3)
        assert pa.table(history).shape == (0, 5)

    def test_pyarrow_polars_and_duckdb_get_every_point(self, tmp_path):
        import duckdb
        import polars as pl
        import pyarrow as pa

        count = 70_000  # More than one batch.
        lines = "".join(f"{i},{i // 9},{i}.5,{i / 8},{'' if i % 7 else i}\n" for i in range(count))
        (tmp_path / "metrics.csv").write_text("step,epoch,wall_time,λ,n\n" + lines, "utf-8")
        expected = [("λ", i, i // 9, i + 0.5, i / 8) for i in range(count)]
        expected += [("n", i, i // 9, i + 0.5, float(i)) for i in range(0, count, 7)]
        history = steptally.read(tmp_path)
        assert pl.DataFrame(history).rows() == expected
        assert duckdb.sql("select * from history").fetchall() == expected
        history.__arrow_c_stream__()  # Never consumed.
        stream = pa.RecordBatchReader.from_stream(history)
        del history
        table = stream.read_all()
        table.validate(full=True)
        assert table.column_names == ["name", "step", "epoch", "wall_time", "value"]
        assert list(zip(*table.to_pydict().values())) == expected


class TestBadFiles:
    def test_a_run_log_cut_anywhere_gives_its_first_rows(self, folder, history, tmp_path):
        content, whole = (folder / "run.tally").read_bytes(), points(history)["loss"]
        counts, warned = set(), 0
        for length in range(1, len(content)):
            (tmp_path / "run.tally").write_bytes(content[:length])
            cut, warnings = read_with_warnings(tmp_path)
            loss = points(cut).get("loss", [])
            assert loss == whole[: len(loss)]
            assert all("cut short" in warning for warning in warnings)
            counts.add(len(loss))
            warned += len(warnings)
        assert counts == {0, 1, 2, 3, 4}
        assert warned > len(content) - 30  # All but the cuts between two records.

    def test_damage_in_a_run_log_is_skipped_and_told(self, tmp_path):
        with steptally.Run(tmp_path) as run:
            for step in range(200):
                run.log("x", step)
                run.commit()
        content = bytearray((tmp_path / "run.tally").read_bytes())
        content[len(content) // 2] ^= 1
        (tmp_path / "run.tally").write_bytes(content)
        history, (warning,) = read_with_warnings(tmp_path)
        assert "run.tally is damaged" in warning
        assert history.events[-1] == {
            "kind": "damage",
            "step": None,
            "wall_time": None,
            "message": warning,
        }
        assert len(history["x"]) == 199
        assert set(points(history)["x"]) < set(spelled((step, float(step)) for step in range(200)))

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            (b"", "is empty"),
            (b"\n\n", "is not a run log"),
            (b"Dear reader,\nthis is a letter, and no table.\n", "is not a run log"),
            (b"lr: 0.1\nmodel: resnet\n", "is not a run log"),
            (bytes(5000), "is not a run log"),
            (random.Random(0).randbytes(5000), "is not a run log"),
            (gzip.compress(b"step,loss\n0,1\n"), "gzip; unpack it"),
            (b"SQLite format 3\0", "SQLite"),
            (b'{\n  "loss": 1\n}\n', "line 1: not a whole JSON object"),
        ],
        ids=range(9),
    )
    def test_an_empty_or_unknown_file_is_named(self, tmp_path, content, message):
        (tmp_path / "log").write_bytes(content)
        with pytest.raises(steptally.Error, match=f"log.*{message}"):
            steptally.read(tmp_path / "log")

    def test_a_path_that_is_no_run_is_told_what_to_name(self, tmp_path):
        def refusal(path):
            with pytest.raises(steptally.Error) as caught:
                steptally.read(path)
            return str(caught.value)

        assert "No such file" in refusal(tmp_path / "missing")
        assert "holds no run" in refusal(tmp_path)
        os.mkfifo(tmp_path / "pipe")
        assert "a pipe" in refusal(tmp_path / "pipe")
        steptally.Run(tmp_path / "sweep" / "first").close()
        assert refusal(tmp_path).endswith("sweep/first")
        (tmp_path / "a.csv").write_text("loss\n1\n")
        assert steptally.read(tmp_path).names == ["loss"]
        (tmp_path / "b.jsonl").touch()
        assert "holds 2 logs" in refusal(tmp_path)


def columns(series):
    fields = series.steps, series.values, series.epochs, series.wall_times
    return series.name, [(np.asarray(field).dtype, bytes(field)) for field in fields]


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_a_history_and_a_series_pickle_whole_without_their_files(folder, tmp_path, protocol):
    import pyarrow as pa

    history = steptally.read(shutil.copytree(folder, tmp_path / "run"))
    history.events.append({"kind": "mine"})
    shutil.rmtree(tmp_path / "run")
    copy, series = pickle.loads(pickle.dumps((history, history["mixed"]), protocol))
    for member in "names", "config", "events", "format", "run_id", "status":
        assert getattr(copy, member) == getattr(history, member)
    assert [columns(copy[name]) for name in copy] == [columns(history[name]) for name in history]
    assert copy.to_pandas().equals(history.to_pandas())
    assert pa.table(copy).equals(pa.table(history))
    assert (repr(copy), columns(series)) == (repr(history), columns(history["mixed"]))


def test_a_history_with_no_rows_pickles(tmp_path):
    steptally.Run(tmp_path).close()
    assert pickle.loads(pickle.dumps(steptally.read(tmp_path))).to_pandas().empty


def test_a_damaged_pickle_of_a_history_is_refused_or_safe_to_use(history):
    unpickle, (points, *rest) = history.__reduce__()
    for at in range(len(points)):
        with pytest.raises(ValueError, match="damaged"):
            unpickle(points[:at], *rest)
        with contextlib.suppress(ValueError):
            changed = unpickle(points[:at] + b"\x7f" + points[at + 1 :], *rest)
            assert all(len(columns(changed[name])[1][0][1]) <= 6 * 8 for name in changed)
