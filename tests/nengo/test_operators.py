"""Each function of cholup.rules against the Nengo operator that does the same job."""

import numpy as np
import pytest
from nengo.builder import Signal
from nengo.builder.learning_rules import SimBCM, SimOja, SimPES, SimRLS, SimVoja
from nengo.builder.signal import SignalDict
from numpy.testing import assert_allclose

import cholup
from cholup import rules

DT, RATE = 0.002, 30.0


def start(op):
    signals = SignalDict()
    op.init_signals(signals)
    return signals, op.make_step(signals, DT, None)


@pytest.mark.parametrize("shape", [(1, 1), (37, 3), (5, 70)], ids=str)
@pytest.mark.parametrize("name", ["bcm", "oja", "voja", "pes"])
def test_rule_and_its_delta(name, shape, cpu_backend, dtype, rng):
    weights, pre = rng.uniform(-1, 1, shape).astype(dtype), rng.random(shape[1], dtype)
    post, other = rng.random((2, shape[0]), dtype)
    W, x, y, z, delta = (Signal(array.astype(np.float64)) for array in (weights, pre, post, other, 0 * weights))
    op, vectors, options = {
        "bcm": (SimBCM(x, y, z, delta, RATE), (pre, post, other), {}),
        "oja": (SimOja(x, y, W, delta, RATE, 0.7), (pre, post), {"beta": 0.7}),
        "voja": (
            SimVoja(x, y, W, delta, other, Signal(np.array([-0.5])), RATE),
            (pre, post, other),
            {"learning_signal": -0.5},
        ),
        "pes": (SimPES(x, z, delta, RATE), (pre, other), {}),
    }[name]
    signals, step = start(op)
    step()

    options |= {"learning_rate": RATE, "dt": DT}
    inputs = (weights, *vectors) if name in {"oja", "voja"} else vectors
    rounding = 4 * np.finfo(dtype).eps
    ours = getattr(rules, f"{name}_delta")(*inputs, **options)
    assert_allclose(ours, signals[delta], rtol=0, atol=rounding * RATE * DT)
    assert_allclose(getattr(rules, name)(weights, *vectors, **options), weights + signals[delta], rtol=0, atol=rounding)


def test_rls(cpu_backend, rng):
    n_post, n_pre = 3, 21
    pre, error, delta = Signal(np.zeros(n_pre)), Signal(np.zeros(n_post)), Signal(np.zeros((n_post, n_pre)))
    inv_gamma = Signal(np.eye(n_pre) * RATE * DT / n_pre)
    signals, step = start(SimRLS(pre, error, delta, inv_gamma))
    factor = cholup.CholeskyBank(n_pre, init=np.sqrt(n_pre / (RATE * DT)))

    for _ in range(50):
        signals[pre], signals[error] = rng.uniform(0, 20, n_pre), rng.standard_normal(n_post)
        step()
        ours = rules.rls(np.zeros(delta.shape), signals[pre], signals[error], factor)
        assert_allclose(ours, signals[delta], rtol=0, atol=1e-14)
    assert_allclose(factor.matrices() @ signals[inv_gamma], np.eye(n_pre), rtol=0, atol=1e-12)
