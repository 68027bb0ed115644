"""A program that plays a pickled plan on threads: it resumes, trains, saves, and may be killed."""

import json
import os
import pickle
import signal
import sys
import threading
from pathlib import Path

import steptally
from support.random_jobs import perform
from support.thread_ranks import run_on_threads


def play(rank, plan, barrier):
    with steptally.Run(plan.folder, **plan.settings) as run:
        if plan.loads:
            run.load_state_dict(json.loads(plan.loads.read_text()))
        for index, (call, *arguments) in enumerate(plan.scripts[rank]):
            if (rank, index) == (plan.saver, plan.killed_at):
                os.kill(os.getpid(), signal.SIGKILL)
            if call != "save":
                perform(run, plan.metrics, call, *arguments)
                continue
            barrier.wait(120)  # Another rank's flush can return before the writer's has written.
            if rank == plan.saver:
                arguments[0].write_text(json.dumps(run.state_dict()))


if __name__ == "__main__":
    plan = pickle.loads(Path(sys.argv[1]).read_bytes())
    run_on_threads(len(plan.scripts), play, plan, threading.Barrier(len(plan.scripts)))
