# The interface of every _<isa>_<dtype> extension module, compiled from kernels/kernels.pyx or kernels/complex.pyx.
from typing import Any, Protocol

from .._core.arrays import Array, Scalars, Shape
from .._core.packed import Factors
from .._core.summaries import Design

class Common(Protocol):
    def limit_threads(self, by_default: int, always: int) -> None: ...
    def max_threads(self) -> int: ...
    def openmp(self) -> tuple[str, int] | None: ...
    def bank_lanes(self, items: int, dim: int) -> int: ...
    def find_mistakes(self, factors: Array) -> int: ...

class FactorKernels(Common, Protocol):
    def factors_in_lanes(self, items: int, dim: int) -> bool: ...
    def cholesky(
        self, matrices: Array, out: Array, mask: Array | None, status: Array, semidefinite: bool, blanks: bool
    ) -> None: ...
    def screen_matrices(self, matrices: Array, mask: Array | None, status: Array) -> None: ...
    def factoring_tolerances(self, dim: int) -> tuple[float, float, float]: ...
    def empty_like_matrices(self, matrices: Array) -> Array: ...
    def copy(self, source: Factors, target: Factors) -> None: ...
    def update(
        self,
        source: Factors,
        target: Factors,
        x: Array,
        weight: Scalars,
        fade: Scalars,
        mask: Array | None,
        status: Array,
        index: Array | None,
    ) -> None: ...
    def update_many(
        self,
        factors: Factors,
        X: Array,
        weight: Scalars,
        fade: Scalars,
        mask: Array | None,
        status: Array,
        may_remove: bool,
        source: Array | None = None,
    ) -> None: ...
    def solve(
        self, factors: Factors, b: Array, out: Array, status: Array, forward: bool, backward: bool, chosen: Array | None
    ) -> None: ...
    def multiply(
        self, factors: Factors, z: Array, out: Array, status: Array, adjoint: bool, chosen: Array | None
    ) -> None: ...
    def delete(self, factors: Array, result: Array, position: int) -> Array: ...
    def insert(self, factors: Array, result: Array, position: int, columns: Array) -> Array: ...
    def plain_update(
        self,
        factors: Factors,
        out: object,
        x: object,
        weight: object,
        decay: object,
        mask: object,
        lower: object,
        sign: float,
        many: bool,
    ) -> tuple[Any, Array] | None: ...

class Kernels(FactorKernels, Protocol):
    def learn_rule(
        self,
        form: int,
        adds: bool,
        source: Array,
        target: Array,
        pre: Array,
        post: Array | None,
        other: Array | None,
        rate: Scalars,
        beta: Scalars,
        mask: Array | None,
        bounds: Array | None,
        status: Array,
        interruptible: bool,
    ) -> None: ...
    def learn_series(
        self,
        form: int,
        target: Array,
        pre: Array,
        post: Array | None,
        other: Array | None,
        rate: Scalars,
        beta: Scalars,
        mask: Array | None,
        bounds: Array | None,
        outputs: Array | None,
        status: Array,
    ) -> None: ...
    def learn_least_squares(
        self,
        factors: Factors,
        weights: Array,
        target: Array,
        pre: Array,
        error: Array | None,
        mask: Array | None,
        learn: object,
    ) -> Array: ...
    def plain_rule(
        self,
        rule: object,
        weights: object,
        out: object,
        pre: object,
        post: object,
        other: object,
        rates: dict[str, Any],
        beta: object,
        mask: object,
    ) -> tuple[Array, Array] | None: ...
    def plain_least_squares(
        self, factors: Factors, weights: object, out: object, pre: object, error: object, mask: object, learner: object
    ) -> tuple[Array, Array] | None: ...
    def plain_feed(
        self,
        design: Design,
        batch: Shape,
        x: object,
        y: object,
        weight: object,
        forgetting: object,
        mask: object,
        index: object,
    ) -> tuple[Any, ...] | None: ...
    def xla_handler(self, nan_if_failed: bool) -> object: ...
    def xla_solve_handlers(self) -> dict[str, object]: ...
