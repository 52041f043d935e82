"""Nengo's learning operators, each described as a call to `cholup.rules`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from nengo.builder import Operator, Signal
from nengo.builder.learning_rules import SimBCM, SimOja, SimPES, SimRLS, SimVoja
from nengo.builder.signal import SignalDict

from .._core.arrays import Array, cast
from .._core.jobs import Form, Step
from .._cpu import launcher as cpu
from .._factors.bank import CholeskyBank
from .._rules.definitions import BCM, OJA, PES, VOJA

_RULES = {"bcm": BCM, "oja": OJA, "pes": PES, "voja": VOJA}
_Prepared = tuple[Step, list[Callable[[], object]]]
"""A rule's job, and any calls that bring its rate up to date."""
Call = Callable[[], Array | None]
"""Runs a rule, and returns the status if any connection failed."""


class Kernel:
    """A rule's constants, and the calls that run it on a simulator's arrays.

    It holds no signal of the model, since the optimizer replaces those and tells operators alone.
    """

    name: str

    def init_signals(self, signals: SignalDict) -> None:
        """Add the rule's own state to a simulator's signals."""

    def reset(self, signals: SignalDict) -> None:
        """Put that state back to its start."""

    @classmethod
    def fused(cls, kernels: Sequence[Self], signals: SignalDict, dt: float, weights: Array, *vectors: Array) -> Call:
        """Return a call that adds the deltas to `weights`. Each array has a first axis for the kernels."""
        return cls._bound(kernels, dt, weights, weights, vectors, True)

    def delta(self, signals: SignalDict, dt: float, out: Array, *inputs: Array) -> Call:
        """Return a call that writes the delta to `out`. `inputs` starts with the weights if it depends on them."""
        out, *arrays = (array[None] for array in (out, *inputs))
        weights = arrays.pop(0) if _RULES[self.name].shrinks else out
        return self._bound([self], dt, weights, out, arrays, False)

    @classmethod
    def _bound(
        cls, kernels: Sequence[Self], dt: float, source: Array, target: Array, vectors: Sequence[Array], adds: bool
    ) -> Call:
        # The shapes were checked when the model was built.
        (source, *vectors), casts = _in_dtype([source, *vectors], target.dtype)
        step, refresh = cls._step(kernels, dt, target, vectors)
        return _after([*casts, *refresh], cpu.bound_learn(step, source, target, adds))

    @classmethod
    def _step(cls, kernels: Sequence[Self], dt: float, weights: Array, vectors: Sequence[Array]) -> _Prepared:
        raise NotImplementedError


def _in_dtype(arrays: Sequence[Array], dtype: np.dtype[Any]) -> tuple[list[Array], list[Callable[[], object]]]:
    """A float32 model has some float64 signals. Returns stand-ins for any that differ, and calls that fill them."""
    typed = [cast(array, dtype) for array in arrays]
    return typed, [partial(np.copyto, new, old) for new, old in zip(typed, arrays, strict=True) if new is not old]


def _after(preparations: Sequence[Callable[[], object]], call: Call) -> Call:
    def prepared() -> Array | None:
        for prepare in preparations:
            prepare()
        return call()

    return prepared if preparations else call


def _rounded(values: Any, dtype: np.dtype[Any]) -> Array:
    return cast(np.array(values, np.float64), dtype)


class _Plain(Kernel):
    """BCM, Oja and PES, whose arguments are signals and constants as they stand."""

    def __init__(self, name: str, **constants: float) -> None:
        self.name, self.constants = name, constants

    @classmethod
    def _step(cls, kernels: Sequence[Self], dt: float, weights: Array, vectors: Sequence[Array]) -> _Prepared:
        rule, (pre, post, *other) = _RULES[kernels[0].name], vectors
        rates = [rule.constant(pre.shape[-1]) * kernel.constants["learning_rate"] * dt for kernel in kernels]
        constants = (_rounded(each, weights.dtype) for each in (rates, [k.constants.get("beta", 0) for k in kernels]))
        return Step(rule.form, pre, post, other[0] if other else None, next(constants), next(constants), None, None), []


class _Voja(Kernel):
    name = "voja"

    def __init__(self, scale: Array, learning_rate: float) -> None:
        self.scale, self.learning_rate = scale, learning_rate

    @classmethod
    def _step(cls, kernels: Sequence[Self], dt: float, weights: Array, vectors: Sequence[Array]) -> _Prepared:
        (pre, post, gate), rate = vectors, np.empty(len(kernels), weights.dtype)
        scale = _rounded([np.broadcast_to(kernel.scale, post.shape[1:]) for kernel in kernels], weights.dtype)
        refresh = partial(np.multiply, _rounded([k.learning_rate * dt for k in kernels], rate.dtype), gate[:, 0], rate)
        return Step(VOJA.form, pre, post, scale, rate, 0.0, None, None), [refresh]


class _RLS(Kernel):
    """Keeps a Cholesky factor of the correlation matrix, where Nengo keeps that matrix's inverse.

    The bank sits in an object array among the simulator's signals. So simulators that share a model have one each, and
    Nengo's pickles carry it with the rest of the state.
    """

    name = "rls"

    def __init__(self, dim: int, init: float, dtype: np.dtype[Any]) -> None:
        self.dim, self.init, self.dtype = dim, init, dtype
        self.slot = Signal(shape=(1,), name="RLS:factor")

    def init_signals(self, signals: SignalDict) -> None:
        signals.setdefault(self.slot, np.empty(1, object))

    def reset(self, signals: SignalDict) -> None:
        signals[self.slot][0] = CholeskyBank(self.dim, init=self.init, dtype=self.dtype)

    @classmethod
    def fused(cls, kernels: Sequence[Self], signals: SignalDict, dt: float, weights: Array, *vectors: Array) -> Call:
        slots, clean = [signals[kernel.slot] for kernel in kernels], bytes(len(kernels))
        (typed, pre, error), casts = _in_dtype([weights, *vectors], kernels[0].dtype)
        step = Step(Form.LINEAR, pre, error, None, -1.0, 0.0, None, None)

        def call() -> Array | None:
            if type(slots[0][0]) is not _Share:  # as after a reset, or after unpickling, which comes later
                bank = CholeskyBank.from_factors(np.stack([slot[0].factors() for slot in slots]), lower=True)
                for item, slot in enumerate(slots):
                    slot[0] = _Share(bank, item)
            status = cpu.learn_least_squares(slots[0][0].bank._packed, typed, step)
            if typed is not weights:
                weights[...] = typed
            return None if status.tobytes() == clean else status

        return _after(casts, call)

    def delta(self, signals: SignalDict, dt: float, out: Array, *inputs: Array) -> Call:
        add_delta = self.fused([self], signals, dt, *(array[None] for array in (out, *inputs)))

        def call() -> Array | None:
            out.fill(0)
            return add_delta()

        return call


class _Share:
    """One connection's item in a bank. It pickles as a bank of its own, however the next simulator merges."""

    def __init__(self, bank: CholeskyBank, item: int) -> None:
        self.bank, self.item = bank, item

    def __reduce__(self) -> tuple[Any, ...]:
        return CholeskyBank.from_factors, (self.bank.factors()[self.item],)


@dataclass(frozen=True)
class Translation:
    """One of Nengo's operators in cholup's terms."""

    kernel: Kernel
    vectors: list[Signal]  # in the order that `cholup.rules` takes them
    weights: Signal | None = None  # if the delta depends on them


class Unsupported(Exception):
    """The rule has to stay on Nengo's operator. The message says why."""


class Misfit(Unsupported):
    """A vector does not fit the weights."""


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
        # Nengo builds some sliced connections with vectors that do not fit, and then fails in the first step.
        for name, size in sizes.items():
            if (shape := getattr(op, name).shape) != (size,):
                fault = Unsupported if shape == (1,) else Misfit  # Nengo's operators broadcast a single value
                raise fault(f"{name} has shape {shape}, which does not fit weights of shape {op.delta.shape}")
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
