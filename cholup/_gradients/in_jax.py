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

from .._checks.arguments import check_mask
from .._checks.conversion import as_array
from .._core.arrays import FLOAT32, FLOAT64, cast
from .._core.status import Status
from .._cpu import loader
from . import columns
from .calls import MASK_HAS_DERIVATIVE, Framework, fade_of, nan_where
from .sharding import aligned, on_each_shard

_HANDLERS = {
    "tangent": loader.active.gradients().xla_handler(False),
    "cotangents": loader.active.gradients().xla_handler(True),
    **{f"update_{dtype}": kernels.xla_handler(False) for dtype, kernels in loader.active.kernels.items()},
    **{f"update_or_nan_{dtype}": kernels.xla_handler(True) for dtype, kernels in loader.active.kernels.items()},
}
for _name, _handler in _HANDLERS.items():
    jax.ffi.register_ffi_target(f"cholup_{_name}", _handler, platform="cpu")


# `columns.spoiled`, as a linear operation that is its own transpose.
_spoil = Primitive("cholup_spoil")
_spoil.def_impl(partial(columns.spoiled, jnp))
_spoil.def_abstract_eval(lambda _singular, derivative: derivative)
mlir.register_lowering(_spoil, mlir.lower_fun(partial(columns.spoiled, jnp), multiple_results=False))
ad.defjvp(_spoil, None, lambda tangent, singular, _: _spoil.bind(singular, tangent))
ad.primitive_transposes[_spoil] = lambda given, singular, _: (None, _spoil.bind(singular, ad.instantiate_zeros(given)))
batching.primitive_batchers[_spoil] = lambda arguments, axes: (_spoil.bind(*_in_front(arguments, axes, 0)), 0)


def _in_front(arguments: Any, axes: Any, own_axes: int, shared: int | None = None) -> list[Any]:
    """Under `vmap` the new axis is one more of the batch's. The first argument has `own_axes` after those.

    The argument at `shared` is not repeated along it.
    """
    pairs = list(zip(arguments, axes, strict=True))
    size = next(array.shape[axis] for array, axis in pairs if axis is not None)
    moved = [batching.bdim_at_front(*pair, 1 if place == shared else size) for place, pair in enumerate(pairs)]
    return aligned(moved, moved[0].ndim - own_axes)


def _bind(primitive: Primitive, use: Any, *arguments: Any, **parameters: Any) -> Any:
    """With every derivative in the factors' dtype, and everything laid out alike."""
    operands = [use, *(part.astype(arguments[0].dtype) for part in arguments)]
    return primitive.bind(*aligned(operands, use.ndim - 1), **parameters)


def _by_columns(use: Any, *point: Any) -> Any:
    wide = (part.astype(jax.dtypes.canonicalize_dtype(FLOAT64)) for part in point)
    return columns.updated(jnp, jax.lax.scan, jax.lax.stop_gradient, _spoil.bind, use, *wide).astype(point[0].dtype)


def _primitive(
    name: str, results: Callable[..., list[Any]], jvp: Callable[..., Any], shares_factors: bool = False
) -> Primitive:
    """A kernel whose first operand is the rows in use. `results` gives its abstract results from the others.

    If it `shares_factors`, they may have size 1 along the batch's axes, and `jvp` gets zero tangents as `ad.Zero`.
    """
    primitive = Primitive(f"cholup_{name}")
    primitive.multiple_results = True

    def kernel(target: str, use: Any, *arguments: Any) -> Any:
        types = results(*map(jax.typeof, arguments))
        return jax.ffi.ffi_call(f"cholup_{target}", types)(*arguments[:4], use, *arguments[4:])

    def call(*operands: Any, target: str = name) -> Any:
        return on_each_shard(partial(kernel, target), operands, operands[0].ndim - 1)

    def batched(arguments: Any, axes: Any, **parameters: Any) -> Any:
        found = primitive.bind(*_in_front(arguments, axes, 1, 1 if shares_factors else None), **parameters)
        return found, [0] * len(found)

    def differentiated(primals: Any, tangents: Any, **parameters: Any) -> Any:
        found = primitive.bind(*primals, **parameters)
        tangents = tangents[1:]
        if not shares_factors:
            tangents = (ad.instantiate_zeros(tangent).astype(primals[1].dtype) for tangent in tangents)
        return found, jvp(found, primals[0], tuple(primals[1:]), tuple(tangents))

    primitive.def_impl(jax.jit(call, static_argnames="target"))
    primitive.def_abstract_eval(lambda _use, *rest, **_: [each.update(weak_type=False) for each in results(*rest)])
    mlir.register_lowering(primitive, mlir.lower_fun(call, multiple_results=True))
    batching.primitive_batchers[primitive] = batched
    ad.primitive_jvps[primitive] = differentiated
    return primitive


def _update_jvp(found: Any, mask: Any, point: Any, tangents: Any) -> Any:
    use = mask & (found[1] == 0)[..., None]
    return [*_bind(_tangent, use, *point, *tangents), ad.Zero(jax.typeof(found[1]).to_tangent_aval())]


def _tangent_jvp(_found: Any, use: Any, primals: Any, tangents: Any) -> Any:
    def by_columns(*arguments: Any) -> Any:
        return [jax.jvp(partial(_by_columns, use), arguments[:4], arguments[4:])[1]]

    return jax.jvp(by_columns, primals, tangents)[1]


def _cotangents_jvp(_found: Any, use: Any, primals: Any, tangents: Any) -> Any:
    def by_columns(*arguments: Any) -> Any:
        return list(jax.vjp(partial(_by_columns, use), *arguments[:4])[1](arguments[4]))

    return jax.jvp(by_columns, primals, tangents)[1]


def _tangent_transposed(cotangents: Any, use: Any, *arguments: Any) -> Any:
    found = _bind(_cotangents, use, *arguments[:4], ad.instantiate_zeros(cotangents[0]))
    wanted = map(ad.is_undefined_primal, arguments[4:])
    return *[None] * 5, *(part if needed else None for part, needed in zip(found, wanted, strict=True))


def _status_of(fade: Any) -> Any:
    return fade.update(dtype=np.dtype(np.int8))


# Each takes the point's four parts. The tangent then takes their tangents, and the last the result's cotangent.
_update = _primitive("update", lambda *point: [point[0], _status_of(point[3])], _update_jvp)
_tangent = _primitive("tangent", lambda L, *_: [L], _tangent_jvp)
_cotangents = _primitive("cotangents", lambda *arguments: list(arguments[:4]), _cotangents_jvp)
ad.primitive_transposes[_tangent] = _tangent_transposed


@jax.custom_jvp
def _without_derivative(mask: Any) -> Any:
    return mask


@_without_derivative.defjvp
def _refuse_derivative(_primals: Any, _tangents: Any) -> Any:
    raise TypeError(MASK_HAS_DERIVATIVE)


@partial(jax.jit, static_argnums=5)
def _apply(L: Any, X: Any, weight: Any, fade: Any, mask: Any, quiet: bool) -> tuple[Any, Any]:
    # Compiled code cannot raise, so an invalid decay or mask fails its item, by way of its weights.
    L, X, weight, fade, mask = aligned([L, X, weight, fade, mask], fade.ndim)
    invalid = ~((fade >= jnp.finfo(fade.dtype).tiny) & (fade <= jnp.finfo(fade.dtype).max))
    if jnp.issubdtype(mask.dtype, jnp.floating):
        invalid |= ~((mask <= 0) | (mask >= 1)).all(-1)
    weight, target = weight + nan_where(jnp, invalid[..., None], weight), "update" if quiet else "update_or_nan"
    result, status = _bind(_update, mask.astype(bool), L, X, weight, fade, target=f"{target}_{L.dtype}")
    return result, jnp.where(invalid & (status != 0), Status.INVALID_ARGUMENT.value, status)


def _array(name: str, value: Any, dtype: Any) -> Any:
    if isinstance(value, list | tuple) and any(isinstance(part, jax.Array) for part in jax.tree.leaves(value)):
        value = jnp.asarray(value)
    if not isinstance(value, jax.Array):
        value = as_array(name, value)
        return jnp.asarray(cast(value, dtype or jax.dtypes.canonicalize_dtype(value.dtype.newbyteorder("="))))
    if not isinstance(value, jax.core.Tracer) and any(device.platform != "cpu" for device in value.devices()):
        raise TypeError(f"{name} is not on the CPU, where cholup.jax works: move it there with jax.device_put")
    if jnp.iscomplexobj(value):
        raise TypeError(f"{name} is {value.dtype}, and cholup.jax takes real arrays only")
    return value if dtype is None else value.astype(dtype)


def _mask(value: Any) -> Any:
    """Values that are known get NumPy's check, before JAX can narrow them. NaN is left to fail its item."""
    if any(isinstance(part, jax.core.Tracer) for part in jax.tree.leaves(value)):
        mask = _array("mask", value, None)
        return _without_derivative(mask) if jnp.issubdtype(mask.dtype, jnp.floating) else mask
    if any(isinstance(part, jax.Array) for part in jax.tree.leaves(value)):
        with jax.ensure_compile_time_eval():
            value = _array("mask", value, None)
        if not jnp.issubdtype(value.dtype, jnp.floating) or not value.is_fully_addressable:
            return value
        value = np.asarray(value, FLOAT64)
    known = as_array("mask", value)
    missing = np.isnan(known)
    use: Any = check_mask(np.where(missing, 1, known), known.shape)
    return jnp.asarray(np.where(missing, np.float32(np.nan), use) if missing.any() else use)


def _factors(L: Any) -> Any:
    factors = _array("L", L, None)
    narrow = jnp.issubdtype(factors.dtype, jnp.floating) and factors.dtype.itemsize <= 4
    return factors.astype(FLOAT32 if narrow else jax.dtypes.canonicalize_dtype(FLOAT64))


def _fade(decay: Any, dtype: Any) -> Any:
    if any(isinstance(part, jax.Array) for part in jax.tree.leaves(decay)):
        return fade_of(jnp, _array("decay", decay, jax.dtypes.canonicalize_dtype(FLOAT64))).astype(dtype)
    return jnp.asarray(cast(fade_of(np, as_array("decay", decay).astype(FLOAT64)), dtype))


JAX = Framework(jnp, _factors, _array, _mask, jnp.full, _fade, _apply)
