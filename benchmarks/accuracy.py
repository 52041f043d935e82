"""Measure the errors that docs/numerics.md reports. Needs only cholup."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

import cholup

Floats = NDArray[np.floating]

BATCH, DIM = 16, 16
MARKS = 10**3, 10**5, 10**6, 10**7


def gram(factors: Floats) -> Floats:
    """Return F Fᵀ in long double, so that the check adds next to no rounding of its own."""
    wide = factors.astype(np.longdouble)
    return wide @ wide.mT


def worst_error(actual: Floats, expected: Floats, scale: Floats) -> float:
    return float((np.linalg.matrix_norm(actual - expected) / np.linalg.matrix_norm(scale)).max())


def single_calls(dtype: DTypeLike, first_pivot: float) -> tuple[float, float]:
    """Return the backward errors of one update and of one downdate."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((1000, DIM, 2 * DIM))
    L = np.linalg.cholesky(rows @ rows.mT / (2 * DIM)).astype(dtype)
    L[:, 0, 0] = first_pivot
    A = gram(L)

    added = rng.standard_normal((len(L), DIM, 1)).astype(dtype)
    directions = rng.standard_normal(added.shape)
    removed = (0.99 * L @ (directions / np.linalg.norm(directions, axis=1, keepdims=True))).astype(dtype)
    larger = A + gram(added)
    return (
        worst_error(gram(cholup.update(L, added[..., 0])), larger, larger),
        worst_error(gram(cholup.downdate(L, removed[..., 0])), A - gram(removed), A),
    )


def drift(dtype: DTypeLike, decay: float) -> list[float]:
    """Return the error after each number of updates in `MARKS`."""
    rng = np.random.default_rng(0)
    bank = cholup.CholeskyBank(DIM, BATCH, dtype=dtype)
    block = 1000
    ages = np.arange(block)[::-1]
    A = np.zeros((BATCH, DIM, DIM), np.longdouble)
    errors = []
    for done in range(block, MARKS[-1] + 1, block):
        samples = rng.standard_normal((block, BATCH, DIM), dtype=dtype)
        for x in samples:
            bank.update(x, decay=decay)
        columns = samples.transpose(1, 2, 0).astype(np.float64, order="C")
        A = decay**block * A + (columns * decay**ages) @ columns.mT
        if done in MARKS:
            errors.append(worst_error(gram(bank.factors()), A, A))
    return errors


def main() -> None:
    cholup.show_config()
    for dtype in ("float32", "float64"):
        for first_pivot in (1.0, 1e-12):
            update, downdate = single_calls(dtype, first_pivot)
            print(f"{dtype}, first pivot {first_pivot:g}: update {update:.0e}, downdate {downdate:.0e}")
        for decay in (1.0, 0.999):
            errors = ", ".join(f"{error:.0e}" for error in drift(dtype, decay))
            print(f"{dtype}, decay {decay:g}: after {MARKS} updates {errors}")


if __name__ == "__main__":
    main()
