"""Many steps in one call: ``*_many`` on recorded activity, and ``*_scan`` with linear neurons."""

import numpy as np
import pytest
from support import layouts, rules
from support.checks import assert_same_bits, assert_status

import cholup.rules
from cholup import FactorError, Status

every_call = pytest.mark.parametrize("name", rules.SERIES)
every_many = pytest.mark.parametrize("name", [name for name in rules.SERIES if name not in rules.SCANS])


def run(backend, name, case, way="in-place", layout=layouts.c_order):
    """Return the results and the status on the host, having checked that nothing else was written."""
    arguments = rules.moved(backend, case)
    arguments["weights"], buffer = layouts.lay_out(backend, case["weights"], layout)
    out = arguments["weights"] if way == "in-place" else None
    if way == "out":
        out, buffer = layouts.lay_out(backend, np.full_like(case["weights"], np.nan), layout)
    results = rules.call_series(name, arguments, out=out)
    assert out is None or results[0] is out
    around = backend.host(buffer).copy()
    layout(case["weights"].shape)[1](around)[...] = np.nan
    assert np.isnan(around).all()
    for key, value in case.items():
        if isinstance(value, np.ndarray) and arguments[key] is not out:
            assert_same_bits(backend.host(arguments[key]), value)
    *results, status = map(backend.host, results)
    assert {result.dtype for result in results} == {case["weights"].dtype}
    return results, status


def check(backend, name, case, *how):
    results, status = run(backend, name, case, *how)
    assert_status(status, np.zeros(case["weights"].shape[:-2]))
    rules.assert_series(results, rules.stepped(name, case), case["pre"].shape[status.ndim])
    return results


@every_call
def test_equals_the_single_rule_in_a_loop(backend, dtype, rng, name):
    def single(rule, case):
        return backend.host(rules.call(rule, "new", rules.moved(backend, case)))

    case = rules.series_problem(rng, name, 2, 4, 5, 7, dtype)
    results = check(backend, name, case)
    rules.assert_series(results, rules.stepped(name, case, single), 4)
    assert np.abs(results[0] - case["weights"]).max() > 1e-3


SIZES = {
    "rows-in-lanes": ((), 3, 83, 3),
    "several-slabs": ((), 2, 531, 2),
    "one-row": ((), 3, 1, 70),
    "long-rows": ((), 2, 5, 1061),
    "one-step": ((2, 3), 1, 6, 17),
    "many-steps": ((), 67, 2, 3),
    "no-steps": (2, 0, 3, 4),
    "no-items": (0, 2, 3, 4),
    "no-rows": (2, 2, 0, 4),
    "no-columns": (2, 2, 3, 0),
}


@every_call
@pytest.mark.parametrize("size", SIZES)
def test_sizes(backend, dtype, rng, name, size):
    check(backend, name, rules.series_problem(rng, name, *SIZES[size], dtype))


@pytest.mark.parametrize("name", ["voja_many", "bcm_scan"])
@pytest.mark.parametrize("layout", rules.LAYOUTS)
def test_layouts(backend, dtype, rng, name, layout):
    for sizes in [(31, 2), (2, 37)]:
        case = rules.series_problem(rng, name, 2, 2, *sizes, dtype)
        for way in ["in-place", "new", "out"]:
            check(backend, name, case, way, layout)
        arguments = rules.moved(backend, case)
        arguments |= {key: layouts.lay_out(backend, case[key], layout)[0] for key in rules.SERIES[name]}
        results = map(backend.host, rules.call_series(name, arguments)[:-1])
        rules.assert_series(results, rules.stepped(name, case), 2)


@pytest.mark.parametrize("name", ["oja_many", "voja_many"])
def test_decay_factors_of_zero_and_below(backend, dtype, rng, name):
    case = rules.series_problem(rng, name, (), 70, 4, 5, dtype) | dict.fromkeys(rules.SCALARS[name[:-5]], 1.0)
    case["dt"] = 1.0
    case["post"] /= 8
    case["post"][[3, 66], [0, 1]] = 1  # 1 + c is 1 − post² for Oja, and 1 − post for Voja
    case["post"][[5, 60, 68], [0, 2, 3]] = 1.5
    (weights,) = check(backend, name, case)
    (forgotten,), _ = run(backend, name, case | {"weights": case["weights"] + 1})
    rules.assert_series([forgotten[:2]], [weights[:2]], 70)


@pytest.mark.parametrize("post", [1.0, 1.5])
def test_decay_factors_of_zero_and_below_in_a_scan(backend, dtype, post):
    case = {"weights": np.array([[post, 0.5]], dtype), "pre": np.array([[1, 0], [0.25, 0.5]], dtype)}
    check(backend, "oja_scan", case | {"learning_rate": 1.0, "dt": 1.0})


@every_many
def test_groups_with_their_own_rates(backend, dtype, rng, name):
    for groups, n_pre in [((2, 0, 5), 19), ((33, 1, 30), 2)]:
        case = rules.series_problem(rng, name, 2, 3, sum(groups), n_pre, dtype, groups)
        for shape in [(), (3,), (2, 1), (2, 3)]:
            rates = {key: rng.uniform(1, 2, shape) for key in rules.SCALARS[name[:-5]]}
            check(backend, name, case | rates | {"mask": np.array([[1, 0, 1], [0, 1, 1]])})


@pytest.mark.parametrize("shape", [(6, 2), (3, 6, 2)])
def test_encoders(backend, dtype, rng, shape):
    case = rules.series_problem(rng, "pes_many", 3, 4, 6, 5, dtype)
    case |= {"error": case["error"][..., :2].copy(), "encoders": rng.standard_normal(shape).astype(dtype)}
    check(backend, "pes_many", case)


@every_call
def test_rates_for_each_item_and_shared_vectors(backend, dtype, rng, name):
    case = rules.series_problem(rng, name, (2, 3), 3, 4, 5, dtype)
    rates = [key for key in case if key in {"learning_rate", "beta", "learning_signal", "tau"}]
    for shape, shared in [((3,), np.s_[:1]), ((2, 1), np.s_[:, :1]), ((2, 3), np.s_[:1, :1])]:
        changes = {key: case[key][shared] for key in rules.SERIES[name]} | {
            "mask": (rng.random((2, 3, 3)) < 0.7)[shared]
        }
        check(backend, name, case | changes | {key: rng.uniform(1, 2, shape) for key in rates})


@every_call
def test_masks_hide_nan(backend, dtype, rng, name):
    for sizes in [(31, 2), (2, 37)]:
        case = rules.series_problem(rng, name, 3, 4, *sizes, dtype)
        for mask in [True, 0, np.array([[1], [0], [1]])]:
            check(backend, name, case | {"mask": mask})
        case["mask"] = np.array([[0, 1, 0, 1], [0, 0, 0, 0], [1, 0, 1, 0]], bool)
        case["weights"][1, 0, 0] = -0.0
        for key in rules.timed(name):
            case[key][[0, 1, 2], [0, 2, 3]] = np.nan
        assert_same_bits(check(backend, name, case)[0][1], case["weights"][1])


@every_call
@pytest.mark.parametrize("way", ["in-place", "out"])
def test_one_bad_step_rejects_its_item(backend, dtype, rng, name, way):
    good = rules.series_problem(rng, name, 3, 3, 4, 5, dtype) | {"learning_rate": np.ones(3)}
    expected, _ = run(backend, name, good)
    for key in [*rules.SERIES[name], "learning_rate"]:
        case = good | {key: good[key].copy()}
        case[key].reshape(3, -1)[1, -1] = np.inf
        results, status = run(backend, name, case, way)
        assert_status(status, [0, Status.NOT_FINITE, 0])
        for result, unharmed in zip(results, expected, strict=True):
            assert_same_bits(result[::2], unharmed[::2])
        assert_same_bits(results[0][1], case["weights"][1])
        if name in rules.SCANS:
            assert np.isnan(results[1][1]).all()
        if name == "bcm_scan":
            assert_same_bits(results[2][1], case["theta"][1])


@every_call
@pytest.mark.filterwarnings("ignore::RuntimeWarning:support.emulator")
def test_an_item_that_diverges(backend, dtype, rng, name):
    case = rules.series_problem(rng, name, 3, 3, 4, 5, dtype) | {"learning_rate": np.ones(3)}
    expected, _ = run(backend, name, case)
    case["learning_rate"][1] = np.finfo(dtype).max / 4
    case["pre"][1] *= 1e6
    results, status = run(backend, name, case)
    assert_status(status, [0, Status.BAD_FACTOR, 0])
    for result, unharmed in zip(results, expected, strict=True):
        assert_same_bits(result[::2], unharmed[::2])


@every_call
def test_the_error_holds_the_results(backend, rng, name):
    case = rules.series_problem(rng, name, 2, 2, 3, 4)
    call = getattr(cholup.rules, name)
    returned = call(**rules.moved(backend, case))
    case["pre"][1, 1, 1] = np.nan
    with pytest.raises(FactorError) as caught:
        call(**rules.moved(backend, case))
    results = [returned, caught.value.result]
    for good, partial in zip(*results, strict=True) if name in rules.SCANS else [results]:
        assert_same_bits(backend.host(partial)[0], backend.host(good)[0])


@pytest.mark.parametrize("name", ["oja_many", "pes_scan"])
def test_vectors_may_be_views_of_the_weights(backend, rng, name):
    case = rules.series_problem(rng, name, (), 4, 4, 4)
    arguments = rules.moved(backend, case)
    weights, _ = rules.call_series(
        name, arguments | dict.fromkeys(rules.SERIES[name], arguments["weights"]), out=arguments["weights"]
    )[:2]
    expected = rules.stepped(name, case | dict.fromkeys(rules.SERIES[name], case["weights"]))
    rules.assert_series([backend.host(weights)], expected[:1], 4)


@every_call
def test_refusals_write_nothing(backend, rng, name):
    case = rules.series_problem(rng, name, 2, 3, 4, 5)
    refused = [({key: case[key][..., :2]}, key) for key in rules.SERIES[name]]
    refused += [({key: case[key][:, :2]}, "shape") for key in rules.timed(name)[1:]]
    refused += [({"pre": case["pre"][:, 0]}, "single rule"), ({"mask": np.ones(2)}, "mask")]
    refused += [({"learning_rate": np.ones((2, 3))}, "learning_rate"), ({"weights": np.ones(5)}, "weights")]
    refused += [({"tau": tau}, "tau") for tau in [-1.0, np.nan] if name == "bcm_scan"]
    for changes, match in refused:
        out = backend.array(np.zeros((2, 4, 5)))
        with pytest.raises(ValueError, match=match):
            rules.call_series(name, rules.moved(backend, case | changes), out=out)
        assert not backend.host(out).any()


def test_theta_follows_at_once_or_never(backend, rng):
    case = rules.series_problem(rng, "bcm_scan", (), 3, 4, 5)
    check(backend, "bcm_scan", case | {"tau": 0.0})
    assert_same_bits(check(backend, "bcm_scan", case | {"tau": np.inf})[2], case["theta"])
