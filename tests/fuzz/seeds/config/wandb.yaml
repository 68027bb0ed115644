wandb_version: 1
_wandb:
  value: {cli_version: 0.8.0}
lr:
  desc: null
  value: 0.01
net:
  value: {depth: 3}
