"""`update_scan` against a loop of dense steps, and its backward kernel against differences of that loop."""

import decimal
import signal

import numpy as np
import pytest
import scipy.linalg
from support.backends import CudaBackend
from support.emulator import cupy
from support.pages import fenced
from support.threads import needs_openmp, on_threads

import cholup
from cholup import Status
from cholup._cpu import loader

pytestmark = pytest.mark.usefixtures("cpu_backend")

# Groups, whole and not; single items with one block and more; and histories too long to be kept whole.
SHAPES = [((), 5, 1), ((), 9, 8), ((), 7, 19), ((3,), 6, 4), ((2, 9), 7, 9), ((2,), 3, 65), ((3,), 143, 17)]
LONG = ((), 100, 41)


def problem(batch, rows, dim, dtype=np.float64, seed=0):
    """With pivots of either sign, and NaN wherever nothing should be read."""
    rng = np.random.default_rng(seed)
    L = np.tril(rng.normal(size=(*batch, dim, dim)), -1) / dim
    L += np.eye(dim) * rng.choice([-1.5, 1, 2], (*batch, 1, dim))
    X, use = rng.normal(size=(*batch, rows, dim)), rng.random((*batch, rows)) < 0.75
    weight, fade = rng.uniform(0.2, 2, use.shape), rng.uniform(0.95, 1.02, use.shape)
    X[~use] = weight[~use] = fade[~use] = np.nan
    return [*(a.astype(dtype) for a in (L, X, weight, fade)), use]


def dense_scan(L, X, weight, fade, use):
    L, X, weight, fade = (a.astype(np.float64) for a in (np.tril(L), X, weight, fade))
    white, pivots = np.zeros_like(X), np.ones_like(X)
    for place in zip(*np.nonzero(use), strict=True):
        factor = L[place[:-1]]
        white[place], pivots[place] = scipy.linalg.solve_triangular(factor, X[place], lower=True), abs(np.diag(factor))
        R = scipy.linalg.qr(np.vstack([fade[place] * factor.T, np.sqrt(weight[place]) * X[place]]), mode="r")[0][:-1]
        factor[...] = R.T * np.sign(np.diag(R))
    return L, white, pivots


def scan(L, X, weight, fade, use, **options):
    return cholup.update_scan(L, X, weight=weight, decay=fade.astype(np.float64) ** 2, mask=use, **options)


def cotangents_for(point, seed=1):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=point[i].shape).astype(point[0].dtype) for i in (0, 1, 1)]


def pull_back(point, given):
    found = tuple(np.full_like(a, 7) for a in point[:4])
    loader.active.gradients().scan_cotangents((*point, *given), found)
    return found


def assert_near(actual, expected, tolerance):
    for a, e in zip(actual, expected, strict=True):
        assert a.shape == e.shape
        assert np.abs(a - e).max(initial=0) <= tolerance * np.abs(e).max(initial=0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-7), (np.float64, 1e-12)])
@pytest.mark.parametrize("shape", [*SHAPES, ((3,), 0, 2), ((0,), 3, 2)], ids=str)
def test_matches_dense_steps(shape, dtype, tolerance):
    point = problem(*shape, dtype)
    results = scan(*point)
    assert {a.dtype for a in results} == {np.dtype(dtype)}
    assert_near(results, dense_scan(*point), tolerance)
    assert (results[1][~point[4]] == 0).all()
    assert (results[2][~point[4]] == 1).all()


@pytest.mark.parametrize("shape", [*SHAPES, LONG], ids=str)
def test_cotangents_match_differences(shape):
    point, rng = problem(*shape), np.random.default_rng(2)
    given = cotangents_for(point)
    found = pull_back(point, given)
    assert not np.triu(found[0], 1).any()
    for i in range(4):
        assert i == 0 or (found[i][~point[4]] == 0).all()
        step = 1e-6 * rng.normal(size=point[i].shape)
        ahead, behind = (dense_scan(*point[:i], point[i] + s, *point[i + 1 :]) for s in (step, -step))
        change = sum((g * (a - b)).sum() for g, a, b in zip(given, ahead, behind, strict=True)) / 2
        assert abs((found[i] * step).sum() - change) <= 1e-6 * np.linalg.norm(found[i] * step)


def exact_loss(L, X):
    """A Bayesian regression's forecast loss, from the matrices themselves, in `Decimal`."""
    A, total = L @ L.T, 0
    for x in X:
        factor, white = A.copy(), x.copy()
        for j in range(len(x)):
            factor[j:, j] = (A[j:, j] - factor[j:, :j] @ factor[j, :j]) / (A[j, j] - sum(factor[j, :j] ** 2)).sqrt()
            white[j] = (x[j] - factor[j, :j] @ white[:j]) / factor[j, j]
        variance = 1 + sum(white[:-1] ** 2)
        total, A = total + (white[-1] * factor[-1, -1]) ** 2 / variance + variance.ln(), A + np.outer(x, x)
    return total


@pytest.mark.parametrize("batch", [1, 3])
def test_float32_gradient_from_a_weak_prior(batch, rng):
    L, X = np.eye(4, dtype=np.float32) * np.float32(1e-5), rng.standard_normal((7, 4), np.float32)
    with decimal.localcontext(prec=70):
        start, rows = (np.vectorize(decimal.Decimal)(a.astype(float)) for a in (L, X))
        steps, loss = np.eye(X.size, dtype=int) * decimal.Decimal("1e-25"), exact_loss(start, rows)
        expected = np.array([float(exact_loss(start, rows + s.reshape(X.shape)) - loss) * 1e25 for s in steps])
    ones = np.ones((batch, len(X)), np.float32)
    point = [np.tile(L, (batch, 1, 1)), np.tile(X, (batch, 1, 1)), ones, ones, ones > 0]
    _, white, pivots = scan(*point)
    error, variance = white[..., -1:] * pivots[..., -1:], 1 + (white[..., :-1] ** 2).sum(-1, keepdims=True)
    dwhite, dpivots = 2 * white * (1 - error**2 / variance) / variance, np.zeros_like(pivots)
    dwhite[..., -1:], dpivots[..., -1:] = (2 * error / variance * a[..., -1:] for a in (pivots, white))
    assert_near([pull_back(point, [0 * point[0], dwhite, dpivots])[1][-1].ravel()], [expected], 1e-5)


@pytest.mark.parametrize("shape", [((3,), 6, 4), ((3,), 40, 70)], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("part", "value", "code"),
    [
        (0, np.nan, Status.BAD_FACTOR),
        (1, np.inf, Status.NOT_FINITE),
        (2, np.nan, Status.NOT_FINITE),
        (2, -1, Status.INVALID_ARGUMENT),
        (3, 0, Status.INVALID_ARGUMENT),
        (3, np.nan, Status.INVALID_ARGUMENT),
    ],
)
def test_an_item_fails_alone(shape, dtype, part, value, code):
    point = problem(*shape, dtype)
    given = cotangents_for(point)

    def both_ways():
        results = (*(np.empty_like(a) for a in given), np.full(3, 9, np.int8))
        loader.active.gradients().scan(tuple(point), results)
        return *results, *pull_back(point, given)

    before = both_ways()
    point[part][(1, 2, 1) if part == 0 else (1, np.flatnonzero(point[4][1])[-1])] = value
    L, white, pivots, status, dL, *others = after = both_ways()
    assert status.tolist() == [0, code, 0]
    assert all(np.array_equal(a[::2], b[::2]) for a, b in zip(after, before, strict=True))
    assert np.array_equal(L[1], point[0][1], equal_nan=True)
    assert np.isnan([white[1], pivots[1]]).all()
    assert np.array_equal(dL[1], np.tril(given[0][1]))
    assert not any(a[1].any() for a in others)


def test_failures_raise_with_all_three_results():
    with pytest.raises(cholup.FactorError) as caught:
        cholup.update_scan(np.float32([[[3]], [[3]], [[3e38]]]), [[[4]], [[np.nan]], [[3e38]]])
    assert caught.value.status.tolist() == [Status.OK, Status.NOT_FINITE, Status.BAD_FACTOR]
    assert [a[0].item() for a in caught.value.result] == [5, np.float32(4 / 3), 3]


@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_singular_start_is_no_failure(batch, rng):
    X, ones = rng.normal(size=(*batch, 12, 9)), np.ones((*batch, 12))
    point = [np.zeros((*batch, 9, 9)), X, ones, ones, ones > 0]
    results = L, white, pivots = scan(*point)
    assert_near([L @ L.mT], [X.mT @ X], 1e-14)
    assert np.isnan(white[..., :9, :]).all()
    assert np.array_equal(pivots > 0, np.broadcast_to(np.tri(12, 9, -1, bool), X.shape))
    start = np.linalg.cholesky(X[..., :9, :].mT @ X[..., :9, :])
    assert_near([white[..., 9:, :]], dense_scan(start, X[..., 9:, :], ones, ones, ones[..., 9:])[1:2], 1e-8)
    assert not any(a.any() for a in pull_back(point, [np.zeros_like(a) for a in results]))


@pytest.mark.parametrize("shape", SHAPES[2:4], ids=str)
def test_padding_in_the_cotangents_is_ignored(shape):
    point = problem(*shape)
    given = cotangents_for(point)
    expected = pull_back(point, given)
    given[1][~point[4]] = given[2][~point[4]] = np.nan
    assert_near(pull_back(point, given), expected, 0)


def test_an_item_without_rows_keeps_its_bits():
    L, *rest, use = problem((3,), 4, 3)
    use[1], L[1, 2, 0] = False, np.nan
    assert scan(L, *rest, use)[0][1].tobytes() == L[1].tobytes()


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("order", ["C", "F"])
def test_triangles_orders_and_out(lower, order):
    L, X, *rest = problem((3,), 6, 4)
    expected, junk = dense_scan(L, X, *rest), np.triu(np.full((4, 4), 9.0), 1)
    turn = (lambda a: a) if lower else np.matrix_transpose
    given, X = np.array(turn(L + junk), order=order), np.array(X, order=order)
    for out in None, np.ones_like(given), given:
        result, *scores = scan(given, X, *rest, lower=lower, out=out)
        assert out is None or result is out
        assert_near([turn(result) - junk * (out is given), *scores], expected, 1e-13)


def test_shared_rows_lists_and_scalars():
    L, X, ones = problem((3,), 2, 2)[0], [[[1, 2], [3, -1]]], np.ones((3, 2))
    expected = dense_scan(L, np.tile(X, (3, 1, 1)), 2 * ones, ones / 2, ones)
    assert_near(cholup.update_scan(L.tolist(), X, weight=2, decay=[[0.25]]), expected, 1e-13)
    assert [a.shape for a in cholup.update_scan(np.ones((2, 0, 0)), np.ones((2, 3, 0)))] == [
        (2, 0, 0),
        *[(2, 3, 0)] * 2,
    ]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"weight": [1, -2, 1]}, ValueError, "weight must not be negative.*-2"),
        ({"weight": -1.0}, ValueError, "weight must not be negative"),
        ({"decay": [1, 0, 1]}, ValueError, "decay must be positive"),
        ({"decay": [1, 1]}, ValueError, "decay has shape"),
        ({"mask": [1, 0.5, 1]}, ValueError, "mask holds 0.5"),
        ({"X": np.ones(2)}, ValueError, "X has shape"),
        ({"X": np.ones((3, 2), complex)}, TypeError, "X is complex128"),
        ({"L": np.eye(2, dtype=complex)}, TypeError, "L is complex128"),
        ({"L": [[2.0, 1.0], [0.0, 2.0]]}, ValueError, "upper factor"),
    ],
)
def test_refusals_change_nothing(changes, error, message):
    L = np.eye(2)
    with pytest.raises(error, match=message):
        cholup.update_scan(**{"L": L, "X": np.ones((3, 2)), "out": L} | changes)
    assert np.array_equal(L, np.eye(2))


def test_gpu_arrays_are_refused(monkeypatch):
    with pytest.raises(TypeError, match=r"X is on the GPU.*X\.get\(\)"):
        cholup.update_scan(np.eye(2), CudaBackend(cupy, monkeypatch).array(np.ones((3, 2))))


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES[:6], ids=str)
def test_stays_within_its_arrays(shape, dtype, at_end):
    point = problem(*shape, dtype)
    given = cotangents_for(point)
    inputs = tuple(fenced(a, at_end) for a in (*point, *given))
    results, found = (tuple(fenced(a, at_end) for a in arrays) for arrays in (given, point[:4]))
    loader.active.gradients().scan(inputs[:5], (*results, fenced(np.ones(shape[0], np.int8), at_end)))
    loader.active.gradients().scan_cotangents(inputs, found)
    assert_near((*results, *found), (*scan(*point), *pull_back(point, given)), 1e-14)


@needs_openmp
def test_bits_do_not_depend_on_the_threads():
    point = problem((61,), 60, 12)
    given = cotangents_for(point)
    for call in lambda _: scan(*point), lambda _: pull_back(point, given):
        assert_near(on_threads(3, call, tuple), on_threads(1, call, tuple), 0)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
def test_ctrl_c_is_heard_within_one_item():
    L, ones = np.eye(500), np.ones(2000)
    point, white = (L, np.ones((2000, 500)), ones, ones, ones > 0), np.full((2000, 500), np.nan)
    results = np.empty_like(L), white, np.empty_like(white), np.empty((), np.int8)
    kernel, previous = loader.active.gradients().scan, signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
        with pytest.raises(KeyboardInterrupt):
            kernel(point, results)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert np.isnan(white[-1]).all()
