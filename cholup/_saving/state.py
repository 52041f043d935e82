"""One versioned state for banks and models, behind `save`, `load`, pickling and `copy`.

A state is the object's settings and a few arrays, with the batch axes in front. It says nothing of layouts.
"""

import copy
import json
import os
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Self

import numpy as np

from .._checks.arguments import check_batch
from .._core.arrays import Array, to_host
from .._core.attributes import own_attributes, set_attributes
from .._core.locks import Lockable
from .._core.summaries import Layout
from .._devices import launcher_named
from . import npz

FORMAT_VERSION = 3
Settings = dict[str, Any]


def _check_version(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{what} was saved in format {version} by a newer cholup, and this one reads up to format "
            f"{FORMAT_VERSION}: upgrade cholup"
        )


class Saveable(Lockable):
    """Base of banks and models."""

    _KINDS: ClassVar[dict[str, type["Saveable"]]] = {}
    _KIND: ClassVar[str]
    _PRIVATE: ClassVar[frozenset[str]] = frozenset({"_lock"})
    """The attributes that `_restore` sets. Any others are a subclass's own."""
    _HOST_ONLY: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if cls.__module__ == "cholup":  # the public classes; a user's subclass is saved as its base
            cls._KIND, cls._KINDS[cls.__name__] = cls.__name__, cls

    @property
    def device(self) -> str:
        raise NotImplementedError

    @classmethod
    def _layout(cls, settings: Settings, version: int) -> Layout:
        """Check the settings, and say what arrays go with them in that format, without allocating any."""
        raise NotImplementedError

    @classmethod
    def _shared_entries(cls, settings: Settings) -> set[str]:
        """Those of the arrays that all items share, which lack the batch's axes."""
        return set()

    def _working(self, **arguments: Any) -> AbstractContextManager[Any]:
        """Check that the arguments are on the object's device, and hold that device and the lock."""
        raise NotImplementedError

    def _snapshot(self) -> tuple[Settings, dict[str, Array]]:
        """The state, with copies of the arrays on the object's device."""
        raise NotImplementedError

    def _restore(self, settings: Settings, arrays: dict[str, Array], device: str) -> None:
        raise NotImplementedError

    def _state(self) -> tuple[Settings, dict[str, Array]]:
        with self._working():
            settings, arrays = self._snapshot()
            return settings, {name: to_host(array) for name, array in arrays.items()}

    @classmethod
    def _from_state(cls, settings: Settings, arrays: dict[str, Array], device: str = "cpu") -> Self:
        restored = cls.__new__(cls)
        restored._restore(settings, arrays, device)
        return restored

    def copy(self) -> Self:
        """Return an independent copy, on the same device."""
        with self._working():
            twin = self._from_state(*self._snapshot(), self.device)
        return twin._with_attributes_of(self)

    def _with_attributes_of(self, source: "Saveable") -> Self:
        """Take copies of its own attributes. What led back to it then leads here."""
        set_attributes(self, copy.deepcopy(source._own_attributes(), {id(source): self}))
        return self

    def _own_attributes(self) -> dict[str, Any]:
        return own_attributes(self, self._PRIVATE, Saveable)

    def save(self, path: npz.FilePath) -> None:
        """Write an `.npz` file at exactly `path`, for `cholup.load`. If that fails, any earlier file stays whole."""
        path = _check_path(path)
        if os.path.exists(path) and not os.path.isfile(path):  # the rename would destroy a pipe or a device
            raise OSError(f"{path} exists and is not a regular file")
        settings, arrays = self._state()
        header = {"format_version": np.int64(FORMAT_VERSION), "kind": self._KIND, "settings": json.dumps(settings)}
        npz.write(path, header | arrays)

    def __getstate__(self) -> dict[str, Any]:
        settings, arrays = self._state()
        state = {"format_version": FORMAT_VERSION, "device": self.device, "settings": settings, "arrays": arrays}
        return state | {"attributes": self._own_attributes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _check_version(state["format_version"], "this pickle")
        self._restore(state["settings"], state["arrays"], state["device"])
        set_attributes(self, state.get("attributes", {}))


def _check_path(path: Any) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be a string or a path, but is a {type(path).__name__}")
    return os.fsdecode(path)


def _foreign(path: str) -> ValueError:
    return ValueError(f"{path} is a foreign file, not one that a cholup bank or model saved")


def _read(archive: npz.Archive, path: str, device: str) -> Saveable:
    version = archive.read("format_version", ())
    if version.dtype.kind not in "iu" or version < 1:
        raise npz.Damage(f"its format version is {version}")
    _check_version(int(version), path)
    if "kind" not in archive.names:
        raise _foreign(path)
    name, text = str(archive.read("kind", ())), str(archive.read("settings", ()))
    if name not in Saveable._KINDS:
        raise npz.Damage(f"it holds a {name!r}, which this cholup does not know")
    kind = Saveable._KINDS[name]
    if kind._HOST_ONLY and device != "cpu":
        raise TypeError(f"{path} holds a {name}, which works on the CPU only: pass device='cpu'")
    try:
        settings = json.loads(text)
        layout, batch = kind._layout(settings, int(version)), check_batch(settings["batch"])
        shared = kind._shared_entries(settings)
        arrays = {
            name: archive.read(name, shape if name in shared else (*batch, *shape), dtype)
            for name, (shape, dtype) in layout.items()
        }
        is_complex = any(array.dtype.kind == "c" for array in arrays.values())
        if device == "cpu" or not (is_complex or "halflife" in settings):
            return kind._from_state(settings, arrays, device)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise npz.Damage(f"its settings or state are invalid ({type(error).__name__}: {error})") from error
    content = "complex numbers, which work" if is_complex else "a model with a halflife, which works"
    raise TypeError(f"{path} holds {content} on the CPU only: pass device='cpu'")


def load(path: npz.FilePath, *, device: str = "cpu") -> Any:
    """Return the bank, model or filter that its `save` method wrote to `path`, on `device`.

    It continues as the saved one would have. Nothing in the file is ever executed.

    Raises
    ------
    ValueError
        If the file is damaged, is not cholup's, or comes from a newer version; the message says which.
    """
    path = _check_path(path)
    launcher_named(device)
    try:
        with npz.opened(path) as archive:
            if archive is None or "format_version" not in archive.names:
                raise _foreign(path)
            return _read(archive, path, device)
    except npz.Damage as damage:
        raise ValueError(f"{path} is damaged or truncated: {damage}") from damage
