"""Attributes of the public classes, and those that a user's subclass adds."""

import contextlib
import io
import pickle
from typing import TYPE_CHECKING, Any


class _ReadOnly(property):
    """A property that a subclass may assign, as it could before cholup had the name. That changes no setting."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is not None and self.name in instance.__dict__:
            return instance.__dict__[self.name]
        return super().__get__(instance, owner)

    def __set__(self, instance: Any, value: Any) -> None:
        if type(instance).__module__ == "cholup":
            raise AttributeError(f"{self.name} is read-only: to change a setting, make a new {type(instance).__name__}")
        instance.__dict__[self.name] = value

    def __delete__(self, instance: Any) -> None:
        if instance.__dict__.pop(self.name, self) is self:
            raise AttributeError(f"{self.name} is read-only")


if TYPE_CHECKING:
    read_only = property
else:
    read_only = _ReadOnly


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
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
