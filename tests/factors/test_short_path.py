"""Ordinary calls skip the checks in Python, which must change no bit."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from support import builders
from support.checks import assert_same_bits

import cholup
from cholup import rules
from cholup._cpu import launcher, loader
from cholup._factors import bank, updates
from cholup._models import base
from cholup._rules import apply

NUMBERS = [2, True, 0.3, np.float64(0.3), np.float32(0.3), np.float16(0.3), np.uint8(3), np.int64(2**40 + 1), np.True_]
UPDATES = ["update", "downdate", "update_many"]


@pytest.fixture
def both_ways(monkeypatch):
    """Runs a call that returns arrays, through the recogniser, which must take it, and then through the checks."""

    def compare(name, modules, call):
        recogniser, taken, outcomes = getattr(modules[0], name), [], []

        def watched(*arguments):
            taken.append(recogniser(*arguments))
            return taken[-1]

        for short_path in [watched, lambda *arguments: None]:
            with monkeypatch.context() as patch:
                for module in modules:
                    patch.setattr(module, name, short_path)
                outcomes.append(call())
        assert taken.pop() is not None
        for short, checked in zip(*outcomes, strict=True):
            assert short.strides == checked.strides
            assert_same_bits(short, checked)
        return outcomes[0]

    return compare


def run(name, place, L, x, **keywords):
    if place == "bank":
        held = cholup.CholeskyBank.from_factors(L)
        status = getattr(held, name)(x, **keywords, return_status=True)
        return held.factors(), status
    L = L.copy("K")
    return getattr(cholup, name)(L, x, **keywords, out=L if place == "in place" else None, return_status=True)


@pytest.mark.parametrize("place", ["new", "in place", "bank"])
@pytest.mark.parametrize("name", UPDATES)
def test_updates(cpu_backend, dtype, rng, both_ways, name, place):
    for batch, dim in [((5, 7), 4), ((2,), 21)]:
        L, X = builders.block_problem(rng, batch, 3, dim, dtype)
        x = X if name == "update_many" else X[..., 0, :]
        values = rng.uniform(-1, 1, x.shape[:-1])
        values.flat[3:9] = [np.nan, -np.inf, -0.0, -100, 100, 1e-60][: len(values.flat[3:9])]
        arrays = [values.astype(kind, order=order) for kind in [np.float32, np.float64] for order in "CF"]
        cases = [{"weight": weight} for weight in [*arrays, values[::-1], *NUMBERS]] + [{"mask": values > 0}]
        for keywords in cases + [{"decay": decay} for decay in NUMBERS if name != "downdate"]:
            before = [np.array(value) for value in keywords.values()]
            both_ways("plain_update", [bank, updates], lambda: run(name, place, L, x, **keywords))  # noqa: B023
            assert_same_bits(*map(np.array, keywords.values()), *before)


@pytest.mark.parametrize("name", UPDATES)
def test_a_weight_too_large_for_single_precision_fails_its_item(cpu_backend, rng, name):
    L, X = builders.block_problem(rng, 2, 2, 3, np.float32)
    x = X if name == "update_many" else X[:, 0].copy()
    weight = np.ones(x.shape[:-1])
    weight[0] = 1e60
    short, checked = (run(name, "in place", L, x, weight=given) for given in [weight, weight.tolist()])
    assert short[1].tolist() == checked[1].tolist() == [cholup.Status.NOT_FINITE, 0]
    assert_same_bits(short[0], checked[0])


@pytest.mark.parametrize(
    "value", [2**53 + 1, 10**400, Fraction(1, 3), np.dtype("g").type(1), np.timedelta64(1, "s"), 1j, "1"]
)
def test_other_scalars_are_left_to_the_checks(value):
    assert launcher.plain_update(np.eye(2), None, np.ones(2), value, 1.0, None, None) is None


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("items", "dim", "rows"), [(40, 5, 3), (7, 131, 3), (7, 70, 150)])
def test_a_block_writes_all_of_a_result_that_is_apart(cpu_backend, dtype, rng, order, items, dim, rows):
    L, X = builders.block_problem(rng, items, rows, dim, dtype)
    weight, mask = np.ones((items, rows)), np.ones((items, rows), bool)
    mask[0], mask[16:32], X[1, 0, 0], X[2, -1, 0], weight[3, 1], weight[4, 1] = (
        False,
        False,
        np.nan,
        np.inf,
        -1e6,
        -1e-6,
    )
    keywords = {"weight": weight, "mask": mask, "decay": 0.9, "lower": True, "return_status": True}
    L = L if order == "C" else L.mT.copy().mT
    expected = L.copy("K")
    status = cholup.update_many(expected, X, out=expected, **keywords)[1]
    assert status[:5].tolist() == [0, 2, 2, 1, 0]
    L[:, *np.triu_indices(dim, 1)] = np.nan
    spaced = np.full((items, dim, 2 * dim), np.nan, dtype)[..., ::2]
    for out in [None, np.full_like(L, np.nan), np.full_like(L, np.nan).mT, spaced]:
        result, found = cholup.update_many(L, X, out=out, **keywords)
        assert_same_bits(found, status)
        assert_same_bits(result, expected)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", ["bcm", "oja", "voja", "pes", "rls"])
def test_rules(cpu_backend, rng, both_ways, name, order, in_place):
    for dtype, number in zip([np.float32, np.float64] * 5, NUMBERS, strict=False):
        weights = rng.standard_normal((3, 5, 19)).astype(dtype, order=order)
        pre, post, theta = (rng.standard_normal((3, n)).astype(dtype) for n in (19, 5, 5))
        pre[1, 2] = np.nan

        def call(weights=weights, vectors=(pre, post), theta=theta, number=number):
            given = weights.copy("K")
            keywords = {"mask": np.array([False, True, True]), "out": given if in_place else None}
            if name == "rls":
                factor = cholup.CholeskyBank(19, 3, init=1.0, dtype=given.dtype)
                return rules.rls(given, *vectors, factor, **keywords, return_status=True)
            own = {"bcm": {"theta": theta}, "oja": {"beta": number}, "voja": {"scale": number}, "pes": {}}[name]
            return getattr(rules, name)(given, *vectors, learning_rate=number, **own, **keywords, return_status=True)

        kernels = loader.active.kernels[weights.dtype]
        path = ("plain_least_squares", [kernels]) if name == "rls" else ("plain_rule", [apply])
        result, status = both_ways(*path, call)
        assert status[:2].tolist() == [0, cholup.Status.NOT_FINITE]
        assert_same_bits(result[:2], weights[:2])


@pytest.mark.parametrize("number", NUMBERS, ids=repr)
def test_models(cpu_backend, rng, both_ways, number):
    X = rng.standard_normal((3, 2, 2))

    def call():
        model = cholup.RecursiveLeastSquares(2, 2, ridge=1.0, forgetting=0.9)
        model.update(X[0], X[1, 0], weight=abs(X[1, 1]), mask=X[2, 0] > 0, forgetting=np.float32(0.7))
        model.update(X[2, :, 1], number, weight=number, index=np.uint8(1), forgetting=1)
        return model.coef, model.count

    both_ways("plain_feed", [base], call)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_large_new_results_are_aligned_and_ordinary(dtype):
    L, x = np.tile(np.eye(5, dtype=dtype), (2000, 1, 1)), np.zeros((2000, 5), dtype)
    for given in L, L.mT:
        for result in cholup.update(given, x), cholup.update(given, x.tolist()):
            assert result.strides == given.strides
            assert result.ctypes.data % 64 == 0
            assert abs((result.ctypes.data - L.ctypes.data) % 4096 - 2048) < 64
            assert type(result) is np.ndarray
            assert result.flags.writeable
            assert result.base.nbytes <= result.nbytes + 4096
            np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)), L)
