"""A run and its process: an exception that nobody catches, other interpreters, and copies."""

import copy
import subprocess
import sys
import textwrap

import pytest
import torch

import steptally
from support.program import call

OPEN = "import steptally, sys; run = steptally.Run(sys.argv[1]); run.log('x', 1.0)\n"


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, **options)


def assert_ended(folder, errors, cause):
    history = steptally.read(folder)
    assert (history.status, history["x"].values) == ("failed" if cause else "exited", [1.0])
    assert errors.count("the run is marked failed") == bool(cause), errors
    if cause:
        assert cause in call("check", folder, status=1).stdout


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (OPEN + "raise MemoryError('no room')", "MemoryError: no room"),
        (OPEN + "raise KeyboardInterrupt", "KeyboardInterrupt"),
        (f"def main():\n {OPEN} 1 / 0\nmain()", "ZeroDivisionError"),
        (OPEN + "import warnings; warnings.simplefilter('error'); 1 / 0", "ZeroDivisionError"),
        (OPEN + "sys.exit(3)", None),
        (OPEN + "try: 1 / 0\nexcept Exception: pass", None),
        (OPEN + "import code; code.InteractiveInterpreter().runsource('1 / 0')", None),
    ],
)
def test_an_exception_that_ends_the_script_fails_its_run(tmp_path, script, cause):
    assert_ended(tmp_path, python("-c", script, tmp_path).stderr, cause)


def test_an_old_exception_at_a_prompt_fails_no_run(tmp_path):
    done = python("-i", "-", tmp_path, input=OPEN + "1 / 0\n")
    assert "ZeroDivisionError" in done.stderr
    assert_ended(tmp_path, done.stderr, None)


def test_an_exception_that_ends_ignites_script_fails_its_run(tmp_path):
    script = """
        import sys, steptally.ignite
        from ignite.engine import Engine, Events
        engine = Engine(lambda _, batch: {"x": 1 / batch})
        logger = steptally.ignite.Logger(sys.argv[1])
        logger.attach_output_handler(engine, Events.ITERATION_COMPLETED, "", None, lambda out: out)
        engine.run([1, 0])
    """
    done = python("-c", textwrap.dedent(script), tmp_path)
    assert_ended(tmp_path, done.stderr, "ZeroDivisionError")


CHILD = """
import multiprocessing, sys, steptally

def work(folder, ending, is_held):
    run = steptally.Run(folder)
    run.log("x", 1.0)
    if is_held:
        sys.held = run
    exec(ending)

if __name__ == "__main__":
    folder, method, ending = sys.argv[1:]
    try:
        raise KeyError("the parent's, which a fork inherits")
    except KeyError:
        for is_held in False, True:
            arguments = f"{folder}/{is_held}", ending, is_held
            child = multiprocessing.get_context(method).Process(target=work, args=arguments)
            child.start()
            child.join()
            print("ended", file=sys.stderr, flush=True)
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize(
    ("ending", "has_failed"),
    [
        ("1 / 0", True),
        ("try: 1 / 0\nexcept Exception: sys.exit(1)", True),  # As torch.multiprocessing does.
        ("sys.exit(0)", False),
        ("pass", False),
    ],
)
def test_an_exception_that_ends_a_child_fails_its_run(tmp_path, method, ending, has_failed):
    (tmp_path / "job.py").write_text(CHILD)
    errors = python(tmp_path / "job.py", tmp_path, method, ending).stderr.split("ended\n")
    cause = "ZeroDivisionError" if sys.version_info < (3, 13) else "exit code 1"
    for is_held in False, True:
        assert_ended(tmp_path / str(is_held), errors[is_held], cause if has_failed else None)


@pytest.mark.parametrize("before", ["", "import steptally"])
def test_a_subinterpreter_is_refused_at_import_and_the_main_one_works(before):
    script = f"""
        {before}
        import _testcapi
        _testcapi.run_in_subinterp("import steptally")
        import steptally
        with steptally.Run() as run:
            run.log("x", float("nan"))
    """
    done = python("-c", textwrap.dedent(script))
    assert "ImportError: steptally does not work in a subinterpreter" in done.stderr
    assert (done.returncode, '"x"' in done.stderr) == (0, True)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_model_shares_its_run(duplicate):
    model = torch.nn.Linear(2, 1)
    with steptally.Run() as model.run:
        assert duplicate(model).run is duplicate(model.run) is model.run
