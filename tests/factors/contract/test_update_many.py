"""Rank-k updates equal SciPy's factor. A block of k rows is allowed the rounding of k single steps."""

from functools import cache

import numpy as np
import pytest
from support import builders, layouts, reference
from support.checks import assert_factor, assert_factors_matrix, assert_same_bits, assert_status

import cholup
from cholup import FactorError, Status

AROUND_VECTOR_WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33]
ROW_COUNTS = [0, 1, 2, 4, 5, 8, 9, 13, 63, 64, 65, 130]
SWEEPS = {  # Of (batch, k, dim).
    "dim-of-many": [(35, 5, dim) for dim in AROUND_VECTOR_WIDTHS],
    "dim-of-one": [(1, 5, dim) for dim in [*AROUND_VECTOR_WIDTHS, 47, 63, 64, 65]],
    "batch": [(batch, 3, 6) for batch in [*AROUND_VECTOR_WIDTHS, 63, 64, 65, 129]],
    "rows": [(batch, count, dim) for count in ROW_COUNTS for batch, dim in [(19, 5), (1, 53)]],
    "large": [(16, 9, 64), (7, 4, 65), (3, 2, 127), (2, 65, 128), (1, 9, 256), (1, 5, 301)],
    "axes": [((), 3, 5), ((), 3, 40), ((1, 1), 2, 3), ((5, 7), 9, 4), ((3, 2, 6), 2, 9), ((2, 2), 3, 70)],
}
EXTREME_EXPONENT = {np.dtype(np.float32): 83, np.dtype(np.float64): 665}


@pytest.fixture(params=[(37, 11, 7), (3, 67, 37)], ids=["many-small", "few"])
def shape(request):
    """``(batch, k, dim)`` for each kernel family, with more rows than it takes in one sweep."""
    return request.param


@cache
def solved_problem(batch, count, dim, dtype):
    rng = np.random.default_rng(dim)
    L, X = builders.block_problem(rng, batch, count, dim, dtype)
    signed = {"weight": rng.uniform(-1, 2, X.shape[:-1]).astype(builders.real(dtype)), "decay": 0.875}
    return L, X, [(keywords, reference.updated_many(L, X, **keywords)) for keywords in [{}, signed]]


def check(held, L, X, failed=False, cause=Status.OK, **keywords):
    """The ``failed`` items report ``cause``, they and the skipped ones keep their bits, and the rest are right."""
    failed = np.broadcast_to(failed, L.shape[:-2])
    assert_status(held.update_many(X, **keywords, return_status=True), np.where(failed, cause, Status.OK))
    used = (np.asarray(keywords.pop("mask", True)) != 0) & ~failed[..., None]
    done, result = used.any(axis=-1), held.factors()
    expected = reference.updated_many(np.where(failed[..., None, None], 0, L), X, mask=used, **keywords)
    assert_factor(result[done], expected[done], steps=X.shape[-2])
    kept = ~done & ~failed if cause == Status.BAD_FACTOR else ~done
    assert_same_bits(result[kept], L[kept])


def check_backward_error(held, L, X):
    held.update_many(X)
    assert_factors_matrix(held.factors(), reference.matrix_with_rows(L, X, precision=np.longdouble), steps=X.shape[-2])


@pytest.mark.parametrize("sweep", SWEEPS)
def test_matches_scipy(hold_anywhere, dtype, sweep):
    for batch, count, dim in SWEEPS[sweep]:
        L, X, outcomes = solved_problem(batch, count, dim, dtype)
        for keywords, expected in outcomes:
            held = hold_anywhere(L)
            assert_status(held.update_many(X, **keywords, return_status=True), np.zeros(L.shape[:-2]))
            assert_factor(held.factors(), expected, steps=max(count, 1))


def test_nothing_to_do(hold, rng):
    for batch, count, dim in [(0, 2, 3), ((2, 0), 2, 3), (0, 2, 150), (40, 2, 0), ((), 2, 0), (40, 0, 3), ((), 0, 40)]:
        L = np.tril(-builders.factors(rng, batch, dim))
        held = hold(L)
        status = held.update_many(np.ones((*L.shape[:-2], count, dim)), decay=0.5, return_status=True)
        assert_status(status, np.zeros(L.shape[:-2]))
        assert_same_bits(held.factors(), L)


def test_rows_and_their_values_in_any_layout(backend, dtype, shape, rng):
    L, X = builders.block_problem(rng, *shape, dtype)
    values = {
        "weight": rng.uniform(-0.5, 2, X.shape[:-1]).astype(builders.real(dtype)),
        "decay": rng.uniform(0.75, 1, len(L)).astype(builders.real(dtype)),
        "mask": builders.some(rng, X.shape[:-1]),
    }
    expected = reference.updated_many(L, X, **values)

    def time_major(shape):
        return (*shape[1::-1], *shape[2:]), lambda buffer: buffer.swapaxes(0, min(1, len(shape) - 1))

    for layout in [time_major, layouts.f_order, layouts.padded, layouts.strided, layouts.backwards]:
        rows = layouts.lay_out(backend, X, layout)[0]
        keywords = {key: layouts.lay_out(backend, value, layout, fill=0)[0] for key, value in values.items()}
        assert_factor(backend.host(cholup.update_many(backend.array(L), rows, **keywords)), expected, steps=shape[1])
        bank = cholup.CholeskyBank.from_factors(backend.array(L))
        bank.update_many(rows, **keywords)
        assert_factor(backend.host(bank.factors()), expected, steps=shape[1])


@pytest.mark.parametrize("count", [1, 5])
def test_batch_axes_of_size_one_broadcast(hold, rng, count):
    L = builders.factors(rng, (3, 7), 5)
    for small in [(1, 1), (3, 1), (1, 7)]:
        weight, mask = rng.uniform(0.5, 2, (*small, count)), builders.some(rng, (*small, count), 0.7)
        X = builders.rows(rng, small, count, 5)
        check(hold(L), L, X, weight=weight, mask=mask, decay=rng.uniform(0.5, 1, small))


def test_rows_may_be_a_view_of_the_factors(backend, shape, rng):
    L = builders.factors(rng, shape[0], shape[2])
    array = backend.array(L.copy())
    cholup.update_many(array, array.swapaxes(-1, -2), out=array)
    assert_factor(backend.host(array), np.sqrt(2) * L, steps=shape[2])


def test_masked_rows_may_hold_nan(hold, dtype, shape, rng):
    L, X = builders.block_problem(rng, *shape, dtype)
    mask = builders.some(rng, X.shape[:-1])
    mask[:2], mask[1, -1] = False, True
    L[0] = np.tril(-L[0])
    X[~mask] = np.nan
    weight = np.where(mask, rng.uniform(-0.5, 2, mask.shape), np.nan).astype(builders.real(dtype))
    for given in [mask, 256 * mask, -1e-300 * mask]:
        check(hold(L), L, X, weight=weight, decay=0.5, mask=given)


def test_weight_zero_still_decays(hold, dtype, shape, rng):
    L, X = builders.block_problem(rng, *shape, dtype)
    for weight in [0.0, -0.0, rng.choice([0.0, -0.0, 1], X.shape[:-1])]:
        check(hold(L), L, X, weight=weight, decay=rng.uniform(0.25, 4, len(L)).astype(builders.real(dtype)))


def test_removing_every_row_decays_once(hold, dtype, shape, rng):
    L, X = builders.block_problem(rng, *shape, dtype)
    check(hold(L), L, X, weight=-1.0, decay=rng.uniform(1, 4, len(L)).astype(builders.real(dtype)))


def test_only_the_final_matrix_need_be_positive_definite(hold, dtype, shape, rng):
    batch, count, dim = shape
    L, X = builders.block_problem(rng, *shape, dtype)
    X[:, 0] = X[:, -1] = builders.leveraged(rng, L, 1.5)
    weight = np.ones((batch, count))
    weight[:, 0] = -1
    order = np.argsort(rng.random((batch, count)))
    order[0], order[1] = np.arange(count), np.arange(count)[::-1]
    items = np.arange(batch)[:, None]
    check(hold(L), L, X[items, order], weight=weight[items, order])

    X = np.tile(np.concatenate([3 * np.eye(dim), 5 * np.eye(dim)]), (batch, 1, 1))
    check(hold(np.zeros_like(L)), np.zeros_like(L), X, weight=np.repeat([[-1, 1]], dim, axis=1))


def test_failure_at_the_last_pivot_of_the_last_row(hold_anywhere, dtype, shape, rng):
    L, X = builders.block_problem(rng, *shape, dtype)
    failed = builders.some(rng, len(L))
    X[failed, -1] = 0
    X[failed, -1, -1] = 10
    L = np.tril(L * builders.signs(rng, (len(L), 1, shape[2]), dtype))
    for weight in [-1.0, np.where(np.arange(shape[1]) < shape[1] - 1, 1, -1)[None]]:
        check(hold_anywhere(L), L, X, failed, Status.NOT_POSITIVE_DEFINITE, weight=weight, decay=0.875)


def test_not_finite_in_a_late_row(hold, dtype, shape, rng):
    L, X = builders.block_problem(rng, *shape, dtype)
    failed = builders.some(rng, len(L))
    bad_X, bad_weight = X.copy(), np.ones(X.shape[:-1])
    for value in builders.not_finite(dtype):
        bad_X[failed, -1, -1], bad_weight[failed, -1] = value, -abs(value)
        for rows, weight in [(bad_X, 1.0), (bad_X, 0.0), (bad_X, -0.5), (X, bad_weight)]:
            check(hold(L), L, rows, failed, Status.NOT_FINITE, weight=weight, decay=0.5)


def test_a_row_that_is_not_finite_is_the_cause_only_if_in_use(hold, dtype, shape, rng):
    L, X = builders.block_problem(rng, *shape, dtype)
    failed = builders.some(rng, len(L))
    X[failed, 0], X[failed, 1, 0] = 10, np.nan
    check(hold(L), L, X, failed, Status.NOT_FINITE, weight=-1.0)
    check(hold(L), L, X, failed, Status.NOT_POSITIVE_DEFINITE, weight=-1.0, mask=np.arange(shape[1])[None] != 1)


@pytest.mark.parametrize("weight", [1, 0, -1])
def test_factor_not_finite(hold, dtype, rng, weight):
    for batch, dim in [(37, 7), (2, 70)]:
        L, X = builders.block_problem(rng, batch, 3, dim, dtype)
        failed = builders.some(rng, batch)
        for entry, value in builders.spoilt_entries(dtype):
            bad = L.copy()
            bad[failed, *entry] = value
            check(hold(bad), bad, X, failed, Status.BAD_FACTOR, weight=weight)


@pytest.mark.parametrize("column", [0, -1])
def test_result_overflows(hold, dtype, shape, rng, column):
    L, X = builders.block_problem(rng, *shape, dtype)
    failed = builders.some(rng, len(L))
    X[failed, -2:] = 0
    X[failed, -2:, column] = 0.9 * np.finfo(dtype).max
    check(hold(L), L, X, failed, Status.BAD_FACTOR)


def test_every_other_item_is_completed_before_the_error(hold, shape, rng):
    L, X = builders.block_problem(rng, *shape)
    X[0, -1], X[1, 0] = 10, np.nan
    held = hold(L)
    with pytest.raises(FactorError) as caught:
        held.update_many(X, weight=-1)
    assert_status(held.backend.host(caught.value.status), [1, 2] + [0] * (len(L) - 2))
    assert_same_bits(held.factors()[:2], L[:2])
    assert_factor(held.factors()[2:], reference.updated_many(L[2:], X[2:], -1), steps=shape[1])


def test_bits_do_not_depend_on_neighbours(hold, dtype, shape, rng):
    L, X = builders.block_problem(rng, *shape, dtype)
    weight, mask = rng.uniform(-1, 2, X.shape[:-1]), builders.some(rng, X.shape[:-1], 0.8)
    weight[::4] = 1
    first = hold(L)
    first.update_many(X, weight=weight, mask=mask)
    for spoil in ["nan", "indefinite", "tiny", "skipped"]:
        other_L, other_X, other_weight, other_mask = L.copy(), X.copy(), weight.copy(), mask.copy()
        other_mask[1::2] = spoil != "skipped"
        other_weight[1::2] = -100 if spoil == "indefinite" else 1
        other_X[1::2] *= {"nan": np.nan, "tiny": 2.0 ** -EXTREME_EXPONENT[builders.real(dtype)]}.get(spoil, 1)
        other_L[1::2] *= spoil != "tiny"
        second = hold(other_L)
        second.update_many(other_X, weight=other_weight, mask=other_mask, return_status=True)
        assert_same_bits(second.factors()[::2], first.factors()[::2])


@pytest.mark.parametrize("weight", [1, 0, -1])
def test_negative_diagonals_come_out_positive(hold, dtype, shape, rng, weight):
    L, X = builders.block_problem(rng, *shape, dtype)
    X[0] = 0
    L *= builders.signs(rng, (len(L), 1, shape[2]), dtype)
    check(hold(L), L, X, weight=weight)


def test_one_unusual_column_among_ordinary_ones(hold, dtype, rng):
    L, X = builders.block_problem(rng, 1, 3, 150, dtype)
    for column in [0, 69, 149]:
        flipped, scale = L.copy(), np.ones(150, builders.real(dtype))
        flipped[:, :, column] *= -1
        check(hold(flipped), flipped, X)
        for exponent in [EXTREME_EXPONENT[builders.real(dtype)], -EXTREME_EXPONENT[builders.real(dtype)]]:
            scale[column] = 2.0**exponent
            held = hold(L * scale[:, None])
            held.update_many(X * scale)
            assert_factor(held.factors() / scale[:, None], reference.updated_many(L, X), steps=3)


def test_rows_too_far_apart_in_size_to_multiply(hold, backend, dtype, shape, rng):
    L, X = builders.block_problem(rng, *shape, dtype)
    for sign in [1, -1]:  # each first of a pair can be squared, but its product with the second is out of range
        exponents = sign * np.resize([27, 112] if builders.real(dtype) == np.float32 else [380, 720], shape[2])
        if backend.device == "cuda" and dtype == np.float32:  # CuPy flushes what is below 2⁻¹²⁶, so leave 24 bits
            exponents = np.maximum(exponents, -102)
        held = hold(builders.ldexp(L, exponents[:, None]))
        held.update_many(builders.ldexp(X, exponents))
        assert_factor(builders.ldexp(held.factors(), -exponents[:, None]), reference.updated_many(L, X), steps=shape[1])


def test_zero_start(hold, dtype, rng):
    for batch, dim in [(19, 7), (1, 37)]:
        L = np.zeros((batch, dim, dim), dtype)
        for count in [2, dim - 1, dim, 70]:
            check_backward_error(hold(L), L, builders.rows(rng, batch, count, dim, dtype))
        check_backward_error(hold(L), L, np.zeros((batch, 3, dim), dtype))
        check(hold(L), L, builders.rows(rng, batch, 2, dim, dtype), True, Status.NOT_POSITIVE_DEFINITE, weight=-1.0)


def test_zero_pivots_above_ordinary_columns(hold, dtype, shape, rng):
    batch, _, dim = shape
    L, X = builders.block_problem(rng, batch, 3, dim, dtype)
    L *= np.where(np.eye(dim, dtype=bool), rng.random((batch, 1, dim)) < 0.5, 1)
    X *= rng.random((batch, 1, dim)) < 0.5
    L[0, 0, 0] = X[0, :, 0] = 0
    check_backward_error(hold(L), L, X)


def test_tiny_first_pivot(hold, dtype, shape, rng):
    L, X = builders.block_problem(rng, *shape, dtype)
    eps = np.finfo(dtype).eps
    L[:, 0, 0] = np.resize([eps**0.75, eps**2, np.finfo(dtype).tiny], len(L))
    check_backward_error(hold(L), L, X)


def test_removal_that_leaves_a_tiny_first_pivot(hold, dtype, shape, rng):
    L = builders.factors(rng, shape[0], shape[2], dtype)
    X = np.repeat(L[:, None, :, 0] * (0.5 - 500 * np.finfo(dtype).eps), 4, axis=1)
    held = hold(L)
    held.update_many(X, weight=-1)
    expected = reference.matrix_with_rows(L, X, -1, precision=np.longdouble)
    assert_factors_matrix(held.factors(), expected, largest=reference.gram(L), steps=4)


@pytest.mark.parametrize("varying", ["item", "variable"])
def test_extreme_magnitudes(hold, dtype, shape, rng, varying):
    L, X = builders.block_problem(rng, *shape, dtype)
    L *= builders.signs(rng, (len(L), 1, shape[2]), dtype)
    pattern = np.resize([1, -1, 0], (len(L), 1)) if varying == "item" else rng.integers(-1, 2, L.shape[:-1])
    exponents = EXTREME_EXPONENT[builders.real(dtype)] * pattern
    for weight in [1, -1]:
        held = hold(builders.ldexp(L, exponents[..., None]))
        held.update_many(builders.ldexp(X, exponents[:, None]), weight=weight)
        expected = reference.updated_many(L, X, weight)
        assert_factor(builders.ldexp(held.factors(), -exponents[..., None]), expected, steps=shape[1])


def test_results_just_under_the_largest_number(hold, dtype, shape):
    batch, _, dim = shape
    unit = np.finfo(dtype).max / 5.5
    L, X = 3 * unit * builders.identities(batch, dim, dtype), np.zeros((batch, 2, dim), dtype)
    L[:, :, 0], X[:, 0, 0] = 3 * unit, 4 * unit
    held = hold(L)
    held.update_many(X)
    assert_factor(held.factors() / unit, reference.updated_many(L / unit, X / unit), steps=2)


def test_refused_before_anything_changes(hold, rng):
    L = builders.factors(rng, 5, 3)
    held, X = hold(L), np.ones((5, 2, 3))
    for keywords, error, pattern in [
        ({"x": np.ones((5, 3))}, ValueError, r"\bX\b.*\(5, 3\).*call update\b"),
        ({"x": np.ones((5, 3, 2))}, ValueError, r"\bX\b.*\(5, 3, 2\)"),
        ({"x": np.ones((5, 2, 1))}, ValueError, r"\bX\b.*\(5, 2, 1\)"),
        ({"x": np.ones((4, 2, 3))}, ValueError, r"\bX\b.*\(4, 2, 3\)"),
        ({"x": np.ones((2, 3))}, ValueError, r"\bX\b.*\(2, 3\)"),
        ({"x": X[None]}, ValueError, r"\bX\b"),
        ({"x": 1.0}, ValueError, r"\bX\b"),
        ({"x": X + 0j}, TypeError, r"\bX\b.*complex"),
        ({"weight": np.ones(5)}, ValueError, r"weight.*\(5,\)"),
        ({"weight": np.ones(2)}, ValueError, r"weight.*\(2,\)"),
        ({"weight": np.ones((5, 3))}, ValueError, r"weight.*\(5, 3\)"),
        ({"x": X[:, :1], "weight": np.ones((5, 2))}, ValueError, "weight"),
        ({"mask": np.ones(5)}, ValueError, r"mask.*\(5,\)"),
        ({"decay": np.ones((5, 2))}, ValueError, r"decay.*\(5, 2\)"),
        ({"decay": 0.0}, ValueError, "decay"),
        ({"index": np.arange(5)}, TypeError, "index"),
        ({"return_status": 1}, TypeError, "return_status"),
    ]:
        with pytest.raises(error, match=pattern) as caught:
            held.update_many(**{"x": X} | keywords)
        assert not isinstance(caught.value, np.linalg.LinAlgError)
        assert_same_bits(held.factors(), L)


@pytest.mark.parametrize(("name", "value"), [("mask", [[1, 1], [1, np.nan]]), ("decay", [1, np.inf])])
def test_an_invalid_value_is_refused_or_on_a_device_fails_its_item(hold, rng, name, value):
    L, X = builders.block_problem(rng, 2, 2, 3)
    held = hold(L)
    if held.backend.device == "cuda":
        assert_status(held.update_many(X, **{name: value}, return_status=True), [0, Status.INVALID_ARGUMENT])
        assert_factor(held.factors()[0], reference.updated_many(L, X)[0])
        assert_same_bits(held.factors()[1], L[1])
    else:
        with pytest.raises(ValueError, match=name) as caught:
            held.update_many(X, **{name: value})
        assert not isinstance(caught.value, np.linalg.LinAlgError)
        assert_same_bits(held.factors(), L)
