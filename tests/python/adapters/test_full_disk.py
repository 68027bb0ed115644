"""Each adapter on a real file system that fills during training, and stays full."""

import os
import subprocess
import sys
import textwrap

import pytest

from support.paths import ROOT

PRELUDE = """
import contextlib, pathlib, sys, warnings
import steptally

logs, elsewhere = map(pathlib.Path, sys.argv[1:])
SINKS = ["csv", "tensorboard"]
warnings.simplefilter("always", steptally.Warning)

def fill(*_):
    with contextlib.suppress(OSError), open(logs / "fill", "ab", buffering=0) as file:
        while file.write(bytes(4096)):
            pass

def make_room():
    (logs / "fill").unlink()

def steps(folder, name):
    return list(steptally.read(folder)[name].steps)

# More than the last block of a full disk can take.
WIDE = {f"m{index}": 0.1 for index in range(600)}
"""

JOBS = {
    "plain": """
        def train(until):
            with steptally.Run(logs / "run", sinks=SINKS) as run:
                while run.step < until:
                    run.log_dict(WIDE)
                    run.commit()

        train(2)
        fill()
        train(4)
        make_room()
        train(5)
        assert steps(logs / "run", "m0") == steps(logs / "run/metrics.csv", "m0") == [0, 1, 2, 3, 4]
    """,
    "lightning": """
        from steptally.lightning import Engine, Logger
        from support.lightning import Model, batches, make_trainer

        def trainer(epochs):
            logger = Logger(logs, version=0, sinks=SINKS)
            return make_trainer(Engine(), logger=logger, max_epochs=epochs)

        log = lambda model, _: model.log_dict(WIDE)
        model, data, first = Model(training_step=log, test_step=log), batches(1, 1), trainer(1)
        first.fit(model, data)
        fill()
        first.save_checkpoint(elsewhere / "last.ckpt")
        assert len(first.test(model, data, verbose=False)[0]) == len(WIDE)
        trainer(2).fit(model, data, ckpt_path=elsewhere / "last.ckpt")
        make_room()
        trainer(2).fit(model, data, ckpt_path=elsewhere / "last.ckpt")
        assert steps(first.logger.log_dir, "m0") == [0, 1, 2, 3]
    """,
    "ignite": """
        from ignite.engine import Engine, Events
        from steptally.ignite import Logger

        def train(first_epoch):
            trainer = Engine(lambda *_: WIDE)
            trainer.load_state_dict(
                {"epoch": first_epoch, "epoch_length": 2, "max_epochs": first_epoch + 1}
            )
            with Logger(logs / "run", sinks=SINKS) as logger:
                logger.attach_output_handler(trainer, Events.ITERATION_COMPLETED, "a", None, dict)
                trainer.run(range(2))

        train(0)
        fill()
        train(1)
        make_room()
        train(1)
        assert steps(logs / "run", "a/m0") == [1, 2, 3, 4]
    """,
    "transformers": """
        from steptally.transformers import Callback
        from support.trainer import Job

        def job(steps):
            return Job(
                elsewhere,
                callback=Callback(logs / "run", sinks=SINKS),
                also=lambda job: job.callback.run.log_dict(WIDE),
                max_steps=steps,
                save_strategy="steps",
                save_steps=2,
            )

        first = job(2)
        first.train()
        fill()
        assert "eval_m0" in first.evaluate()
        job(4).train(str(elsewhere / "checkpoints/checkpoint-2"))
        make_room()
        job(4).train(str(elsewhere / "checkpoints/checkpoint-2"))
        assert steps(logs / "run", "m0") == [2, 4]
    """,
}


def run_on_a_small_disk(tmp_path, job, wait_scale="0.1"):
    """Gives its warnings."""
    logs = tmp_path / "logs"
    logs.mkdir()
    mount = 'mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, logs, sys.executable]
    command += ["-c", PRELUDE + textwrap.dedent(job), logs, tmp_path]
    path = os.pathsep.join([str(ROOT / "tests/python"), os.environ.get("PYTHONPATH", "")])
    environment = {**os.environ, "PYTHONPATH": path, "_STEPTALLY_WAIT_SCALE": wait_scale}
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("loop", JOBS)
def test_a_job_goes_on_when_it_reopens_its_run_on_a_full_disk(tmp_path, loop):
    assert "No space left on device; training goes on" in run_on_a_small_disk(tmp_path, JOBS[loop])


def test_mlflow_gets_the_rows_that_a_full_disk_holds(
    tmp_path, mlflow_proxy, mlflow_server, mlflow_experiment
):
    job = """
        for sinks in ["mlflow"], []:
            with steptally.Run(logs / "run", sinks=sinks) as run:
                run.log("loss", run.step)
        fill()
        steptally.Run(logs / "run", sinks=["mlflow"]).close()
    """
    assert "sink" not in run_on_a_small_disk(tmp_path, job, wait_scale="1")
    remote = mlflow_server.only_run(mlflow_experiment)
    assert mlflow_server.history(remote, "loss") == [(0, 0), (1, 1)]
    assert remote.info.status == "FINISHED"
