"""A figure in words."""

from __future__ import annotations

from harness import Figure

SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "B": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")],
}


def rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def amount(number: float, unit: str) -> str:
    scales = SCALES.get(unit, [(1, unit)])
    scale, name = next((pair for pair in scales if abs(number) >= pair[0]), scales[-1])
    return f"{rounded(number / scale)} {name}"


def columns(figure: Figure) -> list[str]:
    peer = ratio = target = ""
    if figure.theirs is not None:
        peer = f"{figure.peer}: {amount(figure.theirs, figure.unit)}"
        if figure.times_faster is not None or figure.theirs > 2 * figure.ours:
            ratio = f"{rounded(figure.theirs / figure.ours)}× less"
        else:
            ratio = f"{rounded(figure.ours / figure.theirs)}×"
    if figure.times_faster is not None:
        target = f"≥{figure.times_faster:g}×"
    elif figure.at_most is not None:
        target = "≤" + (f"{figure.at_most:g}×" if peer else amount(figure.at_most, figure.unit))
    if not figure.meets_target:
        target += ", missed"
    return [figure.work, amount(figure.ours, figure.unit), peer, ratio, target]
