"""The kernels as calls that XLA makes from compiled code, and JAX's rules for them.

`custom_vjp` would lose forward mode. So the tangent is a linear primitive, whose transpose is the other kernel.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .._checks.conversion import as_array
from .._core.arrays import FLOAT32, FLOAT64, cast
from .._core.status import Status
from .._cpu import loader
from . import columns
from .calls import Framework, fade_of

_HANDLERS = {
    "tangent": loader.active.gradients().xla_handler(False),
    "cotangents": loader.active.gradients().xla_handler(True),
    **{f"update_{dtype}": kernels.xla_handler(False) for dtype, kernels in loader.active.kernels.items()},
    **{f"update_or_nan_{dtype}": kernels.xla_handler(True) for dtype, kernels in loader.active.kernels.items()},
}
for _name, _handler in _HANDLERS.items():
    jax.ffi.register_ffi_target(f"cholup_{_name}", _handler, platform="cpu")


def _call(name: str, results: Any, *operands: Any) -> Any:
    return jax.ffi.ffi_call(f"cholup_{name}", results, vmap_method="broadcast_all")(*operands)


def _like(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


def _by_columns(use: Any, *point: Any) -> Any:
    return columns.updated(jnp, jax.lax.scan, jax.lax.stop_gradient, use, *point)


@jax.custom_jvp
def _cotangents(use: Any, point: tuple[Any, ...], cotangent: Any) -> Any:
    return tuple(_call("cotangents", tuple(map(_like, point)), *point, use, cotangent))


@_cotangents.defjvp
def _cotangents_jvp(primals: Any, tangents: Any) -> Any:
    def by_columns(point: Any, cotangent: Any) -> Any:
        return jax.vjp(partial(_by_columns, primals[0]), *point)[1](cotangent)

    return _cotangents(*primals), jax.jvp(by_columns, primals[1:], tangents[1:])[1]


@jax.jit
def _tangent(use: Any, *arguments: Any) -> Any:
    """The arguments are the point's four parts, and then their tangents."""
    return _call("tangent", _like(arguments[0]), *arguments[:4], use, *arguments[4:])


def _tangent_jvp(primals: Any, tangents: Any) -> Any:
    def by_columns(*arguments: Any) -> Any:
        return jax.jvp(partial(_by_columns, primals[0]), arguments[:4], arguments[4:])[1]

    second = jax.jvp(by_columns, tuple(primals[1:]), tuple(map(ad.instantiate_zeros, tangents[1:])))[1]
    return _tangent_p.bind(*primals), second


def _tangent_transposed(cotangent: Any, use: Any, *arguments: Any) -> Any:
    found = _cotangents(use, arguments[:4], ad.instantiate_zeros(cotangent))
    wanted = map(ad.is_undefined_primal, arguments[4:])
    return *[None] * 5, *(part if needed else None for part, needed in zip(found, wanted, strict=True))


def _tangent_batched(arguments: Any, axes: Any) -> Any:
    size = next(array.shape[axis] for array, axis in zip(arguments, axes, strict=True) if axis is not None)
    return _tangent_p.bind(*(batching.bdim_at_front(*each, size) for each in zip(arguments, axes, strict=True))), 0


_tangent_p = Primitive("cholup_tangent")
_tangent_p.def_impl(_tangent)
_tangent_p.def_abstract_eval(lambda _use, L, *_: L.update(weak_type=False))
mlir.register_lowering(_tangent_p, mlir.lower_fun(_tangent, multiple_results=False))
ad.primitive_jvps[_tangent_p] = _tangent_jvp
ad.primitive_transposes[_tangent_p] = _tangent_transposed
batching.primitive_batchers[_tangent_p] = _tangent_batched


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _update(quiet: bool, use: Any, *point: Any) -> Any:
    L = point[0]
    results = _like(L), jax.ShapeDtypeStruct(L.shape[:-2], np.int8)
    return tuple(_call(f"update_{L.dtype}" if quiet else f"update_or_nan_{L.dtype}", results, *point, use))


@_update.defjvp
def _update_jvp(quiet: bool, primals: Any, tangents: Any) -> Any:
    result, status = _update(quiet, *primals)
    use = primals[0] & (status == 0)[..., None]
    return (result, status), (_tangent_p.bind(use, *primals[1:], *tangents[1:]), np.zeros(status.shape, jax.float0))


@partial(jax.jit, static_argnums=5)
def _apply(L: Any, X: Any, weight: Any, fade: Any, mask: Any, quiet: bool) -> tuple[Any, Any]:
    # Compiled code cannot raise, so an invalid decay or mask fails its item, by way of its weights.
    invalid = ~((fade >= jnp.finfo(fade.dtype).tiny) & (fade < np.inf)) | jnp.isnan(mask).any(-1)
    result, status = _update(quiet, mask != 0, L, X, jnp.where(invalid[..., None], np.nan, weight), fade)
    return result, jnp.where(invalid & (status != 0), Status.INVALID_ARGUMENT.value, status)


def _array(name: str, value: Any, dtype: Any) -> Any:
    if isinstance(value, list | tuple) and any(isinstance(part, jax.Array) for part in jax.tree.leaves(value)):
        value = jnp.asarray(value)
    if not isinstance(value, jax.Array):
        value = as_array(name, value)
        if name == "mask":  # JAX would narrow it first, and 1e-60 would become zero
            value = np.where(np.isnan(value), np.float32(np.nan), value != 0) if value.dtype.kind == "f" else value != 0
        return jnp.asarray(cast(value, dtype or jax.dtypes.canonicalize_dtype(value.dtype.newbyteorder("="))))
    if not isinstance(value, jax.core.Tracer) and any(device.platform != "cpu" for device in value.devices()):
        raise TypeError(f"{name} is not on the CPU, where cholup.jax works: move it there with jax.device_put")
    if jnp.iscomplexobj(value):
        raise TypeError(f"{name} is {value.dtype}, and cholup.jax takes real arrays only")
    return value if dtype is None else value.astype(dtype)


def _factors(L: Any) -> Any:
    factors = _array("L", L, None)
    narrow = jnp.issubdtype(factors.dtype, jnp.floating) and factors.dtype.itemsize <= 4
    return factors.astype(FLOAT32 if narrow else jax.dtypes.canonicalize_dtype(FLOAT64))


def _fade(decay: Any, dtype: Any) -> Any:
    if any(isinstance(part, jax.Array) for part in jax.tree.leaves(decay)):
        return fade_of(jnp, _array("decay", decay, jax.dtypes.canonicalize_dtype(FLOAT64))).astype(dtype)
    return jnp.asarray(cast(fade_of(np, as_array("decay", decay).astype(FLOAT64)), dtype))


JAX = Framework(jnp, _factors, _array, jnp.full, _fade, _apply)
