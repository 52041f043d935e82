"""Checks an argument that chooses among names, as `record` does."""

from typing import Any


def check_names(argument: str, value: Any, valid: tuple[str, ...], owner: object) -> tuple[str, ...]:
    """One name or several, as a tuple. The `argument` is also the verb for what `owner` does with them."""
    try:
        names = (value,) if isinstance(value, str) else tuple(value)
    except TypeError:
        raise TypeError(f"{argument} must be a name or a sequence of names, but is {value!r}") from None
    for name in names:
        if not isinstance(name, str) or name not in valid:
            listed = ", ".join(map(repr, valid))
            raise ValueError(f"{argument} holds {name!r}, but a {type(owner).__name__} can {argument} only {listed}")
    return names
