"""Maximum likelihood for the noises: `Q` becomes `D Q D` and `R` likewise, and the search is over `log D`."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.status import Status
from .._cpu import loader
from .search import Floats, Indices, Search

Array = NDArray[Any]

_NUMBERS_IN_A_CALL = 1 << 19  # which bounds the scratch
_FEWEST_IN_A_CALL = 8  # so that the trials of one long series still fill the lanes


class _Likelihood:
    """The log-likelihood of any of the series, with their noises scaled."""

    def __init__(
        self, mean: Floats, factor: Floats, shape: tuple[int, ...], arrays: dict[str, Any], learned: list[str]
    ) -> None:
        self.mean, self.factor, self.shape, self.learned = mean, factor, shape, learned
        self.arrays, self.steps = arrays, arrays["Y"].shape[len(shape)]
        self.own = [name for name, array in arrays.items() if array is not None and not _shared(array, shape)]
        copied = sum(math.prod(arrays[name].shape[len(shape) :]) for name in {*self.own, *learned})
        self.chunk = max(_NUMBERS_IN_A_CALL // (self.steps + copied + mean.shape[1] ** 2), _FEWEST_IN_A_CALL)

    def _take(self, name: str, items: Indices) -> Any:
        """An array with one batch axis: that of `items`, or of size 1 if it is shared."""
        array, axes = self.arrays[name], len(self.shape)
        if name in self.own:
            return np.broadcast_to(array, self.shape + array.shape[axes:])[np.unravel_index(items, self.shape)]
        return None if array is None else array[(0,) * axes][None]

    def noises(self, items: Indices, logs: Floats) -> dict[str, Floats]:
        """The learned matrices of those items, with `logs` holding each one's `log D` side by side."""
        scales, noises = np.exp(logs)[:, None], {}
        for name in self.learned:
            start = self._take(name, items)
            D, scales = scales[..., : start.shape[-1]], scales[..., start.shape[-1] :]
            noises[name] = start * (D[..., :, None] * D[..., None, :])
        return noises

    def scan(self, items: Indices, logs: Floats) -> tuple[Floats, NDArray[np.int8]]:
        """Return minus each item's log-likelihood, or inf if it has none, and the status of its first bad row."""
        cost, status = np.empty(len(items)), np.zeros(len(items), np.int8)
        for start in range(0, len(items), self.chunk):
            part = slice(start, start + self.chunk)
            some = items[part]
            noises = self.noises(some, logs[part])
            Y, F, H, Q, R, offset = (noises[name] if name in noises else self._take(name, some) for name in self.arrays)
            logpdf, rows = np.empty((len(some), self.steps)), np.zeros((len(some), self.steps), np.int8)
            state = self.mean[some], self.factor[some]
            loader.active.kalman().run(
                "scan", some.shape, self.steps, *state, None, Y, F, H, Q, R, offset, None, {"logpdf": logpdf}, rows
            )
            cost[part] = -logpdf.sum(axis=1)
            if np.count_nonzero(rows):
                status[part] = rows[np.arange(len(some)), (rows != 0).argmax(axis=1)]
        return np.where(np.isfinite(cost) & (status == 0), cost, np.inf), status


def _shared(array: Array, shape: tuple[int, ...]) -> bool:
    return math.prod(array.shape[: len(shape)]) == 1


def _fit_each(likelihood: _Likelihood, free: Array) -> tuple[Floats, Array]:
    """Return each item's `log D` and status."""
    search = Search(lambda items, logs: likelihood.scan(items, logs)[0], free)
    status = np.where(search.run(likelihood.steps), Status.OK, Status.NOT_CONVERGED).astype(np.int8)
    failed = np.flatnonzero(np.isinf(search.value))
    status[failed] = _causes(likelihood, failed, search.point[failed])
    return search.point, status


def _fit_pooled(likelihood: _Likelihood, free: Array) -> tuple[Floats, Array]:
    """Return one `log D` for all the items that have a likelihood, and each item's status."""
    everything = np.arange(len(free))
    alone = Search(lambda items, logs: likelihood.scan(items, logs)[0], free)
    alone.find_a_cost(everything)
    good, failed = np.flatnonzero(np.isfinite(alone.value)), np.flatnonzero(np.isinf(alone.value))

    def total(_: Indices, points: Floats) -> Floats:
        return np.array([likelihood.scan(good, np.tile(point, (len(good), 1)))[0].sum() for point in points])

    search = Search(total, free[:1])
    status = np.full(
        len(free), Status.OK if search.run(likelihood.steps * len(good))[0] else Status.NOT_CONVERGED, np.int8
    )
    status[failed] = _causes(likelihood, failed, alone.point[failed])
    return search.point, status


def _causes(likelihood: _Likelihood, failed: Indices, logs: Floats) -> Array:
    """Why those items have no likelihood. If every row is fine, it is their sum that overflows."""
    status = likelihood.scan(failed, logs)[1]
    return np.where(status, status, Status.BAD_FACTOR)


def fit_noises(
    mean: Floats,
    factor: Floats,
    shape: tuple[int, ...],
    Y: Array,
    F: Floats,
    H: Floats,
    Q: Floats,
    R: Floats,
    offset: Floats | None,
    learn: Collection[str],
    pooled: bool,
) -> tuple[Floats, Floats, NDArray[np.int8]]:
    """Return the best `Q` and `R`, and each item's status. The arrays are as the kernel takes them.

    A learned matrix has `shape` in front, or nothing if `pooled`, when its start has to be shared. The other is
    returned as it was. An item with a bad row keeps its start, or is left out of the pool.
    """
    arrays = {"Y": Y, "F": F, "H": H, "Q": Q, "R": R, "offset": offset}
    noises = {"Q": Q[..., 0, :, :], "R": R[..., 0, :, :]}
    learned = [name for name in noises if name in learn]
    likelihood = _Likelihood(mean, factor, shape, arrays, learned)
    diagonals = [
        np.broadcast_to(noises[name].diagonal(0, -2, -1), (*shape, noises[name].shape[-1])) for name in learned
    ]
    free = np.concatenate(diagonals, axis=-1).reshape(len(mean), -1) > 0
    with np.errstate(all="ignore"):  # a trial that overflows has no likelihood, and is dropped
        logs, status = (_fit_pooled if pooled else _fit_each)(likelihood, free)
        for name, noise in likelihood.noises(np.arange(len(logs)), logs).items():
            noises[name] = noise.reshape((() if pooled else shape) + noise.shape[-2:])
            # Where the model can fit exactly, the likelihood has no maximum, and only underflow ends the search.
            variances = noises[name].diagonal(0, -2, -1)
            exact = ((variances > 0) & (variances < np.finfo(np.float64).smallest_normal)).any(axis=-1)
            status[exact.ravel() & (status == Status.OK)] = Status.NOT_CONVERGED
    return noises["Q"], noises["R"], status.reshape(shape)
