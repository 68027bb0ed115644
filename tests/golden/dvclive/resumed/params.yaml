lr: 0.001
model:
  layers: 3
  kind: mlp
bias: true
