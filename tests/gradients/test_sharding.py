"""JAX's ways of spreading a call over devices, against the same call on one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from support.derivatives import assert_near, by_algebra, directions, first_derivatives, many, point_of

from cholup.jax import update


def mesh_of(kind):
    return jax.make_mesh((2, 2), ("i", "j"), axis_types=(kind, kind))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
@pytest.mark.parametrize("check", [True, False])
def test_shard_map_sums_the_gradient_of_what_is_shared(in_jax, kind, check):
    def total(L, x, decay, specs):
        call = jax.shard_map(
            lambda L, x, decay: update(L, x, decay=decay), in_specs=specs, out_specs=P("i"), check_vma=check
        )
        return call(L, x, decay).sum()

    with jax.set_mesh(mesh_of(kind)):
        L, x = jax.device_put((np.array([[[3.0]], [[1.0]]]), np.array([[4.0], [1.0]])), P("i"))
        of_decay = jax.jit(jax.grad(lambda decay: total(L, x, decay, (P("i"), P("i"), P()))))(1.0)
        of_L = jax.jit(jax.grad(lambda L: total(L, x, 1.0, (P(), P("i"), P()))))(jnp.array([[[3.0]]]))
    assert float(of_decay) == pytest.approx(0.9 + 0.5 / 2**0.5)
    assert of_L.item() == pytest.approx(0.6 + 3 / 10**0.5)


LAYOUTS = {
    "batch": [P("i")] * 4,
    "one operand": [P(), P(), P(), P(("i", "j"))],
    "at odds": [P("i", None, "j"), P("j", "i"), P(None, "i"), P("j")],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_explicitly_sharded_operands(in_jax, rng, layout):
    point, mesh = point_of(rng, (4,), 2, 2), mesh_of(AxisType.Explicit)
    tangents, cotangent = directions(rng, point)
    shardings = tuple(NamedSharding(mesh, spec) for spec in LAYOUTS[layout])
    with jax.set_mesh(mesh):
        found = first_derivatives(
            in_jax,
            lambda *point: jax.sharding.reshard(many(in_jax)(*point), P()),
            *(jax.device_put(each, shardings) for each in (point, tangents)),
            cotangent,
        )
    assert_near(found, by_algebra(point, tangents, cotangent))


def test_vmap_over_a_sharded_axis_gathers_nothing(rng):
    L, X, *_ = point_of(rng, (4,), 2, 1)
    mesh, call = mesh_of(AxisType.Explicit), jax.jit(jax.vmap(update))
    sharded = jax.device_put((L, X[:, 0]), NamedSharding(mesh, P("i")))
    expected = np.linalg.cholesky(L @ L.mT + X.mT @ X)
    assert_near(np.asarray(call(*sharded)), expected)
    assert_near(np.asarray(update(*sharded)), expected)
    with jax.set_mesh(mesh):
        assert_near(np.asarray(call(*sharded)), expected)
        assert "all-gather" not in call.lower(*sharded).compile().as_text()


@pytest.mark.parametrize("how", ["shard_map", "vmap", "batch"])
def test_second_derivative_of_a_shared_weight(how):
    def total(weight, L, x):
        def call(L, x):
            return update(L, x, weight=weight)

        wrapped = {"shard_map": jax.shard_map(call, in_specs=P("i"), out_specs=P("i")), "vmap": jax.vmap(call)}
        return wrapped.get(how, call)(L, x).sum()

    with jax.set_mesh(mesh_of(AxisType.Explicit)):
        L, x = jax.device_put((np.array([[[3.0]], [[1.0]]]), np.array([[4.0], [1.0]])), P("i"))
        found = jax.jit(jax.grad(jax.grad(total)))(1.0, L, x)
    assert float(found) == pytest.approx(-(256 / 125 + 2**-1.5) / 4)
