"""How long the page keeps the browser busy, with very many runs and series."""

from __future__ import annotations

import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import steptally
from harness import Figure
from support.browser import Browser
from support.charts import CHART, described
from support.program import PROGRAM, write_run


def write_runs(root: Path) -> None:
    """The thousand logs are links to one, to spare the disk."""
    generator = random.Random(0)
    with steptally.Run(root / "0") as run:
        for step in range(10_000):
            run.log("loss", 2 + 3 / (1 + step / 200) + generator.gauss(0, 0.05))
            run.commit()
    for index in range(1, 1000):
        (root / str(index)).mkdir()
        (root / str(index) / "run.tally").hardlink_to(root / "0/run.tally")


def busy_seconds(browser: Browser, act: Callable[[int], object]) -> float:
    """The least over some rounds, whose number `act` is given."""

    def total() -> float:
        metrics = browser.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    times = []
    for turn in range(4):
        start = total()
        act(turn)
        times.append(total() - start)
    return min(times)


def measure(browser: Browser, folder: Path) -> Iterator[Figure]:
    browser.send("Performance.enable", timeDomain="threadTicks")
    write_runs(folder / "many")
    with browser.server(PROGRAM, "serve", folder / "many", "--port", 0) as (_, address):
        browser.open(address)
        browser.until(lambda: browser.texts("#state"), ["Live"])
        browser.until(lambda: [chart and chart[0] for chart in described(browser)], [1000])
        seconds = busy_seconds(browser, lambda _: browser.click(browser.place("#log")))
        yield Figure("Drawing a chart of 1,000 runs again", seconds, at_most=0.2)
        seconds = busy_seconds(browser, lambda n: browser.hover(browser.place(CHART, 0.3 + n / 10)))
        yield Figure("Reading it under the pointer", seconds, at_most=0.05)

    write_run(folder / "wide", [{f"layer/{n}": step for n in range(10_000)} for step in range(10)])
    with browser.server(PROGRAM, "serve", folder / "wide", "--port", 0) as (_, address):
        browser.open(address)
        browser.until(lambda: bool(described(browser)), True)
        seconds = busy_seconds(browser, lambda n: browser.type("#filter", str(n + 1)))
        yield Figure("Filtering 10,000 series, and drawing those in sight", seconds, at_most=0.3)


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        browser = Browser(Path(folder) / "profile")
        try:
            yield from measure(browser, Path(folder))
        finally:
            browser.close()
