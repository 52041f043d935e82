"""The work of the tasks: sum up a chunk of rows, merge such parts, and report on them.

Dask may run a task twice, or hand one result to several tasks, so nothing here changes its arguments.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._checks.arguments import check_factors, check_mask
from .._checks.conversion import as_floats
from .._checks.labels import ColumnLabels, Labels
from .._core.arrays import FLOAT64, Array, Shape, transposed
from .._core.status import FactorError, Status, any_failed, conclude
from .._factors.triangle import check_lower
from .._factors.updates import update_many
from .._models.base import Model
from .._saving.state import Settings

Place = tuple[slice, ...]
"""Where a batch chunk lies in the whole batch."""


class Part(NamedTuple):
    """What a run of rows adds up to, for one batch chunk. Dask can tell the size of a tuple of arrays."""

    arrays: dict[str, Array]
    status: Array


class Reducer(Protocol):
    def start(self, arrays: dict[str, Array], batch: Shape) -> Part:
        """What the caller had before the rows."""

    def summarise(self, batch: Shape, data: list[Array], weight: Any, mask: Any) -> Part:
        """One chunk of rows on its own, starting from nothing."""

    def merge(self, earlier: Part, later: Part) -> Part:
        """Both in turn. An item that failed in either, or has no row in `later`, stays as in `earlier`."""


def refuse_negative(weight: Any, mask: Any) -> None:
    """A part starts from zero, so it has nothing to take a negative weight out of."""
    weight, use = as_floats("weight", weight, FLOAT64), check_mask(mask, np.shape(mask))
    negative = weight < 0
    if use is not None and negative.any():
        negative = negative & use
    if negative.any():
        found = np.broadcast_to(weight, negative.shape)[negative][0]
        raise ValueError(f"weight must not be negative in cholup.dask, which sums each chunk alone, but holds {found}")


def _either(first: Array, second: Array) -> Array:
    """The failures of both. Bad input outranks overflow, however the rows were chunked."""
    return np.where((first == Status.OK) | (second == Status.NOT_FINITE), second, first)


@dataclass(frozen=True)
class FactorReducer:
    dim: int
    dtype: np.dtype[Any]

    def start(self, arrays: dict[str, Array], batch: Shape) -> Part:
        check_lower(check_factors(arrays["L"]), None, waits=True, has_flag=False)
        return Part(arrays | {"used": np.zeros(batch, bool)}, np.zeros(batch, np.int8))

    def summarise(self, batch: Shape, data: list[Array], weight: Any, mask: Any) -> Part:
        (X,), L = data, np.zeros((*batch, self.dim, self.dim), self.dtype)
        _, status = update_many(L, X, weight=weight, mask=mask, lower=True, out=L, return_status=True)
        used = np.broadcast_to(True if mask is None else mask, (*batch, X.shape[-2])).any(axis=-1)
        return Part({"L": L, "used": np.asarray(used)}, status)

    def merge(self, earlier: Part, later: Part) -> Part:
        status = _either(earlier.status, later.status)
        use = np.asarray(later.arrays["used"] & (status == Status.OK))
        L, merged = update_many(
            earlier.arrays["L"], transposed(later.arrays["L"]), mask=use[..., None], lower=True, return_status=True
        )
        return Part({"L": L, "used": np.asarray(earlier.arrays["used"] | use)}, _either(status, merged))


@dataclass(frozen=True)
class ModelReducer:
    """A model's own `merge` counts the ridge once, and fades the earlier data by the later one's steps."""

    kind: Any  # one of the public classes
    settings: Settings

    def start(self, arrays: dict[str, Array], batch: Shape) -> Part:
        return Part(arrays, np.zeros(batch, np.int8))

    def summarise(self, batch: Shape, data: list[Array], weight: Any, mask: Any) -> Part:
        model = self.kind(
            **{k: v for k, v in self.settings.items() if k not in ColumnLabels._fields} | {"batch": batch}
        )
        status = model.update_many(*data, weight=weight, mask=mask, return_status=True)
        return Part(model._state()[1], status)

    def merge(self, earlier: Part, later: Part) -> Part:
        status = _either(earlier.status, later.status)
        settings = self.settings | {"batch": status.shape}
        model, other = (self.kind._from_state(settings, part.arrays) for part in (earlier, later))
        if any_failed(status):
            other.reset(status)
        try:
            model.merge(other)
        except FactorError as error:
            status = _either(status, error.status)
        return Part(model._state()[1], status)


def start(reducer: Reducer, names: list[str], batch: Shape, *arrays: Array) -> Part:
    return reducer.start(dict(zip(names, arrays, strict=True)), batch)


def summarise(reducer: Reducer, batch: Shape, weight: Any, mask: Any, *data: Array) -> Part:
    refuse_negative(weight, mask)
    return reducer.summarise(batch, list(data), weight, mask)


def chunk_of_factors(batch: Shape, place: Place, part: Part) -> Array:
    """A chunk of the result. It does not wait for the other chunks, so it can report only its own failures."""
    L = part.arrays["L"]
    if not any_failed(part.status):
        return L
    status = np.zeros(batch, np.int8)
    status[place] = part.status
    try:
        conclude(L, status, None)
    except FactorError as error:
        if part.status.shape != batch:
            where = ", ".join(f"{axis.start}:{axis.stop}" for axis in place)
            error.args = (
                f"{error} All this is about the batch chunk [{where}] only, and .result is that chunk: "
                "items in other chunks may fail too, though .status is 0 there.",
            )
        raise
    return L


def whole_model(
    shell: Model, settings: Settings, target_labels: Labels, n_samples: float, places: list[Place], parts: list[Part]
) -> Any:
    """`shell` has no items, but the class and the attributes of the caller's model, which had `n_samples` in all."""
    batch = settings["batch"]

    def joined(chunks: list[Array]) -> Array:
        whole = np.empty((*batch, *chunks[0].shape[len(batch) :]), chunks[0].dtype)
        for place, chunk in zip(places, chunks, strict=True):
            whole[place] = chunk
        return whole

    arrays = {name: joined([part.arrays[name] for part in parts]) for name in parts[0].arrays}
    if arrays["n_samples"].sum() > n_samples:
        settings = settings | {"target_labels": target_labels}
    model = shell._from_state(settings, arrays)._with_attributes_of(shell)
    return conclude(model, joined([part.status for part in parts]), None)
