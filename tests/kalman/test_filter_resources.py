"""A filter's long calls with threads, signals and scratch."""

import signal
import tracemalloc

import numpy as np
import pytest
from support.kalman import RECORDS, assert_same_paths, observations, random_filter, state_of
from support.threads import needs_openmp, on_threads
from threadpoolctl import threadpool_limits

from cholup import KalmanFilter


@needs_openmp
@pytest.mark.parametrize("call", [KalmanFilter.scan, KalmanFilter.smooth])
@pytest.mark.parametrize("missing", [0, 0.25])
def test_thread_count_changes_no_bit(cpu_backend, rng, call, missing):
    start, Y = random_filter(rng, 4, 2), observations(rng, 203, 150, 2, missing=missing)

    def prepare():
        return KalmanFilter(start.F, start.H, start.Q, start.R, 203, mean=0, covariance=1)

    def run(kf):
        return call(kf, Y, record=RECORDS) | {"state": state_of(kf)}

    assert_same_paths(on_threads(3, run, prepare), on_threads(1, run, prepare))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
@pytest.mark.parametrize("batch", [(), (37,)])
@pytest.mark.parametrize(("call", "steps"), [(KalmanFilter.scan, 20_000_000), (KalmanFilter.smooth, 300_000)])
def test_after_ctrl_c_each_item_has_taken_a_whole_number_of_rows(batch, call, steps):
    """The first state counts the rows in its mean and its variance. The second one's precision counts the updates."""
    kf = KalmanFilter(np.eye(2), [[0, 1]], np.diag([1, 0]), 1, batch, mean=0, covariance=1)
    Y = np.broadcast_to(1.0, (*batch, steps // (10 if batch and steps > 1e6 else 1), 1))

    def interrupt(*_):
        raise KeyboardInterrupt

    kf.smooth(Y[..., :2, :], record="logpdf")
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        with threadpool_limits(1):
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            with pytest.raises(KeyboardInterrupt):
                call(kf, Y, record=() if call is KalmanFilter.scan else "variance", offset=[1, 0])
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    rows, covariance = kf.mean[..., 0], kf.covariance()
    assert rows.max() < (Y.shape[-2] if call is KalmanFilter.scan else 1)
    np.testing.assert_allclose(covariance[..., 0, 0], rows + 1, rtol=1e-8)
    np.testing.assert_allclose(1 / covariance[..., 1, 1], rows + 1, rtol=1e-8)


def scratch(rng, call, size, steps):
    """Observations of another dtype are not converted all at once either. The status takes a byte a row."""
    kf, Y = random_filter(rng, 3, 2, (size,)), observations(rng, size, steps, 2).astype(np.float32)
    F = np.tile(kf.F, (1, steps, 1, 1))
    with threadpool_limits(1):
        tracemalloc.start()
        try:
            path = call(kf, Y, record="mean", F=F)
            return tracemalloc.get_traced_memory()[1] - path["mean"].nbytes - size * steps
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("call", [KalmanFilter.scan, KalmanFilter.smooth])
def test_scratch_does_not_grow_with_the_batch(rng, call):
    assert scratch(rng, call, 5000, 20) < scratch(rng, call, 500, 20) + 20_000


def test_a_scans_scratch_does_not_grow_with_the_rows(rng):
    assert scratch(rng, KalmanFilter.scan, 10, 20_000) < scratch(rng, KalmanFilter.scan, 10, 2000) + 20_000
