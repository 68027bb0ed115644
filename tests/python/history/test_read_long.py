"""Runs that are long enough for reading to guess from their start, or to move their columns."""

import json
import math
import random
import struct

import numpy as np
import pytest

import steptally
from support.reading import read_with_warnings

ROWS = 10_000  # Of two cells or more, which is past what a guess goes by.


def table(header, line, last):
    return "\n".join([header, *map(line, range(ROWS)), last, ""])


def test_a_decimal_comma_on_the_last_line_settles_the_marks_above_it(save):
    history = steptally.read(save(table("step;a", "{};1.234".format, f"{ROWS};0,5")))
    assert history["a"].values == [1234] * ROWS + [0.5]


def test_a_cell_that_only_the_last_line_settles_is_no_error(save):
    history = steptally.read(save(table("step;a", "{};1,234".format, f"{ROWS};0,5")))
    assert history["a"].values == [1.234] * ROWS + [0.5]


def test_a_cell_that_nothing_settles_is_still_an_error(save):
    with pytest.raises(steptally.Error, match=r'line 2: "1,234" .* is ambiguous'):
        steptally.read(save(table("step;a", "{};1,234".format, f"{ROWS};5")))


def test_a_column_is_not_the_step_if_its_last_cell_is_a_fraction(save):
    history = steptally.read(save(table("iter,a", lambda i: f"{2 * i},1", "0.5,1")))
    assert history.names == ["iter", "a"]
    assert history["a"].steps == list(range(ROWS + 1))


def test_a_column_that_turns_to_text_leaves_no_series(save):
    content = table("step,a,b", lambda i: f"{i},{'x' if i > ROWS * 0.8 else ''},1", f"{ROWS},1,1")
    history, (warning,) = read_with_warnings(save(content))
    assert history.names == ["b"] and 'left out the column "a"' in warning


def test_the_order_of_dates_may_show_only_on_the_last_line(save):
    history = steptally.read(save(table("date,a", lambda i: "01/02/2024,1", "02/13/2024,1")))
    assert history["a"].wall_times[0] == 1704153600  # 2 January.


def test_a_step_key_that_comes_late_is_the_step(save):
    lines = [{"a": 1, "b": 2}] * ROWS + [{"a": 1, "step": 7}]
    history = steptally.read(save("".join(json.dumps(line) + "\n" for line in lines)))
    assert history["a"].steps == [0] * ROWS + [7]


def test_too_many_cells_on_the_later_lines_are_an_error(save):
    content = table("step,a", "{},1".format, "\n".join(["1,2,3"] * ROWS))
    with pytest.raises(steptally.Error, match=f"line {ROWS + 2}: more cells"):
        steptally.read(save(content))


def test_long_columns_are_whole_and_a_frame_is_a_copy(save):
    count = 300_000
    lines = (f"{i},{i},{'' if i % 2 else i / 4}\n" for i in range(count))
    history = steptally.read(save("step,a,b\n" + "".join(lines)))
    frame = history.to_pandas()
    assert np.array_equal(frame["step"], range(count)) and frame["a"].equals(frame["step"])
    assert np.array_equal(frame["b"][::2], np.arange(0, count, 2) / 4)
    assert frame["b"][1::2].isna().all()
    frame.loc[:, "a"] = -1
    assert np.array_equal(history["a"].values, range(count))


def plain_numbers(generator):
    """Of each length and exponent, and at and next to the ties between doubles."""
    for _ in range(10_000):
        (number,) = struct.unpack("d", generator.randbytes(8))
        digits = "".join(generator.choices("0123456789", k=generator.randint(2, 22)))
        cut = generator.randrange(1, len(digits))
        tie = (2 * generator.randrange(2**52, 2**53) + 1) << generator.randrange(10)
        yield repr(number if math.isfinite(number) else 0.0)
        yield f"-{digits[:cut]}.{digits[cut:]}"
        yield f"0.{'0' * generator.randrange(9)}{digits}"
        yield f"{digits}e{generator.randint(-330, 310):+03}"
        yield f"{tie + generator.randint(-1, 1)}.0"
        yield f"{(2 * generator.randrange(2**52, 2**53) + 1) * 5 ** (cut % 4)}e-{cut % 4}"


@pytest.mark.parametrize("line", ["{0},{0},1", '{{"a": {0}, "b":{0}}}'])
def test_plain_numbers_are_read_to_the_bit_as_python_reads_them(save, line):
    texts = list(plain_numbers(random.Random(0)))
    header = "" if line.startswith("{{") else "a,b,c\n"
    history = steptally.read(save(header + "".join(line.format(text) + "\n" for text in texts)))
    expected = struct.pack(f"{len(texts)}d", *map(float, texts))
    assert bytes(history["a"].values) == bytes(history["b"].values) == expected


@pytest.mark.parametrize("stray", "/:")  # The characters on either side of the digits.
def test_a_stray_character_is_found_at_each_place_of_a_long_fraction(save, stray):
    cells = [f"0.{'1' * place}{stray}{'1' * (17 - place)}" for place in range(18)]
    names = ",".join(f"c{place}" for place in range(18))
    history, warned = read_with_warnings(save(f"step,a,{names}\n1,2,{','.join(cells)}\n"))
    assert history.names == ["a"] and warned
