"""The constants of the rank rule, which docs/numerics.md states. Every device reads them from here."""

from typing import NamedTuple

import numpy as np

_EPS, _EPS32 = float(np.finfo(np.float64).eps), float(np.finfo(np.float32).eps)


class Tolerances(NamedTuple):
    """Sizes are relative to a variable's own, and `n` is the faded number of samples."""

    walk: float = 4 * _EPS
    """Times √n + √dim: the arithmetic's errors, which add up like a random walk."""
    drift: float = _EPS / 8
    """Times n: a steady input or a dummy repeats the same error. Without forgetting, that reaches n·eps / 21."""
    single: float = 2 * _EPS32
    """Times √dim: the rounding of float32 samples."""
    single_noise: float = _EPS32 / 16
    """Over √n: what that adds to the normal equations, where it averages out."""
    of_coefficient: float = 1e-2
    """Under forgetting, a direction is dropped once rounding moves its coefficient by this share of itself,"""
    of_fit: float = 1e-3
    """and by this share of the rest of the fit and its residual."""
    silent_share: float = 1e-26
    """Of the weight: a variable that was not zero in less has its part of the factor near rounding."""
    least_size: float = 1e-285
    """Below this, underflow is about to take digits."""
    gaussian_margin: float = 16.0
    """Times the arithmetic's errors, so that a distance that is given has two digits."""


TOLERANCES = Tolerances()
