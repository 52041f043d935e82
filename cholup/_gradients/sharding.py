"""How a kernel's operands lie on JAX's devices. Each has all the batch's axes in front, and only those are split.

A solve's factors have size 1 along the axes where they are shared, and there they are whole on every device.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec


def _names(entry: Any) -> set[Any]:
    """The mesh axes in one entry of a partition spec."""
    return set() if entry is None else set(entry) if isinstance(entry, tuple) else {entry}


def _split(batch: Sequence[Any], shape: Sequence[int], shapes: Sequence[Sequence[int]]) -> list[Any]:
    """How an operand of this shape is split, if the batch is split so."""
    shared = [shape[axis] == 1 and any(other[axis] != 1 for other in shapes) for axis in range(len(batch))]
    return [None if whole else entry for entry, whole in zip(batch, shared, strict=True)]


def aligned(operands: Sequence[Any], batch_axes: int) -> list[Any]:
    """The operands, laid out alike. The casts' transposes sum the gradient of whatever the devices share."""
    types = [jax.typeof(operand) for operand in operands]
    meshes = [each.sharding.mesh for each in types if not each.sharding.mesh.empty]
    if not meshes:
        return list(operands)
    varying = frozenset().union(*(each.manual_axis_type.varying for each in types))
    # Each axis is split as in the first operand that splits it, and a mesh axis can serve only one.
    batch: list[Any] = [None] * batch_axes
    for each in types:
        for axis, entry in enumerate(each.sharding.spec[:batch_axes]):
            if batch[axis] is None and not any(_names(entry) & _names(other) for other in batch):
                batch[axis] = entry

    def cast(operand: Any, its: Any) -> Any:
        spec = PartitionSpec(
            *_split(batch, its.shape, [each.shape for each in types]), *[None] * (its.ndim - batch_axes)
        )
        if its.sharding.spec != spec or (its.sharding.mesh.empty and meshes[0].explicit_axes):
            operand = jax.sharding.reshard(operand, NamedSharding(meshes[0], spec))
        missing = tuple(name for name in meshes[0].axis_names if name in varying - its.manual_axis_type.varying)
        return jax.lax.pcast(operand, missing, to="varying") if missing else operand

    return list(map(cast, operands, types))


def on_each_shard(kernel: Callable[..., Any], operands: Sequence[Any], batch_axes: int) -> Any:
    """Calls `kernel` on each device's own items of aligned operands."""
    sharding = jax.typeof(operands[0]).sharding
    batch = PartitionSpec(*sharding.spec[:batch_axes])
    names = set().union(*map(_names, batch))
    if names:
        shapes = [operand.shape for operand in operands]
        specs = tuple(PartitionSpec(*_split(tuple(batch), shape, shapes)) for shape in shapes)
        kernel = jax.shard_map(kernel, mesh=sharding.mesh, in_specs=specs, out_specs=batch, axis_names=names)
    return kernel(*operands)
