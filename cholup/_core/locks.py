"""Locks that a forked child can take, whichever of the parent's threads held them."""

import os
import threading
import weakref


class Lockable:
    """Base of the objects whose calls take turns."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _alive.add(self)


_alive: "weakref.WeakSet[Lockable]" = weakref.WeakSet()


def _renew_locks() -> None:
    for owner in list(_alive):
        owner._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
