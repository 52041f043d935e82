"""Arrays beyond 32-bit offsets, Ctrl-C and leaks."""

import contextlib
import gc
import mmap
import pickle
import signal
import sys
import tracemalloc
from functools import partial

import numpy as np
import pytest
from support import builders, models, reference
from support import rules as rule_support
from support.backends import CpuBackend
from support.checks import assert_factor, assert_same_bits, assert_vectors
from threadpoolctl import threadpool_limits

import cholup
from cholup import rules

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's lazy pages, limits and timers")


def lazy_zeros(*shape):
    """float32 zeros of which only the pages that are written take memory."""
    try:
        memory = mmap.mmap(-1, 4 * int(np.prod(shape)), flags=mmap.MAP_PRIVATE)
    except OSError:
        pytest.skip("the system does not overcommit that much")
    return np.frombuffer(memory, np.float32).reshape(shape)


@pytest.mark.parametrize("dim", [48, 100])
def test_an_array_of_more_than_2_to_the_31_elements(cpu_backend, rng, dim):
    batch = 2**31 // dim**2 + 40
    L, chosen = lazy_zeros(batch, dim, dim), np.r_[0, batch // 2, batch - 41 : batch]
    x, mask = lazy_zeros(batch, dim), np.isin(np.arange(batch), chosen)
    L[chosen], x[chosen] = builders.problem(rng, len(chosen), dim, np.float32)
    for weight, call in [
        (1, partial(cholup.update, L, x, mask=mask)),
        (-1, partial(cholup.downdate, L, x, mask=mask)),
        (1, partial(cholup.update, L, x[chosen], index=chosen)),
        (2, partial(cholup.update_many, L, np.broadcast_to(x[:, None], (batch, 2, dim)), mask=mask[:, None])),
    ]:
        expected = reference.updated(L[chosen], x[chosen], weight)
        call(out=L)
        assert_factor(L[chosen], expected)
    ends = np.s_[:: batch - 1]
    assert_vectors(cholup.solve_vec(L[ends], x[ends]), reference.solves(L[ends], x[ends])["solve_vec"])


@pytest.mark.parametrize("lower", [True, False])
def test_one_factor_that_spans_more_than_2_to_the_31_elements(cpu_backend, rng, lower):
    dense, x = builders.problem(rng, (), 70, np.float32)
    stored = lazy_zeros(70, 2**25)[:, :70]
    L = stored if lower else stored.T
    L[...] = dense
    cholup.update(stored, x, lower=lower, out=stored)
    cholup.update_many(stored, np.stack([x, x]), lower=lower, out=stored)
    assert_factor(L, reference.updated(dense, x, 3.0), steps=2)
    assert_vectors(cholup.solve_vec(stored, x, lower=lower), reference.solves(L, x)["solve_vec"])


@pytest.mark.parametrize("dim", [48, 300])
def test_a_bank_of_more_than_2_to_the_31_elements(cpu_backend, rng, dim):
    batch = 2**31 // (dim * (dim + 1) // 2) + 40
    try:
        bank = cholup.CholeskyBank(dim, batch, dtype=np.float32)
    except MemoryError:
        pytest.skip("the system does not overcommit that much")
    (L, x), last = builders.problem(rng, (), dim, np.float32), np.arange(batch) == batch - 1
    bank.update_many(L.T[None], mask=last[:, None])
    bank.update(x[None], mask=last)
    bank.update(x, index=-1)
    # Any public query would read all the items.
    packed, factor = bank._packed, np.zeros((dim, dim), np.float32)
    factor.T[np.triu_indices(dim)] = packed.data[packed.places(np.array([batch - 1]))][0]
    assert_factor(factor, reference.updated(L, x, 2.0), steps=dim)


def test_weights_of_more_than_2_to_the_31_elements(cpu_backend, rng):
    batch, case = 2**31 // 300**2 + 2, rule_support.problem(rng, "oja", 1, 300, 300, np.float32)
    weights = lazy_zeros(batch, 300, 300)
    weights[-1:] = case["weights"]
    rule_support.call("oja", "in-place", case | {"weights": weights}, mask=np.arange(batch) == batch - 1, out=weights)
    rule_support.assert_step(weights[-1:], "oja", case, "in-place")


@contextlib.contextmanager
def ctrl_c_once(has_begun):
    """Expect the block to end by a SIGINT, sent at the first chance that Python gets after ``has_begun()``."""

    def look(*_):
        if has_begun():
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.raise_signal(signal.SIGINT)

    handlers = {signal.SIGALRM: look, signal.SIGINT: signal.default_int_handler}
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in previous.items():
            signal.signal(number, handler)


@pytest.fixture
def one_thread():
    """The work between two looks for a signal grows with the team."""
    with threadpool_limits(1):
        yield


def assert_stopped_between_items(actual, untouched):
    """All items had the same problem, so those that are done agree."""
    done = (actual != untouched).any(axis=(1, 2))
    assert done.any() and not done.all()
    assert (actual[done] == actual[done][0]).all()


@pytest.mark.parametrize("dim", [16, 100])
def test_ctrl_c_ends_a_long_update_between_items(one_thread, rng, dim):
    L, X = builders.identities(4000, dim), builders.vectors(rng, (1, 4_000_000 // dim**2), dim)
    with ctrl_c_once(lambda: L[0, 0, 0] != 1):
        cholup.update_many(L, X, out=L)
    assert_stopped_between_items(L, np.eye(dim))


def test_ctrl_c_keeps_the_samples_of_an_item_together(one_thread, rng):
    L, index = builders.identities(300, 100), np.arange(300 * 701) % 300
    with ctrl_c_once(lambda: L[0, 0, 0] != 1):
        cholup.update(L, np.broadcast_to(builders.vectors(rng, (), 100), (len(index), 100)), index=index, out=L)
    assert_stopped_between_items(L, np.eye(100))


def test_ctrl_c_does_not_split_the_rows_of_a_connection(one_thread):
    weights, ones = lazy_zeros(300, 1009, 1000), np.ones((1, 1009))
    with ctrl_c_once(lambda: weights[0, 0, 0] != 0):
        rules.pes(weights, ones[:, :1000], ones, out=weights)
    done = weights[:, 0, 0] != 0
    assert not done.all()
    assert_same_bits(weights[:, -1, -1] != 0, done)


def test_ctrl_c_does_not_part_the_weights_of_rls_from_its_factor(one_thread):
    weights, bank = np.zeros((2000, 2, 64)), cholup.CholeskyBank(64, 2000, init=1.0)
    with ctrl_c_once(lambda: bank._packed.data.flat[0] != 1):
        rules.rls(weights, np.ones((1, 64)), np.ones((1, 2)), bank, out=weights)
        signal.pause()
    assert_same_bits(weights.all(axis=(1, 2)), bank.logdet() > 0)


@pytest.mark.parametrize("variant", ["covariance", "regression-ridge", "regression-window"])
def test_ctrl_c_leaves_each_item_of_a_model_whole(one_thread, rng, variant):
    tracked = models.Tracked.variant(CpuBackend, variant, 30, 12_000 if "window" in variant else 1500)
    model, block = tracked.model.model, tracked.split(tracked.rows(rng, 1, 600))
    twin = model.copy()
    with ctrl_c_once(lambda: model._summaries.read(("count",), (1,), np.zeros(1, np.intp), model.dtype)["count"][0]):
        model.update_many(*block)
    done = model.count > 0
    assert not done.all()
    twin.update_many(*block)
    twin.reset(~done)
    assert pickle.dumps(model) == pickle.dumps(twin)


def all_kinds_of_call(rng):
    """Calls that can be repeated for ever, through the short paths, the checks, failures and refusals."""
    L, x = builders.problem(rng, 3, 4)
    X, y, mask, index, weights = np.stack([x, x], 1), x[:, 0], np.ones(3, bool), np.arange(3), np.zeros((3, 4, 4))
    bank, gaussian = cholup.CholeskyBank.from_factors(L), cholup.StreamingCovariance(4, 3, window=3)
    fit = cholup.RecursiveLeastSquares(4, 3, ridge=1.0)
    return (L, x, X, y, mask, index, weights), [
        lambda: cholup.update(L, x, mask=mask, out=L),
        lambda: cholup.update(L, x, index=index, weight=y * y),
        lambda: cholup.update_many(L, X, out=L),
        lambda: cholup.downdate(L, x * 1e9, out=L),
        lambda: cholup.update(L, X, out=L),
        lambda: cholup.solve_vec(L, x),
        lambda: bank.update(x, return_status=True),
        lambda: bank.factors(),
        lambda: rules.oja(weights, x, x, out=weights),
        lambda: rules.rls(weights, x, x, bank, mask=mask),
        lambda: gaussian.update(x),
        lambda: (fit.update(x, y), fit.predict(x)),
    ]


def repeat(calls, times):
    for call in calls * times:
        with contextlib.suppress(ValueError, cholup.FactorError):
            call()
    gc.collect()
    # Python's method cache keeps thousands of the names that C code has looked up.
    (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()


def test_many_calls_leak_nothing(rng):
    arguments, calls = all_kinds_of_call(rng)
    times, held = 100, []
    tracemalloc.start()
    try:
        for _ in range(3):  # the first round fills caches and free lists
            repeat(calls, times)
            held.append((tracemalloc.get_traced_memory()[0], [sys.getrefcount(array) for array in arguments]))
    finally:
        tracemalloc.stop()
    assert held[2][0] - held[1][0] < 16 * times  # no object is smaller
    assert held[2][1] == held[1][1]


def test_the_memory_of_an_in_place_call_does_not_grow_with_the_factors(one_thread):
    def peaks(batch):
        L, x = builders.identities(batch, 32), np.full((batch, 32), 0.01)
        X, mask, bank = np.stack([x, x], 1), np.ones(batch, bool), cholup.CholeskyBank(32, batch, init=1.0)
        for call in [
            partial(cholup.update, L, x, mask=mask, out=L),
            partial(cholup.downdate, L, x, out=L),
            partial(cholup.update_many, L, X, weight=-1.0, out=L),
            partial(bank.update, x),
            partial(bank.update_many, X),
            partial(rules.oja, L, x, x, out=L),
        ]:
            tracemalloc.start()
            call()
            yield tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()

    for small, large in zip(list(peaks(320)), list(peaks(3200)), strict=True):
        assert large - small <= 4 * 3200  # the status, and the test of it
