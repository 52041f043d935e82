"""Builds cholup into a temporary folder, tests it on the GPU, and prints a report. It installs and downloads nothing.

It first lists whatever it needs and cannot find.
"""

import argparse
import ctypes
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROBE = "import cupy; assert int(cupy.arange(3).sum()) == 3; cupy.show_config()"
FAILURE_LINES = 40
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
PACKAGES = {name: name for name in ("numpy", "scipy", "Cython", "pytest", "hypothesis", "mpmath", "threadpoolctl")}
PACKAGES |= {"meson": "mesonbuild", "pytest-xdist": "xdist"}


def has_gpu():
    """Asks the driver, since CuPy may be missing too."""
    try:
        driver, count = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1"), ctypes.c_int()
    except OSError:
        return False
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def has_program(variable, *names):
    """Whether the command in this environment variable exists, or without that one of the names."""
    return any(shutil.which(name, path=PATH) for name in os.environ.get(variable, "").split()[:1] or names)


def missing(emulator):
    """What the stages need and would not find, each with its fix. A GPU comes first, as no install supplies one."""
    if not emulator and not has_gpu():
        yield "an NVIDIA GPU with its driver: to rehearse without one, pass --emulator (to make, ARGS=--emulator)"
    if not emulator and not find_spec("cupy"):
        yield "CuPy: pip install cupy-cuda12x, or cupy-cuda13x for CUDA 13"
    if sys.version_info < (3, 11):  # noqa: UP036
        yield "Python 3.11 or later: pass it to make as PYTHON"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        yield "Python's headers: install them, on Debian as python3-dev"
    if not has_program("CC", "cc", "gcc", "clang"):
        yield "a C compiler: install GCC or Clang, or set CC to one"
    if emulator and not has_program("SHIM_CXX", "g++"):
        yield "g++: install it, or set SHIM_CXX to a C++ compiler"
    if not has_program("NINJA", "ninja", "ninja-build"):
        yield "ninja: pip install ninja"
    yield from (f"{name}: pip install {name}" for name, module in PACKAGES.items() if not find_spec(module))


def version(name):
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "of unknown version"


def stages(folder, emulator, pytest_arguments):
    """Each one's name, its arguments for Python, and how many of its last lines to show if it passes."""
    meson, build = ["-m", "mesonbuild.mesonmain"], str(folder / "build")
    native = folder / "native.ini"
    native.write_text(f"[binaries]\npython = {sys.executable!r}\ncython = {[sys.executable, '-m', 'cython']!r}\n")
    places = [f"--prefix={folder}", *(f"-Dpython.{kind}libdir={folder / 'site'}" for kind in ("plat", "pure"))]
    tests = [*map(str, sorted(ROOT.glob("tests/*/contract"))), "tests/cuda"]
    tests += [f"--ignore=tests/cuda/test_{name}.py" for name in ("emulator", "nvrtc")]  # a GPU compiles for itself
    pytest = ["-m", "pytest", "-q", "--tb=line", "-p", "no:cacheprovider", "-n", "auto", "--dist=worksteal", "--cuda"]
    if not emulator:
        yield "GPU", ["-c", PROBE], 12
    yield "configure", [*meson, "setup", build, f"--native-file={native}", "-Disas=baseline", *places], 0
    yield "build", [*meson, "install", "-C", build], 0
    yield "tests", [*pytest, f"--device={'emulator' if emulator else 'gpu'}", *tests, *pytest_arguments], 1
    yield "benchmarks", ["benchmarks/gpu.py", "--report", *["--emulator"] * emulator], 10


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to pytest.", allow_abbrev=False)
    parser.add_argument("--emulator", action="store_true", help="rehearse without a GPU; needs g++")
    options, pytest_arguments = parser.parse_known_args()
    if absent := list(missing(options.emulator)):
        print("Missing:", *absent, sep="\n    ")
        print("FAILED: nothing was run.")
        return True
    versions = (f"{name} {version(name)}" for name in ("numpy", "scipy", "Cython", "meson"))
    print(f"Python {platform.python_version()} on {platform.platform()}, {os.cpu_count()} cores;", *versions)
    failed = []
    with tempfile.TemporaryDirectory(prefix="cholup-verify-") as folder:
        environment = os.environ | {
            "PATH": PATH,
            "PYTHONPATH": os.pathsep.join(
                [f"{folder}/site", str(ROOT / "tests"), os.environ.get("PYTHONPATH", folder)]
            ),
            "CHOLUP_ISA": "baseline",
            "OMP_NUM_THREADS": "1",
        }
        for name, arguments, shown in stages(Path(folder), options.emulator, pytest_arguments):
            began = time.monotonic()
            done = subprocess.run(
                [sys.executable, "-P", *arguments], cwd=ROOT, env=environment, stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT, text=True, errors="replace",
            )  # fmt: skip
            print(f"{name}: {'FAILED' if done.returncode else 'ok'} in {time.monotonic() - began:.0f} s")
            for line in done.stdout.splitlines()[::-1][: FAILURE_LINES if done.returncode else shown][::-1]:
                print(f"    {line}")
            sys.stdout.flush()
            if done.returncode:
                failed.append(name)
                if name != "tests":  # the benchmarks still add to a report
                    break
    passed = "The rehearsal passed. It shows nothing about a GPU." if options.emulator else "The GPU path is verified."
    print(f"FAILED: {', '.join(failed)}." if failed else passed)
    return bool(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (KeyboardInterrupt, OSError) as error:
        sys.exit(f"FAILED: {str(error) or 'interrupted'}.")
