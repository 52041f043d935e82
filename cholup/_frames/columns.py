"""Reads the columns of a table as arrays: numbers to fit, and integers to group and sort by."""

import difflib
from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._checks.conversion import as_floats
from .._checks.times import NANOSECONDS
from .._core.arrays import FLOAT64, Array


class Ranks(NamedTuple):
    """int64 values that are equal where a column's are, and for times also in the same order."""

    values: Array
    missing: Array
    tick: int | None = None  # the nanoseconds in one unit, unless the column holds plain numbers


def check_present(argument: str, name: Hashable, names: list[Any]) -> None:
    if name not in names:
        close = difflib.get_close_matches(str(name), [str(other) for other in names], 1)
        hint = f"did you mean {close[0]!r}?" if close else f"its columns start with {names[:10]}"
        raise ValueError(f"{argument} names {name!r}, which is not a column of the table: {hint}")


class Column:
    """A column that an argument names. A level of pandas' index serves if no column has the name."""

    def __init__(self, frame: Any, argument: str, name: Hashable) -> None:
        index, self.library = nw.maybe_get_index(frame), nw.get_native_namespace(frame)
        levels = [] if index is None else [level for level in index.names if level is not None]
        check_present(argument, name, [*frame.columns, *levels])
        self.label = f"the column {name!r} ({argument})"
        self.in_pandas, self.in_arrow = index is not None, frame.implementation.is_pyarrow()
        if index is not None and name not in frame.columns:
            self._hold(self.library.Series(index.get_level_values(name)))
        else:
            self.series: Any = frame.get_column(name)

    def _hold(self, native: Any) -> None:
        self.series = nw.from_native(native, series_only=True)

    def numbers(self) -> Array:
        """float64, with NaN for what is missing."""
        values = as_floats(self.label, self.series.to_native(), FLOAT64)
        if values.ndim != 1:
            raise TypeError(f"{self.label} must hold one number in each row, but is {self.series.dtype}: split it")
        if (infinite := np.isinf(values)).any():
            raise ValueError(
                f"{self.label} holds an infinity, first in row {infinite.argmax()}: "
                "replace it with a missing value to leave the row out"
            )
        return values

    def keys(self) -> Ranks:
        self._decode(categories=False)
        kind, native = self.series.dtype, self.series.to_native()
        if kind.is_nested():
            raise TypeError(f"{self.label} must hold one key in each row, but is {kind}: split it into columns")
        if kind.is_integer() or kind.is_float():
            return self._numeric_ranks()
        if self.in_pandas:
            codes = native.factorize()[0].astype(np.int64, copy=False)
            return Ranks(codes, codes < 0)
        if self.in_arrow:
            self._hold(self.library.chunked_array([native.dictionary_encode().combine_chunks().indices]))
        elif kind in (nw.String, nw.Categorical, nw.Enum):
            self._hold((native.cast(self.library.Categorical) if kind == nw.String else native).to_physical())
        else:
            self._hold(native.rank("dense"))
        return self._numeric_ranks()

    def times(self) -> Ranks:
        """Zoned times are given in UTC."""
        self._decode(categories=True)
        if self.in_pandas:
            self._parse_objects()
            if self.zoned:
                return _ticks(self.series.to_native().dt.tz_convert(None))
        kind = self.series.dtype
        if kind.is_numeric():
            return self._numeric_ranks()
        if kind in (nw.Date, nw.Datetime, nw.Duration):
            return _ticks(self.series.to_native())
        if self.series.null_count() == len(self.series) and kind != nw.String:
            return Ranks(np.zeros(len(self.series), np.int64), np.ones(len(self.series), bool), 1)
        held = "text" if kind in (nw.String, nw.Categorical, nw.Enum) else str(kind)
        parse = "pandas.to_datetime" if self.in_pandas else "a cast" if self.in_arrow else ".str.to_datetime()"
        parse = parse if held == "text" else "a cast"
        raise TypeError(
            f"{self.label} must hold dates, datetimes or numbers, but holds {held}: convert it with {parse}"
        )

    @property
    def zoned(self) -> bool:
        if self.in_pandas:  # narwhals does not recognise dateutil's zones
            return hasattr(self.series.to_native().dtype, "tz")
        return getattr(self.series.dtype, "time_zone", None) is not None

    def wall_clock(self) -> Array:
        """What the local clock showed at zoned `times`, in the same unit."""
        if self.in_pandas:
            return _ticks(self.series.to_native().dt.tz_localize(None)).values
        return _ticks(self.series.dt.replace_time_zone(None).to_native()).values

    def _decode(self, categories: bool) -> None:
        """Arrow's dictionaries may repeat a value, or differ between chunks, so their codes are no keys."""
        native = self.series.to_native()
        if self.in_pandas and hasattr(native.dtype, "pyarrow_dtype"):
            import pyarrow

            native, self.library, self.in_pandas, self.in_arrow = pyarrow.array(native), pyarrow, False, True
            self._hold(native if isinstance(native, pyarrow.ChunkedArray) else pyarrow.chunked_array([native]))
            native = self.series.to_native()
        if self.in_arrow and self.library.types.is_dictionary(native.type):
            kind = native.type.value_type
            kind = self.library.large_string() if str(kind) == "string_view" else kind  # Arrow cannot take from views
            chunks = [chunk.dictionary.cast(kind).take(chunk.indices) for chunk in native.chunks]
            self._hold(self.library.chunked_array(chunks, kind))
        elif self.in_arrow and self.library.types.is_date64(native.type):
            self._hold(native.cast(self.library.timestamp("ms")))
        elif self.in_pandas and categories and native.dtype == "category":
            values = native.cat.categories.array.take(native.cat.codes.to_numpy(), allow_fill=True)
            self._hold(self.library.Series(values))

    def _parse_objects(self) -> None:
        """pandas holds periods, Python's dates, and datetimes of several zones in types of their own or as objects."""
        pandas, native = self.library, self.series.to_native()
        if isinstance(native.dtype, pandas.PeriodDtype):
            self._hold(native.dt.to_timestamp())
        elif native.dtype == object:
            present = native.dropna()
            held = pandas.api.types.infer_dtype(present)
            if held in ("date", "datetime", "datetime64"):
                zones = {getattr(value, "tzinfo", None) for value in present}
                if None in zones and len(zones) > 1:
                    raise ValueError(f"{self.label} mixes times with and without a time zone: give them all one")
                self._hold(pandas.to_datetime(native, utc=len(zones) > 1))
            elif held == "timedelta":
                self._hold(pandas.to_timedelta(native))
            elif held in ("integer", "floating", "mixed-integer-float", "decimal"):
                self._hold(native.astype("Int64") if held == "integer" else pandas.Series(self.numbers()))
            elif held == "empty":
                self._hold(pandas.Series(pandas.NaT, native.index, "datetime64[ns]"))

    def _numeric_ranks(self) -> Ranks:
        series = self.series
        if not series.dtype.is_integer():
            numbers = self.numbers() + 0.0  # which makes one value of the two zeros
            bits = numbers.view(np.int64)
            return Ranks(np.where(bits < 0, bits ^ (2**63 - 1), bits), np.isnan(numbers))
        missing = series.is_null().to_numpy() if series.null_count() else np.zeros(len(series), bool)
        if series.dtype in (nw.Int128, nw.UInt128):
            series = series.rank("dense")
        values = (series.fill_null(0) if missing.any() else series).to_numpy()
        if values.dtype == np.uint64:
            values = values ^ np.uint64(2**63)
        return Ranks(values.astype(np.int64, copy=False), missing)


def _ticks(native: Any) -> Ranks:
    times = np.asarray(native)
    return Ranks(times.view(np.int64), np.isnat(times), NANOSECONDS[np.datetime_data(times.dtype)[0]])
