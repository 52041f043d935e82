"""The RLS rule, which steps the weights and a bank together."""

import numpy as np
import pytest
from support import builders, layouts, reference, rules
from support.checks import assert_factor, assert_same_bits, assert_status, assert_vectors

import cholup.rules
from cholup import CholeskyBank, FactorError, Status


def step(backend, L, case, layout=layouts.c_order, in_place=True):
    """The weights, the factors and the status after one step."""
    bank, arguments = CholeskyBank.from_factors(backend.array(L)), rules.moved(backend, case)
    weights, _ = layouts.lay_out(backend, case["weights"], layout)
    out = weights if in_place else None
    result, status = cholup.rules.rls(**arguments | {"weights": weights}, factor=bank, out=out, return_status=True)
    assert (result is weights) == in_place
    for name in ["pre", "error"]:
        assert_same_bits(backend.host(arguments[name]), case[name])
    if not in_place:
        assert_same_bits(backend.host(weights), case["weights"])
    return backend.host(result), backend.host(bank.factors()), backend.host(status)


def assert_done(weights, factors, L, case, done=True):
    """Items that are ``done`` have stepped, and the others have kept the bits of their weights and their factor."""
    done = np.broadcast_to(done, L.shape[:-2])
    before = case["weights"]
    pre, error = (np.broadcast_to(case[name], (*done.shape, case[name].shape[-1]))[done] for name in ["pre", "error"])
    expected = rules.rls_step(L[done], before[done], pre, error)
    # A row can cancel, so its rounding is relative to the row as it was and as it is: compare the two side by side.
    assert_vectors(*(np.concatenate([W, before[done]], axis=-1) for W in [weights[done], expected]), steps=2)
    assert_factor(factors[done], reference.updated(L[done], pre))
    assert_same_bits(weights[~done], before[~done])
    assert_same_bits(factors[~done], L[~done])


@pytest.mark.parametrize("in_place", [True, False])
def test_a_step_matches_a_dense_solve(backend, dtype, shape, rng, in_place):
    L, case = rules.rls_problem(rng, shape[0], 5, shape[1], dtype)
    weights, factors, status = step(backend, L, case, in_place=in_place)
    assert_status(status, np.zeros(shape[0]))
    assert_done(weights, factors, L, case)


def test_layouts_and_edge_sizes(backend, dtype, rng):
    for sizes in [((), 1, 1), ((2, 3), 9, 4), (0, 2, 3), (2, 0, 3), (2, 3, 0), ((), 1031, 2)]:
        L, case = rules.rls_problem(rng, *sizes, dtype)
        for layout in [layouts.c_order, layouts.f_order, layouts.strided]:
            weights, factors, status = step(backend, L, case, layout)
            assert_status(status, np.zeros(L.shape[:-2]))
            assert_done(weights, factors, L, case)


@pytest.mark.parametrize("name", ["pre", "error"])
def test_batch_axes_of_size_one_broadcast(backend, rng, name):
    L, case = rules.rls_problem(rng, (2, 3), 4, 5)
    case[name] = case[name][:, :1]
    assert_done(*step(backend, L, case)[:2], L, case)


@pytest.mark.parametrize("in_place", [True, False])
def test_skipped_and_failed_items_keep_their_weights_and_factor(backend, dtype, shape, rng, in_place):
    batch, dim = max(shape[0], 7), shape[1]
    L, case = rules.rls_problem(rng, batch, 3, dim, dtype)
    case["mask"] = ~np.isin(np.arange(batch), [0, 5])
    case["pre"][[0, 1], -1], case["error"][[0, 2], -1], L[[3, 5], -1, -1] = np.nan, np.inf, 0
    expected = np.zeros(batch)
    expected[1:4] = Status.NOT_FINITE, Status.NOT_FINITE, Status.SINGULAR
    weights, factors, status = step(backend, L, case, in_place=in_place)
    assert_status(status, expected)
    assert_done(weights, factors, L, case, case["mask"] & (expected == 0))


def test_a_bank_that_starts_at_zero_is_singular_even_if_the_step_would_cure_it(backend):
    bank, weights = CholeskyBank(1, device=backend.device), backend.array([[2.0]])
    with pytest.raises(FactorError, match="SINGULAR") as caught:
        cholup.rules.rls(weights, backend.array([1.0]), backend.array([1.0]), bank, out=weights)
    assert caught.value.result is weights
    assert backend.host(weights) == 2
    assert backend.host(bank.factors()) == 0


@pytest.mark.parametrize("name", ["pre", "error"])
def test_vectors_may_be_views_into_the_weights(backend, rng, name):
    L, case = rules.rls_problem(rng, 3, 5, 5)
    bank, arguments = CholeskyBank.from_factors(backend.array(L)), rules.moved(backend, case)
    weights = arguments["weights"]
    cholup.rules.rls(**arguments | {name: weights[::-1, 0]}, factor=bank, out=weights)
    assert_done(backend.host(weights), backend.host(bank.factors()), L, case | {name: case["weights"][::-1, 0]})


def test_many_steps_give_the_ridge_solution(backend, rng):
    X, Y = builders.vectors(rng, 40, 6), rng.standard_normal((40, 2))
    bank, weights = CholeskyBank(6, init=0.5, device=backend.device), backend.array(np.zeros((2, 6)))
    for x, y in zip(backend.array(X), backend.array(Y), strict=True):
        cholup.rules.rls(weights, x, weights @ x - y, bank, out=weights)
    assert_vectors(backend.host(weights), np.linalg.solve(X.T @ X + 0.25 * np.eye(6), X.T @ Y).T, steps=40)


def test_a_tiny_init_loses_no_accuracy(backend, dtype, rng):
    """The new matrix is very ill-conditioned, but the step, ``pre / (init² + |pre|²)``, is not."""
    init, pre = {"float32": 1e-5, "float64": 1e-10}[dtype.name], builders.vectors(rng, (), 10, dtype)
    case = {"weights": np.zeros((1, 10), dtype), "pre": pre, "error": -np.ones(1, dtype)}
    weights, _, status = step(backend, init * np.eye(10, dtype=dtype), case)
    assert_status(status, 0)
    assert_vectors(weights[0], pre / (init**2 + (pre.astype(np.float64) ** 2).sum()))


def test_a_step_too_large_for_the_weights_dtype_does_not_change_the_factor_alone(backend):
    L, case = np.array([[1e-50]]), {"weights": np.zeros((1, 1), np.float32), "pre": np.array([1e-50])}
    _, factors, status = step(backend, L, case | {"error": np.ones(1)})
    assert status != Status.NOT_FINITE or factors == L


REFUSED = {
    "pre-width": ({"pre": np.ones((3, 4))}, ValueError, "pre"),
    "pre-axes": ({"pre": np.ones(5)}, ValueError, "pre"),
    "error-width": ({"error": np.ones((3, 5))}, ValueError, "error"),
    "mask": ({"mask": np.ones(2)}, ValueError, "mask"),
    "factor-dim": ({"weights": np.ones((3, 4, 6)), "pre": np.ones((3, 6))}, ValueError, "factor"),
    "factor-batch": ({"weights": np.ones((4, 5)), "pre": np.ones(5), "error": np.ones(4)}, ValueError, "factor"),
    "factor-array": ({"factor": builders.identities(3, 5)}, TypeError, "factor"),
    "out-shape": ({"out": np.ones((3, 5, 4))}, ValueError, "out"),
    "out-dtype": ({"out": np.ones((3, 4, 5), np.float32)}, TypeError, "out"),
    "flag": ({"return_status": "yes"}, TypeError, "return_status"),
    "dt": ({"dt": 0.001}, TypeError, "dt"),
    "groups": ({"groups": (4,)}, TypeError, "groups"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refused_call_leaves_the_bank_alone(backend, rng, name):
    changes, error, match = REFUSED[name]
    L, case = rules.rls_problem(rng, 3, 4, 5)
    bank = CholeskyBank.from_factors(backend.array(L))
    with pytest.raises(error, match=rf"\b{match}\b"):
        cholup.rules.rls(**rules.moved(backend, case | {"factor": bank} | changes))
    assert_same_bits(backend.host(bank.factors()), L)
