"""Whichever allocation of a call fails, the call raises `MemoryError` and its state is as it was."""

import copy
import ctypes
import itertools
import pickle
import subprocess
import sys
import sysconfig
from functools import partial

import numpy as np
import pytest
from support.paths import ROOT
from support.processes import run_python

import cholup
from cholup import CholeskyBank, KalmanFilter, RecursiveLeastSquares, StreamingCovariance, rules

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds a Linux library, and reads /proc")

# Whatever takes a byte for each item can fail. Smaller objects, like Python's own, are taken for granted.
ITEMS = 4096
rng = np.random.default_rng(0)
X, Y, MASK = rng.standard_normal((ITEMS, 3, 4)), rng.standard_normal((ITEMS, 3)), rng.random(ITEMS) < 0.9
x, y, PAIRS, STAMPS = X[:, 0], Y[:, 0], np.arange(ITEMS) // 2, np.arange(3.0)[None]
SERIES = X.reshape(-1, 4), Y.ravel()


def covariance(**settings):
    model = StreamingCovariance(4, ITEMS, **settings)
    model.update_many(X, **{"times": STAMPS} if "halflife" in settings else {})
    return model


def regression(**settings):
    model = RecursiveLeastSquares(4, ITEMS, ridge=1.0, **settings)
    model.update_many(X, Y)
    return model


bank = partial(CholeskyBank, 4, ITEMS, init=1.0)
windowed = partial(regression, window=4)
tracker = partial(
    KalmanFilter, np.eye(4), np.eye(4), np.eye(4), np.eye(4), ITEMS, mean=np.zeros(4), covariance=np.eye(4)
)

# How to make a state, and a call that changes it.
CALLS = {
    "scratch": (partial(np.eye, 200), lambda L: cholup.update_many(L, np.full((2, 200), 0.01), weight=-1.0, out=L)),
    "array-index": (lambda: bank().factors(), lambda L: cholup.update(L, x, index=PAIRS, out=L)),
    "bank": (bank, lambda state: state.update(x, weight=y * y, mask=MASK)),
    "bank-merge": (bank, lambda state: state.merge(state)),
    "bank-put": (bank, lambda state: state.put(np.arange(ITEMS), CholeskyBank(4, ITEMS))),
    "covariance": (covariance, lambda state: state.update(x, weight=np.abs(y), mask=MASK)),
    "covariance-block": (covariance, lambda state: state.update_many(X, mask=MASK[:, None])),
    "covariance-window": (partial(covariance, window=4), lambda state: state.update(x, mask=MASK)),
    "covariance-halflife": (partial(covariance, halflife=2.0), lambda state: state.update_many(X, times=STAMPS + 5)),
    "covariance-merge": (covariance, lambda state: state.merge(state)),
    "regression-index": (regression, lambda state: state.update(x, y, index=PAIRS)),
    "regression-scan": (regression, lambda state: state.scan(X, Y, record=("coef", "stderr"))),
    "regression-window": (windowed, lambda state: state.update_many(X, Y)),
    "regression-reset": (windowed, lambda state: state.reset(MASK)),
    "regression-put": (windowed, lambda state: state.put(np.arange(ITEMS)[::-1], state)),
    "long-series": (partial(RecursiveLeastSquares, 4), lambda state: state.scan(*SERIES, record="coef")),
    "long-window": (partial(RecursiveLeastSquares, 4, window=70), lambda state: state.scan(*SERIES, record="coef")),
    "wide-block": (partial(StreamingCovariance, 64), lambda state: state.update_many(X.reshape(-1, 64))),
    "kalman-update": (tracker, lambda state: state.update(x, mask=MASK)),
    "kalman-predict": (tracker, lambda state: state.predict()),
    "kalman-scan": (tracker, lambda state: state.scan(X, record="mean")),
    "rls": (lambda: (np.zeros((ITEMS, 3, 4)), bank()), lambda pair: rules.rls(pair[0], x, Y, pair[1], out=pair[0])),
    "oja-many": (partial(np.ones, (ITEMS, 4, 4)), lambda weights: rules.oja_many(weights, X, X, out=weights)),
}


@pytest.fixture(scope="module")
def allocations(tmp_path_factory):
    library = tmp_path_factory.mktemp("allocations") / "allocations.so"
    includes = [f"-I{folder}" for folder in (sysconfig.get_path("include"), np.get_include())]
    subprocess.run(
        ["cc", "-shared", "-fPIC", *includes, ROOT / "tests/support/allocations.c", "-o", library], check=True
    )
    return ctypes.PyDLL(library)


@pytest.mark.parametrize("name", CALLS)
def test_each_allocation_in_turn(allocations, name):
    make, call = CALLS[name]
    start = make()
    before, finished = pickle.dumps(start), copy.deepcopy(start)
    call(finished)
    assert pickle.dumps(finished) != before
    for count in itertools.count():
        state, raised = copy.deepcopy(start), False
        with np.errstate():
            np.setbufsize(16)  # NumPy itself crashes if it cannot allocate a ufunc's buffer
            allocations.begin(ctypes.c_long(count), ctypes.c_size_t(ITEMS))
            try:
                call(state)
            except MemoryError:
                raised = True
            finally:
                failed = allocations.end()
        assert raised == failed
        if not failed:
            break
        assert pickle.dumps(state) == before, f"the failure of allocation {count} changed the state"
        call(state)
        assert pickle.dumps(state) == pickle.dumps(finished), f"the failure of allocation {count} left a trace"
    assert count > 0


@pytest.mark.skipif(
    sys.platform == "linux" and hasattr(ctypes.CDLL(None), "__asan_init"),
    reason="AddressSanitizer reserves its address space in advance",
)
def test_a_call_stays_on_one_thread_if_there_is_no_room_for_the_stack_of_another(tmp_path):
    code = """
    import os, resource
    import numpy as np
    import cholup

    bank, x = cholup.CholeskyBank(8, 20_000, init=1.0), np.ones((20_000, 8))
    with open("/proc/self/statm") as file:
        in_use = int(file.read().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**21, limits[1]))
    bank.update(x)
    resource.setrlimit(resource.RLIMIT_AS, limits)
    print(len(os.listdir("/proc/self/task")), np.allclose(bank.logdet(), np.log(9)))
    """
    assert run_python(code, tmp_path, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1") == "1 True"


def test_impossible_sizes():
    for kind in [CholeskyBank, StreamingCovariance, RecursiveLeastSquares]:
        with pytest.raises(MemoryError):
            kind(2**10, 2**36)
