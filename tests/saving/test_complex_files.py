"""Files and pickles of complex banks and models."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.checks import assert_same_bits
from support.models import VARIANTS, assert_same_readings, complex_normal
from support.paths import FIXTURES

import cholup
from cholup import CholeskyBank, RecursiveLeastSquares, StreamingCovariance

KINDS = VARIANTS | {"bank": (CholeskyBank, {})}
ROWS = (np.arange(21).reshape(7, 3) ** 2 % 11 - 5) + 1j * (np.arange(21).reshape(7, 3) ** 3 % 13 - 6)


def feed(holder, rows):
    if isinstance(holder, RecursiveLeastSquares):
        holder.update_many(rows[..., :2], rows[..., 2:] if holder.targets else rows[..., 2])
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


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", KINDS)
def test_a_restored_object_goes_on_to_the_bit(cpu_backend, rng, tmp_path, name, dtype):
    (kind, settings), rows, path = KINDS[name], complex_normal(rng, 2, 19, 25, 4), tmp_path / "file"
    saved = feed(kind(2, 19, dtype=dtype, **settings), rows[0])
    saved.save(path)
    twins = [cholup.load(path), pickle.loads(pickle.dumps(saved))]
    expected = entries(feed(saved, rows[1]), path)
    for twin in twins:
        assert twin.dtype == dtype
        assert_same_readings(entries(feed(twin, rows[1]), path), expected)
        assert_same_bits(twin.factors(), saved.factors())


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
