"""Inputs, as NumPy arrays. A ``batch`` is an int or a tuple."""

from itertools import product

import numpy as np

# Many small factors are vectorised across items; few or large ones inside each factor. No size fills whole vectors.
FAMILY_SHAPES = {"many-small": (83, 7), "few": (3, 21), "large": (5, 147)}


def batch_shape(batch):
    return batch if isinstance(batch, tuple) else (batch,)


def real(dtype):
    """The type of a part of ``dtype``, which is that of weights and norms."""
    return np.finfo(dtype).dtype


def normal(rng, shape, dtype=np.float64):
    """Double-precision values of variance 1, complex if ``dtype`` is."""
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape)) / np.sqrt(2) if np.dtype(dtype).kind == "c" else values


def signs(rng, shape, dtype=np.float64):
    """Values of size 1, as on the diagonal of QR's factor. If they may be complex, a third each are ±1 and ±i."""
    values = rng.choice([-1, 1], shape)
    if np.dtype(dtype).kind == "c":
        values = values * np.choose(rng.integers(3, size=shape), [1, 1j, np.exp(2j * np.pi * rng.random(shape))])
    return values.astype(dtype)


def not_finite(dtype):
    """NaN and the infinities. If they may be complex, each is in one part only."""
    if np.dtype(dtype).kind == "c":
        return [complex(1, np.nan), complex(np.inf, 1), complex(1, -np.inf), complex(np.nan, 1)]
    return [np.nan, np.inf, -np.inf]


def spoilt_entries(dtype):
    """``(entry, value)`` for ways to make a lower factor not finite, on and off the diagonal."""
    return product([(0, 0), (-1, 0), (-1, -2), (-1, -1)], not_finite(dtype))


def ldexp(values, exponents):
    """``np.ldexp``, for complex values too."""
    result = np.ldexp(values.real, exponents).astype(values.dtype)
    if values.dtype.kind == "c":
        result.imag = np.ldexp(values.imag, exponents)
    return result


def factors(rng, batch, dim, dtype=np.float64):
    """Dense lower factors with a positive diagonal and a condition number of about 3."""
    batch = batch_shape(batch)
    L = np.tril(normal(rng, (*batch, dim, dim), dtype), -1) * (0.5 / np.sqrt(max(dim, 1)))
    return (L + np.eye(dim) * rng.uniform(1, 2, (*batch, 1, dim))).astype(dtype)


def identities(batch, dim, dtype=np.float64):
    return np.tile(np.eye(dim, dtype=dtype), (*batch_shape(batch), 1, 1))


def vectors(rng, batch, dim, dtype=np.float64):
    """Vectors whose norm is about 1."""
    return (normal(rng, (*batch_shape(batch), dim), dtype) / np.sqrt(max(dim, 1))).astype(dtype)


def leveraged(rng, L, leverage=0.5):
    """Vectors with ``xᴴ A⁻¹ x = leverage``: ``A - x xᴴ`` is positive definite exactly when that is below 1."""
    p = normal(rng, L.shape[:-1], L.dtype)
    p *= np.sqrt(np.asarray(leverage))[..., None] / np.linalg.norm(p, axis=-1, keepdims=True)
    return (L @ p[..., None])[..., 0].astype(L.dtype)


def problem(rng, batch, dim, dtype=np.float64):
    """Factors, and vectors that can be added with any weight, or removed with a weight of up to 1.5."""
    L = factors(rng, batch, dim, dtype)
    return L, leveraged(rng, L)


def some(rng, batch, density=0.5):
    """A random mask that, given two items or more, uses at least one and skips at least one."""
    mask = rng.random(batch_shape(batch)) < density
    if mask.size > 1:
        mask.flat[rng.choice(mask.size, 2, replace=False)] = True, False
    return mask


def embed(rng, L, x, batch, dim):
    """Make one small case the leading block of one item of a healthy batch; return the batch and its position."""
    all_L, all_x = problem(rng, batch, dim, L.dtype)
    item, size = batch // 2, len(x)
    all_L[item], all_x[item] = np.eye(dim), 0
    all_L[item, :size, :size], all_x[item, :size] = L, x
    return all_L, all_x, item


def rows(rng, batch, count, dim, dtype=np.float64):
    """``count`` rows for each item, whose squared norms add up to about 1."""
    wide = np.promote_types(dtype, np.float64)
    return (vectors(rng, (*batch_shape(batch), count), dim, wide) / np.sqrt(max(count, 1))).astype(dtype)


def block_problem(rng, batch, count, dim, dtype=np.float64):
    """Factors, and rows with ``Σ xᴴ A⁻¹ x = 0.5``: any of them can be removed with weights of up to 1.5."""
    L = factors(rng, batch, dim, dtype)
    P = normal(rng, (*L.shape[:-2], count, dim), dtype)
    P *= np.sqrt(0.5) / np.linalg.norm(P, axis=(-2, -1), keepdims=True) if P.size else 1
    return L, (P @ L.mT).astype(dtype)
