"""The text of metrics.csv and metrics.jsonl."""

import math
import random
import struct

import pandas as pd
import pytest

import steptally
from support import sink_files


def test_numbers_are_written_as_repr_writes_them(tmp_path):
    chance = random.Random(4)
    numbers = [x for (x,) in struct.iter_unpack("d", chance.randbytes(400_000)) if math.isfinite(x)]
    numbers += [x for (x,) in struct.iter_unpack("f", chance.randbytes(40_000)) if math.isfinite(x)]
    numbers += [math.nextafter(2.0**e, to) for e in range(-1073, 1024) for to in (0, 2.0**e, 9e999)]
    numbers += [float(f"{digits}e{e}") for digits in (1, 5, 99, 123) for e in range(-323, 306)]
    numbers += [n * 5e-324 for n in range(100)] + [-(2**63), 2**63 - 1, 2**53 + 1, 0]
    with steptally.Run(tmp_path, sinks=["csv", "jsonl"]) as run:
        for number in numbers:
            run.log("x", number, reduce="last")
            run.commit()
    texts = [repr(number) for number in numbers]
    assert [line[3] for line in sink_files.csv_lines(tmp_path)[1:]] == texts
    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
    assert [line.rpartition(":")[2][:-1] for line in lines] == texts


def test_a_row_is_one_line(tmp_path):
    with pytest.warns(steptally.Warning), steptally.Run(tmp_path, sinks=["csv", "jsonl"]) as run:
        run.log_dict({"a": 0.1, "wall_time": 1.5})
        run.commit(7)
        run.log_dict({"b": math.nan, "c": -math.inf, "epoch": 2, "wall_time": 2.0})
        run.commit()
    assert (tmp_path / "metrics.csv").read_bytes() == (
        b"step,epoch,wall_time,a,b,c\r\n7,0,1.5,0.1,,\r\n8,2,2.0,,nan,-inf\r\n"
    )
    assert sink_files.jsonl_rows(tmp_path) == [
        {"step": 7, "epoch": 0, "wall_time": 1.5, "a": 0.1},
        {"step": 8, "epoch": 2, "wall_time": 2.0, "b": "NaN", "c": "-Infinity"},
    ]
    assert set(pd.read_csv(tmp_path / "metrics.csv").dtypes.map(str)) == {"int64", "float64"}


def test_a_name_that_looks_like_a_formula_stays_text(tmp_path):
    names = ["=SUM(A1)", "+1", "-loss", "@cmd", "\t=1", "\r=1", "  =1", "'=SUM(A1)"]
    for _ in range(2):
        with steptally.Run(tmp_path, sinks=["csv", "jsonl"]) as run:
            run.log_dict(dict.fromkeys(names, 1))
    assert sorted(sink_files.csv_lines(tmp_path)[0][3:]) == sorted("'" + name for name in names)
    assert sink_files.jsonl_series(tmp_path) == {name: [(0, 1), (1, 1)] for name in names}


def test_a_late_column_replaces_the_file_and_leaves_an_open_one_whole(tmp_path):
    path = tmp_path / "metrics.csv"
    with steptally.Run(tmp_path, sinks="csv") as run:
        for step in range(30_000):
            run.log("early", step)
            run.commit()
        run.flush()
        path.chmod(0o640)
        before = path.read_bytes()
        with path.open("rb") as held:
            for name in ("late", "later"):
                run.log(name, 1)
                run.commit()
            run.flush()
            assert held.read() == before
    assert path.stat().st_mode & 0o777 == 0o640
    assert sink_files.csv_series(tmp_path) == {
        "early": [(step, step) for step in range(30_000)],
        "late": [(30_000, 1)],
        "later": [(30_001, 1)],
    }
