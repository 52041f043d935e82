"""A forked child answers, whatever the parent was doing. Each child has a deadline, so that a hang is a failure."""

import ctypes.util
import os

import pytest
from support.processes import run_python

from cholup._cpu import loader

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.mark.parametrize("isa", loader.available_isas())
def test_a_threaded_batch_in_the_parent_then_in_a_pool(tmp_path, isa):
    code = """
        import multiprocessing, numpy as np, threadpoolctl, cholup

        def work(dtype):
            L, x = np.full((500_000, 1, 1), 3, dtype), np.full((500_000, 1), 4, dtype)
            bank = cholup.CholeskyBank.from_factors(L)
            with threadpoolctl.threadpool_limits(3, user_api="openmp"):
                bank.update(x)
                return bool((cholup.update(L, x) == 5).all() and (bank.factors() == 5).all())

        def in_child(dtype):
            return work(dtype), cholup.show_config(mode="dicts")["threads"]

        threads = cholup.show_config(mode="dicts")["threads"]
        assert work("float32") and work("float64")
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(in_child, ["float32", "float64"]).get(timeout=60))
        assert work("float64") and cholup.show_config(mode="dicts")["threads"] == threads
    """
    assert run_python(code, tmp_path, OMP_NUM_THREADS="2", CHOLUP_ISA=isa) == "[(True, 1), (True, 1)]"


def test_a_bank_that_another_thread_was_using(tmp_path):
    code = """
        import multiprocessing, threading, numpy as np, cholup
        bank, x = cholup.CholeskyBank(16, 20_000, init=1.0), np.ones((1, 16))
        started, done = threading.Event(), threading.Event()

        def keep_busy():
            while not done.is_set():
                bank.update(x)
                started.set()

        def in_child():
            bank.reset()
            return bool((bank.factors() == np.eye(16)).all())

        threading.Thread(target=keep_busy, daemon=True).start()
        started.wait()
        for _ in range(3):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(pool.apply_async(in_child).get(timeout=30))
        done.set()
    """
    assert run_python(code, tmp_path, OMP_NUM_THREADS="2").split() == ["True"] * 3


@pytest.mark.parametrize("in_parent", ["float64", "complex64"])
def test_complex_kernels_that_load_before_or_after_the_fork(tmp_path, in_parent):
    code = f"""
        import multiprocessing, numpy as np, threadpoolctl, cholup

        def work(dtype):
            L, x = np.full((500_000, 1, 1), 3, dtype), np.full((500_000, 1), 4, dtype)
            with threadpoolctl.threadpool_limits(3, user_api="openmp"):
                right = bool((cholup.update(L, x) == 5).all())
                return right, cholup._cpu.loader.active.kernels_for(L.dtype).max_threads()

        assert work({in_parent!r})[0]
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map_async(work, ["complex64", "complex128"]).get(timeout=60))
    """
    assert run_python(code, tmp_path, OMP_NUM_THREADS="2") == "[(True, 1), (True, 1)]"


@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs the system's libgomp")
@pytest.mark.parametrize(("parent_uses_openmp", "threads"), [(True, "1"), (False, "2")])
def test_a_first_import_in_the_child(tmp_path, parent_uses_openmp, threads):
    code = f"""
        import ctypes, ctypes.util, multiprocessing, numpy as np

        def work():
            import cholup
            L, x = np.full((500_000, 1, 1), 3.0), np.full((500_000, 1), 4.0)
            assert (cholup.update(L, x) == 5).all()
            config = cholup.show_config(mode="dicts")
            return config["threads"] if "libgomp" in str(config["openmp"]) else {threads}

        if {parent_uses_openmp}:
            nothing = ctypes.CDLL(None).getpid
            ctypes.CDLL(ctypes.util.find_library("gomp")).GOMP_parallel(nothing, None, 2, 0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(work).get(timeout=60))
    """
    assert run_python(code, tmp_path, OMP_NUM_THREADS="2") == threads
