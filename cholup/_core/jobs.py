"""Checked arguments, as the public layer hands them to the launchers."""

import enum
from collections.abc import Iterator
from typing import NamedTuple

from .arrays import Array, Scalars, Shape, namespace


class Samples(NamedTuple):
    """A rank-1 call's arguments, as the launchers take them."""

    x: Array
    weight: Scalars
    fade: Scalars  # the square root of the decay
    mask: Array | None
    shape: Shape  # of the status
    items: Array | None = None  # with an index: each sample's item, for the launcher to sort

    def negated(self) -> "Samples":
        return self._replace(weight=-self.weight)


class Rows(NamedTuple):
    """A rank-k call's arguments, as the launchers take them."""

    X: Array
    weight: Scalars
    fade: Scalars
    mask: Array | None
    batch: Shape

    def only_row(self) -> Samples:
        """The same call as a rank-1 one, given that there is one row."""
        weight, mask = (a[..., 0] if getattr(a, "ndim", 0) else a for a in (self.weight, self.mask))  # type: ignore[index]
        return Samples(self.X[..., 0, :], weight, self.fade, mask, self.batch)  # type: ignore[arg-type]


class Form(enum.IntEnum):
    """How a kernel finds u and c for ``W[i] += c[i]·W[i] + u[i]·pre``."""

    LINEAR = 0  # u = rate·post
    BCM = 1  # u = rate·post·(post − other)
    OJA = 2  # u = rate·post,  c = −beta·u·post
    VOJA = 3  # u = rate·post·other,  c = −rate·post


class Step(NamedTuple):
    """A rule's inputs, as the launchers take them. Each array has every batch axis, perhaps of size 1.

    In a series of steps, the vectors and the mask then have an axis for the steps.
    """

    form: Form
    pre: Array
    post: Array | None  # absent only for linear neurons that have no target
    other: Array | None
    rate: Scalars
    beta: Scalars
    mask: Array | None
    bounds: Array | None  # with groups: each one's first row, and then the number of rows


def rounds(items: Array) -> Iterator[tuple[Array, Array]]:
    """Split samples into rounds, (samples, their items), in each of which no item comes twice. Item −1 is left out."""
    xp = namespace(items)
    order = xp.argsort(items, kind="stable")
    order = order[items[order] >= 0]
    items, starts = items[order], xp.ones(len(order), bool)
    starts[1:] = items[1:] != items[:-1]
    positions = xp.flatnonzero(starts)
    ends = xp.concatenate([positions[1:], xp.full(1, len(items))])
    while len(positions):
        yield order[positions], items[positions]
        unfinished = positions + 1 < ends
        positions, ends = positions[unfinished] + 1, ends[unfinished]
