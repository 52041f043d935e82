"""The back ends that the contract tests run on.

A back end has a ``device`` for banks, ``array`` to move a NumPy array there and ``host`` to bring one back. To add
one, give a table below a callable that takes pytest's ``monkeypatch``, activates the back end and returns it.
"""

import importlib.util
import sys
from functools import cache, partial

import numpy as np

from cholup._cpu import loader
from support.emulator import cupy as stand_in


class CpuBackend:
    """One instruction set's kernels."""

    device = "cpu"
    array_type = np.ndarray

    def __init__(self, isa, monkeypatch):
        self.isa = isa
        monkeypatch.setattr(loader, "active", loader.load_variant(isa))

    @staticmethod
    def array(array):
        return np.asarray(array)

    @staticmethod
    def host(array):
        return array


class CudaBackend:
    """The CUDA kernels, through CuPy or its stand-in."""

    device = "cuda"

    def __init__(self, cupy, monkeypatch):
        self.cupy, self.array_type = cupy, cupy.ndarray
        monkeypatch.setitem(sys.modules, "cupy", cupy)

    def array(self, array):
        return self.cupy.asarray(array)

    def host(self, array):
        assert type(array) is self.array_type
        return array.get()


@cache
def cuda_backends(device):
    """`device` is "gpu" or "emulator". With None, it is a GPU if CuPy is installed, and then that has to work."""
    if device == "emulator" or (device is None and not importlib.util.find_spec("cupy")):
        return {"emulator": partial(CudaBackend, stand_in)}
    import cupy

    assert int(cupy.arange(3).sum()) == 3
    return {"gpu": partial(CudaBackend, cupy)}


CPU_BACKENDS = {isa: partial(CpuBackend, isa) for isa in loader.available_isas()}
