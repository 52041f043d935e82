"""Checks a learning rule's arguments."""

from typing import Any

import numpy as np

from .._checks.arguments import check_mask, check_size, fits
from .._checks.conversion import as_array, as_floats, working_dtype
from .._core.arrays import FLOAT32, FLOAT64, Array, Scalars, Shape, cast, namespace, on_gpu
from .._core.jobs import Form, Step


class Connection:
    """The shape and dtype of a batch of weights, which the other arguments are checked against."""

    def __init__(self, shape: Shape, dtype: np.dtype[Any], xp: Any, groups: Any) -> None:
        self.shape, self.dtype, self.xp = shape, dtype, xp
        self.batch, self.n_post, self.n_pre = shape[:-2], shape[-2], shape[-1]
        self.bounds = None if groups is None else self._check_groups(groups)
        self.group_axis = () if self.bounds is None else (len(self.bounds) - 1,)

    @classmethod
    def of_weights(cls, weights: Any, groups: Any) -> tuple["Connection", Array]:
        array = as_floats("weights", weights)
        if array.ndim < 2:
            raise ValueError(f"weights must have shape (..., n_post, n_pre), but has shape {array.shape}")
        return cls(array.shape, array.dtype, namespace(array), groups), array

    @classmethod
    def of_vectors(cls, groups: Any, encoders: Any, **vectors: Any) -> "Connection":
        """For the changes that need no weights: `pre` comes first, and the vector after it has the rows."""
        arrays = {name: as_array(name, value) for name, value in vectors.items()}
        own_axes = dict.fromkeys(arrays, 1) | {"pre": 1 if groups is None else 2}
        for name, array in arrays.items():
            if array.ndim < own_axes[name]:
                expected = "(..., n)" if own_axes[name] == 1 else "(..., g, n_pre)"
                raise ValueError(f"{name} must have shape {expected}, but has shape {array.shape}")
        batches = [array.shape[: array.ndim - own_axes[name]] for name, array in arrays.items()]
        try:
            batch = batches[0] if len(set(batches)) == 1 else np.broadcast_shapes(*batches)
        except ValueError:
            shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
            raise ValueError(f"the batch axes must agree, but the shapes are {shapes}") from None
        pre, post, *_ = arrays.values()
        n_post = post.shape[-1] if encoders is None else _check_encoders(encoders).shape[-2]
        single = all(working_dtype(array) == FLOAT32 for array in arrays.values())
        return cls((*batch, n_post, pre.shape[-1]), FLOAT32 if single else FLOAT64, namespace(pre), groups)

    def _check_groups(self, groups: Any) -> Array:
        if not isinstance(groups, tuple | list | range) and np.ndim(groups) != 1:
            raise TypeError(f"groups must be a sequence of row counts, one for each connection, but is {groups!r}")
        sizes = [check_size("each of groups", size) for size in groups]
        if sum(sizes) != self.n_post:
            raise ValueError(f"groups add up to {sum(sizes)} rows, but there are {self.n_post}")
        return np.cumsum([0, *sizes], dtype=np.intp)

    def vectors(self, name: str, value: Any, own: Shape, owner: str | None = None) -> Array:
        array = as_floats(name, value, self.dtype)
        axes = len(self.batch)
        if array.shape[axes:] != own or not fits(array.shape[:axes], self.batch):
            owner = owner or f"weights of shape {self.shape}"
            raise ValueError(
                f"{name} has shape {array.shape}, but must have shape {(*self.batch, *own)} for {owner} "
                "(batch axes of size 1 broadcast)"
            )
        return array

    def pre(self, value: Any) -> Array:
        return self.vectors("pre", value, (*self.group_axis, self.n_pre))

    def per_row(self, name: str, value: Any) -> Array:
        return self.vectors(name, value, (self.n_post,))

    def _shared(self, name: str, array: Array, own: Shape) -> Array:
        """A parameter that broadcasts from the right, given all its axes."""
        shape = (*self.batch, *own)
        padded = array[(None,) * (len(shape) - array.ndim) + (...,)]
        if not fits(padded.shape, shape):
            raise ValueError(f"{name} has shape {array.shape}, but must broadcast to {shape}")
        return padded

    def scale(self, value: Any) -> Array:
        scale = as_floats("scale", value, self.dtype)
        if self.xp is not np and not on_gpu(scale):
            scale = self.xp.full((), float(scale), self.dtype)
        scale = self._shared("scale", scale, (self.n_post,))
        return (
            scale if scale.shape[-1] == self.n_post else self.xp.broadcast_to(scale, (*scale.shape[:-1], self.n_post))
        )

    def product(self, constant: float = 1.0, **factors: Any) -> Scalars:
        """The product of per-connection parameters, formed in float64."""
        total: Any = constant
        for name, value in factors.items():
            if type(value) is not float:
                value = as_floats(name, value, FLOAT64)
                value = self._shared(name, value, self.group_axis) if value.ndim or on_gpu(value) else float(value)
            if type(value) is float and type(total) is float:
                total *= value
                continue
            with np.errstate(all="ignore"):  # reported by the status
                total = total * value
        return total if type(total) is float else cast(total, self.dtype)

    def encoded(self, error: Any, encoders: Any, *steps: int) -> Array:
        """Each row's error, perhaps at each of some steps."""
        if self.bounds is not None:
            raise ValueError("encoders and groups exclude each other: pass each row's error, encoders @ error")
        matrix = cast(_check_encoders(encoders), self.dtype)
        if matrix.shape[-2] != self.n_post:
            raise ValueError(
                f"encoders has shape {matrix.shape}, but must have a row for each of {self.n_post} weights"
            )
        matrix = self._shared("encoders", matrix, matrix.shape[-2:])
        vectors = self.vectors("error", error, (*steps, matrix.shape[-1]), f"encoders of shape {matrix.shape}")
        with np.errstate(all="ignore"):
            # Not matmul: BLAS sums in an order that depends on the thread count.
            rows: Array = self.xp.einsum("...ij,...tj->...ti" if steps else "...ij,...j->...i", matrix, vectors)
        return rows

    def step(
        self,
        form: Form,
        pre: Any,
        post: Array,
        rate: Scalars,
        mask: Any,
        other: Array | None = None,
        beta: Scalars = 0.0,
    ) -> Step:
        return Step(form, self.pre(pre), post, other, rate, beta, check_mask(mask, self.batch, self.xp), self.bounds)


def _check_encoders(encoders: Any) -> Array:
    matrix = as_array("encoders", encoders)
    if matrix.ndim < 2:
        raise ValueError(f"encoders must have shape (..., n_post, dims), but has shape {matrix.shape}")
    return matrix
