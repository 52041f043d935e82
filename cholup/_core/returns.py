"""Decorators that tell type checkers what a call returns with and without `return_status`. They change nothing.

A ParamSpec cannot be joined with a keyword, so the other arguments are checked only in calls without that one.
"""

from collections.abc import Callable
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Protocol, Self, TypeVar, cast, overload

from .arrays import Array

P = ParamSpec("P")
Bound = ParamSpec("Bound")
Plain = TypeVar("Plain", covariant=True)
WithStatus = TypeVar("WithStatus", covariant=True)


class StatusCall(Protocol[P, Plain, WithStatus]):
    """A function or method with `return_status`."""

    __name__: str

    @overload
    def __call__(self, *args: Any, return_status: Literal[False], **kwargs: Any) -> Plain: ...
    @overload
    def __call__(self, *args: Any, return_status: Literal[True], **kwargs: Any) -> WithStatus: ...
    @overload
    def __call__(self, *args: Any, return_status: bool, **kwargs: Any) -> Plain | WithStatus: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Plain: ...

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(
        self: "StatusCall[Concatenate[Any, Bound], Plain, WithStatus]", instance: object, owner: type, /
    ) -> "StatusCall[Bound, Plain, WithStatus]": ...


class Returns(Generic[Plain, WithStatus]):
    def __call__(self, function: Callable[P, Any]) -> StatusCall[P, Plain, WithStatus]:
        return cast("StatusCall[P, Plain, WithStatus]", function)


returns_nothing = Returns[None, Array]()
returns_array = Returns[Array, tuple[Array, Array]]()
returns_two_arrays = Returns[tuple[Array, Array], tuple[Array, Array, Array]]()
returns_three_arrays = Returns[tuple[Array, Array, Array], tuple[Array, Array, Array, Array]]()
returns_records = Returns[dict[str, Array], tuple[dict[str, Array], Array]]()
