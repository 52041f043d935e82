"""Finds CuPy, compiles each kernel on first use, and launches it."""

import functools
import importlib
import importlib.resources
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

KERNELS = {
    "copy_triangles": "copy.cu",
    "merge_runs": "sort.cu",
    "update": "update.cu",
    "update_many": "update.cu",
    "solve": "solve.cu",
    "multiply": "solve.cu",
    "prepare_rule": "rules.cu",
    "apply_rule": "rules.cu",
}
SOLO, BLOCK = 1, 0  # values of TEAM in team.cuh; any other is that many threads of a warp
MAX_THREADS = 256  # the kernels' launch bound
MAX_BLOCKS = 2**31 - 1  # every kernel strides over its grid, so fewer will do
MAX_SHARED_BYTES = 48 * 1024  # what every device gives without an opt-in
_NULL = np.uint64(0)  # given None itself, CuPy 13 passes a stray address


class Variant(NamedTuple):
    """Choices that are made as a kernel is compiled, since testing them for each element would slow it.

    Each is a macro, with its name in capitals.
    """

    team: int = SOLO
    interleaved: bool = False  # the factors are a bank's, in groups of 32, and the vectors are in shared memory
    by_columns: bool = False  # this and the next two are for apply_rule
    decays: bool = False
    grouped: bool = False


PLAIN = Variant()


def import_cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except Exception as error:  # a CuPy built for another CUDA can raise anything
        raise ImportError(
            f"cholup needs CuPy to use a GPU, and importing it failed: {error}. "
            "Install the extra for your CUDA version, cholup[cuda12] or cholup[cuda13], or use device='cpu'"
        ) from error


def require_device() -> Any:
    """CuPy, once it is known to see a GPU."""
    cupy = import_cupy()
    fix = "Check that `nvidia-smi` works and that CUDA_VISIBLE_DEVICES leaves a device, or use device='cpu'"
    try:
        found = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise RuntimeError(f"CuPy found no NVIDIA driver or GPU that it can use: {error}. {fix}") from error
    if not found:
        raise RuntimeError(f"CuPy found no GPU. {fix}")
    return cupy


def describe_device() -> str | None:
    """The current GPU, or None if there is none to use."""
    try:
        cupy = require_device()
    except (ImportError, RuntimeError):
        return None
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"]
    return f"{name.decode()} (CuPy {cupy.__version__})"


def source(name: str) -> str:
    folder = importlib.resources.files(__package__) / "kernels"
    files = "common.cuh", "factor.cuh", "team.cuh", KERNELS[name]
    return "\n".join((folder / file).read_text("utf-8") for file in files)


def options(dtype: Any, variant: Variant) -> tuple[str, ...]:
    macros = (f"-D{name.upper()}={value:d}" for name, value in variant._asdict().items())
    return "-std=c++17", f"-DREAL={'float' if np.dtype(dtype) == np.float32 else 'double'}", *macros


@functools.cache
def _compiled(cupy: Any, name: str, dtype: np.dtype[Any], variant: Variant) -> Any:
    # CuPy writes the source to a file in the locale's encoding, and only comments hold anything but ASCII.
    kernel = cupy.RawKernel(source(name).encode("ascii", "replace").decode(), name, options=options(dtype, variant))
    try:
        kernel.compile()
    except Exception as error:  # CuPy raises its own classes, and OSError for a missing NVRTC
        raise RuntimeError(
            f"cholup could not compile its CUDA kernel {name} for {dtype}: {error}\n"
            "Check with cupy.show_config() that NVRTC is installed, and that it and CuPy match your CUDA version"
        ) from error
    return kernel


def _as_parameter(value: Any, dtype: np.dtype[Any], cupy: Any) -> Any:
    # RawKernel checks nothing, so the Python type of each value decides its C type here.
    if type(value) is int:
        return np.int64(value)
    if value is None:
        return _NULL
    if isinstance(value, (cupy.ndarray, np.int32)):
        return value
    if isinstance(value, bool):
        return np.int32(value)
    if isinstance(value, float):
        with np.errstate(all="ignore"):  # what overflows here is reported by its item's status
            return dtype.type(value)
    raise TypeError(f"a CUDA kernel cannot take a {type(value).__name__}")


def launch(
    name: str,
    dtype: np.dtype[Any],
    variant: Variant,
    blocks: int,
    threads: int,
    arguments: Sequence[Any],
    shared_bytes: int = 0,
) -> None:
    """Queue a kernel on the current device and stream. A bool goes as `int`, an int as `i64`, a float as `real`."""
    if blocks:  # CuPy would turn an empty grid into one block
        cupy = import_cupy()
        parameters = tuple(_as_parameter(value, dtype, cupy) for value in arguments)
        kernel = _compiled(cupy, name, dtype, variant)
        kernel((min(blocks, MAX_BLOCKS),), (threads,), parameters, shared_mem=shared_bytes)
