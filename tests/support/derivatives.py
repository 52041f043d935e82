"""Points at which to differentiate, and derivatives that owe nothing to the kernels.

A point is ``(L, X, weight, decay)``. First derivatives are ``(result, tangent, *gradients)``.
"""

import mpmath
import numpy as np


def point_of(rng, batch, dim, rows, dtype=np.float64):
    """Well conditioned, with pivots of each sign, and weights of each sign and zero."""
    L = np.tril(rng.normal(size=(*batch, dim, dim)), -1) / max(dim, 1)
    L += np.eye(dim) * rng.uniform(1, 2, (*batch, 1, dim)) * rng.choice([1, 1, -1], (*batch, 1, dim))
    weight = np.resize([0.7, -0.1 / max(dim * rows, 4), 0, 2, 1], (*batch, rows))
    point = L, rng.uniform(-1, 1, (*batch, rows, dim)), weight, rng.uniform(0.8, 1.2, batch)
    return tuple(np.asarray(part, dtype) for part in point)


def directions(rng, point):
    """Tangents of the point, and a cotangent of the result."""
    *tangents, cotangent = (np.asarray(rng.normal(size=part.shape), part.dtype) for part in (*point, point[0]))
    return tuple(tangents), cotangent


def many(framework, **keywords):
    return lambda L, X, weight, decay: framework.calls.update_many(L, X, weight=weight, decay=decay, **keywords)


def first_derivatives(framework, function, point, tangents, cotangent):
    def both(point, tangents, cotangent):
        return *framework.jvp(function, point, tangents), *framework.vjp(function, *point)[1](cotangent)

    return framework.run(both, point, tangents, cotangent)


def by_algebra(point, tangents, cotangent, mask=True):
    """The O(d³) rules in float64."""
    L, X, w, g, dL, dX, dw, dg, G = (np.asarray(part, np.float64) for part in (*point, *tangents, cotangent))
    use = np.broadcast_to(mask, w.shape)
    active = use.any(-1)[..., None, None]
    given, dL, G, identity = np.tril(L), np.tril(dL), np.tril(G), np.eye(L.shape[-1])
    X, dX, w, dw = (np.where(use[..., None], part, 0) for part in (X, dX, w[..., None], dw[..., None]))
    L, g, dg = np.where(active, given, identity), g[..., None, None], dg[..., None, None]

    def T(matrix):
        return matrix.swapaxes(-1, -2)

    def halved(matrix):
        return np.tril(matrix) - matrix * identity / 2

    M = np.linalg.cholesky(g * L @ T(L) + T(X) @ (w * X))
    inverse, half = np.linalg.inv(M), (g * dL + dg * L / 2) @ T(L) + T(w * dX + dw * X / 2) @ X
    dM = M @ halved(inverse @ (half + T(half)) @ T(inverse))
    S = T(inverse) @ halved(T(M) @ G) @ inverse
    S = (S + T(S)) * active
    of_factors = np.where(active, M, given), np.where(active, dM, dL), np.where(active, np.tril(g * S @ L), G)
    return *of_factors, w * X @ S, (X @ S * X).sum(-1) / 2, (S @ L * L).sum((-1, -2)) / 2


def by_differences(point, tangents, cotangent, steps=1):
    """Central differences in 150 digits, for one item whose rows are shared out over `steps` calls."""

    def factor(L, X, weight, decay):
        A = np.tril(L) @ np.tril(L).T
        for rows, weights in zip(np.split(X, steps), np.split(weight, steps), strict=True):
            A = A * decay + (rows.T * weights) @ rows
        return np.array(mpmath.cholesky(mpmath.matrix(A.tolist()), tol=0).tolist())

    def moved(tangents, step):
        return factor(*(part + exact(tangent) * step for part, tangent in zip(centre, tangents, strict=True)))

    def along(tangents):
        return (moved(tangents, step) - moved(tangents, -step)) / (2 * step)

    with mpmath.workdps(150):
        exact = np.frompyfunc(lambda value: mpmath.mpf(float(value)), 1, 1)
        centre, step = [exact(part) for part in point], mpmath.mpf(10) ** -50
        units, gradients = ([np.zeros(part.shape) for part in point] for _ in range(2))
        for unit, gradient in zip(units, gradients, strict=True):
            for place in np.ndindex(unit.shape):
                unit[place] = 1
                gradient[place] = (along(units) * exact(cotangent)).sum()
                unit[place] = 0
        return factor(*centre).astype(float), along(tangents).astype(float), *gradients


def assert_near(found, expected, tolerance=1e-12):
    """Each array is right to `tolerance` times its largest entry."""
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_near(*pair, tolerance)
        return
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, 0, tolerance * np.abs(expected).max(initial=0), equal_nan=False)


def check_masked(framework, rng, batch, dim, rows, dtype):
    """Values and first derivatives, with NaN wherever it is allowed."""
    point = point_of(rng, batch, dim, rows, dtype)
    tangents, cotangent = directions(rng, point)
    mask = np.resize([True] * (rows + 1) + [False] * (rows + 1) + [True], (*batch, rows))
    for L, X, weight, _ in point, tangents:
        L[..., ~np.tri(dim, dtype=bool)] = X[~mask] = weight[~mask] = np.nan
    cotangent[..., ~np.tri(dim, dtype=bool)] = np.nan
    found = first_derivatives(framework, many(framework, mask=mask), point, tangents, cotangent)
    assert_near(found, by_algebra(point, tangents, cotangent, mask), 1e-12 if dtype == np.float64 else 1e-5)
    assert all(part.dtype == dtype for part in found)
    _, tangent, of_L, of_X, of_weight, of_decay = found
    skipped = ~mask.any(-1)
    assert not any(part.any() for part in (np.triu(of_L, 1), of_X[~mask], of_weight[~mask], of_decay[skipped]))
    np.testing.assert_array_equal(of_L[skipped], np.tril(cotangent)[skipped])
    np.testing.assert_array_equal(tangent[skipped], np.tril(tangents[0])[skipped])
    return point, mask, found[0]
