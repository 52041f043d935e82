"""`cholesky` against SciPy, in lanes and through LAPACK."""

import signal
import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.linalg
from support.pages import fenced
from support.threads import needs_openmp, on_threads
from threadpoolctl import threadpool_limits

import cholup
from cholup import Status

LARGE = 197  # goes to LAPACK
SHAPES = [(19, dim) for dim in (1, 2, 3, 4, 5, 7, 8, 16, 21)] + [(1, 6), (16, 66), (1, LARGE), (2, LARGE)]
BOTH_WAYS = [(21, 6), (9, LARGE)]


@pytest.fixture(autouse=True)
def on_the_cpu(request):
    if request.config.getoption("cuda") != ("gpu" in request.node.originalname):
        pytest.skip("cholesky works on the CPU only")


def adjoint(A):
    return A.conj().mT


def normal(rng, shape, dtype):
    return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else 0)


def gram(X, dtype):
    A = X @ adjoint(X)
    return (A / 2 + adjoint(A) / 2).astype(dtype)


def matrices(rng, batch, dim, dtype):
    return gram(normal(rng, (batch, dim, 2 * dim + 2), dtype), dtype)


def units(rng, batch, dim, dtype):
    reach = 0.45 * np.log10(np.finfo(dtype).max) - 1
    return 10 ** rng.uniform(-reach, reach, (batch, dim, 1))


def assert_scipys(L, A, lower=True):
    expected = np.stack([scipy.linalg.cholesky(a.astype(complex), lower=lower) for a in A])
    assert L.dtype == A.dtype
    assert not (np.triu(L, 1) if lower else np.tril(L, -1)).any()
    np.testing.assert_allclose(L, expected, rtol=0, atol=30 * np.finfo(A.dtype).eps * np.abs(expected).max())


def assert_reproduces(L, A, roundings):
    """Entry by entry, in each variable's own units."""
    diagonal = L.diagonal(0, -2, -1)
    assert not np.triu(L, 1).any()
    assert (diagonal == np.abs(diagonal)).all()
    sizes, wide = np.sqrt(A.diagonal(0, -2, -1).real.astype(float))[..., None], L.astype(complex)
    assert (np.abs(wide @ adjoint(wide) - A) <= roundings * np.finfo(A.dtype).eps * sizes * sizes.mT).all()


@pytest.mark.parametrize("semidefinite", [False, True])
def test_matches_scipy_beside_inaccessible_pages(backend, any_dtype, rng, semidefinite):
    for n, (batch, dim) in enumerate(SHAPES):
        A, lower = matrices(rng, batch, dim, any_dtype), n % 3 > 0
        assert_scipys(cholup.cholesky(A, lower=lower, semidefinite=semidefinite), A, lower)
        for at_end in True, False:
            held = fenced(A, at_end=at_end)
            assert cholup.cholesky(held, lower=not lower, semidefinite=semidefinite, out=held) is held
        assert_scipys(held, A, not lower)


def layouts(A):
    spaced = np.zeros(tuple(2 * n for n in A.shape), A.dtype)[::2, ::-2, ::2]
    spaced[...] = A
    unaligned = np.zeros(A.nbytes + 1, np.uint8)[1:].view(A.dtype).reshape(A.shape)
    unaligned[...] = A
    return [A.copy(), A.copy("F"), A.mT.copy().mT, spaced, unaligned]


@pytest.mark.parametrize(("batch", "dim"), [(19, 5), (17, 16), (2, LARGE)])
def test_memory_order_changes_no_bit(backend, any_dtype, rng, batch, dim):
    A = matrices(rng, batch, dim, any_dtype)
    expected = cholup.cholesky(A)
    for source in layouts(A):
        for out in [None, *layouts(np.ones_like(A))[:: 1 if dim < LARGE else 3], source]:
            np.testing.assert_array_equal(cholup.cholesky(source, out=out), expected)
    for view in np.flip, np.matrix_transpose:
        held = A.copy()
        np.testing.assert_array_equal(cholup.cholesky(held, out=view(held)), expected)


@pytest.mark.parametrize(("batch", "dim"), BOTH_WAYS)
def test_ill_conditioned_and_badly_scaled(backend, any_dtype, rng, batch, dim):
    Q = np.linalg.qr(normal(rng, (batch, dim, dim), any_dtype))[0]
    X = Q * np.geomspace(1, np.sqrt(300 * np.finfo(any_dtype).eps), dim)
    A = gram(X * units(rng, batch, dim, any_dtype), any_dtype)
    assert_reproduces(cholup.cholesky(A), A, 4 + dim)


@pytest.mark.parametrize("semidefinite", [False, True])
def test_the_ends_of_the_range(backend, any_dtype, semidefinite):
    info = np.finfo(any_dtype)
    A = np.diag([info.max, info.smallest_subnormal, info.tiny, 1]).astype(any_dtype)
    np.testing.assert_allclose(cholup.cholesky(A, semidefinite=semidefinite), np.sqrt(A), rtol=4 * info.eps)


@pytest.mark.parametrize(("batch", "dim", "rank"), [(40, 2, 1), (200, 9, 5), (16, 40, 20), (5, 4, 0), (1, LARGE, 60)])
def test_semidefinite_in_any_units(backend, any_dtype, rng, batch, dim, rank):
    X = normal(rng, (batch, dim, rank), any_dtype)
    X[::2, 1] = X[::2, 0]
    X[::3, dim // 3] = 0
    A = gram(X * units(rng, batch, dim, any_dtype), any_dtype)
    L = cholup.cholesky(A, semidefinite=True)
    assert_reproduces(L, A, 4 * (4 + dim))
    assert_reproduces(adjoint(cholup.cholesky(A, semidefinite=True, lower=False)), A, 4 * (4 + dim))
    assert np.median(np.count_nonzero(L.diagonal(0, -2, -1), axis=-1)) <= rank


@pytest.mark.parametrize("dim", [2, LARGE])
def test_what_is_singular_or_indefinite_in_any_units(backend, any_dtype, dim):
    over = 1 + 100 * (4 + dim) * np.finfo(any_dtype).eps
    corners = [[2, 2, 2], [0, 0, 1], [1e-20, over, 1e20], [0, 1e-30, 1], [0, 1, 0], [-1e-30, 0, 1], [1e-30, 1e30, 1]]
    A = np.tile(np.eye(dim, dtype=any_dtype), (len(corners), 1, 1))
    A[:, :2, :2] = np.array(corners)[:, [[0, 1], [1, 2]]]
    assert cholup.cholesky(A, return_status=True)[1].tolist() == [1] * 7
    assert cholup.cholesky(A, semidefinite=True, return_status=True)[1].tolist() == [0, 0] + [1] * 5


@pytest.mark.parametrize("semidefinite", [False, True])
@pytest.mark.parametrize(("batch", "dim"), BOTH_WAYS)
def test_bad_items_fail_alone(backend, any_dtype, rng, batch, dim, semidefinite):
    A = gram(normal(rng, (batch, dim, 2 * dim), any_dtype) * units(rng, batch, dim, any_dtype), any_dtype)
    clean = cholup.cholesky(A, semidefinite=semidefinite)
    leeway = np.sqrt(np.finfo(any_dtype).eps) * np.sqrt(A[:, 1, 1].real) * np.sqrt(A[:, -1, -1].real)
    A[0, 0, -1], A[2, 3, 3], A[3, -1, -1], A[7] = np.nan, np.inf, -A[3, -1, -1], np.nan
    A[4, 1, -1] += 2 * leeway[4]
    A[5, 1, -1] += leeway[5] / 2
    expected, mask = np.zeros(batch, np.int8), np.arange(batch) % 10 != 7
    expected[[0, 2, 3, 4]] = Status.NOT_FINITE, Status.NOT_FINITE, Status.NOT_POSITIVE_DEFINITE, Status.NOT_SYMMETRIC
    if any_dtype.kind == "c":
        A[8, 2, 2], expected[8] = A[8, 2, 2] * (1 + 0.01j), Status.NOT_SYMMETRIC
    done = mask & (expected == 0)

    with pytest.raises(cholup.FactorError, match="NOT_FINITE at items 0, 2") as caught:
        cholup.cholesky(A, mask=mask, semidefinite=semidefinite)
    held = A.copy()
    status = cholup.cholesky(held, mask=mask, semidefinite=semidefinite, out=held, return_status=True)[1]
    assert status.tolist() == caught.value.status.tolist() == expected.tolist()
    assert held[done].tobytes() == caught.value.result[done].tobytes() == clean[done].tobytes()
    assert held[~done].tobytes() == A[~done].tobytes()
    assert np.isnan(caught.value.result[~done]).all()


@pytest.mark.parametrize("dim", [3, LARGE])
def test_batch_shapes_and_other_dtypes(backend, dim):
    for batch in (), (1,), (0,), (2, 3):
        identities = np.broadcast_to(np.eye(dim), (*batch, dim, dim))
        for A in 4 * identities, (4 * identities).astype(int), (4 * identities).astype(">f8"):
            np.testing.assert_array_equal(cholup.cholesky(A), 2 * identities, strict=True)
            assert np.isnan(cholup.cholesky(A, mask=False)).all()
            np.testing.assert_array_equal(A, 4 * identities)
    assert cholup.cholesky(np.zeros((2, 0, 0))).shape == (2, 0, 0)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"A": np.ones((2, 3))}, ValueError, "A must be square"),
        ({"A": 1.0}, ValueError, "A must be square"),
        ({"lower": None}, TypeError, "lower must be"),
        ({"semidefinite": "yes"}, TypeError, "semidefinite must be"),
        ({"mask": [1, 0]}, ValueError, "mask has shape"),
        ({"out": np.eye(2, dtype=np.float32)}, TypeError, "out has dtype"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        cholup.cholesky(**{"A": np.eye(2)} | arguments)


def test_gpu_arrays_are_refused(backend):
    for name in "A", "out", "mask":
        arguments = {"A": np.eye(2)[None], "out": np.eye(2)[None], "mask": np.ones(1, bool)}
        with pytest.raises(TypeError, match=f"{name} is on the GPU.*CPU only"):
            cholup.cholesky(**arguments | {name: backend.array(arguments[name])})


@needs_openmp
@pytest.mark.parametrize("semidefinite", [False, True])
def test_threads_change_no_bit(backend, rng, semidefinite):
    A, mask = matrices(rng, 5000, 9, np.float64), rng.random(5000) < 0.8
    A[::37, 4, 4] = -1
    call = partial(cholup.cholesky, mask=mask, semidefinite=semidefinite, return_status=True)
    one, three = ([part.tobytes() for part in on_threads(count, call, A.copy)] for count in (1, 3))
    assert one == three


@pytest.mark.parametrize(("batch", "dim"), [(20000, 8), (41, LARGE)])  # 5% just covers NumPy's two copies of one
def test_memory_is_the_result_and_little_more(batch, dim):
    A = np.tile(np.eye(dim), (batch, 1, 1))
    for out in None, A:
        with threadpool_limits(1):
            tracemalloc.start()
            cholup.cholesky(A, out=out)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < A.nbytes * (0.05 + (out is None))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_ctrl_c_is_heard():
    A, out = np.broadcast_to(np.eye(48), (4000, 48, 48)), np.zeros((4000, 48, 48))
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with threadpool_limits(1):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
            with pytest.raises(KeyboardInterrupt):
                cholup.cholesky(A, semidefinite=True, out=out)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert (out[0, 0, 0], out[-1, 0, 0]) == (1, 0)


@pytest.mark.parametrize(("kind", "lower"), [("float32", True), ("float64", False), ("complex128", False)])
def test_a_large_item_is_copied_once(kind, rng, lower):
    A = matrices(rng, 1, 700, np.dtype(kind))
    held = A.copy()
    for out in None, held:
        tracemalloc.start()
        result = cholup.cholesky(held, lower=lower, out=out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.5 * A.nbytes
        assert result.flags.c_contiguous
        assert_scipys(result, A, lower)
    A[0, 600, 600] = 0  # so a late panel fails
    held = A.copy()
    assert cholup.cholesky(held, lower=lower, out=held, return_status=True)[1] == Status.NOT_POSITIVE_DEFINITE
    np.testing.assert_array_equal(held, A)
