"""Histograms, texts, tables and images in show, tail and plot."""

import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import steptally
from support.program import (
    AWKWARD_NAMES,
    STYLE,
    call,
    call_json,
    on_terminal,
    refusal,
    start,
    strict_json,
)

AWKWARD = AWKWARD_NAMES[3]
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("attached")
    with pytest.warns(steptally.Warning, match="NaN"), steptally.Run(folder) as run:
        for step in range(10):
            run.log("loss", step)
            # Two modes that part, of which the lower has four times the values.
            values = [-1 - step] * 8 + [1 + step] * 2 + [math.nan] * (step == 9)
            run.log_samples("weights", values, reduce="histogram")
            run.log_text("sample", f"step {step}")
            run.commit()
        run.log_table("answers", [{"text": "a", "reward": 1}] * 3)
        run.log_image("picture", np.zeros((4, 6)), caption="layer 0")
        run.log_text(AWKWARD, "a\0" + AWKWARD + "é" * 10000)
        run.log_text("large", "x" * (3 << 20))
        run.commit()
        run.log_text("superseded", "")
        run.commit()
        run.rewind(11)
    return folder


def test_show_has_a_line_for_each(folder):
    lines = [" ".join(line.split()) for line in call("show", folder).stdout.splitlines()]
    assert 'answers table 1 @10 3 rows of "text", "reward"' in lines
    assert 'sample text 10 @9 "step 9"' in lines
    assert "large text 1 @10 3.0 MiB" in lines
    assert "weights histogram 10 @9 10 values from -10 to 10, mean -6, and 1 not finite" in lines
    picture = r'picture image 1 @10 6\u00d74 PNG, \d+ bytes, "layer 0"'
    assert any(re.fullmatch(picture, line) for line in lines)
    found = {each.pop("name"): each for each in call_json("show", folder)["attachments"]}
    assert set(found) == {"weights", "sample", "answers", "picture", "large", AWKWARD}
    assert found[AWKWARD]["last"]["text"] == "a\0" + AWKWARD + "é" * 10000
    assert set(found["large"]["last"]) == {"step", "rank", "bytes"}
    assert (found["weights"]["count"], found["weights"]["last"]["sum"]) == (10, -60)
    assert (found["picture"]["last"]["width"], found["answers"]["last"]["row_count"]) == (6, 3)
    chosen = call_json("show", folder, "-m", "sam*")
    assert (chosen["series"], [each["name"] for each in chosen["attachments"]]) == ([], ["sample"])
    assert 'did you mean "picture"' in refusal("show", folder, "-m", "pictrue")


@pytest.mark.parametrize("command", ["show", "tail"])
def test_text_stays_text_on_one_line(folder, command):
    for screen, width in (
        (on_terminal(command, folder, columns=70), 70),
        (
            call(command, folder).stdout,
            300,
        ),
    ):
        lines = STYLE.sub("", screen).split("\n")
        assert all(line.isprintable() and len(line) <= width for line in lines)
    assert r'"a\x00\x1b]0;title\x07\x1b[2J\u009b31m\u202eab\ncdééé' in screen


def test_tail_has_a_line_for_each(folder):
    lines = call("tail", folder, "-n", 2, "-m", "sample", "-m", "loss").stdout.splitlines()
    assert [(line.split()[0], *line.split()[3:]) for line in lines[1:]] == [
        ("8", "8"),
        ("8", "text", "sample", '"step', '8"'),
        ("9", "9"),
        ("9", "text", "sample", '"step', '9"'),
    ]
    last = call_json("tail", folder, "-n", 1)
    assert (last["step"], last["values"]) == (10, {})
    assert sorted(each["kind"] for each in last["attachments"]) == [
        "image",
        "table",
        "text",
        "text",
    ]
    assert "attachments" not in call_json("tail", folder, "-n", 1, "-m", "loss")


def test_tail_follows_them(tmp_path):
    run = steptally.Run(tmp_path)
    with start("tail", "-f", "--json", tmp_path) as process, run:
        for text in "one", "two":
            run.log_text("sample", text)
            run.commit()
            assert strict_json(process.stdout.readline())["attachments"][0]["text"] == text
        run.close()
        assert process.communicate()[0] == ""


def test_plot_shades_where_the_values_lie(folder):
    lines = call("plot", folder, "weights", "--height", 10, "--width", 60).stdout.splitlines()
    margin = lines[11].index("└") + 1
    rows = [line.ljust(60)[margin:] for line in lines[1:11]]
    assert "".join(row[-1] for row in rows[::9]) == "▒█"
    assert all(row[0] == " " for row in rows[:4] + rows[6:])
    assert lines[11].endswith("\u00d7")
    assert "mean -6" in lines[-1]
    assert "no histogram in the steps 20:" in refusal("plot", folder, "weights", "--steps", "20:")
    assert "--smooth" in refusal("plot", folder, "weights", "--smooth", 0.5)
    assert "leaves out 80 values" in call("plot", folder, "weights", "--log").stderr


def test_plot_draws_a_panel_for_each_run(folder, tmp_path):
    with steptally.Run(tmp_path / "other") as run:
        run.log_samples("weights", [3, 3], reduce="histogram")
    call("plot", folder, tmp_path / "other", "weights", "-o", tmp_path / "both.svg")
    panels = ElementTree.parse(tmp_path / "both.svg").findall(f"{SVG}g/{SVG}svg")
    parted, single = (panel.findall(f"{SVG}g[@class='shades']/{SVG}rect") for panel in panels)
    strong, weak = (
        [float(each.get("y")) for each in parted if each.get("opacity") == opacity]
        for opacity in ("1.00", "0.50")
    )
    assert weak[-1] < weak[0] < strong[0] < strong[-1]
    assert max(weak) < min(strong)
    assert len({each.get("y") for each in single}) == 1


@pytest.mark.parametrize(("name", "kind"), [("sample", "text"), ("answers", "table")])
def test_plot_says_where_to_see_the_others(folder, name, kind):
    assert re.search(f'"{name}" .*{kind}.*steptally serve', refusal("plot", folder, name))


def test_plot_suggests_a_histogram_or_all_of_a_vector(tmp_path):
    with steptally.Run(tmp_path) as run:
        run.log_samples("weights", [1, 2], reduce="histogram")
        run.log_vector("load", [1, 2])
    assert 'did you mean "weights"' in refusal("plot", tmp_path, "wieghts")
    assert 'did you mean "load/*"' in refusal("plot", tmp_path, "load")


def test_plot_draws_64_histograms_at_most(tmp_path):
    with steptally.Run(tmp_path) as run:
        for index in range(65):
            run.log(f"h/{index}" if index else "h", index, reduce="histogram")
    assert call("plot", tmp_path, "h/*").stdout.count("histogram") == 64
    assert "more than 64 histograms" in refusal("plot", tmp_path, "h*")
