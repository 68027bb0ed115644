"""The charts of the live page and of the report, used with a mouse and keys in Chromium."""

import csv
import math
from xml.etree import ElementTree

import pytest

from support.browser import SHIFT
from support.charts import CHART, NAMES, NOT_FINITE, RUNS, coloured, described, readings, rows
from support.program import AWKWARD_NAMES, refusal, write_run, write_table

SPIKE_STEP, NAN_STEP = 12_345, 15_000


def loss(rate, step):
    return math.exp(-rate * step) + 0.05 * (2 + math.sin(step))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, rate in [("slow", 1e-4), ("fast", 2e-4)]:
        logged = [{"loss": loss(rate, step)} for step in range(20_001)]
        for step in range(0, 20_001, 2000):
            logged[step].update({"val/acc": rate * step / 8, "val/loss": 1.0, "val/seen": 8 * step})
        if name == "fast":
            logged[SPIKE_STEP]["loss"] = 7.25
        write_run(folder / name, logged, config={"rate": rate, "seed": 1})
    return folder


@pytest.fixture(scope="module")
def place(publish, root, command):
    return publish(root, command)


@pytest.fixture
def page(browser, place):
    browser.open(place)
    browser.until(lambda: [chart and chart[0] for chart in described(browser)], [2] * 4)
    return browser


def test_every_series_is_drawn_a_spike_stands_out_and_nothing_else_is_asked_for(page, place):
    assert page.texts(NAMES) == ["loss", "val/acc", "val/loss", "val/seen"]
    assert len(coloured(page)) > 500
    page.hover(coloured(page)[0])
    assert readings(page)[0] == ["fast", f"{SPIKE_STEP:,}", "7.25"]
    page.hover(page.place("h1"))
    assert readings(page) == []
    home = place.partition("?")[0] if isinstance(place, str) else place.as_uri()
    assert [url for url in page.requests() if not url.startswith((home, "data:"))] == []

    page.click(page.place("#trim"))
    assert described(page)[0][4] < 1.5
    assert coloured(page)[0]["y"] < page.place(CHART, down=0.05)["y"], "the spike, at the edge"


def test_dragging_zooms_every_chart_and_the_address_keeps_the_view(page, place):
    whole = described(page)
    assert whole[0][1:3] == [0, 20_000]
    page.drag(page.place(CHART, across=0.45), page.place(CHART, across=0.2))
    (_, first, last, _, greatest), *others = described(page)
    assert 0 < first < last < SPIKE_STEP
    assert greatest == pytest.approx(math.exp(-1e-4 * first) + 0.15, abs=0.01)
    assert [chart[1:3] for chart in others] == [[first, last]] * 3
    assert page.texts("#reset") == [f"{first:,.0f} to {last:,.0f} · reset"]
    page.click(page.place(CHART), clicks=2)
    assert described(page) == whole

    page.click(page.place("#runs tbody input"))
    page.click(page.place("#log"))
    page.type("#filter", "VAL/*c ( loss")
    page.click(page.place("[aria-label='Pin val/acc']"))
    chosen = described(page)
    assert chosen[0] == [1, 0, 20_000, 0.025, 0.25]
    assert chosen[1][4] < 1.2
    page.open(place, page.evaluate("location.hash.slice(1)"))
    assert page.texts(NAMES) == ["val/acc", "loss", "val/loss"]
    assert described(page) == chosen
    page.type("#filter", "(")
    assert page.texts("#nothing") == ["No series matches the filter."]


def test_the_keyboard_alone_filters_smooths_reads_and_zooms(page):
    page.press("/", *"acc")
    assert page.texts(NAMES) == ["val/acc"]
    page.focus("#smooth")
    page.press("ArrowRight", "ArrowRight")
    assert page.texts("#smooth-value") == ["0.6"]
    for _ in range(12):
        if not page.evaluate(f"document.activeElement.matches('{CHART}')"):
            page.press("Tab")
    page.press("End")
    weights = [0.6 ** (10 - n) for n in range(11)]
    expected = sum(weight * 0.05 * n for n, weight in enumerate(weights)) / sum(weights)
    *point, smoothed = readings(page)[0]
    assert point == ["fast", "20,000", "0.5"]
    assert float(smoothed) == pytest.approx(expected, rel=1e-4)
    page.press("ArrowLeft", "+")
    assert described(page)[0][1:3] == [9000, 19_000]
    page.press("ArrowLeft", modifiers=SHIFT)
    assert described(page)[0][1:3] == [6500, 16_500]
    page.press("0")
    assert described(page)[0][1:3] == [0, 20_000]


def test_the_server_gives_single_points_and_other_axes(browser, publish, root):
    browser.open(publish(root), "from=7000&to=7010&except=fast")
    browser.until(lambda: described(browser)[0][:3], [1, 7000, 7010])
    browser.focus(CHART)
    for step in (7000, 7001, 7002):
        browser.press("ArrowRight")
        assert readings(browser) == [["slow", f"{step:,}", f"{loss(1e-4, step):.6g}"]]
    browser.choose("#x", "val/s")
    assert described(browser)[1] == [1, 0, 160_000, 0, 0.25]
    for axis in ("Wall", "Elapsed", "Epoch"):
        browser.focus("#filter")
        browser.choose("#x", axis[:2])
        assert axis in browser.evaluate(f"document.querySelector('{CHART}').ariaLabel")


def test_a_time_axis_has_room_for_its_labels_and_names_who_lacks_it(browser, publish, tmp_path):
    write_table(tmp_path / "timed" / "metrics.csv", wall_time=[1.7e9, 1.7e9 + 0.125], loss=[2, 1])
    write_table(tmp_path / "untimed" / "metrics.csv", loss=[3, 2])
    browser.open(publish(tmp_path))
    browser.until(lambda: described(browser), [[2, 0, 1, 1, 3]])
    assert browser.texts(".absent") == [""]
    browser.choose("#x", "W")
    assert browser.texts(".absent") == ["No points against Wall time: untimed"]
    browser.evaluate("""(() => {
        const pen = CanvasRenderingContext2D.prototype, { fillText } = pen;
        window.labels = {};
        pen.fillText = function (text, x, y) {
            if (text.includes(':')) labels[text] = [x, this.measureText(text).width];
            fillText.call(this, text, x, y);
        };
    })()""")
    browser.click(browser.place("#log"))
    labels = sorted(browser.evaluate("Object.values(labels)"))
    assert len(labels) >= 2
    for (left, left_width), (right, right_width) in zip(labels, labels[1:]):
        assert left + left_width / 2 < right - right_width / 2


def test_a_narrow_dark_window_has_no_sideways_scrolling(browser, place):
    browser.open(place, "theme=dark", width=360, height=700)
    assert browser.evaluate("document.documentElement.scrollWidth") <= 360
    background = browser.evaluate("getComputedStyle(document.body).backgroundColor")
    assert background == "rgb(17, 20, 25)"
    assert coloured(browser)


def test_awkward_names_stay_text_on_the_page_and_in_downloads(browser, publish, command, tmp_path):
    markup, formula = AWKWARD_NAMES[1], '=1+1,"x"'
    values = [dict.fromkeys([*AWKWARD_NAMES, formula], value) for value in (-1.5, 2)]
    write_run(tmp_path / "runs" / markup, values, config={markup: markup})
    write_run(tmp_path / "runs" / "@run", [{formula: 3}], config={markup: 1})
    place = publish(tmp_path / "runs", command, "--title", AWKWARD_NAMES[0])
    browser.open(place)
    spelled = r"\x1b]0;title\x07\x1b[2J\u009b31m\u202eab\ncd"
    names = {*filter(str.isprintable, AWKWARD_NAMES), spelled, formula}
    browser.until(lambda: set(browser.texts(NAMES)), names)
    assert command == "serve" or browser.texts("h1") == [AWKWARD_NAMES[0]]

    browser.type("#filter", "=1+")
    browser.hover(browser.place(CHART, across=0.95))
    assert readings(browser) == [[markup, "1", "2"]]
    picture = browser.download(".tools :nth-child(1)", tmp_path / "svg")
    drawn = list(ElementTree.parse(picture).iter())
    assert {part.tag.rpartition("}")[2] for part in drawn} == {"svg", "rect", "path", "text"}
    assert {formula, markup, "@run", "Step"} <= {part.text for part in drawn}
    with browser.download(".tools :nth-child(2)", tmp_path / "csv").open() as file:
        points = sorted(
            (r["run"], r["step"], float(r[f"'{formula}"])) for r in csv.DictReader(file)
        )
    assert points == [("'@run", "0", 3), (markup, "0", -1.5), (markup, "1", 2)]

    browser.open(place, "tab=table&runs=img")
    assert markup in rows(browser, "#runs")[0][1:]
    browser.click(browser.place(RUNS))
    assert [markup, markup] in rows(browser, "#about")
    assert browser.evaluate("[window.ran, document.images.length]") == [None, 0]


def test_extreme_series_and_empty_runs_are_drawn_without_error(browser, publish, command, tmp_path):
    nan = float("nan")
    write_table(
        tmp_path / "table" / "metrics.csv",
        all_nan=[nan] * 3,
        gap=[1, nan, 2],
        huge=[-1.7976931348623157e308, 1.7976931348623157e308, 0],
        one=[None, 5, None],
        tiny=[5e-324, 1e-323, 0],
    )
    long = [nan if step == NAN_STEP else 1 for step in range(30_000)]
    write_table(tmp_path / "long" / "metrics.csv", long=long)
    write_run(tmp_path / "empty", [])
    browser.open(publish(tmp_path, command), "smooth=x&from=9&to=1&x=nothing&sort=-none")
    browser.until(lambda: browser.texts("figcaption .bad").count(NOT_FINITE), 3)
    browser.hover(browser.place(CHART))
    assert readings(browser) == [["table", "1", "NaN"]]
    assert coloured(browser), "the marks of the NaNs"
    for control in ("#log", "#trim", "#smooth", "#log"):
        browser.click(browser.place(control))
    browser.type("#filter", "long")
    browser.hover(coloured(browser)[-1])
    assert readings(browser)[0][:3] == ["long", f"{NAN_STEP:,}", "NaN"]


def test_a_report_has_the_axis_that_it_was_given_and_prints_whole(browser, publish, root):
    browser.open(
        publish(root, "report", "--against", "val/seen", "-m", "*/[al]*"), width=400, height=300
    )
    assert described(browser)[1] is None
    browser.send("Page.printToPDF")
    assert described(browser) == [[2, 0, 160_000, 0, 0.5], [2, 0, 160_000, 1, 1]]
    assert '"val/seen"?' in refusal("report", root, "--against", "val/sen")
    assert 'the setting "sede"' in refusal("report", root, "--mean-over", "sede")
