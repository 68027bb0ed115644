"""Judging a sweep on the page: the table, means over seeds, findings, and very many runs."""

import itertools

import pytest

from support.charts import CHART, NAMES, RUNS, coloured, described, readings, rows
from support.program import write_run, write_table

RATES = {"0.1": 2.0, "0.02": 1.0, "0.003": 3.0}  # With the floor of each one's loss.


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for (rate, floor), seed in itertools.product(RATES.items(), (1, 2)):
        logged = [{"val/loss": floor + seed / 4 + abs(step - 6) / 16} for step in range(9)]
        config = {"opt": {"lr": float(rate)}, "seed": seed, "model": "gpt"}
        write_run(folder / f"lr{rate}-s{seed}", logged, config=config)
    return folder


def test_the_table_sorts_filters_and_chooses(browser, publish, root, command):
    browser.open(publish(root, command), "tab=table")
    first = ["lr0.1-s1", "finished", "8", "2.375", "2.25", "0.1", "1"]
    browser.until(lambda: first in [row[:7] for row in rows(browser, "#runs")], True)
    assert "model" not in browser.texts("#runs th")
    browser.click(browser.place("[data-key='series/min:val/loss']"))
    best = ["lr0.02-s1", "lr0.02-s2", "lr0.1-s1", "lr0.1-s2", "lr0.003-s1", "lr0.003-s2"]
    assert browser.texts(RUNS) == best
    browser.press("Enter")
    assert browser.texts(RUNS) == best[::-1]
    browser.press("Enter")
    for typed, names in [
        ("opt/lr < 0.05 seed=2", [best[1], best[5]]),
        ("min:val/loss>=2.5 -s1", [best[3], best[5]]),
        ("LR0.1 status=finished model=gpt", best[2:4]),
        ("rate<1", []),
    ]:
        browser.type("#run-filter", typed)
        assert browser.texts(RUNS) == names
    assert browser.texts("#run-count") == ['There is no setting or series "rate".']

    browser.type("#run-filter", "lr")
    browser.choose("#top", "F")
    browser.click(browser.place("#tabs [value=charts]"))
    assert browser.texts(".legend .label") and set(browser.texts(".legend .label")) == set(best[:3])
    browser.focus("#runs tbody input")
    browser.press("ArrowDown", " ")
    assert set(browser.texts(".legend .label")) == {best[0], best[2], best[3]}
    browser.press("Tab", "Tab", "Enter")
    assert browser.texts(".legend .label") == [best[1]]


def test_seeds_are_joined_into_a_mean_with_a_band(browser, publish, root, command):
    browser.open(publish(root, command, "--mean-over", "seed"))
    browser.until(lambda: browser.texts("#run-count"), ["6 runs, 6 drawn"])
    if command == "serve":
        browser.choose("#mean", "s")
    browser.until(lambda: described(browser), [[3, 0, 8, 1.25, 3.875]])
    browser.focus(CHART)
    browser.press("End")
    label, *numbers = readings(browser)[0]
    assert "0.003" in label
    assert numbers == ["8", "3.5", "3.375 to 3.625", "2"]


def test_a_finding_leads_to_its_chart(browser, publish, command, tmp_path):
    losses = [float("nan") if step == 150 else 1.0 for step in range(300)]
    write_table(tmp_path / "sick" / "metrics.csv", loss=losses, rate=[1] * 300)
    browser.open(publish(tmp_path, command), "details=sick")
    browser.until(lambda: browser.texts("#findings b"), ["nonfinite"])
    browser.click(browser.place("#findings button"))
    assert browser.texts(NAMES) == ["loss"]
    assert described(browser) == [[1, 130, 170, 1, 1]]


def test_only_what_is_in_sight_is_made_and_asked_for(browser, publish, tmp_path):
    for run in range(1000):
        write_table(tmp_path / f"run{run}" / "metrics.csv", loss=[run, 1])
    names = [f"wide/{n}" for n in range(5000)] + [f"zone{n}/x" for n in range(5000)]
    write_run(tmp_path / "wide", [dict.fromkeys(names, 1)])
    browser.open(publish(tmp_path))
    browser.until(lambda: described(browser)[:1], [[1000, 0, 1, 0, 999]])
    assert browser.evaluate("document.querySelectorAll('*').length") < 4000
    asked = {url.partition("name=")[2].partition("&")[0] for url in browser.requests()}
    assert len(asked) < 20
    browser.evaluate("document.getElementById('run-scroller').scrollTop = 1e6")
    browser.until(lambda: browser.texts(RUNS)[-2:], ["run999", "wide"])
    browser.evaluate("scrollTo(0, 1e6)")
    browser.until(lambda: "zone30/x" in browser.texts(NAMES), True)
    browser.type("#filter", "wide/4999")
    browser.until(lambda: described(browser), [[1, 0, 0, 1, 1]])


def test_a_spike_in_one_seed_shows_in_the_mean(browser, publish, command, tmp_path):
    for seed in range(3):
        logged = [{"loss": 50 if (seed, step) == (1, 2345) else 1 + seed} for step in range(5000)]
        write_run(tmp_path / f"s{seed}", logged, config={"seed": seed})
    browser.open(publish(tmp_path, command, "--mean-over", "seed"), "mean=seed")
    browser.until(lambda: described(browser), [[1, 0, 4999, 1, 50]])
    top = coloured(browser)[0]
    assert top["y"] < browser.place(CHART, down=0.1)["y"]
    browser.hover(top)
    assert float(readings(browser)[0][1].replace(",", "")) == pytest.approx(2345, abs=20)


def test_a_damaged_run_is_drawn_and_marked(browser, publish, command, tmp_path):
    for name in ("hurt", "sound"):
        write_run(tmp_path / name, [{"loss": step} for step in range(300)])
    with (tmp_path / "hurt" / "run.tally").open("r+b") as log:
        log.seek(2000)
        log.write(b"x" * 50)
    browser.open(publish(tmp_path, command))
    browser.until(lambda: described(browser), [[2, 0, 299, 0, 299]])
    assert browser.texts("#runs .damage") == ["damaged"]
    assert browser.texts("#runs tr:has(.damage:not(:empty)) .name") == ["hurt"]
