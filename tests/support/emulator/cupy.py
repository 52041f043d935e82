"""What the tests import as ``cupy`` where there is no device.

It has only names that CuPy 13 has. Before adding one, see in CuPy's source what it takes and whether it synchronises.
"""

from types import SimpleNamespace

import numpy as np

from support.emulator import arrays, devices, kernels
from support.emulator.arrays import compute, ndarray, unwrap, wrap

__version__ = "13.6.0"

RawKernel = kernels.RawKernel
cuda = SimpleNamespace(
    Device=devices.Device,
    compiler=SimpleNamespace(CompileException=kernels.CompileException),
    driver=SimpleNamespace(CUDADriverError=devices.CUDADriverError),
    runtime=SimpleNamespace(
        CUDARuntimeError=devices.CUDARuntimeError,
        deviceSynchronize=devices.synchronise,
        getDevice=devices.current,
        getDeviceCount=lambda: devices.COUNT,
        getDeviceProperties=lambda device: {"name": b"CPU emulator", "major": 8, "minor": 0},
        runtimeGetVersion=lambda: 12000,
        driverGetVersion=lambda: 12000,
    ),
)


def _array(value):
    if not isinstance(value, ndarray):
        raise TypeError(f"Argument has incorrect type (expected cupy.ndarray, got {type(value).__name__})")
    return value


def array(value, dtype=None, copy=True):
    if not isinstance(value, ndarray):
        return arrays.upload(value, dtype)
    moved = value if value.device.id == devices.current() else value.copy()
    return moved.astype(value.dtype if dtype is None else dtype, copy=copy)


def asarray(value, dtype=None):
    return array(value, dtype, copy=False)


def ascontiguousarray(a, dtype=None):
    return compute(np.ascontiguousarray, [_array(a)], dtype)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def empty(shape, dtype=float, order="C"):
    """Memory from CuPy's pool holds whatever it held before: here, NaN or a large integer."""
    dtype = np.dtype(dtype)
    return full(shape, np.iinfo(dtype).max if dtype.kind in "iu" else np.nan, dtype, order)


def full(shape, fill_value, dtype=None, order="C"):
    return wrap(np.full(shape, unwrap(fill_value), dtype, order))


def empty_like(a, dtype=None):
    result = zeros_like(a, dtype)
    result[...] = empty((), result.dtype)
    return result


def zeros_like(a, dtype=None):
    return wrap(np.zeros_like(_array(a)._values, dtype))


def full_like(a, fill_value, dtype=None):
    return wrap(np.full_like(_array(a)._values, fill_value, dtype))


def copyto(dst, src, casting="same_kind", where=None):
    with np.errstate(all="ignore"):
        np.copyto(unwrap(_array(dst)), unwrap(src), casting, True if where is None else unwrap(where))


def where(condition, x, y):
    return compute(np.where, [_array(condition), x, y]).copy()


def argsort(a, axis=-1, kind=None):
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    return _array(a).argsort(axis)


def searchsorted(a, v, side="left"):
    return compute(np.searchsorted, [_array(a), _array(v)], side)


def concatenate(parts, axis=0):
    return compute(lambda *values: np.concatenate(values, axis), map(_array, parts))


def stack(parts, axis=0):
    return compute(lambda *values: np.stack(values, axis), map(_array, parts))


def einsum(subscripts, *operands):
    return compute(lambda *values: np.einsum(subscripts, *values), map(_array, operands))


def repeat(a, repeats, axis=None):
    if not isinstance(repeats, int | list | tuple):
        raise ValueError("`repeats` should be int or sequence")
    return compute(np.repeat, [_array(a)], repeats, axis)


def flatnonzero(a):
    devices.synchronise()
    return compute(np.flatnonzero, [_array(a)])


def may_share_memory(a, b):
    return _array(a).device == _array(b).device and np.may_share_memory(a._values, b._values)


def ndim(a):
    return a.ndim if isinstance(a, ndarray) else np.ndim(a)


def _creating(function):
    return lambda *arguments, **keywords: wrap(function(*arguments, **keywords))


def _viewing(function):
    return lambda a, *arguments, **keywords: wrap(function(_array(a)._values, *arguments, **keywords), a.device.id)


def _computing(function):
    return lambda a, *arguments, **keywords: compute(function, [_array(a)], *arguments, **keywords)


_BORROWED = {
    _creating: "arange eye ones tri zeros",
    _viewing: "broadcast_to diagonal expand_dims moveaxis swapaxes transpose",
    _computing: "all any count_nonzero cumprod cumsum max min sum tril triu",
    arrays.elementwise: """abs absolute add bitwise_and bitwise_or divide divmod equal expm1 floor_divide greater
        greater_equal invert isfinite isinf isnan less less_equal log logical_and logical_not logical_or matmul
        maximum minimum multiply negative not_equal remainder sin sqrt square subtract""",
}
globals().update({name: borrow(getattr(np, name)) for borrow, names in _BORROWED.items() for name in names.split()})


def _on_the_device(function):
    def run(*operands):
        result = function(*(unwrap(_array(operand)) for operand in operands))
        return tuple(map(wrap, result)) if isinstance(result, tuple) else wrap(result)

    return run


class _Generator:
    def __init__(self, seed):
        self._draws = np.random.default_rng(seed)

    def standard_normal(self, size=None, dtype=np.float64):
        return wrap(self._draws.standard_normal(size, dtype=dtype))


linalg = SimpleNamespace(svd=_on_the_device(np.linalg.svd), solve=_on_the_device(np.linalg.solve))
random = SimpleNamespace(default_rng=lambda seed=None: seed if isinstance(seed, _Generator) else _Generator(seed))
