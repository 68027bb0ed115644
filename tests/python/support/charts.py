"""Reads the page's charts as a user does: by their pixels, their descriptions and the tooltip."""

import re

CHART = "canvas.cursor"
NAMES = "figcaption .name"
RUNS = "#runs .name"
NOT_FINITE = "\N{MULTIPLICATION SIGN} not finite"


def descriptions(page):
    return page.evaluate(f"[...document.querySelectorAll('{CHART}')].map(c => c.ariaLabel)")


def described(page):
    """For each chart: its lines, its first and last x, and its least and greatest value."""
    pattern = r": (\S+) lines?, .*? (\S+) to (\S+), values (\S+) to (\S+)$"
    found = [re.search(pattern, text or "") for text in descriptions(page)]
    return [match and [float(n.replace(",", "")) for n in match.groups()] for match in found]


def coloured(page, selector="canvas.lines"):
    """The strongly coloured pixels of the first chart, as places on the page, from the top."""
    return page.evaluate(f"""(() => {{
        const canvas = document.querySelector('{selector}'), box = canvas.getBoundingClientRect();
        const {{ data, width }} = canvas.getContext('2d').getImageData(0, 0, box.width, box.height);
        const found = [];
        for (let at = 0; at < data.length / 4; at++) {{
            const [red, , blue, alpha] = data.subarray(4 * at, 4 * at + 4);
            const place = {{ x: box.x + at % width, y: box.y + Math.floor(at / width) }};
            if (alpha > 128 && Math.abs(red - blue) > 100) found.push(place);
        }}
        return found;
    }})()""")


def rows(page, selector):
    """The cells of each line of a table, without its titles."""
    return page.evaluate(f"""[...document.querySelectorAll('{selector} tr:has(td)')].map(
        row => [...row.cells].map(cell => (cell.querySelector('.name') ?? cell).textContent))""")


def readings(page):
    return rows(page, "#tooltip:not([hidden])")
