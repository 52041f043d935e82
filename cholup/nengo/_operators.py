"""The operators that take the place of Nengo's.

Nengo computes a rule's delta after everything has read the weights, and adds it before anything reads them in the next
step. `Latch` and `ApplyRule` keep that timing without the delta. `ComputeDelta` is for when the delta has to exist.

Signals are found by position in `reads`, `incs` and `updates`, because the optimizer replaces them there.
"""

from collections.abc import Callable, Sequence
from typing import Any

from nengo.builder import Operator, Signal
from nengo.builder.signal import SignalDict

from .._core.status import FactorError, Status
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

    def _as_step(self, call: Call) -> Step:
        """Make `call` fail as a diverging Nengo model does."""

        def step() -> None:
            try:
                call()
            except FactorError as error:
                bad_input = error.status == Status.NOT_FINITE
                cause = "its input holds NaN or infinity" if bad_input else "it diverged: try a lower learning rate"
                raise FloatingPointError(f"{self.tag} failed, because {cause}") from error

        return step


class ApplyRule(_RuleOperator):
    """Moves the weights by the delta of the latched vectors, which are zero in the first step."""

    def make_step(self, signals: SignalDict, dt: float, rng: Any) -> Step:
        return self._as_step(self.kernel.fused(signals, dt, *(signals[signal] for signal in self.incs + self.reads)))


class ComputeDelta(_RuleOperator):
    """Writes the delta, for Nengo's increment to add."""

    def make_step(self, signals: SignalDict, dt: float, rng: Any) -> Step:
        return self._as_step(self.kernel.delta(signals, dt, *(signals[signal] for signal in self.updates + self.reads)))
