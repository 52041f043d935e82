"""Moving items between banks, models or filters of one class."""

import math
from collections.abc import Iterable
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._checks.samples import check_items
from .._core.arrays import Array, Shape, namespace, to_host
from .._core.locks import both_locks
from .._saving.state import Saveable, Settings


class Holder(Saveable):
    """Base of banks, models and filters, which hold a batch of items."""

    @property
    def _anchor(self) -> Array:
        """One of its arrays, which tells the device."""
        raise NotImplementedError

    def _own_settings(self) -> Settings:
        raise NotImplementedError

    def _start(self, settings: Settings, device: str) -> None:
        """Initialise an instance whose items are all about to be assigned."""
        raise NotImplementedError

    def _assign(self, items: Array | None, source: Self, source_items: Array | None, name: str) -> None:
        """Replace distinct items by some of another's. None means all of them. Refuses nothing but labels."""
        raise NotImplementedError

    def _with_batch(self, batch: Shape) -> Self:
        made = type(self).__new__(type(self))
        made._start(self._own_settings() | {"batch": batch}, self.device)
        return made

    def _check_alike(self, other: Any, name: str, *ignored: str) -> None:
        if type(other) is not type(self):
            raise TypeError(f"{name} must be a {type(self).__name__}, but is a {type(other).__name__}")
        theirs = other._own_settings()
        for setting, value in self._own_settings().items():
            if setting not in ignored and theirs[setting] != value:
                raise ValueError(f"{name} has {setting}={theirs[setting]!r}, but must have {setting}={value!r}")

    def _count_items(self, name: str) -> int:
        batch = self._own_settings()["batch"]
        if len(batch) > 1:
            raise ValueError(f"{name} must have a batch with one axis or none, but has batch {batch}")
        return int(math.prod(batch))

    def take(self, index: ArrayLike) -> Self:
        """Return a new one with copies of these items, which continue as they would have.

        The batch has one axis, and `index` is an integer, for a batch ``()``, or a sequence of them.
        """
        with self._working(index=index):
            items = check_items(index, self._own_settings()["batch"], namespace(self._anchor))
            taken = self._with_batch(items.shape)
            taken._assign(None, self, items.reshape(-1), "")
        return taken._with_attributes_of(self)

    def put(self, index: ArrayLike, other: Self) -> None:
        """Replace these items, which are distinct, by those of `other`.

        It has one for each, and the same class and settings but for its batch and `init`.
        """
        self._check_alike(other, "other", "batch", "init")
        with both_locks(self, other), self._working(index=index, other=other._anchor):
            items = check_items(index, self._own_settings()["batch"], namespace(self._anchor)).reshape(-1)
            if (count := other._count_items("other")) != len(items):
                raise ValueError(f"index names {len(items)} items, but other has {count}: give it one for each")
            distinct, repeats = np.unique(to_host(items), return_counts=True)
            if len(distinct) < len(items):
                raise ValueError(f"index names item {distinct[repeats > 1][0]} more than once: name each only once")
            if other is self:
                other = self._with_batch((count,))
                other._assign(None, self, None, "")
            self._assign(items, other, None, "other")


Held = TypeVar("Held", bound=Holder)


def concatenate(holders: Iterable[Held]) -> Held:
    """Return a new bank, model or filter with copies of all these ones' items, in order.

    They have the same class, device and settings, but for their batches, which have one axis or none.

    Examples
    --------
    >>> import cholup
    >>> arms = cholup.RecursiveLeastSquares(4, batch=10, ridge=1.0)
    >>> cholup.concatenate([arms, cholup.RecursiveLeastSquares(4, ridge=1.0)]).batch
    (11,)
    """
    if not isinstance(holders, Iterable):
        raise TypeError(f"holders must be a list of banks or of models, but is a {type(holders).__name__}")
    parts = {f"holders[{n}]": part for n, part in enumerate(holders)}
    if not parts:
        raise ValueError("holders is empty: give at least one bank or model")
    first = parts["holders[0]"]
    if not isinstance(first, Holder):
        raise TypeError(f"holders[0] must be a bank or a model, but is a {type(first).__name__}")
    for name, part in parts.items():
        first._check_alike(part, name, "batch")
    counts, start = [part._count_items(name) for name, part in parts.items()], 0
    with first._working():
        joined = first._with_batch((sum(counts),))
    for (name, part), count in zip(parts.items(), counts, strict=True):
        with part._lock, joined._working(**{name: part._anchor}):
            joined._assign(namespace(part._anchor).arange(start, start + count), part, None, name)
        start += count
    return joined._with_attributes_of(first)
