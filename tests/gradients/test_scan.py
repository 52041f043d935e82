"""`update_scan` in both frameworks: its values and gradients against the dense route, its padding and its failures."""

from functools import partial

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from support.dense_scan import ALL, assert_close, dense_scan, pulled_back, stream

import cholup
from cholup import Status


@pytest.mark.parametrize(("batch", "steps", "dim"), [((), 3, 1), ((2, 9), 4, 5)])
def test_matches_the_dense_route(framework, rng, batch, steps, dim):
    point, mask, cotangents = stream(rng, batch, steps, dim)
    point[2][..., 1] = 0  # a weight of zero has a derivative
    found = framework.run(partial(pulled_back, framework, framework.calls.update_scan), point, mask, cotangents)
    dense = partial(dense_scan, framework.xp)
    assert_close(found, framework.run(partial(pulled_back, framework, dense), point, mask, cotangents))


def test_matches_finite_differences(rng):
    point, mask, _ = stream(rng, (2,), 3, 3)

    def scan(L, X, weight, decay):
        return cholup.torch.update_scan(L, X, weight=weight, decay=decay, mask=mask)

    assert torch.autograd.gradcheck(scan, [torch.tensor(part, requires_grad=True) for part in point])


def test_float32_from_a_weak_prior(framework, rng):
    """The covariance starts at 1e-10·I, which a dense float32 matrix loses at its first row."""
    L, X = (
        np.tile(np.float32(1e-5) * np.eye(7, dtype=np.float32), (5, 1, 1)),
        rng.standard_normal((5, 20, 7), np.float32),
    )

    def loss(xp, scan, L, X):
        _, white, pivots = scan(L, X)
        variance = 1 + (white[..., :-1] ** 2).sum(-1)
        return ((white[..., -1] * pivots[..., -1]) ** 2 / variance + xp.log(variance)).sum()

    def by_qr(L, X):
        factors = [torch.linalg.qr(torch.cat([L.mT, X[:, :step]], 1)).R.mT for step in range(X.shape[1])]
        factors = torch.stack(factors, 1)
        white = torch.linalg.solve_triangular(factors, X[..., None], upper=False)[..., 0]
        return None, white, factors.diagonal(0, -2, -1)

    gradient = framework.transforms.grad(partial(loss, framework.xp, framework.calls.update_scan), argnums=1)
    found = framework.run(gradient, L, X)
    expected = torch.func.grad(partial(loss, torch, by_qr), 1)(
        torch.tensor(L).double(), torch.tensor(X).double()
    ).numpy()
    assert found.dtype == np.float32
    assert (np.linalg.norm(found - expected, axis=(1, 2)) < 1e-4 * np.linalg.norm(expected, axis=(1, 2))).all()


def test_padding_may_hold_nan(framework, rng):
    point, mask, cotangents = stream(rng, (3,), 5, 4)
    mask[0] = False
    run = partial(framework.run, partial(pulled_back, framework, framework.calls.update_scan))
    expected = run(point, mask, cotangents)
    for part in *point[1:], *cotangents[1:]:
        part[~mask] = np.nan
    found = run(point, mask, cotangents)
    assert_close(found, expected, 0)
    assert not any(part[~mask].any() for part in found[1][1:])
    assert_array_equal(found[1][0][0], np.tril(cotangents[0][0]))


def test_an_item_fails_alone(framework, rng):
    point, mask, cotangents = stream(rng, (4,), 5, 3)
    mask[:, 2] = True

    def quiet(*arguments, **options):
        return framework.calls.update_scan(*arguments, **options, return_status=True)[:3]

    run = partial(framework.run, partial(pulled_back, framework, quiet))
    expected = run(point, mask, cotangents)
    L, X, weight, decay = point
    X[1, 2, 0], weight[2, 2] = np.nan, np.inf
    found = (last, white, pivots), gradients = run(point, mask, cotangents)
    assert_close(*jax.tree.map(lambda part: part[::3], (found, expected)), 0)
    assert_array_equal(last[1:3], L[1:3])
    assert np.isnan([white[1:3], pivots[1:3]]).all()
    assert_array_equal(gradients[0][1:3], np.tril(cotangents[0][1:3]))
    assert not any(part[1:3].any() for part in gradients[1:])

    call = partial(framework.calls.update_scan, L, X, weight=weight, decay=decay, mask=mask)
    status = call(return_status=True)[3].tolist()
    assert status == cholup.update_scan(L, X, weight=weight, decay=decay, mask=mask, return_status=True)[3].tolist()
    if framework.name == "torch":
        with pytest.raises(cholup.FactorError) as raised:
            call()
        assert raised.value.status.tolist() == status
    else:
        assert np.isnan(call()[0]).any((1, 2)).tolist() == [False, True, True, False]


def test_invalid_values():
    L, X = np.ones((2, 1, 1)), np.ones((2, 2, 1))
    for name, value in ("decay", 0), ("decay", np.nan), ("mask", np.nan), ("weight", -1):
        bad = np.array([[1.0, 1], [1, value]])
        with pytest.raises(ValueError, match=name):
            cholup.torch.update_scan(L, X, **{name: bad})
        status = cholup.jax.update_scan(L, X, **{name: bad}, return_status=True)[3]
        assert status.tolist() == [Status.OK, Status.INVALID_ARGUMENT]


def test_a_singular_item_without_cotangents_contributes_zero(framework, rng):
    point, mask, cotangents = stream(rng, (2,), 2, 4)
    for part in point[0], *cotangents:
        part[0] = 0
    _, gradients = framework.run(partial(pulled_back, framework, framework.calls.update_scan), point, mask, cotangents)
    assert all(np.isfinite(part).all() and not part[0].any() for part in gradients)


def test_upper_factors_and_shared_arguments(framework, rng):
    (L, X, weight, _), mask, cotangents = stream(rng, (3,), 4, 2)
    point = L, X[:1], weight[:, :1], np.array(0.9)

    def upper(L, X, **options):
        U, white, pivots = framework.calls.update_scan(L.mT, X, **options, lower=False)
        return U.mT, white, pivots

    found, expected = (
        framework.run(partial(pulled_back, framework, scan), point, mask[:1], cotangents)
        for scan in (upper, partial(dense_scan, framework.xp))
    )
    assert_close(found, expected)


@pytest.mark.parametrize("shape", [(2, 3, 2), (0, 3, 2), (2, 0, 2), (2, 3, 0)])
def test_plain_numbers_and_empty_shapes_are_as_in_numpy(framework, rng, shape):
    (L, X, *_), _, _ = stream(rng, shape[:1], *shape[1:])
    scan = partial(framework.calls.update_scan, weight=2.0, decay=0.5)
    assert_close(framework.run(scan, L, X), cholup.update_scan(L, X, weight=2.0, decay=0.5))
    gradient = framework.run(framework.transforms.grad(lambda L, X: scan(L, X)[0].sum()), L, X)
    assert np.isfinite(gradient).all()


def test_bad_arguments_are_named(framework):
    L, X = np.eye(2), np.ones((3, 2))
    for name in "weight", "decay", "mask":
        with pytest.raises(ValueError, match=rf"{name} has shape \(2,\)"):
            framework.calls.update_scan(L, X, **{name: np.ones(2)})
    with pytest.raises(ValueError, match="X has shape"):
        framework.calls.update_scan(L, X.T)
    with pytest.raises(TypeError, match="weight="):
        framework.transforms.grad(lambda mask: framework.calls.update_scan(L, X, mask=mask)[0].sum())(
            framework.array(np.ones(3))
        )


def test_other_dtypes_are_cast(framework, rng):
    point, mask, cotangents = stream(rng, (2,), 3, 2)
    run = partial(framework.run, partial(pulled_back, framework, framework.calls.update_scan))
    narrow = jax.tree.map(np.float32, cotangents)
    found = run((point[0].astype(np.float32), *point[1:]), mask, narrow)
    assert [part.dtype for part in found[1]] == [np.float32, np.float64, np.float64, np.float64]
    assert_close(found, run(point, mask, cotangents), 1e-4)


def test_vmap_on_either_side_of_the_gradient(framework, rng):
    (L, X, weight, decay), _, _ = stream(rng, (3,), 4, 2)
    grad, vmap = partial(framework.transforms.grad, argnums=ALL), framework.transforms.vmap

    def both(scan, *point):
        def loss(L, X, weight, decay):
            return sum((part**2).sum() for part in scan(L, X, weight=weight, decay=decay))

        axes = None, 1, 0, None
        return vmap(grad(loss), axes)(*point), grad(lambda *point: vmap(loss, axes)(*point).sum())(*point)

    scans, point = (
        (framework.calls.update_scan, partial(dense_scan, framework.xp)),
        (L[0], X.swapaxes(0, 1), weight, decay[0]),
    )
    assert_close(*(framework.run(partial(both, scan), *point) for scan in scans))


def test_other_derivatives_raise(framework):
    transforms, X = framework.transforms, np.ones((3, 2))

    def loss(X):
        return framework.calls.update_scan(np.eye(2), X)[1].sum()

    grad, forward, reverse = transforms.grad(loss), transforms.jacfwd, transforms.jacrev
    for derivative in forward(loss), forward(grad), reverse(grad):
        with pytest.raises(NotImplementedError, match="once, in reverse mode"):
            framework.run(derivative, X)
    with pytest.raises(NotImplementedError, match="once, in reverse mode"):
        framework.jvp(loss, *[(framework.array(X),)] * 2)
    assert_close(*framework.run(lambda X: (reverse(loss)(X), grad(X)), X))
