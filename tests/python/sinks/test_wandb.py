"""The W&B sink with the real SDK, offline. Each job is a process with only loopback."""

import html
import io
import json
import math
from types import SimpleNamespace

import pytest
from PIL import Image

import steptally
from support import wandb_sdk
from support.program import PROGRAM

FIRST_JOB = """
    import io, math, os, signal, sys, time, steptally
    from PIL import Image

    def state():
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        return [vars(sys.stdout).copy(), sys.exit, sys.excepthook, handlers, dict(os.environ)]

    before = state()
    config = {"lr": 0.1, "net": {"depth": 2}, "api_key": "hunter2"}
    with steptally.Run("own", sinks=["wandb:digits"], config=config) as run:
        run.log_dict({"loss": 0.1, "_step": 7, "odd": -math.inf})
        run.log("tokens", 2**60 + 1, reduce="sum", on_epoch=False)
        run.log("acc", 0.5, on_step=False, on_epoch=True)
        run.commit()
        run.log("loss", 0.2)
        for value in (1, 2, 2):
            run.log("spread", value, reduce="histogram")
        run.log_text("loss", "<script>é</script>")
        run.log_text("loss", "second")
        run.log_table("samples", [{"in": "a", "out": 1}, {"in": None, "out": "b"}])
        run.log_image("../../digit", Image.new("RGB", (3, 2), "red"), caption="red")
        for shade in range(109):
            run.log_image("many", Image.new("L", (1, 1), shade))
        run.log_text("語" * 100, "too long for a file's name")
        run.commit()
        run.end_epoch()
        if (child := os.fork()) == 0:
            sys.exit()
        os.waitpid(child, 0)
    assert state() == before and "wandb" not in sys.modules

    try:
        with steptally.Run("own", sinks=["wandb"], config={**config, "lr": 0.2}) as run:
            run.rewind(1)
            run._log_buckets("fine", list(range(1501)), [2] * 1500, 0.0, 1500.0, 1.0)
            run.log("loss", 0.3)
            run.commit()
            raise KeyError
    except KeyError:
        pass

    with steptally.Run("parted", sinks=["wandb"]) as run:
        run.log_dict({"loss": 1, "epoch": 3})
        run.commit(9)
        with steptally.Run("parted", part="eval") as part:
            part.log("acc", 0.5)
            part.commit(4)
    with steptally.Run("parted", part="test") as part:
        part.log("acc", 0.75)
        part.commit(9)
"""

# The second and third run's W&B runs end before they do: by hand, and by the SDK's exit hook.
PROGRAM_WITH_RUNS = """
    import sys, time, steptally

    def deliver(run, theirs, **row):
        count = theirs.step
        run.log_dict(row)
        run.commit()
        while theirs.step == count:
            time.sleep(0.01)

    last = steptally.Run("last", sinks=["wandb"])
    import wandb

    theirs = wandb.init(id="shared", config={"lr": 1, "token": "theirs"})
    theirs.define_metric("*", step_metric="epoch")
    theirs.log({"score": 1, "epoch": 10})
    with steptally.Run("shared", sinks=["wandb"], config={"lr": 2, "token": "x", "n": 3}) as run:
        run.log("loss", 0.5)
    theirs.log({"score": 2, "epoch": 11})
    assert wandb.run is theirs and theirs.config.token == "theirs"
    theirs.finish(3)

    theirs = wandb.init(id="numbered", project="team")
    theirs.log({"score": 1}, step=0)
    with steptally.Run("numbered", sinks=["wandb"]) as run:
        for step in range(3):
            run.log("loss", step)
            run.commit()
    theirs.log({"score": 2}, step=1)
    theirs.finish()

    theirs = wandb.init(id="early")
    with steptally.Run("early", sinks=["wandb"]) as run:
        theirs.finish()
        run.log("loss", 0)
        run.commit()
        run.log("loss", 1)

    deliver(last, wandb.init(id="last"), loss=0)
    last.log("loss", 1)
    last.commit()
"""

KILLED_JOB = """
    import glob, os, time, steptally
    run = steptally.Run("killed", sinks=["csv", "wandb"], config={"lr": 1})
    for step in range(300):
        run.log("loss", step)
        run.commit()
    run.flush()
    while not any(b"digits" in open(f, "rb").read() for f in glob.glob("killed/.sinks/*.position")):
        time.sleep(0.01)
    os.kill(os.getpid(), 9)
"""


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wandb")
    first = wandb_sdk.run_script(folder, FIRST_JOB, WANDB_ENTITY="lab", WANDB_TAGS="a,b")
    program = wandb_sdk.run_script(folder, PROGRAM_WITH_RUNS, WANDB_SILENT="true")

    hanging = tmp_path_factory.mktemp("hanging")
    (hanging / "wandb.py").write_text("import time; time.sleep(60)")
    job = {"PYTHONPATH": str(hanging), "WANDB_PROJECT": "digits", "_STEPTALLY_WAIT_SCALE": "0.001"}
    wandb_sdk.run_script(folder, KILLED_JOB, status=-9, **job)
    syncs = [
        wandb_sdk.call(folder, PROGRAM, "sync", "killed", *options).stdout
        for options in [(), (), ("--to", "wandb")]
    ]

    files = {}
    for file in wandb_sdk.read_runs(folder):
        files.setdefault(file.info["run_id"], []).append(file)

    def of(name, suffix=""):
        return files[steptally.read(folder / name).run_id + suffix]

    return SimpleNamespace(
        folder=folder, first=first, program=program, syncs=syncs, files=files, of=of
    )


def pairs(files, axis, name):
    return [(row[axis], row[name]) for file in files for row in file.rows if name in row]


def axes(file):
    return {m.get("name") or m["glob_name"]: m.get("step_metric") for m in file.metrics}


def test_rows_are_exact_and_an_epochs_row_keeps_its_step(jobs):
    file = jobs.of("own")[0]
    assert [(row["_step"], row["step"]) for row in file.rows] == [(0, 0), (1, 1), (2, 1)]
    first, _, last = file.rows
    assert (first["loss"], first["tokens"], first["odd"]) == (0.1, 2**60 + 1, -math.inf)
    assert (first["steptally/_step"], first["epoch"], last["acc"]) == (7, 0, 0.5)
    assert first["_timestamp"] == steptally.read(jobs.folder / "own")["loss"].wall_times[0]
    assert axes(file) == {"step": None, "*": "step"}


def test_the_run_obeys_the_variables_and_has_the_config_without_secrets(jobs):
    file = jobs.of("own")[0]
    info = [file.info[field] for field in ("entity", "project", "display_name", "tags")]
    assert info == ["lab", "digits", "own", ["a", "b"]]
    assert file.config == {"lr": 0.1, "net": {"depth": 2}, "api_key": "***"}
    written = [path for path in (jobs.folder / "wandb").rglob("*") if path.is_file()]
    assert written and not any(b"hunter2" in path.read_bytes() for path in written)


def test_media_arrive_as_the_sdks_own_kinds(jobs):
    file = jobs.of("own")[0]
    row = file.rows[1]

    def content(key):
        return (file.files / row[key]["path"]).read_bytes()

    bins, counts = row["spread"]["bins"], row["spread"]["values"]
    assert (bins[0], bins[-1], counts[0], counts[-1], sum(counts)) == (1, 2, 1, 2, 3)
    page = content("loss/text").decode()
    assert html.escape("<script>é</script>") in page and "second" in page and row["loss"] == 0.2
    table = {"columns": ["in", "out"], "data": [["a", 1], [None, "b"]]}
    assert json.loads(content("samples")) == table
    image = Image.open(io.BytesIO(content("../../digit")))
    assert (image.size, image.getpixel((0, 0))) == ((3, 2), (255, 0, 0))
    assert row["../../digit"]["caption"] == "red"
    assert (row["many"]["count"], row["many/2"]["count"]) == (108, 1)


def test_the_job_hears_only_of_what_is_left_out(jobs):
    assert jobs.first.stdout == "" and "wandb: " not in jobs.first.stderr
    assert jobs.first.stderr.count('the sink "wandb"') == 1
    assert 'leaves out some texts, such as "語' in jobs.first.stderr


def test_a_reopened_run_continues_and_a_rollback_repeats_steps(jobs):
    first, second = jobs.of("own")
    assert pairs([first, second], "step", "loss") == [(0, 0.1), (1, 0.2), (1, 0.3)]
    assert (second.info["project"], second.config["lr"]) == ("digits", 0.2)
    assert second.info["resume"]
    assert (first.exit_code, second.exit_code) == (0, 1)


def test_parts_arrive_during_and_after_the_run_and_add_no_epoch(jobs):
    files = jobs.of("parted")
    assert pairs(files, "step", "acc") == [(4, 0.5), (9, 0.75)]
    assert pairs(files, "step", "epoch") == [(9, 3)]


def test_more_than_512_buckets_are_joined(jobs):
    fine = jobs.of("own")[1].rows[0]["fine"]
    assert (fine["bins"], fine["values"]) == (list(range(0, 1501, 3)), [6] * 500)


def test_the_programs_run_keeps_its_axes_its_config_and_its_end(jobs):
    (file,) = jobs.files["shared"]
    assert pairs([file], "steptally/step", "loss") == [(0, 0.5)]
    assert pairs([file], "epoch", "score") == [(10, 1), (11, 2)]
    assert (axes(file)["*"], axes(file)["loss"]) == ("epoch", "steptally/step")
    assert (file.config, file.exit_code) == ({"lr": 1, "token": "theirs", "n": 3}, 3)


def test_a_program_that_numbers_its_rows_loses_none(jobs):
    (theirs,), (ours,) = jobs.files["numbered"], jobs.of("numbered", "-apart")
    assert pairs([theirs], "_step", "score") == [(0, 1), (1, 2)]
    assert pairs([ours], "step", "loss") == [(0, 0), (1, 1), (2, 2)]
    assert ours.info["project"] == "team"
    assert "gives step=" in jobs.program.stderr
    assert jobs.program.stderr.count('the sink "wandb"') == 1


@pytest.mark.parametrize("name", ["early", "last"])
def test_rows_after_the_programs_run_has_ended_continue_it(jobs, name):
    assert pairs(jobs.files[name], "steptally/step", "loss") == [(0, 0), (1, 1)]


def test_sync_sends_a_killed_run_once_to_the_jobs_project(jobs):
    (file,) = jobs.of("killed")
    assert pairs([file], "step", "loss") == [(step, step) for step in range(300)]
    assert (file.info["project"], file.config, file.exit_code) == ("digits", {"lr": 1}, 1)
    first, again, named = jobs.syncs
    assert "csv is up to date" in first and "wandb is up to date: sent 300 rows" in first
    assert "wandb is up to date\n" in again and named == "wandb is up to date\n"
