"""Matrices and factors for the tests of inserting and deleting variables."""

import numpy as np

from support import builders, reference


def without(A, places):
    return np.delete(np.delete(A, places, -1), places, -2)


def as_lower(held, result):
    return result if held.lower else reference.adjoint(result)


def with_any_signs(rng, A, dtype):
    """With pivots of any sign or phase."""
    L = reference.cholesky(A) if A.size else A
    return (L * builders.signs(rng, (*A.shape[:-2], 1, A.shape[-1]), dtype)).astype(dtype)
