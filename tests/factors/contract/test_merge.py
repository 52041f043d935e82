"""Merging banks adds their matrices."""

import numpy as np
import pytest
from support import builders, reference
from support.checks import assert_factor, assert_same_bits, assert_status

from cholup import CholeskyBank, FactorError, Status


@pytest.mark.parametrize(("batch", "dim"), [((), 1), ((), 70), ((37,), 9), ((3, 7), 4), ((0,), 3)])
def test_matches_scipy(backend, dtype, rng, batch, dim):
    first, second = (builders.factors(rng, batch, dim, dtype) for _ in range(2))
    bank, other = (CholeskyBank.from_factors(backend.array(L)) for L in [first, second])
    assert bank.merge(other) is None
    expected = reference.cholesky(reference.gram(first) + reference.gram(second))
    assert_factor(backend.host(bank.factors()), expected, steps=dim)
    assert_same_bits(backend.host(other.factors()), second)
    other.merge(other)
    assert_factor(backend.host(other.factors()), np.sqrt(2) * second, steps=dim)


@pytest.mark.parametrize(("own", "others", "merged"), [(3, 4, 5), (0, 4, 4), (3, 0, 3), (0, 0, 0)])
def test_both_starting_values_count(backend, own, others, merged):
    bank = CholeskyBank(3, 19, init=own, device=backend.device)
    bank.merge(CholeskyBank(3, 19, init=others, device=backend.device))
    assert_factor(backend.host(bank.factors()), merged * builders.identities(19, 3))
    bank.reset()
    assert_factor(backend.host(bank.factors()), own * builders.identities(19, 3))


def test_a_bad_factor_on_either_side_fails_its_item_alone(backend):
    first, second = 3 * builders.identities(3, 2), 4 * builders.identities(3, 2)
    first[0, 1, 0] = second[1, 1, 0] = np.nan
    bank = CholeskyBank.from_factors(backend.array(first))
    with pytest.raises(FactorError) as caught:
        bank.merge(CholeskyBank.from_factors(backend.array(second)))
    assert_status(backend.host(caught.value.status), [Status.BAD_FACTOR, Status.BAD_FACTOR, Status.OK])
    assert_factor(backend.host(bank.factors())[2], 5 * np.eye(2))


def test_refused_before_anything_changes(backend):
    bank = CholeskyBank(3, 5, init=1.0, device=backend.device)
    for different in [{"dim": 4}, {"batch": 1}, {"batch": ()}, {"dtype": np.float32}]:
        with pytest.raises(ValueError, match="other"):
            bank.merge(CholeskyBank(**{"dim": 3, "batch": 5, "init": 1.0, "device": backend.device} | different))
    with pytest.raises(TypeError, match="other"):
        bank.merge(bank.factors())
    assert_same_bits(backend.host(bank.factors()), builders.identities(5, 3))
