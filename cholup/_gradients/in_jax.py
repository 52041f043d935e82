"""The kernels as calls that XLA makes from compiled code, and JAX's rules for them.

`custom_vjp` would lose forward mode, and `custom_jvp` loses its rule in the gradient of a `scan`, which then has no
second derivative. So each kernel is a primitive. The tangent is linear, and its transpose is the cotangents' kernel.
"""

from collections.abc import Callable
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


def _by_columns(use: Any, *point: Any) -> Any:
    wide = (part.astype(jax.dtypes.canonicalize_dtype(FLOAT64)) for part in point)
    return columns.updated(jnp, jax.lax.scan, jax.lax.stop_gradient, use, *wide).astype(point[0].dtype)


def _primitive(name: str, results: Callable[..., list[Any]], jvp: Callable[..., Any]) -> Primitive:
    """A kernel whose first operand is the rows in use. `results` gives its abstract results from the others."""
    primitive = Primitive(f"cholup_{name}")
    primitive.multiple_results = True

    def call(use: Any, *arguments: Any, target: str = name) -> Any:
        shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in results(*map(jax.typeof, arguments))]
        return jax.ffi.ffi_call(f"cholup_{target}", shapes)(*arguments[:4], use, *arguments[4:])

    def batched(arguments: Any, axes: Any, **parameters: Any) -> Any:
        pairs = list(zip(arguments, axes, strict=True))
        size = next(array.shape[axis] for array, axis in pairs if axis is not None)
        found = primitive.bind(*(batching.bdim_at_front(*pair, size) for pair in pairs), **parameters)
        return found, [0] * len(found)

    def differentiated(primals: Any, tangents: Any, **parameters: Any) -> Any:
        found = primitive.bind(*primals, **parameters)
        return found, jvp(found, primals[0], tuple(primals[1:]), tuple(map(ad.instantiate_zeros, tangents[1:])))

    primitive.def_impl(jax.jit(call, static_argnames="target"))
    primitive.def_abstract_eval(lambda _use, *rest, **_: [each.update(weak_type=False) for each in results(*rest)])
    mlir.register_lowering(primitive, mlir.lower_fun(call, multiple_results=True))
    batching.primitive_batchers[primitive] = batched
    ad.primitive_jvps[primitive] = differentiated
    return primitive


def _update_jvp(found: Any, mask: Any, point: Any, tangents: Any) -> Any:
    use = mask & (found[1] == 0)[..., None]
    return [*_tangent.bind(use, *point, *tangents), np.zeros(found[1].shape, jax.float0)]


def _tangent_jvp(_found: Any, use: Any, primals: Any, tangents: Any) -> Any:
    def by_columns(*arguments: Any) -> Any:
        return [jax.jvp(partial(_by_columns, use), arguments[:4], arguments[4:])[1]]

    return jax.jvp(by_columns, primals, tangents)[1]


def _cotangents_jvp(_found: Any, use: Any, primals: Any, tangents: Any) -> Any:
    def by_columns(*arguments: Any) -> Any:
        return list(jax.vjp(partial(_by_columns, use), *arguments[:4])[1](arguments[4]))

    return jax.jvp(by_columns, primals, tangents)[1]


def _tangent_transposed(cotangents: Any, use: Any, *arguments: Any) -> Any:
    found = _cotangents.bind(use, *arguments[:4], ad.instantiate_zeros(cotangents[0]))
    wanted = map(ad.is_undefined_primal, arguments[4:])
    return *[None] * 5, *(part if needed else None for part, needed in zip(found, wanted, strict=True))


def _status_of(fade: Any) -> Any:
    return fade.update(dtype=np.dtype(np.int8))


# Each takes the point's four parts. The tangent then takes their tangents, and the last the result's cotangent.
_update = _primitive("update", lambda *point: [point[0], _status_of(point[3])], _update_jvp)
_tangent = _primitive("tangent", lambda L, *_: [L], _tangent_jvp)
_cotangents = _primitive("cotangents", lambda *arguments: list(arguments[:4]), _cotangents_jvp)
ad.primitive_transposes[_tangent] = _tangent_transposed


@partial(jax.jit, static_argnums=5)
def _apply(L: Any, X: Any, weight: Any, fade: Any, mask: Any, quiet: bool) -> tuple[Any, Any]:
    # Compiled code cannot raise, so an invalid decay or mask fails its item, by way of its weights.
    invalid = ~((fade >= jnp.finfo(fade.dtype).tiny) & (fade < np.inf)) | jnp.isnan(mask).any(-1)
    weight, target = jnp.where(invalid[..., None], np.nan, weight), "update" if quiet else "update_or_nan"
    result, status = _update.bind(mask != 0, L, X, weight, fade, target=f"{target}_{L.dtype}")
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
