"""Attachments in the run log: the format, damage, conversions and sinks."""

import os
import random
import shutil

import pytest

import steptally
from support.paths import ROOT
from support.program import call
from support.reading import read_with_warnings, series_in
from support.recorder import Recorder
from support.runlog import RunLog

GOLDEN = ROOT / "tests" / "golden" / "v1-attachments.tally"
PNG = b"\x89PNG\r\n\x1a\n"
GOLDEN_ITEMS = {
    "weights": [
        {
            "step": 0,
            "edges": [-1.0, 0.1, 2.0],
            "counts": [300, 1],
            "count": 301,
            "min": -0.5,
            "max": 1.5,
            "sum": 7.25,
            "nonfinite": 2,
        }
    ],
    "note": [{"step": 0, "rank": 0, "text": "größe\0"}, {"step": 2, "rank": 1, "text": "again"}],
    "samples": [
        {
            "step": 1,
            "rank": 0,
            "columns": ["a", "b", "c"],
            "rows": [[True, -3, None], ["x", None, 0.1], [False, [1, {}], None]],
        }
    ],
    "picture": [
        {"step": 2, "rank": 0, "data": PNG + b"\xf7\xc1\xf7", "type": "image/png", "caption": "é"},
        {"step": 2, "rank": 1, "data": b"\xff\xd8\xff", "type": "image/jpeg", "caption": None},
    ],
}


def items_in(history):
    return {
        name: [{k: v for k, v in item.items() if k not in ("epoch", "wall_time")} for item in items]
        for name, items in {**history.histograms, **history.media}.items()
    }


def flat(items):
    return [(name, item) for name in items for item in items[name]]


def test_both_readers_read_the_golden_file():
    log = RunLog(GOLDEN)
    assert log.attachments() == items_in(steptally.read(GOLDEN)) == GOLDEN_ITEMS
    assert log.series("loss") == series_in(GOLDEN)["loss"] == [(0, 0.5), (2, 0.25)]


def test_a_flipped_byte_costs_one_item_or_one_row_and_is_told(tmp_path):
    whole, path, costs = GOLDEN.read_bytes(), tmp_path / "run.tally", set()
    for at in range(0, len(whole), 3):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        history, told = read_with_warnings(path)
        found = flat(items_in(history))
        lost = [item for item in flat(GOLDEN_ITEMS) if item not in found]
        assert len(found) + len(lost) == len(flat(GOLDEN_ITEMS))
        assert len({item["step"] for _, item in lost}) <= 1
        assert told or not lost
        if any("left out the" in message for message in told):
            assert (len(lost), len(history["loss"])) == (1, 2)
            costs.add(lost[0][0])
    assert costs == set(GOLDEN_ITEMS)


@pytest.mark.filterwarnings("ignore::steptally.Warning")
def test_a_log_that_is_cut_anywhere_has_whole_rows_and_can_be_continued(tmp_path):
    """The image holds a whole run log, whose records must not pass for this one's."""
    image = PNG + GOLDEN.with_name("v1.tally").read_bytes()
    with steptally.Run(tmp_path / "whole") as run:
        for step in range(2):
            run.log("x", step)
            run.log_image("picture", image)
            run.commit()
    whole = (tmp_path / "whole" / "run.tally").read_bytes()
    for size in [*range(200, len(whole), 97), *range(len(whole) - 250, len(whole), 9)]:
        (tmp_path / "run.tally").write_bytes(whole[:size])
        with steptally.Run(tmp_path) as run:
            kept = run.step
            run.log("x", kept)
            run.log_image("picture", image)
        history = steptally.read(tmp_path)
        assert series_in(tmp_path) == {"x": [(step, step) for step in range(kept + 1)]}
        found = [(item["step"], item["data"]) for item in history.media["picture"]]
        assert found == [(step, image) for step in range(kept + 1)]


def bytes_read():
    with open("/proc/thread-self/io") as counts:
        return int(counts.readline().split()[1])


def test_large_contents_are_read_only_when_they_are_asked_for(tmp_path):
    images = [PNG + random.Random(step).randbytes(200_000) for step in range(50)]
    with steptally.Run(tmp_path / "run") as run:
        for image in images:
            run.log("x", 1)
            run.log_image("picture", image)
            run.commit()
    before, descriptors = bytes_read(), len(os.listdir("/proc/self/fd"))
    history = steptally.read(tmp_path / "run")
    assert (len(history["x"]), history.histograms) == (50, {})
    assert bytes_read() - before < 500_000
    shutil.rmtree(tmp_path / "run")
    assert [item["data"] for item in history.media["picture"]] == images
    assert len(os.listdir("/proc/self/fd")) == descriptors


def test_an_import_keeps_them_and_an_export_of_scalars_says_what_it_leaves_out(tmp_path):
    call("import", GOLDEN, tmp_path / "copy")
    assert items_in(steptally.read(tmp_path / "copy")) == GOLDEN_ITEMS
    told = f"left out {len(flat(GOLDEN_ITEMS))} items other than scalars"
    for name, line_count in ("csv", 3), ("jsonl", 2):
        done = call("export", GOLDEN, "--format", name)
        assert (len(done.stdout.splitlines()), done.stderr.count(told)) == (line_count, 1)
    call("export", GOLDEN, "--format", "tensorboard", "-o", tmp_path / "events")
    assert "other than scalars" in call("export", tmp_path / "events").stderr
    assert not call("export", GOLDEN.with_name("v1.tally")).stderr


@pytest.mark.parametrize("has_folder", [True, False])
def test_a_sink_that_cannot_take_a_kind_says_so_once(tmp_path, has_folder):
    sink = Recorder()
    with pytest.warns(steptally.Warning) as told:  # noqa: SIM117
        with steptally.Run(tmp_path if has_folder else None, sinks=[sink]) as run:
            for step in range(3):
                run.log_text("note", "text")
                run.log_table("samples", [{"a": 1}])
                run.log_dict({"x": 1} if step == 1 else {})
                run.commit()
    assert [step for step, _ in sink.rows] == [1]
    assert [str(each.message).split(" cannot take ")[1].split(";")[0] for each in told] == [
        'texts, such as "note"',
        'tables, such as "samples"',
    ]
