"""``cholup.dask`` with complex factors and models, against NumPy."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.models import complex_normal

from cholup import RecursiveLeastSquares, StreamingCovariance
from cholup.dask import fit, update_many

pytestmark = pytest.mark.parametrize(("dtype", "atol"), [(np.complex64, 2e-6), (np.complex128, 1e-13)])


def lazy(array):
    return da.from_array(array, chunks=(3, 7, 2)[: array.ndim])


@pytest.mark.parametrize("wrap", [np.asarray, lazy])
def test_update_many(rng, dtype, atol, wrap):
    L = (np.tril(complex_normal(rng, 4, 3, 3)) / 4 + np.eye(3)).astype(dtype)
    X, weight = complex_normal(rng, 4, 30, 3).astype(dtype), rng.random((4, 30)) / 30
    result = update_many(wrap(L), lazy(X), weight=lazy(weight))
    found = result.compute(scheduler="synchronous")
    assert result.dtype == found.dtype == dtype
    A = L.astype(complex) @ L.conj().mT + X.mT @ (weight[..., None] * X.conj())
    assert_allclose(found, np.linalg.cholesky(A), rtol=0, atol=atol)
    with pytest.raises(TypeError, match="weight is complex"):
        update_many(L, lazy(X), weight=lazy(weight + 0j))


def test_fit(rng, dtype, atol):
    X, y = (complex_normal(rng, 4, 30, 3) + 1j).astype(dtype), complex_normal(rng, 4, 30).astype(dtype)
    moments = fit(StreamingCovariance(3, 4, forgetting=0.9, dtype=dtype), lazy(X))
    line = fit(RecursiveLeastSquares(3, 4, dtype=dtype), lazy(X), lazy(y))
    moments, line = (each.compute(scheduler="synchronous") for each in (moments, line))
    for item, rows in enumerate(X.astype(complex)):
        expected = np.cov(rows.T, aweights=0.9 ** np.arange(30)[::-1])
        assert_allclose(moments.covariance()[item], expected, rtol=0, atol=atol)
        assert_allclose(line.coef[item], np.linalg.lstsq(rows, y[item])[0], rtol=0, atol=atol)
