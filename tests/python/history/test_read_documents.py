"""Logs that are one JSON document, and pointers that Git LFS left in a log's place."""

import json
import math
import re
import shutil
import subprocess
from datetime import datetime, timezone

import pandas
import pytest

import steptally
from support.paths import ROOT
from support.program import PROGRAM
from support.reading import notes, points, read_with_warnings, series_in, spelled
from support.server import eventually, serving

ROWS = [
    {"step": 10 * n, "loss": 1 / (n + 3), "val": {"acc": n, "f1": [n, math.nan]}, "say": '"]}\\'}
    for n in range(40)
]
SERIES = {
    "loss": spelled((row["step"], row["loss"]) for row in ROWS),
    "val/acc": spelled((10 * n, n) for n in range(40)),
    "val/f1/0": spelled((10 * n, n) for n in range(40)),
    "val/f1/1": spelled((10 * n, math.nan) for n in range(40)),
}
SACRED = {
    "loss": {"steps": [0, 5, 10], "timestamps": ["2024-03-01T10:00:00"] * 3, "values": [3, 2, 1]},
    "step": {"steps": [5], "timestamps": ["2024-03-01T10:00:01"], "values": [0.5]},
}
DOCUMENTS = {
    "rows": (ROWS, SERIES),
    "trainer": ({"best": {"log_history": 1}, "log_history": ROWS, "max_steps": 9}, SERIES),
    "sacred": (SACRED, {"loss": spelled([(0, 3), (5, 2), (10, 1)]), "logged/step": [(5, "0.5")]}),
    "download": ([[1.7e9, 0, 0.5], [1.8e9, 9, "NaN"]], {"Value": [(0, "0.5"), (9, "nan")]}),
}


def read_text(folder, text, encoding="utf-8"):
    path = folder / "log.json"
    path.write_bytes(text.encode(encoding))
    return read_with_warnings(path)[0]


# ---- What the tools wrote ----


def test_trainers_state_opens_from_its_output_folder_and_from_a_checkpoint(tmp_path):
    from transformers import Trainer

    from support.trainer import arguments, texts, tiny_gpt2

    changes = {"max_steps": 10, "save_strategy": "steps", "save_steps": 4, "eval_strategy": "steps"}
    options = arguments(tmp_path, save_only_model=True, **changes)
    trainer = Trainer(tiny_gpt2(), options, train_dataset=texts(16, 0), eval_dataset=texts(2, 1))
    trainer.train()
    output = tmp_path / "checkpoints"

    def expected(last_step, names):
        rows = [row for row in trainer.state.log_history if row["step"] <= last_step]
        return {name: [(row["step"], row[name]) for row in rows if name in row] for name in names}

    names = {"loss", "grad_norm", "learning_rate", "eval_loss"}
    for path, last_step in [(output, 10), (output / "checkpoint-4", 4)]:
        found = series_in(path)
        assert {name: found[name] for name in names} == expected(last_step, names)
    assert steptally.read_all(tmp_path).names == ["checkpoints"]

    trainer.save_state()
    names = {name for row in trainer.state.log_history for name in row} - {"step", "epoch"}
    assert series_in(output) == expected(10, names) and "train_runtime" in names
    assert list(steptally.read(output)["loss"].epochs) == [0, 1, 1, 2, 2]


def test_sacreds_metrics_come_in_order_of_step():
    folder = ROOT / "tests" / "golden" / "sacred"
    stored = json.loads((folder / "metrics.json").read_text())
    found = steptally.read(folder)
    assert points(found) == {
        name: spelled(zip(lists["steps"], lists["values"])) for name, lists in stored.items()
    }
    for name, lists in stored.items():
        times = [datetime.fromisoformat(each) for each in lists["timestamps"]]
        seconds = [each.replace(tzinfo=timezone.utc).timestamp() for each in times]
        assert list(found[name].wall_times) == pytest.approx(seconds, abs=1e-6, rel=0)
    assert list(found.to_pandas()["step"]) == list(range(6))
    assert found.config == {"lr": 0.02, "seed": 3}


def test_sacreds_long_lists_stay_in_step(tmp_path):
    steps = {"a": range(30000), "b": range(5, 40000, 3)}
    lists = {name: {"steps": [*at], "values": [n / 7 for n in at]} for name, at in steps.items()}
    (tmp_path / "metrics.json").write_text(json.dumps(lists, indent=2))
    (tmp_path / "run.json").write_text("{}")
    assert series_in(tmp_path) == {name: [(n, n / 7) for n in at] for name, at in steps.items()}
    assert len(steptally.read_all(tmp_path).names) == 1


def test_sacreds_most_metrics_each_at_steps_of_its_own_come_in_order_of_step(tmp_path):
    count, points_each = 16384, 6
    lists = {
        f"m{number}": {"steps": [*range(count - number, count * points_each + 1, count)]}
        for number in range(count)
    }
    path = tmp_path / "metrics.json"
    path.write_text(json.dumps({name: {**at, "values": at["steps"]} for name, at in lists.items()}))
    launcher = ["prlimit", "--cpu=5", PROGRAM, "export", path, "--format", "jsonl"]
    exported = subprocess.run(launcher, capture_output=True, text=True, check=True).stdout
    rows = [json.loads(line) for line in exported.splitlines()]
    assert [row["step"] for row in rows] == [*range(1, count * points_each + 1)]
    assert all(row[f"m{-row['step'] % count}"] == row["step"] for row in rows)


def test_tensorboards_download_has_the_series_of_its_event_file(tmp_path):
    from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
    from tensorboard.plugins import base_plugin
    from tensorboard.plugins.scalar.scalars_plugin import ScalarsPlugin
    from tensorboardX import SummaryWriter
    from werkzeug.test import Client

    with SummaryWriter(str(tmp_path / "run")) as writer:
        for step, value in enumerate([0.1, math.nan, -math.inf, 1e-30]):
            writer.add_scalar("loss", value, 100 * step)
    runs = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(str(tmp_path)).Reload()
    provider = data_provider.MultiplexerDataProvider(runs, str(tmp_path))
    plugin = ScalarsPlugin(base_plugin.TBContext(data_provider=provider))
    download = Client(plugin.get_plugin_apps()["/scalars"]).get("/?run=run&tag=loss&format=json")
    found, original = read_text(tmp_path, download.text), steptally.read(tmp_path / "run")
    assert points(found) == {"Value": points(original)["loss"]}
    assert list(found["Value"].wall_times) == list(original["loss"].wall_times)


# ---- Layouts, cuts and damage ----


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_document_reads_the_same_in_any_layout_and_encoding(tmp_path, kind):
    document, expected = DOCUMENTS[kind]
    pretty = json.dumps(document, indent=2)
    for text in [pretty, pretty.replace("\n", "\r\n"), json.dumps(document), f"\n{document}\n"]:
        for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]:
            found = read_text(tmp_path, text, encoding)
            assert (points(found), found.format) == (expected, "json")


@pytest.mark.parametrize("indent", [None, 2])
def test_an_object_of_lists_is_a_table_by_columns(tmp_path, indent):
    history = {"loss": [1 / n for n in range(1, 301)], "val_loss": [math.nan, None, 2.5], "no": []}
    assert points(read_text(tmp_path, json.dumps(history, indent=indent), "utf-16")) == {
        "loss": spelled(enumerate(history["loss"])),
        "val_loss": spelled([(0, math.nan), (2, 2.5)]),
    }
    stepped = json.dumps(
        {"say": ["a\n", "b\t"], "loss": [0.5, 0.25], "step": [10, 20]}, indent=indent
    )
    assert points(read_text(tmp_path, stepped)) == {"loss": spelled([(10, 0.5), (20, 0.25)])}


@pytest.mark.parametrize("indent", [None, 2])
def test_an_object_of_columns_is_read_up_to_the_limit(tmp_path, indent):
    values = [step / 3 for step in range(100_000)]
    for column in values, dict(enumerate(values)):
        text = json.dumps({"loss": column}, indent=indent)
        assert list(read_text(tmp_path, text)["loss"].values) == values
    with pytest.raises(steptally.Error, match="JSON"):
        read_text(tmp_path, text.ljust((64 << 20) + 1))


@pytest.mark.parametrize(("indent", "end"), [(0, ""), (0, "\n"), (2, "")])
def test_a_frame_reads_as_pandas_saves_it_by_default(tmp_path, indent, end):
    def read(frame):
        return points(read_text(tmp_path, frame.to_json(indent=indent) + end))

    frame = pandas.DataFrame({"val/loss": [0.5, None, 0.125], "step": [10, 20, 30], "say": "a"})
    stepped = {"val/loss": spelled([(10, 0.5), (30, 0.125)])}
    assert read(frame) == read(frame.dropna()) == stepped
    assert read(frame.rename(columns={"step": "epoch"}).dropna()) == stepped
    if not end:  # One line with its end and no step is a row of JSONL.
        assert read(frame.set_index("step")) == stepped
        assert read(frame[["val/loss"]]) == {"val/loss": spelled([(0, 0.5), (2, 0.125)])}
    assert points(read_text(tmp_path, json.dumps(frame.dropna().to_dict("list")) + end)) == stepped
    timed = frame.set_index(pandas.to_datetime([2e9, 2e9 + 1, 2e9 + 2], unit="s"))
    units = (timed.index.astype(f"datetime64[{unit}]") for unit in ("ms", "us", "ns"))
    for each in timed, *(timed.set_index(index.astype(int)) for index in units):
        found = read_text(tmp_path, each.to_json(indent=indent, date_format="iso") + end)
        assert (points(found), list(found["val/loss"].wall_times)) == (stepped, [2e9, 2e9 + 2])


FRAME = pandas.DataFrame({"step": [10, 20, 30], "loss": [0.5, 0.25, 0.125]})
STEPPED = {"loss": spelled([(10, 0.5), (20, 0.25), (30, 0.125)])}
NUMBERED = {"loss": spelled([(0, 0.5), (1, 0.25), (2, 0.125)])}
DAYS = pandas.date_range("2024-03-01", periods=3)
FENCE = "```json\n{}\n```\n"


@pytest.mark.parametrize("around", [FENCE, "# Run 3\n\n{}", "Here it is:\r\n  {} // Done."])
@pytest.mark.parametrize("indent", [None, 2])
def test_remarks_around_a_document_are_left_out_with_a_note(tmp_path, around, indent):
    texts = [(json.dumps(each, indent=indent), series) for each, series in DOCUMENTS.values()]
    texts += [(FRAME.to_json(indent=indent), STEPPED)]
    texts += [(FRAME[["loss"]].to_json(indent=indent), NUMBERED)]
    for text, expected in texts:
        for encoding in ["utf-8", "utf-16"]:
            found = read_text(tmp_path, around.format(text), encoding)
            assert points(found) == expected
            assert re.search("line 1( and 1 more)?: left out, being no valid part", notes(found))


def test_a_document_may_lie_below_31_remarks(tmp_path):
    assert points(read_text(tmp_path, "# Why\n" * 31 + FRAME.to_json())) == STEPPED
    with pytest.raises(steptally.Error):
        read_text(tmp_path, "# Why\n" * 32 + FRAME.to_json())


def test_a_document_may_lie_above_31_remarks(tmp_path):
    text = FRAME.to_json(indent=2) + "\n"
    assert points(read_text(tmp_path, text + "# Why\n\n" * 31)) == STEPPED
    with pytest.raises(steptally.Error, match="not a whole JSON object"):
        read_text(tmp_path, text + "# Why\n" * 32)


def test_json_that_is_printed_into_a_table_is_no_document(tmp_path):
    lines, table = FRAME.to_json(orient="records", lines=True), FRAME.to_csv(index=False)
    groups = 'Groups:\n[{"lr": 0.1}, {"lr": 0.2}]\n'
    settings = "Run 3\nSettings:\n" + json.dumps({"layers": [64, 32]}, indent=2) + "\n"
    for text in [groups + lines, settings + table, table + "[[1, 2]]", table + "{}"]:
        assert points(read_text(tmp_path, text)) == STEPPED


@pytest.mark.parametrize(
    ("printed", "place"), [("[0, 1]", 1), ("[0, 1]", 5), ("{\n 'f1': [0.1]\n}", 3)]
)
def test_rows_that_start_with_text_are_no_remarks(tmp_path, printed, place):
    lines = ["# Devices", *FRAME.assign(run="a")[["run", *FRAME]].to_csv(index=False).split()]
    lines.insert(place, printed)
    assert points(read_text(tmp_path, "\n".join(lines) + "\n"))["loss"] == STEPPED["loss"]


def test_a_row_of_nested_names_is_no_frame(tmp_path):
    for row, end in [
        ({"step": {"train": 100, "val": 10}, "loss": {"train": 0.4, "val": 0.8}}, "\n"),
        ({"step": {"loss": 0.5, "acc": 0.7}, "epoch": {"loss": 0.4, "acc": 0.8}}, "\n"),
        ({"acc": {"1shot": 0.5, "5shot": 0.7}}, ""),
    ]:
        expected = {f"{a}/{b}": spelled([(0, row[a][b])]) for a in row for b in row[a]}
        assert points(read_text(tmp_path, json.dumps(row) + end)) == expected


def test_what_follows_a_document_is_told_of(tmp_path):
    for document, expected in DOCUMENTS.values():
        found = read_text(tmp_path, json.dumps(document, indent=1) + '\n{"step": 99, "x": 1}\n')
        line = json.dumps(document, indent=1).count("\n") + 2
        assert points(found) == expected
        assert f"line {line}: left out" in notes(found)


def test_a_frames_numbers_may_be_text(tmp_path):
    assert points(read_text(tmp_path, FRAME.astype(str).to_json())) == STEPPED
    assert points(read_text(tmp_path, json.dumps(FRAME.astype(str).to_dict("list")))) == STEPPED
    assert points(read_text(tmp_path, FRAME[["loss"]].astype(str).to_json())) == NUMBERED


@pytest.mark.parametrize(
    "index",
    [["a", "", "c"], [-1, 0, "best"], [(0, 1), (0, 2), (1, 1)], DAYS, DAYS.strftime("%b %d, %Y")],
)
def test_a_frame_with_a_step_may_have_any_index(tmp_path, index):
    assert points(read_text(tmp_path, FRAME.set_axis(index).to_json(date_format="iso"))) == STEPPED


def test_an_index_of_dates_in_words_needs_no_step(tmp_path):
    found = read_text(tmp_path, FRAME[["loss"]].set_axis(DAYS.strftime("%b %d, %Y")).to_json())
    assert points(found) == NUMBERED
    assert list(found["loss"].wall_times) == [day.timestamp() for day in DAYS]


def test_a_row_that_may_be_a_frame_says_how_to_save_one(tmp_path):
    for text, name in [
        (FRAME[["loss"]].set_axis(["a", "b", "c"]).to_json(), "loss/a"),
        (FRAME[["loss"]].to_json() + "\n", "loss/0"),
        (f"{FRAME.to_json()}\n" * 2, "step/0"),
        ('{"epoch": {"loss": 1, "acc": 2}}', "epoch/loss"),
        ('{"epoch": {"loss": 1}, "batch": {"size": 2}}', "epoch/loss"),
    ]:
        found = read_text(tmp_path, text)
        assert found.names[0] == name
        assert re.search(f'taken for one row, .*"{name}".*orient="records"', notes(found))
    assert "one row" not in notes(read_text(tmp_path, '{"val": {"loss": 1, "acc": 2}}\n' * 2))


def test_pandas_other_layouts_are_refused_with_advice(tmp_path):
    frame = pandas.DataFrame({"step": [10, 20], "loss": [0.5, 0.25]})
    texts = [frame.to_json(orient=orient) for orient in ("index", "split", "table")]
    texts += [frame.loss.to_json(), frame.loss.to_json(orient="split")]
    for text in texts + [FENCE.format(text) for text in texts]:
        with pytest.raises(steptally.Error, match='orient="records"'):
            read_text(tmp_path, text)
    with pytest.raises(steptally.Error, match="their keys differ"):
        read_text(tmp_path, json.dumps({"loss": {1: 0.5, 2: 0.25}, "val": {2: 0.75}}))


def test_a_line_of_lists_is_still_a_row_of_jsonl(tmp_path):
    assert read_text(tmp_path, '{"f1": [0.5, 0.7]}\n').names == ["f1/0", "f1/1"]
    assert read_text(tmp_path, '{"f1": {"0": 0.5, "1": 0.7}}\n').names == ["f1/0", "f1/1"]


def test_a_sacred_run_that_logged_nothing_opens_with_its_config(tmp_path):
    for name, text in {"metrics": "{}", "run": "{}", "config": '{"seed": 3}'}.items():
        (tmp_path / f"{name}.json").write_text(text)
    found = steptally.read(tmp_path)
    assert (found.names, found.config) == ([], {"seed": 3})


def test_a_list_with_a_line_for_each_row_is_still_jsonl(tmp_path):
    lines = [json.dumps(row) + "," for row in ROWS]
    found = read_text(tmp_path, "\n".join(["[", *lines[:2], '{"step": 1, "lo', *lines[2:], "]"]))
    assert (points(found), found.format) == (SERIES, "jsonl")


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_document_cut_anywhere_gives_only_whole_points_and_says_so(tmp_path, kind):
    document, expected = DOCUMENTS[kind]
    text = json.dumps(document, indent=1)
    counts = []
    for size in range(1, min(len(text) - 1, 330)):
        try:
            found = read_text(tmp_path, text[:size])
        except steptally.Error:
            assert not any(counts), size
            continue
        assert all(got == expected[name][: len(got)] for name, got in points(found).items()), size
        counts.append(sum(map(len, points(found).values())))
        assert not counts[-1] or "cut short" in notes(found), size
    assert counts == sorted(counts) and counts[-1]


def test_a_damaged_row_costs_only_itself(tmp_path):
    text = json.dumps(ROWS, indent=1).replace('"step": 20,', '"step: 20,')
    found = read_text(tmp_path, text.replace('"step": 50,', '"step": 5?,'))
    assert points(found)["loss"] == [point for point in SERIES["loss"] if point[0] not in (20, 50)]
    assert "line 26 and 1 more: left out, being no valid part" in notes(found)


def test_lists_that_were_appended_are_all_read(tmp_path):
    assert points(read_text(tmp_path, json.dumps(ROWS[:9]) + json.dumps(ROWS[9:]))) == SERIES


def test_the_page_follows_a_document_that_is_written_anew(tmp_path):
    path = tmp_path / "run" / "trainer_state.json"
    path.parent.mkdir()
    rows = [{"step": n, "loss": n} for n in range(5)]
    path.write_text(json.dumps({"log_history": rows[:2]}, indent=2))
    with serving(tmp_path) as served:
        assert served.points("run", "loss") == [(0, 0), (1, 1)]
        path.write_text(json.dumps({"log_history": rows}, indent=2))
        eventually(lambda: served.points("run", "loss"), [(n, n) for n in range(5)])


@pytest.mark.parametrize("keeps_old", [True, False])
def test_the_page_follows_trainer_from_checkpoint_to_checkpoint(tmp_path, keeps_old):
    def save(folder, count):
        rows = [{"step": n, "loss": n} for n in range(count)]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "trainer_state.json").write_text(json.dumps({"log_history": rows}, indent=2))

    output = tmp_path / "run"
    save(output / "checkpoint-9", 9)
    with serving(tmp_path) as served:
        assert len(served.points("run", "loss")) == 9
        save(output / "checkpoint-10", 10)
        if not keeps_old:
            shutil.rmtree(output / "checkpoint-9")
        eventually(lambda: len(served.points("run", "loss")), 10)
        save(output, 11)
        eventually(lambda: len(served.points("run", "loss")), 11)


# ---- Size ----


def run_in_little_memory(*arguments):
    """The program's errors, and how many MiB it read. It has 16 MiB for data."""
    launcher = 'ulimit -d 16384; "$@" >/dev/null; grep rchar /proc/$$/io'
    result = subprocess.run(
        ["sh", "-c", launcher, "sh", PROGRAM, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    )
    return result.stderr, int(result.stdout.split()[1]) >> 20


def write_large(path, start, element, end, mebibytes=24):
    path.write_text(start + ",".join([element] * ((mebibytes << 20) // len(element))) + end)
    return path


@pytest.mark.parametrize(
    ("start", "element", "end", "most_read"),
    [
        ('{"info": {"year": 2017}, "images": [', '{"id": 1, "name": "a.jpg"}', "]}", 30),
        ('{\n "images": [', '\n  {\n   "id": 1\n  }', "]}", 5),
        ("[", '{"instruction": "Say hello.", "output": "Hello."}', "]", 1),
        ("[", '\n{"instruction": "Say hello.", "output": "Hello."}', "]", 1),
        ("[", "[0.125, 0.25, 0.5]", "]", 1),
        ("[[", "0.123456789", "]]", 3),
        ("[", "0.123456789", "]", 1),
    ],
    ids=["object", "pretty object", "texts", "texts by line", "vectors", "one vector", "numbers"],
)
def test_a_large_document_that_is_no_log_is_refused_quickly_and_in_little_memory(
    tmp_path, start, element, end, most_read
):
    errors, read = run_in_little_memory(
        "show", write_large(tmp_path / "a.json", start, element, end)
    )
    assert "Trainer's state, Sacred's metrics or TensorBoard's download" in errors
    assert read <= most_read


def test_large_logs_on_one_line_are_read_in_little_memory(tmp_path):
    number = "0." + "1" * 200
    rows = write_large(tmp_path / "rows.json", "[", f'{{"step": 1, "loss": {number}}}', "]")
    steps = json.dumps([1] * ((24 << 20) // len(number)))
    sacred = write_large(
        tmp_path / "m.json", f'{{"a": {{"steps": {steps}, "values": [', number, "]}}"
    )
    for path in (rows, sacred):
        errors, read = run_in_little_memory("export", path, "--format", "jsonl")
        assert not errors and read >= 24


def test_one_wide_row_with_a_step_is_still_jsonl(tmp_path):
    row = {"step": 3, **{f"{n:0200}": n for n in range(6000)}}
    assert len(read_text(tmp_path, json.dumps(row))) == 6000


def test_limits_are_errors(tmp_path):
    with pytest.raises(steptally.Error, match="line 1: an element of the list is longer than 16"):
        read_text(tmp_path, json.dumps([*ROWS, {"text": "x" * (16 << 20)}]))
    with pytest.raises(steptally.Error, match="more than 16384 metrics"):
        read_text(tmp_path, json.dumps(dict.fromkeys(range(16385), SACRED["step"])))
    with pytest.raises(steptally.Error, match="is JSON, but no log"):
        read_text(tmp_path, json.dumps({"a": "x" * (1 << 20), "log_history": ROWS}))


# ---- Git LFS ----

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'5e' * 32}\nsize 4096\n"


@pytest.mark.parametrize(
    "name",
    [
        "run.tally",
        "events.out.tfevents.1700000000.host",
        "run-abc.wandb",
        "metrics.csv",
        "results.csv",
        "log.txt",
        "own.jsonl",
        "checkpoint-5/trainer_state.json",
        "metrics/loss",
    ],
)
def test_a_git_lfs_pointer_says_how_to_fetch_the_file(tmp_path, name):
    (tmp_path / "params").mkdir()  # Which makes "metrics" MLflow's.
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(POINTER)
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(steptally.Error, match=f"{name} is only a Git LFS .*`git lfs pull`"):
            steptally.read(path)
