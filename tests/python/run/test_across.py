"""Series that tell the ranks apart. test_model.py checks them on random jobs too."""

import math

import pytest

import steptally
from support.program import call_json
from support.thread_ranks import run_on_threads


def test_ties_nans_and_silent_ranks(tmp_path):
    def train(rank):
        with steptally.Run(tmp_path) as run:
            run.log("tie", [5, 2, 5, 2][rank], reduce="sum", across="spread")
            run.log("close", [2.0**53, 2**53 + 1, 0, 0][rank], reduce="max", across="spread")
            for name in ("spread", "each"):
                run.log(name, [1, math.nan, 3, math.nan][rank], across=name)
            if rank % 2:
                run.log("odd", rank, reduce=("max",), across="each", on_epoch=True)
                run.log("tokens", rank, reduce="rate", across="spread")
        return run.logged_metrics

    with pytest.warns(steptally.Warning, match="NaN"):
        row, *others = run_on_threads(4, train)
    assert all(repr(other) == repr(row) for other in others)

    def spread(name):
        return [row[f"{name}/{end}"] for end in ("min", "mean", "max", "min_rank", "max_rank")]

    assert repr(spread("tie")) == "[2, 3.5, 5, 1, 0]"
    assert repr(spread("spread")) == "[nan, nan, nan, 1, 1]"
    assert spread("close")[3:] == [2, 1]
    assert repr([row[f"each/rank{rank}"] for rank in range(4)]) == "[1.0, nan, 3.0, nan]"
    assert {name: value for name, value in row.items() if name.startswith("odd")} == {
        f"odd/max/rank{rank}_{window}": rank for rank in (1, 3) for window in ("step", "epoch")
    }
    least, mean, most, *ranks = spread("tokens")
    assert (mean / least, most / least, *ranks) == pytest.approx((2, 3, 1, 3))
    found = call_json("check", tmp_path, status=1)["problems"]
    assert sorted((one["name"], one["rank"]) for one in found) == [("each", 1), ("spread", 1)]


@pytest.mark.parametrize(
    ("options", "taken"),
    [
        ({"across": "spread"}, "x/max_rank"),
        ({"across": "each"}, "x/rank0"),
        ({"across": "spread", "reduce": ("sum", "rate"), "on_epoch": True}, "x/sum/min_epoch"),
    ],
)
def test_a_name_that_they_take_is_refused_in_either_order(options, taken):
    calls = [lambda run: run.log("x", 1, **options), lambda run: run.log(taken, 1)]
    for first, second in (calls, calls[::-1]):
        with steptally.Run() as run:
            first(run)
            with pytest.raises(ValueError, match=f'"{taken}" already belongs'):
                second(run)


def test_ranks_that_clash_or_disagree_are_named():
    def train(rank, *calls):
        with pytest.raises(steptally.SyncError) as raised, steptally.Run() as run:
            run.log(calls[rank][0], 1, across=calls[rank][1])
            run.commit()
        return str(raised.value)

    for message in run_on_threads(2, train, ("x", "each"), ("x/rank1", None)):
        assert 'both give the series "x/rank1"' in message
    for message in run_on_threads(2, train, ("x", "each"), ("x", "spread")):
        assert 'across="each" on rank 0 and with across="spread" on rank 1' in message


def test_the_longest_name_of_a_series():
    options = {"across": "spread", "reduce": ("sum",), "on_epoch": True}
    room = 4112 - len("/sum/min_rank_epoch")
    with steptally.Run() as run:
        with pytest.raises(ValueError, match="4112 bytes"):
            run.log("x" * (room + 1), 1, **options)
        run.log("x" * room, 1, **options)
    assert max(map(len, run.logged_metrics)) == 4112


def test_at_another_world_size_the_open_windows_are_dropped(tmp_path):
    def train(rank, state):
        with steptally.Run(tmp_path) as run:
            if state:
                run.load_state_dict(state)
            for across in ("spread", "each"):
                run.log(across, rank + 1, reduce="sum", across=across, on_step=False, on_epoch=True)
            run.flush()
            state = run.state_dict()
        return state, run.logged_metrics

    state, _ = run_on_threads(3, train, None)[0]
    with pytest.warns(steptally.Warning) as caught:
        same, fewer = (run_on_threads(size, train, state)[0][1] for size in (3, 2))
    assert any("across" in str(warning.message) for warning in caught)
    assert (same["spread/max"], same["each/rank2"]) == (6, 6)
    assert (fewer["spread/max"], fewer["each/rank1"], "each/rank2" in fewer) == (2, 2, False)
