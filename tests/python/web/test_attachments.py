"""Histograms, text, tables and images on the page, and the report's budgets."""

import random

import numpy as np
import pytest

import steptally
from support.charts import NAMES, coloured, rows
from support.program import AWKWARD_NAMES, call, write_table

MARKUP = AWKWARD_NAMES[0] + AWKWARD_NAMES[1]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("attachments")
    with steptally.Run(folder / "job") as run:
        for step in range(5):
            run.log_samples("weights", np.arange(10.0) + 100 * step, reduce="histogram")
            run.log_text("sample", f"{step}\n{MARKUP}\x1b")
            run.log_table("scores", [{MARKUP: MARKUP, "step": step}, {MARKUP: None, "step": 0.5}])
            run.log_image("picture", np.zeros((2, 3 + step, 3), np.uint8), caption=MARKUP)
            run.commit()
    return folder


def test_each_kind_shows_at_the_step_of_its_slider(browser, publish, root, command):
    place = publish(root, command)
    browser.open(place)
    browser.until(lambda: browser.texts(NAMES), ["picture", "sample", "scores", "weights"])
    browser.until(lambda: browser.texts(".facts"), ["10 values, mean 404.5, from 400 to 409"])
    top, *_, bottom = coloured(browser, ".histogram canvas")
    assert top["x"] > bottom["x"] + 100, "the values rise with the step"
    for kind in ("histogram", "text", "table", "image"):
        browser.focus(f".{kind} input")
        browser.press("Home", "ArrowRight")
    browser.open(place, browser.evaluate("location.hash.slice(1)"))
    assert browser.texts(".slider output") == ["Step 1"] * 4
    assert browser.texts(".facts") == ["10 values, mean 104.5, from 100 to 109"]
    assert browser.texts(".text pre") == [f"1\n{MARKUP}\\x1b"]
    assert browser.texts(".table th") == [MARKUP, "step"]
    assert rows(browser, ".table") == [[MARKUP, "1"], ["\N{EN DASH}", "0.5"]]
    assert browser.texts(".picture p") == [MARKUP]
    assert browser.evaluate("[...document.images].map(image => image.naturalWidth)") == [4]
    assert browser.evaluate("window.ran") is None


def test_a_report_keeps_some_of_many_images_and_says_so(browser, publish, tmp_path):
    generator = np.random.default_rng(3)
    with steptally.Run(tmp_path / "job") as run:
        for _ in range(60):
            run.log_image("noise", generator.integers(0, 256, (400, 400, 3), np.uint8))
            run.commit()
    report = publish(tmp_path, "report")
    assert 8e6 < report.stat().st_size < 21e6
    browser.open(report)
    assert browser.texts(".slider output") == ["Step 59"]
    kept = int(browser.evaluate("document.querySelector('.slider input').max")) + 1
    assert browser.texts(".panel > .muted") == [f"This report leaves out {60 - kept} of them."]
    browser.focus(".slider input")
    browser.press("Home")
    assert browser.texts(".slider output") == ["Step 0"]


def test_many_long_series_are_thinned_to_stay_under_ten_megabytes(tmp_path):
    generator = random.Random(4)
    columns = {f"s{n}": [generator.gauss(0, 1e-9) for _ in range(5000)] for n in range(50)}
    table = write_table(tmp_path / "t.csv", **columns)
    call("report", *[table] * 10, "-o", tmp_path / "r.html")
    assert 3e6 < (tmp_path / "r.html").stat().st_size < 10e6


def test_an_empty_cell_lines_up_with_the_numbers_of_its_column(browser, publish, tmp_path):
    with steptally.Run(tmp_path / "job") as run:
        run.log_table("scores", {"text": ["a", None], "reward": [None, 0.5]})
    browser.open(publish(tmp_path))
    browser.until(lambda: browser.texts(".table .number"), ["reward", "\N{EN DASH}", "0.5"])
