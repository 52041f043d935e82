"""The public names, ``show_config``, and what using the package leaves untouched."""

import numpy as np
import pytest
from support.processes import run_python

import cholup
from cholup._cpu import loader


def test_public_names():
    """A name cannot be taken back, so adding one is a decision that this list records."""
    names = {"CholeskyBank", "FactorError", "Status", "cholesky_update", "downdate", "rules", "show_config", "update"}
    names |= {
        "cholesky",
        "color",
        "concatenate",
        "delete",
        "insert",
        "insert_many",
        "inv_quad",
        "KalmanFilter",
        "load",
        "logdet",
        "RecursiveLeastSquares",
        "StreamingCovariance",
        "solve_mat",
        "solve_vec",
        "update_many",
        "update_scan",
        "whiten",
    }
    optional = {"dask", "frames", "jax", "nengo", "sklearn", "torch"}  # attributes once they have been imported
    assert {name for name in vars(cholup) if not name.startswith("_")} - optional == names
    assert set(cholup.__all__) == names | {"__version__"}


def test_needs_only_numpy_and_sets_no_environment_variable(tmp_path):
    code = """
        import os, sys, numpy
        modules, environment = set(sys.modules), dict(os.environ)
        import cholup
        cholup.update([[3]], [4])
        assert os.environ == environment
        imported = {name.partition(".")[0] for name in set(sys.modules) - modules} - sys.stdlib_module_names
        print(*sorted(name for name in imported if "cython" not in name.lower()))
    """
    assert set(run_python(code, tmp_path).split()) - {"numpy"} == {"cholup"}


def test_subnormal_numbers_survive_import_and_use(cpu_backend, dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    result = cholup.update(np.array([[3 * tiny]]), np.array([4 * tiny]))
    # Compared as integers, since a processor that flushes subnormals to zero also compares them as zero.
    assert result.view(f"u{dtype.itemsize}").item() == 5


def test_failures_are_statuses_whatever_numpy_is_told_to_raise(cpu_backend):
    L = np.array([[[3e38]], [[1]], [[1]]], np.float32)
    with np.errstate(all="raise"):
        _, status = cholup.update(L, [[3e38], [1e300], [2]], weight=[1, 1, -1], return_status=True)
    assert status.tolist() == [5, 2, 1]


def test_config_as_a_dict(cpu_backend, capsys):
    config = cholup.show_config(mode="dicts")
    assert config["isa"] == cpu_backend.isa
    assert config["available_isas"] == loader.available_isas()
    assert config["threads"] >= 1
    assert "cuda" in config
    assert capsys.readouterr().out == ""


def test_config_printed(cpu_backend, capsys):
    assert cholup.show_config() is None
    printed = capsys.readouterr().out
    threads = cholup.show_config(mode="dicts")["threads"]
    expected = [cholup.__version__, f"set: {cpu_backend.isa}", *loader.built_isas(), "OpenMP", f"threads: {threads}"]
    assert all(part in printed for part in [*expected, "GPU"])


def test_config_in_an_unknown_mode():
    with pytest.raises(ValueError, match=r"mode.*json"):
        cholup.show_config(mode="json")
