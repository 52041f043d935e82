"""What the frameworks and their users do unasked: other dtypes, unused items, soft masks, and debugging modes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from support.derivatives import assert_near, by_algebra, directions, first_derivatives, many, point_of

import cholup.jax
import cholup.torch
from cholup import Status
from cholup._cpu import launcher

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def test_a_tangent_of_another_dtype_in_torch():
    def root(w):
        return cholup.torch.update(torch.tensor([[3.0]]), torch.tensor([4.0]), weight=w / 3.0, decay=0.9).sum()

    w, square, slope = torch.tensor(0.5), 8.1 + 8 / 3, 16 / 3
    assert torch.func.jacfwd(root)(w).item() == pytest.approx(slope / 2 / square**0.5, rel=1e-6)
    for inner in torch.func.jacfwd, torch.func.jacrev:
        assert torch.func.jacfwd(inner(root))(w).item() == pytest.approx(-(slope**2) / 4 / square**1.5, rel=1e-6)


@pytest.mark.parametrize("other", [jnp.bfloat16, jnp.float64])
def test_a_cotangent_of_another_dtype_in_jax(other):
    @jax.custom_vjp
    def recast(L):
        return L

    recast.defvjp(lambda L: (L, None), lambda _, cotangent: (cotangent.astype(other),))
    L, x = jnp.full((50, 1, 1), 3, jnp.float32), jnp.full((50, 1), 4, jnp.float32)
    np.testing.assert_allclose(jax.grad(lambda x: recast(cholup.jax.update(L, x)).sum())(x), 0.8, 1e-6)


@pytest.mark.parametrize("place", range(10))
def test_the_kernel_checks_every_array(rng, place):
    point = point_of(rng, (3,), 2, 2)
    arrays = [*point, np.ones((3, 2), bool), *point, np.empty((3, 2, 2))]
    for wrong in arrays[place].astype(np.float16), arrays[place][:2], arrays[place][::-1]:
        given = (*arrays[:place], wrong, *arrays[place + 1 :])
        with pytest.raises((TypeError, ValueError), match="a derivative needs"):
            launcher.derivative(given[:5], given[5:9], given[9], False)


@pytest.mark.parametrize("target", ["update_float64", "update_or_nan_float64", "tangent", "cotangents"])
def test_the_handlers_check_their_buffers(rng, target):
    point = point_of(rng, (3,), 2, 2)
    given, results = {"tangent": (point, point[:1]), "cotangents": (point[:1], point)}.get(
        target, ((), (point[0], np.zeros(3, np.int8)))
    )
    *inputs, last = *point, np.ones((3, 2), bool), *given
    jax.block_until_ready(jax.ffi.ffi_call(f"cholup_{target}", results)(*inputs, last))
    for outputs, rest in (results, [last.astype("f2")]), (results, [last[:2]]), (results, []), (point[1:], [last]):
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="wrong dtype or shape"):
            jax.block_until_ready(jax.ffi.ffi_call(f"cholup_{target}", outputs)(*inputs, *rest))


@pytest.mark.parametrize(
    ("names", "expected"), [("grad", 5 / 6), ("jacfwd", 5 / 6), ("hessian", -25 / 36), ("grad grad", -25 / 36)]
)
def test_a_singular_item_that_the_loss_leaves_out(framework, names, expected):
    def logdet(weight):
        L, x = np.stack([np.eye(2), np.zeros((2, 2))]), np.array([[1.0, 2], [3, 1]])
        return 2 * framework.xp.log(framework.calls.update(L, x, weight=weight)[0].diagonal()).sum()

    for name in names.split():
        logdet = getattr(framework.transforms, name)(logdet)
    assert framework.run(logdet, np.array(1.0)) == pytest.approx(expected)


@pytest.mark.parametrize(("items", "dim", "rows"), [(19, 4, 1), (19, 5, 2), (3, 90, 1), (3, 19, 3)])
def test_zero_cotangents_give_exactly_zero(in_torch, rng, dtype, items, dim, rows):
    point = point_of(rng, (items,), dim, rows, dtype)
    tangents, cotangent = directions(rng, point)
    cotangent[::3] = cotangent[1::3] = np.triu(np.full((dim, dim), np.nan), 1)
    cotangent[1::3, -1, -2] = 1  # one entry is enough to count
    expected = by_algebra(point, tangents, cotangent)[2:]
    point[0][::3], point[2][::3] = 0, 1
    found = first_derivatives(in_torch, many(in_torch), point, tangents, cotangent)[2:]
    assert_near(found, expected, 1e-12 if dtype == np.float64 else 1e-5)
    assert not any(part[::3].any() for part in found)


@pytest.mark.parametrize("share", [0.01, 1e-60])
def test_a_mask_of_shares_is_refused(framework, share):
    for mask in share, [1, share], np.array([1, share]), framework.array(np.array([1, share])):
        with pytest.raises(ValueError, match="weight"):
            framework.calls.update_many([[3.0]], [[4.0], [1.0]], mask=mask)


def test_a_traced_mask_of_shares_fails_its_item():
    call = jax.jit(lambda mask: cholup.jax.update(np.full((3, 1, 1), 3.0), [[4.0]], mask=mask, return_status=True))
    result, status = call(jnp.array([1, 0.5, 0], jnp.bfloat16))
    assert result.ravel().tolist() == [5, 3, 3] and status.tolist() == [0, Status.INVALID_ARGUMENT, 0]


@pytest.mark.parametrize("transform", ["grad", "jacfwd"])
@pytest.mark.parametrize("mapped", [False, True])
def test_a_mask_has_no_derivative(framework, transform, mapped):
    def call(mask, x):
        return framework.calls.update([[3.0]], x, mask=mask)

    def loss(masks, x):
        return (framework.transforms.vmap(call, (0, None))(masks, x) if mapped else call(masks[0], x)).sum()

    arguments, differentiate = (np.ones(1), np.array([4.0])), getattr(framework.transforms, transform)
    with pytest.raises(TypeError, match="weight"):
        framework.run(differentiate(loss), *arguments)
    assert framework.run(differentiate(loss, 1), *arguments) == pytest.approx(0.8)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn], ids=str)
def test_narrow_and_negated_tensors(dtype):
    L, x, one = (torch.tensor(value).to(dtype).requires_grad_() for value in ([[3.0]], [4.0], 1.0))
    with torch.no_grad():
        assert cholup.torch.update(L, x, weight=one, decay=one, mask=one).item() == 5
    negated = torch.tensor([[-3j, 0], [-4j, -1j]]).conj().imag
    assert negated.is_neg()
    assert cholup.torch.update(negated, negated[0] * 0).tolist() == [[3, 0], [4, 1]]


class Root(torch.nn.Module):
    def forward(self, x):
        return cholup.torch.update(torch.full((1, 1), 3.0), x).sum()


def test_an_exported_module_gives_a_derivative_or_an_error():
    x = torch.tensor([4.0])
    module = torch.export.export(Root(), (x,)).module()
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(module, (x,), (x,))
    with pytest.raises(NotImplementedError, match="forward-mode"), torch.autograd.forward_ad.dual_level():
        module(torch.autograd.forward_ad.make_dual(x, x))
    assert torch.autograd.grad(module(x.requires_grad_()), x)[0].item() == pytest.approx(0.8)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_decomposed_export_keeps_the_gradient_of_decay():
    class Faded(torch.nn.Module):
        def forward(self, decay):
            return cholup.torch.update(torch.full((1, 1), 6.0), torch.tensor([4.0]), decay=decay).sum()

    decay = torch.tensor(0.25)
    module = torch.export.export(Faded(), (decay,)).run_decompositions().module()
    assert torch.autograd.grad(module(decay.requires_grad_()), decay)[0].item() == pytest.approx(3.6)


def test_second_derivatives_under_saving_hooks():
    x = torch.tensor([4.0], requires_grad=True)
    with torch.autograd.graph.save_on_cpu():
        (first,) = torch.autograd.grad(Root()(x), x, create_graph=True)
        (second,) = torch.autograd.grad(first, x)
        assert x.sin().grad_fn._raw_saved_self.unpack_hook is not None
    assert second.item() == pytest.approx(9 / 125)


@pytest.mark.parametrize("jit", [False, True])
def test_the_strictest_settings_of_jax(jit):
    def root(t, mask):
        L = jnp.full((2, 1, 1), 3, jnp.float32)
        return cholup.jax.update(L, t * jnp.ones((2, 1)), weight=t / 4, decay=t / t, mask=mask).sum()

    with (
        jax.debug_nans(True),
        jax.debug_infs(True),
        jax.disable_jit(not jit),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        for mask in jnp.array([True, False]), jnp.array([1.0, 0.0]):
            assert jax.grad(root)(4.0, mask) == pytest.approx(1.2)
        assert jax.grad(jax.grad(root))(4.0, mask) == pytest.approx(0.312, rel=1e-5)
