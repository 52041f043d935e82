"""Turns whatever the caller passed into arrays of numbers, or refuses it."""

import numbers
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .._core.arrays import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, Array, cast, on_gpu

_SAMPLES = {"x", "X", "y", "b", "z", "column"}


def _from_foreign(name: str, value: Any) -> Any:
    if on_gpu(value):
        return value
    if getattr(value, "requires_grad", False) is True:
        raise TypeError(f"{name} requires grad, which this call would drop: use cholup.torch, or pass {name}.detach()")
    if hasattr(value, "__cuda_array_interface__"):
        raise TypeError(f"{name} is on a GPU, but is not a CuPy array: pass cupy.from_dlpack({name}), which shares it")
    if (jax := sys.modules.get("jax")) and isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} is being traced by JAX, and this call needs its values: use cholup.jax")
    if _has_masked_entries(value):
        raise TypeError(
            f"{name} is a numpy.ma array with masked entries, whose hidden values would be used: "
            "pass plain data, and say what to skip with mask="
        )
    if value is None:
        raise TypeError(f"{name} must hold real numbers, but is None: give it a value, or omit it if it has a default")
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is sparse, and cholup works on dense arrays: pass {name}.toarray()")
    table = _from_table(name, value)
    try:
        array = np.asanyarray(value if table is None else table)
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} cannot become a NumPy array ({error}): convert it to float32 or float64") from None
    except ValueError as error:
        raise ValueError(f"{name} is not a regular array: {error}") from None
    if _has_masked_entries(array):
        return _from_foreign(name, array)
    return _from_objects(np.asarray(array)) if array.dtype == object and array.size else np.asarray(array)


def _from_table(name: str, value: Any) -> Array | None:
    """A pandas or polars frame or column that NumPy would see as objects, with NaN for what is missing."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if polars and isinstance(value, polars.DataFrame | polars.Series):
        kinds = value.schema if isinstance(value, polars.DataFrame) else {value.name: value.dtype}
        if isinstance(value, polars.Series) and value.dtype in (polars.List, polars.Array):
            return None
        for column, kind in kinds.items():
            if not (kind.is_numeric() or kind in (polars.Boolean, polars.Null)):
                raise TypeError(f"{name} must hold real numbers, but its column {column!r} is {kind}: encode it")
        plain = len(set(kinds.values())) == 1 and (kind.is_float() or kind.is_integer() or kind == polars.Boolean)
        plain = plain and not str(kind).endswith("128")  # NumPy has no such integers
        if plain and (array := value.to_numpy()).dtype != object and (kind.is_float() or array.dtype != FLOAT32):
            return array  # type: ignore[no-any-return]
        return value.cast(polars.Float64).to_numpy()  # type: ignore[no-any-return]
    if not pandas or not isinstance(
        value, pandas.DataFrame | pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray
    ):
        return None
    framed = isinstance(value, pandas.DataFrame)
    if not framed and np.asarray(value).dtype != object:
        return None
    kinds = list(value.dtypes) if framed else [value.dtype]
    if framed and len(set(kinds)) == 1 and isinstance(kinds[0], np.dtype) and kinds[0].kind != "O":
        return None
    if times := [kind for kind in kinds if kind.kind in "mM"]:
        raise TypeError(f"{name} must hold real numbers, but has a column of {times[0]}: encode it")
    if all(pandas.api.types.is_numeric_dtype(kind) or kind.kind == "b" for kind in kinds):
        if any(kind.kind == "c" or kind == np.longdouble for kind in kinds):
            return None
        single = all(kind.kind == "f" and getattr(kind, "subtype", kind).itemsize <= 4 for kind in kinds)
        return value.to_numpy(FLOAT32 if single else FLOAT64, na_value=np.nan)  # type: ignore[no-any-return]
    objects = value.to_numpy(object)  # `na_value` fails for some Arrow types
    return np.where(pandas.isna(objects), np.nan, objects) if objects.size else objects.astype(FLOAT64)


def _from_objects(array: Array) -> Array:
    """Decimals, Python's big integers and the like; the elements tell what they are."""
    if pandas := sys.modules.get("pandas"):  # an entry taken from a nullable column
        array = np.where(np.reshape([x is pandas.NA for x in array.flat], array.shape), np.nan, array)
    elements = np.array(array.tolist())
    real = elements.dtype == object and all(isinstance(x, numbers.Real | Decimal | np.bool_) for x in array.flat)
    return array.astype(FLOAT64) if real else elements


def _has_masked_entries(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        if value.dtype == object and type(value) is np.ndarray:
            return _has_masked_entries(list(value.flat))
        return hasattr(value, "mask") and bool(np.ma.is_masked(value))
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | range | memoryview):
        return any(_has_masked_entries(part) for part in value if not isinstance(part, int | float))
    return False


def as_array(name: str, value: Any, allow_complex: bool = False) -> Array:
    """A plain NumPy or CuPy array of bools or numbers, sharing memory with `value` where it can."""
    array: Array = value if type(value) is np.ndarray and value.dtype != object else _from_foreign(name, value)
    dtype = array.dtype
    if dtype.kind in "biuf" and dtype.char != "g":
        return array
    if dtype.kind == "c" and on_gpu(array):
        raise TypeError(f"{name} is {dtype}, and complex numbers work on the CPU only: pass {name}.get()")
    if dtype.kind == "c" and not allow_complex:
        hint = ", or make the factors or the model complex" if name in _SAMPLES else ""
        raise TypeError(f"{name} is {dtype}, but has to be real here: pass real values{hint}")
    if dtype.char in "FD":
        return array
    if dtype.kind in "fc":
        wide = FLOAT64 if dtype.kind == "f" else COMPLEX128
        raise TypeError(f"{name} is long double, and would lose precision: cast it to {wide} first")
    if name == "index":
        raise TypeError(f"index must hold integers, but has dtype {dtype}: number the keys from 0")
    raise TypeError(f"{name} must hold real numbers, but has dtype {dtype}: convert it to float32 or float64")


def working_dtype(array: Array) -> np.dtype[Any]:
    if array.dtype.kind == "c":
        return COMPLEX64 if array.dtype.itemsize == 8 else COMPLEX128
    return FLOAT32 if array.dtype.kind == "f" and array.dtype.itemsize <= 4 else FLOAT64


def as_floats(name: str, value: Any, dtype: np.dtype[Any] | None = None) -> Array:
    """`value` in `dtype`, by default the real type that suits it."""
    array = as_array(name, value, dtype is not None and dtype.kind == "c")
    return cast(array, working_dtype(array) if dtype is None else dtype)
