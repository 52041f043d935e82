"""OpenMP teams change no bit, and Python threads may call at once."""

import ctypes
import ctypes.util
import pickle
import platform
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import builders, reference
from support.checks import assert_factor, assert_same_bits
from support.threads import needs_openmp, on_threads

import cholup


@needs_openmp
@pytest.mark.parametrize("in_bank", [False, True], ids=["array", "bank"])
@settings(max_examples=3)
@given(dim=st.integers(4, 200), threads=st.integers(2, 5), indexed=st.booleans())
@example(dim=9, threads=2, indexed=True)
@example(dim=20, threads=3, indexed=False)
@example(dim=141, threads=3, indexed=True)
def test_thread_count_changes_no_bit(cpu_backend, any_dtype, in_bank, dim, threads, indexed):
    rng = np.random.default_rng(dim)
    batch = 100_000 // dim // (1 + dim // 20) + 1  # Enough work for a team, and no more.
    count = 2 * batch if indexed else batch
    L = np.resize(builders.factors(rng, 7, dim, any_dtype), (batch, dim, dim))
    x = builders.vectors(rng, count, dim, any_dtype)
    keywords = {
        "weight": rng.choice([1, 1, -0.125, -100, np.nan], count),
        "decay": rng.uniform(0.5, 1, count),
        "mask": builders.some(rng, count, 0.8),
        "index": (batch * rng.random(count) ** 2).astype(int) if indexed else None,  # Long runs cross chunks' ends.
        "return_status": True,
    }

    def prepare():
        return cholup.CholeskyBank.from_factors(L) if in_bank else L.copy()

    def update(target):
        return (target, target.update(x, **keywords)) if in_bank else cholup.update(target, x, out=target, **keywords)

    threaded, threaded_status = on_threads(threads, update, prepare)
    alone, status = on_threads(1, update, prepare)
    assert_same_bits(threaded_status, status)
    assert_same_bits(*((threaded.factors(), alone.factors()) if in_bank else (threaded, alone)))


@needs_openmp
@pytest.mark.parametrize(("batch", "dim"), [(20_001, 9), (67, 141)])
def test_a_team_copies_into_and_out_of_a_bank(cpu_backend, any_dtype, rng, batch, dim):
    L = np.resize(builders.factors(rng, 7, dim, any_dtype), (batch, dim, dim))
    bank = on_threads(3, cholup.CholeskyBank.from_factors, lambda: L)
    assert_same_bits(on_threads(3, cholup.CholeskyBank.factors, lambda: bank), L)


@needs_openmp
@pytest.mark.parametrize("kept", ["lower", "upper", "bank"])
@pytest.mark.parametrize(("batch", "dim", "count"), [((), 701, 70), ((2001,), 9, 21)], ids=["one-large", "many-small"])
def test_thread_count_changes_no_bit_of_update_many(cpu_backend, any_dtype, rng, kept, batch, dim, count):
    L, X = builders.factors(rng, batch, dim, any_dtype), builders.rows(rng, batch, count, dim, any_dtype)
    keywords = {"weight": np.resize([1, 2, -0.125], X.shape[:-1]), "decay": 0.9}

    def prepare():
        return (
            cholup.CholeskyBank.from_factors(L)
            if kept == "bank"
            else (L if kept == "lower" else reference.adjoint(L)).copy()
        )

    def update(target):
        if kept == "bank":
            target.update_many(X, **keywords)
            return target
        return cholup.update_many(target, X, lower=kept == "lower", out=target, **keywords)

    results = [on_threads(threads, update, prepare) for threads in [3, 1]]
    assert_same_bits(*(result.factors() if kept == "bank" else result for result in results))


@needs_openmp
@pytest.mark.parametrize(("batch", "dim", "sides"), [((), 200, 301), ((5001,), 9, 3), ((67,), 141, 1)])
def test_thread_count_changes_no_bit_of_a_solve(cpu_backend, any_dtype, rng, batch, dim, sides):
    L, b = builders.factors(rng, batch, dim, any_dtype), builders.vectors(rng, (sides, *batch), dim, any_dtype)
    assert_same_bits(*(on_threads(threads, lambda L: cholup.solve_vec(L, b), lambda: L) for threads in [3, 1]))


def flush_subnormals(flush):
    """Sets this thread's mode, by the control word's place in glibc's ``fenv_t``."""
    word, bits = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}[platform.machine()]
    libm, state = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    libm.fegetenv(state)
    state[word] = state[word] | bits if flush else state[word] & ~bits
    libm.fesetenv(state)


def flushing_in_the_pool():
    """What another library would find on two threads of this caller's pool, if that is libgomp's."""
    if "libgomp" not in cholup.show_config(mode="dicts")["openmp"]:
        return None
    found = set()
    look = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: found.add(sys.float_info.min / 2 == 0))
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(look, None, 2, 0)
    return found


@needs_openmp
@pytest.mark.skipif(sys.platform != "linux" or platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize("born_flushing", [True, False])
def test_workers_take_the_floating_point_mode_of_the_caller(cpu_backend, born_flushing):
    L, x = np.full((1_000_000, 1, 1), 3e-39, np.float32), np.full((1_000_000, 1), 4e-39, np.float32)

    def update_in_both_modes(_):
        flush_subnormals(born_flushing)
        cholup.update(np.ones_like(L), np.ones_like(x))
        flushing_in_the_pool()  # which starts the pool, if a busy machine kept that call on one thread
        flush_subnormals(not born_flushing)
        return cholup.update(L, x), flushing_in_the_pool()

    result, flushing = on_threads(2, update_in_both_modes, lambda: None)
    assert flushing in (None, {True, False})  # the caller's new mode, and the one that the worker was born with
    np.testing.assert_allclose(result[0], 5e-39 if born_flushing else 0, rtol=1e-5)
    assert (result == result[0]).all()


def test_calls_on_separate_arrays_run_side_by_side(rng):
    problems = [builders.problem(rng, batch, dim) for batch, dim in [(900, 8), (300, 17), (4, 150), (1, 300)]]

    def add_ten_times(problem):
        L, x = problem
        for _ in range(10):
            L = cholup.update(L, x)
        return L

    with ThreadPoolExecutor(4) as pool:
        for (L, x), result in zip(problems, pool.map(add_ten_times, problems), strict=True):
            assert_factor(result, reference.updated(L, x, weight=10), steps=10)


@pytest.mark.parametrize(("batch", "dim"), [(20_000, 8), (20, 200)])
def test_calls_on_one_bank_take_turns(rng, batch, dim):
    """Every item gets the same vector, so no update is lost only if they end equal, and no reader sees them differ."""
    bank, x = cholup.CholeskyBank(dim, batch, init=1.0), builders.vectors(rng, 1, dim)
    readers = [bank.factors, lambda: bank.copy().factors(), lambda: pickle.loads(pickle.dumps(bank)).factors()]

    def write():
        for _ in range(15):
            bank.update(x)

    def read(reader):
        for _ in range(5):
            L = reader()
            assert (L[0] == L).all()

    def overwrite():
        for _ in range(15):
            bank.reset()

    def together(*writers):
        with ThreadPoolExecutor(6) as pool:
            for future in [*map(pool.submit, writers), *(pool.submit(read, reader) for reader in readers)]:
                future.result()

    together(write, write, write)
    expected = reference.updated(np.eye(dim), x[0], weight=45)
    assert_factor(bank.factors(), np.broadcast_to(expected, (batch, dim, dim)), steps=45)
    together(write, overwrite)
