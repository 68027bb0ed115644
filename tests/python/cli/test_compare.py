import itertools
import json
import resource

from hypothesis import given, settings
from hypothesis import strategies as st

from support.program import call, call_json, write_run, write_table


def test_only_what_differs_is_shown_unless_all_is_asked_for(tmp_path):
    a = write_run(tmp_path / "a", [{"loss": 2.0, "n": 5}], config={"lr": 0.1, "seed": 1})
    b = write_run(
        tmp_path / "b", [{"loss": 1.5, "n": 5, "new": 1}], config={"lr": 0.2, "seed": 1, "x": "y"}
    )
    assert [line.split() for line in call("compare", a, b).stdout.splitlines() if line] == [
        ["config", "a", "b"],
        ["lr", "0.1", "0.2"],
        ["x", "-", "y"],
        ["1", "setting", "is", "the", "same"],
        ["last", "value", "a", "b"],
        ["loss", "2", "1.5", "-25.0%"],
        ["new", "-", "1"],
        ["1", "last", "value", "is", "the", "same"],
    ]
    compared = call_json("compare", a, b, "--all")
    assert compared["config"] == {"lr": [0.1, 0.2], "seed": [1, 1], "x": [None, "y"]}
    assert compared["results"]["new"] == [None, {"step": 0, "value": 1}]
    assert list(compared["results"]) == ["loss", "n", "new"]


def test_exact_names_the_first_step_that_differs_by_one_bit(tmp_path):
    rows = [{"loss": 0.3, "seconds": 1.0} for _ in range(100)]
    a, same = write_run(tmp_path / "a", rows), write_run(tmp_path / "same", rows)
    rows[41]["loss"], rows[10]["seconds"] = 0.1 + 0.2, 2.0
    b = write_run(tmp_path / "b", rows)
    assert "exactly the same" in call("compare", "--exact", a, same).stdout
    assert "step 10" in call("compare", "--exact", a, same, b, status=1).stdout
    assert call("compare", "--exact", a, b, "-x", "sec*", status=1).stdout.endswith(
        'a and b first differ at step 41: "loss" is 0.3 in a and 0.30000000000000004 in b.\n'
    )


def test_exact_takes_nans_as_equal_and_tells_large_ints_apart(tmp_path):
    a = write_table(tmp_path / "a.csv", x=["nan", "3", 2**60])
    b = write_table(tmp_path / "b.csv", x=["NaN", "3.0", 2**60 + 1])
    (found,) = call_json("compare", "--exact", a, b, status=1)["differences"]
    assert (found["step"], found["values"]) == (2, [2**60, 2**60 + 1])


SERIES = st.dictionaries(st.integers(0, 12), st.integers(0, 1), min_size=1)
RUNS = st.dictionaries(st.sampled_from("xyz"), SERIES, min_size=1)
EDITS = st.lists(
    st.tuples(st.sampled_from("xyz"), st.integers(0, 12), st.integers(0, 1)), max_size=3
)


@settings(max_examples=150)
@given(RUNS, EDITS, st.booleans())
def test_exact_does_not_depend_on_how_points_are_grouped(tmp_path_factory, run, edits, swap):
    points = {(name, step): value for name in run for step, value in run[name].items()}
    edited = points | {(name, step): value for name, step, value in edits}
    by_step = sorted(points.items(), key=lambda item: item[0][1])
    tables = [
        [
            {"step": step, **{name: value for (name, _), value in group}}
            for step, group in itertools.groupby(by_step, lambda item: item[0][1])
        ],
        [{"step": step, name: value} for (name, step), value in sorted(edited.items())],
    ]
    paths = [tmp_path_factory.getbasetemp() / f"grouped{side}.jsonl" for side in (swap, not swap)]
    for path, rows in zip(paths, tables):
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))

    differing = [
        step for (name, step), value in edited.items() if points.get((name, step)) != value
    ]
    compared = call_json("compare", "--exact", *sorted(paths), status=int(bool(differing)))
    assert [found["step"] for found in compared["differences"]] == sorted(differing)[:1]


def test_more_runs_are_compared_than_files_can_be_open(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))

    runs = [write_run(tmp_path / str(run), [{"loss": 1 + (run == 30)}]) for run in range(32)]
    compared = call_json("compare", "--exact", *runs, status=1, preexec_fn=limit_files)
    assert compared["differences"] == [
        {"run": str(runs[30]), "step": 0, "name": "loss", "values": [1, 2]}
    ]
