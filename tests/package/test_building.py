"""What the build, the wheels' tests and ``make verify-gpu`` do on a machine that lacks something."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.paths import ROOT
from support.processes import run_python

from cholup._cpu import loader


def run(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 1 and "Traceback" not in done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def meson_setup(tmp_path, monkeypatch):
    """Python's arguments for configuring a build in ``tmp_path``."""
    pytest.importorskip("mesonbuild")
    pytest.importorskip("Cython")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return "-m", "mesonbuild.mesonmain", "setup", tmp_path


def test_meson_stops_on_a_compiler_without_complex_numbers(meson_setup):
    printed = run(*meson_setup, CFLAGS="-D_Complex=unknown")
    assert re.search(r"ERROR.*_Complex.*GCC or Clang.*CC=clang", printed)


def test_a_native_build_has_only_the_best_kernels_that_run_here(meson_setup, tmp_path):
    subprocess.run([sys.executable, *meson_setup, "-Disas=native"], cwd=ROOT, check=True)
    targets = json.loads((tmp_path / "meson-info" / "intro-targets.json").read_text(encoding="utf-8"))
    built = {isa for isa in loader.ISAS for target in targets if target["name"].startswith(f"_{isa}_")}
    assert built == {loader.features().supported()[0]}


@pytest.mark.parametrize("emulator", [False, True])
def test_verify_gpu_lists_everything_that_is_missing(emulator):
    absent = dict.fromkeys(["CC", "SHIM_CXX", "NINJA"], "no-such-program")
    printed = run("-I", "-S", "tests/verify_gpu.py", *["--emulator"] * emulator, CUDA_VISIBLE_DEVICES="", **absent)
    names = [line.strip().partition(":")[0] for line in printed.splitlines()[1:-1]]
    assert names[:2] == (["a C compiler", "g++"] if emulator else ["an NVIDIA GPU with its driver", "CuPy"])
    assert {"a C compiler", "ninja", "meson", "Cython", "numpy", "scipy", "mpmath", "pytest-xdist"} <= set(names)


def test_the_tests_of_a_wheel_import_with_its_test_requirements_alone(tmp_path):
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    wheel, extras = settings["tool"]["cibuildwheel"], settings["project"]["optional-dependencies"]
    optional = {re.match(r"[\w-]+", name)[0] for extra in extras.values() for name in extra}
    absent = (optional | {"sklearn", "distributed"}) - set(wheel["test-requires"])
    places = [ROOT / place for place in re.findall(r"\{project\}/(\S+)", wheel["test-command"])]
    assert set(ROOT.glob("tests/*/contract")) <= set(places)
    files = [str(file) for place in places for file in (place.glob("*.py") if place.is_dir() else [place])]
    code = f"""
        import runpy
        class Refuser:
            def find_spec(name, *_):
                if name in {absent!r}:
                    raise ModuleNotFoundError(name, name=name)
        sys.meta_path.insert(0, Refuser)
        sys.path.append({str(ROOT / "tests")!r})
        for file in {files!r}:
            runpy.run_path(file)
    """
    run_python(code, tmp_path)
