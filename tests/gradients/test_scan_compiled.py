"""`update_scan` under each framework's compiler, and on several devices."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax import P
from support.dense_scan import ALL, assert_close, dense_scan, stream
from torch.autograd import forward_ad

import cholup.jax
import cholup.torch


def loss(scan, L, X, weight, decay, mask):
    return sum((part**2).sum() for part in scan(L, X, weight=weight, decay=decay, mask=mask))


def dense_gradients(point, mask):
    tensors = map(torch.tensor, (*point, mask))
    return [part.numpy() for part in torch.func.grad(partial(loss, partial(dense_scan, torch)), ALL)(*tensors)]


class Loss(torch.nn.Module):
    def forward(self, L, X, weight, decay, mask):
        return loss(cholup.torch.update_scan, L, X, weight, decay, mask)


def test_torch_compiles_once_for_any_length(rng):
    compiled = torch.compile(Loss(), fullgraph=True, dynamic=True, backend="aot_eager")
    for steps, stance in (5, "default"), (7, "fail_on_recompile"):
        point, mask, _ = stream(rng, (2,), steps, 3)
        tensors = [torch.tensor(part, requires_grad=True) for part in point]
        with torch.compiler.set_stance(stance):
            found = torch.autograd.grad(compiled(*tensors, torch.tensor(mask)), tensors)
        assert_close(found, dense_gradients(point, mask))


@pytest.mark.parametrize("exported", [False, True])
def test_torch_takes_backward_and_refuses_the_rest(rng, exported):
    point, mask, _ = stream(rng, (2,), 4, 3)
    tensors = [*(torch.tensor(part, requires_grad=True) for part in point), torch.tensor(mask)]
    module = torch.export.export(Loss(), tuple(tensors)).module() if exported else Loss()
    found = torch.autograd.grad(module(*tensors), tensors[:4], create_graph=True)
    assert_close([part.detach() for part in found], dense_gradients(point, mask))
    with pytest.raises(NotImplementedError, match="once, in reverse mode"):
        torch.autograd.grad(found[1].sum() + tensors[1].sum(), tensors[1])
    L, *rest = (tensor.detach() for tensor in tensors)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match=r"forward.mode"):
        module(forward_ad.make_dual(L, L), *rest)
    with pytest.raises(RuntimeError):
        torch.func.jvp(lambda L: module(L, *rest), (L,), (L,))


@pytest.mark.filterwarnings("ignore::FutureWarning")  # PyTorch's own, from within the decomposition
def test_a_decomposed_graph_gives_padding_no_gradient(rng):
    point, mask, _ = stream(rng, (2,), 4, 3)
    assert not mask.all()
    padded = *point[:3], np.where(mask, point[3], np.nan)
    tensors = [*(torch.tensor(part, requires_grad=True) for part in padded), torch.tensor(mask)]
    module = torch.export.export(Loss(), tuple(tensors)).run_decompositions().module()
    assert_close(torch.autograd.grad(module(*tensors), tensors[:4]), dense_gradients(point, mask))


def test_only_the_inputs_are_kept(rng):
    (L, X, *_), _, _ = stream(rng, (2,), 50, 20)
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.nbytes), lambda _: None):
        cholup.torch.update_scan(L, torch.tensor(X, requires_grad=True))
    in_jax = [part.nbytes for part in jax.tree.leaves(jax.vjp(cholup.jax.update_scan, L, X)[1])]
    assert X.nbytes < min(sum(kept), sum(in_jax)) <= max(sum(kept), sum(in_jax)) < 1.2 * (L.nbytes + X.nbytes)


def test_jax_scans_in_chunks_and_refuses_a_second_derivative_there(in_jax, rng):
    (L, X, *_), _, _ = stream(rng, (), 6, 2)

    def chunked(X, chunks):
        def step(L, rows):
            L, white, _ = cholup.jax.update_scan(L, rows)
            return L, (white**2).sum()

        return jax.lax.scan(jax.checkpoint(step), L, X.reshape(chunks, -1, 2))[1].sum()

    assert_close(*in_jax.run(lambda X: [jax.grad(chunked)(X, chunks) for chunks in (3, 1)], X))
    with pytest.raises(NotImplementedError, match="once, in reverse mode"):
        jax.jit(jax.hessian(chunked), static_argnums=1).lower(X, 3)


@pytest.mark.parametrize("way", ["auto", "explicit", "explicit steps", "explicit vmap", "shard_map"])
def test_jax_devices_share_the_start_and_the_decay(rng, way):
    (L, X, weight, _), mask, _ = stream(rng, (8,), 4, 3)
    L, decay = L[0], np.array(0.9)

    def total(L, X, weight, decay, mask):
        return loss(cholup.jax.update_scan, jnp.broadcast_to(L, (len(X), 3, 3)), X, weight, decay, mask)

    def mapped(*arguments):
        return jax.vmap(partial(loss, cholup.jax.update_scan), (None, 0, 0, None, 0))(*arguments).sum()

    kind = jax.sharding.AxisType.Explicit if "explicit" in way else jax.sharding.AxisType.Auto
    mesh, split = jax.make_mesh((4,), ("i",), (kind,)), P(None, "i") if "steps" in way else P("i")
    specs, function = (P(), split, split, P(), split), mapped if "vmap" in way else total
    if way == "shard_map":
        function = jax.shard_map(
            lambda *each: jax.lax.psum(total(*each), "i"), mesh=mesh, in_specs=specs, out_specs=P()
        )
    with jax.set_mesh(mesh):
        found = jax.jit(jax.grad(function, ALL))(*jax.device_put((L, X, weight, decay, mask), specs))
    assert_close(found, dense_gradients((L, X, weight, decay), mask))
