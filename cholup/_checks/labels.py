"""The labels of tables. A model matches columns by name. Rows pair by position, unless their labels forbid it."""

import sys
from typing import Any, NamedTuple, Self

import numpy as np

from .._core.arrays import Array
from .conversion import as_array
from .tables import holds_arrays_of_a_library

Labels = tuple[str, ...] | tuple[int, ...] | None


class ColumnLabels(NamedTuple):
    """Those that a model knows, of `x` and of `y`. The fields are named as in its saved settings."""

    labels: Labels = None
    target_labels: Labels = None

    @classmethod
    def from_saved(cls, settings: dict[str, Any]) -> Self:
        counts = settings["dim"], settings.get("targets")
        return cls(*(_check_saved(name, settings.get(name), n) for name, n in zip(cls._fields, counts, strict=True)))

    def joined(self, other: Self, name: str) -> Self:
        """Those of a model that takes in another's items or data."""
        for noun, own, theirs in zip(("columns", "targets"), self, other, strict=True):
            if own and theirs and own != theirs:
                raise ValueError(
                    f"{name} has learned the {noun} {theirs}, but this model {own}: give both models the same {noun} "
                    "in one order, or to pair them by position, give one of them its tables with .to_numpy()"
                )
        return type(self)(*(own or theirs for own, theirs in zip(self, other, strict=True)))


def _check_saved(name: str, value: Any, count: int | None) -> Labels:
    if value is None:
        return None
    if not isinstance(value, list | tuple) or len(value) != count or not (labels := _as_labels(tuple(value))):
        raise ValueError(f"{name} must be {count} distinct strings or integers, but are {value!r}")
    return labels


def _as_labels(names: tuple[Any, ...]) -> Labels:
    """The names as plain strings or plain integers, if they are all one of those, and distinct."""
    labels: Labels = None
    if all(isinstance(name, str) for name in names):
        labels = tuple(map(str.__str__, names))
    elif all(isinstance(name, int | np.integer) and not isinstance(name, bool) for name in names):
        labels = tuple(map(int, names))
    return labels if labels and len(set(labels)) == len(labels) else None


def _names(value: Any) -> tuple[tuple[Any, ...], bool]:
    """The names along the last axis, and whether they are surely meant as names of variables."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Series):  # a row of a table; or lags, which have times or row numbers
        names = tuple(value.index.tolist()) if value.index.dtype.kind not in "mM" else ()
        return names, any(isinstance(name, str) for name in names)
    # The type is asked, since some tables have their columns as attributes.
    attribute = "column_names" if hasattr(type(value), "column_names") else "columns"
    columns = getattr(value, attribute) if hasattr(type(value), attribute) else ()
    names = tuple(columns.tolist() if hasattr(columns, "tolist") else columns)
    return names, bool(names) and _as_labels(names) != tuple(range(len(names)))


def match_columns(name: str, value: Any, known: Labels) -> tuple[Any, Labels]:
    """`value` with its columns in the known order, and the labels that a model would know once it had learned it."""
    if type(value) is np.ndarray:
        return value, known
    if holds_arrays_of_a_library(value):
        parts = []
        for part in value:
            matched, known = match_columns(name, part, known)
            parts.append(matched)
        return parts, known
    names, meant = _names(value)
    if known is None:
        return value, _as_labels(names) if meant else None
    if (labels := _as_labels(names)) == known:
        return value, known
    if labels and set(labels) == set(known):
        places: dict[Any, int] = {label: place for place, label in enumerate(labels)}
        return as_array(name, value, allow_complex=True)[..., [places[label] for label in known]], known
    if meant:
        raise ValueError(
            f"{name} has other labels than the model has learned ({_difference(names, known)}): select the model's "
            f"columns, or to pair them by position, pass {name}.to_numpy() (for Arrow, np.asarray({name}))"
        )
    return value, known


def _difference(names: tuple[Any, ...], known: tuple[Any, ...]) -> str:
    given, learned = set(names), set(known)
    missing, new = [label for label in known if label not in given], [label for label in names if label not in learned]
    return f"missing: {missing}; new: {new}" + ("; some are repeated" if len(given) < len(names) else "")


def check_row_order(name: str, table: Any, others: dict[str, Any]) -> None:
    """Refuse an argument that has the table's row labels in another order."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(table, pandas.DataFrame):
        return
    for other, value in others.items():
        if isinstance(value, pandas.Series | pandas.DataFrame) and _is_reordered(pandas, value.index, table.index):
            raise ValueError(
                f"{other} has the row labels of {name} in another order. To pair the rows by label, pass "
                f"{other}.loc[{name}.index]; to pair them by position, pass {other}.to_numpy()"
            )


def _is_reordered(pandas: Any, own: Any, rows: Any) -> bool:
    if len(own) != len(rows) or own.nlevels != rows.nlevels or own.equals(rows):
        return False
    if all(index.dtype.kind in "iufmM" and index.is_monotonic_increasing for index in (own, rows)):  # lagged data
        return False
    # `equals` also tells dtypes and time zones apart, so number the labels of both alike, level by level.
    codes: Array = np.zeros(2 * len(rows), np.int64)
    for level in range(rows.nlevels):
        first, second = (_in_utc(index.get_level_values(level)) for index in (own, rows))
        numbers, distinct = first.append(second).factorize(use_na_sentinel=False)
        codes = pandas.factorize(codes * len(distinct) + numbers)[0] if level else numbers
    first, second = codes.reshape(2, -1)
    return not np.array_equal(first, second) and np.array_equal(np.bincount(first), np.bincount(second))


def _in_utc(index: Any) -> Any:
    """Times of two zones would be joined as objects, one by one."""
    return index if getattr(index, "tz", None) is None else index.tz_convert("UTC")
