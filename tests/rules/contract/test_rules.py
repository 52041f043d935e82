"""BCM, Oja, Voja and PES against their formulas, over sizes, layouts, batches, masks and groups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import builders, layouts, rules
from support.checks import TOLERANCES, assert_same_bits
from threadpoolctl import threadpool_limits

import cholup.rules

every_rule = pytest.mark.parametrize("rule", rules.RULES)
WIDTHS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65]


@every_rule
@pytest.mark.parametrize("layout", [layouts.c_order, rules.column_major])
def test_every_width(backend, dtype, rng, rule, layout):
    for n_post, n_pre in [*((19, n) for n in WIDTHS), *((n, 5) for n in WIDTHS), (0, 0), (1, 1)]:
        case = rules.problem(rng, rule, 2, n_post, n_pre, dtype)
        for way in ["in-place", "delta"]:
            rules.check(backend, rule, case, way, layout)


@every_rule
@pytest.mark.parametrize("layout", [layouts.c_order, rules.column_major])
def test_many_rows_and_long_rows(backend, dtype, rng, rule, layout):
    for n_post, n_pre in [(1031, 1), (2053, 3), (1025, 17), (3, 1031), (17, 79), (17, 80), (131, 83), (35, 100)]:
        rules.check(backend, rule, rules.problem(rng, rule, (), n_post, n_pre, dtype), "in-place", layout)


@every_rule
def test_every_layout_and_every_way(backend, dtype, rng, rule):
    for shape in [((2, 3), 9, 3), (2, 18, 21)]:
        case = rules.problem(rng, rule, *shape, dtype)
        for layout in rules.LAYOUTS:
            for way in rules.WAYS:
                rules.check(backend, rule, case, way, layout)


@every_rule
def test_vectors_in_any_layout(backend, dtype, rng, rule):
    case = rules.problem(rng, rule, (2, 3), 18, 21, dtype)
    for layout in rules.LAYOUTS:
        vectors = {name: layouts.lay_out(backend, case[name], layout)[0] for name in rules.VECTORS[rule]}
        result = rules.call(rule, "new", rules.moved(backend, case) | vectors)
        rules.assert_step(backend.host(result), rule, case, "new")


@every_rule
def test_defaults(backend, dtype, rng, rule):
    case = rules.problem(rng, rule, (), 6, 5, dtype)
    case = {name: case[name] for name in ("weights", *rules.VECTORS[rule])}
    rules.check(backend, rule, case, "delta")
    rules.check(backend, rule, case | {"weights": 0 * case["weights"]}, "new")


@every_rule
def test_batch_shapes(backend, rng, rule):
    for batch in [(), (1,), (0,), (3, 0), (83,), (2, 1, 3)]:
        for way in ["in-place", "new", "delta"]:
            rules.check(backend, rule, rules.problem(rng, rule, batch, 4, 3), way)


@every_rule
def test_batch_axes_of_size_one_broadcast(backend, dtype, rng, rule):
    case = rules.problem(rng, rule, (3, 4), 6, 5, dtype)
    for name in rules.VECTORS[rule]:
        for shared in [case[name][:1], case[name][:, :1], case[name][:1, :1]]:
            for way in ["in-place", "delta"]:
                rules.check(backend, rule, case | {name: shared}, way)


@every_rule
def test_parameters_broadcast_from_the_right(backend, dtype, rng, rule):
    case = rules.problem(rng, rule, (3, 4), 4, 4, dtype)
    for name in rules.SCALARS[rule]:
        for shape in [(), (1,), (4,), (3, 1), (3, 4)]:
            for way in ["in-place", "delta"]:
                rules.check(backend, rule, case | {name: np.asarray(rng.uniform(-2, 2, shape))}, way)


def test_scale_broadcasts_from_the_right(backend, dtype, rng):
    case = rules.problem(rng, "voja", (3, 4), 6, 2, dtype)
    for scale in [2.5, *(rng.uniform(1, 2, shape) for shape in [(1,), (6,), (4, 6), (3, 1, 6), (3, 4, 1)])]:
        rules.check(backend, "voja", case | {"scale": scale})


@every_rule
def test_a_zero_rate_changes_nothing(backend, dtype, rng, rule):
    case = rules.problem(rng, rule, 2, 18, 21, dtype) | {"learning_rate": 0.0}
    assert_same_bits(rules.check(backend, rule, case), case["weights"])


@every_rule
@pytest.mark.parametrize("layout", [layouts.c_order, rules.column_major, layouts.strided])
def test_a_skipped_item_keeps_its_bits_and_may_hold_nan(backend, dtype, rng, rule, layout):
    case = rules.problem(rng, rule, (2, 5), 9, 3, dtype)
    mask = builders.some(rng, (2, 5))
    case |= {name: np.full(mask.shape, case[name]) for name in rules.SCALARS[rule]}
    for name in (*rules.VECTORS[rule], *rules.SCALARS[rule]):
        case[name][~mask] = np.nan
    case["weights"][~mask, 0] = -0.0, np.nan, np.inf
    for way in rules.WAYS:
        rules.check(backend, rule, case | {"mask": mask}, way, layout)


@every_rule
def test_any_mask_value_but_zero_means_use(backend, rng, rule):
    case = rules.problem(rng, rule, (2, 3), 4, 5, np.float32)
    for mask in [True, False, 0, np.array([[256], [0]]), np.array([[-1e-60, -0.0, -1]])]:
        for way in ["in-place", "delta"]:
            rules.check(backend, rule, case | {"mask": mask}, way)


@every_rule
@pytest.mark.parametrize("layout", [layouts.c_order, rules.column_major, layouts.strided])
def test_groups_have_their_own_pre_and_rates(backend, dtype, rng, rule, layout):
    for groups, n_pre in [((7,), 5), ((1, 18, 3), 3), ((0, 5, 0, 0, 33, 0), 17), ((0, 0), 2), ((1020, 9, 30), 2)]:
        case = rules.problem(rng, rule, 2, sum(groups), n_pre, dtype, groups)
        case |= {name: rng.uniform(-2, 2, (2, len(groups))) for name in rules.SCALARS[rule]}
        for way in ["in-place", "delta"]:
            rules.check(backend, rule, case, way, layout)


@every_rule
def test_rates_broadcast_to_the_groups_and_masks_stay_per_item(backend, rng, rule):
    case = rules.problem(rng, rule, 3, 9, 5, groups=(2, 3, 4)) | {"mask": np.array([True, False, True])}
    for name in rules.SCALARS[rule]:
        for shape in [(), (3,), (3, 1)]:
            rules.check(backend, rule, case | {name: np.asarray(rng.uniform(1, 2, shape))})
    rules.check(backend, rule, case | {"pre": case["pre"][:1]})


@every_rule
def test_close_rates_stay_apart(backend, dtype, rng, rule):
    single = rules.problem(rng, rule, (), 3, 5, dtype, groups=(3,))
    twice = {name: np.concatenate([single[name]] * 2) for name in ("weights", *rules.VECTORS[rule])}
    for name in rules.SCALARS[rule]:
        close = 1 + np.array([0, 8 * TOLERANCES[dtype].factor])
        result = rules.check(backend, rule, single | twice | {"groups": (3, 3), name: close}, "delta")
        assert (result[:3] != result[3:]).any()


def test_pes_through_encoders(backend, dtype, rng):
    for n_post, dims in [(1, 1), (19, 0), (19, 1), (19, 3), (4, 4), (5, 17), (1031, 2)]:
        case = rules.problem(rng, "pes", (2, 3), n_post, 5, dtype)
        case |= {"error": rng.standard_normal((2, 3, dims)).astype(dtype)}
        for batch in [(), (3,), (2, 1), (2, 3)]:
            encoders = rng.standard_normal((*batch, n_post, dims)).astype(dtype)
            for way in ["in-place", "delta"]:
                rules.check(backend, "pes", case | {"encoders": encoders}, way)


@pytest.mark.parametrize(
    "part", [np.s_[:, 1:3], np.s_[:, ::-2], np.s_[3:11], np.s_[::3], np.s_[15:2:-2, 4:]], ids=lambda part: str(part)
)
def test_pes_through_sliced_encoders(backend, dtype, rng, part):
    encoders = rng.standard_normal((20, 5)).astype(dtype)
    n_post, dims = encoders[part].shape
    case = rules.problem(rng, "pes", (), n_post, 7, dtype)
    case |= {"error": rng.standard_normal(dims).astype(dtype), "encoders": encoders[part]}
    for way in ["new", "delta"]:
        result = rules.call("pes", way, rules.moved(backend, case) | {"encoders": backend.array(encoders)[part]})
        rules.assert_step(backend.host(result), "pes", case, way)


def test_pes_divides_by_all_presynaptic_neurons_and_moves_against_the_error(backend):
    result = cholup.rules.pes_delta(backend.array([1.0, 0.0]), backend.array([1.0]), learning_rate=1)
    assert_allclose(backend.host(result), [[-0.0005, 0]], rtol=TOLERANCES[result.dtype].factor, strict=True)


def test_bcm_groups_with_tiny_rates_keep_their_ratio(backend, dtype):
    pre, post, theta = (backend.array(np.full(shape, n, dtype)) for shape, n in [((2, 3), 2), (2, 3), (2, 1)])
    rates = backend.array([1e-9, 5e-9])
    result = backend.host(cholup.rules.bcm_delta(pre, post, theta, groups=(1, 1), learning_rate=rates))
    assert_allclose(result, [[12e-12] * 3, [60e-12] * 3], rtol=TOLERANCES[dtype].factor)


@every_rule
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("way", ["in-place", "delta-out"])
def test_weights_too_large_for_the_caches(cpu_backend, dtype, rng, rule, order, way):
    """They are taken in bands. The choice looks at the whole batch, so one item in use is enough."""
    case = rules.problem(rng, rule, (), 451, 333, dtype)
    arguments = {name: value[None] if isinstance(value, np.ndarray) else value for name, value in case.items()}
    weights = np.zeros((64, 451, 333), dtype) if order == "C" else np.zeros((64, 333, 451), dtype).mT
    weights[1], mask = case["weights"], np.arange(64) == 1
    arguments |= {name: np.repeat(arguments[name], 64, axis=0) for name in rules.VECTORS[rule]} | {"weights": weights}
    out = weights if way == "in-place" else np.zeros_like(weights)
    with threadpool_limits(1):
        rules.call(rule, way, arguments, mask=mask, out=out)
    rules.assert_step(out[1], rule, case, way)
    assert not out[[0, 2]].any()
