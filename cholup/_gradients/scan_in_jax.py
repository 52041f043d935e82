"""`update_scan` and its backward pass as JAX primitives.

JAX reaches reverse mode by transposing a tangent. So there is a primitive for that too, which can only be transposed.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad, mlir

from .._cpu import loader
from .calls import nan_where
from .in_jax import JAX, _bind, _primitive
from .scan import ONLY_REVERSE_ONCE
from .sharding import aligned

for _name, _backwards in ("scan", False), ("scan_cotangents", True):
    jax.ffi.register_ffi_target(
        f"cholup_{_name}", loader.active.gradients().xla_scan_handler(_backwards), platform="cpu"
    )


def _refuse(*_: Any, **_parameters: Any) -> NoReturn:
    raise NotImplementedError(ONLY_REVERSE_ONCE)


def _results(L: Any, X: Any, weight: Any, _fade: Any) -> list[Any]:
    sharding = weight.sharding.update(spec=jax.P(*weight.sharding.spec[: weight.ndim - 1]))
    return [L, X, X, weight.update(shape=weight.shape[:-1], dtype=np.dtype(np.int8), sharding=sharding)]


def _scan_jvp(found: Any, mask: Any, point: Any, tangents: Any) -> Any:
    use = mask & (found[3] == 0)[..., None]
    return [*_bind(_tangent, use, *point, *tangents), ad.Zero(jax.typeof(found[3]).to_tangent_aval())]


def _tangent_transposed(cotangents: Any, use: Any, *arguments: Any) -> Any:
    found = _bind(_cotangents, use, *arguments[:4], *map(ad.instantiate_zeros, cotangents))
    return *[None] * 5, *(
        part if ad.is_undefined_primal(of) else None for part, of in zip(found, arguments[4:], strict=True)
    )


_scan = _primitive("scan", _results, _scan_jvp)
_tangent = _primitive("scan_tangent", lambda L, X, *_: [L, X, X], _refuse)
_cotangents = _primitive("scan_cotangents", lambda *arguments: list(arguments[:4]), _refuse)
_tangent.def_impl(_refuse)
mlir.register_lowering(_tangent, _refuse)
ad.primitive_transposes[_tangent] = _tangent_transposed


@partial(jax.jit, static_argnums=5)
def _apply(L: Any, X: Any, weight: Any, fade: Any, mask: Any, quiet: bool) -> Any:
    L, X, weight, fade, mask = aligned([L, X, weight, fade, mask], L.ndim - 2)
    if jnp.issubdtype(mask.dtype, jnp.floating):  # compiled code cannot raise, so an invalid mask fails its item
        fade = jnp.where((mask <= 0) | (mask >= 1), fade, 0)
    last, white, pivots, status = _bind(_scan, mask.astype(bool), L, X, weight, fade)
    return last if quiet else last + nan_where(jnp, status != 0, last)[..., None, None], white, pivots, status


JAX_SCAN = replace(JAX, apply=_apply)
