"""Describe the machine and the software that the figures come from."""

import os
import platform
import shlex
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import cholup

PACKAGES = [
    "numpy",
    "scipy",
    "hyhound",
    "choldate",
    "jlc-choldate",
    "jax",
    "tensorflow-probability",
    "tfp-nightly",
    "torch",
    "pandas",
    "polars",
    "polars-ols",
    "statsmodels",
]


def output(*command: str) -> list[str]:
    try:
        run = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "LC_ALL": "C"}, check=True)
    except (OSError, subprocess.CalledProcessError):
        return []
    return run.stdout.splitlines()


def caches() -> str:
    found = []
    for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        with suppress(OSError):
            level, kind, size = ((folder / name).read_text().strip() for name in ("level", "type", "size"))
            if kind != "Instruction":
                found.append(f"L{level} {size}")
    return ", ".join(found) or "unknown"


def describe() -> dict[str, str]:
    cpus = [line.partition(":")[2].strip() for line in output("lscpu") if line.startswith("Model name")]
    compiler = output(*shlex.split(os.environ.get("CC", "cc")), "--version")
    config, versions = cholup.show_config(mode="dicts"), [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return {
        "CPU": f"{cpus[0] if cpus else platform.processor()}, {os.cpu_count()} logical cores",
        "Caches": caches(),
        "System": f"{platform.system()} {platform.machine()}",
        "Compiler": compiler[0] if compiler else "none",
        "cholup": f"{config['version']}, {config['isa']}",
        "Software": ", ".join(versions),
    }
