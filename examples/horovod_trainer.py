"""Fits y = 3x with Horovod, on ranks whose batches differ in size.

horovodrun -np 2 python examples/horovod_trainer.py runs/horovod
"""

import sys

import horovod.torch as hvd
import torch

import steptally

hvd.init()
model = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.zeros_(model.weight)
optimizer = hvd.DistributedOptimizer(
    torch.optim.SGD(model.parameters(), lr=0.1), named_parameters=model.named_parameters()
)
batch = 8 * (hvd.rank() + 1)
x = torch.arange(1, batch + 1).unsqueeze(1) / batch

with steptally.Run(sys.argv[1] if len(sys.argv) > 1 else "runs/horovod") as run:
    for _ in range(100):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), 3 * x)
        loss.backward()
        optimizer.step()
        run.log("loss", loss, weight=len(x))
        run.log("samples", len(x), reduce="sum")
        run.commit()

if hvd.rank() == 0:
    print(f"slope {model.weight.item():.3f}, loss {run.callback_metrics['loss']:.2g}")
