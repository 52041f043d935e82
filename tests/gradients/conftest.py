"""Runs a test under PyTorch and under JAX, through the few calls in which they differ."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import cholup.jax
import cholup.torch

jax.config.update("jax_num_cpu_devices", 4)

# PyTorch's forward mode loads these, and they use parts of PyTorch that it has deprecated.
with warnings.catch_warnings(action="ignore"):
    torch.func.jvp(torch.sin, (torch.ones(1),), (torch.ones(1),))


class Torch:
    name, xp, calls, transforms = "torch", torch, cholup.torch, torch.func
    array, jvp, vjp = staticmethod(torch.tensor), staticmethod(torch.func.jvp), staticmethod(torch.func.vjp)

    @staticmethod
    def run(function, *arrays):
        """From NumPy arrays to NumPy arrays."""
        return jax.tree.map(lambda tensor: tensor.numpy(force=True), function(*jax.tree.map(torch.tensor, arrays)))


class Jax:
    name, xp, calls, transforms = "jax", jnp, cholup.jax, jax
    array, jvp, vjp = staticmethod(jnp.asarray), staticmethod(jax.jvp), staticmethod(jax.vjp)

    @staticmethod
    def run(function, *arrays):
        quick = {"xla_backend_optimization_level": 0}
        return jax.tree.map(np.asarray, jax.jit(function, compiler_options=quick)(*arrays))


@pytest.fixture(autouse=True)
def _with_float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["torch", "jax"])
def framework(request):
    return {"torch": Torch, "jax": Jax}[request.param]


@pytest.fixture
def in_torch(cpu_backend):
    """PyTorch, on every instruction set."""
    return Torch


@pytest.fixture
def in_jax():
    return Jax


@pytest.fixture
def dense(framework):
    """`update_many` by the framework's own Cholesky factorisation."""
    return partial(_dense, framework.xp)


def _dense(xp, L, X, weight, decay):
    L = xp.tril(L)
    return xp.linalg.cholesky(decay[..., None, None] * (L @ L.mT) + (X.mT * weight[..., None, :]) @ X)
