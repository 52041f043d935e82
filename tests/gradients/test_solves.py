"""The differentiable solves, against each framework's dense route."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

import cholup
import cholup.jax
import cholup.torch


def point(factors=(4,), vectors=(4,), dim=3):
    rng = np.random.default_rng(0)
    return 0.3 * rng.normal(size=(*factors, dim, dim)) + 2 * np.eye(dim), rng.normal(size=(*vectors, dim))


def every_solve(calls, L, x, **options):
    both = [call(L, x, adjoint=adjoint, **options) for call in (calls.whiten, calls.color) for adjoint in (False, True)]
    return *both, calls.solve_vec(L, x, **options), calls.inv_quad(L, x, **options), calls.logdet(L)


def dense_solves(xp, L, x):
    L = xp.tril(L)
    inverse = xp.linalg.inv(L)
    found = [(M @ x[..., None])[..., 0] for M in (inverse, inverse.mT, L, L.mT, inverse.mT @ inverse)]
    return *found, (found[0] ** 2).sum(-1), xp.linalg.slogdet(L @ L.mT)[1]


def loss(xp, solves, L, x):
    return sum(xp.sin(part + place).sum() for place, part in enumerate(solves(L, x)))


def assert_close(found, expected, tolerance=1e-10):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert ours.shape == theirs.shape
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=False)


def dense_gradient(L, x):
    arguments = [torch.tensor(part, requires_grad=True) for part in (L, x)]
    total = loss(torch, partial(dense_solves, torch), *arguments)
    return [part.numpy() for part in torch.autograd.grad(total, arguments)]


@pytest.mark.parametrize(("factors", "vectors", "dim"), [((), (), 3), ((2, 1, 3), (5, 1, 20, 1), 4), ((0,), (2, 1), 2)])
def test_values_and_gradients_broadcast_and_ignore_the_other_triangle(framework, factors, vectors, dim):
    L, x = point(factors, vectors, dim)

    def found(U, x):
        solves = partial(every_solve, framework.calls, lower=False)
        return solves(U, x), framework.transforms.grad(partial(loss, framework.xp, solves), (0, 1))(U, x)

    values, (dU, dx) = framework.run(found, np.where(np.tri(dim), L, np.nan).mT, x)
    assert_close(values, dense_solves(np, L, x))
    assert_close([dU.mT, dx], dense_gradient(L, x))
    assert not np.tril(dU, -1).any()


def test_second_derivatives_in_both_modes(framework):
    L, x = point((), (2,), 2)
    forward, reverse = framework.transforms.jacfwd, framework.transforms.jacrev

    def scalar(xp, solves, v):
        return loss(xp, solves, v[:4].reshape(2, 2), v[4:].reshape(2, 2))

    v, ours = np.append(L, x), partial(scalar, framework.xp, partial(every_solve, framework.calls))
    expected = torch.autograd.functional.hessian(partial(scalar, torch, partial(dense_solves, torch)), torch.tensor(v))
    for outer, inner in (forward, forward), (reverse, reverse):
        assert_close(framework.run(outer(inner(ours)), v), expected.numpy())


def test_finite_differences():
    arguments = [torch.tensor(part, requires_grad=True) for part in point((2,), (2, 1), 2)]
    solves = partial(every_solve, cholup.torch)
    assert torch.autograd.gradcheck(solves, arguments, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(solves, arguments, check_fwd_over_rev=True, fast_mode=True)


def test_a_failed_item_is_alone_and_adds_nothing_unless_it_has_a_cotangent(framework):
    L, x = point()
    L[1, 1, 1], L[2], x[2] = 0, np.nan, np.nan
    calls, grad = framework.calls, framework.transforms.grad

    def total(L, x, chosen):
        parts = [call(L, x, return_status=True)[0] for call in (calls.whiten, calls.solve_vec, calls.inv_quad)]
        return sum(framework.xp.where(chosen, part.reshape(4, -1).T, 0).sum() for part in [*parts, calls.logdet(L)])

    def found(L, x, chosen):
        second = grad(lambda L: grad(total)(L, x, chosen).sum())(L)
        return calls.whiten(L, x, return_status=True)[1], *grad(total, (0, 1))(L, x, chosen), second

    status, *parts = framework.run(found, L, x, np.array([True, False, False, True]))
    assert_array_equal(status, [0, cholup.Status.SINGULAR, cholup.Status.NOT_FINITE, 0])
    assert all(not part[1:3].any() and np.isfinite(part).all() and part[0].any() for part in parts)
    spoiled = framework.run(grad(total, 1), L, x, np.ones(4, bool))
    assert np.isnan(spoiled[1:3]).all()
    assert_close(spoiled[::3], parts[1][::3])


@pytest.mark.parametrize("name", ["whiten", "solve_vec", "inv_quad"])
def test_a_failed_vector_has_a_nan_tangent_even_if_those_of_its_inputs_cancel(framework, name):
    L, x = np.zeros((4, 2, 2)), np.ones((4, 2))
    dL, dx = np.zeros_like(L), np.zeros_like(x)
    dL[0], dx[0], dL[1, 1], dx[2], dL[3, 0, 1] = np.eye(2), 1, (1, -1), (1, -1), 1

    def solve(L, x):
        return getattr(framework.calls, name)(L, x, return_status=True)[0]

    found = framework.run(lambda *each: framework.jvp(solve, each[:2], each[2:])[1], L, x, dL, dx)
    assert np.isnan(found[:3]).all()
    assert not found[3].any()


def test_torch_raises_for_a_failed_vector_and_both_name_a_wrong_shape(framework):
    with pytest.raises(cholup.FactorError, match="SINGULAR") as caught:
        cholup.torch.whiten(torch.tensor([[[2.0]], [[0.0]]]), torch.ones(1))
    assert_array_equal(caught.value.result, [[0.5], [np.nan]])
    with pytest.raises(ValueError, match=r"pass b\.mT"):
        framework.calls.solve_vec(np.eye(3), np.ones((3, 2)))
    with pytest.raises(ValueError, match="does not broadcast"):
        framework.calls.color(*point((4,), (2,)))


def test_torch_takes_a_batch_of_cotangents():
    arguments, solves = tuple(map(torch.tensor, point((), (2,)))), partial(every_solve, cholup.torch)
    jacobian = partial(torch.autograd.functional.jacobian, inputs=arguments)
    assert_close(jacobian(solves, vectorize=True), jacobian(partial(dense_solves, torch)))


def test_torch_compiles_whole():
    L, x = point((4,), (2, 4))
    arguments = [torch.tensor(part, requires_grad=True) for part in (L, x)]
    solves = torch.compile(lambda L, x: every_solve(cholup.torch, L, x), fullgraph=True, backend="aot_eager")
    found = torch.autograd.grad(loss(torch, solves, *arguments), arguments)
    assert_close([part.numpy() for part in found], dense_gradient(L, x))


@pytest.mark.filterwarnings("ignore::FutureWarning")  # PyTorch's own, from within the decomposition
def test_an_exported_logdet_spoils_a_singular_item_only_if_it_has_a_cotangent():
    class Logdet(torch.nn.Module):
        def forward(self, L):
            return cholup.torch.logdet(L)

    L = torch.diag_embed(torch.tensor([[2.0, -4.0], [1.0, 0.0], [1.0, 0.0]])).requires_grad_()
    exported = torch.export.export(Logdet(), (L,))
    for program in exported, exported.run_decompositions():
        (found,) = torch.autograd.grad(program.module()(L)[:2].sum(), L)
        assert_array_equal(found.diagonal(0, 1, 2), [[1, -0.5], [np.nan, np.nan], [0, 0]])


@pytest.mark.parametrize("axis_type", [AxisType.Explicit, AxisType.Auto])
def test_jax_shares_a_factor_among_devices(in_jax, axis_type):
    L, x = point((), (8,))
    mesh, solves = jax.make_mesh((4,), ("items",), (axis_type,)), partial(every_solve, cholup.jax)
    if axis_type == AxisType.Auto:
        solves = jax.shard_map(solves, mesh=mesh, in_specs=(P(), P("items")), out_specs=(*[P("items")] * 6, P()))
    with jax.set_mesh(mesh):
        split = jax.device_put(x, NamedSharding(mesh, P("items")))
        assert_close(in_jax.run(jax.grad(partial(loss, jnp, solves), (0, 1)), L, split), dense_gradient(L, x))


def test_the_error_for_a_derivative_names_calls_that_exist():
    with pytest.raises(TypeError, match="whose calls are") as caught:
        cholup.cholesky(torch.eye(2, requires_grad=True))
    names = set(re.split(", | and ", str(caught.value).split("whose calls are ")[1]))
    assert names == set(cholup.torch.__all__) == set(cholup.jax.__all__)
