"""A tiny mixture-of-experts language model with sharded parameters, and three things that go wrong.

Rank 1 is slow, the loss diverges and is rolled back, and the job is killed:

    torchrun --nproc-per-node 2 examples/experts.py runs/experts \\
        --slow-rank 1 --diverge-at 23 --kill-at 35
    steptally check runs/experts                                # Which rank is slow?
    steptally tail runs/experts --superseded -m loss -m lr      # Why did it roll back?
    torchrun --nproc-per-node 3 examples/experts.py runs/experts
"""

from __future__ import annotations

import argparse
import math
import os
import signal
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import Tensor, nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard

import steptally

CONFIG = {"width": 24, "experts": 4, "lr": 0.02, "batch": 12, "steps": 40}
CHECKPOINT_EVERY = 10
TEXT = torch.tensor(list(b"the quick brown fox jumps over the lazy dog. " * 2))
VOCABULARY, CONTEXT = 128, 4


class Experts(nn.Module):
    """Predicts a character from the last few, through the one expert that a router picks."""

    def __init__(self, width: int, experts: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, width // CONTEXT)
        self.router = nn.Linear(width, experts)
        self.experts = nn.ModuleList(nn.Linear(width, width) for _ in range(experts))
        self.head = nn.Linear(width, VOCABULARY)

    def forward(self, contexts: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.embedding(contexts).flatten(1)
        share, choice = self.router(hidden).softmax(-1).max(-1)
        mixed = torch.zeros_like(hidden)
        for index, expert in enumerate(self.experts):
            mixed[choice == index] = expert(hidden[choice == index]).relu()
        load = choice.bincount(minlength=len(self.experts))
        return self.head(hidden + share[:, None] * mixed), load


def batch(step: int) -> Tensor:
    """This rank's share of some passages of uneven length, which depend only on the step."""
    draw = torch.Generator().manual_seed(step)
    passages = torch.randint(1, len(TEXT) // 3, (CONFIG["batch"], 2), generator=draw)
    windows = TEXT.unfold(0, CONTEXT + 1, 1)
    mine = passages[dist.get_rank() :: dist.get_world_size()]
    return torch.cat([windows[start : start + length] for start, length in mine])


@torch.no_grad()
def sample(model: nn.Module) -> str:
    text = TEXT[:CONTEXT].tolist()
    for _ in range(15):
        text.append(int(model(torch.tensor([text[-CONTEXT:]]))[0].argmax()))
    return bytes(text).decode()


def train_step(
    model: nn.Module, optimizer: torch.optim.Optimizer, run: steptally.Run, delay: float
) -> None:
    with run.timer("data"):
        time.sleep(delay)
        windows = batch(run.step)
    logits, load = model(windows[:, :-1])  # Not timed: here the other ranks wait for a slow one.
    loss = nn.functional.cross_entropy(logits, windows[:, -1])
    loss.backward()
    run.log("loss", loss, weight=len(windows))
    run.log("tokens", len(windows), reduce="total")
    run.log_vector("tokens_per_expert", load, reduce="sum")
    run.log("lr", optimizer.param_groups[0]["lr"])
    run.log_grad_norms(model, per_parameter=False)
    if run.step % CHECKPOINT_EVERY == 0:
        run.log_histograms(model)
        text = sample(model)  # On all ranks, because each holds a shard.
        if dist.get_rank() == 0:
            run.log_text("sample", text)
    with run.timer("optimizer"):
        optimizer.step()
    optimizer.zero_grad()
    run.commit()


def train(folder: Path, slow_rank: int | None, diverge_at: int | None, kill_at: int | None) -> None:
    torch.manual_seed(0)
    model = fully_shard(Experts(CONFIG["width"], CONFIG["experts"]))
    optimizer = torch.optim.Adam(model.parameters(), CONFIG["lr"])

    with steptally.Run(folder, config=CONFIG) as run:

        def state() -> dict[str, object]:
            run.flush()  # Gathers every rank's open windows into the run's state.
            weights, moments = get_state_dict(model, optimizer)
            return {"model": weights, "optimizer": moments, "run": run}

        def load_latest() -> None:
            loaded = state()
            dcp.load(loaded, checkpoint_id=max(folder.glob("step*/.metadata")).parent)
            set_state_dict(
                model,
                optimizer,
                model_state_dict=loaded["model"],
                optim_state_dict=loaded["optimizer"],
            )

        def save() -> None:
            dcp.save(state(), checkpoint_id=folder / f"step{run.step:06}")

        if any(folder.glob("step*/.metadata")):  # A checkpoint gets that file once it is whole.
            load_latest()
        else:
            save()
        while run.step < CONFIG["steps"]:
            if run.step == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)
            if run.step == diverge_at:
                optimizer.param_groups[0]["lr"], diverge_at = 1.0, None
            train_step(model, optimizer, run, delay=0.05 if dist.get_rank() == slow_rank else 0)
            # Every rank has the same result, so all of them take the same branch.
            if not run.logged_metrics["loss"] < 2 * math.log(VOCABULARY):
                load_latest()
            elif run.step % CHECKPOINT_EVERY == 0:
                save()


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Trains a tiny mixture of experts, and resumes it if it can."
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--slow-rank", type=int, metavar="RANK", help="delay its data")
    parser.add_argument(
        "--diverge-at", type=int, metavar="STEP", help="raise the learning rate there, once"
    )
    parser.add_argument("--kill-at", type=int, metavar="STEP", help="die there, as if preempted")
    dist.init_process_group("gloo")
    train(**vars(parser.parse_args()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
