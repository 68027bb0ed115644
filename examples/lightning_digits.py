"""A Lightning module that reads digits. Only the Trainer's line knows about steptally.

python examples/lightning_digits.py [--devices 2]
"""

from __future__ import annotations

import argparse

import pytorch_lightning as pl
import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset, random_split

import steptally


class Classifier(pl.LightningModule):
    def __init__(self, width: int = 64, lr: float = 0.01) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(64, width), torch.nn.ReLU(), torch.nn.Linear(width, 10)
        )

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        images, labels = batch
        loss = torch.nn.functional.cross_entropy(self.layers(images), labels)
        self.log("train/loss", loss, on_step=True, on_epoch=True, prog_bar=True, sync_dist=True)
        return loss

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        images, labels = batch
        accuracy = (self.layers(images).argmax(1) == labels).float().mean()
        self.log("val/accuracy", accuracy, prog_bar=True, sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small classifier with Lightning.")
    parser.add_argument("--dir", default="runs")
    parser.add_argument("--devices", type=int, default=1)
    arguments = parser.parse_args()

    pl.seed_everything(0)
    images, labels = load_digits(return_X_y=True)
    digits = TensorDataset(torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels))
    train, val = random_split(digits, [0.8, 0.2])

    engine = steptally.lightning.Engine(
        average_steps=True, grad_norms=2.0, unpadded_evaluation=True
    )
    trainer = pl.Trainer(
        callbacks=[engine],
        logger=steptally.lightning.Logger(arguments.dir),
        accelerator="cpu",
        devices=arguments.devices,
        max_epochs=5,
        log_every_n_steps=10,
    )
    trainer.fit(Classifier(), DataLoader(train, 32, shuffle=True), DataLoader(val, 100))
    if trainer.is_global_zero:
        accuracy = trainer.callback_metrics["val/accuracy"]
        print(f"Accuracy {accuracy:.1%}. The run is in {trainer.logger.log_dir}")


if __name__ == "__main__":
    main()
