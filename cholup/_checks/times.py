"""Half-lives and times, from whichever library.

A time becomes a complex128, whose real part is the nearest float and whose imaginary part is the rest. That holds any
64-bit integer exactly, and any date in nanoseconds since 1970 UTC. A missing time is NaN.
"""

import datetime
import math
import numbers
import sys
from typing import Any

import numpy as np

from .._core.arrays import COMPLEX128, FLOAT64, Array
from .arguments import check_number
from .conversion import as_array
from .tables import LISTS, holds_arrays_of_a_library

Halflife = float | np.timedelta64 | None
SECOND, DAY = 10**9, 86_400 * 10**9
NANOSECONDS = {"W": 7 * DAY, "D": DAY, "h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND}  # by NumPy's names
NANOSECONDS |= {"ms": 10**6, "us": 10**3, "ns": 1}
_FINER_THAN_MICROSECONDS = "ns", "ps", "fs", "as"
_EPOCH, _MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)


def in_nanoseconds(span: Any) -> int | None:
    """A timedelta of Python, pandas or NumPy as an integer, which cannot overflow. None if it has no fixed length."""
    if hasattr(span, "to_timedelta64"):  # pandas' kind, which is finer than Python's
        span = span.to_timedelta64()
    if isinstance(span, datetime.timedelta):
        return span // _MICROSECOND * 1000
    unit, multiple = np.datetime_data(span.dtype)
    return int(span.astype(np.int64)) * multiple * NANOSECONDS[unit] if unit in NANOSECONDS else None


def check_halflife(value: Any) -> Halflife:
    """A timedelta comes in microseconds, which reach further, unless it needs nanoseconds."""
    if value is None:
        return None
    if isinstance(value, str):
        raise TypeError(f"halflife is text, but must be a number or a timedelta: pass pandas.Timedelta({value!r})")
    dated = isinstance(value, datetime.timedelta | np.timedelta64)
    length = in_nanoseconds(value) if dated else check_number("halflife", value, FLOAT64)
    if length is None:
        raise ValueError(f"halflife is {value!r}, which has no fixed length: give it in a unit from weeks to ns")
    if length <= 0:
        raise ValueError(f"halflife must be positive, but is {value!r}; None forgets nothing")
    if isinstance(length, float):
        return length
    if (ticks := length if length % 1000 else length // 1000) >= 2**63:
        raise ValueError(f"halflife is {value!r}, which is too long: check its unit; None forgets nothing")
    return np.timedelta64(ticks, "ns" if length % 1000 else "us")


def in_units_of_time(halflife: Halflife) -> float:
    if not isinstance(halflife, np.timedelta64):
        return halflife or 0.0
    return float(halflife.astype(np.int64)) * (1000 if halflife.dtype == "m8[us]" else 1)


def check_times(value: Any, dated: bool) -> Array:
    """`dated` says whether the half-life is a timedelta. Dates with no zone are taken as UTC."""
    pandas, polars, arrow = (sys.modules.get(library) for library in ("pandas", "polars", "pyarrow"))
    if holds_arrays_of_a_library(value):
        return np.array([check_times(part, dated) for part in value])
    if pandas and isinstance(value, pandas.DataFrame):
        return check_times([column for _, column in value.items()], dated).T
    if (polars and isinstance(value, polars.DataFrame)) or (
        arrow and isinstance(value, arrow.Table | arrow.RecordBatch)
    ):
        return check_times([value[name] for name in getattr(value, "column_names", value.columns)], dated).T
    if arrow and isinstance(value, arrow.Scalar):
        return check_times(arrow.repeat(value, 1), dated).reshape(())
    missing = None
    if pandas and isinstance(value, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        value, missing = _from_pandas(pandas, value)
    elif polars and isinstance(value, polars.Series):
        value, missing = _from_polars(value)
    elif arrow and isinstance(value, arrow.Array | arrow.ChunkedArray):
        value, missing = _from_arrow(arrow, value)
    elif hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
        value, missing = value.data, np.ma.getmaskarray(value)
    times = _from_array(_as_array(value), dated)
    if missing is not None:
        times[missing] = np.nan
    return times


# Integers keep their type, and say separately which are missing, since floats would round them.


def _from_pandas(pandas: Any, column: Any) -> tuple[Any, Array | None]:
    kind = column.dtype
    if isinstance(kind, pandas.ArrowDtype):
        return _from_arrow(arrow := sys.modules["pyarrow"], arrow.array(column))
    if isinstance(kind, pandas.DatetimeTZDtype):
        return pandas.DatetimeIndex(column).tz_convert(None).to_numpy(), None
    if kind.kind in "iuf" and hasattr(kind, "numpy_dtype"):
        return column.to_numpy(kind.numpy_dtype, na_value=0), np.asarray(column.isna())
    return np.asarray(column if isinstance(kind, np.dtype) else column.astype(object)), None


def _from_polars(column: Any) -> tuple[Any, Array | None]:
    if column.dtype.is_integer() and not str(column.dtype).endswith("128"):
        return column.fill_null(0).to_numpy(), column.is_null().to_numpy()
    return column.to_list() if column.dtype.is_integer() else column.to_numpy(), None


def _from_arrow(arrow: Any, column: Any) -> tuple[Any, Array | None]:
    if arrow.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if arrow.types.is_integer(column.type):
        return np.asarray(column.fill_null(0)), np.asarray(column.is_null())
    return np.asarray(column), None


def _as_array(value: Any) -> Array:
    if not isinstance(value, (*LISTS, np.ndarray, np.generic, str, datetime.date, datetime.timedelta)):
        return np.array(value) if type(value).__name__ in ("NAType", "Period") else as_array("times", value)
    try:
        array: Array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"times is not a regular array: {error}") from None
    rounded = isinstance(value, LISTS) and array.dtype.kind == "f" and (np.abs(array) >= 2.0**53).any()
    return np.array(value, object) if rounded else array


def _check_kind(is_date: bool, dated: bool) -> None:
    if is_date and not dated:
        raise TypeError("times holds datetimes, but halflife is a number: make the model with a timedelta as halflife")
    if dated and not is_date:
        raise TypeError("times holds numbers, but halflife is a timedelta: pass datetimes, or make halflife a number")


def _from_array(array: Array, dated: bool) -> Array:
    kind = array.dtype.kind
    if kind == "O" or not array.size:
        return np.array([_from_object(each, dated) for each in array.flat], COMPLEX128).reshape(array.shape)
    if kind in "UST":
        raise TypeError("times holds text: parse it first, with pandas.to_datetime or .astype('datetime64[ns]')")
    if kind == "m":
        raise TypeError("times holds timedeltas: add them to a starting datetime, or divide them by a unit")
    if kind not in "iufM":
        raise TypeError(f"times must hold numbers or datetimes, but has dtype {array.dtype}: convert it")
    if kind != "f" or not (dated and np.isnan(array).all()):  # NaN stands for a missing date too
        _check_kind(kind == "M", dated)
    if kind == "f":
        return as_array("times", array).astype(COMPLEX128)
    if kind != "M":
        return _from_ticks(array.astype(np.uint64 if kind == "u" else np.int64, copy=False), 1.0)
    fine = np.datetime_data(array.dtype)[0] in _FINER_THAN_MICROSECONDS
    ticks, missing = array.astype("M8[ns]" if fine else "M8[us]", copy=False), np.isnat(array)
    if not fine and ticks is not array and not ((ticks.astype(array.dtype) == array) | missing).all():
        raise ValueError(f"times holds dates over 290,000 years away: check that its unit is that of {array.dtype}")
    times = _from_ticks(ticks.view(np.int64), 1.0 if fine else 1000.0)
    times[missing] = np.nan
    return times


def _from_ticks(ticks: Array, length: float) -> Array:
    """Each half of an integer has an exact product with the length, and the rounding of their sum is exact too."""
    low, high = (ticks & 0xFFFFFFFF) * length, (ticks >> 32) * (length * 2.0**32)
    times = np.empty(ticks.shape, COMPLEX128)
    times.real = high + low
    times.imag = low - (times.real - high)
    return times


def _from_object(value: Any, dated: bool) -> complex:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return math.nan
    if isinstance(value, datetime.date):
        _check_kind(True, dated)
        if hasattr(value, "to_datetime64"):  # pandas', which has nanoseconds
            return complex(_from_array(np.asarray(value.to_datetime64()), dated))
        moment = value if isinstance(value, datetime.datetime) else datetime.datetime.combine(value, datetime.time())
        since = moment.replace(tzinfo=None) - _EPOCH - (moment.utcoffset() or datetime.timedelta())
        whole = since // _MICROSECOND * 1000
    elif isinstance(value, int) and not isinstance(value, bool):
        _check_kind(False, dated)
        whole = value
    elif isinstance(value, str | np.generic | float):
        return complex(_from_array(np.asarray(value), dated))
    elif isinstance(value, numbers.Number):
        return complex(_from_array(as_array("times", value), dated))
    else:
        raise TypeError(f"times must hold numbers or datetimes, but holds a {type(value).__name__}: convert it")
    return complex(float(whole), whole - int(float(whole)))


def as_dates(high: Array, low: Array) -> Array:
    """From the two parts, with NaT for NaN; in microseconds if some lie beyond the reach of nanoseconds."""
    missing = np.isnan(high)
    high = np.where(missing, 0, high)
    if (np.abs(high) < 2.0**63).all():
        dates = np.array(high.astype(np.int64) + low.astype(np.int64)).view("M8[ns]")
    else:
        ticks = [(int(first) + int(rest)) // 1000 for first, rest in zip(high.flat, low.flat, strict=True)]
        dates = np.array(ticks, "M8[us]").reshape(high.shape)
    dates[missing] = "NaT"
    return dates
