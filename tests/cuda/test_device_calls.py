"""What calls on a device owe beyond the contract that they share with the CPU."""

import sys

import numpy as np
import pytest
from support import builders, reference
from support.backends import CudaBackend
from support.checks import assert_factor, assert_same_bits, assert_status, assert_vectors
from support.emulator import cupy as stand_in
from support.emulator import devices
from support.emulator.kernels import LaunchError

import cholup
from cholup import CholeskyBank, FactorError, Status, rules
from cholup._cuda import launcher, runtime

INVALID = Status.INVALID_ARGUMENT


@pytest.fixture
def emulator(monkeypatch):
    """The emulator even beside a GPU, for its counters and its second device, with no kernel compiled yet."""
    runtime._compiled.cache_clear()
    return CudaBackend(stand_in, monkeypatch)


class Arguments:
    """Valid arguments for every call, on the current device."""

    def __init__(self, backend, rng, batch=5, dim=4):
        L, x = builders.problem(rng, batch, dim)
        self.L, self.x = backend.array(L), backend.array(x)
        self.X = backend.array(builders.rows(rng, batch, 3, dim))
        self.column = backend.array(np.append(x, np.full((batch, 1), 9), axis=1))
        self.weights = backend.array(builders.rows(rng, batch, dim, dim))
        self.grouped = backend.array(builders.rows(rng, batch, 2, dim))
        self.groups = (1, dim - 1)
        self.each = backend.array(rng.uniform(0.5, 1, batch))
        self.by_row = backend.array(rng.uniform(0.5, 1, (batch, 3)))
        self.index = backend.array(rng.integers(batch, size=batch))
        self.use, self.use_by_row = self.each + 1, self.by_row + 1
        self.per_item = {"weight": self.each, "decay": self.each, "mask": self.use}
        self.bank = CholeskyBank.from_factors(self.L)


CALLS_WITH_STATUS = {
    "update": lambda a, **k: cholup.update(a.L, a.x, **k),
    "update-scalars": lambda a, **k: cholup.update(a.L, a.x, weight=2, decay=np.float32(0.5), mask=True, **k),
    "update-in-place": lambda a, **k: cholup.update(a.L, a.x, **a.per_item, out=a.L, **k),
    "update-index": lambda a, **k: cholup.update(a.L, a.x, **a.per_item, index=a.index, **k),
    "update-scalar-index": lambda a, **k: cholup.update(a.L, a.x[0], index=-1, **k),
    "downdate": lambda a, **k: cholup.downdate(a.L, a.x, weight=a.each, **k),
    "update_many": lambda a, **k: cholup.update_many(a.L, a.X, weight=a.by_row, mask=a.use_by_row, decay=a.each, **k),
    "solve_vec": lambda a, **k: cholup.solve_vec(a.L, a.x[None], **k),
    "whiten": lambda a, **k: cholup.whiten(a.L, a.x, adjoint=True, **k),
    "inv_quad": lambda a, **k: cholup.inv_quad(a.L, a.x, **k),
    "insert": lambda a, **k: cholup.insert(a.L, -1, a.column, **k),
    "bank-update": lambda a, **k: a.bank.update(a.x, **a.per_item, **k),
    "bank-update-index": lambda a, **k: a.bank.update(a.x, index=a.index, **k),
    "bank-update_many": lambda a, **k: a.bank.update_many(a.X, **k),
    "bank-solve_vec": lambda a, **k: a.bank.solve_vec(a.x, **k),
    "bcm": lambda a, **k: rules.bcm(a.weights, a.x, a.x, a.x, learning_rate=a.each, mask=a.use, **k),
    "oja-groups": lambda a, **k: rules.oja(a.weights, a.grouped, a.x, groups=a.groups, out=a.weights, **k),
    "voja": lambda a, **k: rules.voja(a.weights, a.x, a.x, a.x, **k),
    "pes-encoders": lambda a, **k: rules.pes(a.weights, a.x, a.x, encoders=a.L, **k),
    "pes_delta": lambda a, **k: rules.pes_delta(a.x, a.x, **k),
    "oja_many": lambda a, **k: rules.oja_many(a.weights, a.X, a.X, learning_rate=a.each, mask=a.use_by_row, **k),
    "voja_many-groups": lambda a, **k: rules.voja_many(
        a.weights, a.grouped[:, None], a.X[:, :1], 2.0, groups=a.groups, **k
    ),
    "pes_many-encoders": lambda a, **k: rules.pes_many(a.weights, a.X, a.X, encoders=a.L, **k),
    "bcm_scan": lambda a, **k: rules.bcm_scan(a.weights, a.X, a.x, tau=a.each, mask=a.use_by_row, **k),
    "oja_scan": lambda a, **k: rules.oja_scan(a.weights, a.X, out=a.weights, **k),
    "pes_scan": lambda a, **k: rules.pes_scan(a.weights, a.X, a.X, **k),
    "rls": lambda a, **k: rules.rls(a.weights, a.x, a.x, a.bank, mask=a.use, **k),
}
CALLS = CALLS_WITH_STATUS | {
    "logdet": lambda a: cholup.logdet(a.L),
    "delete": lambda a: cholup.delete(a.L, 1),
    "cholesky_update": lambda a: cholup.cholesky_update(a.x, a.each)[1](),
    "bank-factors": lambda a: a.bank.factors(),
    "bank-matrices": lambda a: a.bank.matrices(),
    "bank-logdet": lambda a: a.bank.logdet(),
    "bank-merge": lambda a: a.bank.merge(a.bank.copy()),
    "bank-reset": lambda a: a.bank.reset(a.use),
}


@pytest.mark.parametrize("name", CALLS_WITH_STATUS)
def test_no_synchronisation_with_return_status(emulator, rng, name):
    arguments = Arguments(emulator, rng)
    before = devices.events.copy()
    CALLS_WITH_STATUS[name](arguments, return_status=True)
    during = devices.events - before
    assert during["launch"]
    assert not during["synchronisation"]


@pytest.mark.parametrize("name", CALLS)
def test_work_and_results_stay_on_the_inputs_device(emulator, rng, name):
    with stand_in.cuda.Device(1):
        arguments = Arguments(emulator, rng)
    returned = CALLS[name](arguments, **({"return_status": True} if name in CALLS_WITH_STATUS else {}))
    for array in [*(returned if isinstance(returned, tuple) else [returned]), arguments.bank.factors()]:
        assert array is None or (type(array), array.device.id) == (stand_in.ndarray, 1)
    assert devices.current() == 0


def test_each_kernel_is_built_once_whatever_the_shapes(emulator, rng, monkeypatch):
    built, build = [], stand_in.RawKernel

    def recording(code, name, options):
        built.append((name, options))
        return build(code, name, options)

    monkeypatch.setattr(stand_in, "RawKernel", recording)
    for batch, dim in [(5, 4), (5, 4), (300, 4), (301, 4)]:
        for call in CALLS.values():
            call(Arguments(emulator, rng, batch, dim))
    assert built
    assert len(built) == len(set(built))


@pytest.mark.parametrize(
    ("name", "values"),
    [("decay", [0, -1, np.nan, np.inf]), ("mask", [np.nan, 0.5] * 2), ("index", [999, -999, 2**40, 83])],
)
def test_an_invalid_value_fails_its_own_item(hold, dtype, rng, name, values):
    for batch, dim in [(83, 7), (9, 40)]:
        L, x = builders.problem(rng, batch, dim, dtype)
        given = np.arange(batch) if name == "index" else np.ones(batch)
        given[[0, 2, 3, -1]] = values
        failed = np.isin(np.arange(batch), [0, 2, 3, batch - 1])
        held = hold(L)
        with pytest.raises(FactorError, match="INVALID_ARGUMENT") as caught:
            held.update(x, **{name: given})
        assert_status(held.backend.host(caught.value.status), INVALID * failed)
        assert_same_bits(held.factors()[failed], L[failed])
        assert_factor(held.factors(), reference.updated(L, x, mask=~failed))


@pytest.mark.parametrize("count", [1, 2, 8, 9, 64, 65, 600, 4099])
def test_an_index_is_sorted_stably(backend, rng, count):
    items = rng.integers(-1, 1 + count // 4, count)
    order, ordered = launcher._sort(backend.array(items), np.dtype(np.float32))
    assert_same_bits(backend.host(ordered), np.sort(items))
    if count > 1:
        assert_same_bits(backend.host(order), np.argsort(items, kind="stable"))


def test_nan_in_a_rules_mask_fails_its_own_item(backend, rng):
    a = Arguments(backend, rng, batch=3)
    mask, weights, factors = backend.array([1, np.nan, 0]), backend.host(a.weights), backend.host(a.L)
    for rule, extra in [(rules.oja, []), (rules.rls, [a.bank])]:
        result, status = map(backend.host, rule(a.weights, a.x, a.x, *extra, mask=mask, return_status=True))
        assert_status(status, [0, INVALID, 0])
        assert_same_bits(result[1:], weights[1:])
        assert (result[0] != weights[0]).all()
    assert_same_bits(backend.host(a.bank.factors())[1:], factors[1:])


def test_factors_too_large_for_shared_memory(hold, dtype, rng):
    dim = 170
    assert dim * (dim + 1) // 2 * dtype.itemsize > 48 * 1024
    (L, x), X = builders.problem(rng, 2, dim, dtype), builders.rows(rng, 2, 3, dim, dtype)
    held = hold(L)
    assert_vectors(held.query("whiten", x), np.linalg.solve(L.astype(np.float64), x[..., None])[..., 0])
    held.update(x, weight=[1, -1])
    expected = reference.updated(L, x, np.array([1, -1]))
    assert_factor(held.factors(), expected)
    held.update_many(X)
    assert_factor(held.factors(), reference.updated_many(expected, X), steps=4)


@pytest.mark.parametrize(("batch", "dim"), [(300, 5), (5, 37)])
@pytest.mark.parametrize(("limit", "value"), [("MAX_BLOCKS", 2), ("MAX_SHARED_BYTES", 8)])
def test_bits_do_not_depend_on_the_devices_limits(backend, monkeypatch, batch, dim, limit, value):
    """Low limits bring small problems to the paths of huge ones: striding over the grid, and vectors in scratch."""

    def results():
        for call in CALLS_WITH_STATUS.values():
            arguments = Arguments(backend, np.random.default_rng(0), batch, dim)
            returned = call(arguments, return_status=True)
            yield from map(backend.host, returned if isinstance(returned, tuple) else [arguments.bank.factors()])

    usual = list(results())
    monkeypatch.setattr(runtime, limit, value)
    for actual, expected in zip(results(), usual, strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize(("barrier", "dim"), [("__syncwarp(lanes())", 4), ("__syncthreads()", 70)])
def test_the_emulator_catches_a_barrier_removed_from_a_kernel(emulator, rng, monkeypatch, barrier, dim):
    source = runtime.source
    monkeypatch.setattr(runtime, "source", lambda name: source(name).replace(f"{barrier};", ";"))
    with pytest.raises(LaunchError, match="thread order"):
        CALLS["update"](Arguments(emulator, rng, dim=dim))


def test_the_emulator_catches_teams_that_use_the_same_shared_memory(emulator, rng, monkeypatch):
    source = runtime.source
    monkeypatch.setattr(runtime, "source", lambda name: source(name).replace(", threadIdx.x / size(),", ", 0,"))
    with pytest.raises(LaunchError, match="shares memory, but no barrier"):
        CALLS["update"](Arguments(emulator, rng))


def test_the_emulator_catches_a_launcher_that_passes_a_python_float(emulator, rng, monkeypatch):
    convert = runtime._as_parameter
    monkeypatch.setattr(runtime, "_as_parameter", lambda v, *rest: v if type(v) is float else convert(v, *rest))
    with pytest.raises(LaunchError, match="must be float64, but is float"):
        CALLS["update"](Arguments(emulator, rng))


MIXED = {
    "x": lambda a, b: cholup.update(a.L, b.x),
    "weight": lambda a, b: cholup.update(a.L, a.x, weight=b.each),
    "decay": lambda a, b: cholup.update(a.L, a.x, decay=b.each),
    "mask": lambda a, b: cholup.downdate(a.L, a.x, mask=b.use),
    "index": lambda a, b: a.bank.update(a.x, index=b.index),
    "out": lambda a, b: cholup.update(a.L, a.x, out=b.L),
    "X": lambda a, b: a.bank.update_many(b.X),
    "b": lambda a, b: cholup.solve_vec(a.L, b.x),
    "column": lambda a, b: cholup.insert(a.L, -1, b.column),
    "other": lambda a, b: a.bank.merge(b.bank),
    "pre": lambda a, b: rules.oja(a.weights, b.x, a.x),
    "factor": lambda a, b: rules.rls(a.weights, a.x, a.x, b.bank),
}


class Host:
    array = staticmethod(np.asarray)


@pytest.mark.parametrize("name", MIXED)
def test_host_mixed_with_device_is_refused_with_the_fix(backend, rng, name):
    here, there = Arguments(Host, rng), Arguments(backend, rng)
    for first, second in [(here, there), (there, here)]:
        with pytest.raises(TypeError, match=rf"\b{name}\b.*cupy\.asarray"):
            MIXED[name](first, second)


@pytest.mark.parametrize("name", MIXED)
def test_two_devices_are_refused_with_the_fix(emulator, rng, name):
    first = Arguments(emulator, rng)
    with stand_in.cuda.Device(1):
        second = Arguments(emulator, rng)
    before = emulator.host(first.L)
    with pytest.raises(ValueError, match=rf"\b{name} is on device 1.*Device\(0\)"):
        MIXED[name](first, second)
    assert_same_bits(emulator.host(first.L), before)
    assert_same_bits(emulator.host(first.bank.factors()), before)


def test_without_cupy_the_message_says_what_to_install(emulator, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"Install.*cuda12.*cuda13"):
        CholeskyBank(3, device="cuda")
    assert cholup.show_config(mode="dicts")["cuda"] is None


def test_a_broken_cupy_counts_as_missing(emulator, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise TypeError('wrong signature')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy")
    with pytest.raises(ImportError, match=r"wrong signature.*Install"):
        CholeskyBank(3, device="cuda")
    assert cholup.show_config(mode="dicts")["cuda"] is None


def test_without_a_driver_the_message_says_so(emulator, monkeypatch):
    def no_driver():
        raise devices.CUDARuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(stand_in.cuda.runtime, "getDeviceCount", no_driver)
    with pytest.raises(RuntimeError, match="nvidia-smi"):
        CholeskyBank(3, device="cuda")
    assert cholup.show_config(mode="dicts")["cuda"] is None


def test_a_compile_failure_gives_the_log_and_the_fix_and_is_not_remembered(emulator, rng, monkeypatch):
    L, x = builders.problem(rng, 5, 4)
    with monkeypatch.context() as patch:
        patch.setattr(runtime, "source", lambda name: "#error an unknown architecture")
        with pytest.raises(RuntimeError, match="NVRTC") as caught:
            cholup.update(emulator.array(L), emulator.array(x))
    assert "an unknown architecture" in str(caught.value)
    assert_factor(emulator.host(cholup.update(emulator.array(L), emulator.array(x))), reference.updated(L, x))


def test_show_config_names_the_gpu(backend):
    assert cholup.show_config(mode="dicts")["cuda"]
