"""Puts the results into docs/benchmarks.md, and draws its chart."""

from __future__ import annotations

import math
import re
from html import escape

from display import amount, columns, rounded
from harness import ROOT, Figure

PAGE = ROOT / "docs" / "benchmarks.md"
WIDTH, LEFT, RIGHT, TOP, ROW = 860, 70, 90, 56, 46
OURS, THEIRS = "#1a7f5a", "#8c959f"


def table(figures: list[Figure]) -> str:
    lines = [["Work", "steptally", "Beside", "Ratio", "Target"], ["---"] * 5]
    lines += map(columns, figures)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def text(x: float, y: float, words: str, anchor: str = "start", fill: str = "#1f2328") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{fill}">{escape(words)}</text>'


def chart(pairs: list[tuple[Figure, float]]) -> str:
    """Our time and the peer's, as two dots on a logarithmic axis."""
    lowest = math.floor(math.log10(min(figure.ours for figure, _ in pairs)))
    highest = math.ceil(math.log10(max(theirs for _, theirs in pairs)))
    height = TOP + ROW * len(pairs) + 24

    def x_of(seconds: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (math.log10(seconds) - lowest) / (highest - lowest)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        'font-family="sans-serif" font-size="13">',
        f'<rect width="{WIDTH}" height="{height}" rx="8" fill="#fff"/>',
        text(16, 26, "● steptally", fill=OURS),
        text(110, 26, "● the other tool. Time, on a logarithmic axis: left is faster", fill=THEIRS),
    ]
    for power in range(lowest, highest + 1):
        x = x_of(10.0**power)
        parts.append(f'<path d="M{x:.0f} {TOP - 16}V{height - 28}" stroke="#eaeef2"/>')
        parts.append(text(x, height - 12, amount(1.0001 * 10.0**power, "s"), "middle", THEIRS))
    for index, (figure, theirs) in enumerate(pairs):
        y = TOP + ROW * index + 18
        start, end = x_of(figure.ours), x_of(theirs)
        parts += [
            text(16, y - 14, f"{figure.work}, beside {figure.peer}"),
            f'<path d="M{start:.0f} {y}H{end:.0f}" stroke="#d0d7de" stroke-width="3"/>',
            f'<circle cx="{start:.0f}" cy="{y}" r="5" fill="{OURS}"/>',
            f'<circle cx="{end:.0f}" cy="{y}" r="5" fill="{THEIRS}"/>',
            text(end + 11, y + 4, f"{rounded(theirs / figure.ours)} ×", fill=OURS),
        ]
    return "\n".join([*parts, "</svg>\n"])


def rewrite(results: dict[str, list[Figure]]) -> None:
    page = PAGE.read_text()
    for name, figures in results.items():
        found = re.search(rf"<!-- bench_{name}\.py -->\n((?:\|.*\n)*)", page)
        if not found:
            raise SystemExit(f"{PAGE} needs a line <!-- bench_{name}.py --> where the table goes")
        page = page[: found.start(1)] + table(figures) + page[found.end(1) :]
    PAGE.write_text(page)
    pairs = [
        (figure, figure.theirs)
        for figures in results.values()
        for figure in figures
        if figure.unit == "s" and figure.theirs and figure.times_faster
    ]
    PAGE.with_suffix(".svg").write_text(chart(pairs))
