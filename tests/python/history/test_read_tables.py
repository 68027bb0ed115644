"""CSV and JSONL, as programs write them and as people save them."""

import json
import math
import random
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import steptally
from support.reading import notes, points, read_with_warnings, spelled

CLEAN = "step,loss,précision\n0,2.303,\n1,0.5,0.25\n2,nan,\n3,-1e-05,1234.5\n"
EXPECTED = {
    "loss": spelled([(0, 2.303), (1, 0.5), (2, math.nan), (3, -1e-5)]),
    "précision": spelled([(1, 0.25), (3, 1234.5)]),
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
LINES = CLEAN.splitlines()
HEADER, BODY = CLEAN.split("\n", 1)


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


def quoted(text, separator):
    return each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(separator)), text)


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quotes": quoted(CLEAN, ","),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "decimal commas in quotes": quoted(EUROPEAN, ";"),
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "minus sign": CLEAN.replace("-1e-05", "\u22121E\u221205"),
    "percent": CLEAN.replace("0.25", "25 %"),
    "printed tensors": CLEAN.replace("0.5", "\"tensor(0.5000, device='cuda:0')\"").replace(
        "0.25", "np.float32(0.25)"
    ),
    "byte-order mark": "\ufeff" + CLEAN,
    **{
        name: CLEAN.encode(name)
        for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "big-endian with a mark": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Excel's Unicode text": EUROPEAN.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CRCRLF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n \n,,\n"),
    "title": "Loss per step, run 12\n\n" + CLEAN,
    "padded title": "Run 12;;\n;;\n" + EUROPEAN,
    "title with a stray quote": '"Best run\n' + CLEAN,
    "settings above": "epoch,10\nlr,0.001\nexported,2026-01-02\n" + CLEAN,
    "sep=": "sep=;\n" + EUROPEAN,
    "comments": "# made by hand\n# " + CLEAN + "# done, at last\n",
    "repeated header": "\n".join([*LINES[:3], "\ufeff" + HEADER, *LINES[3:], ""]),
    "header that grows": "step,loss\n0,2.303\n" + "\n".join([HEADER, *LINES[2:], ""]),
    "trailing separators": each_line(lambda line: line + ","),
    "trimmed lines": each_line(lambda line: line.rstrip(",")),
    "columns reversed": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "pandas' index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(LINES)),
    **{
        name: CLEAN.replace("step", name) for name in ("Step", "GLOBAL_STEP", "Global Step", "iter")
    },
    "steps as floats": HEADER + "\n" + each_line(lambda line: line.replace(",", ".0,", 1), BODY),
    "no step column": each_line(lambda line: line.split(",", 1)[1]),
    "no step column, with a title and decimal commas": "Run 12\n\n"
    + each_line(lambda line: line.split(";", 1)[1], EUROPEAN),
    "only epochs": CLEAN.replace("step", "Epoch"),
    "a line a point": "tag,step,value\n"
    + "".join(f"{name},{s},{v}\n" for name, pairs in EXPECTED.items() for s, v in pairs),
    **{
        f"NaN as {word}": CLEAN.replace("nan", word)
        for word in [
            "NaN",
            "NAN",
            "-nan",
            "-nan(ind)",
            "1.#QNAN",
            "-1.#IND00",
            "NA",
            "#N/A",
            "None",
        ]
    },
}


@pytest.mark.parametrize("variant", SAME)
def test_a_table_as_people_save_it_reads_as_a_clean_one_without_a_warning(save, variant):
    assert points(steptally.read(save(SAME[variant]))) == EXPECTED


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (
            "".join(
                f"{line},{cell}\n" for line, cell in zip(LINES, ["phase", "fit", "NA", "7", "x"])
            ),
            'left out the column "phase", which holds text such as "fit" (line 2)',
        ),
        (
            CLEAN.replace("2.303,", "2.303,oops"),
            'line 2: left out a cell of the column "précision", since "oops" is not a number',
        ),
        (CLEAN + "mean,0.9,617\n", "line 6: left out, for having text as its step"),
        (f"{HEADER}\n,nats,%\n{BODY}", "line 2: left out, for holding no number"),
        (CLEAN + "4,0.1,0.5,0.1,0.2\n", "line 6: left out, for having more cells"),
        (f"{HEADER}\n\0\0\0\0.5,1\n{BODY}", "line 2: left out, for a NUL byte"),
        (f'{HEADER}\n9,"1,1\n{BODY}', "line 2: left out, for a NUL byte or a quote"),
        (CLEAN + "4,0.1", "line 6: left out, being cut short"),
        ("7,0.1,0.2\n" + CLEAN, "line 1: left out, being above the header on line 2"),
    ],
    ids=range(9),
)
def test_whatever_is_left_out_is_told_with_its_line(save, content, warning):
    history, (told,) = read_with_warnings(save(content))
    assert points(history) == EXPECTED
    assert warning in told and told in notes(history)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("step;n\n0;7\n1;1,234\n", 'line 3: "1,234" in column "n" is ambiguous.*no other cell'),
        ("step;n\n0;0.5\n1;1.234\n2;0,5\n", 'line 3: "1.234" .* both decimal points and'),
        ("step,loss\n0,0,5\n1,0,25\n", "line 2: more cells than the header .* decimal comma"),
        ("title\nstep,loss,loss\n0,1,2\n", 'line 2: two columns are named "loss"'),
        ("step,loss\n0,1\n1.5,2\n", 'line 3: the step "1.5" is not a whole number'),
        ("step,loss\n1e19,2\n", "line 2: the step .* within int64"),
        ("\n0,0.5\n1,0.25\n", "line 2: the numbers have no header"),
        (f"step,{'x' * 5000}\n0,1\n", "line 2: the name .* is longer than"),
        ('{"a":' * 65 + "1" + "}" * 65, "line 1: objects are nested more than 64 deep"),
    ],
    ids=range(9),
)
def test_an_ambiguous_table_is_refused_with_the_line_and_the_cause(save, content, message):
    with pytest.raises(steptally.Error, match=message):
        steptally.read(save(content))


def test_a_header_may_be_known_only_by_the_names_in_later_ones(save):
    def chain(length):
        """Only the last header has a name of the first, and each has two of the one above it."""
        firsts = ["step" if n == length - 1 else f"c{n}" for n in range(length)]
        tables = [
            f"{first},c{n - 1},d{n - 1},d{n}\n{n},{n}.5,0,0\n" for n, first in enumerate(firsts)
        ]
        return save("step,loss\n0,0.25\n" + "".join(tables))

    found = points(read_with_warnings(chain(7))[0])
    assert found["loss"] == spelled([(0, 0.25)])
    assert [found[f"c{n - 1}"][-1][1] for n in range(7)] == [f"{n}.5" for n in range(7)]
    with pytest.raises(steptally.Error, match="too many headers"):
        steptally.read(chain(8))


def test_a_line_past_the_limit_is_refused(save):
    with pytest.raises(steptally.Error, match="line 3: longer than 64 MiB"):
        steptally.read(save(b"step,a\n0,1\n" + b"1" * (65 << 20)))


def test_a_doubtful_mark_is_settled_by_cells_further_down(save):
    history = steptally.read(save("step;a;n\n1.000;1,500;12.800\n2.000;0,5;25.600\n"))
    assert points(history) == {
        "a": spelled([(1000, 1.5), (2000, 0.5)]),
        "n": spelled([(1000, 12800), (2000, 25600)]),
    }


@pytest.mark.parametrize("label", ["192.168.100.200", "172.17.100.200", "10.0.0.1", "1.13.100"])
def test_an_address_or_a_version_does_not_settle_the_decimal_mark(save, label):
    history, _ = read_with_warnings(save(f"step,loss,node\n1,1.234,{label}\n2,1.125,{label}\n"))
    assert points(history)["loss"] == spelled([(1, 1.234), (2, 1.125)])


def test_notes_are_counted_past_a_hundred_and_are_safe_to_print(save):
    names = ",".join(f"\x1b[2J{i}" for i in range(130))
    _, warnings = read_with_warnings(save(f"step,a,{names}\n0,1{',x' * 130}\n"))
    assert len(warnings) == 101 and "30 more notes" in warnings[-1]
    assert "\x1b" not in "".join(warnings)


def test_lines_that_straddle_the_read_window_are_whole(save):
    for encoding in ("utf-8", "utf-16"):
        lines = "".join(f"{i},{i / 4}\r\n" for i in range(40_000))
        history, (warning,) = read_with_warnings(
            save(f"step,😀\r\n{lines}end\r\n".encode(encoding))
        )
        assert history["😀"].values == [i / 4 for i in range(40_000)]
        assert "line 40002:" in warning


@given(
    st.lists(
        st.floats().map(repr)
        | st.integers(-(2**63), 2**63 - 1).map("{}.0".format)
        | st.builds("{}.{}e{}".format, st.integers(), st.integers(0), st.integers(-350, 350)),
        min_size=1,
    )
)
def test_numbers_are_read_to_the_bit_as_python_reads_them(tmp_path_factory, texts):
    halfway = f"9007199254740993.{'0' * 900}"
    texts = [*texts, halfway, halfway + "1", "4.9e-324", "1e99999999999999999999"]
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    path.write_text("x\n" + "\n".join(texts) + "\n")
    assert points(steptally.read(path)) == {"x": spelled(enumerate(map(float, texts)))}


def test_numbers_next_to_a_tie_are_rounded_once(save):
    generator, texts = random.Random(0), []
    for _ in range(5000):
        below = generator.uniform(1, 10) * 10.0 ** generator.randint(-10, 18)
        tie = Decimal(below) + Decimal(math.ulp(below)) / 2
        texts += [f"{tie:.{digits}e}" for digits in (16, 17, 18, 19)]
    assert steptally.read(save("x\n" + "\n".join(texts)))["x"].values == list(map(float, texts))


def test_ints_stay_exact_and_larger_ones_become_floats(save):
    history = steptally.read(save(f"a,b,c\n{2**63 - 1},{2**63},True\n{-(2**63)},{10**30},false\n"))
    assert points(history) == {
        "a": spelled(enumerate([2**63 - 1, -(2**63)])),
        "b": spelled(enumerate([2.0**63, 1e30])),
        "c": spelled(enumerate([1, 0])),
    }


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("utf-16-le", "😀\ud800a\udc00".encode("utf-16-le", "surrogatepass")),
        ("utf-16-be", "é\ud800".encode("utf-16-be", "surrogatepass")),
        ("utf-32-be", "😀".encode("utf-32-be") + b"\0\x11\0\0"),
        ("cp1252", bytes(range(0x80, 0xC0)) + b"\xff"),
    ],
)
def test_a_name_is_decoded_as_python_does_with_replacement(save, encoding, name):
    header = "\ufeffstep,".encode(encoding, "ignore")
    history = steptally.read(save(header + name + "\n0,1\n".encode(encoding)))
    assert history.names == [name.decode(encoding, "replace")]


class TestTimes:
    MOMENTS = (
        datetime(2024, 2, 1, 0, 5, 6, tzinfo=timezone.utc),
        datetime(2024, 2, 29, 12, 30, 0, tzinfo=timezone.utc),
        datetime(2031, 12, 31, 23, 59, 59, tzinfo=timezone.utc),
    )

    @pytest.mark.parametrize(
        "spell",
        [
            *(
                lambda moment, form=form: moment.strftime(form)
                for form in [
                    "%Y-%m-%dT%H:%M:%SZ",
                    "%Y/%m/%d %H:%M:%S.%f",
                    "%d.%m.%Y %H:%M:%S",
                    "%d/%m/%y %H:%M:%S",
                    "%m/%d/%Y %I:%M:%S %p",
                    "%a, %d %b %Y %H:%M:%S GMT",
                    "%B %d, %Y %H:%M:%S",
                ]
            ),
            lambda moment: moment.astimezone(timezone(-timedelta(hours=3, minutes=30))).isoformat(),
            lambda moment: moment.timestamp(),
            lambda moment: int(moment.timestamp()) * 1000,
            lambda moment: int(moment.timestamp()) * 10**9,
        ],
    )
    def test_dates_and_timestamps_become_wall_times(self, save, spell):
        lines = "".join(f"{spell(moment)};1\n" for moment in self.MOMENTS)
        history = steptally.read(save("Time;loss\n" + lines))
        assert history.names == ["loss"]
        assert history["loss"].wall_times == [moment.timestamp() for moment in self.MOMENTS]

    @pytest.mark.parametrize(
        ("text", "iso"),
        [
            ("2024-02-28T24:00:00Z", "2024-02-29T00:00+00:00"),
            ("2016-12-31 23:59:60", "2017-01-01T00:00+00:00"),
            ("2024-02-29 10:00:00,25 +0100", "2024-02-29T10:00:00.250+01:00"),
            ("THURSDAY, FEB. 29, 2024, 12:05\u202fam GMT+5:30", "2024-02-29T00:05+05:30"),
            ("2024-Feb-29_13:05 PM", "2024-02-29T13:05+00:00"),
            ("1-mar-69", "1969-03-01T00:00+00:00"),
        ],
    )
    def test_rarer_spellings_of_a_date(self, save, text, iso):
        history = steptally.read(save(f"date;loss\n{text};1\n"))
        assert history["loss"].wall_times == [datetime.fromisoformat(iso).timestamp()]

    @pytest.mark.parametrize(
        "text", ["1.2.3", "1-2-345", "may512", "2023-02-29", "2024-01-01 12:75", "2024-01-01 lr"]
    )
    def test_what_only_resembles_a_date_is_text(self, save, text):
        history, _ = read_with_warnings(save(f"version;loss\n{text};1\n"))
        assert math.isnan(history["loss"].wall_times[0])

    def test_dates_that_read_two_ways_are_left_out_and_told(self, save):
        history, (warning,) = read_with_warnings(save("day,a\n01/01/2024,1\n01/02/2024,2\n"))
        assert "line 3" in warning and "the day or the month may come first" in warning
        assert history["a"].values == [1, 2] and math.isnan(history["a"].wall_times[0])

    def test_a_duration_stays_a_series(self, save):
        assert steptally.read(save("step,time\n0,1.5\n")).names == ["time"]


class TestJsonLines:
    def test_what_json_dumps_writes_reads_back(self, save):
        name = 'é"\\\n😀'
        rows = [
            {"global_step": 5, "epoch": 0.5, "val": {"top": {"1": 0.5}}, name: -math.inf},
            {
                "global_step": 6,
                "epoch": 1,
                "val": {"top": {"1": math.nan}},
                "n": 10**30,
                name: None,
            },
            {"n": "Infinity", "done": True},
        ]
        history = steptally.read(save("".join(json.dumps(row) + "\n" for row in rows)))
        assert history.format == "jsonl"
        assert points(history) == {
            "val/top/1": spelled([(5, 0.5), (6, math.nan)]),
            name: spelled([(5, -math.inf)]),
            "n": spelled([(6, 1e30), (6, math.inf)]),
            "done": spelled([(6, 1)]),
        }
        assert history["val/top/1"].epochs == [0, 1]
        for told in ("line 1: a fractional epoch", "line 2: a null", "line 3: no step"):
            assert told in notes(history)

    @pytest.mark.parametrize(
        "content",
        [
            '{"a": 1.234}\r\n\r\n{"a": 2.5}'.encode("utf-16"),
            '\ufeff[\n  {"a": 1.234},\n  {"a": 2.5}\n]\n',
            "{'a': 1.234, 'b': None}\n{'a': np.float64(2.5)}\n",
        ],
    )
    def test_other_ways_to_write_an_object_a_line_are_read(self, save, content):
        assert points(steptally.read(save(content))) == {"a": [(0, "1.234"), (1, "2.5")]}

    def test_lines_and_values_that_are_left_out_are_told(self, save):
        content = 'Starting\n{"a": 1, "l": [1, ["]"]]}\n{"a": 2, "b\n{"a": 3, "a": 4}\n{"a": 5'
        history, warnings = read_with_warnings(save(content))
        assert points(history) == {"a": [(0, "1"), (1, "4")]}
        told = [
            "line 1 and 1 more: left out",
            "line 5: left out, being cut",
            "line 4: a name",
            '"l"',
        ]
        assert [part in warning for part, warning in zip(told, warnings)] == [True] * 4
