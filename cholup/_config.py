"""What this installation is made of."""

from typing import Any, Literal, overload

from ._core.arrays import FLOAT64
from ._cpu import loader
from ._cuda.runtime import describe_device

__version__: str = loader.features().VERSION


@overload
def show_config(mode: Literal["stdout"] = ...) -> None: ...
@overload
def show_config(mode: Literal["dicts"]) -> dict[str, Any]: ...
def show_config(mode: str = "stdout") -> dict[str, Any] | None:
    """Print the version, the instruction sets, the OpenMP runtime, the thread count and the GPU.

    With ``mode="dicts"``, return them under the keys ``version``, ``isa`` (the one in use), ``available_isas``
    (those that run here), ``built_isas``, ``openmp``, ``threads`` and ``cuda``. What is absent is None.
    """
    if mode not in ("stdout", "dicts"):
        raise ValueError(f"mode must be 'stdout' or 'dicts', but is {mode!r}")
    kernels = loader.active.kernels[FLOAT64]
    openmp = kernels.openmp()
    config: dict[str, Any] = {
        "version": __version__,
        "isa": loader.active.isa,
        "available_isas": loader.available_isas(),
        "built_isas": loader.built_isas(),
        "openmp": openmp and "{} (specification {})".format(*openmp),
        "threads": kernels.max_threads(),
        "cuda": describe_device(),
    }
    if mode == "dicts":
        return config
    print(
        f"cholup {__version__}",
        f"instruction set: {config['isa']}",
        f"  available here: {', '.join(config['available_isas'])}",
        f"  built: {', '.join(config['built_isas'])}",
        f"OpenMP: {config['openmp'] or 'not in this build'}",
        f"threads: {config['threads']}",
        f"GPU: {config['cuda'] or 'none'}",
        sep="\n",
    )
    return None
