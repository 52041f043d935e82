"""Limits on the thread count that OpenMP does not know of: the cgroup's CPU quota, and being a forked child."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .kernels import Common

UNLIMITED = 2**31 - 1
_governed: set[Common] = set()


def _forked_with_openmp(process: Path = Path("/proc/self")) -> bool:
    """Whether this process is a fork that holds libgomp before any kernel has loaded it, so perhaps from its parent."""
    try:
        flags = int((process / "stat").read_bytes().rpartition(b")")[2].split()[6])
        return bool(flags & 0x40) and b"libgomp" in (process / "maps").read_bytes()  # Linux's PF_FORKNOEXEC
    except OSError:
        return False


_forked = _forked_with_openmp()


def _cgroup_folders(membership: Path, mount: Path) -> Iterator[Path]:
    """This process's CPU cgroup and its ancestors, any of which can hold a quota."""
    for line in membership.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):  # version 2 names no controllers
            group = Path(path.lstrip("/"))
            for name in {
                controllers,
                ",".join(sorted(controllers.split(","))),
            }:  # cpuacct,cpu is mounted as cpu,cpuacct
                yield from (mount / name / folder for folder in (group, *group.parents))


def _quota_in(folder: Path) -> float | None:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
        except (OSError, ValueError):  # no such file, or the quota is "max"
            continue
        if quota > 0 and period > 0:
            return quota / period
    return None


def cgroup_quota(membership: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")) -> int | None:
    """The whole cores that the tightest quota allows, at least one; None if there is no quota."""
    try:
        quotas = [quota for folder in _cgroup_folders(membership, mount) if (quota := _quota_in(folder))]
    except (OSError, ValueError):
        return None
    return max(1, int(min(quotas))) if quotas else None


def govern(kernels: Common) -> None:
    """Keep a kernel module within the limits, now and after any fork."""
    _governed.add(kernels)
    by_default = UNLIMITED if os.environ.get("OMP_NUM_THREADS") else cgroup_quota() or os.cpu_count() or 1
    kernels.limit_threads(by_default, 1 if _forked else UNLIMITED)


def _after_fork() -> None:
    # libgomp's threads do not survive a fork, and a child that waits for them hangs.
    global _forked
    _forked = True
    for kernels in _governed:
        kernels.limit_threads(1, 1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
