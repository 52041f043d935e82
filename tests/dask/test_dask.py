"""``cholup.dask`` on the local schedulers, against NumPy and SciPy."""

import pickle
import re

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import xarray
from numpy.testing import assert_allclose
from support import builders, reference
from support.checks import assert_factor, assert_same_bits, assert_status
from support.paths import ROOT
from support.processes import run_python

import cholup
from cholup import FactorError, RecursiveLeastSquares, Status, StreamingCovariance
from cholup.dask import fit, update_many

DIM, ROWS = 3, 37
CLOSE = {"rtol": 0, "atol": 1e-13}  # for results of about unit size


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def factors(rng, batch, dtype=np.float64):
    return (np.tril(builders.normal(rng, (*batch, DIM, DIM), dtype)) / 4 + 2 * np.eye(DIM)).astype(dtype)


def expected_factors(L, X, weight=1.0):
    return np.linalg.cholesky(reference.matrix_with_rows(L, X, weight))


def fades(mask, forgetting):
    """How far each row has faded by the end; zero for those that are skipped."""
    return mask * forgetting ** (mask.sum() - mask.cumsum())


def never_computed(shape, chunks, dtype=float):
    def fail(block):
        raise AssertionError("computed")

    return da.zeros(shape, chunks=chunks).map_blocks(fail, meta=np.empty((0,) * len(shape), dtype))


def assert_same_state(actual, expected, items=...):
    (settings, arrays), (wanted_settings, wanted) = actual._state(), expected._state()
    assert settings == wanted_settings
    for name in wanted:
        assert_same_bits(arrays[name][items], wanted[name][items])


@pytest.fixture(params=["factors", "covariance", "regression"])
def call(request):
    """``call(X, ...)`` is each lazy call in turn, on a batch of 4."""
    return {
        "factors": lambda X, **keywords: update_many(np.zeros((4, DIM, DIM)), X, **keywords),
        "covariance": lambda X, **keywords: fit(StreamingCovariance(DIM, 4), X, **keywords),
        "regression": lambda X, **keywords: fit(RecursiveLeastSquares(DIM, 4), X, np.ones((1, 1)), **keywords),
    }[request.param]


@pytest.mark.parametrize(
    ("batch", "chunks"),
    [
        ((), (-1, -1)),
        ((), (1, -1)),
        ((5,), (2, 7, -1)),
        ((5,), ((2, 0, 3), (0, 30, 0, 7), 2)),
        ((3, 4), (2, 3, 9, 1)),
    ],
)
@pytest.mark.parametrize("wrap", [np.asarray, lambda a: da.from_array(a, 2)], ids=["numpy", "chunked otherwise"])
def test_update_matches_a_fresh_factorisation(batch, chunks, wrap, any_dtype, rng):
    L, X = factors(rng, batch, any_dtype), builders.normal(rng, (*batch, ROWS, DIM), any_dtype).astype(any_dtype)
    weight, mask = rng.integers(4, size=X.shape[:-1]), rng.random(X.shape[:-1]) < 0.8
    lazy = update_many(wrap(L), da.from_array(X, chunks), weight=wrap(weight), mask=wrap(mask))
    result = lazy.compute()
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype, result.dtype) == (L.shape, any_dtype, any_dtype)
    assert_factor(result, expected_factors(L, X, weight * mask), steps=ROWS)


def test_axes_of_size_one_broadcast(rng):
    L, X, weight = factors(rng, (4, 5)), rng.standard_normal((1, 5, ROWS, DIM)), rng.random((4, 1, 1))
    lazy = update_many(da.from_array(L, (3, 5, 3, 3)), da.from_array(X, (1, 2, 10, 3)), weight=weight, mask=-1e-60)
    assert lazy.chunks == ((3, 1), (2, 2, 1), (DIM,), (DIM,))
    assert_factor(lazy.compute(), expected_factors(L, X, weight), steps=ROWS)


@pytest.mark.parametrize(("given", "wanted"), [(np.int16, np.float64), (np.float16, np.float32), (">f4", np.float32)])
@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_dtype_follows_the_factors(given, wanted, wrap):
    lazy = update_many(wrap(np.array([[3]], given)), da.ones((4, 1), dtype=int, chunks=2), weight=da.full((), 4))
    result = lazy.compute()
    assert lazy.dtype == result.dtype == wanted
    assert_factor(result, [[5]])


@pytest.mark.parametrize(("size", "rows", "dim"), [(0, 5, 3), (4, 0, 3), (4, 5, 0), (0, 0, 0)])
def test_empty_axes(size, rows, dim):
    L, X = np.broadcast_to(-np.eye(dim), (size, dim, dim)), da.ones((size, rows, dim), chunks=2)
    assert_same_bits(update_many(L, X).compute(), np.tril(L))
    assert fit(StreamingCovariance(dim, size), X).compute().count.tolist() == [rows] * size


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_singular_parts_of_extreme_size(scale, rng):
    X = rng.standard_normal((ROWS, DIM))
    result = update_many(np.zeros((DIM, DIM)), da.from_array(X * scale, (2, DIM))).compute()
    assert_factor(result / scale, scipy.linalg.cholesky(X.T @ X, lower=True), steps=ROWS)


def test_an_item_with_no_row_in_use_keeps_its_bits(rng):
    L, X, mask = -factors(rng, (4,)), rng.standard_normal((4, ROWS, DIM)), np.zeros((4, ROWS), int)
    mask[0, 0] = mask[2, -1] = 256
    hidden = np.where(mask[..., None], X, np.nan)
    weight = np.where(mask, 1.0, rng.choice([np.nan, -1], mask.shape))
    result = update_many(L + np.triu(np.full(DIM, np.nan), 1), da.from_array(hidden, 3), weight=weight, mask=mask)
    result = result.compute()
    assert_same_bits(result[1::2], np.tril(L[1::2]))
    assert_factor(result[::2], expected_factors(L, X, mask != 0)[::2])


def test_batch_chunks_are_independent(rng):
    L, X = factors(rng, (4,)), rng.standard_normal((2, ROWS, DIM))
    stack = da.concatenate([never_computed(X.shape, (2, 10, DIM)), da.from_array(X, (2, 10, DIM))])
    assert_factor(update_many(L, stack)[2:].compute(), expected_factors(L[2:], X), steps=ROWS)


def test_nothing_is_computed_or_allocated_by_the_call(call):
    shape, chunks = (4, 10**13), (2, 10**12)
    X = never_computed((*shape, DIM), (*chunks, DIM), np.float32)
    lazy = call(X, weight=never_computed(shape, chunks, int), mask=never_computed(shape, chunks))
    assert dask.is_dask_collection(lazy)


def test_rows_are_reduced_by_a_tree(call):
    graph = dict(call(da.ones((4, 256, DIM), chunks=(4, 1, DIM))).dask)
    needs, depths = {key: dask.core.get_dependencies(graph, key) for key in graph}, {}
    for key in dask.core.toposort(graph):
        depths[key] = 1 + max((depths[other] for other in needs[key]), default=0)
    assert max(depths.values()) <= 10
    assert max(map(len, needs.values())) <= 8


def test_different_calls_share_no_keys():
    X, L = da.ones((4, 1), chunks=2), np.zeros((1, 1))
    variants = [update_many(L, X), update_many(L + 2, X), update_many(L, X, weight=4), update_many(L, X, mask=False)]
    assert_allclose(np.ravel(dask.compute(*variants)), [2, 8**0.5, 4, 0], **CLOSE)
    models = dask.compute(*(fit(StreamingCovariance(1, forgetting=forgetting), X) for forgetting in (1, 0.5)))
    assert [model.count for model in models] == [4, 1.875]


def test_a_failed_item_is_named_by_its_place_in_the_whole_batch(rng):
    L, X = factors(rng, (4, 6)), rng.standard_normal((4, 6, ROWS, DIM))
    expected = expected_factors(L, X)
    X[3, 4, 20, 1] = np.nan
    lazy = update_many(L, da.from_array(X, (2, 3, 5, DIM)))
    with pytest.raises(FactorError, match=r"NOT_FINITE at item \(3, 4\).*chunk \[2:4, 3:6\] only") as caught:
        lazy.compute()
    error, status = pickle.loads(pickle.dumps(caught.value)), np.zeros((4, 6))
    status[3, 4] = Status.NOT_FINITE
    assert str(error) == str(caught.value)
    assert_status(error.status, status)
    assert_same_bits(error.result[1, 1], L[3, 4])
    assert_factor(error.result[0], expected[2, 3:], steps=ROWS)
    assert_factor(lazy[:2].compute(), expected[:2], steps=ROWS)


def test_overflow_in_a_merge_and_a_bad_start_are_bad_factors():
    L, X = np.ones((4, 1, 1)), np.ones((4, 9, 1))
    L[0], X[1:3], X[2, -1] = np.nan, 1.5e308, np.inf
    with pytest.raises(FactorError) as caught:
        update_many(L, da.from_array(X, (4, 1, 1))).compute()
    assert_status(caught.value.status, [Status.BAD_FACTOR, Status.BAD_FACTOR, Status.NOT_FINITE, Status.OK])
    assert "chunk" not in str(caught.value)
    with pytest.raises(FactorError) as caught:
        fit(RecursiveLeastSquares(1, 4), da.from_array(X, 1), np.ones((1, 1))).compute()
    assert_status(caught.value.status, [Status.OK, Status.BAD_FACTOR, Status.NOT_FINITE, Status.OK])


def test_a_failure_without_a_batch():
    X = da.from_array(np.array([[1.0], [np.nan]]), 1)
    for lazy in update_many([[1.0]], X), fit(StreamingCovariance(1), X):
        with pytest.raises(FactorError, match=r"^NOT_FINITE") as caught:
            lazy.compute()
        assert_status(caught.value.status, Status.NOT_FINITE)


@pytest.mark.parametrize("forgetting", [1.0, 0.9])
@pytest.mark.parametrize(("batch", "chunks"), [((), (2, -1)), ((2, 3), (1, 2, 7, 2))])
def test_covariance_matches_numpy_and_scipy(batch, chunks, forgetting, wide_dtype, rng):
    X = builders.normal(rng, (*batch, 5 + ROWS, DIM), wide_dtype)
    weight, mask = rng.integers(1, 4, X.shape[:-1]), rng.random(X.shape[:-1]) < 0.8
    model = StreamingCovariance(DIM, batch, forgetting=forgetting, ridge=0.5, dtype=wide_dtype)
    model.update_many(X[..., :5, :], weight=weight[..., :5], mask=mask[..., :5])
    rows = da.from_array(X[..., 5:, :], chunks)
    fitted = fit(model, rows, weight=da.from_array(weight[..., 5:], 4), mask=mask[..., 5:]).compute()
    for item in np.ndindex(batch):
        faded = fades(mask[item], forgetting)
        mean = np.average(X[item], axis=0, weights=weight[item] * faded)
        covariance = np.cov(X[item].T, fweights=weight[item], aweights=faded) + 0.5 * np.eye(DIM)
        assert_allclose(fitted.count[item], weight[item] @ faded, **CLOSE)
        assert_allclose(fitted.mean[item], mean, **CLOSE)
        assert_allclose(fitted.covariance()[item], covariance, **CLOSE)
        density = reference.logpdf(X[item][0], mean, covariance)
        assert_allclose(fitted.logpdf(X[..., 0, :])[item], density, **CLOSE)


@pytest.mark.parametrize(("forgetting", "ridge_fades"), [(1.0, False), (0.9, False), (0.9, True)])
@pytest.mark.parametrize("targets", [None, 2])
def test_regression_counts_the_start_and_the_ridge_once(forgetting, ridge_fades, targets, wide_dtype, rng):
    X = builders.normal(rng, (3, 5 + ROWS, DIM), wide_dtype)
    y = builders.normal(rng, X.shape[:-1] + (() if targets is None else (targets,)), wide_dtype)
    weight, mask = rng.random(X.shape[:-1]), rng.random(X.shape[:-1]) < 0.8
    settings = {"targets": targets, "forgetting": forgetting, "ridge": 7.0, "ridge_fades": ridge_fades}
    model = RecursiveLeastSquares(DIM, 3, dtype=wide_dtype, **settings)
    model.update_many(X[:, :5], y[:, :5], weight=weight[:, :5], mask=mask[:, :5])
    rows, values = da.from_array(X[:, 5:], (2, 2, DIM)), da.from_array(y[:, 5:], 3)
    fitted = fit(model, rows, values, weight=weight[:, 5:], mask=da.from_array(mask[:, 5:], 5)).compute()
    for item in range(3):
        roots = np.diag(np.sqrt(weight[item] * fades(mask[item], forgetting)))
        ridge = 7.0 * forgetting ** (mask[item].sum() * ridge_fades)
        design = np.vstack([roots @ X[item], np.sqrt(ridge) * np.eye(DIM)])
        coef = scipy.linalg.lstsq(design, np.concatenate([roots @ y[item], np.zeros((DIM, *y.shape[2:]))]))[0]
        assert_allclose(fitted.coef[item], coef.T, **CLOSE)
        assert_allclose(fitted.rss[item], np.square(abs(roots @ (X[item] @ coef - y[item]))).sum(axis=0), **CLOSE)


@pytest.mark.parametrize("kind", [StreamingCovariance, RecursiveLeastSquares])
def test_skipped_and_failed_items_of_a_model_see_no_row(kind, dtype, rng):
    X, mask = rng.standard_normal((6, ROWS, DIM)), np.arange(6)[:, None] != 2
    y = [rng.standard_normal((6, ROWS))] if kind is RecursiveLeastSquares else []
    model = kind(DIM, 6, forgetting=0.9, ridge=1.0, dtype=dtype)
    model.update_many(X, *y)
    clean = fit(model, da.from_array(X, (2, 4, DIM)), *y).compute()
    X[1, 0, 0] = X[2] = X[5, -1, 2] = np.nan
    with pytest.raises(FactorError, match=r"2 of 6 items failed. NOT_FINITE at items 1, 5") as caught:
        fit(model, da.from_array(X, (2, 4, DIM)), *y, mask=mask).compute()
    assert_status(caught.value.status, [0, 2, 0, 0, 0, 2])
    assert_same_state(caught.value.result, model, [1, 2, 5])
    assert_same_state(caught.value.result, clean, [0, 3, 4])


def test_the_start_is_copied_by_the_call_and_never_changed():
    class Subclass(StreamingCovariance):
        def __init__(self):
            super().__init__(1)

    model, L, X = Subclass(), np.zeros((1, 1)), da.ones((4, 1), chunks=2)
    lazy_model, lazy_factors = fit(model, X), update_many(L, X)
    model.update([1.0])
    L += 1
    fitted = lazy_model.compute()
    assert (type(fitted), fitted.count, model.count) == (Subclass, 4, 1)
    assert_factor(lazy_factors.compute(), [[2]])


def test_every_task_can_run_again(call, rng):
    """Keeps each result, and checks that running the whole graph changed none of them."""
    X, results, snapshots = rng.standard_normal((4, ROWS, DIM)), {}, {}
    X[3, 0] = np.nan

    def keep(key, result, *_):
        results[key], snapshots[key] = result, pickle.dumps(result)

    rows = da.from_array(X, (4, 2, DIM)) + 0
    lazy = call(rows, weight=da.ones((4, ROWS)), mask=da.ones((4, ROWS)))
    with dask.callbacks.Callback(posttask=keep), pytest.raises(FactorError):
        lazy.compute(optimize_graph=False)
    assert sum(key[0].startswith("cholup-merge") for key in results) > 4
    assert [key for key in results if pickle.dumps(results[key]) != snapshots[key]] == []


def test_threads_give_the_same_bits(rng):
    X = da.from_array(rng.standard_normal((4, ROWS, DIM)), (1, 2, DIM))
    lazy = update_many(factors(rng, (4,)), X), fit(StreamingCovariance(DIM, 4, forgetting=0.9), X)
    serial, threaded = dask.compute(*lazy), dask.compute(*lazy, scheduler="threads", num_workers=3)
    assert_same_bits(threaded[0], serial[0])
    assert_same_state(threaded[1], serial[1])


def test_negative_weights_are_refused(call):
    X, weight = da.ones((4, 6, DIM), chunks=3), np.ones((4, 6))
    weight[3, 5] = -0.5
    for given in -0.5, weight:
        with pytest.raises(ValueError, match=r"weight must not be negative.*-0\.5"):
            call(X, weight=given)
    for lazy in call(X, weight=da.from_array(weight)), call(X, weight=weight, mask=da.ones((4, 6))):
        with pytest.raises(ValueError, match=r"weight must not be negative.*-0\.5"):
            lazy.compute()


def test_bad_values_in_lazy_arrays_are_refused_when_computed(call):
    X = da.ones((4, 6, DIM), chunks=3)
    with pytest.raises(ValueError, match="mask holds NaN"):
        call(X, mask=da.full((4, 6), np.nan)).compute()
    with pytest.raises(TypeError, match="masked entries"):
        call(da.ma.masked_equal(X, 1)).compute()


GOOD = da.ones((4, 6, DIM), chunks=3)


@pytest.mark.parametrize(
    ("X", "keywords", "error", "message"),
    [
        (np.ones((4, 6, DIM)), {}, TypeError, "X must be a Dask array.*ndarray"),
        (xarray.DataArray(GOOD), {}, TypeError, r"X is a lazy DataArray.*\.data"),
        (GOOD.astype(complex), {}, TypeError, "X is complex128"),
        (GOOD[:, 0], {}, ValueError, r"X has shape \(4, 3\).*\(4, k, 3\)"),
        (GOOD[:3], {}, ValueError, r"X has shape \(3, 6, 3\).*\(4, k, 3\)"),
        (GOOD[..., :2], {}, ValueError, r"X has shape \(4, 6, 2\).*\(4, k, 3\)"),
        (GOOD[:, GOOD[0, :, 0] > 0], {}, ValueError, "X.compute_chunk_sizes"),
        (GOOD, {"weight": da.ones(6)}, ValueError, r"weight has shape \(6,\).*\(4, 6\)"),
        (GOOD, {"weight": dask.delayed(1.0)}, TypeError, "weight is a lazy Delayed"),
        (GOOD, {"mask": da.ones((4, 5))}, ValueError, r"mask has shape \(4, 5\).*\(4, 6\)"),
        (GOOD, {"mask": np.nan}, ValueError, "mask holds NaN"),
    ],
)
def test_bad_rows_are_refused_by_the_call(call, X, keywords, error, message):
    with pytest.raises(error, match=message):
        call(X, **keywords)


@pytest.mark.parametrize(
    ("function", "start", "y", "error", "message"),
    [
        (update_many, np.ones((4, 3, 2)), [], ValueError, "L must be square"),
        (update_many, da.ones((4, 3, 2)), [], ValueError, "L must be square"),
        (update_many, np.eye(DIM), [], ValueError, r"X has shape \(4, 6, 3\).*\(k, 3\)"),
        (update_many, cholup.CholeskyBank(DIM, 4), [], TypeError, r"bank\.factors"),
        (fit, cholup.CholeskyBank(DIM, 4), [], TypeError, "model must be.*CholeskyBank"),
        (fit, dask.delayed(1), [], TypeError, "compute it first"),
        (fit, StreamingCovariance(DIM, 4, window=9), [], ValueError, "has a window"),
        (fit, RecursiveLeastSquares(DIM, 4, window=9), [GOOD[..., 0]], ValueError, "has a window"),
        (fit, StreamingCovariance(DIM, 4), [GOOD[..., 0]], TypeError, "y must be None"),
        (fit, RecursiveLeastSquares(DIM, 4), [], TypeError, "y is missing"),
        (fit, RecursiveLeastSquares(DIM, 4), [da.ones(6)], ValueError, r"y has shape \(6,\).*\(4, 6\)"),
        (fit, RecursiveLeastSquares(DIM, 4), [GOOD], ValueError, "targets="),
        (fit, RecursiveLeastSquares(DIM, 4, targets=2), [GOOD], ValueError, r"must have shape \(4, 6, 2\)"),
    ],
)
def test_bad_starts_and_targets_are_refused_by_the_call(function, start, y, error, message):
    with pytest.raises(error, match=message):
        function(start, GOOD, *y)


def test_public_names():
    assert [name for name in dir(cholup.dask) if name[0] != "_"] == cholup.dask.__all__ == ["fit", "update_many"]


def test_without_dask_the_error_names_the_extra(tmp_path):
    code = """
        sys.modules["dask"] = None
        import cholup
        try:
            import cholup.dask
        except ModuleNotFoundError as error:
            print(error)
    """
    assert "pip install 'cholup[dask]'" in run_python(code, tmp_path)


def test_under_query_planning_the_error_names_the_setting(tmp_path):
    code = """
        import cholup.dask, dask.array as da
        X, L = da.ones((6, 2), chunks=3), da.ones((2, 2))
        for call, start in [(cholup.dask.update_many, L), (cholup.dask.fit, cholup.StreamingCovariance(2))]:
            try:
                call(start, X)
            except NotImplementedError as error:
                print(error)
    """
    assert run_python(code, tmp_path, DASK_ARRAY__QUERY_PLANNING="True").count("'array.query-planning': False") == 2


def test_the_examples_in_the_manual():
    page = (ROOT / "docs" / "dask.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["failed"].tolist() == [5]


def test_a_complex_weight_is_refused(call):
    with pytest.raises(TypeError, match="weight is complex"):
        call(da.ones((4, 5, DIM)), weight=da.ones((4, 5), dtype=complex))
