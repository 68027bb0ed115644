"""Fits y = 3x with JAX, on processes whose batches differ in size. Start each with its rank:

python examples/jax_trainer.py --rank 0 &
python examples/jax_trainer.py --rank 1
"""

import argparse

import jax
import jax.numpy as jnp

import steptally
from steptally import distributed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", default="runs/jax")
parser.add_argument("--rank", type=int, required=True)
parser.add_argument("--ranks", type=int, default=2)
parser.add_argument("--coordinator", default="127.0.0.1:29501", help="the address of rank 0")
arguments = parser.parse_args()
jax.distributed.initialize(
    arguments.coordinator,
    arguments.ranks,
    arguments.rank,
    cluster_detection_method="deactivate",
    coordinator_bind_address=arguments.coordinator,
)


@jax.jit
@jax.value_and_grad
def loss_and_gradient(slope: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.mean((slope * x - 3 * x) ** 2)


slope = jnp.zeros(())
batch = 8 * (jax.process_index() + 1)
x = jnp.arange(1, batch + 1) / batch

with steptally.Run(arguments.folder, lag=2) as run:
    for _ in range(100):
        loss, gradient = loss_and_gradient(slope, x)
        slope -= 0.1 * distributed.all_reduce(gradient, "mean", weight=len(x))
        run.log("loss", loss, weight=len(x))
        run.log("samples", len(x), reduce="sum")
        run.commit()

if jax.process_index() == 0:
    print(f"slope {slope:.3f}, loss {run.callback_metrics['loss']:.2g}")
