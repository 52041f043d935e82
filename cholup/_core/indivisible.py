"""Keeps signals from stopping a change halfway, where it takes several launches on a GPU."""

import contextlib
import ctypes
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

_SIGNALS = signal.valid_signals()
_LIBC = ctypes.CDLL(None) if os.name == "posix" else None


def _set_python_handler(number: int, handler: Any) -> None:
    """`signal.signal` alone would also displace a handler that an extension, such as polars, has set below Python."""
    action = ctypes.create_string_buffer(1024)  # room for any system's struct sigaction
    if _LIBC:
        _LIBC.sigaction(number, None, action)
    try:
        signal.signal(number, handler)
    finally:
        if _LIBC:
            _LIBC.sigaction(number, action, None)


@contextlib.contextmanager
def held_signals() -> Iterator[None]:
    """Python's signal handlers, Ctrl-C's among them, wait until the block ends."""
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    handlers: dict[int, Any] = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    held: dict[int, Any] = {}
    try:
        for number in handlers:
            _set_python_handler(number, held.__setitem__)
        yield
    finally:
        for number, handler in handlers.items():
            _set_python_handler(number, handler)
        for number, frame in held.items():
            handlers[number](number, frame)
