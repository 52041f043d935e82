"""The arguments of `rolling_ols`, checked as far as they can be without the table."""

import datetime
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._checks.arguments import check_flag, check_integer, check_number, check_size
from .._checks.times import NANOSECONDS, in_nanoseconds
from .._core.arrays import FLOAT64

PER_COEFFICIENT = "coef", "stderr", "t"
RECORDS = (*PER_COEFFICIENT, "r2", "sigma", "n_samples", "residual", "forecast")

_SPELLINGS = {  # no bare "m", which some read as minutes and some as months
    "W": "W w week weeks",
    "D": "D d day days",
    "h": "h H hour hours",
    "m": "min minute minutes",
    "s": "s second seconds",
    "ms": "ms",
    "us": "us",
    "ns": "ns",
}
_WRITTEN = {word: NANOSECONDS[unit] for unit, words in _SPELLINGS.items() for word in words.split()}
_TERM = r"\s*(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*"


@dataclass(frozen=True)
class Request:
    y: Hashable
    x: tuple[Hashable, ...]
    by: tuple[Hashable, ...]
    time: Hashable | None
    weight: Hashable | None
    window: int | None
    halflife: float | None
    timed: bool  # whether `window` or `halflife` is in nanoseconds, and not in rows
    intercept: bool
    ridge: float
    min_samples: int
    record: tuple[str, ...]

    @property
    def memory(self) -> str | None:
        """The argument that limits how far back a fit looks."""
        return "window" if self.window else "halflife" if self.halflife else None

    @property
    def columns(self) -> list[Hashable]:
        return [name for name in (self.y, *self.x, *self.by, self.time, self.weight) if name is not None]

    @property
    def terms(self) -> list[str]:
        return ["intercept"] * self.intercept + [str(name) for name in self.x]


def check_request(
    y: Any,
    x: Any,
    by: Any,
    time: Any,
    window: Any,
    halflife: Any,
    weight: Any,
    intercept: Any,
    ridge: Any,
    min_samples: Any,
    record: Any,
) -> Request:
    for argument, name in ("y", y), ("time", time), ("weight", weight):
        _check_name(argument, name)
    x, by, intercept = _names("x", x), _names("by", () if by is None else by), check_flag("intercept", intercept)
    if not x and not intercept:
        raise ValueError("there is nothing to fit: name a column in x, or pass intercept=True")
    if intercept and "intercept" in x:
        raise ValueError("x has a column 'intercept', and intercept=True adds one: rename it, or pass intercept=False")
    if (ridge := check_number("ridge", ridge, FLOAT64)) < 0:
        raise ValueError(f"ridge must not be negative, but is {ridge}")
    record = tuple(dict.fromkeys(_several(record)))
    if not record or any(name not in RECORDS for name in record):
        raise ValueError(f"record must name some of {', '.join(map(repr, RECORDS))}, but is {list(record)}")

    window, halflife, timed = _check_memory(window, halflife, time)
    fewest = len(x) + intercept if min_samples is None else check_size("min_samples", min_samples)
    if window and not timed and fewest > window:
        default = ", the number of coefficients" if min_samples is None else ""
        raise ValueError(
            f"min_samples is {fewest}{default}, which a window of {window} rows cannot reach: "
            "lower min_samples, or lengthen the window"
        )
    return Request(y, x, by, time, weight, window, halflife, timed, intercept, ridge, fewest, record)


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _is_data(value: Any) -> bool:
    """A table, a column or an expression. pandas' table yields its names, which would stand for other values."""
    return hasattr(value, "columns") or hasattr(value, "alias") or nw.dependencies.is_into_series(value)


def _check_name(argument: str, name: Any) -> None:
    if not isinstance(name, Hashable) or getattr(name, "ndim", 0) > 0 or _is_data(name):
        raise TypeError(f"{argument} must be the name of one column, but is a {type(name).__name__}")


def _names(argument: str, value: Any) -> tuple[Hashable, ...]:
    if isinstance(value, set | frozenset):
        raise TypeError(f"{argument} is a set, which has no order: pass a list of names")
    if _is_data(value):
        raise TypeError(
            f"{argument} must be names of columns, but is a {type(value).__name__}: "
            "put the values in the table, and pass a list of their names"
        )
    names, seen = _several(value), set()
    for name in names:
        _check_name(f"each of {argument}", name)
        if str(name) in seen:
            raise ValueError(f"{argument} has {name!r} twice: pass the name of each column once")
        seen.add(str(name))
    return names


def _check_memory(window: Any, halflife: Any, time: Hashable | None) -> tuple[int | None, float | None, bool]:
    if window is not None and halflife is not None:
        raise ValueError("window and halflife exclude each other: pass one of them")
    argument, given = ("halflife", halflife) if window is None else ("window", window)
    if given is None:
        return None, None, False
    length: float
    if timed := isinstance(given, str | datetime.timedelta | np.timedelta64):
        length = _nanoseconds(argument, given)
        if time is None:
            raise ValueError(f"{argument} is {given!r}, which counts time: name a column of dates with time=")
    elif window is None:
        length = check_number(argument, given, FLOAT64)
    else:
        length = check_integer(argument, given, "a whole number of rows, a timedelta or a string such as '365D'")
    if length <= 0:
        raise ValueError(f"{argument} must be positive, but is {given!r}")
    return (None, float(length), timed) if window is None else (int(length), None, timed)


def _nanoseconds(argument: str, span: Any) -> int:
    if not isinstance(span, str):
        if (length := in_nanoseconds(span)) is not None:
            return length
    elif re.fullmatch(f"(?:{_TERM})+", span):
        terms = re.findall(_TERM, span)
        if all(word in _WRITTEN for _, word in terms):
            return round(sum(Fraction(count) * _WRITTEN[word] for count, word in terms))
    raise ValueError(
        f"{argument} is {span!r}, which is no fixed length of time: write it in W, D, h, min, s, ms, us or ns, "
        "such as '365D' for a year, or pass a number to count rows"
    )
