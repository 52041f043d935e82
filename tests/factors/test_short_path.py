"""Ordinary calls with an array of weights skip the checks in Python, which must change no bit."""

import numpy as np
import pytest
from support import builders
from support.checks import assert_same_bits

import cholup
from cholup._cpu.launcher import try_update
from cholup._factors import bank, updates


def run(name, in_bank, L, x, **keywords):
    if in_bank:
        held = cholup.CholeskyBank.from_factors(L)
        status = getattr(held, name)(x, **keywords, return_status=True)
        return held.factors(), status
    out = L.copy()
    return getattr(cholup, name)(out, x, **keywords, out=out, return_status=True)


@pytest.mark.parametrize("in_bank", [False, True], ids=["array", "bank"])
@pytest.mark.parametrize("name", ["update", "downdate", "update_many"])
def test_arrays_of_weights(cpu_backend, dtype, rng, monkeypatch, name, in_bank):
    taken = []

    def watched(*arguments, **keywords):
        taken.append(try_update(*arguments, **keywords))
        return taken[-1]

    for batch, dim in [((5, 7), 4), ((2,), 21)]:
        L, X = builders.block_problem(rng, batch, 3, dim, dtype)
        x = X if name == "update_many" else X[..., 0, :].copy()
        values = rng.uniform(-1, 1, x.shape[:-1])
        values.flat[3:9] = [np.nan, -np.inf, -0.0, -100, 100, 1e-60][: len(values.flat[3:9])]
        for weight in [values.astype(kind, order=order) for kind in [np.float32, np.float64] for order in "CF"]:
            given, outcomes = weight.copy(), []
            for short_path in [watched, lambda *arguments, **keywords: None]:
                for module in [bank, updates]:
                    monkeypatch.setattr(module, "try_update", short_path)
                outcomes.append(run(name, in_bank, L, x, weight=weight))
                assert_same_bits(weight, given)
            assert taken.pop() is not None
            for short, checked in zip(*outcomes, strict=True):
                assert_same_bits(short, checked)


@pytest.mark.parametrize("name", ["update", "downdate", "update_many"])
def test_a_weight_too_large_for_single_precision_fails_its_item(cpu_backend, rng, name):
    L, X = builders.block_problem(rng, 2, 2, 3, np.float32)
    x = X if name == "update_many" else X[:, 0].copy()
    weight = np.ones(x.shape[:-1])
    weight[0] = 1e60
    short, checked = (run(name, False, L, x, weight=given) for given in [weight, weight.tolist()])
    assert short[1].tolist() == checked[1].tolist() == [cholup.Status.NOT_FINITE, 0]
    assert_same_bits(short[0], checked[0])
