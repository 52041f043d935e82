"""The transforms that both frameworks have, against the same transform of their dense Cholesky factorisation."""

import numpy as np
import pytest
from support.derivatives import assert_near, by_differences, directions, many, point_of

# With a number of rows for each, since JAX takes seconds to compile a second derivative.
COMPOSITIONS = {"grad": 1, "jacfwd": 3, "jacrev": 3, "hessian": 3, "jacfwd jacfwd": 1, "jacrev jacfwd": 3}


def along_a_plane(function, point, first, second):
    """A scalar function of two numbers, which move every argument."""

    def loss(t):
        moved = (part + t[0] * a + t[1] * b for part, a, b in zip(point, first, second, strict=True))
        return (function(*moved) ** 3).sum()

    return loss


@pytest.mark.parametrize(("names", "rows"), COMPOSITIONS.items())
def test_compositions_under_vmap(framework, dense, rng, names, rows):
    point = point_of(rng, (3,), 3, rows)

    def transformed(function):
        def derivative(*plane):
            loss = along_a_plane(function, *plane)
            for name in names.split():
                loss = getattr(framework.transforms, name)(loss)
            return loss(framework.array(np.zeros(2)))

        return framework.run(framework.transforms.vmap(derivative), point, first, second)

    first, second = directions(rng, point)[0], directions(rng, point)[0]
    assert_near(transformed(many(framework)), transformed(dense), 1e-11)


@pytest.mark.parametrize("axes", [(0, None, None, None), (None, 1, None, None), (None, None, 1, 0), (2, 0, None, 0)])
def test_gradient_of_vmap_over_some_arguments(framework, dense, rng, axes):
    whole = point_of(rng, (4,), 3, 2)
    point = [part[0] if axis is None else np.moveaxis(part, 0, axis) for part, axis in zip(whole, axes, strict=True)]

    def gradient(function):
        mapped = framework.transforms.vmap(function, axes)
        return framework.run(framework.transforms.grad(lambda point: (mapped(*point) ** 3).sum()), point)

    assert_near(gradient(many(framework)), gradient(dense))


def test_vmap_over_the_mask_alone(framework, rng):
    L, X, *_ = point_of(rng, (), 1, 1)

    def gradients(L, x, masks):
        def one(mask):
            return framework.transforms.grad(lambda x: framework.calls.update(L, x, mask=mask).sum())(x)

        return framework.transforms.vmap(one)(masks)

    assert_near(framework.run(gradients, L, X[0], np.array([2.5, 0])), [[1], [0]] * X / np.hypot(L, X))


def test_rank_one_calls_with_broadcast_arguments(framework, dense, rng):
    L, X, *_ = point_of(rng, (2, 3), 3, 1)
    point = L, X[:1, :, 0], np.array([[0.05], [-0.5]]), np.array(0.9)

    def ours(L, x, weight, decay):
        L = framework.calls.update(framework.calls.update(L, x, weight=2, decay=decay), x, weight=0.5, decay=0.25)
        return framework.calls.downdate(framework.calls.downdate(L, x, weight=weight), x, weight=0.125)

    def theirs(L, x, weight, decay):
        return dense(L, x[..., None, :], 0.875 - weight[..., None], 0.25 * decay)

    def gradient(function):
        return framework.run(framework.transforms.grad(lambda point: (function(*point) ** 3).sum()), point)

    assert_near(gradient(ours), gradient(theirs))


def second_derivatives(framework, function, point, tangents):
    """The Hessian times the tangents, forwards and backwards."""
    gradient = framework.transforms.grad(lambda *point: (function(*point) ** 3).sum(), (0, 1, 2, 3))

    def both(point, tangents):
        return framework.jvp(gradient, point, tangents)[1], framework.vjp(gradient, *point)[1](tangents)

    return framework.run(both, point, tangents)


def test_second_derivatives_of_skipped_and_failed_items(framework, dense, rng):
    point = point_of(rng, (4,), 3, 2)
    tangents, mask = directions(rng, point)[0], np.ones((4, 2), bool)
    expected = second_derivatives(framework, dense, point, tangents)
    L, X, weight, _ = point
    mask[1], X[1], weight[1], X[2], L[1, 0, 0] = False, np.nan, np.nan, np.nan, 0
    L[..., ~np.tri(3, dtype=bool)] = np.nan
    call = many(framework, mask=mask, return_status=True)
    found = second_derivatives(framework, lambda *point: call(*point)[0], point, tangents)
    for ours, theirs in zip(found, expected, strict=True):
        assert_near([part[::3] for part in ours], [part[::3] for part in theirs], 1e-11)
        assert_near(ours[0][1:3], np.tril(6 * L * tangents[0])[1:3])
        assert not any(part[1:3].any() for part in ours[1:])


@pytest.mark.parametrize("sizes", [((0,), 2, 1), ((2,), 0, 1), ((2,), 2, 0)], ids=str)
def test_second_derivatives_of_nothing(framework, rng, sizes):
    point = point_of(rng, *sizes)
    tangents = directions(rng, point)[0]
    expected = [np.tril(6 * point[0] * tangents[0]), *map(np.zeros_like, point[1:])]
    assert_near(second_derivatives(framework, many(framework), point, tangents), [expected] * 2)


@pytest.mark.parametrize("framework", ["torch"], indirect=True)  # the algebra is shared
def test_second_derivatives_from_a_zero_factor(framework, dense, rng):
    L, X, weight, decay = point_of(rng, (), 2, 5)
    X[0, 0] = 0
    arguments = (0 * L, X, weight, decay), directions(rng, (L, X, weight, decay))[0]
    found, expected = (second_derivatives(framework, function, *arguments) for function in (many(framework), dense))
    for pair in zip(found, expected, strict=True):  # as one vector, since the decay's entry is zero
        assert_near(*(np.concatenate(parts, axis=None) for parts in pair), 1e-11)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"L": np.ones((2, 3))}, ValueError, "L"),
        ({"x": np.ones(3)}, ValueError, "x"),
        ({"x": np.ones((4, 2))}, ValueError, "update_many"),
        ({"x": np.ones(2, complex)}, TypeError, "complex"),
        ({"L": np.eye(2, dtype=complex)}, TypeError, "complex"),
        ({"weight": np.ones(2)}, ValueError, "weight"),
        ({"decay": np.ones(2)}, ValueError, "decay"),
        ({"mask": np.ones(2)}, ValueError, "mask"),
        ({"weight": "heavy"}, TypeError, "weight"),
        ({"weight": None}, TypeError, "weight"),
        ({"lower": 1}, TypeError, "lower"),
        ({"return_status": None}, TypeError, "return_status"),
    ],
)
def test_bad_arguments(framework, keywords, error, message):
    arguments = {"L": np.eye(2), "x": np.ones(2)} | keywords
    own = {name: framework.array(value) for name, value in arguments.items() if isinstance(value, np.ndarray)}
    for given in arguments, arguments | own:
        with pytest.raises(error, match=message):
            framework.calls.update(**given)


@pytest.mark.parametrize(("given", "expected"), [("f2", "f4"), ("f4", "f4"), ("i4", "f8"), (">f8", "f8")])
def test_the_dtype_follows_the_factor(framework, given, expected):
    result = framework.calls.update(np.array([[3]], given), [4], mask=2**40)
    np.testing.assert_array_equal(np.asarray(result), np.array([[5]], expected), strict=True)


@pytest.mark.parametrize("framework", ["torch"], indirect=True)
def test_a_singular_result_has_no_second_derivative(framework, rng):
    point = np.array([[1.0, 0, 0], [0, 1, 0], [3, -7, 0]]), np.array([[7.0, 3, 0]]), np.ones(1), np.ones(())
    for found in second_derivatives(framework, many(framework), point, directions(rng, point)[0]):
        assert np.isnan(found[1]).all()


def test_second_derivatives_in_float32_from_a_tiny_factor(framework, rng):
    _, X, weight, decay = point_of(rng, (), 4, 2, np.float32)
    point = np.float32(1e-5) * np.eye(4, dtype=np.float32), X, abs(weight), decay
    tangents, cotangent = directions(rng, point)
    tangents, step = (0 * point[0], *tangents[1:]), 1e-6

    def gradients(*point):
        return framework.vjp(many(framework), *point)[1](framework.array(cotangent))

    def expected_at(step):
        moved = [part + step * tangent.astype(float) for part, tangent in zip(point, tangents, strict=True)]
        return by_differences(moved, tangents, cotangent)[2:]

    found = framework.run(lambda point, tangents: framework.jvp(gradients, point, tangents)[1], point, tangents)
    assert_near(found, [(a - b) / (2 * step) for a, b in zip(expected_at(step), expected_at(-step), strict=True)], 1e-5)
