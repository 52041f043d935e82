"""The one table of tolerances, and the assertions that use it."""

from typing import NamedTuple

import numpy as np

from support import reference


class Tolerance(NamedTuple):
    factor: float  # Error of an entry of a well-conditioned factor, over the norm of its row.
    residual: float  # Error of entry (i, j) of L Lᴴ, over sqrt(A[i, i]·A[j, j]), however ill-conditioned A is.


# About 16 units in the last place, for one step. Rounding errors of many steps add up like a random walk.
TOLERANCES = {
    np.dtype(np.float32): Tolerance(factor=2e-6, residual=2e-6),
    np.dtype(np.float64): Tolerance(factor=4e-15, residual=4e-15),
}
TOLERANCES |= {np.promote_types(real, np.complex64): tolerance for real, tolerance in TOLERANCES.items()}


def _assert_within(error, bound):
    wrong = ~(error <= bound)
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        limit = np.broadcast_to(bound, error.shape)[first]
        raise AssertionError(
            f"{wrong.sum()} entries of an array of shape {error.shape} are off; "
            f"the first, {first}, by {error[first]:.3g} where {limit:.3g} is allowed"
        )


def assert_vectors(actual, expected, steps=1):
    """Solutions with well-conditioned factors agree up to rounding, relative to each vector's norm."""
    expected = reference.widened(expected)
    assert actual.shape == expected.shape
    row_norms = np.hypot.reduce(np.abs(expected), axis=-1, keepdims=True, initial=0.0)
    _assert_within(np.abs(actual - expected), TOLERANCES[actual.dtype].factor * np.sqrt(steps) * row_norms)


def assert_factor(actual, expected, steps=1):
    """``actual`` equals the well-conditioned lower factors ``expected`` row by row, and real pivots are exactly so."""
    assert_vectors(actual, expected, steps)
    if np.iscomplexobj(actual):
        pivots, expected_pivots = (np.diagonal(L, axis1=-2, axis2=-1) for L in (actual, expected))
        assert not pivots.imag[expected_pivots.imag == 0].any()


def assert_scalars(actual, expected, steps=1):
    assert_vectors(np.asarray(actual)[..., None], np.asarray(expected)[..., None], steps)


def assert_matrix(actual, expected, dtype, largest=None, steps=1):
    """Two Hermitian matrices agree. After a downdate, rounding is relative to the ``largest`` matrix on the way."""
    assert actual.shape == expected.shape
    scale = np.sqrt(np.diagonal(expected if largest is None else largest, axis1=-2, axis2=-1).real)
    bound = TOLERANCES[np.dtype(dtype)].residual * np.sqrt(steps) * scale[..., :, None] * scale[..., None, :]
    _assert_within(np.abs(actual - expected), bound)


def assert_factors_matrix(actual, A, largest=None, steps=1):
    """``actual`` is a lower factor of ``A`` with a real, non-negative diagonal and a small backward error."""
    assert not np.triu(actual, 1).any()
    pivots = np.diagonal(actual, axis1=-2, axis2=-1)
    assert ((pivots.real >= 0) & (pivots.imag == 0)).all()
    assert_matrix(reference.gram(actual, np.longdouble), A, actual.dtype, largest, steps)


def assert_same_bits(actual, expected):
    """Stricter than equality: tells -0.0 from 0.0, and one NaN from another."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(actual, expected)
        raise AssertionError("the values are equal, but the sign of a zero or the bits of a NaN differ")


def assert_status(actual, expected):
    """``actual`` is an int8 array of exactly this shape and these values."""
    assert isinstance(actual, np.ndarray)
    np.testing.assert_array_equal(actual, np.asarray(expected, np.int8), strict=True)
