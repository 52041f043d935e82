"""Keeps Ctrl-C and a lack of memory from stopping a change to several arrays halfway."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

LARGE = 1 << 22  # bytes touched, from which a change is slow enough to hide the cost of guarding it
_UNGUARDED = contextlib.nullcontext()


def indivisible(xp: Any, touched: int, temporary: int) -> AbstractContextManager[None]:
    """For a single pass over `touched` bytes, with at most `temporary` more in use at a time.

    If those cannot be had, the block does not start. Ctrl-C waits until it ends.
    """
    return _guarded(temporary) if xp is np and touched + temporary >= LARGE else _UNGUARDED


@contextlib.contextmanager
def _guarded(temporary: int) -> Iterator[None]:
    np.empty(temporary, np.uint8)
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])
