"""How a call says which of its items failed."""

import enum
from collections.abc import Mapping
from typing import Any

import numpy as np

from .arrays import Array, on_gpu, to_host

_ITEMS_NAMED = 5


class Status(enum.IntEnum):
    """The outcome for one item. Status arrays hold these values as int8, and more may be added."""

    OK = 0
    """Done, or skipped."""
    NOT_POSITIVE_DEFINITE = 1
    """Removing weight would not leave a matrix that is positive definite beyond rounding. The item is unchanged."""
    NOT_FINITE = 2
    """A vector or weight holds NaN or infinity. The item is unchanged."""
    SINGULAR = 3
    """A solve met a zero pivot. The item's result is NaN."""
    INVALID_ARGUMENT = 4
    """On a GPU or in JAX only: an array holds a value that the host would refuse. The item is unchanged."""
    BAD_FACTOR = 5
    """The factor already held NaN or infinity, or the true result overflows. The item is undefined."""
    NOT_SYMMETRIC = 6
    """A matrix's two triangles differ by more than rounding."""
    NOT_CONVERGED = 7
    """A fit stopped before it reached a maximum. The item has the best values found."""
    OUT_OF_ORDER = 8
    """A sample's time lies before its item's latest. The item is unchanged."""


Causes = Mapping[Status, str]
"""What an error says of each status."""

_CAUSES = {
    Status.NOT_POSITIVE_DEFINITE: "the matrix would not be positive definite, or by no more than rounding",
    Status.NOT_FINITE: "a sample, vector, weight or time is not finite (NaN, infinity, or too large for the dtype)",
    Status.SINGULAR: (
        "the factor is singular, as it is after too few or collinear samples unless it starts from an init > 0"
    ),
    Status.INVALID_ARGUMENT: "a device array holds an invalid argument",
    Status.BAD_FACTOR: "the result overflows, or the factor or weights held NaN or infinity",
    Status.NOT_SYMMETRIC: "the matrix is not symmetric (or Hermitian): if that is only noise, pass (A + A.mT) / 2",
    Status.NOT_CONVERGED: "the fit stopped short of a maximum, and has the best values found: fit that again to go on",
    Status.OUT_OF_ORDER: "a sample is from before its item's time: sort by time, or merge a model of the late samples",
}


class FactorError(np.linalg.LinAlgError):
    """Some items of a call failed. All the others were completed.

    Attributes
    ----------
    status : ndarray of int8
        The `Status` of every item, or of every sample in a call with `index`.
    result : ndarray or None
        What the call would have returned.
    """

    def __init__(self, message: str, status: Array, result: Any = None) -> None:
        super().__init__(message)
        self.status = status
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.status, self.result), self.__dict__


def _describe(status: Array, noun: str, has_flag: bool, causes: Causes) -> str:
    advice = " Pass return_status=True to get the status instead of this error." if has_flag else ""
    if not status.ndim:
        code = Status(int(status))
        return f"{code.name}: {causes[code]}.{advice}"
    parts = [f"{np.count_nonzero(status)} of {status.size} {noun}s failed."]
    for code, cause in causes.items():
        failed = np.flatnonzero(status == code)
        if failed.size:
            places = np.transpose(np.unravel_index(failed[:_ITEMS_NAMED], status.shape)).tolist()
            named = ", ".join(str(place[0] if status.ndim == 1 else tuple(place)) for place in places)
            more = f" and {failed.size - _ITEMS_NAMED} more" if failed.size > _ITEMS_NAMED else ""
            parts.append(f"{code.name} at {noun}{'s' * (failed.size > 1)} {named}{more}: {cause}.")
    parts.append(f"Any others are done: see this error's .status and .result.{advice}")
    return " ".join(parts)


def any_failed(status: Array) -> bool:
    if on_gpu(status):
        return bool(status.any())
    if status.size > 256:  # counting takes no memory, so no MemoryError can follow an update that succeeded
        return bool(np.count_nonzero(status))
    # Comparing bytes costs a fraction of a NumPy reduction, which small calls would feel.
    return status.tobytes() != bytes(status.size)


def conclude(
    result: Any, status: Array, return_status: bool | None, noun: str = "item", causes: Causes = _CAUSES
) -> Any:
    """What a public call returns, or raises.

    `result` is None for methods that change their object, and `return_status` for calls that have no such flag.
    `causes` replaces the usual ones where this call knows better.
    """
    if return_status:
        return status if result is None else (result, status)
    if any_failed(status):
        message = _describe(to_host(status), noun, return_status is not None, {**_CAUSES, **causes})
        raise FactorError(message, status, result)
    return result
