"""A signal never splits a step of `rls`, and cholup leaves other libraries' handlers alone."""

import signal
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.processes import run_python

import cholup

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.mark.parametrize("types", ["fd", "df", "dd"])
def test_an_interrupted_loop_has_taken_whole_steps(types):
    """With pre = 1 and an error of −1, step n adds 1 / (1 + n) to the weight and makes the matrix 1 + n."""

    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        for attempt in range(150):
            weights, bank = np.zeros((1, 1), types[0]), cholup.CholeskyBank(1, init=1.0, dtype=types[1])
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 2e-4 + 1e-6 * attempt)
                while True:
                    cholup.rules.rls(weights, [1.0], [-1.0], bank, out=weights)
            steps = round(bank.matrices().item()) - 1
            assert_allclose(weights.item(), (1 / np.arange(2, steps + 2)).sum(), rtol=1e-5)
    finally:
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize(
    "call",
    [
        "cholup.rules.rls(np.zeros((1, 1200)), np.ones(1200), [1], cholup.CholeskyBank(1200, init=1.0))",
        "with cholup._core.indivisible.held_signals(): pass",
    ],
)
def test_a_handler_set_below_python_stays(call, tmp_path):
    """`faulthandler` sets one as polars does, and shows that it ran by writing to the file."""
    code = f"""
        import faulthandler, os, signal
        import numpy as np, cholup
        with open("dump", "w") as file:
            faulthandler.register(signal.SIGINT, file)
            {call}
            signal.raise_signal(signal.SIGINT)
        print(os.path.getsize("dump") > 0)
    """
    assert run_python(code, tmp_path) == "True"
