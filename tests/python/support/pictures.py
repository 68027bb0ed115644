"""Reads the charts of `steptally plot`."""

import re
from xml.etree import ElementTree

from support.program import call

SVG = "{http://www.w3.org/2000/svg}"


def picture(*arguments):
    return ElementTree.fromstring(call("plot", *arguments, "-o", "/dev/stdout").stdout)


def paths(root, kind):
    return [path.get("d") for path in root.iter(f"{SVG}path") if path.get("class") == kind]


def curve(root, warp=float, kind="line"):
    """The first line's points, read off the picture by its labelled ticks as a person would."""
    marks = {"end": [], "middle": []}
    axes = list(root.find(f"{SVG}g"))
    for tick, label in zip(axes[::2], axes[1::2]):
        x, y = map(float, re.findall(r"[\d.]+", tick.get("d"))[:2])
        number = float(label.text.replace(",", "").replace("k", "e3"))
        anchor = label.get("text-anchor")
        marks[anchor].append((y, warp(number)) if anchor == "end" else (x, number))

    def read(pixel, ticks):
        (first_pixel, first), *_, (last_pixel, last) = ticks
        return first + (last - first) * (float(pixel) - first_pixel) / (last_pixel - first_pixel)

    vertices = re.findall(r"[ML]([\d.]+) ([\d.]+)", paths(root, kind)[0])
    return [(read(x, marks["middle"]), read(y, marks["end"])) for x, y in vertices]


def canvas(screen):
    return [re.split("[│┤]", line)[1] for line in screen.splitlines() if re.search("[│┤]", line)]
