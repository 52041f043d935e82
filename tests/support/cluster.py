"""A real Dask cluster: worker processes on the loopback interface."""

from contextlib import contextmanager

import dask
import pytest
from distributed import Client, LocalCluster

PATIENCE = 120  # seconds; only a broken run waits this long


@contextmanager
def local_cluster(folder, workers, memory_limit):
    settings = {
        "temporary-directory": str(folder),
        "distributed.comm.timeouts.connect": PATIENCE,
        "distributed.worker.profile.enabled": False,
        # Nothing may spill, and a worker that passes its limit is killed and fails the run.
        "distributed.worker.memory.target": False,
        "distributed.worker.memory.spill": False,
        "distributed.worker.memory.pause": False,
        "distributed.scheduler.allowed-failures": 1,
    }
    with dask.config.set(settings), pytest.MonkeyPatch.context() as patch:
        # A nanny sets these in its own process, which is this one, for the workers to inherit.
        for name, value in dask.config.get("distributed.nanny.pre-spawn-environ").items():
            patch.setenv(name, str(value))
        patch.setenv("PYTHONHASHSEED", "1")
        with (
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=memory_limit,
            ) as cluster,
            Client(cluster, set_as_default=False, timeout=PATIENCE) as client,
        ):
            client.wait_for_workers(workers, timeout=PATIENCE)
            yield client
