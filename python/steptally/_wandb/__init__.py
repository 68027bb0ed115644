"""The calls into W&B's SDK for the sink in src/sinks/wandb, which keeps batches and positions."""

from steptally._wandb.guest import Guest

__all__ = ["Guest"]
