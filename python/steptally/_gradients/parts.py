"""Which parts of a module's gradients or parameters this rank holds, and which ranks hold the rest.

Ranks are global ranks. The two FSDPs say this only in private attributes.
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import torch
from torch.nn import Module

# The attributes under which FSDP, torch.compile, activation checkpointing and Fabric keep a module.
_WRAPPED = frozenset(
    (
        "_fsdp_wrapped_module",
        "_orig_mod",
        "_checkpoint_wrapped_module",
        "_forward_module",
        "_original_module",
    )
)
# These keep it as "module", which in any other class is a name like the rest.
_DATA_PARALLEL = (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)
_PIPELINE_DIMENSIONS = ("pp", "pipeline", "pipeline_parallel")


class Part(NamedTuple):
    name: str
    tensor: torch.Tensor
    holders: frozenset[int]  # The ranks whose parts make up the gradient once, this one included.
    parameter: torch.Tensor  # As an optimizer holds it.


def _if_imported(module: str, name: str) -> Any:
    """A class for isinstance. It has no instances until somebody else has imported it."""
    return getattr(sys.modules.get(module), name, ())


def _inside_fsdp(what: str) -> ValueError:
    return ValueError(
        f"cannot log {what}: the module is inside a FullyShardedDataParallel, which alone "
        "knows its shards; give the wrapper (in Lightning, self.trainer.model)"
    )


class Layout:
    """One walk over a module, for its gradients or else `of_parameters`."""

    def __init__(self, module: Module, what: str, of_parameters: bool) -> None:
        self.what = what  # That is to be logged, for refusals.
        self.of_parameters = of_parameters
        self.parts: list[Part] = []
        self.unreduced: list[str] = []  # Parameters whose gradient is still a sum to be taken.
        self.is_distributed = False  # Whether it has DTensors or FSDP.
        self.is_under_deepspeed = False  # Whether that has taken the tensors over.

        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        self._rank = torch.distributed.get_rank() if distributed else 0
        self._alone = frozenset([self._rank])
        self._groups = {self._alone}
        self._mesh_holders: dict[Any, frozenset[int]] = {}
        self._seen: set[int] = set()
        self._ddp_has_mesh = False
        self._sharded_forms: dict[int, Any] = {}
        self._fsdp = _if_imported("torch.distributed.fsdp", "FullyShardedDataParallel")
        self._fully_sharded = _if_imported("torch.distributed.fsdp", "FSDPModule")

        flattened = not getattr(module, "_fsdp_use_orig_params", True)
        if flattened and not isinstance(self._unwrapped(module), self._fsdp):
            raise _inside_fsdp(what)
        self._visit(module, "", False)

    def copy(self) -> frozenset[int]:
        """The ranks that hold one whole copy of the gradients together with this one."""
        widest = max(self._groups, key=len)
        if all(group <= widest for group in self._groups):
            return widest
        return frozenset(range(torch.distributed.get_world_size()))

    def in_first_stage(self, rank: int) -> int:
        """The rank at the same place in the first stage of a pipeline, if a mesh tells of one."""
        for mesh, _ in self._mesh_holders:
            root = mesh._get_root_mesh() if hasattr(mesh, "_get_root_mesh") else mesh
            for dimension, name in enumerate(root.mesh_dim_names or ()):
                if name in _PIPELINE_DIMENSIONS:
                    place = (root.mesh == rank).nonzero()[0].tolist()
                    place[dimension] = 0
                    return int(root.mesh[tuple(place)])
        return rank

    def _unwrapped(self, module: Any) -> Any:
        """The first module from the outside in that is FSDP or no wrapper."""
        names = _WRAPPED.intersection(module._modules)
        if not names or isinstance(module, self._fsdp):
            return module
        return self._unwrapped(module._modules[min(names)])

    def _is_new(self, item: object) -> bool:
        is_new = id(item) not in self._seen
        self._seen.add(id(item))
        return is_new

    def _visit(self, module: Any, prefix: str, in_fsdp: bool) -> None:
        if isinstance(module, self._fsdp):
            in_fsdp = True
            if module._handle:
                self._add_flat(module._handle, prefix)
        elif isinstance(module, self._fully_sharded):
            self._note_sharded_forms(module._get_fsdp_state())
        elif isinstance(module, _DATA_PARALLEL):
            self._ddp_has_mesh |= getattr(module, "device_mesh", None) is not None
        elif self._ddp_has_mesh:
            self._add_localized(module, prefix)

        for name, parameter in module._parameters.items():
            if hasattr(parameter, "_fsdp_flattened"):
                if not in_fsdp:
                    raise _inside_fsdp(self.what)
            elif parameter is not None and self._is_new(parameter):
                self._add(prefix + name, self._sharded_forms.get(id(parameter), parameter))

        for name, child in module._modules.items():
            if child is not None and self._is_new(child):
                hidden = name in _WRAPPED or (
                    name == "module" and isinstance(module, _DATA_PARALLEL)
                )
                self._visit(child, prefix if hidden else f"{prefix}{name}.", in_fsdp)

    def _add(self, name: str, parameter: Any) -> None:
        tensor = parameter if self.of_parameters else parameter.grad
        attributes = parameter.__dict__
        if "ds_id" in attributes or ("_hp_mapping" in attributes and not self.of_parameters):
            self.is_under_deepspeed = True  # Its stage 3; its stages 1 and 2.
        if tensor is None:
            return
        if not hasattr(tensor, "placements"):
            # Until its first forward pass, DDP shows a DTensor so.
            spec = attributes.get("_st_info")
            holders = self._holders_on_mesh(spec) if spec else self._alone
            self.parts.append(Part(name, tensor, holders, parameter))
        elif tensor.device_mesh.get_coordinate() is not None:
            holders = self._holders_on_mesh(tensor)
            if any(placement.is_partial() for placement in tensor.placements):
                self.unreduced.append(name)
            else:
                self.parts.append(Part(name, tensor._local_tensor, holders, parameter))

    def _add_localized(self, module: Any, prefix: str) -> None:
        """DDP swaps a DTensor parameter for a plain one, and leaves only a view in the module."""
        for name, shown in vars(module).items():
            if isinstance(shown, torch.Tensor) and hasattr(shown, "_local_tensor"):
                local = shown._local_tensor._base
                if not hasattr(local, "_st_info") or not self._is_new(local):
                    continue
                if (tensor := local if self.of_parameters else local.grad) is not None:
                    holders = self._holders_on_mesh(shown)
                    self.parts.append(Part(prefix + name, tensor, holders, local))

    def _holders_on_mesh(self, layout: Any) -> frozenset[int]:
        """The ranks along the sharded dimensions of a DTensor, or of its spec."""
        mesh = layout.device_mesh
        whole = tuple(each.is_replicate() or each.is_partial() for each in layout.placements)
        if (mesh, whole) not in self._mesh_holders:
            index = [
                at if stays else slice(None) for at, stays in zip(mesh.get_coordinate(), whole)
            ]
            holders = frozenset(mesh.mesh[tuple(index)].reshape(-1).tolist())
            self._mesh_holders[mesh, whole] = holders
            self._groups.add(holders)
            self.is_distributed = True
        return self._mesh_holders[mesh, whole]

    def _note_sharded_forms(self, state: Any) -> None:
        """After a forward pass, fully_shard may leave a gathered parameter in the module."""
        groups = getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
        for group in filter(None, groups):
            for each in group.fsdp_params:
                shown = getattr(each._module_info.module, each._module_info.param_name)
                self._sharded_forms[id(shown)] = each.sharded_param

    def _add_flat(self, handle: Any, prefix: str) -> None:
        """The older FSDP joins a unit's parameters into a vector, and gives each rank a slice."""
        flat, shards = handle.flat_param, self._alone
        if handle.uses_sharded_strategy:
            shards = frozenset(torch.distributed.get_process_group_ranks(handle.process_group))
        self._groups.add(shards)
        self.is_distributed = True
        is_reduced = (
            self.of_parameters or flat.grad is None or flat.grad.shape == flat._sharded_size
        )

        for index, place in enumerate(flat._shard_param_infos):
            steps = flat._fqns[index].split(".")
            name = prefix + ".".join(step for step in steps if step not in _WRAPPED)
            holders = shards
            if spec := flat._param_extensions[index]:
                # It was split by tensor parallelism first, along another dimension of the mesh.
                offsets = [rank - self._rank for rank in self._holders_on_mesh(spec)]
                holders = frozenset(rank + offset for rank in shards for offset in offsets)
                self._groups.add(holders)
            if not is_reduced:
                self.unreduced.append(name)
            elif place.in_shard and (tensor := self._slice_of(flat, index)) is not None:
                parameter = flat if flat._params is None else flat._params[index]
                self.parts.append(Part(name, tensor, holders, parameter))

    def _slice_of(self, flat: Any, index: int) -> Any:
        if self.of_parameters:  # Until its first forward pass, FSDP has no other form of it.
            shard = getattr(flat, "_local_shard", flat)
        elif flat._params is not None:  # With use_orig_params=True, FSDP keeps the slices itself.
            return flat._params[index].grad
        elif (shard := flat.grad) is None:
            return None
        place = flat._shard_param_infos[index]
        return shard.narrow(0, place.offset_in_shard, place.numel_in_shard)
