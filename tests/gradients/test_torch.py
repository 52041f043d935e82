"""PyTorch's own checkers, its compiler, and its errors."""

import numpy as np
import pytest
import torch
from support.derivatives import assert_near, by_algebra, directions, point_of

import cholup
from cholup.torch import downdate, update, update_many

# PyTorch's compiler uses parts of PyTorch that it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def leaves(point):
    return [torch.tensor(part, requires_grad=True) for part in point]


def value_and_gradients(result, inputs, cotangent):
    return [part.numpy(force=True) for part in (result, *torch.autograd.grad(result, inputs, torch.tensor(cotangent)))]


def expected_of(point, cotangent, mask=True):
    value, _, *gradients = by_algebra(point, point, cotangent, mask)
    return value, *gradients


@pytest.mark.parametrize(("rows", "lower"), [(1, True), (2, False)])
def test_gradcheck_and_gradgradcheck(rng, rows, lower):
    inputs, mask = leaves(point_of(rng, (4,), 2, rows)), torch.tensor([[1], [1], [1], [0]])

    def call(L, X, weight, decay):
        return update_many(L, X, weight=weight, decay=decay, mask=mask, lower=lower)

    assert torch.autograd.gradcheck(call, inputs, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(call, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("inner", [torch.func.jacfwd, torch.func.jacrev])
def test_third_derivatives(inner):
    root = inner(inner(lambda x: update(torch.full((1, 1), 3.0), x).sum()))
    assert torch.func.jacfwd(root)(torch.tensor([4.0])).item() == pytest.approx(-27 * 4 / 5**5)


def test_opcheck(rng):
    point, use = point_of(rng, (3,), 2, 2), torch.tensor([[True, False], [True, True], [False, False]])
    plain = [torch.tensor(part) for part in point]
    torch.library.opcheck(torch.ops.cholup.update, (*leaves(point), use, False))
    torch.library.opcheck(torch.ops.cholup.tangent, (use, *plain, *plain))
    torch.library.opcheck(torch.ops.cholup.cotangents, (use, *plain, plain[0].mT))


def test_tensors_that_are_not_contiguous(rng):
    point = point_of(rng, (2, 3), 4, 2)
    cotangent = np.asfortranarray(directions(rng, point)[1])
    inputs = [torch.tensor(np.asfortranarray(np.stack([part] * 2)), requires_grad=True)[1] for part in point]
    assert not any(part.is_contiguous() for part in inputs)
    result = update_many(*inputs[:2], weight=inputs[2], decay=inputs[3])
    assert_near(value_and_gradients(result, inputs, cotangent), expected_of(point, cotangent))


@pytest.mark.parametrize(("compiler", "dims"), [("aot_eager", [3, 4, 5]), ("inductor", [3])])
def test_compiled_with_a_mask_and_a_status(rng, compiler, dims):
    @torch.compile(fullgraph=True, backend=compiler)
    def call(L, X, weight, decay, mask):
        result, status = update_many(L.mT, X, weight=weight, decay=decay, mask=mask, lower=False, return_status=True)
        return result.mT, status

    for dim in dims:
        point, mask = point_of(rng, (dim + 2,), dim, 2), np.ones((dim + 2, 2), bool)
        mask[0], mask[1, 0], point[2][2] = False, False, -1e3
        point[1][~mask] = np.nan
        inputs, cotangent = leaves(point), directions(rng, point)[1]
        result, status = call(*inputs, torch.tensor(mask))
        assert status.nonzero().tolist() == [[2]]
        mask[2] = False
        assert_near(value_and_gradients(result, inputs, cotangent), expected_of(point, cotangent, mask))


def test_compiled_with_python_numbers_that_change():
    @torch.compile(fullgraph=True, backend="aot_eager")
    def call(L, x, weight, decay):
        return downdate(update(L, x, weight=weight, decay=decay), x, weight=weight / 2)

    L, x = leaves([np.array([[3.0]]), np.array([4.0])])
    for step in range(12):  # more than the compiler would compile anew
        weight, decay = 0.5 + step, 0.99 - step / 20
        result, expected = call(L, x, weight, decay), np.sqrt(9 * decay + 8 * weight)
        assert result.item() == pytest.approx(expected, rel=1e-14)
        assert torch.autograd.grad(result, x)[0].item() == pytest.approx(2 * weight / expected, rel=1e-14)


@pytest.mark.parametrize("transform", ["grad", "jacfwd", "hessian"])
def test_compiled_transforms(transform):
    def root(x):
        return update(torch.full((1, 1), 3.0), x).sum()

    call = torch.compile(torch.func.vmap(getattr(torch.func, transform)(root)), fullgraph=True, backend="aot_eager")
    expected = [9 / 125, 1 / 3] if transform == "hessian" else [0.8, 0]
    assert call(torch.tensor([[4.0], [0.0]])).flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("how", ["eager", "vmap", "compiled"])
def test_a_failure_raises(how):
    compiled = torch.compile(downdate, fullgraph=True, backend="aot_eager")
    call = {"eager": downdate, "vmap": torch.vmap(downdate), "compiled": compiled}[how]
    with pytest.raises(cholup.FactorError) as caught:
        call(torch.ones(2, 1, 1, requires_grad=True), torch.tensor([[0.5], [2.0]]))
    assert caught.value.status.tolist() == [0, cholup.Status.NOT_POSITIVE_DEFINITE]


@pytest.mark.parametrize("decay", [0.0, -1, np.nan, np.inf, torch.tensor(-1.0)])
def test_an_invalid_decay_raises(decay):
    with pytest.raises(ValueError, match="decay"):
        update(torch.eye(2), torch.ones(2), decay=decay)


def test_what_else_is_refused():
    with pytest.raises(ValueError, match="mask"):
        update(torch.eye(2), torch.ones(2), mask=torch.tensor(np.nan))
    with pytest.raises(TypeError, match="CPU"):
        update(torch.eye(2, device="meta"), torch.ones(2))
    with pytest.raises(TypeError, match="sparse"):
        update(torch.eye(2).to_sparse(), torch.ones(2))
    with pytest.raises(TypeError, match="stack"):
        update_many(torch.eye(2), [torch.ones(2)])


def test_an_input_that_changed_before_backward_is_noticed():
    L, x = torch.eye(2), torch.ones(2, requires_grad=True)
    result = update(L, x)
    L.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_a_result_may_be_changed_in_place():
    x = torch.tensor([4.0], requires_grad=True)
    update(torch.tensor([[3.0]]), x).mul_(2).sum().backward()
    assert x.grad.item() == pytest.approx(1.6)


def test_a_tensor_of_decays_gives_the_bits_of_numpy(rng):
    decay = rng.uniform(0.5, 1.5, 5000)
    result = update(torch.ones(5000, 1, 1, dtype=torch.float64), torch.zeros(5000, 1), decay=torch.from_numpy(decay))
    np.testing.assert_array_equal(result[:, 0, 0], np.sqrt(decay))
