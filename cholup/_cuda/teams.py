"""Shares the items of a launch out among teams of threads, and finds each team its memory."""

from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array, namespace
from .._core.packed import Factors, Packed, batch_and_dim, storage
from . import operands, runtime
from .runtime import BLOCK, PLAIN, SOLO, Variant

WARP = 32
PARTS_OF_A_WARP = {4: 16, 8: 32, 32: 64}  # threads in a team, and the largest dim that they take
_SCRATCH_BYTES = 1 << 26  # teams that need global scratch get this much, or a quarter of what the factors take


def ceil_div(n: int, unit: int) -> int:
    return -(-n // unit)


def launch_flat(name: str, dtype: np.dtype[Any], size: int, *arguments: Any, variant: Variant = PLAIN) -> None:
    """With a thread for each of `size` positions, and no teams."""
    runtime.launch(name, dtype, variant, ceil_div(size, runtime.MAX_THREADS), runtime.MAX_THREADS, arguments)


class Teams(NamedTuple):
    variant: Variant
    blocks: int
    threads: int  # in a block
    per_block: int
    values: int  # for each team
    shared: bool  # whether they are in shared memory
    staged: bool  # whether they include a copy of the factor

    def scratch(self, like: Array, values: int) -> Array:
        memory: Array = namespace(like).empty(max(1, self.blocks * self.per_block * values), like.dtype)
        return memory

    def launch(self, name: str, factors: Factors, count: int, *arguments: Any) -> None:
        memory, dim = storage(factors), batch_and_dim(factors)[1]
        scratch = None if self.shared else self.scratch(memory, self.values)
        runtime.launch(
            name,
            memory.dtype,
            self.variant,
            self.blocks,
            self.threads,
            (*operands.stack(factors), *arguments, count, dim, scratch, self.values, self.staged),
            self.per_block * self.values * memory.itemsize if self.shared else 0,
        )


def _threads(team: int, values: int, room: int) -> int:
    return next((n for n in (4 * WARP, 2 * WARP) if n // team * values <= room), WARP)


def plan(factors: Factors, count: int, vectors: int, may_need_copy: bool = False, solo: bool = False) -> Teams:
    """Teams for `count` positions. Each needs `vectors` of its own, and a triangle too if `may_need_copy`."""
    dim, itemsize = batch_and_dim(factors)[1], factors.dtype.itemsize
    room, triangle, values = runtime.MAX_SHARED_BYTES // itemsize, dim * (dim + 1) // 2, vectors * dim
    interleaved = isinstance(factors, Packed) and factors.data.shape[2] == WARP
    team = SOLO if solo or interleaved else next((n for n, largest in PARTS_OF_A_WARP.items() if dim <= largest), BLOCK)
    if team not in (SOLO, BLOCK):
        # With an odd multiple of their size, the teams of a warp use different banks of shared memory.
        padded = (ceil_div(values + triangle, team) | 1) * team
        if WARP // team * padded <= room:
            threads = _threads(team, padded, room)
            per_block = threads // team
            return Teams(Variant(team), ceil_div(count, per_block), threads, per_block, padded, True, True)
        team = BLOCK
    if team == SOLO:
        threads = _threads(team, values, room)
        per_block, staged = threads, False
    else:
        threads = min(runtime.MAX_THREADS, WARP * max(1, ceil_div(dim, 2 * WARP)))
        per_block, staged = 1, values + triangle <= room
    values += triangle * staged
    shared = per_block * values <= room
    scratch_bytes = per_block * itemsize * (values * (not shared) + triangle * (may_need_copy and not staged))
    allowed = max(_SCRATCH_BYTES, storage(factors).nbytes // 4)
    blocks = min(ceil_div(count, per_block), max(1, allowed // scratch_bytes) if scratch_bytes else count)
    return Teams(Variant(team, interleaved and shared), blocks, threads, per_block, values, shared, staged)
