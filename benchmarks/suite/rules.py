"""Learning rules, beside one read and write of the same weights."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

import cholup
from cholup import rules

from .common import DTYPES, Timed, vectors

RULES = ["bcm", "oja", "voja", "pes"]
SHAPES = [(1000, 1000), (4000, 4000), (256, 64, 100), (64, 2000, 8)]


def filled(*shape: int, dtype: str = "float32") -> NDArray[np.floating]:
    return vectors(int(np.prod(shape[:-1])), shape[-1], dtype).reshape(shape)


def bound(
    rule: str, weights: NDArray[np.floating], groups: tuple[int, ...] | None = None, delta: bool = False
) -> Callable[[], object]:
    """Return one step in place, or one delta into an array of its own. The rate is too small to move the weights."""
    *batch, n_post, n_pre = weights.shape
    pre = filled(*batch, *([len(groups)] if groups else []), n_pre, dtype=weights.dtype.name)
    post = filled(*batch, n_post, dtype=weights.dtype.name)
    arrays = [weights, pre, post, *([post / 2] if rule in ("bcm", "voja") else [])]
    if delta and rule in ("bcm", "pes"):
        del arrays[0]
    function, out = (
        (getattr(rules, f"{rule}_delta"), np.ones_like(weights)) if delta else (getattr(rules, rule), weights)
    )
    return partial(function, *arrays, learning_rate=1e-6, groups=groups, out=out)


class Step(Timed):
    """One large connection, many small ones, and many sets of encoders, in float32."""

    param_names = ("rule", "shape", "order")
    params = (RULES, SHAPES, ["C", "F"])

    def setup(self, rule: str, shape: tuple[int, ...], order: str) -> None:
        self.limit_threads()
        weights = filled(*shape)
        self.step = bound(rule, weights if order == "C" else weights.mT.copy().mT)

    def time_in_place(self, *_: object) -> None:
        self.step()


class ReadAndWrite(Timed):
    """The least that any rule can take on these weights."""

    param_names = ("shape",)
    params = (SHAPES,)

    def setup(self, shape: tuple[int, ...]) -> None:
        self.weights = filled(*shape)

    def time_negate(self, *_: object) -> None:
        np.negative(self.weights, out=self.weights)


class Variants(Timed):
    """1000 by 1000 weights as one connection and as 20, and a call so small that only its overhead shows."""

    param_names = ("rule", "dtype")
    params = (RULES, DTYPES)

    def setup(self, rule: str, dtype: str) -> None:
        self.limit_threads()
        weights = filled(1000, 1000, dtype=dtype)
        self.delta = bound(rule, weights, delta=True)
        self.grouped = bound(rule, weights, groups=(50,) * 20)
        self.small = bound(rule, filled(4, 16, dtype=dtype))

    def time_delta(self, *_: object) -> None:
        self.delta()

    def time_groups(self, *_: object) -> None:
        self.grouped()

    def time_small(self, *_: object) -> None:
        self.small()


class NarrowRows(Timed):
    """Voja on 20,000 float32 encoders."""

    param_names = ("dims",)
    params = ([1, 2, 3, 5, 8, 16],)

    def setup(self, dims: int) -> None:
        self.limit_threads()
        self.step = bound("voja", filled(20_000, dims))

    def time_voja(self, *_: object) -> None:
        self.step()


class Encoders(Timed):
    """PES on 1000 by 1000 float32 weights, with an error of `dims` dimensions."""

    param_names = ("dims",)
    params = ([1, 16, 256],)

    def setup(self, dims: int) -> None:
        self.limit_threads()
        self.weights, self.encoders = filled(1000, 1000), filled(1000, dims)
        self.pre, self.error = filled(1000), filled(dims)

    def time_pes(self, *_: object) -> None:
        rules.pes(self.weights, self.pre, self.error, encoders=self.encoders, out=self.weights)


class RLS(Timed):
    param_names = ("shape", "dtype")
    params = ([(1, 1, 50), (1, 4, 100), (1, 4, 1000), (1024, 2, 16)], DTYPES)

    def setup(self, shape: tuple[int, int, int], dtype: str) -> None:
        self.limit_threads()
        batch, n_post, n_pre = shape
        self.weights, self.bank = filled(*shape, dtype=dtype), cholup.CholeskyBank(n_pre, batch, init=1.0, dtype=dtype)
        self.pre, self.error = vectors(batch, n_pre, dtype), vectors(batch, n_post, dtype)

    def time_rls(self, *_: object) -> None:
        rules.rls(self.weights, self.pre, self.error, self.bank, out=self.weights)


class Series(Timed):
    """Many steps in one call, on float32 weights. A shape is (steps, n_post, n_pre)."""

    param_names = ("call", "shape")
    params = (
        [*(f"{rule}_many" for rule in RULES), "bcm_scan", "oja_scan", "pes_scan"],
        [(100, 1000, 1000), (1000, 2000, 8), (10_000, 1, 32)],
    )

    def setup(self, call: str, shape: tuple[int, int, int]) -> None:
        self.limit_threads()
        steps, n_post, n_pre = shape
        weights, post = filled(n_post, n_pre), filled(steps, n_post)
        others = {
            "bcm_many": [post, post / 2],
            "voja_many": [post, post[0]],
            "bcm_scan": [post[0]],
            "oja_scan": [],
        }.get(call, [post])
        self.steps = partial(
            getattr(rules, call), weights, filled(steps, n_pre), *others, learning_rate=1e-12, out=weights
        )

    def time_in_place(self, *_: object) -> None:
        self.steps()
