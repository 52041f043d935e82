"""A saved or pickled model continues bit for bit, and its file belongs to no device."""

import pickle

import numpy as np
import pytest
from support import builders
from support.backends import CPU_BACKENDS, CpuBackend
from support.checks import assert_same_bits
from support.models import VARIANTS, Hosted, Tracked, assert_same_readings, readings

import cholup


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_model_continues_bit_for_bit(backend, any_dtype, rng, tmp_path, variant):
    tracked = Tracked.variant(backend, variant, 3, 19, dtype=any_dtype).feed(rng, 15)
    tracked.update(tracked.rows(rng, 40), index=rng.integers(0, 19, 40))
    model = tracked.model.model
    assert model.save(tmp_path / "model") is None
    twins = [cholup.load(tmp_path / "model", device=backend.device), pickle.loads(pickle.dumps(model))]
    assert {(type(twin), repr(twin)) for twin in twins} == {(type(model), repr(model))}
    for reset in [np.zeros(19), builders.some(rng, 19)]:
        rows, mask = tracked.rows(rng, 19, 4), builders.some(rng, (19, 4), 0.8)
        for each in (Hosted(backend, each) for each in [model, *twins]):
            each.reset(reset)
            each.update(*tracked.split(rows[:, 0]))
            each.update_many(*tracked.split(rows), mask=mask)
        for twin in twins:
            assert_same_readings(readings(Hosted(backend, twin)), tracked.readings())


def test_a_bank_continues_bit_for_bit(backend, any_dtype, shape, rng, tmp_path):
    batch, dim = shape
    bank = cholup.CholeskyBank(dim, batch, init=0.5, dtype=any_dtype, device=backend.device)
    x = builders.vectors(rng, *shape, any_dtype)
    bank.update(backend.array(x))
    bank.save(tmp_path / "bank")
    twin, mask = cholup.load(tmp_path / "bank", device=backend.device), builders.some(rng, batch)
    assert (type(twin), twin.device) == (cholup.CholeskyBank, backend.device)
    for each in (bank, twin):
        each.reset(backend.array(mask))
        each.update(backend.array(x[::-1]))
    assert_same_bits(backend.host(twin.factors()), backend.host(bank.factors()))


@pytest.mark.parametrize("variant", ["covariance-window", "regression-ridge"])
def test_loads_on_the_cpu_by_default(backend, monkeypatch, rng, tmp_path, variant):
    tracked = Tracked.variant(backend, variant, 3, 19).feed(rng, 17).feed(rng, 5)
    tracked.model.save(tmp_path / "first")
    narrowest = CpuBackend(list(CPU_BACKENDS)[-1], monkeypatch)
    tracked.model = Hosted(narrowest, cholup.load(tmp_path / "first"))
    assert tracked.model.device == "cpu"
    tracked.model.save(tmp_path / "second")
    with np.load(tmp_path / "first") as first, np.load(tmp_path / "second") as second:
        assert_same_readings(dict(second), dict(first))
    tracked.feed(rng, 3).check()
