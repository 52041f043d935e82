"""Factors that live across calls, in the layout that the kernels like best."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._checks.arguments import (
    check_batch,
    check_device_holds,
    check_dtype,
    check_flag,
    check_number,
    check_room,
    check_size,
)
from .._checks.labels import check_row_order
from .._checks.samples import check_chosen, check_items, check_rows, check_samples
from .._core.arrays import FLOAT32, FLOAT64, Array, Shape, conjugated, gram, namespace, real_dtype, transposed
from .._core.packed import Packed
from .._core.returns import returns_array, returns_nothing
from .._core.status import Status, any_failed, conclude
from .._core.summaries import Layout
from .._cpu.launcher import plain_update
from .._devices import device_name, launcher_for, launcher_named, together
from .._saving.state import Settings
from .holder import Holder
from .solves import log_determinants, multiply, solve_columns, substitute
from .triangle import check_lower_factors

# What collinear samples leave in a pivot, as a share of its row's 1-norm: 32 and 256 times eps. It grows with the root
# of their number, and single precision has fewer digits to spare.
_ROUNDING = {FLOAT32: 2.0**-18, FLOAT64: 2.0**-44}


class CholeskyBank(Holder):
    """A batch of Cholesky factors, kept up to date in place.

    A bank stores triangles alone, laid out for SIMD, so it is faster and smaller than an array of factors. Calls from
    several threads take turns. Its pickles do not depend on the processor.

    Parameters
    ----------
    dim : int
        The size of each factor.
    batch : int or tuple of int
        The shape of the batch.
    init : float
        Every factor starts as ``init·I``, so its matrix as ``init²·I``. Zero is a valid start, from which the solves
        and `logdet` take a pivot within the rounding of its row as zero.
    dtype : float32, float64, complex64 or complex128
    device : "cpu" or "cuda"
        A CUDA bank lives on the current device, and takes and returns CuPy arrays.

    Examples
    --------
    >>> import cholup
    >>> bank = cholup.CholeskyBank(1, batch=2, init=3.0)
    >>> bank.update([[4.0], [4.0]], mask=[True, False])
    >>> bank.factors().ravel()
    array([5., 3.])
    """

    __module__ = "cholup"  # which makes it a kind that files can hold
    _PRIVATE = Holder._PRIVATE | {"_init", "_launcher", "_packed"}

    def __init__(
        self,
        dim: int,
        batch: int | Shape = (),
        *,
        init: float = 0.0,
        dtype: DTypeLike = np.float64,
        device: str = "cpu",
    ) -> None:
        super().__init__()
        dim, batch, dtype = check_size("dim", dim), check_batch(batch), check_dtype(dtype)
        check_room(batch, dim)
        check_device_holds(device, dtype)
        self._init = check_number("init", init, dtype)
        self._launcher = launcher_named(device)
        self._packed = self._launcher.allocate(dim, batch, dtype)
        if self._init:
            self._packed.set_to_identity(self._init)
        self._judge_pivots(given=False)

    def _judge_pivots(self, given: bool) -> None:
        """A tiny pivot is rounding if samples alone made it. One that `init` or the user put there is meant."""
        rounding = 0.0 if given or self._init else _ROUNDING[real_dtype(self.dtype)]
        old = self._packed
        self._packed = Packed(old.data, old.dim, old.batch, old.dtype, old.kernels, rounding)

    @classmethod
    def from_factors(cls, L: ArrayLike, *, lower: bool | None = None) -> Self:
        """Make a bank from a copy of the factors `L`, shape (..., d, d). Its `reset` goes back to zero.

        `lower` is as in `cholup.update`. The pivots count however small they are, as in the functions.
        """
        factors, lower = check_lower_factors(L, lower, False)
        with together(L=factors):
            bank = cls(factors.shape[-1], factors.shape[:-2], dtype=factors.dtype, device=device_name(factors))
            launcher_for(factors).copy(conjugated(factors, not lower), bank._packed)
        bank._judge_pivots(given=True)
        return bank

    @property
    def dim(self) -> int:
        """The size of each factor."""
        return self._packed.dim

    @property
    def batch(self) -> Shape:
        """The shape of the batch."""
        return self._packed.batch

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the factors."""
        return self._packed.dtype

    @property
    def device(self) -> str:
        """Where the factors are."""
        return device_name(self._packed)

    @property
    def init(self) -> float:
        """What `reset` puts on the diagonal."""
        return self._init

    @property
    def nbytes(self) -> int:
        """The memory that the factors take."""
        return self._packed.data.nbytes

    def __repr__(self) -> str:
        return f"CholeskyBank({self.dim}, batch={self.batch}, dtype={self.dtype.name!r}, device={self.device!r})"

    @contextlib.contextmanager
    def _working(self, **arguments: Any) -> Iterator[None]:
        with self._lock, together(**{"the bank": self._packed.data}, **arguments):
            yield

    def _rank_one(self, x: Any, weight: Any, decay: Any, mask: Any, index: Any, return_status: Any, sign: int) -> Any:
        return_status = check_flag("return_status", return_status)
        with self._lock:
            packed = self._packed
            if index is None and (done := plain_update(packed, packed, x, weight, decay, mask, True, sign)):
                return conclude(None, done[1], return_status)
            return self._checked_rank_one(x, weight, decay, mask, index, return_status, sign)

    def _checked_rank_one(
        self, x: Any, weight: Any, decay: Any, mask: Any, index: Any, return_status: bool, sign: int
    ) -> Any:
        with self._working(x=x, weight=weight, decay=decay, mask=mask, index=index):
            samples = check_samples(self.batch, self.dim, self.dtype, x, weight, decay, mask, index)
            status = self._launcher.update(self._packed, samples if sign > 0 else samples.negated())
            return conclude(None, status, return_status, "item" if index is None else "sample")

    @returns_nothing
    def update(
        self,
        x: ArrayLike,
        *,
        weight: ArrayLike = 1.0,
        decay: ArrayLike = 1.0,
        mask: ArrayLike | None = None,
        index: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """``A ← decay·A + weight·x xᵀ``, as `cholup.update`. Returns the status if asked, else None."""
        return self._rank_one(x, weight, decay, mask, index, return_status, 1)

    @returns_nothing
    def downdate(
        self,
        x: ArrayLike,
        *,
        weight: ArrayLike = 1.0,
        mask: ArrayLike | None = None,
        index: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """``A ← A − weight·x xᵀ``, as `cholup.downdate`. Returns the status if asked, else None."""
        return self._rank_one(x, weight, 1.0, mask, index, return_status, -1)

    @returns_nothing
    def update_many(
        self,
        X: ArrayLike,
        *,
        weight: ArrayLike = 1.0,
        decay: ArrayLike = 1.0,
        mask: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """``A ← decay·A + Σⱼ weightⱼ·Xⱼ Xⱼᵀ``, as `cholup.update_many`. Returns the status if asked, else None."""
        return_status = check_flag("return_status", return_status)
        with self._lock:
            if done := plain_update(self._packed, self._packed, X, weight, decay, mask, True, 1, True):
                return conclude(None, done[1], return_status)
        with self._working(X=X, weight=weight, decay=decay, mask=mask):
            rows = check_rows(self.batch, self.dim, self.dtype, X, weight, decay, mask)
            return conclude(None, self._launcher.update_many(self._packed, rows), return_status)

    def merge(self, other: "CholeskyBank") -> None:
        """``A ← A + A_other``, item by item, for a bank of the same shape and dtype. Both starting values count."""
        if not isinstance(other, CholeskyBank):
            hint = ": use from_factors" if hasattr(other, "shape") else ""
            raise TypeError(f"other must be a CholeskyBank, but is a {type(other).__name__}{hint}")
        if (other.dim, other.batch, other.dtype) != (self.dim, self.batch, self.dtype):
            raise ValueError(f"other is {other!r}, but must have the dim, batch and dtype of this bank, {self!r}")
        # L Lᵀ sums over L's columns. Taking them first means that two banks that merge each other cannot deadlock.
        columns = transposed(other.factors())
        with self._working(other=columns):
            status = self.update_many(columns, return_status=True)
            if any_failed(status):
                status[status == Status.NOT_FINITE.value] = Status.BAD_FACTOR.value
                conclude(None, status, None)

    def _chosen(self, index: Any, name: str, vectors: Any) -> Packed:
        """The factors, or a view of those that `index` names."""
        if index is None:
            return self._packed
        check_row_order(name, vectors, {"index": index})
        with self._working(index=index):
            items = check_items(index, self.batch, namespace(self._packed.data))
        whole = self._packed
        return Packed(whole.data, whole.dim, items.shape, whole.dtype, whole.kernels, whole.rounding, items)

    @returns_array
    def solve_vec(self, b: ArrayLike, *, index: ArrayLike | None = None, return_status: bool = False) -> Any:
        """Return ``A⁻¹ b``, as `cholup.solve_vec`. With `index`, the batch is the items that it names."""
        with self._lock:
            return substitute(self._chosen(index, "b", b), "b", b, return_status, backward=True)

    @returns_array
    def solve_mat(self, B: ArrayLike, *, index: ArrayLike | None = None, return_status: bool = False) -> Any:
        """Return ``A⁻¹ B``, as `cholup.solve_mat`. With `index`, the batch is the items that it names."""
        with self._lock:
            return solve_columns(self._chosen(index, "B", None), B, return_status)

    @returns_array
    def whiten(
        self, x: ArrayLike, *, adjoint: bool = False, index: ArrayLike | None = None, return_status: bool = False
    ) -> Any:
        """Return ``L⁻¹ x``, or ``L⁻ᵀ x`` if `adjoint`, as `cholup.whiten`."""
        adjoint = check_flag("adjoint", adjoint)
        with self._lock:
            chosen = self._chosen(index, "x", x)
            return substitute(chosen, "x", x, return_status, forward=not adjoint, backward=adjoint)

    @returns_array
    def inv_quad(self, x: ArrayLike, *, index: ArrayLike | None = None, return_status: bool = False) -> Any:
        """Return ``xᵀ A⁻¹ x``, as `cholup.inv_quad`."""
        with self._lock:
            return substitute(self._chosen(index, "x", x), "x", x, return_status, squared=True)

    def color(self, z: ArrayLike, *, adjoint: bool = False, index: ArrayLike | None = None) -> Array:
        """Return ``L z``, or ``Lᵀ z`` if `adjoint`, as `cholup.color`."""
        with self._lock:
            return multiply(self._chosen(index, "z", z), z, adjoint)

    def logdet(self) -> Array:
        """Return ``log det A``, as `cholup.logdet`."""
        with self._lock:
            return log_determinants(self._packed)

    def reset(self, mask: ArrayLike | None = None, *, index: ArrayLike | None = None) -> None:
        """Put every factor back to ``init·I``, or those where `mask` is not zero, or those that `index` names."""
        with self._working(mask=mask, index=index):
            self._packed.set_to_identity(
                self._init, check_chosen(mask, index, self.batch, namespace(self._packed.data))
            )
            if mask is None and index is None:
                self._judge_pivots(given=False)

    def factors(self) -> Array:
        """Return the lower triangular factors in a new array, shape (..., d, d)."""
        with self._working():
            factors: Array = namespace(self._packed.data).zeros((*self.batch, self.dim, self.dim), self.dtype)
            self._launcher.copy(self._packed, factors)
        return factors

    def matrices(self) -> Array:
        """Return the matrices ``L Lᵀ`` in a new array, shape (..., d, d)."""
        factors = self.factors()
        with self._working(), np.errstate(all="ignore"):  # a factor's range is wider than its matrix's
            return gram(factors)

    @classmethod
    def _layout(cls, settings: Settings, version: int) -> Layout:
        dim = check_size("dim", settings["dim"])
        return {"triangles": ((dim * (dim + 1) // 2,), check_dtype(settings["dtype"]))}

    @property
    def _anchor(self) -> Array:
        return self._packed.data

    def _own_settings(self) -> Settings:
        settings = {"dim": self.dim, "batch": self.batch, "init": self._init, "dtype": self.dtype.name}
        return settings if self._init or self._packed.rounding else settings | {"given": True}

    def _check_alike(self, other: Any, name: str, *ignored: str) -> None:
        super()._check_alike(other, name, "given", *ignored)

    def _start(self, settings: Settings, device: str) -> None:
        CholeskyBank.__init__(self, settings["dim"], settings["batch"], dtype=settings["dtype"], device=device)
        self._init = check_number("init", settings["init"], self.dtype)
        self._judge_pivots(check_flag("given", settings.get("given", False)))

    def _assign(self, items: Array | None, source: Self, source_items: Array | None, name: str) -> None:
        self._packed.set_triangles(source._packed.triangles(source_items), items)

    def _snapshot(self) -> tuple[Settings, dict[str, Array]]:
        return self._own_settings(), {"triangles": self._packed.triangles()}

    def _restore(self, settings: Settings, arrays: dict[str, Array], device: str) -> None:
        self._start(settings, device)
        self._packed.set_triangles(arrays["triangles"])
