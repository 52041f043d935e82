"""Keeps a call's arrays on one device, and picks that device's launcher."""

import contextlib
import importlib
import sys
from typing import Any, Protocol

import numpy as np

from ._core.arrays import Array, Shape, on_gpu
from ._core.jobs import Rows, Samples, Step
from ._core.packed import Factors, Packed, storage
from ._core.summaries import Design, Summaries
from ._cpu import launcher as cpu
from ._cpu.summaries import HostSummaries

_ON_THE_HOST = contextlib.nullcontext()


class Launcher(Protocol):
    """What each back end provides. All but `allocate`, `solve` and `multiply` work in place; statuses are int8."""

    def allocate(self, dim: int, batch: Shape, dtype: np.dtype[Any]) -> Packed: ...
    def copy(self, source: Factors, target: Factors) -> None: ...
    def update(self, factors: Factors, samples: Samples) -> Array: ...
    def update_many(self, factors: Factors, rows: Rows) -> Array: ...
    def solve(
        self, factors: Factors, b: Array, shape: Shape, *, forward: bool, backward: bool, squared: bool
    ) -> tuple[Array, Array]: ...
    def multiply(self, factors: Factors, z: Array, shape: Shape, adjoint: bool) -> Array: ...
    def insert(self, factors: Array, result: Array, position: int, columns: Array) -> Array: ...
    def delete(self, factors: Array, result: Array, position: int) -> Array: ...
    def learn(self, step: Step, source: Array, target: Array, adds: bool) -> Array: ...
    def learn_series(self, series: Step, weights: Array, outputs: Array | None) -> Array: ...


def launcher_named(device: Any) -> Launcher:
    if not isinstance(device, str) or device not in ("cpu", "cuda"):
        raise ValueError(
            f"device must be 'cpu' or 'cuda', but is {device!r}; choose among GPUs with `with cupy.cuda.Device(n):`"
        )
    return cpu if device == "cpu" else importlib.import_module("._cuda.launcher", __package__)


def summaries_on(device: Any, design: Design, size: int) -> Summaries:
    """Empty records for a model."""
    if launcher_named(device) is cpu:
        return HostSummaries(design, size)
    summaries: Summaries = importlib.import_module("._cuda.summaries", __package__).DeviceSummaries(
        design, size, HostSummaries
    )
    return summaries


def device_name(factors: Factors) -> str:
    return "cuda" if on_gpu(storage(factors)) else "cpu"


def launcher_for(factors: Factors) -> Launcher:
    return launcher_named("cuda") if on_gpu(storage(factors)) else cpu


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, list | tuple | range) and not getattr(value, "ndim", 0)


def together(**arguments: Any) -> contextlib.AbstractContextManager[Any]:
    """Check that the arrays are all on the host or all on one GPU, and make that GPU current.

    The first argument is the one that the others follow.
    """
    if "cupy" not in sys.modules:
        return _ON_THE_HOST
    devices = {name: value.device for name, value in arguments.items() if on_gpu(value)}
    if not devices:
        return _ON_THE_HOST
    (leader, device), first = next(iter(devices.items())), next(iter(arguments))
    for name, value in arguments.items():
        if name not in devices and (name == first or not _is_scalar(value)):
            raise TypeError(
                f"{leader} is on the GPU, but {name} is not a CuPy array, and cholup moves no data by itself: "
                "bring them together with cupy.asarray(), cupy.from_dlpack() or .get(), or with a bank's device="
            )
        if name in devices and devices[name].id != device.id:
            raise ValueError(
                f"{leader} is on device {device.id}, but {name} is on device {devices[name].id}: "
                f"copy it with `with cupy.cuda.Device({device.id}): {name} = {name}.copy()`"
            )
    current: contextlib.AbstractContextManager[Any] = sys.modules["cupy"].cuda.Device(device.id)
    return current
