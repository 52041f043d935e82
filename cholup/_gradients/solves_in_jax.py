"""The solves as primitives of JAX. A step is linear in its vectors, so reverse mode transposes the tangent."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import PartitionSpec

from .._cpu import loader
from . import solves
from .in_jax import JAX, _bind, _primitive, _spoil
from .sharding import aligned

for _dtype, _kernels in loader.active.kernels.items():
    for _kind, _handler in _kernels.xla_solve_handlers().items():
        jax.ffi.register_ffi_target(f"cholup_{_kind}_{_dtype}", _handler, platform="cpu")


def _results(_factors: Any, b: Any, *, squared: bool = False) -> list[Any]:
    each = b.update(shape=b.shape[:-2], sharding=b.sharding.update(spec=PartitionSpec(*b.sharding.spec[: b.ndim - 2])))
    return [each if squared else b, each.update(dtype=np.dtype(np.int8))]


def _call(primitive: Any, kind: str, use: Any, L: Any, b: Any) -> Any:
    return _bind(primitive, use, L, b, target=f"{kind}_{L.dtype}")


def _jvp(kind: str, judges: bool, found: Any, use: Any, point: Any, tangents: Any) -> Any:
    (L, b), (dL, db), failed = point, tangents, found[1] != 0 if judges else None
    use = use if failed is None else ~failed[..., None]
    dL, db = None if type(dL) is ad.Zero else dL.astype(L.dtype), ad.instantiate_zeros(db).astype(L.dtype)
    return [
        solves.tangent(_ALGEBRA, kind, use, L, b, dL, db, failed),
        ad.Zero(jax.typeof(found[1]).to_tangent_aval()),
    ]


def _step(kind: str, use: Any, L: Any, v: Any) -> Any:
    return _call(_STEPS[kind], kind, use, L, v)[0]


def _step_transposed(kind: str, cotangents: Any, use: Any, L: Any, _v: Any, **_: Any) -> Any:
    return None, None, _step(solves.TRANSPOSED[kind], use, L, ad.instantiate_zeros(cotangents[0]))


def _solve_primitive(name: str, kind: str, judges: bool) -> Any:
    results = partial(_results, squared=kind == "inv_quad")
    return _primitive(name, results, partial(_jvp, kind, judges), shares_factors=True)


def _ones_where_nonzero(tangent: Any) -> Any:
    return (tangent != 0).astype(tangent.dtype)


# JAX transposes a tangent only if all its operations are declared linear.
_nonzero = Primitive("cholup_nonzero")
_nonzero.def_impl(_ones_where_nonzero)
_nonzero.def_abstract_eval(lambda tangent: tangent)
mlir.register_lowering(_nonzero, mlir.lower_fun(_ones_where_nonzero, multiple_results=False))
ad.deflinear2(_nonzero, lambda *_: [None])
batching.defvectorized(_nonzero)

_ALGEBRA = solves.Algebra(jnp, _step, _spoil.bind, jax.lax.stop_gradient, _nonzero.bind)
_SOLVES = {kind: _solve_primitive(kind, kind, True) for kind in solves.STEPS}
_STEPS = {kind: _solve_primitive(f"{kind}_step", kind, False) for kind in solves.TRANSPOSED}
for _kind in _STEPS:
    ad.primitive_transposes[_STEPS[_kind]] = partial(_step_transposed, _kind)


@partial(jax.jit, static_argnums=(0, 3))
def _apply(kind: str, L: Any, b: Any = None, _quiet: bool = True) -> Any:
    if kind == "logdet":
        return solves.log_determinants(_ALGEBRA, L)
    L, b = aligned([L, b[..., None, :]], b.ndim - 1)
    result, status = _call(_SOLVES[kind], kind, jnp.ones(b.shape[:-1], bool), L, b)
    return result if kind == "inv_quad" else result[..., 0, :], status


JAX_SOLVES = replace(JAX, apply=_apply)
