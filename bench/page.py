"""Puts the results into docs/benchmarks.md, and draws its chart."""

from __future__ import annotations

import math
import re
import statistics
from html import escape

from display import amount, columns, rounded
from harness import ROOT, Figure

PAGE = ROOT / "docs" / "benchmarks.md"
WIDTH, LEFT, RIGHT, TOP, ROW = 860, 70, 90, 56, 46
OURS, THEIRS = "#1a7f5a", "#8c959f"


def line(cells: list[str]) -> str:
    """Markdown fills in the empty cells at a line's end."""
    return f"| {' | '.join(cells)}".rstrip(" |") + " |\n"


def table(figures: list[Figure]) -> str:
    """A target stands beside what it bounds. Work that has two peers is named once."""
    lines, previous = [], None
    for work, ours, peer, ratio, target in map(columns, figures):
        cells = ["", ""] if (work, ours) == previous else [work, ours]
        cells += [peer, ratio] if peer else []
        cells[-1] += f" ({target})" if target else ""
        lines.append(cells)
        previous = work, ours
    heads = ["Work", "steptally", "Beside", "Ratio"][: max(map(len, lines))]
    return line(heads) + "|---" * len(heads) + "|\n" + "".join(map(line, lines))


def ratios(figures: list[Figure]) -> str:
    """For figures whose times matter only in proportion. The usual target stands in the head."""
    lines = [columns(figure) for figure in figures]
    usual = statistics.mode(target for *_, target in lines)
    return f"| Work | Ratio ({usual}) |\n|---|---|\n" + "".join(
        line([work, ratio if target == usual else f"{ratio} ({target})"])
        for work, _, _, ratio, target in lines
    )


def with_tables(page: str, results: dict[str, list[Figure]]) -> str:
    """A table follows a comment that names its benchmarks."""
    missing = set(results)

    def renew(found: re.Match[str]) -> str:
        names = re.findall(r"bench_(\w+)\.py", found[1])
        missing.difference_update(names)
        figures = [figure for name in names for figure in results[name]]
        return found[1] + (ratios if names == ["scaling"] else table)(figures)

    page = re.sub(r"(<!-- bench_.* -->\n)(?:\|.*\n)*", renew, page)
    if missing:
        raise SystemExit(f"{PAGE} needs <!-- bench_{min(missing)}.py --> where the table goes")
    return page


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
    PAGE.write_text(with_tables(PAGE.read_text(), results))
    pairs = [
        (figure, figure.theirs)
        for figures in results.values()
        for figure in figures
        if figure.unit == "s" and figure.theirs and figure.times_faster
    ]
    PAGE.with_suffix(".svg").write_text(chart(pairs))
