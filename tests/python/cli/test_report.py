"""The report, used with a real mouse and keyboard in Chromium."""

import math
import random
import re

import pytest

from support.browser import Browser
from support.program import AWKWARD_NAMES, call, write_run, write_table

SPIKE_STEP = 12_345
CHART = "figure:not([hidden]) canvas"
CROSS = "\N{MULTIPLICATION SIGN}"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    opened = Browser(tmp_path_factory.mktemp("profile"))
    yield opened
    opened.close()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for name, rate in [("slow", 1e-4), ("fast", 2e-4)]:
        rows = [{"loss": math.exp(-rate * n) + 0.05 * (2 + math.sin(n))} for n in range(20_001)]
        for step in range(0, 20_001, 2000):
            rows[step].update({"val/acc": rate * step / 8, "val/loss": 1.0})
        if name == "fast":
            rows[SPIKE_STEP]["loss"] = 7.25
        write_run(folder / name, rows, config={"rate": rate, "seed": 1})
    call("report", folder / "slow", folder / "fast", "-o", folder / "report.html")
    return folder / "report.html"


@pytest.fixture
def page(browser, report):
    browser.open(report)
    yield browser
    assert browser.complaints() == []


def described(page):
    """The first and last step, and the least and greatest value, that each chart says it shows."""
    labels = page.evaluate(f"[...document.querySelectorAll('{CHART}')].map(c => c.ariaLabel)")
    found = [re.search(r"steps (\S+) to (\S+), values (\S+) to (\S+)$", text) for text in labels]
    return [[float(number.replace(",", "")) for number in match.groups()] for match in found]


def coloured(page):
    """The strongly coloured pixels of the first chart, as places on the page, from the top."""
    return page.evaluate(f"""(() => {{
        const canvas = document.querySelector('{CHART}'), box = canvas.getBoundingClientRect();
        const {{ data, width }} = canvas.getContext('2d').getImageData(0, 0, box.width, box.height);
        const found = [];
        for (let at = 0; at < data.length / 4; at++) {{
            const [red, , blue, alpha] = data.subarray(4 * at, 4 * at + 4);
            const place = {{ x: box.x + at % width, y: box.y + Math.floor(at / width) }};
            if (alpha > 25 && Math.abs(red - blue) > 100) found.push(place);
        }}
        return found;
    }})()""")


def test_the_page_draws_every_series_and_asks_for_nothing_else(page, report):
    assert page.texts("figcaption .name") == ["loss", "val/acc", "val/loss"]
    assert len(coloured(page)) > 500
    assert [url for url in page.requests() if not url.startswith("data:")] == [report.as_uri()]


def test_the_config_shows_its_differences_and_folds_the_rest(page):
    assert page.texts("#differences td") == ["rate", "0.0001", "0.0002"]
    assert page.texts("#shared td") == []
    page.click(page.place("#shared summary"))
    assert page.texts("#shared td") == ["seed", "1"]


def test_a_one_step_spike_is_drawn_and_hover_reads_it(page):
    page.hover(coloured(page)[0])
    assert page.texts("#tooltip td")[:3] == ["fast", f"{SPIKE_STEP:,}", "7.25"]
    page.hover(page.place("h1"))
    assert page.texts("#tooltip") == []


def test_dragging_zooms_every_chart_and_a_double_click_goes_back(page):
    whole = described(page)
    assert whole[0][:2] == [0, 20_000]
    page.drag(page.place(CHART, across=0.45), page.place(CHART, across=0.2))
    (first, last, _, greatest), *others = described(page)
    assert 0 < first < last < SPIKE_STEP
    assert greatest == pytest.approx(math.exp(-1e-4 * first) + 0.15, abs=0.01)
    assert [chart[:2] for chart in others] == [[first, last]] * 2
    assert page.texts("#reset") == [f"Steps {first:,.0f} to {last:,.0f} · reset"]
    page.click(page.place(CHART), clicks=2)
    assert described(page) == whole


@pytest.mark.parametrize(
    ("typed", "names"),
    [("LOSS", ["loss", "val/loss"]), ("val/*c", ["val/acc"]), ("(", [])],
)
def test_the_filter_hides_other_charts(page, typed, names):
    page.type("#filter", typed)
    assert page.texts("figcaption .name") == names
    assert page.texts("#nothing") == ([] if names else ["No series matches the filter."])


def test_smoothing_is_a_moving_average(page):
    page.type("#filter", "val/acc")
    before = coloured(page)
    page.click(page.place("#smoothing", across=0.7))
    kept = float(page.texts("#smoothing-value")[0])
    assert 0.5 < kept < 0.9
    assert coloured(page) != before
    page.hover(page.place(CHART, across=0.99))
    weights = [kept ** (10 - n) for n in range(11)]
    expected = sum(weight * 0.05 * n for n, weight in enumerate(weights)) / sum(weights)
    run, step, value, smoothed = page.texts("#tooltip td")[:4]
    assert (run, step, value) == ("fast", "20,000", "0.5")
    assert float(smoothed) == pytest.approx(expected, rel=1e-4)


def test_a_run_can_be_hidden_and_a_log_scale_leaves_out_zero(page):
    assert described(page)[0][3] == 7.25
    page.click(page.place("#runs tr:last-child input"))
    assert described(page)[0][3] < 1.2
    page.click(page.place("#log"))
    assert described(page)[1][2:] == [0.025, 0.25]


def test_awkward_names_stay_text(browser, tmp_path):
    markup = AWKWARD_NAMES[1]
    run = write_run(tmp_path / markup, [dict.fromkeys(AWKWARD_NAMES, 1)], config={markup: markup})
    call("report", run, "--title", AWKWARD_NAMES[0], "-o", tmp_path / "r.html")
    browser.open(tmp_path / "r.html")
    browser.hover(browser.place(CHART))
    assert browser.texts("h1") == [AWKWARD_NAMES[0]]
    assert browser.texts("#shared td") == [markup, markup]
    assert browser.texts("#tooltip td")[0] == markup
    spelled = r"\x1b]0;title\x07\x1b[2J\u009b31m\u202eab\ncd"
    assert set(browser.texts("figcaption .name")) == {
        *filter(str.isprintable, AWKWARD_NAMES),
        spelled,
    }
    assert browser.evaluate("[window.ran, document.images.length]") == [None, 0]
    assert browser.complaints() == []


def test_extreme_series_and_empty_runs_are_drawn_without_error(browser, tmp_path):
    nan = float("nan")
    table = write_table(
        tmp_path / "t.csv",
        all_nan=[nan] * 3,
        gap=[1, nan, 2],
        huge=[-1.7976931348623157e308, 1.7976931348623157e308, 0],
        one=[None, 5, None],
        tiny=[5e-324, 1e-323, 0],
    )
    call("report", table, write_run(tmp_path / "empty", []), "-o", tmp_path / "r.html")
    browser.open(tmp_path / "r.html")
    browser.hover(browser.place(CHART))
    assert browser.texts("#tooltip .nonfinite") == ["not finite"]
    assert browser.texts("figcaption .nonfinite") == [
        f"{CROSS} 3 not finite",
        f"{CROSS} 1 not finite",
    ]
    assert coloured(browser), "the marks of the NaNs"
    browser.click(browser.place("#log"))
    assert browser.complaints() == []


def test_many_long_series_are_thinned_to_stay_under_ten_megabytes(tmp_path):
    generator = random.Random(4)
    columns = {f"s{n}": [generator.gauss(0, 1e-9) for _ in range(5000)] for n in range(50)}
    table = write_table(tmp_path / "t.csv", **columns)
    call("report", *[table] * 10, "-o", tmp_path / "r.html")
    assert 3e6 < (tmp_path / "r.html").stat().st_size < 10e6
