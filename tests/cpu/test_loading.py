"""Choosing the compiled kernels, tried on throwaway copies of the package with parts missing or broken."""

import importlib
import json
import shutil
from pathlib import Path

import pytest
from support.processes import PACKAGE, run_python

from cholup._cpu import loader

AVAILABLE = loader.available_isas()
needs_a_fallback = pytest.mark.skipif(len(AVAILABLE) < 2, reason="only one variant runs here")

IMPORT_THE_COPY = """
    import json, os, sys, warnings
    sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in type(finder).__module__]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            import cholup
        except ImportError as error:
            outcome = {"error": str(error)}
        else:
            import cholup
            assert os.path.samefile(cholup.__path__[0], "cholup")
            assert cholup.update([[3]], [4]) == 5
            outcome = cholup.show_config(mode="dicts")
    print(json.dumps(outcome | {"warnings": [str(warning.message) for warning in caught]}))
"""


class PackageCopy:
    """The package's sources, with the compiled modules that run here."""

    def __init__(self, root):
        self.root, self.modules = root, root / "cholup" / "_cpu"
        shutil.copytree(PACKAGE, root / "cholup", ignore=shutil.ignore_patterns("*.so", "*.pyd", "kernels"))
        if (bundled := PACKAGE.with_name("cholup.libs")).exists():  # a repaired wheel keeps libgomp there
            shutil.copytree(bundled, root / bundled.name)
        for name in [
            "_features",
            *(f"_{isa}_{dtype}" for isa in AVAILABLE for dtype in ["float32", "float64", "models"]),
        ]:
            shutil.copy(importlib.import_module(f"cholup._cpu.{name}").__file__, self.modules)

    def files(self, prefix):
        files = [file for file in self.modules.glob(f"_{prefix}*") if file.suffix in {".so", ".pyd"}]
        assert files
        return files

    def remove(self, prefix):
        for file in self.files(prefix):
            file.unlink()

    def corrupt(self, prefix):
        for file in self.files(prefix):
            file.write_bytes(b"not a shared library" * 100)

    def replace(self, prefix, source):
        for file in self.files(prefix):
            file.with_name(file.name.partition(".")[0] + ".py").write_text(source)
            file.unlink()

    def pretend(self, built, supported):
        """Another build or processor. To so much as import kernels that it cannot run ends the process."""
        self.replace("features", f"VERSION = '0'\nbuilt = lambda: {built}\nsupported = lambda: {supported}")
        for isa in set(AVAILABLE) - set(supported):
            self.replace(isa, "raise SystemExit('illegal instruction')")

    def load(self, **environment):
        return json.loads(run_python(IMPORT_THE_COPY, self.root, **environment))


@pytest.fixture
def package(tmp_path_factory):
    return PackageCopy(tmp_path_factory.mktemp("copy"))


@pytest.mark.parametrize("environment", [{}, {"CHOLUP_ISA": ""}], ids=["unset", "empty"])
def test_the_best_variant_loads_silently(package, environment):
    outcome = package.load(**environment)
    assert (outcome["isa"], outcome["warnings"]) == (AVAILABLE[0], [])


def test_available_variants_are_those_that_linux_says_the_processor_runs():
    cpuinfo = Path("/proc/cpuinfo")
    if not cpuinfo.exists():
        pytest.skip("needs /proc/cpuinfo")
    flags = set(cpuinfo.read_text().split())
    avx2 = {"avx2", "fma", "bmi1", "bmi2"}
    needs = {"avx512": avx2 | {"avx512f", "avx512vl", "avx512dq", "avx512bw"}, "avx2": avx2, "baseline": set()}
    assert [isa for isa in needs if needs[isa] <= flags and isa in loader.built_isas()] == AVAILABLE


@pytest.mark.parametrize("isa", AVAILABLE)
def test_a_variant_can_be_forced(package, isa):
    outcome = package.load(CHOLUP_ISA=isa)
    assert (outcome["isa"], outcome["available_isas"], outcome["warnings"]) == (isa, AVAILABLE, [])


@needs_a_fallback
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("damage", "reason"), [("remove", "No module named"), ("corrupt", "ImportError")])
def test_falls_to_the_next_variant_with_one_warning_that_says_why(package, damage, reason, dtype):
    getattr(package, damage)(f"{AVAILABLE[0]}_{dtype}")
    outcome = package.load()
    assert outcome["isa"] == AVAILABLE[1]
    (warning,) = outcome["warnings"]
    assert f"_{AVAILABLE[0]}_{dtype}" in warning
    assert reason in warning
    assert AVAILABLE[1] in warning


@needs_a_fallback
def test_several_failures_share_one_warning(package):
    for isa in AVAILABLE[:-1]:
        package.replace(isa, f"raise RuntimeError('trouble in {isa}')")
    outcome = package.load()
    assert outcome["isa"] == "baseline"
    (warning,) = outcome["warnings"]
    assert all(f"trouble in {isa}" in warning for isa in AVAILABLE[:-1])


@needs_a_fallback
def test_damage_to_a_variant_that_is_not_needed_goes_unnoticed(package):
    package.corrupt("baseline")
    outcome = package.load()
    assert (outcome["isa"], outcome["warnings"]) == (AVAILABLE[0], [])


def test_a_forced_variant_does_not_fall_back(package):
    package.remove(AVAILABLE[0])
    assert f"_{AVAILABLE[0]}_float32" in package.load(CHOLUP_ISA=AVAILABLE[0])["error"]


def test_if_none_loads_the_error_lists_each_attempt_and_the_fix(package):
    for isa in AVAILABLE:
        package.replace(isa, f"raise ImportError('trouble in {isa}')")
    outcome = package.load()
    assert all(f"{isa}: ImportError: trouble in {isa}" in outcome["error"] for isa in AVAILABLE)
    assert "reinstall" in outcome["error"]
    assert "checkout" not in outcome["error"]
    assert "NumPy" not in outcome["error"]
    assert outcome["warnings"] == []


@pytest.mark.parametrize("damage", ["remove", "corrupt"])
def test_a_damaged_install_is_not_called_a_checkout(package, damage):
    getattr(package, damage)("features")
    error = package.load()["error"]
    assert "_features" in error
    assert "reinstall" in error
    assert "checkout" not in error


def test_an_unbuilt_checkout_is_named(package):
    package.remove("")
    (package.root / "meson.build").touch()
    error = package.load()["error"]
    assert "unbuilt" in error
    assert "pip install" in error


@pytest.mark.parametrize(
    "failure",
    [
        "ValueError('numpy.dtype size changed, may indicate binary incompatibility')",
        "ImportError('numpy._core.multiarray failed to import')",
    ],
)
def test_a_numpy_mismatch_is_named(package, failure):
    for isa in AVAILABLE:
        package.replace(isa, f"raise {failure}")
    error = package.load()["error"]
    assert "NumPy mismatch" in error
    assert "pip install" in error


def test_an_unknown_instruction_set_is_an_error_that_lists_the_choices(package):
    error = package.load(CHOLUP_ISA="sse9")["error"]
    assert all(word in error for word in ["CHOLUP_ISA", "sse9", "unknown", *AVAILABLE])


def test_an_old_processor_never_touches_wider_kernels(package):
    package.pretend(built=loader.ISAS, supported=["baseline"])
    outcome = package.load()
    assert (outcome["isa"], outcome["available_isas"], outcome["warnings"]) == ("baseline", ["baseline"], [])
    error = package.load(CHOLUP_ISA="avx512")["error"]
    assert all(word in error for word in ["CHOLUP_ISA", "avx512", "not supported", "baseline"])


def test_a_variant_that_was_never_built_is_no_failure(package):
    package.pretend(built=["baseline"], supported=loader.ISAS)
    outcome = package.load()
    assert (outcome["isa"], outcome["warnings"]) == ("baseline", [])
    assert "not part of this build" in package.load(CHOLUP_ISA="avx2")["error"]


def test_a_build_with_nothing_for_this_processor(package):
    package.pretend(built=["avx2"], supported=["baseline"])
    assert "avx2" in package.load()["error"]


def test_threads_that_import_at_once_share_one_choice(tmp_path):
    code = """
        import sys, threading
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        barrier = threading.Barrier(8)

        def first_use(_):
            barrier.wait()
            import cholup
            assert cholup.update([[3]], [4]) == 5
            return sys.modules["cholup._cpu.loader"].active

        with ThreadPoolExecutor(8) as pool:
            variants = list(pool.map(first_use, range(8)))
        print(all(variant is variants[0] for variant in variants))
    """
    assert run_python(code, tmp_path) == "True"


def test_importing_again_is_harmless(tmp_path):
    code = """
        import importlib, sys, warnings
        warnings.simplefilter("error")
        import cholup as first
        bank = first.CholeskyBank(1, init=3.0)
        importlib.reload(first)
        for name in [name for name in sys.modules if name.partition(".")[0] == "cholup"]:
            del sys.modules[name]
        import cholup as second
        bank.update([4])
        print(bank.factors().item(), first.update([[3]], [4]).item(), second.update([[3]], [4]).item())
    """
    assert run_python(code, tmp_path) == "5.0 5.0 5.0"


def test_complex_kernels_load_when_first_needed(tmp_path):
    code = """
        import sys, numpy as np, cholup

        def report():
            compiled = [name for name in sys.modules if name.startswith("cholup._cpu._")]
            print(sorted(name.partition("_complex")[2] for name in compiled if "_complex" in name))

        cholup.update([[3]], [4]), cholup.CholeskyBank(2), cholup.StreamingCovariance(2)
        cholup.show_config(mode="dicts")
        report()
        cholup.update(np.complex64([[3]]), [4j])
        report()
        cholup.CholeskyBank(2, dtype=complex)
        report()
    """
    assert run_python(code, tmp_path).splitlines() == ["[]", "['64']", "['128', '64']"]


def test_missing_complex_kernels_are_named_when_needed(package):
    code = f"""{IMPORT_THE_COPY}
    try:
        cholup.update([[3j]], [4])
    except ImportError as error:
        print(error)
    """
    printed = run_python(code, package.root)
    assert f"_{AVAILABLE[0]}_complex128" in printed
    assert "reinstall" in printed
