"""A rule's ``out`` and dtype, and arguments that share memory with the result."""

import numpy as np
import pytest
from support import layouts, rules
from support.checks import assert_same_bits

pytestmark = pytest.mark.parametrize("rule", rules.RULES)


def test_out_may_be_laid_out_unlike_the_weights(backend, dtype, rng, rule):
    case = rules.problem(rng, rule, 3, 18, 21, dtype) | {"mask": np.array([True, False, True])}
    for source in [layouts.c_order, rules.column_major, layouts.strided]:
        arguments = rules.moved(backend, case) | {"weights": layouts.lay_out(backend, case["weights"], source)[0]}
        for layout in [layouts.c_order, rules.column_major, layouts.backwards]:
            for way in ["out", "delta-out"]:
                out, _ = layouts.lay_out(backend, np.full_like(case["weights"], np.nan), layout)
                assert rules.call(rule, way, arguments, out=out) is out
                rules.assert_step(backend.host(out), rule, case, way, case["mask"])


@pytest.mark.parametrize("way", ["out", "delta-out"])
def test_out_may_overlap_the_weights(backend, rng, rule, way):
    case = rules.problem(rng, rule, 3, 19, 19) | {"mask": np.array([True, True, False])}
    for view in [lambda W: W, lambda W: W[...], lambda W: W[::-1], lambda W: W.swapaxes(-1, -2)]:
        arguments = rules.moved(backend, case)
        result = rules.call(rule, way, arguments, out=view(arguments["weights"]))
        rules.assert_step(backend.host(result), rule, case, way, case["mask"])


@pytest.mark.parametrize("way", ["in-place", "delta-out"])
def test_arguments_may_be_views_into_out(backend, dtype, rng, rule, way):
    case = rules.problem(rng, rule, 5, 19, 19, dtype)
    case["weights"][:, 1, 0] = [0, 1, -1, 0, 2]  # which serve as a mask too
    views = [(name, part) for name in rules.VECTORS[rule] for part in [np.s_[:, 0], np.s_[::-1, :, 0]]]
    for name, part in views + [(name, np.s_[::-1, 1, 0]) for name in (*rules.SCALARS[rule], "mask")]:
        arguments, expected = rules.moved(backend, case), case | {name: case["weights"][part]}
        result = rules.call(rule, way, arguments | {name: arguments["weights"][part]}, out=arguments["weights"])
        rules.assert_step(backend.host(result), rule, expected, way, expected.get("mask", 1) != 0)


def test_a_new_result_shares_no_memory_even_if_nothing_changed(backend, rng, rule):
    case = rules.problem(rng, rule, 2, 3, 4)
    arguments = rules.moved(backend, case)
    rules.call(rule, "new", arguments, mask=False)[...] = 0
    assert_same_bits(backend.host(arguments["weights"]), case["weights"])


@pytest.mark.parametrize("way", ["out", "delta-out"])
def test_an_out_that_cannot_take_the_result_is_refused(backend, rng, rule, way):
    arguments = rules.moved(backend, rules.problem(rng, rule, 2, 3, 4))
    for shape, dtype, error in [
        ((2, 4, 3), "f8", ValueError),
        ((3, 4), "f8", ValueError),
        ((2, 3, 4), "f4", TypeError),
    ]:
        out = backend.array(np.zeros(shape, dtype))
        with pytest.raises(error, match="out has"):
            rules.call(rule, way, arguments, out=out)
        assert not backend.host(out).any()


@pytest.mark.parametrize(("given", "computed"), [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), ("i4", "f8")])
def test_the_weights_decide_the_dtype(backend, rng, rule, given, computed):
    case = rules.problem(rng, rule, 2, 3, 4, np.float32)
    weights = (4 * case["weights"]).astype(given)
    for others in ["f4", "f8"]:
        arguments = case | {name: case[name].astype(others) for name in rules.VECTORS[rule]} | {"weights": weights}
        for way in ["new", "delta"] if rule in ("oja", "voja") else ["new"]:
            result = backend.host(rules.call(rule, way, rules.moved(backend, arguments)))
            rules.assert_step(result, rule, case | {"weights": weights.astype(computed)}, way)
