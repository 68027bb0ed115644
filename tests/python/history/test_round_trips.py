"""Export and import keep names, steps and values, and other tools read what is exported."""

import csv
import io
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steptally
from support.program import call
from support.reading import points, spelled

RESERVED = {"step", "epoch", "wall_time"}
TRICKY = [
    "Step",
    "global_step",
    "time",
    "0",
    "nan",
    "=1+1",
    "'=x",
    " a ",
    "a;b\t",
    '"',
    "\r\n",
    "# x",
    "{",
]
NAMES = st.sampled_from(TRICKY) | st.text(
    st.characters(codec="utf-8", min_codepoint=1), min_size=1, max_size=6
)
INT64 = st.integers(-(2**63), 2**63 - 2)
ROWS = st.lists(
    st.tuples(
        st.integers(0, 2) | INT64,
        st.dictionaries(
            NAMES.filter(lambda name: name not in RESERVED),
            INT64 | st.floats(),
            min_size=1,
            max_size=4,
        ),
    ),
    max_size=5,
)


def write_run(folder, rows, **options):
    with steptally.Run(folder, **options) as run:
        for epoch, (step, values) in enumerate(rows):
            run.log_dict({**values, "epoch": epoch}, reduce="last")
            run.commit(step)
    return steptally.read(folder)


def as_float32(series):
    with np.errstate(over="ignore"):
        return spelled(zip(series.steps, np.asarray(series.values).astype("float32").tolist()))


@pytest.mark.filterwarnings("ignore:.*(NaN|nan|inf|finite):steptally.Warning")
@settings(max_examples=40)
@given(ROWS)
def test_any_run_survives_export_and_import(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("trip")
    original = write_run(folder / "run", rows)
    for kind in ("csv", "jsonl", "tensorboard") if rows else ("csv", "tensorboard"):
        call("export", folder / "run", "--format", kind, "-o", folder / kind)
        call("import", folder / kind, folder / f"from-{kind}")
        copy = steptally.read(folder / f"from-{kind}")
        assert (copy.format, copy.status) == ("runlog", "finished")
        if kind == "tensorboard":
            assert points(copy) == {name: as_float32(original[name]) for name in original}
        else:
            assert points(copy) == points(original)
        for name in original:
            assert copy[name].epochs == original[name].epochs
            assert copy[name].wall_times == original[name].wall_times


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    rows = [(0, {"loss": 0.1}), (1, {"n": 2**60, "loss": 1e-7}), (1, {'a,"b"': 2.5})]
    write_run(folder, rows, sinks=["csv", "jsonl"], config={"lr": 0.1, "model": {"depth": 3}})
    return folder


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_an_export_is_what_the_sink_wrote(folder, tmp_path, kind):
    call("export", folder, "--format", kind, "-o", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == (folder / f"metrics.{kind}").read_bytes()


def test_tensorboard_reads_an_export(folder, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    call("export", folder, "--format", "tensorboard", "-o", tmp_path)
    reader, history = EventAccumulator(str(tmp_path)).Reload(), steptally.read(folder)
    assert set(reader.Tags()["scalars"]) == {*history.names, "epoch"}
    for name in history:
        assert spelled((e.step, e.value) for e in reader.Scalars(name)) == as_float32(history[name])
    assert steptally.read(tmp_path).config == history.config


def test_a_table_without_times_exports_as_valid_csv_and_strict_json(tmp_path):
    (tmp_path / "metrics.csv").write_text("loss\n0.5\nNA\n")
    lines = list(csv.reader(io.StringIO(call("export", tmp_path, "--format", "csv").stdout)))
    assert lines[0] == ["step", "epoch", "wall_time", "loss"] and math.isnan(float(lines[2][3]))
    first = call("export", tmp_path, "--format", "jsonl").stdout.splitlines()[0]
    assert json.loads(first) == {"step": 0, "epoch": 0, "wall_time": "NaN", "loss": 0.5}


def test_an_imported_run_has_the_config_and_can_be_continued(folder, tmp_path):
    call("import", folder, tmp_path)
    assert steptally.read(tmp_path).config == {"lr": 0.1, "model": {"depth": 3}}
    with steptally.Run(tmp_path) as run:
        run.log("loss", 3.0)
        run.commit()
    assert points(steptally.read(tmp_path))["loss"] == spelled([(0, 0.1), (1, 1e-7), (2, 3.0)])
