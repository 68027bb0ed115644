"""W&B's files, as its SDK wrote them and as its protobuf classes read them."""

import math
import os
import random
import time

import pytest

import steptally
from support import wandb_sdk
from support.program import call
from support.reading import notes, points, read_with_warnings, series_in, spelled
from support.server import eventually, serving
from support.wandb_files import axis, config, end, field, framed, history, items, spans
from support.wandb_sdk import BLOCK

RUNS = """
    import math, numpy, wandb

    def start(name, config=None, **settings):
        return wandb.init(id=name, config=config, settings=wandb.Settings(**settings))

    def log_values(run):
        run.log({"float": 0.1, "int": 2**62 + 1, "bool": True, "zero": -0.0, "none": None})
        run.log({"float": math.nan, "int": -3, "whole": 2.0, "a": {"b": {"c": 1e-320}, "d": 5}})
        run.log({"float": -math.inf, "list": [1, 2.5], "text": "no number", "é/ü": 1}, step=7)
        run.log({"grad": wandb.Histogram(np_histogram=([1, 0, 3], [-1, 0.5, 2, 4])),
                 "grad/mean": 0.5, "image": wandb.Image(numpy.zeros((2, 2, 3), "uint8"))}, step=9)

    settings = {"lr": 0.1, "optimizer": {"name": "adam", "eps": 1e-8}, "a/b": [1, 2], "none": None}
    with start("plain", settings) as run:
        log_values(run)
        run.config.update({"optimizer": {"name": "sgd"}, "nan": math.nan}, allow_val_change=True)
        # The monitor of the machine stays off, and the core stores these as it does the monitor's.
        run.log({"float": 1.5}, step=10, commit=True)
        run._interface.publish_stats({"cpu": 12.5, "gpu.0.temp": 61})
        open(f"{run.dir}/metrics.csv", "w").write("step,loss\\n0,1\\n")

    with start("typed", x_history_value_encoding_typed=True,
               x_history_value_encoding_json=False) as run:
        log_values(run)

    run = start("axes")  # As Trainer and Lightning declare theirs.
    run.define_metric("trainer/global_step")
    run.define_metric("*", step_metric="trainer/global_step", step_sync=True)
    run.define_metric("val/*", step_metric="epoch")
    run.define_metric("val/speed", step_metric="tokens")
    run.define_metric("deep.loss", step_metric="tokens")
    for epoch, step in enumerate([10, 20, 20]):
        run.log({"loss": 1 / (epoch + 2), "trainer/global_step": step, "epoch": epoch,
                 "tokens": 1000 * (epoch + 1), "val/acc": epoch + 0.5, "deep": {"loss": 0.5}})
        run.log({"val/speed": 7, "lr": 0.25})
    run._interface.publish_stats({"cpu": 1.5})
    run.finish(exit_code=3)

    with start("long") as run:
        for step in range(300):
            wide = {f"wide/{n}": n + 0.5 for n in range(1600 * (step == 150))}
            run.log({"loss": 1 / (step + 2), **wide})
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    wandb_sdk.run_script(folder, RUNS)
    return folder / "wandb"


@pytest.fixture(scope="module")
def runs(project):
    return {run.info["run_id"]: run for run in wandb_sdk.read_runs(project)}


@pytest.fixture(scope="module")
def long_run(runs):
    """Its bytes, and each loss with the span of its record."""
    run = runs["long"]
    data = run.path.read_bytes()
    places = [span for span, record in zip(spans(data), run.records) if "history" in record]
    assert len(data) > 4 * BLOCK and any(stop - start > BLOCK for start, stop in places)
    return data, [((row["_step"], row["loss"]), span) for row, span in zip(run.rows, places)]


def write(folder, *records):
    path = folder / "run-made.wandb"
    path.write_bytes(framed(*records))
    return path


def losses(found):
    return list(zip(found["loss"].steps, found["loss"].values)) if "loss" in found else []


def kinds(found):
    return {event["kind"] for event in found.events}


# ---- What the SDK wrote ----

VALUES = {
    "float": [(0, 0.1), (1, math.nan), (7, -math.inf)],
    "int": [(0, 2**62 + 1), (1, -3)],
    "bool": [(0, 1)],
    "zero": [(0, -0.0)],
    "a/b/c": [(1, 1e-320)],
    "a/d": [(1, 5)],
    "list/0": [(7, 1)],
    "list/1": [(7, 2.5)],
    "é/ü": [(7, 1)],
    "grad/mean": [(9, 0.5)],
}


@pytest.mark.parametrize("name", ["plain", "typed"])
def test_values_are_read_as_json_and_typed(runs, name):
    stored = [item for row in runs[name].of("history") for item in row["item"]]
    assert any("value_json" in item for item in stored) == (name == "plain")
    found, warned = read_with_warnings(runs[name].path.parent)
    expected = {**VALUES, "whole": [(1, 2.0)]}
    if name == "plain":
        expected["float"] = [*VALUES["float"], (10, 1.5)]
        expected["whole"] = [(1, 2)]  # As the core spells it.
        expected.update({"system/cpu": [(10, 12.5)], "system/gpu.0.temp": [(10, 61)]})
    assert points(found) == {series: spelled(pairs) for series, pairs in expected.items()}
    assert (found.format, found.run_id, found.status, warned) == ("wandb", name, "finished", [])
    assert 'left out 2 items other than scalars, such as "text"' in notes(found)
    (histogram,) = found.histograms["grad"]
    assert histogram["edges"] == [-1, 0.5, 2, 4] and histogram["counts"] == [1, 0, 3]
    assert (histogram["step"], histogram["count"]) == (9, 4)


def test_the_config_and_the_times_are_the_sdks(runs):
    run = runs["plain"]
    found = steptally.read(run.path)
    assert run.config["optimizer"] == {"name": "sgd"}
    assert repr(sorted(found.config.items())) == repr(sorted(run.config.items()))
    times = [row["_timestamp"] for row in run.rows if "float" in row]
    assert list(found["float"].wall_times) == times
    assert found["system/cpu"].wall_times[0] == pytest.approx(times[-1], abs=60)


def test_each_series_lies_on_the_axis_that_was_declared_for_it(runs):
    path = runs["axes"].path
    assert series_in(path) == {
        "loss": [(10, 1 / 2), (20, 1 / 3), (20, 1 / 4)],
        "lr": [(10, 0.25), (20, 0.25), (20, 0.25)],
        # The SDK repeats an axis in each row of a series that lies on it.
        "tokens": [(10, 1000)] * 2 + [(20, 2000)] * 2 + [(20, 3000)] * 2,
        "val/acc": [(0, 0.5), (1, 1.5), (2, 2.5)],
        "val/speed": [(1000, 7), (2000, 7), (3000, 7)],
        "deep/loss": [(1000, 0.5), (2000, 0.5), (3000, 0.5)],
        "system/cpu": [(20, 1.5)],
    }
    found = steptally.read(path)
    assert list(found["loss"].epochs) == [0, 1, 2] and found.status == "failed"
    assert 'the step is "trainer/global_step"' in notes(found)
    assert '"epoch" is the step of series such as "val/acc"' in notes(found)


def test_a_projects_folder_lists_each_run_once(project, runs):
    assert (project / "latest-run").is_symlink()
    assert (runs["plain"].files / "metrics.csv").exists()
    folders = sorted(run.path.parent.name for run in runs.values())
    assert sorted(steptally.read_all(project).names) == folders
    assert len(call("ls", project.parent).stdout.splitlines()) == 1 + len(folders)
    assert steptally.read(project / "latest-run").run_id == "long"
    assert steptally.read(f"{runs['axes'].files}/").run_id == "axes"  # The SDK's run.dir.


def test_show_gives_no_mean_of_a_histogram_without_a_sum(tmp_path):
    row = {"weights": {"values": [2, 1], "bins": [0, 1, 2], "_type": "histogram"}}
    assert "3 values from 0 to 2\n" in call("show", write(tmp_path, history(0, row), end())).stdout


def test_an_import_keeps_the_series_and_the_histograms(runs, tmp_path):
    call("import", runs["plain"].path.parent, tmp_path / "run")
    original, imported = steptally.read(runs["plain"].path), steptally.read(tmp_path / "run")
    assert points(imported) == points(original)
    assert imported.histograms["grad"][0]["counts"] == [1, 0, 3]


# ---- Cuts, damage and growth ----


def places_to_try(data):
    """Every byte about the header and the blocks' edges, and some of the others."""
    near = [at + by for at in range(0, len(data), BLOCK) for by in range(-9, 18)]
    others = random.Random(0).sample(range(len(data)), 250)
    return sorted({at for at in [*near, *others, len(data) - 1] if 0 <= at < len(data)})


def test_a_file_cut_anywhere_gives_all_of_its_whole_rows(long_run, tmp_path):
    data, rows = long_run
    path = tmp_path / "cut.wandb"
    path.write_bytes(data)
    for size in reversed(places_to_try(data)):
        os.truncate(path, size)
        found = steptally.read(path)
        assert losses(found) == [point for point, (_, stop) in rows if stop <= size], size
        assert found.status == "running" and kinds(found) <= {"info"}, size


def test_damage_to_any_byte_costs_only_the_rest_of_its_block(long_run, tmp_path):
    data, rows = long_run
    path = tmp_path / "damaged.wandb"
    records = list(spans(data))
    for at in places_to_try(data):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        found, _ = read_with_warnings(path)
        if not any(start <= at < stop for start, stop in records):  # The header, or padding.
            assert losses(found) == [point for point, _ in rows], at
            continue
        block_end = at - at % BLOCK + BLOCK
        kept = [point for point, (start, stop) in rows if stop <= at or start >= block_end]
        assert losses(found) == kept, at
        assert "damage" in kinds(found) or "incomplete record" in notes(found), at


def test_the_page_follows_a_live_run_and_reads_only_its_new_bytes(long_run, tmp_path):
    data, rows = long_run
    path = tmp_path / "run" / "run-long.wandb"
    path.parent.mkdir()
    path.touch()
    wide_start, wide_stop = max((span for _, span in rows), key=lambda span: span[1] - span[0])
    with serving(tmp_path) as served, path.open("ab", buffering=0) as file:
        for size in [3, BLOCK + 3, wide_stop - 1, wide_stop + 2000, len(data)]:
            before, added = served.bytes_read(), file.write(data[file.tell() : size])
            expected = [point for point, (_, stop) in rows if stop <= size]
            eventually(lambda: len(served.points("run", "loss")), len(expected))
            assert served.points("run", "loss") == expected
            assert served.bytes_read() - before < added + 2 * BLOCK
            if size < len(data):
                assert served.runs()["run"]["status"] == "running"
        eventually(lambda: served.runs()["run"]["status"], "finished")
    assert wide_stop - wide_start > BLOCK


def test_a_run_with_no_end_is_running_until_it_has_long_been_silent(tmp_path):
    for age, status, expected in [(60, "running", {"info"}), (3600, "killed", {"info", "cut"})]:
        rows = [history(step, {"loss": 1}, time.time() - age) for step in range(2)]
        path = write(tmp_path, *rows)
        os.truncate(path, path.stat().st_size - 1)
        found, _ = read_with_warnings(path)
        assert (found.status, kinds(found), losses(found)) == (status, expected, [(0, 1)])


# ---- Axes ----


def exported(path):
    """The losses as the streaming reader gives them, which cannot go back."""
    lines = call("export", path, "--format", "csv").stdout.splitlines()
    column = lines[0].split(",").index("loss")
    cells = [line.split(",") for line in lines[1:]]
    return [(int(line[0]), float(line[column])) for line in cells if line[column]]


ROWS = [history(n, {"loss": n, "x": 10 * n + 10, "part": n / 2, "y": 7}) for n in range(3)]


@pytest.mark.parametrize(
    ("records", "steps", "words"),
    [
        ([*ROWS, axis("loss", "x")], [10, 20, 30], '"x" is the step of series such as "loss"'),
        ([axis("*", "y"), *ROWS[:2], axis("*", "x"), ROWS[2]], [10, 20, 30], 'the step is "x"'),
        ([axis("lo*", "x"), axis("l*", "y"), axis("*", "y"), *ROWS], [10, 20, 30], '"x" is'),
        ([axis("*", "part"), *ROWS], [0, 1, 2], 'not always a whole number, so "_step"'),
        ([axis("*", "x"), axis("loss", "part"), *ROWS], [10, 20, 30], 'whole number, so "x"'),
        ([axis("*", "absent"), *ROWS], [0, 1, 2], 'before any "absent"'),
    ],
    ids=["late", "changed", "longest pattern", "fractions", "fractions beside *", "absent"],
)
def test_all_points_of_a_series_share_its_last_usable_axis(tmp_path, records, steps, words):
    path = write(tmp_path, *records, end())
    found = steptally.read(path)
    assert losses(found) == exported(path) == list(zip(steps, range(3)))
    assert words in notes(found)


def test_the_page_moves_points_to_an_axis_that_is_declared_later(tmp_path):
    (tmp_path / "run").mkdir()
    path = write(tmp_path / "run", *ROWS)
    with serving(tmp_path) as served:
        assert served.points("run", "loss") == [(0, 0), (1, 1), (2, 2)]
        with path.open("ab") as file:
            file.write(framed(axis("*", "x"))[7:])
        eventually(lambda: served.points("run", "loss"), [(10, 0), (20, 1), (30, 2)])


# ---- Older layouts, bad input and limits ----


def test_objects_that_older_sdks_keep_whole_are_taken_apart(tmp_path):
    histogram = {"values": [2, 1], "bins": [0, 1, 2], "_type": "histogram"}
    image = {"_type": "image-file", "width": 2, "boxes": {"a": {"_type": "boxes2D", "size": 9}}}
    row = {"val": {"a\n": 1.5, "weights": histogram}, "image": image, "loss": "NaN", "_runtime": 3}
    found = steptally.read(write(tmp_path, history(4, row), end()))
    assert points(found) == {"val/a\n": [(4, "1.5")], "loss": [(4, "nan")]}
    assert [each["counts"] for each in found.histograms["val/weights"]] == [[2, 1]]


def test_rows_without_a_step_are_counted(tmp_path):
    rows = [field(2, items(1, {"loss": n})) for n in (5, 6)]
    assert losses(steptally.read(write(tmp_path, *rows, end()))) == [(0, 5), (1, 6)]


def test_what_is_not_valid_is_a_note_and_costs_nothing_else(tmp_path):
    settings = config({"lr": 0.5, "bad": b"{", "_wandb": {"a": 1}})
    records = [settings, b"\x12\x7fshort", history(0, {"bad": b"1x", "loss": 1}), end()]
    found, warned = read_with_warnings(write(tmp_path, *records))
    assert (points(found), found.config) == ({"loss": [(0, "1")]}, {"lr": 0.5})
    assert "not valid in 2 records" in warned[0] and "a part of the config" in warned[1]


def test_a_newer_version_is_read_with_a_warning(tmp_path):
    path = write(tmp_path, history(0, {"loss": 1}), end())
    path.write_bytes(path.read_bytes().replace(b"\xe1\xbe\x00", b"\xe1\xbe\x02", 1))
    found, warned = read_with_warnings(path)
    assert losses(found) == [(0, 1)] and "version 2 of W&B's format" in warned[0]


def test_a_record_past_the_limit_is_left_out(tmp_path):
    large = history(0, {"loss": 1, "text": "x" * (32 << 20)})
    found = steptally.read(write(tmp_path, large, history(1, {"loss": 2}), end()))
    assert losses(found) == [(1, 2)] and "1 record of more than 32 MiB" in notes(found)


@pytest.mark.parametrize(
    ("records", "words"),
    [
        ([history(0, {"a": b'{"a":' * 65 + b"1" + b"}" * 65})], "nested more than 64 deep"),
        ([history(0, {"a" * 5000: 1})], "longer than 4112 bytes"),
        ([axis(f"{n}*", "x") for n in range(4097)], "more than 4096 patterns"),
    ],
    ids=["depth", "name", "patterns"],
)
def test_a_limit_is_an_error_that_names_the_place(tmp_path, records, words):
    with pytest.raises(steptally.Error, match=rf"run-made.wandb, byte \d+: .*{words}"):
        steptally.read(write(tmp_path, *records))
