"""A model needs little memory beyond its state and its arguments."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from cholup import RecursiveLeastSquares, StreamingCovariance


def peak(call, *arguments, **keywords):
    tracemalloc.start()
    try:
        call(*arguments, **keywords)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("settings", [{}, {"forgetting": 0.99}, {"window": 20}], ids=str)
@pytest.mark.parametrize("kind", [StreamingCovariance, RecursiveLeastSquares])
@pytest.mark.parametrize(
    ("batch", "given", "dtype"), [(64, "f8", "f8"), (1, "f4", "f4"), (1, "f4", "f8"), (1, "i2", "f4"), (3, ">f8", "f8")]
)
def test_update_many_neither_expands_nor_casts(rng, kind, settings, batch, given, dtype):
    rows = 640_000 // batch
    X = np.tile(rng.integers(1, 100, (1, 1000, 4), np.int8), (1, rows // 1000, 1)).astype(given)
    model, column = kind(4, batch, dtype=dtype, **settings), X[..., 0]
    data = (X, column) if kind is RecursiveLeastSquares else (X,)
    assert peak(model.update_many, *data, weight=column, mask=column) < 400_000  # under a byte for each sample


@pytest.mark.parametrize("kind", [StreamingCovariance, RecursiveLeastSquares])
def test_merge_makes_no_copy(rng, kind):
    model, X = kind(16, 2048, ridge=1), rng.standard_normal((1, 3, 16))
    model.update_many(*((X, X[..., 0]) if kind is RecursiveLeastSquares else (X,)))
    assert peak(model.merge, model.copy()) < 2048 * 136 * 8 / 4


def test_a_ridge_needs_no_dense_matrix():
    state = 2 * 8 * (1001 * 1002 // 2)
    assert peak(RecursiveLeastSquares, 1000, ridge=1) < 1.1 * state
    assert peak(RecursiveLeastSquares(1000, ridge=1).reset) < 0.1 * state


@pytest.mark.parametrize("kind", [StreamingCovariance, RecursiveLeastSquares])
def test_queries_by_index_need_memory_like_their_input(rng, kind):
    model, x, index = kind(32, 10, ridge=1.0), rng.standard_normal((5000, 32)), rng.integers(10, size=5000)
    model.update(*((x, x[:, 0]) if kind is RecursiveLeastSquares else (x,)), index=index)
    query = model.logpdf if kind is StreamingCovariance else partial(model.predict, return_std=True)
    assert peak(model.sample, index=index) < 4 * x.nbytes
    assert peak(query, np.stack([x, x]).astype(np.float32), index=index) < 4 * x.nbytes


@pytest.mark.parametrize("window", [None, 4])
def test_ordinary_arguments_need_little_more_than_the_status(rng, window):
    X, mask = rng.standard_normal((20_000, 3, 8)), rng.random(20_000) < 0.9
    gaussian = StreamingCovariance(8, 20_000, window=window)
    fit = RecursiveLeastSquares(8, 20_000, ridge=1.0, window=window)
    with threadpool_limits(1):
        for model, rows in (gaussian, [X]), (fit, [X, X[..., 0]]):
            assert peak(model.update_many, *rows, mask=mask[:, None]) < 5 * len(X)
            assert peak(model.update, *(part[:, 0] for part in rows), mask=mask) < 5 * len(X)
