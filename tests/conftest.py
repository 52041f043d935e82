"""Makes the built package importable, and runs tests over back ends, dtypes, holders and kernel families."""

import os
import sys
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings


def _hide_unbuilt_checkout():
    """``python -m pytest`` puts the repository first on the path, where its sources would shadow an install."""
    root = Path(__file__).resolve().parent.parent
    if not any(module.suffix in {".so", ".pyd"} for module in root.glob("cholup/_cpu/_features*")):
        sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != root]


_hide_unbuilt_checkout()
pytest.register_assert_rewrite("support")

from support.backends import CPU_BACKENDS, cuda_backends  # noqa: E402
from support.builders import FAMILY_SHAPES  # noqa: E402
from support.holders import HOLDERS, MAIN_HOLDERS  # noqa: E402

DTYPES = {"any_dtype": ["float32", "float64", "complex64", "complex128"], "wide_dtype": ["float64", "complex128"]}

# The fixtures below hold no state that one example could leave for the next.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--cuda", action="store_true", help="test the CUDA back end, on a GPU if CuPy is installed")
    parser.addoption("--device", choices=["gpu", "emulator"], help="where --cuda has to run")
    parser.addoption("--whole-grids", action="store_true", help="run every case on every instruction set")
    parser.addoption("--short-long-double", action="store_true", help="make long double double, as on Windows")
    parser.addoption("--gradients", action="store_true", help="collect the tests that need PyTorch and JAX")


def pytest_configure(config):
    # For the workers, which fill the cores already. BLAS's threads spin, and make the references several times slower.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if config.getoption("short_long_double"):
        np.longdouble, np.clongdouble = np.float64, np.complex128


def _backends(config):
    return cuda_backends(config.getoption("device")) if config.getoption("cuda") else CPU_BACKENDS


def pytest_report_header(config):
    return f"back ends: {', '.join(_backends(config))}"


def pytest_ignore_collect(collection_path, config):
    optional = collection_path.parent == Path(__file__).parent and collection_path.name in ("cuda", "gradients")
    return True if optional and not config.getoption(collection_path.name) else None


def pytest_collection_modifyitems(config, items):
    """The best instruction set runs every case. Each of the others runs every test, on a third of its cases."""
    if config.getoption("whole_grids"):
        return
    lesser, seen, kept = list(CPU_BACKENDS)[1:], set(), []
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        isa = parameters.get("backend", parameters.get("cpu_backend"))
        test = item.nodeid.partition("[")[0], isa
        if isa not in lesser or test not in seen or zlib.crc32(item.nodeid.encode()) % 3 == 0:
            kept.append(item)
        seen.add(test)
    items[:] = kept


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", list(_backends(metafunc.config)), indirect=True)
    for fixture, names in DTYPES.items():
        if fixture in metafunc.fixturenames:
            supported = [name for name in names if "float" in name or not metafunc.config.getoption("cuda")]
            metafunc.parametrize(fixture, supported, indirect=True)


@pytest.fixture
def backend(request, monkeypatch):
    """Every CPU variant that runs here, or with ``--cuda`` the CUDA back end, active for the test."""
    return _backends(request.config)[request.param](monkeypatch)


@pytest.fixture(params=CPU_BACKENDS)
def cpu_backend(request, monkeypatch):
    """Every CPU variant that runs here, active for the test."""
    return CPU_BACKENDS[request.param](monkeypatch)


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture
def any_dtype(request):
    """The real dtypes and, except with ``--cuda``, the complex ones."""
    return np.dtype(request.param)


@pytest.fixture
def wide_dtype(request):
    """Those of ``any_dtype`` in double precision, which are the models' two builds."""
    return np.dtype(request.param)


@pytest.fixture(params=MAIN_HOLDERS)
def hold(request, backend):
    """``hold(L)`` keeps lower factors in a plain array (in place or not) or in a bank."""
    return partial(HOLDERS[request.param], backend)


@pytest.fixture(params=HOLDERS)
def hold_anywhere(request, backend):
    """Like ``hold``, over every memory layout and both triangles."""
    return partial(HOLDERS[request.param], backend)


@pytest.fixture(params=FAMILY_SHAPES)
def shape(request):
    """One ``(batch, dim)`` for each way into a kernel."""
    return FAMILY_SHAPES[request.param]


@pytest.fixture
def rng():
    return np.random.default_rng(0)
