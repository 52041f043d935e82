"""A model matches a frame with its own column labels by name. All other data are matched by position."""

from typing import Any

from .._checks.samples import warn_of_other_column_order

Labels = tuple[str, ...] | None


def column_labels(table: Any) -> Labels:
    """Those of a frame, if they are distinct strings."""
    labels = tuple(table.columns) if hasattr(type(table), "columns") else ()  # a Series has its entries as attributes
    if labels and all(isinstance(label, str) for label in labels) and len(set(labels)) == len(labels):
        return tuple(map(str, labels))
    return None


def _reordered(labels: Labels, known: Labels) -> bool:
    return labels is not None and known is not None and labels != known and set(labels) == set(known)


def in_known_order(table: Any, known: Labels) -> Any:
    if not known:
        return table
    warn_of_other_column_order(table, known)
    return table[list(known)] if _reordered(column_labels(table), known) else table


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
