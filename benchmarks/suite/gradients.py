"""Updates and their gradients together, in PyTorch and in JAX. A framework that is not installed is skipped."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from .common import Timed, factors, vectors


def skip_without(framework: str) -> None:
    if find_spec(framework) is None:
        raise NotImplementedError(f"needs {framework}")  # asv's way to skip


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
        skip_without(framework)
        batch, dim = shape
        prepare = in_torch if framework == "torch" else in_jax
        self.call = prepare(factors(batch, dim), vectors(batch * rows, dim).reshape(batch, rows, dim))
        self.limit_threads()  # after the import, since PyTorch loads an OpenMP runtime of its own
        self.call()  # compiles

    def time_forward_and_backward(self, *_: object) -> None:
        self.call()


def scan_in_torch(L: NDArray[np.floating], X: NDArray[np.floating]) -> tuple[Callable[[], object], int]:
    """Return the forward and backward pass, and the bytes that are kept between them."""
    import torch

    import cholup.torch

    inputs, kept = [torch.from_numpy(array).requires_grad_() for array in (L, X)], []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.nbytes), lambda _: inputs[0]):
        cholup.torch.update_scan(*inputs)
    return lambda: torch.autograd.grad(cholup.torch.update_scan(*inputs)[1].square().sum(), inputs), sum(kept)


def scan_in_jax(L: NDArray[np.floating], X: NDArray[np.floating]) -> tuple[Callable[[], object], int]:
    import jax

    import cholup.jax

    inputs = jax.device_put((L, X), jax.devices("cpu")[0])
    kept = sum(array.nbytes for array in jax.tree.leaves(jax.vjp(cholup.jax.update_scan, *inputs)[1]))
    gradient = jax.jit(jax.grad(lambda inputs: (cholup.jax.update_scan(*inputs)[1] ** 2).sum()))
    return lambda: jax.block_until_ready(gradient(inputs)), kept


class ScanGradients(Timed):
    """Training through 16 streams in float32. Keeping every factor would take about `dim` times the inputs' memory."""

    param_names = ("framework", "steps", "dim")
    params = (["torch", "jax"], [100, 1000], [16, 64])

    def setup(self, framework: str, steps: int, dim: int) -> None:
        skip_without(framework)
        L, X = factors(16, dim), vectors(16 * steps, dim).reshape(16, steps, dim)
        self.call, kept = (scan_in_torch if framework == "torch" else scan_in_jax)(L, X)
        self.kept = kept / (L.nbytes + X.nbytes)
        self.limit_threads()
        self.call()

    def time_forward_and_backward(self, *_: object) -> None:
        self.call()

    def track_kept_for_backward(self, *_: object) -> float:
        return self.kept

    track_kept_for_backward.unit = "times the size of L and X"  # type: ignore[attr-defined]

    def peakmem_forward_and_backward(self, *_: object) -> None:
        """The whole process, so that the kernels' scratch counts too."""
        self.call()
