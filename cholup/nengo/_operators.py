"""The operators that take the place of Nengo's.

Nengo computes a rule's delta after everything has read the weights, and adds it before anything reads them in the next
step. `Latch` and `ApplyRule` keep that timing without the delta. `ComputeDelta` is for when the delta has to exist.

Signals are found by position in `reads`, `incs` and `updates`, because the optimizer replaces them there.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from nengo.builder import Operator, Signal
from nengo.builder.signal import SignalDict

from .._core.arrays import Array
from .._core.status import Status
from ._kernels import Call, Kernel

Step = Callable[[], None]


class _Operator(Operator):  # type: ignore[misc]
    def __init__(
        self, tag: str, reads: Sequence[Signal], *, incs: Sequence[Signal] = (), updates: Sequence[Signal] = ()
    ) -> None:
        super().__init__(tag=tag)
        self.sets: list[Signal] = []
        self.reads, self.incs, self.updates = list(reads), list(incs), list(updates)


class Latch(_Operator):
    """Keeps copies of a rule's vectors for the next step. Reads beyond those copied only fix its place in the order."""

    def make_step(self, signals: SignalDict, dt: float, rng: Any) -> Step:
        pairs = [(signals[source], signals[copy]) for source, copy in zip(self.reads, self.updates, strict=False)]

        def step() -> None:
            for source, copy in pairs:
                copy[...] = source

        return step


class _RuleOperator(_Operator):
    def __init__(self, kernel: Kernel, tag: str, reads: Sequence[Signal], **writes: Sequence[Signal]) -> None:
        super().__init__(tag, reads, **writes)
        self.kernel = kernel

    def init_signals(self, signals: SignalDict) -> None:
        super().init_signals(signals)
        self.kernel.init_signals(signals)


def _as_step(call: Call, operators: Sequence[_RuleOperator]) -> Step:
    """Make `call` fail as a diverging Nengo model does."""

    def step() -> None:
        if (status := call()) is not None:
            first = np.flatnonzero(status)[0]
            bad_input = status[first] == Status.NOT_FINITE
            cause = "its input holds NaN or infinity" if bad_input else "it diverged: try a lower learning rate"
            raise FloatingPointError(f"{operators[first].tag} failed, because {cause}")

    return step


class ApplyRule(_RuleOperator):
    """Moves the weights by the delta of the latched vectors, which are zero in the first step."""

    def make_step(self, signals: SignalDict, dt: float, rng: Any) -> Step:
        weights, *vectors = (signals[signal][None] for signal in self.incs + self.reads)
        return MergedRule([self], weights, vectors).make_step(signals, dt, rng)


class ComputeDelta(_RuleOperator):
    """Writes the delta, for Nengo's increment to add."""

    def make_step(self, signals: SignalDict, dt: float, rng: Any) -> Step:
        self.kernel.reset(signals)  # every reset comes through here
        arrays = (signals[signal] for signal in self.updates + self.reads)
        return _as_step(self.kernel.delta(signals, dt, *arrays), [self])


class _Merged(_Operator):
    """Stands for several operators in one simulator, whose signals are the rows of `vectors`."""

    def __init__(self, members: Sequence[Any], vectors: list[Array]) -> None:
        writes = {kind: [signal for op in members for signal in getattr(op, kind)] for kind in ("incs", "updates")}
        super().__init__(", ".join(op.tag for op in members), [s for op in members for s in op.reads], **writes)
        self.members, self.vectors = members, vectors


class MergedLatch(_Merged):
    def make_step(self, signals: SignalDict, dt: float, rng: Any) -> Step:
        pairs = [
            ([signals[op.reads[n]] for op in self.members], rows.reshape(-1)) for n, rows in enumerate(self.vectors)
        ]

        def step() -> None:
            for sources, copies in pairs:
                np.concatenate(sources, out=copies)

        return step


class MergedRule(_Merged):
    """Without `weights` that hold all of its members', it works on a copy of them."""

    def __init__(self, members: Sequence[ApplyRule], weights: Array | None, vectors: list[Array]) -> None:
        super().__init__(members, vectors)
        self.weights = weights

    def make_step(self, signals: SignalDict, dt: float, rng: Any) -> Step:
        kernels: list[Kernel] = [op.kernel for op in self.members]
        for kernel in kernels:
            kernel.reset(signals)
        if self.weights is not None:
            return _as_step(kernels[0].fused(kernels, signals, dt, self.weights, *self.vectors), self.members)
        originals = [signals[signal] for signal in self.incs]
        stack = np.stack(originals)
        pairs, learn = (
            list(zip(originals, stack, strict=True)),
            kernels[0].fused(kernels, signals, dt, stack, *self.vectors),
        )

        def call() -> Array | None:
            for original, copy in pairs:
                copy[...] = original
            status = learn()
            for original, copy in pairs:
                original[...] = copy
            return status

        return _as_step(call, self.members)
