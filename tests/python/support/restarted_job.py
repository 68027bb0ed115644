"""A job in whose attempts one rank dies, while the store of torch.distributed lives on.

Under torchrun: restarted_job.py FOLDER FATE... Each fate, such as "1:before", ends one attempt.
"""

import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist

import steptally
from steptally._backends.torch import TorchChannel
from steptally._backends.torch_meeting import Meeting


def start(attempt, fate=""):
    """Joins the job, and gives a function to call at each point where this rank may die."""

    def make_group(store, *place):
        # torch's own gloo group trips over the last attempt's keys, so it gets a prefix.
        return dist.ProcessGroupGloo(dist.PrefixStore(str(attempt), store), *place)

    def may_die(point):
        if fate == f"{dist.get_rank()}:{point}":
            time.sleep(0.2)  # The others get as far as they can.
            os._exit(1)

    vote, connect = Meeting._vote, TorchChannel._connect_gloo
    Meeting._vote = lambda self, topic, *rest: may_die(topic) or vote(self, topic, *rest)
    TorchChannel._connect_gloo = lambda *arguments: may_die("gloo") or connect(*arguments)
    dist.Backend.register_backend("like_nccl", make_group, devices=["cpu"])
    dist.init_process_group("like_nccl", timeout=timedelta(seconds=60))
    dist.barrier()
    may_die("before")
    return may_die


def count_ranks(folder, may_die):
    with steptally.Run(folder / "run", timeout=60) as run:
        may_die("after")
        run.log("ranks", 1, reduce="sum")
        run.commit()
    return run.logged_metrics["ranks"]


if __name__ == "__main__":
    folder, fates = Path(sys.argv[1]), [*sys.argv[2:], ""]
    starts = folder / f"starts of {os.environ['RANK']}"
    with starts.open("a") as file:
        print(os.environ["TORCHELASTIC_RESTART_COUNT"], file=file)
    attempt = len(starts.read_text().split()) - 1
    count_ranks(folder, start(attempt, fates[attempt]))
    dist.destroy_process_group()
