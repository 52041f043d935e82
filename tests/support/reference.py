"""Right answers, from SciPy or in long double. Nothing here calls cholup."""

import numpy as np
import scipy.linalg
import scipy.stats


def widened(values, precision=np.float64):
    """A copy in ``precision``, or in its complex counterpart."""
    return np.array(values, np.promote_types(precision, np.complex64) if np.iscomplexobj(values) else precision)


def adjoint(L):
    return L.conj().mT


def gram(L, precision=np.float64):
    L = widened(L, precision)
    return L @ adjoint(L)


def updated_matrix(L, x, weight=1.0, decay=1.0, precision=np.float64):
    """``decay·L Lᴴ + weight·x xᴴ``."""
    x = widened(x, precision)
    weight, decay = (np.asarray(value, precision)[..., None, None] for value in (weight, decay))
    return decay * gram(L, precision) + weight * x[..., :, None] * x[..., None, :].conj()


def cholesky(A):
    """``scipy.linalg.cholesky`` of each item."""
    L = widened(np.zeros_like(A))
    for item in np.ndindex(A.shape[:-2]):
        L[item] = scipy.linalg.cholesky(A[item], lower=True, check_finite=False)
    return L


def updated(L, x, weight=1.0, decay=1.0, mask=True):
    """The double-precision factors after one update, by factoring the new matrices. Skipped items stay as they are."""
    batch = L.shape[:-2]
    used = np.broadcast_to(np.asarray(mask) != 0, batch)
    weight, decay = (np.broadcast_to(value, batch)[used] for value in (weight, decay))
    result = widened(L)
    result[used] = cholesky(updated_matrix(L[used], np.broadcast_to(x, L.shape[:-1])[used], weight, decay))
    return result


def updated_by_index(L, x, index, weight=1.0, decay=1.0, mask=True):
    """The double-precision factors after each sample in use has gone, in order, into the item that it names."""
    A = gram(L)
    per_sample = np.broadcast_arrays(index, weight, decay, mask)
    for sample, item, w, a, used in zip(widened(x), *per_sample, strict=True):
        if used:
            A[item] = a * A[item] + w * np.outer(sample, sample.conj())
    return cholesky(A)


def matrix_with_rows(L, X, weight=1.0, decay=1.0, precision=np.float64):
    """``decay·L Lᴴ + Σ weight·x xᴴ``."""
    X, weight, decay = (widened(value, precision) for value in (X, weight, decay))
    return decay[..., None, None] * gram(L, precision) + (X * weight[..., None]).mT @ X.conj()


def updated_many(L, X, weight=1.0, decay=1.0, mask=True):
    """The double-precision factors after the rows in use. Items without any stay as they are."""
    used = np.broadcast_to(np.asarray(mask) != 0, (*L.shape[:-2], X.shape[-2]))
    A = matrix_with_rows(L, np.where(used[..., None], X, 0), np.where(used, weight, 0), decay)
    result, changed = widened(L), used.any(axis=-1)
    result[changed] = cholesky(A[changed])
    return result


def solves(L, b):
    """Each solve's double-precision result for the vectors ``b``, which broadcast with the factors."""
    shape = np.broadcast_shapes(L.shape[:-2], b.shape[:-1])
    b = widened(np.broadcast_to(b, (*shape, b.shape[-1])))
    owner = np.broadcast_to(np.arange(np.prod(L.shape[:-2], dtype=int)).reshape(L.shape[:-2]), shape)
    solved, forward, backward = np.empty((3, *b.shape), np.result_type(L, b))
    for item, factor in enumerate(widened(L.reshape(-1, *L.shape[-2:]))):
        own = owner == item
        solved[own] = scipy.linalg.cho_solve((factor, True), b[own].T).T
        forward[own] = scipy.linalg.solve_triangular(factor, b[own].T, lower=True).T
        backward[own] = scipy.linalg.solve_triangular(factor, b[own].T, lower=True, trans="C").T
    return {"solve_vec": solved, "whiten": forward, "adjoint": backward, "inv_quad": (abs(forward) ** 2).sum(axis=-1)}


@np.errstate(divide="ignore", invalid="ignore")  # on aarch64, NumPy warns of both for any complex matrix
def logdet(A):
    return np.linalg.slogdet(A).logabsdet


def logpdf(x, mean, covariance):
    """A complex Gaussian is circular, so it is a real one of twice the size."""
    gap = x - mean
    if np.iscomplexobj(covariance):
        gap = np.r_[gap.real, gap.imag]
        covariance = np.block([[covariance.real, -covariance.imag], [covariance.imag, covariance.real]]) / 2
    return scipy.stats.multivariate_normal.logpdf(gap, cov=covariance)
