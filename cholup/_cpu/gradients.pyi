# The interface of every _<isa>_gradients extension module, compiled from kernels/gradients.pyx.
from typing import Protocol

from .._core.arrays import Array
from .kernels import Common

class GradientKernels(Common, Protocol):
    def derivative(
        self, point: tuple[Array, ...], parts: tuple[Array, ...], result: Array, backwards: bool
    ) -> None: ...
    def xla_handler(self, backwards: bool) -> object: ...
