"""Plays tests/cases.jsonl on some ranks, and compares each run log with the case, to the bit."""

import json
import struct
import warnings

import steptally
from support.paths import ROOT

CASES = [json.loads(line) for line in (ROOT / "tests" / "cases.jsonl").read_text().splitlines()]


def bits(number):
    """Equal only for numbers of one type and the same bits, or for two NaNs."""
    is_real_float = isinstance(number, float) and number == number
    return type(number), struct.pack("d", number) if is_real_float else repr(number)


def special(value):
    return float(value) if value in ("NaN", "Infinity", "-Infinity") else value


def play(rank, case, folder):
    """Ranks beyond those of the case log nothing, and only close."""
    calls = case["ranks"][rank] if rank < len(case["ranks"]) else []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(NaN|nan|finite)", steptally.Warning)
        try:
            with steptally.Run(folder, **case.get("options", {})) as run:
                for method, *arguments in calls:
                    has_options = arguments and isinstance(arguments[-1], dict)
                    options = arguments.pop() if has_options else {}
                    getattr(run, method)(*map(special, arguments), **options)
        except steptally.Error as error:
            return type(error).__name__
    return run.step, run.epoch


def check_cases(ranks, parent_folder):
    for number, case in enumerate(CASES):
        if len(case["ranks"]) > ranks.world_size:
            continue
        folder = parent_folder / str(number)
        outcomes = ranks.run(play, case, folder)
        assert outcomes == [case.get("raises", outcomes[0])] * ranks.world_size, case["name"]
        assert "raises" in case or isinstance(outcomes[0], tuple), case["name"]
        history = steptally.read(folder)
        found = {
            name: list(zip(history[name].steps, map(bits, history[name].values)))
            for name in history.names
        }
        expected = {
            name: [(step, bits(special(value))) for step, value in points]
            for name, points in case["expect"].items()
        }
        assert found == expected, f"{case['name']}: {found}"
