"""Ignite, logged by steptally. Every rank makes the logger and attaches it.

python examples/ignite_trainer.py runs/ignite
torchrun --nproc-per-node 2 examples/ignite_trainer.py runs/ignite
"""

import os
import sys

import ignite.distributed as idist
import torch
from ignite.engine import Events, create_supervised_evaluator, create_supervised_trainer
from ignite.metrics import Accuracy
from torch.utils.data import TensorDataset

from steptally.ignite import Logger, global_step_from_engine


def train(local_rank: int, folder: str) -> None:
    torch.manual_seed(0)
    points = torch.randn(640, 2)
    labels = (points[:, 0] > points[:, 1]).long()
    training = idist.auto_dataloader(TensorDataset(points[:512], labels[:512]), batch_size=32)
    validation = idist.auto_dataloader(TensorDataset(points[512:], labels[512:]), batch_size=32)

    model = idist.auto_model(torch.nn.Linear(2, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    trainer = create_supervised_trainer(
        model,
        optimizer,
        torch.nn.functional.cross_entropy,
        device=idist.device(),
        output_transform=lambda x, y, prediction, loss: loss.detach(),  # No item(), so no wait.
    )
    evaluator = create_supervised_evaluator(model, {"accuracy": Accuracy()}, device=idist.device())
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: evaluator.run(validation))

    with Logger(folder, sinks=["tensorboard", "csv"], config={"lr": 0.5}) as logger:
        logger.attach_output_handler(
            trainer,
            Events.ITERATION_COMPLETED(every=4),
            tag="train",
            output_transform=lambda loss: {"loss": loss},
            weight_transform=lambda engine: len(engine.state.batch[0]),
        )
        logger.attach_opt_params_handler(trainer, Events.ITERATION_STARTED(every=4), optimizer)
        logger.attach_output_handler(
            evaluator,
            Events.COMPLETED,
            tag="val",
            metric_names="all",
            global_step_transform=global_step_from_engine(trainer, Events.ITERATION_COMPLETED),
        )
        trainer.run(training, max_epochs=3)

    if idist.get_rank() == 0:
        print(f"accuracy {logger.run.logged_metrics['val/accuracy']:.3f}, logged in {folder}")


if __name__ == "__main__":
    backend = "nccl" if torch.cuda.is_available() else "gloo"
    with idist.Parallel(backend if "RANK" in os.environ else None) as parallel:
        parallel.run(train, sys.argv[1] if len(sys.argv) > 1 else "runs/ignite")
