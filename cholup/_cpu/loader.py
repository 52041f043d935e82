"""Chooses the compiled kernels. That happens once, on import, so Python's import lock makes it thread-safe."""

from __future__ import annotations

import functools
import importlib
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import threads

if TYPE_CHECKING:
    from .gradients import GradientKernels
    from .kalman import KalmanKernels
    from .kernels import FactorKernels, Kernels
    from .models import ModelKernels

ISAS = ("avx512", "avx2", "baseline")  # best first
_REINSTALL = "reinstall cholup for this Python with `pip install --force-reinstall --no-cache-dir <cholup's source>`"


@dataclass(frozen=True)
class Variant:
    """One instruction set's kernels: by real dtype, and the models'. The others load when first needed."""

    isa: str
    kernels: dict[np.dtype[Any], Kernels]
    models: ModelKernels

    def kernels_for(self, dtype: np.dtype[Any]) -> FactorKernels:
        return _load_late(f"_{self.isa}_complex{8 * dtype.itemsize}") if dtype.kind == "c" else self.kernels[dtype]

    def gradients(self) -> GradientKernels:
        return _load_late(f"_{self.isa}_gradients")  # type: ignore[no-any-return]

    def kalman(self) -> KalmanKernels:
        return _load_late(f"_{self.isa}_kalman")  # type: ignore[no-any-return]

    def models_for(self, dtype: np.dtype[Any]) -> ModelKernels:
        return _load_late(f"_{self.isa}_complex_models") if dtype.kind == "c" else self.models


def _import_extension(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}")


@functools.cache
def _load_late(name: str) -> Any:
    try:
        module = _import_extension(name)
    except Exception as error:
        raise _load_error({name: error}) from error
    threads.govern(module)
    return module


def _load_error(failures: dict[str, Exception]) -> ImportError:
    root = Path(__file__).resolve().parents[2]
    if all(isinstance(error, ModuleNotFoundError) for error in failures.values()) and (root / "meson.build").exists():
        fix = (
            f"this is an unbuilt source checkout ({root}). Run `pip install .` there, then start Python in another "
            "folder, or with `python -P`, so that the checkout does not shadow the installed package"
        )
    elif any("numpy" in str(error).replace(str(root), "").lower() for error in failures.values()):
        fix = (
            f"this is a NumPy mismatch: the kernels do not work with NumPy {np.__version__}. "
            f"Run `pip install --upgrade 'numpy>=2'`, or {_REINSTALL}"
        )
    else:
        fix = _REINSTALL
    return ImportError(f"cholup could not load its compiled kernels. Tried:\n{_listed(failures)}\nFix: {fix}.")


def _listed(failures: dict[str, Exception]) -> str:
    return "\n".join(f"  {name}: {type(error).__name__}: {error}" for name, error in failures.items())


def features() -> Any:
    """The small module that knows what was built and what this processor runs."""
    try:
        return _import_extension("_features")
    except Exception as error:
        raise _load_error({"_features": error}) from error


def built_isas() -> list[str]:
    return [isa for isa in ISAS if isa in features().built()]


def available_isas() -> list[str]:
    """The variants that were built and that this processor runs, best first."""
    return [isa for isa in built_isas() if isa in features().supported()]


def load_variant(isa: str) -> Variant:
    """Load one of `available_isas()`."""
    kernels = {np.dtype(name): _import_extension(f"_{isa}_{name}") for name in ("float32", "float64")}
    models = _import_extension(f"_{isa}_models")
    for module in (*kernels.values(), models):
        threads.govern(module)
    return Variant(isa, kernels, models)


def _candidates() -> list[str]:
    available = available_isas()
    forced = os.environ.get("CHOLUP_ISA", "").strip()
    if not forced:
        return available
    if forced in available:
        return [forced]
    if forced not in ISAS:
        reason = f"is unknown: the instruction sets are {', '.join(ISAS)}"
    elif forced not in features().supported():
        reason = "is not supported by this processor or operating system"
    else:
        reason = "is not part of this build"
    raise ImportError(f"CHOLUP_ISA={forced!r} {reason}. Unset it, or set it to one of: {', '.join(available)}.")


def choose_variant() -> Variant:
    """Load the variant that CHOLUP_ISA names, or else the best one that loads."""
    failures: dict[str, Exception] = {}
    for isa in _candidates():
        try:
            variant = load_variant(isa)
        except Exception as error:  # a NumPy mismatch is a ValueError or RuntimeError
            failures[isa] = error
            continue
        if failures:
            message = f"cholup is using its slower {isa} kernels, since these did not load:\n{_listed(failures)}"
            warnings.warn(f"{message}\nFix: {_REINSTALL}.", RuntimeWarning, stacklevel=2)
        return variant
    if not failures:
        failures = {isa: ImportError("this processor does not run it") for isa in built_isas()}
    raise _load_error(failures)


active = choose_variant()
