"""Nengo's learning operators, each described as a call to `cholup.rules`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from nengo.builder import Operator, Signal
from nengo.builder.learning_rules import SimBCM, SimOja, SimPES, SimRLS, SimVoja
from nengo.builder.signal import SignalDict

from .. import rules
from .._core.arrays import Array
from .._factors.bank import CholeskyBank

Call = Callable[[], object]


class Kernel:
    """A rule's constants, and the calls that run it on a simulator's arrays.

    It holds no signal of the model, since the optimizer replaces those and tells operators alone.
    """

    def init_signals(self, signals: SignalDict) -> None:
        """Add the rule's own state to a simulator's signals."""

    def fused(self, signals: SignalDict, dt: float, weights: Array, *vectors: Array) -> Call:
        """Return a call that adds the delta to `weights`."""
        raise NotImplementedError

    def delta(self, signals: SignalDict, dt: float, out: Array, *inputs: Array) -> Call:
        """Return a call that writes the delta to `out`. `inputs` starts with the weights if it depends on them."""
        raise NotImplementedError


class _Plain(Kernel):
    """BCM, Oja and PES, whose arguments are signals and constants as they stand."""

    def __init__(self, name: str, **constants: float) -> None:
        self.name, self.constants = name, constants

    def fused(self, signals: SignalDict, dt: float, weights: Array, *vectors: Array) -> Call:
        return partial(getattr(rules, self.name), weights, *vectors, dt=dt, out=weights, **self.constants)

    def delta(self, signals: SignalDict, dt: float, out: Array, *inputs: Array) -> Call:
        return partial(getattr(rules, f"{self.name}_delta"), *inputs, dt=dt, out=out, **self.constants)


class _Voja(Kernel):
    def __init__(self, scale: Array, learning_rate: float) -> None:
        self.scale, self.learning_rate = scale, learning_rate

    def _bind(self, rule: Callable[..., Any], dt: float, out: Array, *inputs: Array) -> Call:
        *arrays, gate = inputs
        call = partial(rule, *arrays, self.scale.astype(out.dtype), learning_rate=self.learning_rate, dt=dt, out=out)
        return lambda: call(learning_signal=gate.item())

    def fused(self, signals: SignalDict, dt: float, weights: Array, *vectors: Array) -> Call:
        return self._bind(rules.voja, dt, weights, weights, *vectors)

    def delta(self, signals: SignalDict, dt: float, out: Array, *inputs: Array) -> Call:
        return self._bind(rules.voja_delta, dt, out, *inputs)


class _RLS(Kernel):
    """Keeps a Cholesky factor of the correlation matrix, where Nengo keeps that matrix's inverse.

    The bank sits in an object array among the simulator's signals. So simulators that share a model have one each, and
    Nengo's pickles carry it with the rest of the state.
    """

    def __init__(self, dim: int, init: float, dtype: np.dtype[Any]) -> None:
        self.dim, self.init, self.dtype = dim, init, dtype
        self.slot = Signal(shape=(1,), name="RLS:factor")

    def init_signals(self, signals: SignalDict) -> None:
        signals.setdefault(self.slot, np.empty(1, object))

    def fused(self, signals: SignalDict, dt: float, weights: Array, *vectors: Array) -> Call:
        pre, error = vectors
        slot = signals[self.slot]
        slot[0] = CholeskyBank(self.dim, init=self.init, dtype=self.dtype)  # every reset comes through here
        return lambda: rules.rls(weights, pre, error, slot[0], out=weights)  # unpickling swaps the bank afterwards

    def delta(self, signals: SignalDict, dt: float, out: Array, *inputs: Array) -> Call:
        add_delta = self.fused(signals, dt, out, *inputs)

        def call() -> None:
            out.fill(0)
            add_delta()

        return call


@dataclass(frozen=True)
class Translation:
    """One of Nengo's operators in cholup's terms."""

    kernel: Kernel
    vectors: list[Signal]  # in the order that `cholup.rules` takes them
    weights: Signal | None = None  # if the delta depends on them


class Unsupported(Exception):
    """The rule has to stay on Nengo's operator. The message says why."""


def translate(op: Operator) -> Translation:
    """Describe the operator that computes a delta, or raise `Unsupported`."""
    kind = type(op)  # a subclass may compute something else
    if kind not in (SimBCM, SimOja, SimPES, SimRLS, SimVoja):
        raise Unsupported(f"cholup has no kernel for the operator {kind.__name__}")
    if op.delta.dtype not in (np.float32, np.float64):
        raise Unsupported(f"the model is {op.delta.dtype}, and the kernels take float32 or float64")
    if op.delta.ndim != 2:
        raise Unsupported("the weights are not a matrix")
    rows, columns = op.delta.shape

    def checked(**sizes: int) -> list[Signal]:
        # Nengo builds some sliced connections with vectors that do not fit, and then broadcasts them or fails.
        for name, size in sizes.items():
            if (shape := getattr(op, name).shape) != (size,):
                raise Unsupported(f"{name} has shape {shape}, which does not fit weights of shape {op.delta.shape}")
        return [getattr(op, name) for name in sizes]

    if kind is SimRLS:
        vectors = checked(pre_filtered=columns, error=rows)
        return Translation(_RLS(columns, _starting_factor(op.inv_gamma, columns), op.inv_gamma.dtype), vectors)
    rate = float(op.learning_rate)
    if kind is SimPES:
        return Translation(_Plain("pes", learning_rate=rate), checked(pre_filtered=columns, error=rows))
    if kind is SimBCM:
        vectors = checked(pre_filtered=columns, post_filtered=rows, theta=rows)
        return Translation(_Plain("bcm", learning_rate=rate), vectors)
    if kind is SimOja:
        vectors = checked(pre_filtered=columns, post_filtered=rows)
        return Translation(_Plain("oja", learning_rate=rate, beta=float(op.beta)), vectors, op.weights)
    vectors = checked(pre_decoded=columns, post_filtered=rows, learning_signal=1)
    return Translation(_Voja(op.scale, rate), vectors, op.scaled_encoders)


def _starting_factor(inv_gamma: Signal, dim: int) -> float:
    """Return the `init` of a bank whose matrix is the inverse of RLS's starting `inv_gamma`."""
    start = inv_gamma.initial_value
    if not start.any():
        raise Unsupported("the learning rate is 0, so the correlation matrix would be infinite")
    rate = float(start.flat[0])
    if not (0 < rate < math.inf and np.array_equal(start, rate * np.eye(dim))):
        raise Unsupported("inv_gamma does not start as a positive multiple of the identity")
    return 1 / math.sqrt(rate)
