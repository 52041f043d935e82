"""Measure the CUDA kernels against their targets, which are set for an H100. Needs CuPy, PyTorch and a GPU.

Each result is checked before it is timed. The exit status is 0 if every target is met, 1 if one is missed or a result
is wrong, and 2 if something could not be measured. With --report, only a wrong result or a missing GPU fails.
"""

import argparse
import statistics
import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import cholup
from cholup import rules

BATCH, DIM = 262144, 32
NEURONS = 8192
BANDWIDTH_TARGET = 0.7  # of a device-to-device copy's
REFACTORING_TARGET = 10.0  # times as fast as torch.linalg.cholesky
CALLS, SAMPLES = 20, 9
TOLERANCE = 1e-5

# Each rule's vectors after `pre`, and its change at learning_rate·dt = 1. Vectors along the rows come as columns.
RULES: dict[str, tuple[int, Callable[..., Any]]] = {
    "bcm": (2, lambda weights, pre, post, theta: post * (post - theta) * pre),
    "oja": (1, lambda weights, pre, post: post * (pre - post * weights)),
    "voja": (2, lambda weights, pre, post, scale: post * (scale * pre - weights)),
    "pes": (1, lambda weights, pre, error: -error * pre / pre.size),
}


def seconds(cupy: Any, call: Callable[[], object]) -> float:
    """Return the median time of a call, from CUDA events around several that are queued back to back."""
    if not hasattr(cupy.cuda, "Event"):  # the emulator has nothing to wait for
        return timeit.timeit(call, number=1)
    start, stop, samples = cupy.cuda.Event(), cupy.cuda.Event(), []
    for _ in range(SAMPLES):
        call()  # compiles at first, and keeps the GPU busy while the next call is queued
        start.record()
        for _ in range(CALLS):
            call()
        stop.record()
        stop.synchronize()
        samples.append(cupy.cuda.get_elapsed_time(start, stop) / 1e3 / CALLS)
    return statistics.median(samples)


def uniform(cupy: Any, rng: np.random.Generator, *shape: int) -> Any:
    return cupy.asarray(2 * rng.random(shape, np.float32) - 1)


def check(name: str, actual: Any, expected: Any) -> None:
    error = float(abs(actual - expected).max() / abs(expected).max())
    if not error <= TOLERANCE:
        sys.exit(f"{name} is wrong, with a relative error of {error:.1e}, so it was not timed.")


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def against_a_copy(cupy: Any, name: str, time: float, changed_bytes: int, input_bytes: int) -> bool:
    """Print the bandwidth of a call that has to read and write `changed_bytes`, and read `input_bytes`."""
    source, target = cupy.ones(changed_bytes, np.uint8), cupy.empty(changed_bytes, np.uint8)
    peak = 2 * changed_bytes / seconds(cupy, partial(cupy.copyto, target, source))
    bandwidth = (2 * changed_bytes + input_bytes) / time
    met = bandwidth >= BANDWIDTH_TARGET * peak
    print(
        f"{name:<24}{time * 1e3:8.3f} ms  {bandwidth / 1e9:5.0f} GB/s, {bandwidth / peak:.0%} of a copy's "
        f"{peak / 1e9:.0f} GB/s; target {BANDWIDTH_TARGET:.0%}: {verdict(met)}"
    )
    return met


def against_refactoring(cupy: Any, time: float, matrices: Any, factors: Any) -> bool | None:
    """Print the speed-up over factoring `matrices`, which PyTorch gets ready made. None without PyTorch."""
    try:
        import torch
    except ImportError:
        torch = None
    if torch is None or not torch.cuda.is_available():
        print("torch.linalg.cholesky was not measured: install PyTorch with CUDA support.", file=sys.stderr)
        return None
    # Both libraries are on the default stream, so CuPy's events see PyTorch's work.
    tensor = torch.from_dlpack(matrices)
    check("torch.linalg.cholesky", cupy.from_dlpack(torch.linalg.cholesky(tensor)), factors)
    theirs = seconds(cupy, partial(torch.linalg.cholesky, tensor))
    met = theirs >= REFACTORING_TARGET * time
    print(
        f"{'torch.linalg.cholesky':<24}{theirs * 1e3:8.3f} ms  {theirs / time:.1f} times the bank's time "
        f"(PyTorch {torch.__version__}); target {REFACTORING_TARGET:.0f}: {verdict(met)}"
    )
    return met


def measure_bank(cupy: Any, rng: np.random.Generator, batch: int) -> list[bool | None]:
    bank = cholup.CholeskyBank(DIM, batch, init=1.0, dtype=np.float32, device="cuda")
    matrices = cupy.eye(DIM, dtype=np.float32)
    for _ in range(3):
        x = uniform(cupy, rng, batch, DIM)
        bank.update(x)
        matrices = matrices + x[:, :, None] * x[:, None, :]
    name, factors = f"bank {batch}x{DIM}", bank.factors()
    check(name, bank.matrices(), matrices)
    time = seconds(cupy, partial(bank.update, x, return_status=True))
    return [against_a_copy(cupy, name, time, bank.nbytes, x.nbytes), against_refactoring(cupy, time, matrices, factors)]


def measure_rule(cupy: Any, rng: np.random.Generator, rule: str, n: int) -> bool:
    count, change = RULES[rule]
    weights = uniform(cupy, rng, n, n)
    pre, *others = vectors = [uniform(cupy, rng, n) for _ in range(1 + count)]
    step = partial(getattr(rules, rule), weights, *vectors, dt=1.0, out=weights)
    name, rate = f"{rule} {n}x{n}", float(n if rule == "pes" else 1)  # a change as large as a weight
    expected = weights + rate * change(weights, pre, *(vector[:, None] for vector in others))
    check(name, step(learning_rate=rate), expected)
    time = seconds(cupy, partial(step, learning_rate=1e-6, return_status=True))
    return against_a_copy(cupy, name, time, weights.nbytes, sum(vector.nbytes for vector in vectors))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", action="store_true", help="do not fail for a missed target")
    parser.add_argument("--emulator", action="store_true", help="rehearse at small sizes, with tests/ on the path")
    options = parser.parse_args()
    batch, neurons = (64, 64) if options.emulator else (BATCH, NEURONS)
    if options.emulator:
        from support.emulator import cupy as stand_in

        sys.modules["cupy"] = stand_in
    try:
        cholup.CholeskyBank(1, device="cuda")
    except (ImportError, RuntimeError) as error:
        print(f"Nothing was measured: this benchmark needs an NVIDIA GPU.\n{error}", file=sys.stderr)
        return 2
    import cupy

    print(f"cholup {cholup.__version__} on {cholup.show_config(mode='dicts')['cuda']}, float32")
    rng = np.random.default_rng(0)
    outcomes = [*measure_bank(cupy, rng, batch), *(measure_rule(cupy, rng, rule, neurons) for rule in RULES)]
    return 0 if options.report else 1 if False in outcomes else 2 if None in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
