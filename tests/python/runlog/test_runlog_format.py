"""A reader written from docs/format.md and the heads that it links to agrees with the library."""

import math
import random
import struct
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steptally
from support.paths import ROOT
from support.program import call
from support.runlog import RunLog, crc

GOLDEN = ROOT / "tests" / "golden" / "v1.tally"
GOLDEN_STEPS = [0, 1, 2, 3, 4, 5, 9, 7]


def test_the_checksum_is_the_one_that_the_page_names():
    assert crc(b"123456789") == struct.pack("<I", 0xE3069283)


def test_the_golden_file_reads_as_the_page_says():
    log = RunLog(GOLDEN)
    assert log.series("loss") == [(step, 1 / (step + 0.7)) for step in GOLDEN_STEPS]
    assert log.series("accuracy") == [(step, step / 4) for step in GOLDEN_STEPS]
    assert log.series("every third") == [(2, -2), (5, -5)]
    assert log.totals == {"tokens"}
    assert log.config == {
        "lr": 0.125,
        "model/depth": -12,
        "model/name": "größe",
        "amp": True,
        "betas": [0.9, 0.95],
        "a\\/b": None,
    }
    assert log.events == [("config", 5, "lr changed from 0.25 to 0.125")]
    assert log.outcomes == ["failed", "finished"]
    assert (log.counters, log.digests, log.damage) == ((77, 8, 76), 3, 0)


def test_the_library_reads_the_golden_file():
    history = steptally.read(GOLDEN)
    assert list(history["tokens"].steps) == GOLDEN_STEPS
    assert list(history["tokens"].values) == [step * 1000 for step in GOLDEN_STEPS]


def test_both_readers_read_the_golden_file_of_a_run_that_went_back():
    path = GOLDEN.with_name("v1-going-back.tally")
    log, loss = RunLog(path), steptally.read(path)["loss"]
    expected = [(step, step / 4) for step in range(2, 11)]
    assert log.series("loss") == list(zip(loss.steps, loss.values)) == expected
    assert (len(log.cuts), log.standings, len(log.loads)) == (19, 3, 1)
    assert set(log.changes) == {"lr changed from 0.5 to 0.25"}


def test_both_readers_read_the_golden_file_with_rows_aside():
    path = GOLDEN.with_name("v1-aside.tally")
    log, history = RunLog(path), steptally.read(path)
    assert [row.step for row in log.rows if row.sequence in log.aside] == [70, 50]
    assert log.series("loss") == [(0, 0.5), (1, 0.25)]
    expected = [(70, 1.5), (50, -2)]
    assert log.series("own") == expected
    assert sorted(zip(history["own"].steps, history["own"].values)) == sorted(expected)
    assert [(item["step"], item["text"]) for item in history.media["note"]] == [(60, "größe")]
    assert log.counters[0] == 2
    call("check", path)  # Steps that go back are no problem in such rows.


def test_both_readers_lose_the_same_rows_to_a_flipped_byte(tmp_path):
    whole, path = GOLDEN.read_bytes(), tmp_path / "run.tally"
    for at in range(0, len(whole), 7):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        with pytest.warns(steptally.Warning, match="damage"):
            loss = steptally.read(path)["loss"]
        log = RunLog(path)
        assert log.damage == 1
        assert log.series("loss") == list(zip(loss.steps, loss.values))
        assert len(loss.steps) >= len(GOLDEN_STEPS) - 1


numbers = st.integers(-(2**63), 2**63 - 1) | st.floats(width=32) | st.floats()
moves = st.one_of(
    st.tuples(
        st.just("commit"),
        st.integers(0, 20),
        st.dictionaries(st.sampled_from(["a", "b", "c", "é/d"]), numbers, min_size=1),
    ),
    st.tuples(st.sampled_from(["rewind", "save", "load", "reopen"]), st.integers(0, 20), st.none()),
)


@pytest.mark.filterwarnings("ignore::steptally.Warning")
@settings(max_examples=60)
@given(st.lists(moves, min_size=5, max_size=30))
def test_any_history_of_commits_rewinds_and_restores_reads_back(history):
    with tempfile.TemporaryDirectory() as folder:
        run, live, saved = steptally.Run(folder), [], []
        for move, number, values in history:
            if move == "commit":
                run.log_dict(values, reduce="last")
                run.commit(number)
                live.append((number, values))
            elif move == "rewind":
                run.rewind(number)
                live = [row for row in live if row[0] < number]
            elif move == "save":
                saved.append((run.state_dict(), list(live)))
            elif move == "load" and saved:
                state, rows = saved[number % len(saved)]
                run.load_state_dict(state)
                live = list(rows)
            elif move == "reopen":
                run.close()
                run = steptally.Run(folder)
        run.close()
        rows = RunLog(folder).rows
    assert [row.step for row in rows] == [step for step, _ in live]
    for row, (_, values) in zip(rows, live):
        assert row.values.keys() == values.keys()
        for name, value in values.items():
            assert type(row.values[name]) is type(value)
            assert row.values[name] == value or (math.isnan(value) and math.isnan(row.values[name]))


@pytest.mark.filterwarnings("ignore::steptally.Warning")
@pytest.mark.parametrize("seed", range(4))
def test_many_cuts_in_a_long_log_sum_up_as_its_rows_do(seed, tmp_path):
    draw = random.Random(seed)
    run, live, saved = steptally.Run(tmp_path), [], []
    for number in range(120):
        [move] = draw.choices(["commits", "rewind", "save", "load", "reopen"], [4, 3, 2, 3, 0.5])
        if move == "commits":
            for _ in range(draw.choice([1, 20, 700])):
                step = run.step if draw.random() < 0.99 else draw.randrange(3000)
                run.log(draw.choice("abc"), number)
                run.commit(step)
                live.append((step, number))
        elif move == "rewind":
            step = run.step - draw.choice([1, 30, 1000])
            run.rewind(step)
            live = [row for row in live if row[0] < step]
        elif move == "save":
            saved.append((run.state_dict(), list(live)))
        elif move == "load" and saved:
            state, rows = draw.choice(saved)
            run.load_state_dict(state)
            live = list(rows)
        elif move == "reopen":
            run.close()
            run = steptally.Run(tmp_path)
    run.close()
    log = RunLog(tmp_path)  # It checks each digest and standing against the rows.
    assert [(row.step, *row.values.values()) for row in log.rows] == live
    assert log.standings
    assert "missing" not in [kind for kind, _, _ in log.events]


def test_a_long_log_restates_its_names_config_and_last_values(tmp_path):
    with steptally.Run(tmp_path, config={"model": {"depth": 2}, "lr": 0.1}) as run:
        for step in range(4000):
            run.log(f"loss/{step % 3}", 1 / (step + 1))
            run.log("tokens", 7, reduce="total")
            run.commit()
            if step == 2000:
                run.update_config({"model": "small"})
    log = RunLog(tmp_path)
    assert log.digests >= 4
    assert log.config == {"lr": 0.1, "model": "small"}
    assert log.series("tokens")[-1] == (3999, 28000)


def test_a_newer_version_is_refused_by_name_and_never_written_to(tmp_path):
    whole = GOLDEN.read_bytes()
    preamble = whole[:8] + struct.pack("<I", 2)
    newer = preamble + crc(preamble) + whole[16:]
    (tmp_path / "run.tally").write_bytes(newer)
    for open_it in steptally.Run, steptally.read:
        with pytest.raises(steptally.Error, match=r"format version 2.*upgrade steptally"):
            open_it(tmp_path)
    assert (tmp_path / "run.tally").read_bytes() == newer
