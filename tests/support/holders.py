"""Plain arrays and banks behind one interface, so that a test is written once for all of them.

A holder is made from lower factors on the host, and has a bank's methods with host arrays going in and out. On every
call it also checks what each call owes: the arguments, the other triangle and the memory around a view are untouched.
"""

from functools import partial, partialmethod

import numpy as np

import cholup
from support import layouts
from support.checks import assert_same_bits


class Holder:
    def __init__(self, backend):
        self.backend = backend

    def call(self, name, x, **keywords):
        """Run an updating call; return the status if ``return_status`` asks for it."""
        given = {"x": x, **keywords}
        arrays = {key: np.array(value) for key, value in given.items() if isinstance(value, np.ndarray | list)}
        moved = {key: self.backend.array(value.copy()) for key, value in arrays.items()}
        arguments = given | moved
        status = self._call(name, arguments.pop("x"), **arguments)
        for key, value in arrays.items():
            assert_same_bits(self.backend.host(moved[key]), value)
        return None if status is None else self.backend.host(status)

    update = partialmethod(call, "update")
    downdate = partialmethod(call, "downdate")
    update_many = partialmethod(call, "update_many")

    def query(self, name, *arguments, **keywords):
        """Run a call that only reads the factors; return what it returns."""
        moved = [self.backend.array(a.copy()) if isinstance(a, np.ndarray) else a for a in arguments]
        before = self._memory()
        returned = self._query(name, *moved, **keywords)
        assert_same_bits(self._memory(), before)
        for given, passed in zip(arguments, moved, strict=True):
            if isinstance(given, np.ndarray):
                assert_same_bits(self.backend.host(passed), given)
        return tuple(map(self.backend.host, returned)) if isinstance(returned, tuple) else self.backend.host(returned)


class InBank(Holder):
    def __init__(self, backend, L):
        super().__init__(backend)
        self.bank = cholup.CholeskyBank.from_factors(backend.array(L))

    def _call(self, name, x, **keywords):
        return getattr(self.bank, name)(x, **keywords)

    def factors(self):
        return self.backend.host(self.bank.factors())

    def _query(self, name, *arguments, **keywords):
        return getattr(self.bank, name)(*arguments, **keywords)

    _memory = factors


class InArray(Holder):
    """The other triangle, and any gaps in the buffer, start as NaN."""

    def __init__(self, backend, L, layout=layouts.c_order, lower=True):
        super().__init__(backend)
        self.layout, self.lower = layout, lower
        self.triangle = np.tri(L.shape[-1], dtype=bool)
        self._store(L)

    def _oriented(self, array):
        return array if self.lower else array.conj().mT

    def _store(self, L):
        nan = complex(np.nan, np.nan) if np.iscomplexobj(L) else np.nan
        values = self._oriented(np.where(self.triangle, L, nan))
        self.array, self.buffer = layouts.lay_out(self.backend, values, self.layout, nan)

    def _call(self, name, x, **keywords):
        before = self.backend.host(self.buffer).copy()
        try:
            returned = getattr(cholup, name)(self.array, x, lower=self.lower, out=self._out(), **keywords)
        except cholup.FactorError as error:
            self._accept(error.result, before)
            raise
        result, status = returned if keywords.get("return_status") else (returned, None)
        self._accept(result, before)
        return status

    def factors(self):
        return np.where(self.triangle, self._oriented(self.backend.host(self.array)), 0)

    def _query(self, name, *arguments, **keywords):
        triangle = {} if name == "logdet" else {"lower": self.lower}
        return getattr(cholup, name)(self.array, *arguments, **triangle, **keywords)

    def _memory(self):
        return self.backend.host(self.buffer).copy()


class InPlace(InArray):
    def _out(self):
        return self.array

    def _accept(self, result, before):
        assert result is self.array
        view = self.layout(result.shape)[1]
        np.copyto(view(before), self.backend.host(result), where=self._oriented(self.triangle))
        assert_same_bits(self.backend.host(self.buffer), before)


class OutOfPlace(InArray):
    def _out(self):
        return None

    def _accept(self, result, before):
        assert type(result) is self.backend.array_type
        assert (result.shape, result.dtype) == (self.array.shape, self.array.dtype)
        assert_same_bits(self.backend.host(self.buffer), before)
        L = self._oriented(self.backend.host(result))
        assert not np.where(self.triangle, 0, L).any()
        self._store(L)


HOLDERS = {
    "bank": InBank,
    "copy": OutOfPlace,
    "copy-upper-padded": partial(OutOfPlace, layout=layouts.padded, lower=False),
    "C": InPlace,
    "C-upper": partial(InPlace, lower=False),
    "F": partial(InPlace, layout=layouts.f_order),
    "transposed": partial(InPlace, layout=layouts.transposed),
    "transposed-upper": partial(InPlace, layout=layouts.transposed, lower=False),
    "padded": partial(InPlace, layout=layouts.padded),
    "strided": partial(InPlace, layout=layouts.strided),
    "backwards": partial(InPlace, layout=layouts.backwards),
}
MAIN_HOLDERS = ["bank", "copy", "C", "C-upper"]
