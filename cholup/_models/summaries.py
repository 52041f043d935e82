"""What a model remembers of its data, for a flat batch of items: factors, and a few float64 numbers each."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from .._core.arrays import FLOAT64, Array, Scalars, Shape, cast, on_gpu, transposed
from .._core.indivisible import LARGE, indivisible
from .._core.status import any_failed
from .._cpu import launcher as cpu
from .._saving.state import Layout
from .inputs import Observations
from .working_bank import WorkingBank, smallest_decay


class Design(NamedTuple):
    dim: int
    width: int  # of a sample: dim, and then any targets
    forgetting: float
    dtype: np.dtype[Any]
    device: str
    ridge: float = 0.0  # if positive, a second factor starts from it, and follows the data


class Summary:
    """Where a method takes `items`, they are distinct, and None means all."""

    def __init__(self, design: Design, size: int) -> None:
        self.design, self.size = design, size
        self.banks = {
            name: WorkingBank(design.width, size, dtype=design.dtype, device=design.device)
            for name in self._bank_names(design)
        }
        self.bank = self.banks["triangles"]
        self.xp = self.bank.xp
        self.numbers: dict[str, Array] = {  # written in place, so they stay contiguous for the kernels
            name: self.xp.zeros((size, *shape)) for name, shape in self._number_shapes(design).items()
        }

    @classmethod
    def _bank_names(cls, design: Design) -> tuple[str, ...]:
        return ("triangles",)

    @classmethod
    def _number_shapes(cls, design: Design) -> dict[str, Shape]:
        return {"count": (), "steps": ()}  # the faded weight, and how many samples there have been

    @classmethod
    def layout(cls, design: Design) -> Layout:
        banks: Layout = dict.fromkeys(
            cls._bank_names(design), ((design.width * (design.width + 1) // 2,), design.dtype)
        )
        return banks | {name: (shape, FLOAT64) for name, shape in cls._number_shapes(design).items()}

    def state(self, items: Array | None = None) -> dict[str, Array]:
        banks = {name: bank.triangles(items) for name, bank in self.banks.items()}
        return banks | {name: array.copy() if items is None else array[items] for name, array in self.numbers.items()}

    def set_state(self, state: dict[str, Array], items: Array | None = None) -> None:
        for name, bank in self.banks.items():
            bank.set_triangles(state[name], items)
        for name, array in self.numbers.items():
            array[... if items is None else items] = state[name]

    def take(self, items: Array | None = None) -> Self:
        taken = type(self)(self.design, self.size if items is None else len(items))
        taken.set_state(self.state(items))
        return taken

    def reset(self, items: Array) -> None:
        self.set_state(type(self)(self.design, 1).state(), items)

    def spoil(self, items: Array) -> None:
        """Make the items' factors NaN, so that whatever they are merged into fails too."""
        if len(items):
            for bank in self.banks.values():
                bank.set_triangles(self.xp.full_like(bank.triangles(items), np.nan), items)
            self.numbers["steps"][items] += 1

    def stepping(self, count: int) -> contextlib.AbstractContextManager[None]:
        """Guards `add` or `reset` of `count` items."""
        width = self.design.width
        return indivisible(self.xp, count * width * width * 8, count * (4 * width + 16) * 8)

    @contextlib.contextmanager
    def undoing(self, rows: int) -> Iterator[None]:
        """Guards `add_block` or `merge`, which may take too long for Ctrl-C to wait: an exception undoes them."""
        if self.xp is not np or rows * self.bank.nbytes < LARGE:
            yield
            return
        numbers = {name: array.copy() for name, array in self.numbers.items()}
        saved = [(bank._packed.data, bank._packed.data.copy()) for bank in self.banks.values()]
        try:
            yield
        except BaseException:
            self.numbers = numbers
            for data, before in saved:
                data[...] = before
            raise

    def _read(self, name: str, items: Array | None) -> Array:
        return self.numbers[name] if items is None else self.numbers[name][items]

    def _write(self, items: Array | None, done: Array | None, **new: Array) -> None:
        for name, values in new.items():
            if done is not None:
                values = self.xp.where(done if values.ndim == 1 else done[:, None], values, self._read(name, items))
            self.numbers[name][... if items is None else items] = values

    def _faded(self, values: Array, fade: Scalars) -> Array:
        return values if self.design.forgetting == 1 else values * fade

    def _fade_after(self, steps: Array) -> Scalars:
        return 1.0 if self.design.forgetting == 1 else self.design.forgetting**steps

    def _fold(self, rows: Array, fade: Scalars, mask: Array) -> Array:
        """Fade each bank and add the rows to it. Returns the status."""
        xp, decay = self.xp, fade
        if not isinstance(fade, float):
            decay = xp.maximum(fade, smallest_decay(self.design.dtype))
            # A fade too deep for a bank would leave a trace of large values, so those items start afresh.
            gone = fade < decay
            if xp is not np or gone.any():
                gone &= xp.isfinite(rows).all(axis=(1, 2)) & (mask[:, 0] > 0)
                for bank in self.banks.values():
                    bank.clear(gone)
        for bank in self.banks.values():
            status = bank.update_many(rows, decay=decay, mask=mask, return_status=True)
        return status

    @staticmethod
    def _done(status: Array, mask: Array | None) -> Array | None:
        """Which items have changed; None if all have."""
        if mask is not None:
            return (status == 0) & (mask != 0)  # type: ignore[no-any-return]
        return status == 0 if on_gpu(status) or any_failed(status) else None

    def add(self, sample: Observations, items: Array | None = None) -> Array:
        """Take one sample for each item, and return the status."""
        if items is None and self.xp is np:
            return self.step(sample.values, sample.weight, sample.mask)
        return self._add(sample, items)

    def step(self, x: Array, weight: Scalars, mask: Array | None) -> Array:
        """`add` for all items, in one CPU kernel that nothing stops halfway."""
        raise NotImplementedError

    def _add(self, sample: Observations, items: Array | None) -> Array:
        raise NotImplementedError

    def add_block(self, block: Observations) -> Array:
        """Take k samples for each item, in order, and return the status."""
        xp, (values, weight, mask) = self.xp, block
        use = xp.ones(values.shape[:2], bool) if mask is None else mask != 0
        steps = use.sum(axis=1, dtype=FLOAT64)
        ages = self._fade_after(steps[:, None] - xp.cumsum(use, axis=1)) if self.design.forgetting < 1 else 1.0
        if mask is not None:
            values = xp.where(use[..., None], values, 0)
        # One mask value an item: zero if it has no row in use, NaN if the GPU is to report an invalid argument.
        item_mask = steps if mask is None else mask.sum(axis=1, dtype=FLOAT64)
        return self._add_block(values, xp.where(use, weight * ages, 0.0), ages, steps, item_mask[:, None])

    def _add_block(self, values: Array, weights: Array, ages: Scalars, steps: Array, mask: Array) -> Array:
        raise NotImplementedError

    def merge(self, later: Self) -> Array:
        """Take all that another summary has seen, as the later data, and return the status."""
        raise NotImplementedError

    def _columns(self) -> Array:
        """Rows whose outer products add up to the matrices."""
        return transposed(self.bank.factors())


def _or_one(total: Array) -> Array:
    """A total weight to divide by. Where it is zero, so are its parts."""
    divisor: Array = total + (total == 0)
    return divisor


class Moments(Summary):
    """The mean and the centred scatter. Centring as the data arrive keeps a large offset out of the factor."""

    @classmethod
    def _number_shapes(cls, design: Design) -> dict[str, Shape]:
        # `freshness` is Σwa²/Σwa, the mean of the fades a; the two sums would underflow at different times.
        return super()._number_shapes(design) | {"freshness": (), "mean": (design.dim,)}

    def _pooled(
        self, items: Array | None, fade: Scalars, count: Scalars, freshness: Scalars, steps: Scalars
    ) -> tuple[dict[str, Array], Array, Array]:
        """The numbers after new data of weight `count`, their share of the total, and the weight of the gap."""
        before = self._faded(self._read("count", items), fade)
        total = before + count
        share = count / _or_one(total)
        numbers = {"count": total, "steps": self._read("steps", items) + steps}
        old = self._faded(self._read("freshness", items), fade)
        numbers["freshness"] = old + share * (freshness - old)
        return numbers, share, before * share

    def step(self, x: Array, weight: Scalars, mask: Array | None) -> Array:
        return cpu.step_moments(self.bank._packed, x, weight, self.design.forgetting, mask, self.numbers)

    def _add(self, sample: Observations, items: Array | None) -> Array:
        fade = self.design.forgetting
        numbers, share, weight = self._pooled(items, fade, sample.weight, 1.0, 1.0)
        mean = self._read("mean", items)
        gap = sample.values - mean
        status = self.bank.update(gap, weight=weight, decay=fade, mask=sample.mask, index=items, return_status=True)
        step = self.xp.einsum("nd,n->nd", gap, share)  # faster than broadcasting along a short axis
        self._write(items, self._done(status, sample.mask), **numbers, mean=mean + step)
        return status

    def _join(self, rows: Array, mean: Array, count: Array, freshness: Scalars, steps: Array, mask: Array) -> Array:
        """Chan's formula: the scatters add, with one more row for the gap between the means."""
        fade = self._fade_after(steps)
        numbers, share, weight = self._pooled(None, fade, count, freshness, steps)
        gap = mean - self.numbers["mean"]
        rows = self.xp.concatenate([rows, cast(gap * self.xp.sqrt(weight)[:, None], rows.dtype)[:, None]], axis=1)
        status = self._fold(rows, fade, mask)
        # Starting from the heavier side's mean keeps the rounding error of a large, faded one out.
        old, share, rest = self.numbers["mean"], share[:, None], (weight / _or_one(count))[:, None]
        moved = self.xp.where(share > 0.5, mean - gap * rest, old + gap * share)
        self._write(None, self._done(status, mask[:, 0]), **numbers, mean=moved)
        return status

    def _add_block(self, values: Array, weights: Array, ages: Scalars, steps: Array, mask: Array) -> Array:
        xp, count = self.xp, weights.sum(axis=1)
        shares = weights / _or_one(count)[:, None]
        mean = xp.einsum("nk,nkd->nd", shares, values)
        rows = values - mean[:, None]
        mean += xp.einsum("nk,nkd->nd", shares, rows)  # the first mean's rounding error
        xp.subtract(values, mean[:, None], out=rows)  # afresh, so that a constant gives exact zeros
        rows *= xp.sqrt(weights)[..., None]
        freshness = 1.0 if isinstance(ages, float) else (shares * ages).sum(axis=1)
        return self._join(cast(rows, self.design.dtype), mean, count, freshness, steps, mask)

    def merge(self, later: Self) -> Array:
        theirs = [later.numbers[name] for name in ("mean", "count", "freshness", "steps")]
        return self._join(later._columns(), *theirs, mask=later.numbers["steps"][:, None])  # type: ignore[misc]


class Products(Summary):
    """The factor of [x y]ᵀ[x y]. Rotating y along with x keeps the digits that forming Xᵀy would lose.

    The factor with the ridge is kept beside the one without, since a ridge cannot be taken out again accurately.
    """

    def __init__(self, design: Design, size: int) -> None:
        super().__init__(design, size)
        if design.ridge and size:
            self.banks["ridged"].add_to_diagonal(self.xp.full(1, design.ridge**0.5), design.dim)

    @classmethod
    def _bank_names(cls, design: Design) -> tuple[str, ...]:
        return ("triangles", "ridged") if design.ridge else ("triangles",)

    @classmethod
    def _number_shapes(cls, design: Design) -> dict[str, Shape]:
        return super()._number_shapes(design) | {"trace": ()}  # of the matrix, which bounds its eigenvalues

    def _accumulate(self, items: Array | None, done: Array | None, fade: Scalars, steps: Scalars, **sums: Any) -> None:
        numbers = {name: self._faded(self._read(name, items), fade) + value for name, value in sums.items()}
        self._write(items, done, steps=self._read("steps", items) + steps, **numbers)

    def step(
        self, x: Array, weight: Scalars, mask: Array | None, y: Array | None = None, coef: Array | None = None
    ) -> Array:
        """The targets may come apart from x, as `y`. `coef` gets the last bank's `regress`, after the step."""
        ridged, fade = self.banks["ridged"]._packed if self.design.ridge else None, self.design.forgetting
        return cpu.step_products(self.bank._packed, ridged, x, y, weight, fade, mask, coef, self.numbers)

    def _add(self, sample: Observations, items: Array | None) -> Array:
        (rows, weight, mask), fade = sample, self.design.forgetting
        for bank in self.banks.values():
            status = bank.update(rows, weight=weight, decay=fade, mask=mask, index=items, return_status=True)
        trace = self.xp.einsum("nd,nd->n", rows, rows) * weight
        self._accumulate(items, self._done(status, mask), fade, 1.0, count=weight, trace=trace)
        return status

    def _join(self, rows: Array, count: Array, steps: Array, mask: Array) -> Array:
        fade = self._fade_after(steps)
        status = self._fold(rows, fade, mask)
        trace = self.xp.einsum("nkd,nkd->n", rows, rows)
        self._accumulate(None, self._done(status, mask[:, 0]), fade, steps, count=count, trace=trace)
        return status

    def _add_block(self, values: Array, weights: Array, ages: Scalars, steps: Array, mask: Array) -> Array:
        rows = values * cast(self.xp.sqrt(weights), values.dtype)[..., None]
        return self._join(rows, weights.sum(axis=1), steps, mask)

    def merge(self, later: Self) -> Array:
        steps = later.numbers["steps"]
        return self._join(later._columns(), later.numbers["count"], steps, steps[:, None])
