"""``cholesky_update``, the entry point for code written against the TensorFlow op."""

import numpy as np
import pytest
from support import builders, reference
from support.checks import assert_factor, assert_factors_matrix, assert_same_bits

from cholup import FactorError, cholesky_update


@pytest.mark.parametrize("trainable", [False, True])
def test_starts_as_a_small_float32_identity(backend, trainable):
    L, _ = cholesky_update(backend.array(np.ones((3, 4))), backend.array(np.ones(3)), trainable=trainable)
    assert type(L) is backend.array_type
    assert_same_bits(backend.host(L), np.float32(1e-5) * builders.identities(3, 4, np.float32))


@pytest.mark.parametrize("mask_dtype", [bool, np.int32, np.float32])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_call_reads_what_the_arrays_hold_then(backend, dtype, rng, mask_dtype):
    x, mask = backend.array(np.zeros((37, 5), dtype)), backend.array(np.zeros(37, mask_dtype))
    L, update_op = cholesky_update(x, mask)
    A = reference.gram(backend.host(L), np.longdouble)
    for step in range(1, 13):
        sample, used = builders.vectors(rng, 37, 5, np.float32), builders.some(rng, 37)
        x[...], mask[...] = backend.array(sample), backend.array(used)
        assert update_op() is L
        A += reference.updated_matrix(np.zeros((5, 5)), sample, weight=used)
        assert_factors_matrix(backend.host(L), A, steps=step)


@pytest.mark.parametrize("replaced", [["x"], ["mask"], ["x", "mask"]], ids="+".join)
def test_other_values_count_for_one_call(backend, rng, replaced):
    usual = {"x": builders.vectors(rng, 4, 3, np.float32), "mask": np.array([1, 1, 0, 0])}
    other = {"x": builders.vectors(rng, 4, 3, np.float32), "mask": np.array([1, 0, 1, 0])}
    other = {key: other[key] for key in replaced}
    L, update_op = cholesky_update(backend.array(usual["x"]), backend.array(usual["mask"]), 2.0)

    assert update_op(**{key: backend.array(value) for key, value in other.items()}) is L
    expected = reference.updated(2 * builders.identities(4, 3), **(usual | other))
    assert_factor(backend.host(L), expected)
    update_op()
    assert_factor(backend.host(L), reference.updated(expected, **usual), steps=2)


def test_a_sample_that_is_not_finite_raises_and_is_left_out(backend):
    L, update_op = cholesky_update(backend.array(np.array([[4], [np.nan]])), backend.array(np.ones(2)), init=3)
    with pytest.raises(FactorError):
        update_op()
    assert_factor(backend.host(L), [[[5]], [[3]]])


def test_a_wrong_number_of_vectors_advises_nothing_that_the_op_lacks(backend):
    _, update_op = cholesky_update(backend.array(np.ones((3, 2))), backend.array(np.ones(3)))
    with pytest.raises(ValueError, match=r"x has shape \(2, 2\), but must have shape \(3, 2\)[^=]*$"):
        update_op(x=backend.array(np.ones((2, 2))))
