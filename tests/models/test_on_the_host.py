"""What the models do with host objects: array-likes, generators and Python threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.checks import assert_matrix, assert_same_bits, assert_scalars, assert_vectors

import cholup
from cholup import RecursiveLeastSquares, StreamingCovariance


@pytest.mark.parametrize(
    "text",
    [
        "StreamingCovariance(3, batch=(2, 4), ridge=0.5, window=7, dtype='float32', device='cpu')",
        "RecursiveLeastSquares(3, batch=(), forgetting=0.9, dtype='float64', targets=2, rcond=0.0, device='cpu')",
    ],
)
def test_repr_is_the_call_that_makes_the_model(text):
    assert repr(eval(text, vars(cholup).copy())) == text


def test_array_likes(rng):
    pandas = pytest.importorskip("pandas")
    X, y = rng.integers(-9, 10, (12, 3)), rng.integers(-9, 10, 12)

    def fitted(X, y):
        model = RecursiveLeastSquares(3)
        model.update_many(X, y)
        return model.coef

    expected = fitted(X.astype(float), y.astype(float))
    assert_same_bits(fitted(X.tolist(), y.tolist()), expected)
    assert_same_bits(fitted(pandas.DataFrame(X), pandas.Series(y)), expected)
    assert_same_bits(fitted(np.asfortranarray(X, ">f4"), np.broadcast_to(y.astype(np.float16), 12)), expected)
    with pytest.raises(TypeError, match="mask="):
        fitted(X, np.ma.masked_greater(y, 0))
    with pytest.raises(TypeError, match="complex"):
        fitted(X, y + 1j)


def test_a_generator_is_advanced():
    covariance, regression = StreamingCovariance(1), RecursiveLeastSquares(1, ridge=1.0)
    covariance.update_many([[0.0], [1.0]])
    for model in (covariance, regression):
        generator = np.random.default_rng(3)
        assert_same_bits(model.sample(4, generator), model.sample(4, 3))
        assert (model.sample(4, generator) != model.sample(4, 3)).all()


def test_the_callers_floating_point_traps_do_not_fire():
    covariance, regression = StreamingCovariance(1, 2), RecursiveLeastSquares(1, 2)
    with np.errstate(all="raise"):
        covariance.update([[1.0], [np.inf]], mask=[1, 0])
        regression.update([[1.0], [np.inf]], [2.0, np.nan], mask=[1, 0])
        assert np.isnan(covariance.covariance()).all() and np.isnan(regression.stderr).all()
        assert regression.coef.tolist() == [[2], [0]]


def test_a_long_gap_row_by_row(dtype):
    model = RecursiveLeastSquares(1, forgetting=0.5, dtype=dtype)
    model.update([1.0], 7.0)
    for step in range(5000):
        model.update([0.0], 0.0)
        if step % 25 == 0:
            assert np.isfinite(model.coef).all()
    model.update([1.0], 2.0)
    assert_scalars(model.coef, [2])


def test_threads_take_turns(rng):
    X, model = rng.standard_normal((4, 40, 50, 3)), StreamingCovariance(3, 50)

    def feed(part):
        for x in part:
            model.update(x)
            model.logpdf(x, return_status=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(feed, X))
    assert (model.count == 160).all()
    expected = np.array([np.cov(item.T) for item in X.reshape(160, 50, 3).swapaxes(0, 1)])
    assert_matrix(model.covariance(), expected, np.float64, steps=160)


@pytest.mark.parametrize("dim", [40, 300])
def test_a_deficient_item_is_found_even_when_large_and_in_float32(rng, dim):
    X = rng.standard_normal((3, 3 * dim, dim), np.float32)
    X[1, :, -1] = X[1, :, 0] - X[1, :, 1]
    regression, gaussian = (kind(dim, 3, dtype=np.float32) for kind in (RecursiveLeastSquares, StreamingCovariance))
    regression.update_many(X, X[..., 0])
    gaussian.update_many(X)
    assert regression.rank.tolist() == [dim, dim - 1, dim]
    assert gaussian.mahalanobis(X[:, 0], return_status=True)[1].tolist() == [0, cholup.Status.SINGULAR, 0]
    assert_vectors(regression.coef[1], np.linalg.lstsq(X[1].astype(float), X[1, :, 0], rcond=1e-5)[0], steps=dim)
