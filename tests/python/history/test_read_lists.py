"""Lists of numbers in a row of a table."""

import math

import pytest

import steptally
from support.reading import points, read_with_warnings, spelled

LIST = {"ap/0": [(3, "1")], "ap/1": [(3, "0.125")], "ap/2": spelled([(3, math.nan)])}


@pytest.mark.parametrize(
    "content",
    [
        '{"step": 3, "ap": [1, 0.125, NaN, null]}\n',
        'step,ap\n3,"[1, 0.125, nan]"\n',
        'step,ap\n3,"[1,0.125,NaN]"\n',
        'step,ap\n3,"""[1, 0.125, nan]"""\n',
        "step;ap\n3;[1, 0.125, nan]\n",
    ],
)
def test_a_list_of_numbers_gives_a_series_for_each_place(save, content):
    assert points(steptally.read(save(content))) == LIST


@pytest.mark.parametrize("line", ['{{"step": 3, "a": 1, "ap": {}}}\n', 'step,a,ap\n3,1,"{}"\n'])
def test_a_list_past_the_limit_or_of_other_things_is_left_out(save, line):
    history = steptally.read(save(line.format(list(range(256)))))
    assert history.names == ["a", *(f"ap/{i}" for i in range(256))]
    assert history["ap/255"].values == [255]
    for other in (list(range(257)), [1, [2, 3]], [1, "x"]):
        history, (warning,) = read_with_warnings(save(line.format(other)))
        assert history.names == ["a"] and 'left out the column "ap"' in warning


def test_a_decimal_comma_in_brackets_is_no_list(save):
    history, (warning,) = read_with_warnings(save("step;a;b\n1;0,5;[0,5]\n"))
    assert history.names == ["a"] and 'left out the column "b"' in warning
