"""Trains a small classifier on scikit-learn's digits, on two CPU ranks. `make demo` runs this."""

from __future__ import annotations

import argparse
import os
import subprocess
import sysconfig
import tempfile
from datetime import datetime
from pathlib import Path

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import steptally

RANKS = 2
VALIDATION_SIZE = 361  # Odd, so the sampler gives one image to both ranks.


def make_loaders(batch_size: int) -> list[DataLoader]:
    """The training and the validation loader. A batch has ids, images and labels."""
    images, labels = map(torch.from_numpy, load_digits(return_X_y=True))
    ids = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    loaders = []
    for part, shuffle in (ids[VALIDATION_SIZE:], True), (ids[:VALIDATION_SIZE], False):
        data = TensorDataset(part, images[part].float() / 16, labels[part])
        sampler = DistributedSampler(data, shuffle=shuffle)
        loaders.append(DataLoader(data, batch_size, sampler=sampler))
    return loaders


def train(folder: Path, config: argparse.Namespace) -> None:
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(64, config.hidden), nn.ReLU(), nn.Linear(config.hidden, 10))
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.Adam(model.parameters(), config.lr)
    training, validation = make_loaders(config.batch_size)

    with steptally.Run(folder, sinks=["tensorboard", "csv"], config=config) as run:
        for epoch in range(config.epochs):
            training.sampler.set_epoch(epoch)
            for _, images, labels in run.progress(training):
                loss = nn.functional.cross_entropy(model(images), labels)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                run.log("train/loss", loss, weight=len(labels), on_epoch=True, prog_bar=True)
                run.log("samples", len(labels), reduce="total")
                run.commit()

            with torch.no_grad():
                for ids, images, labels in validation:
                    # With ids, the image that both ranks see counts once.
                    correct = network(images).argmax(1) == labels
                    on_epoch = {"ids": ids, "on_step": False, "on_epoch": True}
                    run.log_samples("val/accuracy", correct, prog_bar=True, **on_epoch)
                    run.log_samples("val/correct", correct, reduce="sum", **on_epoch)
            run.end_epoch()


def start_rank(rank: int, meeting_file: str, folder: Path, config: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{meeting_file}", rank=rank, world_size=RANKS)
    train(folder, config)
    dist.destroy_process_group()


def show(folder: Path) -> None:
    programs = Path(os.path.relpath(sysconfig.get_path("scripts")))
    for command in ["show", folder], ["plot", folder, "train/loss_step", "--log"]:
        print("\n$ steptally", *command, flush=True)
        subprocess.run([programs / "steptally", *command], check=True)
    print(f"\nThe table:   {folder / 'metrics.csv'}")
    print(f"TensorBoard: {programs / 'tensorboard'} --logdir {folder.parent}")
    print("\nTo see the run in a browser, enter this and open the address that it prints:")
    print(f"  {programs / 'steptally'} serve {folder.parent}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--hidden", type=int, default=64)
    parser.add_argument("--lr", type=float, default=5e-3)
    config = parser.parse_args()

    folder = Path("runs/digits", f"{datetime.now():%Y%m%d-%H%M%S}")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(start_rank, (f"{scratch}/meeting", folder, config), RANKS)
    show(folder)


if __name__ == "__main__":
    main()
