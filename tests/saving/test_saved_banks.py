"""A pickled bank opens on any instruction set, and in every later release."""

import pickle

import numpy as np
import pytest
from support import builders, reference
from support.backends import CPU_BACKENDS
from support.checks import assert_factor, assert_same_bits
from support.paths import FIXTURES

from cholup import CholeskyBank


@pytest.mark.parametrize("reader", CPU_BACKENDS)
def test_opens_on_another_instruction_set(cpu_backend, monkeypatch, dtype, shape, rng, reader):
    L, x = builders.problem(rng, *shape, dtype)
    saved = pickle.dumps(CholeskyBank.from_factors(L))
    CPU_BACKENDS[reader](monkeypatch)
    bank = pickle.loads(saved)
    assert_same_bits(bank.factors(), L)
    bank.update(x)
    assert_factor(bank.factors(), reference.updated(L, x))
    assert pickle.dumps(CholeskyBank.from_factors(L)) == saved


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize(("batch", "dim"), [((), 3), ((2, 19), 3), (0, 3), (2, 0)])
def test_every_protocol(rng, protocol, batch, dim):
    L = builders.factors(rng, batch, dim)
    bank = pickle.loads(pickle.dumps(CholeskyBank.from_factors(L), protocol))
    assert_same_bits(bank.factors(), L)
    bank.reset()
    assert not bank.factors().any()


def test_read_only_out_of_band_buffers(rng):
    L, x = builders.problem(rng, 2, 5)
    buffers = []
    saved = pickle.dumps(CholeskyBank.from_factors(L), 5, buffer_callback=buffers.append)
    bank = pickle.loads(saved, buffers=[bytes(buffer) for buffer in buffers])
    bank.update(x)
    assert_factor(bank.factors(), reference.updated(L, x))


def test_bank_from_the_first_release_opens(cpu_backend):
    """The file is never written again: a new format gets a new file and a new test beside this one."""
    bank = pickle.loads((FIXTURES / "bank_format_1.pickle").read_bytes())
    assert (bank.dim, bank.batch, bank.dtype, bank.device) == (3, (2, 9), np.float32, "cpu")

    # It was CholeskyBank(3, (2, 9), init=0.5, dtype=np.float32) after one update with this x.
    start, x = 0.5 * builders.identities((2, 9), 3, np.float32), np.arange(54.0).reshape(2, 9, 3) / 64 - 0.25
    assert_factor(bank.factors(), reference.updated(start, x))
    bank.update(x)
    assert_factor(bank.factors(), reference.updated(start, x, weight=2), steps=2)
    bank.reset()
    assert_same_bits(bank.factors(), start)


def test_a_newer_format_is_refused():
    state = CholeskyBank(2).__getstate__()
    state["format_version"] += 1
    with pytest.raises(ValueError, match="newer"):
        CholeskyBank.__new__(CholeskyBank).__setstate__(state)
