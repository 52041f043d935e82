"""The names under which pickles find cholup's objects."""

import sys
from typing import Any

# Released pickles name these modules by the path on the left.
_MOVED = {
    "_bank": "_factors.bank",
    "_online_op": "_factors.online_op",
    "_resize": "_factors.resize",
    "_solves": "_factors.solves",
    "_storage": "_saving.state",
    "_updates": "_factors.updates",
}


def keep_former_paths() -> None:
    for former, present in _MOVED.items():
        sys.modules[f"cholup.{former}"] = sys.modules[f"cholup.{present}"]


def publish(module: dict[str, Any]) -> None:
    """Give what a public module exports that module's name, so that new pickles hold no private one."""
    for name in module["__all__"]:
        if callable(module[name]):
            module[name].__module__ = module["__name__"]
