"""The two cases in which a table's labels count. Otherwise data are matched by position."""

import sys
import warnings
from typing import Any

Labels = tuple[str, ...] | None


def column_labels(table: Any) -> Labels:
    """Those of a frame, if they are distinct strings."""
    labels = tuple(getattr(table, "columns", ()))
    if labels and all(isinstance(label, str) for label in labels) and len(set(labels)) == len(labels):
        return tuple(map(str, labels))
    return None


def _reordered(labels: Labels, known: Labels) -> bool:
    return labels is not None and known is not None and labels != known and set(labels) == set(known)


def in_known_order(table: Any, known: Labels) -> Any:
    return table[list(known)] if known and _reordered(column_labels(table), known) else table


def joined(own: Labels, other: Labels, name: str = "other") -> Labels:
    """The labels of a model that takes in another's items or data."""
    if _reordered(other, own):
        raise ValueError(
            f"{name} has learned its columns in the order {other}, but this model in the order {own}: "
            "give both models their columns in one order"
        )
    return own or other


def check_labels(value: Any, dim: int) -> Labels:
    """Those of a saved model."""
    if value is None:
        return None
    if not (
        isinstance(value, list | tuple) and all(type(x) is str for x in value) and len(set(value)) == len(value) == dim
    ):
        raise ValueError(f"labels must be {dim} distinct strings, but are {value!r}")
    return tuple(value)


def warn_of_other_row_order(name: str, table: Any, **others: Any) -> None:
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(table, pandas.DataFrame):
        return
    rows = table.index
    for other, value in others.items():
        if not isinstance(value, pandas.Series | pandas.DataFrame) or value.index.equals(rows):
            continue
        if len(value) == len(rows) and set(value.index) == set(rows):
            warnings.warn(
                f"{other} has the index of {name} in another order, and cholup pairs rows by position. To pair them by "
                f"label, pass {other}.reindex({name}.index); to pair them by position, pass {other}.to_numpy()",
                UserWarning,
                stacklevel=5,
            )
