"""The update and its gradient together, in PyTorch and in JAX. A framework that is not installed is skipped."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from .common import Timed, factors, vectors


def in_torch(L: NDArray[np.floating], X: NDArray[np.floating]) -> Callable[[], object]:
    import torch

    import cholup.torch

    inputs = [torch.from_numpy(array).requires_grad_() for array in (L, X)]
    return lambda: torch.autograd.grad(cholup.torch.update_many(*inputs).square().sum(), inputs)


def in_jax(L: NDArray[np.floating], X: NDArray[np.floating]) -> Callable[[], object]:
    import jax

    import cholup.jax

    inputs = jax.device_put((L, X), jax.devices("cpu")[0])
    gradient = jax.jit(jax.grad(lambda inputs: (cholup.jax.update_many(*inputs) ** 2).sum()))
    return lambda: jax.block_until_ready(gradient(inputs))


class Gradients(Timed):
    """In float32. XLA's threads do not follow the limit on OpenMP's, so JAX may use several."""

    param_names = ("framework", "shape", "rows")
    params = (["torch", "jax"], [(4096, 16), (64, 128)], [1, 8])

    def setup(self, framework: str, shape: tuple[int, int], rows: int) -> None:
        if find_spec(framework) is None:
            raise NotImplementedError(f"needs {framework}")  # asv's way to skip
        batch, dim = shape
        prepare = in_torch if framework == "torch" else in_jax
        self.call = prepare(factors(batch, dim), vectors(batch * rows, dim).reshape(batch, rows, dim))
        self.limit_threads()  # after the import, since PyTorch loads an OpenMP runtime of its own
        self.call()  # compiles

    def time_forward_and_backward(self, *_: object) -> None:
        self.call()
