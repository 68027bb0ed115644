"""The W&B sink when the SDK is missing, fails, hangs or dies. A stand-in injects the faults."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import steptally
from support.program import PROGRAM, call, refusal, write_run

STAND_IN = """
import json, os, time
from pathlib import Path
from types import SimpleNamespace

def enter(call, **fields):
    Path("pid").write_text(str(os.getpid()))
    fault = Path(f"fault-{call}-{fields.get('step', '')}".rstrip("-"))
    if fault.exists():
        code = fault.read_text()
        fault.unlink()
        exec(code)
    with open("calls", "a") as file:
        print(json.dumps({"call": call, **fields}), file=file)

class errors:
    class UsageError(Exception): pass
    class AuthenticationError(Exception): pass

def init(id, entity, project, **options):
    enter("init", id=id, project=project, resume=options["resume"] or os.environ["WANDB_RESUME"])
    return SimpleNamespace(
        id=id, entity=entity, project=project, offline=False, disabled=False,
        settings=SimpleNamespace(sync_dir=f"folder-{os.getpid()}"),
        config=SimpleNamespace(update=lambda *_, **__: enter("config")),
        define_metric=lambda *_, **__: None,
        status=lambda: enter("status"),
        log=lambda row, commit: enter("log", step=row["step"]),
        finish=lambda code: enter("finish", code=code),
    )

enter("import")
"""
ROWS = [{"loss": step} for step in range(4)]
HANG = "time.sleep(60)"


@pytest.fixture(autouse=True)
def sdk(tmp_path, monkeypatch):
    package = tmp_path / "site" / "wandb"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(STAND_IN)
    (package / "sdk.py").touch()
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    return package


def inject(call, code):
    """For the next such call only."""
    Path(f"fault-{call}").write_text(code)


def calls(kind, field):
    made = map(json.loads, Path("calls").read_text().splitlines())
    return [each[field] for each in made if each["call"] == kind]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_worker_ended():
    try:
        return ") Z " in Path(f"/proc/{Path('pid').read_text()}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize(
    ("place", "fault", "told"),
    [
        ("init", "raise OSError('no route to https://ada:hunter2@host/')", "no route"),
        ("log-2", "raise RuntimeError('busy\\tnow\\n')", "RuntimeError: busy now"),
        ("log-2", "raise ConnectionResetError", "ConnectionResetError"),
        ("status", "raise RuntimeError", "RuntimeError"),
        ("log-0", "os.abort()", "ended unexpectedly"),
        ("finish", "raise RuntimeError", "RuntimeError"),
    ],
)
def test_after_a_failure_each_row_arrives_once(place, fault, told):
    inject(place, fault)
    with pytest.warns(steptally.Warning) as caught:
        write_run("run", ROWS, sinks=["wandb"])
    assert told in str(caught[0].message) and "hunter2" not in str(caught[0].message)
    assert calls("log", "step") == [0, 1, 2, 3]
    assert len(set(calls("init", "id"))) == 1 and calls("finish", "code")[-1] == 0


def test_a_config_that_the_sdk_refuses_costs_no_row():
    inject("config", "raise ValueError('no such artifact')")
    with pytest.warns(steptally.Warning, match="leaves out the config.*no such artifact"):
        write_run("run", ROWS, sinks=["wandb"], config={"data": "wandb-artifact://x"})
    assert calls("log", "step") == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("place", "fault", "told"),
    [
        ("import", "raise ModuleNotFoundError('wandb')", "pip install wandb"),
        ("init", "raise errors.UsageError('No API key')", "No API key"),
    ],
)
def test_without_the_sdk_or_a_login_there_is_one_warning_and_sync_catches_up(place, fault, told):
    inject(place, fault)
    with pytest.warns(steptally.Warning, match=f"has stopped.*{told}") as caught:
        write_run("run", ROWS, sinks=["wandb:digits"])
    assert len(caught) == 1
    inject(place, fault)
    failed = call("sync", "run", "--to", "csv", "--to", "wandb", status=2)
    assert told in failed.stderr and "csv is up to date" in failed.stdout
    assert "wandb is up to date: sent 4 rows" in call("sync", "run").stdout
    assert (calls("log", "step"), calls("init", "project")) == ([0, 1, 2, 3], ["digits"])


@pytest.mark.parametrize("place", ["import", "log-0", "finish"])
def test_a_hanging_sdk_holds_up_neither_the_exit_nor_a_reader_of_the_output(place):
    inject(place, HANG)
    inject("status", "")
    before = "status" if place == "finish" else place
    code = f"""if True:
        import os, time, steptally
        run = steptally.Run("run", sinks=["wandb"])
        run.log("loss", 1)
        run.commit()
        while os.path.exists("fault-{before}"):
            time.sleep(0.01)
    """
    job = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, "_STEPTALLY_WAIT_SCALE": "0.03" if place == "finish" else "0.001"},
        capture_output=True,
        text=True,
        timeout=30,
    )
    assert job.returncode == 0 and "is left behind" in job.stderr
    if place == "finish":
        assert not has_worker_ended()  # It may be uploading.
        os.kill(int(Path("pid").read_text()), 9)
    wait_until(has_worker_ended)
    assert ("`wandb sync folder-" in call("sync", "run").stderr) == (place != "import")
    assert (calls("log", "step"), calls("finish", "code")) == ([0], [0])


def test_the_worker_ends_the_run_of_a_killed_job_whose_fork_lives_on():
    code = """if True:
        import os, sys, time, steptally
        run = steptally.Run("run", sinks=["wandb"])
        run.log("loss", 1)
        run.commit()
        while not os.path.exists("calls") or "status" not in open("calls").read():
            time.sleep(0.01)
        if os.fork():
            os.kill(os.getpid(), 9)
        sys.stdin.read()
    """
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as job:
        assert job.wait() == -9
        wait_until(has_worker_ended)
    assert calls("finish", "code") == [1]


def test_variables_choose_how_a_run_begins_and_another_project_gets_all_of_it(monkeypatch):
    monkeypatch.setenv("WANDB_RUN_ID", "given")
    monkeypatch.setenv("WANDB_RESUME", "never")
    write_run("run", ROWS[:2], sinks=["wandb:one"])
    write_run("run", ROWS[:1], sinks=["wandb:one"])
    call("sync", "run", "--to", "wandb:two")
    assert calls("init", "project") == ["one", "one", "two"]
    assert calls("init", "id") == ["given"] * 3
    assert calls("init", "resume") == ["never", "allow", "never"]
    assert calls("log", "step") == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("name", [(), "wandb"])
def test_a_part_sends_its_rows_to_a_run_that_has_ended(name):
    write_run("run", ROWS[:2], sinks=["wandb:digits"])
    inject("log-1", "raise RuntimeError('busy')")
    with pytest.warns(steptally.Warning, match="busy") as caught:
        write_run("run", ROWS[:3], part="eval", sinks=name)
    assert len(caught) == 1 and calls("log", "step") == [0, 1, 0, 1, 2]
    assert calls("init", "project") == ["digits"] * 2 and len(set(calls("init", "id"))) == 1
    assert calls("finish", "code") == [0, 0]
    assert call("sync", "run").stdout == "wandb is up to date\n"


@pytest.mark.filterwarnings("ignore:continuing the")
def test_a_part_follows_the_run_to_another_project():
    write_run("run", ROWS[:1], sinks=["wandb:one"])
    with steptally.Run("run", part="eval", sinks="wandb") as part:
        part.log("acc", 1)
        part.commit(7)
        wait_until(lambda: 7 in calls("log", "step"))
        steptally.Run("run", sinks="wandb:two").close()
        part.log("acc", 1)
        part.commit(8)
    assert calls("init", "project") == ["one", "one", "two", "two"]
    assert sorted(calls("log", "step")) == [0, 0, 7, 7, 8]


def test_a_run_that_has_only_a_part_ends_as_that_does():
    write_run("run", ROWS, part="eval", sinks="wandb")
    with pytest.raises(KeyError), steptally.Run("run", part="test"):
        raise KeyError
    assert calls("finish", "code") == [0, 1]


@pytest.mark.parametrize("project", ["team/digits", "é" * 129])
def test_a_project_that_wandb_cannot_have_is_refused_at_once(project):
    with pytest.raises(ValueError, match="at most 128 characters"):
        steptally.Run("refused", sinks=[f"wandb:{project}"])
    assert not Path("refused").exists()
    assert "WANDB_ENTITY" in refusal("sync", write_run("run", ROWS), "--to", f"wandb:{project}")


def test_a_run_has_one_such_sink_and_a_folder():
    with pytest.raises(ValueError, match='"wandb" is given twice'):
        steptally.Run("run", sinks=["wandb:" + "é" * 128, "wandb"])
    with pytest.raises(ValueError, match="give the run a folder"):
        steptally.Run(sinks=["wandb"])


def test_a_program_without_the_package_syncs_its_own_sinks_and_says_what_it_lacks(tmp_path):
    command = [shutil.copy(PROGRAM, tmp_path), "sync", write_run("run", ROWS)]
    alone = subprocess.run([*command, "--to", "wandb", "--to", "csv"], capture_output=True)
    assert alone.returncode == 2 and b"csv is up to date" in alone.stdout
    assert b"this wandb sink needs steptally's Python package" in alone.stderr
