"""Values, tangents and gradients, which come from the kernels."""

import numpy as np
import pytest
from support.derivatives import (
    assert_near,
    by_algebra,
    by_differences,
    check_masked,
    directions,
    first_derivatives,
    many,
    point_of,
)

import cholup

# Items across the lanes, and then one at a time.
SHAPES = [((19,), 1, 1), ((37,), 5, 1), ((3, 7), 9, 4), ((9,), 2, 11), ((), 3, 1), ((), 16, 2), ((), 37, 19)]
SHAPES += [((3,), 83, 1), ((3,), 90, 3)]
EMPTY = [((0,), 3, 1), ((2, 0), 3, 2), ((3,), 0, 1), ((), 0, 2), ((3,), 2, 0), ((), 2, 0)]


def joined(derivatives):
    """With the gradients of L and X as one array: they have the same unit, and the first may be zero."""
    return *derivatives[:2], np.concatenate(derivatives[2:4], -2), *derivatives[4:]


def check(framework, rng, shape, dtype):
    (L, X, weight, decay), mask, result = check_masked(framework, rng, *shape, dtype)
    if X.shape[-2] == 1:
        expected = cholup.update(L, X[..., 0, :], weight=weight[..., 0], decay=decay, mask=mask[..., 0])
    else:
        expected = cholup.update_many(L, X, weight=weight, decay=decay, mask=mask)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("sizes", SHAPES + EMPTY, ids=str)
def test_every_layout_in_torch(in_torch, rng, sizes, dtype):
    check(in_torch, rng, sizes, dtype)


@pytest.mark.parametrize("sizes", SHAPES[1:3] + SHAPES[-2:] + EMPTY[::2], ids=str)
def test_every_layout_in_jax(in_jax, rng, sizes, dtype):
    check(in_jax, rng, sizes, dtype)


def test_upper_factors(framework, rng):
    point = point_of(rng, (3,), 4, 2)
    point[0][..., ~np.tri(4, dtype=bool)] = np.nan
    arguments = point, *directions(rng, point)
    found = first_derivatives(framework, lambda L, *rest: many(framework, lower=False)(L.mT, *rest).mT, *arguments)
    assert_near(found, by_algebra(*arguments))


@pytest.mark.parametrize("rows", [1, 3])
def test_failed_items_pass_their_derivatives_through(framework, rng, rows):
    point = point_of(rng, (6,), 3, rows)
    point[2][1], point[1][2, 0, 1], point[2][3], point[1][5] = -1e3, np.nan, np.inf, np.inf
    arguments, call = (point, *directions(rng, point)), many(framework, return_status=True)
    status = framework.run(call, *point)[1]
    expected = cholup.update_many(*point[:2], weight=point[2], decay=point[3], return_status=True)[1]
    np.testing.assert_array_equal(status, expected, strict=True)
    assert list(np.flatnonzero(status)) == [1, 2, 3, 5]
    found = first_derivatives(framework, lambda *point: call(*point)[0], *arguments)
    assert_near(found, by_algebra(*arguments, mask=status[:, None] == 0))
    assert not any(part[status != 0].any() for part in found[3:])


@pytest.mark.parametrize(("rows", "steps"), [(1, 1), (2, 1), (6, 1), (2, 2), (6, 6), (6, 3)])
def test_float32_from_a_tiny_factor(framework, rng, rows, steps):
    _, X, weight, decay = point_of(rng, (), 4, rows, np.float32)
    point = np.float32(1e-5) * np.eye(4, dtype=np.float32), X, abs(weight) + 0.5, decay
    arguments = point, *directions(rng, point)

    def stream(L, X, weight, decay):
        for part in np.split(np.arange(rows), steps):
            L = many(framework)(L, X[part[0] : part[-1] + 1], weight[part[0] : part[-1] + 1], decay)
        return L

    found, expected = first_derivatives(framework, stream, *arguments), by_differences(*arguments, steps)
    if steps > 1 and rows >= 4:  # L's gradient vanishes, while those between the steps are rounded to float32
        found, expected = joined(found), joined(expected)
    assert_near(found, expected, 1e-5)


@pytest.mark.parametrize("batch", [(), (9,)])
def test_a_zero_factor_and_a_zero_first_entry(framework, rng, batch):
    L, X, weight, decay = point_of(rng, batch, 3, 7)
    X[..., 0, 0] = 0
    arguments = (0 * L, X, abs(weight), decay), *directions(rng, (L, X, weight, decay))
    assert_near(joined(first_derivatives(framework, many(framework), *arguments)), joined(by_algebra(*arguments)))


def test_a_removal_that_only_later_rows_make_possible(framework, rng):
    L, X, _, decay = point_of(rng, (), 3, 2)
    point = L, X[[0, 0]], np.array([-50.0, 51.0]), decay
    arguments = point, *directions(rng, point)
    assert_near(first_derivatives(framework, many(framework), *arguments), by_differences(*arguments))


SINGULAR = {
    "from zero": ([[0, 0], [0, 0]], [[1, 2]]),
    "nothing at all": ([[0, 0], [0, 0]], [[0, 0]]),
    "a zero pivot stays": ([[0, 0], [1, 1]], [[0, 2]]),
    "a sample in the span": ([[1, 0], [3, 0]], [[2, 6]]),
    "another in the span": ([[3, 0], [7, 0]], [[15, 35]]),
    "in the span by cancellation": ([[1, 0, 0], [0, 1, 0], [3, -7, 0]], [[7, 3, 0]]),
    "rows in the span by cancellation": ([[1, 0, 0], [0, 1, 0], [3, -7, 0]], [[7, 3, 0], [14, 6, 0]]),
    "too few rows": (np.zeros((3, 3)), [[1, 2, 3], [0.7, -1, 0.3]]),
    "rows in the span": ([[1, 0], [3, 0]], [[2, 6], [5, 15]]),
}


@pytest.mark.parametrize("case", SINGULAR)
def test_a_singular_result_has_no_derivative(framework, rng, case):
    L, X = (np.array(part, float) for part in SINGULAR[case])
    point = np.stack([L, np.eye(len(L))]), np.stack([X, X]), np.ones((2, len(X))), np.ones(2)
    tangents, cotangent = directions(rng, point)
    found = first_derivatives(framework, many(framework), point, tangents, cotangent)
    assert np.isfinite(found[0]).all() and np.isnan(found[1][0, -1, -1]) and np.isnan(found[3][0]).all()
    neighbour = [part[1] for part in point], [part[1] for part in tangents], cotangent[1]
    assert_near([part[1] for part in found], by_algebra(*neighbour))


@pytest.mark.parametrize(("batch", "rows"), [((9,), 1), ((9,), 3), ((), 1), ((), 3)])
@pytest.mark.parametrize(("kind", "power"), [("f4", 83), ("f4", -83), ("f8", 664), ("f8", -664)])
def test_entries_whose_squares_are_out_of_range(in_torch, rng, batch, rows, kind, power):
    point, scale = point_of(rng, batch, 5, rows, kind), 2.0**power
    tangents, cotangent = directions(rng, point)
    scaled = [(L * scale, X * scale, *rest) for L, X, *rest in (point, tangents)]
    found = first_derivatives(in_torch, many(in_torch), *scaled, cotangent)
    found = [part / unit for part, unit in zip(found, [scale, scale, 1, 1, scale, scale], strict=True)]
    assert_near(found, by_algebra(point, tangents, cotangent), 1e-12 if kind == "f8" else 1e-5)
