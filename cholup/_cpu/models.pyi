# The interface of every _<isa>_models extension module, all compiled from kernels/models.pyx.
from typing import Protocol

from .._core.arrays import Array, Scalars, Shape
from .._core.summaries import Design
from .kernels import Common

class Engine(Protocol):
    def __init__(
        self,
        design: Design,
        size: int,
        records: Array,
        starts: dict[str, int],
        window: dict[str, Array],
        tolerances: dict[str, float],
    ) -> None: ...
    def longest_block(self) -> int: ...
    def advance(
        self,
        shape: Shape,
        first: int,
        stop: int,
        x: Array,
        y: Scalars | None,
        weight: Scalars,
        forgetting: Scalars | None,
        mask: Array | None,
        index: Array | None,
        status: Array,
        outputs: dict[str, Array] | None,
        min_samples: float,
        whole: bool,
        collected: tuple[Array, Array] | None,
    ) -> None: ...
    def read(
        self, shape: Shape, items: Array | None, x: Array | None, vectors: int, outputs: dict[str, Array], ddof: float
    ) -> None: ...
    def merge(self, later: Engine, status: Array) -> None: ...
    def chain(self, carry: Engine, status: Array) -> None: ...
    def put(self, count: int, items: Array | None, source: Engine | None, source_items: Array | None) -> None: ...

class Roller(Protocol):
    def __init__(
        self,
        engine: Engine,
        columns: list[Array | None],
        order: Array,
        times: Array | None,
        window: float | None,
        halflife: float,
        intercept: bool,
        min_samples: float,
        outputs: dict[str, Array],
    ) -> None: ...
    def cut(self, bounds: Array, window_starts: Array, pieces: Array) -> tuple[int, int]: ...
    def take(self, pieces: Array, widest_node: int) -> None: ...

class ModelKernels(Common, Protocol):
    Engine: type[Engine]
    Roller: type[Roller]
