"""The NumPy calls take the frameworks' tensors, unless that would drop a derivative."""

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import cholup


def test_conjugated_views(rng):
    X = torch.from_numpy(rng.standard_normal((4, 2)) + 1j * rng.standard_normal((4, 2)))
    model, real = cholup.StreamingCovariance(2, dtype=complex), cholup.StreamingCovariance(2)
    model.update_many(X.conj())
    real.update_many(X.conj().imag)
    assert model.mean == pytest.approx(X.numpy().conj().mean(axis=0)) and real.mean == pytest.approx(model.mean.imag)
    A, b = X.mH @ X, X[0]
    solved = cholup.solve_vec(torch.linalg.cholesky(A).mH, b, lower=False)
    assert solved == pytest.approx(np.linalg.solve(A.numpy(), b.numpy()))


@pytest.mark.parametrize(
    "make",
    [lambda v: torch.tensor(v, dtype=torch.bfloat16), lambda v: jnp.array(v, jnp.bfloat16)],
    ids=["torch", "jax"],
)
def test_bfloat16(make):
    result = cholup.update(make([[3.0]]), make([2.0]), weight=make(4.0), mask=make(1.0))
    assert result.dtype == np.float32 and result == 5
    model = cholup.StreamingCovariance(1)
    model.update_many([make([1.0]), make([3.0])])
    assert model.mean == 2


def test_a_parameter_is_taken_only_while_gradients_are_off():
    model, x = cholup.StreamingCovariance(1), torch.nn.Parameter(torch.tensor([4.0]))
    with pytest.raises(TypeError, match="detach"):
        model.update(x)
    with torch.no_grad():
        model.update(x)
        assert model.mean == 4 and cholup.update([[3.0]], x) == 5


@pytest.mark.parametrize(
    "call",
    [
        lambda mask: cholup.update([[3.0]], [4.0], mask=mask),
        lambda mask: cholup.update_many([[3.0]], [[4.0]], mask=[mask]),
        lambda mask: cholup.CholeskyBank(1).reset(mask),
        lambda mask: cholup.StreamingCovariance(1).update([4.0], mask=mask),
        lambda mask: cholup.rules.oja([[1.0]], [1.0], [1.0], mask=mask),
    ],
)
def test_a_mask_that_requires_grad_is_refused_while_gradients_are_on(call):
    mask = torch.ones((), requires_grad=True)
    with pytest.raises(TypeError, match=r"weight=.*mask != 0"):
        call(mask)
    with torch.no_grad():
        call(mask)


def test_a_tangent_is_not_dropped():
    with forward_ad.dual_level(), torch.no_grad(), pytest.raises(TypeError, match="tangent"):
        cholup.update([[3.0]], forward_ad.make_dual(torch.ones(1), torch.ones(1)))
