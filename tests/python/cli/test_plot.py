import math
import random
import re
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pandas
import pytest

from support.paths import ROOT
from support.pictures import SVG, canvas, curve, paths, picture
from support.program import (
    AWKWARD_NAMES,
    PROGRAM,
    call,
    on_terminal,
    refusal,
    write_run,
    write_table,
)

NAN = float("nan")
CROSS = "\N{MULTIPLICATION SIGN}"


@pytest.mark.parametrize("shuffled", [False, True])
def test_thinning_keeps_one_step_spikes_both_ways(tmp_path, shuffled):
    values = [math.sin(n / 5000) for n in range(100_000)]
    values[31_337], values[77_001] = 8.0, -6.0
    steps = list(range(len(values)))
    if shuffled:
        random.Random(0).shuffle(steps)
    table = write_table(tmp_path / "t.csv", step=steps, loss=[values[step] for step in steps])

    points = curve(picture(table, "loss"))
    assert len(points) < 5000
    assert max(points, key=lambda point: point[1]) == pytest.approx((31_337, 8), rel=2e-3)
    assert min(points, key=lambda point: point[1]) == pytest.approx((77_001, -6), rel=2e-3)
    top, *_, bottom = rows = canvas(call("plot", table, "loss").stdout)
    assert len(top.strip()) == len(bottom.strip()) == 1
    assert len(top) / max(map(len, rows)) == pytest.approx(0.313, abs=0.02)
    assert len(bottom) / max(map(len, rows)) == pytest.approx(0.77, abs=0.02)


def test_smoothing_is_a_moving_average_of_the_whole_run_and_steps_cut_it(tmp_path):
    generator = random.Random(2)
    values = [generator.random() for _ in range(200)]
    table = write_table(tmp_path / "t.csv", loss=values)
    expected = pandas.Series(values).ewm(alpha=0.1).mean()[5:151]
    steps, drawn = zip(*curve(picture(table, "loss", "--smooth", 0.9, "--steps", "5:150")))
    assert steps == pytest.approx(list(expected.index), abs=0.1)
    assert drawn == pytest.approx(list(expected), abs=2e-3)


def test_a_spike_shows_through_smoothing_and_noise_does_not(tmp_path):
    values = [1 + 0.2 * math.sin(n) for n in range(5000)]
    values[4000] = 2.0
    rows = canvas(call("plot", write_table(tmp_path / "t.csv", x=values), "x", "-s", 0.99).stdout)
    assert [len(row.strip()) for row in rows[:10]] == [1] * 10
    assert len(rows[0]) / max(map(len, rows)) == pytest.approx(0.8, abs=0.02)
    assert not rows[-1]


def test_a_line_under_another_is_not_hidden(tmp_path):
    table = write_table(tmp_path / "t.csv", a=[1, 1], b=[1, 1])
    assert set("".join(canvas(call("plot", table, "*").stdout))) == {"•", "+"}


def test_a_log_scale_says_what_it_leaves_out(tmp_path):
    table = write_table(tmp_path / "t.csv", loss=[1000, 0, 10, -1, 0.1, 0.001], none=[0] * 6)
    _, exponents = zip(*curve(picture(table, "loss", "--log"), math.log10))
    assert exponents == pytest.approx([3, 1, -1, -3], abs=0.01)
    assert "leaves out 2 values" in call("plot", table, "loss", "--log").stderr
    assert "no value above 0" in refusal("plot", table, "none", "--log")


def test_a_nan_is_marked_and_breaks_the_line(tmp_path):
    table = write_table(tmp_path / "t.csv", loss=[1, 2, NAN, 2, 1])
    root = picture(table, "loss")
    assert paths(root, "line")[0].count("M") == 2
    assert len(paths(root, "nonfinite")) == 1
    screen = call("plot", table, "loss").stdout
    before, after = re.search(f"└(.*){CROSS}(.*)", screen).groups()
    assert abs(len(before) - len(after)) <= 1
    assert f"{CROSS} not finite at step 2" in screen


def test_overlaid_runs_can_be_told_apart_with_colour_and_without(tmp_path):
    runs = [
        write_table(tmp_path / "up/metrics.csv", loss=range(50)).parent,
        write_table(tmp_path / "down/metrics.csv", loss=range(49, -1, -1)).parent,
        write_table(tmp_path / "lacking/metrics.csv", other=[1]).parent,
    ]
    result = call("plot", *runs, "loss")
    assert re.fullmatch(r"\++ +•+", canvas(result.stdout)[0])
    assert result.stdout.split()[-6:] == ["••", "up", "49", "++", "down", "0"]
    assert 'lacking has no series "loss"' in result.stderr
    assert len(set(re.findall(r"38;5;\d+", on_terminal("plot", *runs, "loss")))) == 2


@pytest.mark.parametrize(
    "columns",
    [
        {"loss": [0.5]},
        {"loss": [3, 3, 3]},
        {"loss": [NAN, math.inf]},
        {"loss": [-1.7e308, 1.7e308, 1.7e308]},
        {"loss": [5e-324, 1e-323]},
        {"loss": [1.0, 1.0000000000000002]},
        {"loss": [1, 2, 3], "step": [-(2**63), 0, 2**63 - 1]},
        {"loss": [1, 2, 3], "step": [7, 7, 7]},
    ],
    ids=str,
)
def test_an_extreme_series_is_drawn_within_the_chart(tmp_path, columns):
    table = write_table(tmp_path / "t.csv", **columns)
    screen = call("plot", table, "loss", "--width", 70, "--height", 9, "--smooth", 0.5).stdout
    assert len(canvas(screen)) == 9
    assert max(map(len, screen.splitlines())) <= 70
    for x, y in re.findall(r"[ML](\S+) ([^MLh]+)", paths(picture(table, "loss"), "line")[0]):
        assert 0 < float(x) < 880 and 0 < float(y) < 460


def test_awkward_names_stay_text_in_the_picture(tmp_path):
    root = picture(write_run(tmp_path, [dict.fromkeys(AWKWARD_NAMES, 1)]), "*")
    drawing = {"svg", "title", "rect", "g", "path", "text", "tspan"}
    assert {node.tag.removeprefix(SVG) for node in root.iter()} <= drawing
    texts = list(root.itertext())
    assert all(name in texts for name in AWKWARD_NAMES if name.isprintable())
    assert r"\x1b]0;title\x07\x1b[2J\u009b31m\u202eab\ncd" in texts


def test_draw_terminal_pictures_the_words_colours_and_dots(tmp_path):
    table = write_table(tmp_path / "t.csv", **{"a<b": [1, 3, 2]})
    words = ["plot", str(table), "a<b"]
    script, output = ROOT / "scripts/draw-terminal", tmp_path / "terminal.svg"
    command = shlex.join([str(PROGRAM), *words])
    subprocess.run([sys.executable, script, "-o", output, command], check=True)
    root = ElementTree.parse(output).getroot()
    assert "a<b" in [text.text for text in root.iter(f"{SVG}text")]
    dots = sum((ord(c) - 0x2800).bit_count() for c in re.findall("[⠀-⣿]", on_terminal(*words)))
    (drawn,) = [path for path in root.iter(f"{SVG}path") if path.get("stroke-linecap")]
    assert (drawn.get("stroke"), drawn.get("d").count("M")) == ("#0087ff", dots)


def test_operands_in_the_wrong_order_are_explained(tmp_path):
    run = write_run(tmp_path, [{"loss": 1.0, "acc": 0.5}])
    assert "runs first" in refusal("plot", "loss", run)
    assert "one NAME" in refusal("plot", run, "loss", "acc")
    assert "NAME of a series" in refusal("plot", run, run)
