"""Items of a rule that fail, and calls that are refused."""

import numpy as np
import pytest
from support import layouts, rules
from support.checks import assert_same_bits, assert_status

from cholup import FactorError, Status

every_rule = pytest.mark.parametrize("rule", rules.RULES)
NOT_FINITE = [np.nan, np.inf, -np.inf]


@every_rule
@pytest.mark.parametrize("groups", [None, (2, 0, 17)])
def test_a_vector_or_scalar_that_is_not_finite_fails_its_own_item(backend, dtype, rng, rule, groups):
    case = rules.problem(rng, rule, 5, 19, 21, dtype, groups)
    case |= {name: np.full(case["pre"].shape[:-1], case[name]) for name in rules.SCALARS[rule]}
    for name in (*rules.VECTORS[rule], *rules.SCALARS[rule]):
        spoiled = case[name].copy()
        spoiled.reshape(5, -1)[[0, 2, 3], [0, -1, -1]] = NOT_FINITE
        for way in rules.WAYS:
            rules.check(
                backend, rule, case | {name: spoiled}, way, status=Status.NOT_FINITE * np.array([1, 0, 1, 1, 0])
            )


@every_rule
def test_nan_in_the_last_of_many_rows_spares_the_first(backend, rng, rule):
    case = rules.problem(rng, rule, 2, 2053, 3)
    case[rules.VECTORS[rule][-1]][0, -1] = np.nan
    rules.check(backend, rule, case, status=[Status.NOT_FINITE, 0])


@every_rule
def test_a_shared_scalar_that_is_not_finite_fails_every_item_in_use(backend, rng, rule):
    case = rules.problem(rng, rule, 3, 4, 5) | {"mask": np.array([1, 0, 1])}
    for name in rules.SCALARS[rule]:
        for value in NOT_FINITE:
            rules.check(backend, rule, case | {name: value}, status=Status.NOT_FINITE * case["mask"])


@every_rule
def test_a_zero_rate_does_not_hide_infinity(backend, rng, rule):
    case = rules.problem(rng, rule, (), 4, 5) | {"learning_rate": 0.0}
    for name in rules.VECTORS[rule]:
        rules.check(backend, rule, case | {name: np.full_like(case[name], np.inf)}, status=Status.NOT_FINITE)


def test_encoders_and_their_error_are_checked(backend, dtype, rng):
    case = rules.problem(rng, "pes", 4, 6, 5, dtype) | {"mask": np.array([1, 1, 1, 0])}
    case |= {"error": np.ones((4, 2), dtype), "encoders": np.ones((4, 6, 2), dtype)}
    case["error"][[0, 3], 1], case["encoders"][0, :, 1], case["encoders"][2, 5, 0] = np.inf, 0, np.nan
    for way in ["in-place", "delta"]:
        rules.check(backend, "pes", case, way, status=Status.NOT_FINITE * np.array([1, 0, 1, 0]))


@every_rule
@pytest.mark.parametrize("way", ["new", "delta"])
def test_the_error_carries_the_status_and_the_other_items(backend, rng, rule, way):
    case = rules.problem(rng, rule, 3, 4, 5)
    case["pre"][1, 2] = np.nan
    with pytest.raises(FactorError, match="NOT_FINITE at item 1") as caught:
        rules.call(rule, way, rules.moved(backend, case))
    assert_status(backend.host(caught.value.status), [0, Status.NOT_FINITE, 0])
    rules.assert_step(backend.host(caught.value.result), rule, case, way, done=[True, False, True])


@every_rule
@pytest.mark.parametrize("layout", [layouts.c_order, rules.column_major, layouts.strided])
def test_finite_weights_that_overflow_are_reported(backend, dtype, rng, rule, layout, monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)  # as on Windows and Apple Silicon
    largest = np.finfo(dtype).max
    for n_pre, row, column in [(3, 0, 0), (3, 18, 2), (37, 7, 5), (37, 18, 36), (83, 7, 0), (83, 7, 82)]:
        case = rules.problem(rng, rule, 3, 19, n_pre, dtype) | {"learning_rate": 1.0, "dt": 1.0}
        # One entry gains at least a quarter of the largest number, and no other comes near it.
        case |= {"beta": -0.5} if rule == "oja" else {"learning_signal": -0.5} if rule == "voja" else {}
        for name in rules.VECTORS[rule][1:]:
            case[name][1] = 0
            case[name][1, row] = {"post": 1, "theta": 0, "scale": -1, "error": -n_pre}[name]
        case["pre"][1, column], case["weights"][1, row, column] = largest / 4, largest
        for way in ["in-place", "new"]:
            result, status = rules.run(backend, rule, case, way, layout)
            assert_status(status, [0, Status.BAD_FACTOR, 0])
            result[1] = case["weights"][1]
            with np.errstate(over="ignore"):  # the formula overflows too, in the item that is not compared with it
                rules.assert_step(result, rule, case, way, done=[True, False, True])


@every_rule
@pytest.mark.parametrize("layout", [layouts.c_order, rules.column_major, layouts.strided])
def test_nan_and_infinity_in_the_weights_are_not_reported_and_do_not_spread(backend, dtype, rng, rule, layout):
    for n_pre in [3, 37, 83]:
        case = rules.problem(rng, rule, 3, 19, n_pre, dtype)
        healthy = rules.check(backend, rule, case, "in-place", layout)
        case["weights"][[0, 1, 2], [0, 7, -1], [0, 1, -1]] = NOT_FINITE
        finite = np.isfinite(case["weights"])
        result, status = rules.run(backend, rule, case, "in-place", layout)
        assert_status(status, [0, 0, 0])
        assert_same_bits(np.isfinite(result), finite)
        assert_same_bits(result[finite], healthy[finite])


def assert_refused(backend, rule, case, changes, error, match):
    arguments = rules.moved(backend, case | changes)
    before = backend.host(arguments["weights"]).copy()
    with pytest.raises(error, match=match):
        rules.call(rule, "in-place", arguments, out=arguments["weights"])
    assert_same_bits(backend.host(arguments["weights"]), before)


@every_rule
def test_a_wrong_shape_is_refused_by_name(backend, rng, rule):
    case = rules.problem(rng, rule, 3, 4, 5)
    for name in rules.VECTORS[rule]:
        n = case[name].shape[-1]
        shapes = [(3, n + 1), (3, n - 1), (2, n), (2, 3, n), (1, 3, n)]
        for shape in shapes + ([] if name == "scale" else [(), (n,), (3, 1)]):
            assert_refused(backend, rule, case, {name: np.ones(shape)}, ValueError, rf"\b{name}\b")
    for name in (*rules.SCALARS[rule], "mask"):
        for shape in [(2,), (2, 3), (3, 1)]:
            assert_refused(backend, rule, case, {name: np.ones(shape)}, ValueError, rf"\b{name}\b")
    assert_refused(backend, rule, case, {"weights": np.ones(5)}, ValueError, "weights")
    assert_refused(backend, rule, case, {"weights": np.ones((1, 4, 5))}, ValueError, r"weights of shape \(1, 4, 5\)")


@pytest.mark.parametrize("rule", ["bcm", "pes"])
def test_a_delta_without_weights_refuses_vectors_that_disagree(backend, rng, rule):
    case = rules.problem(rng, rule, 3, 4, 5)
    wrong = [("pre", ()), ("pre", (2, 5)), ("pre", (5,)), ("learning_rate", (2, 3)), ("mask", (2, 3))]
    for name, shape in wrong + ([("theta", (3, 5)), ("theta", (3, 1))] if rule == "bcm" else []):
        with pytest.raises(ValueError, match=rf"\b{name}\b"):
            rules.call(rule, "delta", rules.moved(backend, case | {name: np.ones(shape)}))


@every_rule
def test_wrong_groups_are_refused(backend, rng, rule):
    case = rules.problem(rng, rule, 3, 4, 5, groups=(1, 3))
    for groups in [(1, 2), (2, 3), (-1, 5)]:
        assert_refused(backend, rule, case, {"groups": groups}, ValueError, "groups")
    for groups in [(1.0, 3.0), (True, 3), 4]:
        assert_refused(backend, rule, case, {"groups": groups}, TypeError, "groups")
    for name, shape in [("pre", (3, 5)), ("pre", (3, 3, 5)), ("learning_rate", (3,)), ("mask", (3, 2))]:
        assert_refused(backend, rule, case, {name: np.ones(shape)}, ValueError, rf"\b{name}\b")


def test_groups_whose_sum_wraps_around_are_refused(backend, rng):
    case = rules.problem(rng, "oja", (), 4, 5, groups=(1, 1, 2))
    assert_refused(backend, "oja", case, {"groups": (2**63 - 1, 2**63 - 1, 6)}, ValueError, "groups")


def test_wrong_encoders_are_refused(backend, rng):
    case = rules.problem(rng, "pes", 3, 4, 5) | {"error": np.ones((3, 2)), "encoders": np.ones((4, 2))}
    for shape in [(2,), (5, 2), (2, 4, 2), (2, 3, 4, 2)]:
        assert_refused(backend, "pes", case, {"encoders": np.ones(shape)}, ValueError, "encoders")
    assert_refused(backend, "pes", case, {"error": np.ones((3, 4))}, ValueError, r"error has shape \(3, 4\)")
    grouped = {"groups": (1, 3), "pre": np.ones((3, 2, 5))}
    assert_refused(backend, "pes", case, grouped, ValueError, "encoders.*groups|groups.*encoders")


@every_rule
def test_wrong_types_are_refused_by_name(backend, rng, rule):
    case = rules.problem(rng, rule, 3, 4, 5)
    for name in ("weights", *rules.VECTORS[rule], *rules.SCALARS[rule], "dt"):
        assert_refused(backend, rule, case, {name: case[name] + 0j}, TypeError, rf"{name} is complex")
    assert_refused(backend, rule, case, {"return_status": 1}, TypeError, "return_status")
