"""In-place calls allocate nothing the size of the factors, and a bank stores little more than its triangles."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from support import builders, layouts
from support.backends import CpuBackend
from threadpoolctl import threadpool_limits

import cholup


def peak_bytes(call):
    """The most that ``call`` held at once. Scratch is per thread, so it runs on one."""
    with threadpool_limits(1):
        tracemalloc.start()
        try:
            call()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def calls(rng, batch, dim):
    """Keywords for each kind of updating call, on float32 factors near the identity."""
    x = 0.125 * builders.vectors(rng, batch, dim, np.float32)
    yield {"x": x}
    yield {"x": x, "weight": -1.0}
    yield {"x": x, "weight": rng.uniform(-1, 1, batch), "decay": 0.9, "mask": builders.some(rng, batch)}
    if len(batch) == 1:
        yield {"x": x, "index": rng.integers(batch[0], size=batch)}


@pytest.mark.parametrize("layout", [layouts.c_order, layouts.transposed, layouts.f_order, layouts.padded])
@pytest.mark.parametrize(("batch", "dim"), [((2000,), 32), ((40, 50), 32), ((), 1024)])
def test_in_place_allocates_nothing_the_size_of_the_factors(rng, layout, batch, dim):
    L, _ = layouts.lay_out(CpuBackend, builders.identities(batch, dim, np.float32), layout)
    for keywords in calls(rng, batch, dim):
        assert peak_bytes(lambda keywords=keywords: cholup.update(L, out=L, **keywords)) < 0.1 * L.nbytes


@pytest.mark.parametrize(("batch", "dim"), [((2000,), 32), ((), 1024)])
def test_a_bank_updates_in_place(rng, batch, dim):
    bank = cholup.CholeskyBank(dim, batch, init=1.0, dtype=np.float32)
    for keywords in calls(rng, batch, dim):
        assert peak_bytes(lambda keywords=keywords: bank.update(**keywords)) < 0.1 * bank.nbytes


def test_out_of_place_allocates_little_more_than_the_result(rng):
    L, x = builders.problem(rng, 2000, 32, np.float32)
    assert L.nbytes <= peak_bytes(lambda: cholup.update(L, x)) < 1.1 * L.nbytes


@pytest.mark.parametrize(("batch", "dim"), [(100_001, 2), (10_001, 16), (1001, 33), (130, 190), (17, 300), (1, 1000)])
def test_a_large_bank_takes_little_more_than_its_triangles(cpu_backend, dtype, batch, dim):
    triangles = batch * dim * (dim + 1) // 2 * dtype.itemsize
    tracemalloc.start()
    try:
        bank = cholup.CholeskyBank(dim, batch, init=1.0, dtype=dtype)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert triangles <= bank.nbytes <= held <= 1.1 * triangles


@pytest.mark.parametrize("weight", [1.0, -(2.0**-20)])
@pytest.mark.parametrize(("batch", "dim"), [(64, 8), (2, 128)])
def test_a_time_major_stream_is_not_copied_and_scratch_does_not_grow_with_it(cpu_backend, rng, batch, dim, weight):
    stream = builders.vectors(rng, (2000, batch), dim, np.float32)
    L, bank = builders.identities(batch, dim, np.float32), cholup.CholeskyBank(dim, batch, init=1.0, dtype=np.float32)
    for call in [partial(cholup.update_many, L, out=L), bank.update_many]:
        short, long = (peak_bytes(partial(call, stream[:k].swapaxes(0, 1), weight=weight)) for k in [100, 2000])
        assert long <= short + 1024
        assert long < 0.1 * stream.nbytes


@pytest.mark.parametrize("name", ["solve_vec", "whiten", "inv_quad"])
@pytest.mark.parametrize(("batch", "dim", "sides"), [((), 1024, 1), ((), 1024, 20), ((500,), 64, 2)])
def test_solves_do_not_copy_the_factors(name, batch, dim, sides):
    L, b = builders.identities(batch, dim, np.float32), np.ones((sides, *batch, dim), np.float32)
    function, bank = getattr(cholup, name), cholup.CholeskyBank.from_factors(L)
    for call in [partial(function, L), partial(function, L, lower=False), getattr(bank, name)]:
        assert peak_bytes(partial(call, b)) < b.nbytes + 0.1 * L.nbytes


@pytest.mark.parametrize("name", ["solve_vec", "whiten", "inv_quad", "color"])
@pytest.mark.parametrize(("batch", "dim"), [(10, 64), (3, 64), (200, 24)])
def test_queries_by_index_copy_no_factor_for_each_row(rng, name, batch, dim):
    bank, x = cholup.CholeskyBank(dim, batch, init=1.0), builders.vectors(rng, 5000, dim, np.float64)
    assert peak_bytes(partial(getattr(bank, name), x, index=rng.integers(batch, size=len(x)))) < 1.5 * x.nbytes
