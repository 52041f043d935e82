"""The attributes that a user's subclass adds to a bank or a model."""

import contextlib
import io
import pickle
from typing import Any


def own_attributes(instance: Any, private: frozenset[str], base: type) -> dict[str, Any]:
    """Those of the instance's attributes and slots that are not `private`, and can be pickled.

    Instances of `base` among them always can, and are not entered, since they may lead back to this one.
    """

    class Trial(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return 0 if isinstance(value, base) else None

    state = object.__getstate__(instance)
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    found = {}
    for name, value in ((attributes or {}) | slots).items():
        if name not in private:
            with contextlib.suppress(Exception):  # whatever an object's own __reduce__ raises
                Trial(io.BytesIO(), 5, buffer_callback=lambda _: None).dump(value)
                found[name] = value
    return found


def set_attributes(instance: Any, attributes: dict[str, Any]) -> None:
    """A pickle may hold one under the name of a read-only property. That is kept, but only `vars` shows it."""
    for name, value in attributes.items():
        if isinstance(getattr(type(instance), name, None), property):
            vars(instance)[name] = value
        else:
            object.__setattr__(instance, name, value)
