"""Builds cholup into a temporary folder, tests it on the GPU, and prints a report. It installs and downloads nothing.

It needs CuPy, NumPy, SciPy, Cython, meson, ninja, pytest, pytest-xdist, threadpoolctl and Hypothesis.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROBE = "import cupy; assert int(cupy.arange(3).sum()) == 3; cupy.show_config()"
FAILURE_LINES = 40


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
    versions = (f"{name} {metadata.version(name)}" for name in ("numpy", "scipy", "Cython", "meson"))
    print(f"Python {platform.python_version()} on {platform.platform()}, {os.cpu_count()} cores;", *versions)
    failed = []
    with tempfile.TemporaryDirectory(prefix="cholup-verify-") as folder:
        environment = os.environ | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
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
                stderr=subprocess.STDOUT, text=True,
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
    sys.exit(main())
