"""Locks that a forked child can take, whichever of the parent's threads held them."""

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator


class Lockable:
    """Base of the objects whose calls take turns."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _alive.add(self)


@contextlib.contextmanager
def both_locks(first: Lockable, second: Lockable) -> Iterator[None]:
    """Take them in one order, so that two objects that use each other cannot deadlock."""
    first, second = sorted((first, second), key=id)
    with first._lock, second._lock:
        yield


_alive: "weakref.WeakSet[Lockable]" = weakref.WeakSet()


def _renew_locks() -> None:
    for owner in list(_alive):
        owner._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
