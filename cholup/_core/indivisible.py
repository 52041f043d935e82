"""Keeps signals and a lack of memory from stopping a change to several arrays halfway."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

LARGE = 1 << 22  # bytes touched, from which a change is slow enough to hide the cost of guarding it
_SIGNALS = signal.valid_signals()
_UNGUARDED = contextlib.nullcontext()


def indivisible(xp: Any, touched: int, temporary: int) -> AbstractContextManager[None]:
    """For a single pass over `touched` bytes, with at most `temporary` more in use at a time.

    If those cannot be had, the block does not start. Ctrl-C waits until it ends.
    """
    return _guarded(temporary) if xp is np and touched + temporary >= LARGE else _UNGUARDED


def _guarded(temporary: int) -> AbstractContextManager[None]:
    np.empty(temporary, np.uint8)
    return held_signals()


@contextlib.contextmanager
def held_signals() -> Iterator[None]:
    """Python's signal handlers, Ctrl-C's among them, wait until the block ends."""
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    handlers: dict[int, Any] = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    held: dict[int, Any] = {}
    try:
        for number in handlers:
            signal.signal(number, held.__setitem__)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in held.items():
            handlers[number](number, frame)
