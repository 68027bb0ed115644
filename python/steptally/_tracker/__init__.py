"""What steptally.wandb and the tracker for Accelerate share: a project, and a `log` of anything."""
