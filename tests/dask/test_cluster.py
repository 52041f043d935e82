"""``cholup.dask`` on a real cluster: worker processes on this machine, started here."""

import os
import time

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.linalg
from distributed import Event
from numpy.testing import assert_allclose
from support.checks import assert_factor, assert_same_bits, assert_status
from support.cluster import PATIENCE, local_cluster

from cholup import FactorError, RecursiveLeastSquares, StreamingCovariance
from cholup.dask import fit, update_many

WORKERS, MEMORY_LIMIT = 2, 300 * 2**20


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("dask"), WORKERS, MEMORY_LIMIT) as client:
        yield client


def computed(client, *collections):
    return [future.result(PATIENCE) for future in client.compute(list(collections))]


def test_workers_in_other_processes_match_scipy(client, rng):
    X, y = rng.standard_normal((4, 60, 3)), rng.standard_normal((4, 60))
    rows, L = da.from_array(X, (2, 7, 3)), np.tile(np.eye(3), (4, 1, 1))
    factors, model = computed(client, update_many(L, rows), fit(RecursiveLeastSquares(3, 4), rows, y))
    assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == WORKERS
    assert_factor(factors, np.linalg.cholesky(L + X.mT @ X), steps=60)
    assert_allclose(model.coef, [scipy.linalg.lstsq(*pair)[0] for pair in zip(X, y, strict=True)], rtol=0, atol=1e-14)


def test_a_failure_comes_back_with_its_place_in_the_whole_batch(client):
    X = np.ones((6, 8, 2))
    X[5, 3] = np.nan
    rows = da.from_array(X, 2)
    for lazy in update_many(np.zeros((6, 2, 2)), rows), fit(StreamingCovariance(2, 6), rows):
        with pytest.raises(FactorError, match="NOT_FINITE at item 5") as caught:
            computed(client, lazy)
        assert_status(caught.value.status, [0, 0, 0, 0, 0, 2])
    assert caught.value.result.count.tolist() == [8] * 5 + [0]


def test_a_stream_several_times_the_workers_memory(client, rng):
    """Chunk i is one block of rows times i + 1, so the sums are known without reading the stream twice."""
    block, count, repeats = rng.standard_normal((2, 64, 8)), 240, 1024
    rows = 64 * repeats

    def read(block_id=None):
        return np.tile(block * (block_id[1] + 1), (1, repeats, 1))

    X = da.map_blocks(read, chunks=((2,), (rows,) * count, (8,)), meta=np.empty((0, 0, 0)))
    assert X.nbytes >= 3 * WORKERS * MEMORY_LIMIT
    processes = client.run(os.getpid)
    factors, model = computed(client, update_many(np.zeros((2, 8, 8)), X), fit(StreamingCovariance(8, 2), X))
    assert client.run(os.getpid) == processes

    distinct = np.concatenate([block * (i + 1) for i in range(count)], axis=1)
    assert_factor(factors, np.linalg.cholesky(repeats * distinct.mT @ distinct), steps=rows)
    assert model.count.tolist() == [rows * count] * 2
    expected = np.linalg.cholesky([np.cov(item.T, ddof=0) for item in distinct])
    assert_factor(np.linalg.cholesky(model.covariance(ddof=0)), expected, steps=rows)


def test_a_worker_restarted_mid_run_changes_no_bit(client, rng, tmp_path):
    X, y = rng.standard_normal((2, 48, 3)), rng.standard_normal((2, 48))
    L, model = np.tile(np.eye(3), (2, 1, 1)), RecursiveLeastSquares(3, 2, forgetting=0.9, ridge=2.0, ridge_fades=True)
    log, (worker, other) = tmp_path / "readings", client.nthreads()

    def read(block, block_id=None):
        with log.open("a") as file:
            print(block_id[1], file=file)
        return block

    def after_the_restart(block):
        Event("restarted").wait(PATIENCE)
        return block

    def both(rows):
        return update_many(L, rows), fit(model, rows, y)

    # One worker holds back the last chunk, so that the run cannot end. The other does the rest, and then loses it.
    rows = da.from_array(X, (2, 4, 3))
    last = client.submit(after_the_restart, X[:, -4:], workers=[other])
    stream = [rows[:, :-4].map_blocks(read, meta=X[:0]), da.from_delayed(last, (2, 4, 3), X.dtype)]
    futures = client.compute(list(both(da.concatenate(stream, axis=1))), workers=[worker], allow_other_workers=True)
    deadline = time.monotonic() + PATIENCE
    while not any("cholup-merge" in str(key) for key in client.has_what()[worker]):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert not any(future.done() for future in futures)
    client.restart_workers([worker], timeout=PATIENCE)
    Event("restarted", client).set()
    factors, fitted = (future.result(PATIENCE) for future in futures)

    assert worker not in client.nthreads()
    assert len(log.read_text().split()) > 11  # the lost chunks were read again
    undisturbed = dask.compute(*both(rows), scheduler="synchronous")
    assert_same_bits(factors, undisturbed[0])
    assert_same_bits(fitted.coef, undisturbed[1].coef)
    assert_factor(factors, np.linalg.cholesky(L + X.mT @ X), steps=48)
