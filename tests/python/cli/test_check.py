import math
import random
import time

import pytest

import steptally
from support.paths import ROOT
from support.program import call, call_json, write_run, write_table
from support.runlog import RunLog
from support.thread_ranks import run_on_threads

pytestmark = pytest.mark.filterwarnings("ignore::steptally.Warning")
NAN = float("nan")


def problems(*arguments):
    return call_json("check", *arguments, status=1)["problems"]


def places(*arguments):
    return [(found["kind"], found["name"], found["step"]) for found in problems(*arguments)]


def noisy_loss(count):
    generator = random.Random(3)
    return [(0.3 + 2 * math.exp(-n / 300)) * generator.lognormvariate(0, 0.2) for n in range(count)]


def test_the_usual_shapes_of_a_healthy_run_are_no_problem(tmp_path):
    steps = range(5000)
    table = write_table(
        tmp_path / "t.csv",
        loss=noisy_loss(len(steps)),
        stepped_lr=[0.1 ** (1 + n // 1660) for n in steps],
        restarted_lr=[(1 + math.cos(math.pi * (n % 1000) / 1000)) / 2 for n in steps],
        warmed_lr=[min(n / 500, 1) for n in steps],
        batch_size=[5 if n % 47 == 46 else 32 for n in steps],
        accuracy=[31 / 32 if n % 400 == 399 else 1.0 for n in steps],
        overflow=[int(n % 900 == 899) for n in steps],
        tokens=[4096 * n for n in steps],
    )
    assert call("check", table).stdout.endswith("no problems in 5,000 rows with 40,000 points\n")


def test_spikes_are_named_by_the_first_and_the_largest(tmp_path):
    loss = noisy_loss(5000)
    loss[2000:2003] = [9.0, 12.0, 8.0]
    loss[4999] = 80.0
    table = write_table(tmp_path / "t.csv", loss=loss, other=[1] * 5000)
    assert places(table) == [("spike", "loss", 2001)]
    assert "the largest of 2 spikes is 80 at step 4999" in call("check", table, status=1).stdout
    call("check", table, "--ignore", "stall,spike")
    call("check", table, "--exclude", "lo*")
    call("check", table, "--metric", "other")


def test_times_and_the_machines_load_may_spike_unless_they_are_asked_for(tmp_path):
    own = ["system/reward", "x/max_rank_error"]
    bursty = ["system/cpu_percent/max", "system/gpu0/power_watts", "time/data"]
    column = [1000 if step == 150 else 1 + step % 2 for step in range(300)]
    names = [*own, *bursty, "x/max_rank_step"]
    table = write_table(tmp_path / "t.csv", **dict.fromkeys(names, column))
    assert sorted(places(table)) == [("spike", name, 150) for name in own]
    assert {name for _, name, _ in places(table, "--metric", "*")} == {*own, *bursty}


def test_a_nan_is_told_once_for_all_quantiles_and_ranks_of_its_metric(tmp_path):
    def job(rank):
        with steptally.Run(tmp_path) as run:
            for across in None, "spread", "each":
                run.log(str(across), NAN, reduce=("p50", "p99.9"), across=across, on_epoch=True)

    run_on_threads(2, job)
    assert sorted(name for _, name, _ in places(tmp_path)) == ["None", "each", "spread"]


def test_the_first_nan_is_told_once_with_its_step_and_rank(tmp_path):
    with steptally.Run(tmp_path) as run:
        for step in range(10):
            run.log('the "loss"', NAN if step >= 6 else 1.0, on_epoch=True, reduce=["mean", "max"])
            run.log("skipped", math.inf if step == 8 else 1.0, nonfinite="skip")
            run.commit()
    first, second = problems(tmp_path)
    assert first == {
        "kind": "nonfinite",
        "name": 'the "loss"',
        "step": 6,
        "rank": 0,
        "message": '"the "loss"" was NaN at step 6 on rank 0',
    }
    assert (second["name"], second["step"]) == ("skipped", 8)


def diverge(rank, folder):
    with steptally.Run(folder, config={"lr": 0.1}) as run:
        for step in range(4):
            run.log('the "loss" on rank 7', NAN if (step, rank) == (1, 11) else 1.0)
            run.log("größe", math.inf if (step, rank) == (2, 1) else 1.0, nonfinite="skip")
            run.commit()


@pytest.mark.parametrize("writer", ["today", "first release"])
def test_a_nans_name_and_rank_are_fields_also_after_an_import(tmp_path, writer):
    expected = [('the "loss" on rank 7', 11), ("größe", 1)]
    run = tmp_path / "run"
    run.mkdir()
    if writer == "today":
        run_on_threads(12, diverge, run)
        assert RunLog(run).subjects == expected
    else:
        golden = ROOT / "tests" / "golden" / "v1-nonfinite.tally"  # From diverge, too.
        (run / "run.tally").write_bytes(golden.read_bytes())
        assert RunLog(run).subjects == []
    call("import", run, tmp_path / "copy")
    assert RunLog(tmp_path / "copy").subjects == expected
    for path in run, tmp_path / "copy":
        for told in problems(path), call_json("show", path)["events"], steptally.read(path).events:
            assert [(each["name"], each["rank"]) for each in told] == expected
        assert places(path, "--exclude", "the*") == [("nonfinite", "größe", 2)]


def test_an_event_has_only_the_fields_that_apply_to_it(tmp_path):
    write_run(tmp_path, [{"loss": 1.0}], config={"model": {"depth": 2}})
    write_run(tmp_path, [{"loss": 1.0}], config={"model": {"depth": 3}})
    read = {event["kind"]: event for event in steptally.read(tmp_path).events}
    assert read["config"]["name"] == "model/depth"
    assert "rank" not in read["config"]
    assert read["resume"].keys() == {"kind", "step", "wall_time", "message"}
    shown = {e["kind"]: (e["name"], e["rank"]) for e in call_json("show", tmp_path)["events"]}
    assert shown == {"config": ("model/depth", None), "resume": (None, None)}


def test_a_nan_in_another_tools_log_has_a_step_and_no_rank(tmp_path):
    (found,) = problems(write_table(tmp_path / "t.csv", loss=[1, "inf", NAN, NAN]))
    assert found["message"] == '"loss" was infinite at step 1, and not finite at 2 later points'
    assert found["rank"] is None


def test_of_many_problems_of_a_kind_the_earliest_are_printed(tmp_path):
    columns = {f"s{n}": [NAN if step >= 30 - n else 1 for step in range(31)] for n in range(30)}
    table = write_table(tmp_path / "t.csv", **columns)
    lines = call("check", table, status=1).stdout.splitlines()
    assert lines[0].startswith('nonfinite  "s29" was NaN at step 1,')
    assert lines[12].strip() == "and 18 more, which --json lists"
    assert len(problems(table)) == 30


def test_steps_that_go_back_are_a_problem_and_a_rewind_is_none(tmp_path):
    table = write_table(tmp_path / "t.csv", step=[0, 5, 5, 3, 4], loss=[1] * 5)
    assert places(table) == [("backwards", "loss", 3)]
    run = write_run(tmp_path / "run", [{"loss": 1.0}] * 9 + [{"loss": NAN}])
    with steptally.Run(run) as resumed:
        resumed.rewind(4)
        resumed.log("loss", 1.0)
    call("check", run)


def test_a_stall_is_long_for_this_run_and_is_not_the_wait_between_jobs(tmp_path):
    def rows(*times):
        return [{"loss": 1.0, "wall_time": 1.7e9 + seconds} for seconds in times]

    stalled = write_run(tmp_path / "stalled", rows(0, 1, 2, 3, 4003, 4004, 4064))
    assert places(stalled) == [("stall", None, 3)]
    assert "1 h 6 min after step 3" in call("check", stalled, status=1).stdout
    assert places(stalled, "--stall", 30) == [("stall", None, 3), ("stall", None, 5)]
    call("check", write_run(tmp_path / "hourly", rows(0, 3600, 7300, 11000)))
    write_run(tmp_path / "resumed", rows(0, 1, 2))
    call("check", write_run(tmp_path / "resumed", rows(90000, 90001)))


def test_a_live_run_that_has_gone_silent_is_stalled(tmp_path):
    with steptally.Run(tmp_path) as run:
        run.log("loss", 1.0)
        run.commit()
        call("check", tmp_path)
        time.sleep(0.1)
        assert "the run is open" in problems(tmp_path, "--stall", 0.05)[0]["message"]


def test_a_failure_is_told_with_its_reason(tmp_path):
    with pytest.raises(RuntimeError), steptally.Run(tmp_path):
        raise RuntimeError("out of memory on device 3")
    (found,) = problems(tmp_path)
    assert found["kind"] == "failed"
    assert "out of memory on device 3" in found["message"]


def test_damage_is_a_problem_and_the_rest_is_still_read(tmp_path):
    log = write_run(tmp_path, [{"loss": 1.0}] * 1000) / "run.tally"
    content = bytearray(log.read_bytes())
    content[len(content) // 2] ^= 0xFF
    log.write_bytes(content)
    checked = call_json("check", tmp_path, status=1)
    assert [found["kind"] for found in checked["problems"]] == ["damage"]
    assert 900 < checked["rows"] < 1000
    assert checked["problems"][0]["message"] in call("show", tmp_path).stderr


def test_a_text_column_is_told_but_is_no_problem_as_a_stray_cell_is(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("step,phase,loss\n0,fit,1.5\n1,val,0.5\n2,fit,0.4\n")
    assert 'the column "phase"' in call("check", table).stderr
    table.write_text("step,loss\n0,1.5\n1,oops\n2,0.4\n")
    assert [problem["kind"] for problem in problems(table)] == ["damage"]
