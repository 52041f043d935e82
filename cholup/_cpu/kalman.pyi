# The interface of every _<isa>_kalman extension module, compiled from kernels/kalman.pyx.
from typing import Protocol

from .._core.arrays import Array
from .kernels import Common

class KalmanKernels(Common, Protocol):
    # `mean` (size, n) and `factor` (size, n, n) are the state, in C order. `items` is None, or has the item of each
    # position of `shape`. Every other array has the axes of `shape`, then `steps`, then its own; inputs share those of
    # size 1. "update", "predict" and "scan" change the state. "smooth" does not, nor does "score", whose rows are all
    # candidates for one observation. `outputs` are contiguous in their own axes, and `status` starts as int8 zeros.
    def run(
        self,
        mode: str,
        shape: tuple[int, ...],
        steps: int,
        mean: Array,
        factor: Array,
        items: Array | None,
        Y: Array | None,
        F: Array | None,
        H: Array | None,
        Q: Array | None,
        R: Array | None,
        offset: Array | None,
        mask: Array | None,
        outputs: dict[str, Array],
        status: Array,
    ) -> None: ...
