"""A small GPT-style loop with gradient accumulation and a token-weighted loss, safe to kill.

To see that a resumed run equals one that ran through:

    torchrun --nproc-per-node 2 examples/gpt.py runs/gpt/through
    torchrun --nproc-per-node 2 examples/gpt.py runs/gpt/killed --kill-at 27
    torchrun --nproc-per-node 2 examples/gpt.py runs/gpt/killed
    steptally compare runs/gpt/through runs/gpt/killed --exact
"""

from __future__ import annotations

import argparse
import math
import os
import signal
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn

import steptally

CONFIG = {"width": 32, "lr": 3e-3, "micro_batches": 4, "steps_an_epoch": 25, "steps": 50}
CHECKPOINT_EVERY = 10
VOCABULARY, CONTEXT, PADDING = 50, 24, -100


class TinyGPT(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Parameter(torch.zeros(CONTEXT, width))
        self.block = nn.TransformerEncoderLayer(width, 2, 4 * width, dropout=0, batch_first=True)
        self.head = nn.Linear(width, VOCABULARY)

    def forward(self, inputs: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT)
        return self.head(self.block(self.tokens(inputs) + self.positions, mask, is_causal=True))


def micro_batches(step: int) -> list[tuple[Tensor, Tensor]]:
    """Counting sequences of uneven length. They depend on the step, so a resume repeats them."""
    draw = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
    batches = []
    for _ in range(CONFIG["micro_batches"]):
        start, stride, length = (
            torch.randint(1, most, (8, 1), generator=draw) for most in (VOCABULARY, 4, CONTEXT)
        )
        text = (start + stride * torch.arange(CONTEXT + 1)) % VOCABULARY
        targets = text[:, 1:].masked_fill(torch.arange(CONTEXT) >= length, PADDING)
        batches.append((text[:, :-1], targets))
    return batches


def train_step(model: nn.Module, optimizer: torch.optim.Optimizer, run: steptally.Run) -> None:
    batches = micro_batches(run.step)
    counts = [int((targets != PADDING).sum()) for _, targets in batches]
    tokens_a_rank = steptally.distributed.all_reduce(sum(counts), "mean")
    for (inputs, targets), tokens in zip(batches, counts):
        loss = nn.functional.cross_entropy(model(inputs).transpose(1, 2), targets)
        (loss * tokens / tokens_a_rank).backward()
        run.log("loss", loss, weight=tokens, on_epoch=True, prog_bar=True)
        run.log("tokens", tokens, reduce="total")
    run.log_grad_norms(model, per_parameter=False)
    optimizer.step()
    optimizer.zero_grad()
    run.commit()


def train(folder: Path, kill_at: int | None) -> None:
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(TinyGPT(CONFIG["width"]))
    optimizer = torch.optim.AdamW(model.parameters(), CONFIG["lr"])
    checkpoint = folder / "checkpoint.pt"

    with steptally.Run(folder, sinks=["tensorboard", "csv"], config=CONFIG) as run:
        run.derive("perplexity", math.exp, "loss")
        parts = {"model": model, "optimizer": optimizer, "run": run}
        if checkpoint.exists():
            for name, state in torch.load(checkpoint, weights_only=True).items():
                parts[name].load_state_dict(state)
        else:
            run.rewind(0)  # In case a job was killed before its first checkpoint.

        for _ in run.progress(range(run.step, CONFIG["steps"])):
            if run.step == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)
            train_step(model, optimizer, run)
            if run.step % CONFIG["steps_an_epoch"] == 0:
                run.end_epoch()
            if run.step % CHECKPOINT_EVERY == 0:
                run.flush()  # Gathers every rank's open windows into the state.
                if dist.get_rank() == 0:
                    partial = checkpoint.with_suffix(".partial")
                    torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
                    partial.replace(checkpoint)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a tiny GPT, and resumes it if it can.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kill-at", type=int, metavar="STEP", help="die there, as if preempted")
    arguments = parser.parse_args()
    dist.init_process_group("gloo")
    train(arguments.folder, arguments.kill_at)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
