"""What the rules owe on the CPU: array-likes, no temporary matrix, and the same bits on any number of threads."""

import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import builders, layouts, rules
from support.backends import CpuBackend
from support.checks import assert_same_bits, assert_vectors
from support.threads import needs_openmp, on_threads
from threadpoolctl import threadpool_limits

import cholup.rules

every_rule = pytest.mark.parametrize("rule", rules.RULES)


def read_only(array):
    return np.broadcast_to(array, array.shape)


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


def unaligned(array):
    return np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1).reshape(array.shape)


@every_rule
@pytest.mark.parametrize("convert", [np.ndarray.tolist, read_only, swapped, unaligned])
def test_array_likes(rng, rule, convert):
    case = rules.problem(rng, rule, 2, 9, 11)
    converted = case | {name: convert(case[name]) for name in ("weights", *rules.VECTORS[rule])}
    for way in ["new", "delta"]:
        rules.assert_step(rules.call(rule, way, converted), rule, case, way)


@pytest.mark.parametrize("rule", ["bcm", "pes"])
def test_a_delta_without_weights_is_float32_only_if_every_vector_is(rng, rule):
    case = rules.problem(rng, rule, 2, 3, 4, np.float32) | {"learning_rate": np.ones(2)}
    assert rules.call(rule, "delta", case).dtype == np.float32
    for name in rules.VECTORS[rule]:
        for other in [case[name].astype(np.float64), case[name].astype(np.int16), case[name].tolist()]:
            assert rules.call(rule, "delta", case | {name: other}).dtype == np.float64


@every_rule
def test_a_vector_too_large_for_the_weights_dtype_is_not_finite(rng, rule):
    case = rules.problem(rng, rule, 2, 3, 4, np.float32) | {"pre": np.array([[1e60] * 4, [1.0] * 4])}
    rules.check(CpuBackend, rule, case, status=[cholup.Status.NOT_FINITE, 0])


@every_rule
def test_host_values_that_are_refused(rng, rule):
    case = rules.problem(rng, rule, 2, 3, 4)
    weights = case["weights"]
    before = weights.copy()
    for changes, error, match in [
        ({"out": read_only(weights)}, ValueError, "out is read-only"),
        ({"out": np.lib.stride_tricks.as_strided(weights, strides=(0, 32, 8))}, ValueError, "out overlaps itself"),
        ({"out": weights.tolist()}, TypeError, "out must be"),
        ({"mask": [1, np.nan]}, ValueError, "mask holds NaN"),
        ({"pre": np.ma.masked_all((2, 4))}, TypeError, "pre is a numpy.ma"),
    ]:
        with pytest.raises(error, match=match):
            rules.call(rule, "out", case | {"out": weights} | changes)
        assert_same_bits(weights, before)


def peak_bytes(call, *arguments, **keywords):
    """The most that ``call`` held at once. Scratch is per thread, so it runs on one."""
    with threadpool_limits(1):
        tracemalloc.start()
        try:
            call(*arguments, **keywords)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


@every_rule
@pytest.mark.parametrize(("batch", "groups"), [((), None), ((), (100, 0, 412)), ((2, 4), None)])
def test_no_temporary_matrix(rng, rule, batch, groups):
    case = rules.problem(rng, rule, batch, 64 if batch else 512, 512, np.float32, groups)
    size = case["weights"].nbytes
    assert size <= peak_bytes(rules.call, rule, "new", case) < 1.1 * size
    for layout in [layouts.c_order, layouts.f_order, layouts.strided]:
        weights, _ = layouts.lay_out(CpuBackend, case["weights"], layout)
        arguments = case | {"weights": weights}
        assert peak_bytes(rules.call, rule, "in-place", arguments, out=weights) < 0.1 * size
        assert peak_bytes(rules.call, rule, "delta-out", arguments, out=np.empty_like(weights)) < 0.1 * size


def test_no_temporary_matrix_with_encoders_or_a_bank(rng):
    weights, pre = np.zeros((512, 512), np.float32), np.ones(512, np.float32)
    encoders, bank = np.ones((512, 256), np.float32), cholup.CholeskyBank(512, init=1.0, dtype=np.float32)
    allowed = 0.1 * weights.nbytes
    assert peak_bytes(cholup.rules.pes, weights, pre, pre[:128], encoders=encoders[:, ::2], out=weights) < allowed
    assert peak_bytes(cholup.rules.rls, weights, pre, pre, bank, out=weights) < allowed


TEAM_CASES = {
    "one-large": ("oja", (), (1100, 0, 431), 701, "C"),
    "one-large-F": ("bcm", (), (1531,), 701, "F"),
    "one-narrow": ("voja", (), (200_003,), 5, "C"),
    "many-small": ("pes", (3001,), (8, 11), 19, "C"),
}


@needs_openmp
@pytest.mark.parametrize("name", TEAM_CASES)
def test_thread_count_changes_no_bit(cpu_backend, dtype, rng, name):
    rule, batch, groups, n_pre, order = TEAM_CASES[name]
    case = rules.problem(rng, rule, batch, sum(groups), n_pre, dtype, groups)
    if batch:
        case["mask"] = builders.some(rng, batch, 0.9)
        case["pre"][::17, 1, 2] = np.nan

    def step(weights):
        return rules.call(rule, "in-place", case | {"weights": weights}, out=weights, return_status=True)

    threaded, alone = (on_threads(threads, step, lambda: case["weights"].copy(order)) for threads in [3, 1])
    assert_same_bits(threaded[0], alone[0])
    assert_same_bits(threaded[1], alone[1])


@pytest.mark.parametrize("order", ["C", "F"])
def test_thread_count_changes_no_bit_through_encoders(rng, order):
    """The limit covers BLAS too, as ``OMP_NUM_THREADS`` does."""
    encoders, error = rng.standard_normal((4001, 256), np.float32).copy(order), rng.standard_normal(256, np.float32)
    results = []
    for threads in [3, 1]:
        with threadpool_limits(threads):
            results.append(cholup.rules.pes_delta(np.ones(2, np.float32), error, encoders=encoders))
    assert_same_bits(*results)


@needs_openmp
@pytest.mark.parametrize("row", [0, -1])
def test_a_team_that_shares_one_item_agrees_on_its_failure(row):
    pre, post = np.ones(512, np.float32), np.ones(4096, np.float32)
    pre[0] = 1e30

    def step(weights):
        return cholup.rules.bcm(weights, pre, post, np.zeros(4096), out=weights, return_status=True)

    post[row] = 1e15
    assert on_threads(3, step, lambda: np.zeros((4096, 512), np.float32))[1] == cholup.Status.BAD_FACTOR
    post[row] = np.nan
    weights, status = step(np.zeros((4096, 512), np.float32))
    assert status == cholup.Status.NOT_FINITE
    assert not weights.any()


def test_rls_steps_on_one_bank_take_turns():
    """Step ``n`` on a constant input has gain ``1 / (n + 1)``, so each gain shows once if no two steps interleave."""
    bank, ones = cholup.CholeskyBank(1, 2000, init=1.0), np.ones((2000, 1))

    def gain(_):
        return cholup.rules.rls(np.zeros((2000, 1, 1)), ones, -ones, bank)[0, 0]

    with ThreadPoolExecutor(4) as pool:
        gains = np.sort(list(pool.map(gain, range(200))), axis=0)
    assert_vectors(gains, 1 / np.arange(201, 1, -1)[:, None], steps=200)


@pytest.mark.parametrize("name", rules.SERIES)
def test_a_series_needs_no_temporary_matrix(rng, name):
    case = rules.series_problem(rng, name, (), 8, 1024, 1024, np.float32)
    for weights in [case["weights"], case["weights"].T]:
        assert peak_bytes(rules.call_series, name, case | {"weights": weights}, out=weights) < 0.15 * weights.nbytes


@needs_openmp
@pytest.mark.parametrize("sizes", [((), 40, 301, 1100), ((), 40, 9001, 3), (301, 40, 9, 19)], ids=str)
@pytest.mark.parametrize(("name", "dtype"), [("oja_many", np.float32), ("bcm_scan", np.float64)])
def test_thread_count_changes_no_bit_of_a_series(cpu_backend, dtype, rng, name, sizes):
    case = rules.series_problem(rng, name, *sizes, dtype)
    case["mask"] = rng.random(case["pre"].shape[:-1]) < 0.9

    def learn(weights):
        return rules.call_series(name, case | {"weights": weights}, out=weights)

    for threaded, alone in zip(*(on_threads(threads, learn, case["weights"].copy) for threads in [3, 1]), strict=True):
        assert_same_bits(threaded, alone)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("name", ["pes_many", "pes_scan"])
def test_ctrl_c_leaves_a_whole_number_of_steps(name):
    steps, weights = 50_000, np.zeros((256, 2048))
    pre, error = (np.broadcast_to(1.0, (steps, size)) for size in weights.shape[::-1])

    def interrupt(*_):
        if weights[0, 0]:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
    try:
        with pytest.raises(KeyboardInterrupt):
            getattr(cholup.rules, name)(weights, pre, error, learning_rate=2048e-12, dt=1.0, out=weights)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert (weights == weights[0, 0]).all()
    assert abs(weights[0, 0]) < 0.5e-12 * steps


def test_a_long_scan_equals_its_pieces(rng):
    """It is long enough to pause for signals on the way."""
    case = rules.series_problem(rng, "bcm_scan", (), 3000, 256, 1024, np.float32)
    whole, now, posts = rules.call_series("bcm_scan", case), dict(case), []
    for pre in np.split(case["pre"], 30):
        now["weights"], post, now["theta"], _ = rules.call_series("bcm_scan", now | {"pre": pre})
        posts.append(post)
    for actual, expected in zip(whole, [now["weights"], np.concatenate(posts), now["theta"]], strict=False):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("sizes", [((), 2, 50), (19, 3, 5), ((2, 3), 1, 21)], ids=str)
@pytest.mark.parametrize("in_place", [True, False])
def test_plain_rls_arguments_give_the_bits_of_checked_ones(cpu_backend, dtype, rng, sizes, in_place):
    L, case = rules.rls_problem(rng, *sizes, dtype)
    if sizes[0]:
        case["pre"][0, ..., 0], case["error"][1, ..., 0] = np.nan, np.inf
    results = []
    for mask in [None, True]:
        bank, weights = cholup.CholeskyBank.from_factors(L), case["weights"].copy()
        keywords = {"factor": bank, "mask": mask, "out": weights if in_place else None, "return_status": True}
        results.append([*cholup.rules.rls(**case | {"weights": weights}, **keywords), bank.factors(), weights])
    for plain, checked in zip(*results, strict=True):
        assert_same_bits(plain, checked)


def test_plain_rls_arguments_are_still_checked(rng):
    L, case = rules.rls_problem(rng, 2, 4, 4)
    bank, weights = cholup.CholeskyBank.from_factors(L), case["weights"]
    for name in case:
        for wrong in [case[name][..., :3].copy(), case[name][0], np.concatenate([case[name]] * 2)]:
            with pytest.raises(ValueError, match="shape"):
                cholup.rules.rls(**case | {name: wrong}, factor=bank)
    for wrong in [read_only(weights), np.lib.stride_tricks.as_strided(weights, strides=(0, 32, 8))]:
        with pytest.raises(ValueError, match="out "):
            cholup.rules.rls(**case | {"weights": wrong}, factor=bank, out=wrong)
    assert_same_bits(bank.factors(), L)
    expected = rules.rls_step(L, weights, weights[:, 0], weights[:, 1])
    assert_vectors(cholup.rules.rls(weights, weights[:, 0], weights[:, 1], bank, out=weights), expected, steps=2)


def test_rls_refuses_a_complex_bank():
    bank = cholup.CholeskyBank(2, init=1.0, dtype=np.complex128)
    with pytest.raises(TypeError, match="factor is complex128"):
        cholup.rules.rls(np.zeros((1, 2)), np.ones(2), np.ones(1), bank)


@pytest.mark.parametrize("shrink", [2e-8, 0.3, 0.999])
def test_many_steps_keep_a_slight_decay_and_the_digits_of_a_strong_one(cpu_backend, shrink):
    """In float32 1 − 2e-8 is 1, and 1 + (0.7³² − 1) has two digits."""
    steps = {2e-8: 3200, 0.3: 64, 0.999: 8}[shrink]
    post = np.full((steps, 9), shrink, np.float32)
    found = cholup.rules.voja_many(
        np.ones((9, 20), np.float32), np.zeros((steps, 20)), post, np.ones(9), learning_rate=1.0, dt=1.0
    )
    np.testing.assert_allclose(found, (1 - float(post[0, 0])) ** steps, rtol=1e-5)
