"""Turns the tables and columns of pandas, polars and Arrow into arrays, with NaN for what is missing.

None of those libraries is imported: a value can only be from one that is loaded already.
"""

import sys
from typing import Any

import numpy as np

from .._core.arrays import FLOAT32, FLOAT64, Array

LISTS = list, tuple


def from_table(name: str, value: Any) -> Any:
    """An array, if NumPy's own reading of `value` would lose nulls or give objects. Otherwise `value`."""
    pandas, polars, arrow = (sys.modules.get(library) for library in ("pandas", "polars", "pyarrow"))
    if pandas and isinstance(
        value, pandas.DataFrame | pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray
    ):
        return _from_pandas(pandas, name, value)
    if polars and isinstance(value, polars.DataFrame | polars.Series):
        return _from_polars(polars, name, value)
    if arrow and isinstance(value, arrow.Table | arrow.RecordBatch):
        columns = zip(value.column_names, value.columns, strict=True)
        return _side_by_side([_from_arrow(arrow, name, column, label) for label, column in columns], len(value))
    if arrow and isinstance(value, arrow.Array | arrow.ChunkedArray) and not arrow.types.is_nested(value.type):
        return _from_arrow(arrow, name, value)
    if arrow and isinstance(value, arrow.Scalar):
        return value.as_py() if value.is_valid else np.nan
    return value


def holds_arrays_of_a_library(value: Any) -> bool:
    """Whether `value` is a list, of any depth, that starts with a table, a Series or a tensor."""
    first = value
    while isinstance(first, LISTS) and first:
        first = first[0]
    return first is not value and hasattr(first, "__array__") and not isinstance(first, np.ndarray | np.generic)


def _side_by_side(columns: list[Array], rows: int) -> Array:
    return np.stack(columns).T if columns else np.empty((rows, 0))


def _from_arrow(arrow: Any, name: str, column: Any, label: str | None = None) -> Array:
    types = arrow.types
    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if types.is_decimal(kind):  # by way of text, since the direct cast is not rounded correctly
        column = column.cast(arrow.large_string()).cast(arrow.float64())
    elif types.is_null(kind) or (column.null_count and (types.is_integer(kind) or types.is_boolean(kind))):
        column = column.cast(arrow.float64(), safe=False)
    elif not (types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind)):
        which = "it" if label is None else f"its column {label!r}"
        raise TypeError(f"{name} must hold real numbers, but {which} is {kind}: encode it")
    return np.asarray(column)


def _from_polars(polars: Any, name: str, value: Any) -> Any:
    if isinstance(value, polars.Series) and value.dtype in (polars.List, polars.Array):
        return value
    kinds = value.schema if isinstance(value, polars.DataFrame) else {value.name: value.dtype}
    for column, kind in kinds.items():
        if not (kind.is_numeric() or kind in (polars.Boolean, polars.Null)):
            raise TypeError(f"{name} must hold real numbers, but its column {column!r} is {kind}: encode it")
    plain = len(set(kinds.values())) == 1 and (kind.is_float() or kind.is_integer() or kind == polars.Boolean)
    plain = plain and not str(kind).endswith("128")  # NumPy has no such integers
    if plain and (array := value.to_numpy()).dtype != object and (kind.is_float() or array.dtype != FLOAT32):
        return array
    return value.cast(polars.Float64).to_numpy()


def _from_pandas(pandas: Any, name: str, value: Any) -> Any:
    framed, arrow = isinstance(value, pandas.DataFrame), sys.modules.get("pyarrow")
    kinds = list(value.dtypes) if framed else [value.dtype]
    if arrow and any(isinstance(getattr(kind, "pyarrow_dtype", None), arrow.DictionaryType) for kind in kinds):
        if not framed:
            return _from_arrow(arrow, name, arrow.array(value))
        return _side_by_side([np.asarray(from_table(name, column)) for _, column in value.items()], len(value))
    if not framed and (array := np.asarray(value)).dtype != object:
        return array
    if framed and len(set(kinds)) == 1 and isinstance(kinds[0], np.dtype) and kinds[0].kind != "O":
        return value.to_numpy()
    if times := [kind for kind in kinds if kind.kind in "mM"]:
        raise TypeError(f"{name} must hold real numbers, but has a column of {times[0]}: encode it")
    if all(pandas.api.types.is_numeric_dtype(kind) or kind.kind == "b" for kind in kinds):
        sizes = [getattr(kind, "subtype", kind).itemsize for kind in kinds if kind.kind == "f"]
        # By size, since on some platforms long double is float64.
        if any(kind.kind == "c" for kind in kinds) or any(size > FLOAT64.itemsize for size in sizes):
            return value.to_numpy()
        single = len(sizes) == len(kinds) and all(size <= FLOAT32.itemsize for size in sizes)
        return value.to_numpy(FLOAT32 if single else FLOAT64, na_value=np.nan)
    objects = value.to_numpy(object)  # `na_value` fails for some Arrow types
    return np.where(pandas.isna(objects), np.nan, objects) if objects.size else objects.astype(FLOAT64)


def with_nan_for_missing(objects: Array) -> Array:
    """For entries that were taken from a nullable column."""
    if pandas := sys.modules.get("pandas"):
        return np.where(np.reshape([x is pandas.NA for x in objects.flat], objects.shape), np.nan, objects)
    return objects
