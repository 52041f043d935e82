"""The few operations that NumPy and CuPy arrays need spelt out alike."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Shape: TypeAlias = tuple[int, ...]
Array: TypeAlias = NDArray[Any]
Scalars: TypeAlias = Array | float
"""One value for all, or an array with an axis for each of the batch's."""

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
COMPLEX64, COMPLEX128 = np.dtype(np.complex64), np.dtype(np.complex128)


def on_gpu(value: Any) -> bool:
    """Whether `value` is a CuPy array. If CuPy has not been imported, it cannot be."""
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, getattr(cupy, "ndarray", ()))


def namespace(array: Any) -> Any:
    """The module that works on `array`: NumPy or CuPy."""
    return sys.modules["cupy"] if on_gpu(array) else np


def to_host(array: Any) -> Array:
    host: Array = array.get() if on_gpu(array) else array
    return host


def transposed(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)  # CuPy 13 has no `mT`


def conjugated(array: Array, wanted: bool = True) -> Array:
    """A real array is not copied."""
    return array.conj() if wanted and array.dtype.kind == "c" else array


def gram(factors: Array) -> Array:
    """L Lᴴ. BLAS rounds the two triangles of a complex product differently, so they are averaged."""
    product: Array = factors @ conjugated(transposed(factors))
    return product / 2 + transposed(product).conj() / 2 if product.dtype.kind == "c" else product


def real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """That of a complex number's parts."""
    return dtype if dtype.kind != "c" else FLOAT32 if dtype.itemsize == 8 else FLOAT64


def cast(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):  # what overflows here is reported by its item's status
        return array.astype(dtype)


def lengths(vectors: Array) -> Array:
    """Along the last axis, safe from overflow and underflow of the squares."""
    xp = namespace(vectors)
    vectors = xp.abs(vectors) if vectors.dtype.kind == "c" else vectors
    scale = xp.maximum(xp.abs(vectors).sum(axis=-1), np.finfo(vectors.dtype).tiny)
    result: Array = scale * xp.sqrt(xp.square(vectors / scale[..., None]).sum(axis=-1))
    return result
