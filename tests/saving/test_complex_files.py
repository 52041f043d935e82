"""What the files of complex models hold."""

import numpy as np
from numpy.testing import assert_allclose
from support.paths import FIXTURES

import cholup
from cholup import RecursiveLeastSquares, StreamingCovariance

ROWS = (np.arange(21).reshape(7, 3) ** 2 % 11 - 5) + 1j * (np.arange(21).reshape(7, 3) ** 3 % 13 - 6)


def feed(holder, rows):
    if isinstance(holder, RecursiveLeastSquares):
        holder.update_many(rows[..., :2], rows[..., 2])
    else:
        holder.update_many(rows[..., :2])
    return holder


def entries(holder, path):
    holder.save(path)
    with np.load(path) as archive:
        return dict(archive)


def gram(triangle, size):
    L, (columns, rows) = np.zeros((size, size), complex), np.triu_indices(size)
    L[rows, columns] = triangle
    return L @ L.conj().T


def test_entries_are_as_documented(tmp_path):
    fit = entries(feed(RecursiveLeastSquares(2, window=8, dtype=np.complex64), ROWS), tmp_path / "file")
    assert_allclose(gram(fit["triangles"], 3), ROWS.conj().T @ ROWS, rtol=1e-13)
    assert np.array_equal(fit["samples"][:7], ROWS.conj())
    moments = entries(feed(StreamingCovariance(2, window=8, dtype=np.complex64), ROWS), tmp_path / "file")
    assert_allclose(gram(moments["triangles"], 2), 6 * np.cov(ROWS[:, :2].T), rtol=1e-13)
    assert np.array_equal(moments["samples"][:7], ROWS[:, :2])
    for name, value in (fit | moments).items():
        is_complex = name.removeprefix("suffix_") in {"triangles", "mean", "mean_low", "samples"}
        assert (value.dtype == np.complex128) == is_complex, name


def test_a_file_of_format_2(cpu_backend):
    """It is a complex64 regression with a window of 4, given the first six rows."""
    model = cholup.load(FIXTURES / "complex_window_format_2.npz")
    assert (model.dtype, model.window) == (np.complex64, 4)
    assert_allclose(model.coef, np.linalg.lstsq(ROWS[2:6, :2], ROWS[2:6, 2])[0], rtol=2e-7)
    assert_allclose(feed(model, ROWS[6:]).coef, np.linalg.lstsq(ROWS[3:, :2], ROWS[3:, 2])[0], rtol=2e-7)
