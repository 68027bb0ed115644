"""JAX's multi-process runtime, where a rank is a process.

Blocks go through the runtime's key-value service, by way of the group's first rank. Unlike a
collective on the devices, that needs no compiling, does not queue behind the training step, works
for any group, and can be timed out. Large JAX arrays stay on their devices.

JAX itself ends the job when a process misses its heartbeats. With jax_enable_recoverability the
service outlives it: when the new process connects, the others' channels fail, and those that they
open next include it.
"""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import distributed, xla_bridge
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from steptally._backends import refuse_unconnected_ranks
from steptally._backends.channel import WAIT_SLICE, Channel, members_of, name_ranks, next_key
from steptally._core import Error, SyncError
from steptally._versions import warn_if_old

warn_if_old(jax)

_REDUCTIONS: dict[str, Any] = {"sum": jnp.sum, "min": jnp.min, "max": jnp.max, "product": jnp.prod}


class JaxChannel(Channel):
    name = "jax"
    _key = ""
    _round = 0

    @staticmethod
    def job_size() -> int:
        if distributed.global_state.client is not None:
            return int(distributed.global_state.num_processes)
        # A TPU pod connects its processes by itself.
        size = jax.process_count() if xla_bridge.backends_are_initialized() else 1
        return size if size > 1 else 0

    @staticmethod
    def job_rank() -> int:
        return jax.process_index()

    @staticmethod
    def job_identity() -> object:
        return distributed.global_state.client

    @classmethod
    def find_members(cls, group: object) -> Sequence[int]:
        if distributed.global_state.client is None:
            if jax.process_count() > 1:
                raise Error('backend="jax" needs jax.distributed.initialize() first')
            refuse_unconnected_ranks()
        return members_of(group, jax.process_index(), jax.process_count(), cls.name)

    def _connect(self) -> None:
        try:
            while not self._join_next():
                pass
        except jax.errors.JaxRuntimeError as error:
            raise self.lost(error) from error

    def _join_next(self) -> bool:
        """False for a channel that some rank has given up. Skipping it brings the ranks' counts
        into step, also that of a process which was restarted while the service lived on."""
        self._key, self._round = next_key(self), 0
        if not self._sign("joined"):  # This rank's earlier process did.
            self._sign("replaced")
            self._sign("left")
        if self._ranks_under("left"):
            return False
        try:
            for _ in range(2):  # The first round may take a block that a dead process left.
                super()._connect()
        except SyncError:
            if self._ranks_under("replaced"):
                return False
            raise
        return True

    def _sign(self, folder: str) -> bool:
        """Whether this rank was not yet under `folder`."""
        try:
            self._service.key_value_set_bytes(f"{self._key}/{folder}/{self.rank}", b"yes")
        except jax.errors.JaxRuntimeError as error:
            if "ALREADY_EXISTS" in str(error):
                return False
            raise
        return True

    @property
    def _service(self) -> Any:
        if self.job is not self.job_identity():
            raise self.lost("jax.distributed has been shut down; close the run first")
        return self.job

    def all_gather(self, block: bytes) -> bytes:
        self._round += 1
        folder = f"{self._key}/{self._round}"
        deadline = time.monotonic() + self.timeout
        try:
            if self.rank != 0:
                self._service.key_value_set_bytes(f"{folder}/blocks/{self.rank}", block)
                return self._await(f"{folder}/joined", deadline)
            keys = [f"{folder}/blocks/{rank}" for rank in range(1, self.world_size)]
            early = dict(self._service.key_value_dir_get_bytes(folder)) if len(keys) > 2 else {}
            joined = b"".join([block, *(early.get(k) or self._await(k, deadline) for k in keys)])
            self._service.key_value_set_bytes(f"{folder}/joined", joined)
            self._service.key_value_delete(f"{self._key}/{self._round - 1}")  # All have read it.
            return joined
        except jax.errors.JaxRuntimeError as error:
            raise self.lost(error) from error

    def _await(self, key: str, deadline: float) -> bytes:
        # A rank that leaves after this round may be seen to before the round's result is.
        gone: list[int] = []
        while True:
            try:
                return bytes(self._service.blocking_key_value_get_bytes(key, int(WAIT_SLICE * 1e3)))
            except jax.errors.JaxRuntimeError as error:
                if "DEADLINE_EXCEEDED" not in str(error):
                    raise
            if gone and self._connected:
                raise self.lost(f"{name_ranks(gone)} left")
            if gone or time.monotonic() > deadline:
                present = {0, *self._ranks_under(f"{self._round}/blocks")}
                raise self.late([rank for rank in range(self.world_size) if rank not in present])
            gone = self._ranks_under("left")

    def _ranks_under(self, folder: str) -> list[int]:
        entries = self._service.key_value_dir_get_bytes(f"{self._key}/{folder}")
        return sorted(int(key.rpartition("/")[2]) for key, _ in entries)

    def release(self) -> None:
        if self._key and self.job is self.job_identity():
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                self._sign("left")
        self._key = ""

    def reduce_array(self, array: Any, op: str) -> Any:
        return self._on_devices(array, _reduce, op) if op in _REDUCTIONS else None

    def gather_array(self, array: Any) -> Any:
        return self._on_devices(array, _join, None)

    def broadcast_array(self, array: Any, source: int) -> Any:
        return self._on_devices(array, _pick, source)

    def _on_devices(self, array: Any, function: Callable[[Any, Any], Any], detail: object) -> Any:
        """Applies `function` to the stack of all ranks' arrays, with one device from each."""
        if not isinstance(array, jax.Array) or self.world_size < jax.process_count():
            return None
        platform = next(iter(array.devices())).platform
        devices = [jax.local_devices(rank, platform)[0] for rank in self.members]
        mesh = Mesh(np.array(devices), ("ranks",))
        stack = jax.make_array_from_single_device_arrays(
            (self.world_size, *array.shape),
            NamedSharding(mesh, PartitionSpec("ranks")),
            [jax.device_put(array[None], devices[self.rank])],
        )
        try:
            return _compiled(function, mesh)(stack, detail).addressable_data(0).block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            raise self.lost(error) from error


@functools.lru_cache(maxsize=16)
def _compiled(function: Callable[[Any, Any], Any], mesh: Mesh) -> Any:
    return jax.jit(function, static_argnums=1, out_shardings=NamedSharding(mesh, PartitionSpec()))


def _reduce(stack: Any, op: str) -> Any:
    return _REDUCTIONS[op](stack, axis=0).astype(stack.dtype)


def _join(stack: Any, _: None) -> Any:
    return stack.reshape(-1, *stack.shape[2:])


def _pick(stack: Any, source: int) -> Any:
    return stack[source]


CHANNEL = JaxChannel
