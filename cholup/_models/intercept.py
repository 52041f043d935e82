"""A regression with a free intercept, solved from a Gaussian of the rows [x y].

The Gaussian centres the rows exactly, whereas learning them beside a column of ones would round each to the size of its
offset. The factor of [1 x y] is still at hand: it is the Gaussian's, after a first column of √count·[1 mean]. In that
one, the rank rule sees how coarsely an offset variable was rounded.
"""

import numpy as np

from .._core.arrays import FLOAT64, Array
from .._core.summaries import Design
from .._core.tolerances import TOLERANCES
from .._devices import summaries_on
from .covariance import StreamingCovariance


def start_from_ridge(gaussian: StreamingCovariance, dim: int, ridge: float) -> None:
    """Put a ridge for x into the scatter of an empty Gaussian that never forgets, which saves each fit O(d³)."""
    state, j = gaussian._summaries.export(), np.arange(dim)
    state["triangles"][:, j * gaussian.dim - j * (j - 1) // 2] = ridge**0.5
    gaussian._summaries.load(state)


def _record_of(gaussian: StreamingCovariance) -> dict[str, Array]:
    if not gaussian.window:
        return gaussian._summaries.export()
    count, triangle = gaussian.count, gaussian.factors(ddof=0).T[np.triu_indices(gaussian.dim)]
    numbers = {"count": count, "roundings": gaussian.n_samples, "pending": 1.0, "triangles": triangle * count**0.5}
    return {name: np.asarray(value, FLOAT64)[None] for name, value in numbers.items()}


def fit_with_intercept(gaussian: StreamingCovariance, dim: int, ridge: float) -> tuple[Array, Array]:
    """The coefficients, shape (targets, dim), and the intercepts. `ridge` is added to any that the Gaussian holds."""
    record, mean, targets = _record_of(gaussian), gaussian.mean, gaussian.dim - dim
    if not (count := record["count"][0]):
        return np.zeros((targets, dim)), np.zeros(targets)
    # The rule allows for the arithmetic's errors, which grow with the rows but never met the offsets. A shift changes
    # no coefficient, so the offsets shrink until that allowance is a few roundings of a sample.
    steps = max(record["roundings"][0], 1.0)
    growth = steps**0.5 + (dim + 1) ** 0.5 + steps * TOLERANCES.drift / TOLERANCES.walk
    centred, offsets = record["triangles"][0], mean[:dim] * (2 * count**0.5 / growth)
    # The rank rule ignores units, but the shortest fit does not: it neglects the coefficient of so large a constant.
    constant = min(float(max(centred.max(), -centred.min(), abs(offsets).max(), 1e-100)) * 2.0**100, 1e305)
    record["triangles"] = np.concatenate([[constant], offsets, np.zeros(targets), centred])[None]
    record["presence"] = np.full((1, dim + 1), count)
    design = Design(dim + 1, FLOAT64, 1.0, (0.0,) + (ridge,) * dim, 0, False, regression=True, targets=(targets,))
    regression = summaries_on("cpu", design, 1)
    regression.load({name: record.get(name, np.zeros(1)) for name in design.fields()} | {"fade": np.ones(1)})
    coef = regression.read(("coef",), (), None, FLOAT64)["coef"][:, 1:]
    return coef, mean[dim:] - coef @ mean[:dim]
