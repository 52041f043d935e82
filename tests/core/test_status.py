"""``Status`` and ``FactorError``."""

import copy
import enum
import pickle
import re

import numpy as np
import pytest
from support import builders
from support.checks import assert_same_bits, assert_status

import cholup
from cholup import FactorError, Status


def error_of(*arguments, **keywords):
    with pytest.raises(FactorError) as caught:
        cholup.downdate(*arguments, **keywords)
    return caught.value


def test_status_values_are_fixed():
    assert issubclass(Status, enum.IntEnum)
    names = ["OK", "NOT_POSITIVE_DEFINITE", "NOT_FINITE", "SINGULAR", "INVALID_ARGUMENT", "BAD_FACTOR"]
    assert [Status[name] for name in names] == [0, 1, 2, 3, 4, 5]


def test_error_carries_status_and_result():
    error = error_of([[[5]], [[5]]], [[3], [6]])
    assert isinstance(error, np.linalg.LinAlgError)
    assert_status(error.status, [0, 1])
    np.testing.assert_allclose(error.result, [[[4]], [[5]]], rtol=1e-15)


def test_error_without_batch_axes():
    assert_status(error_of([[3]], [5]).status, Status.NOT_POSITIVE_DEFINITE)


@pytest.mark.parametrize(
    ("factor", "vector", "cause"), [(1, 2, "positive.definite"), (1, np.nan, "nan|finite"), (np.inf, 0, "factor")]
)
def test_message_gives_cause_count_and_first_items(factor, vector, cause):
    L, x = builders.identities(5000, 1), np.zeros((5000, 1))
    L[4017:4340], x[4017:4340] = factor, vector
    message = str(error_of(L, x))
    assert re.search(cause, message, re.IGNORECASE)
    assert {"323", "4017", "4018"} <= set(re.findall(r"\d+", message))
    assert len(message) < 500


def test_message_gives_positions_in_a_batch_of_several_axes():
    x = np.zeros((3, 13, 1))
    x[2, 11] = 2
    assert "2, 11" in str(error_of(builders.identities((3, 13), 1), x))


@pytest.mark.parametrize(
    "duplicate", [copy.copy, lambda error: pickle.loads(pickle.dumps(error))], ids=["copy", "pickle"]
)
def test_error_pickles(duplicate):
    error = error_of([[[5]], [[5]]], [[3], [6]])
    twin = duplicate(error)
    assert (type(twin), str(twin)) == (FactorError, str(error))
    assert_status(twin.status, error.status)
    assert_same_bits(twin.result, error.result)
