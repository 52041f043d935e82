"""How many threads a call may use: OpenMP's settings, threadpoolctl, the affinity mask and the cgroup's quota."""

import os

import pytest
from support.processes import run_python
from support.threads import needs_openmp
from threadpoolctl import threadpool_limits

import cholup
from cholup._cpu.threads import cgroup_quota

PRINT_THREADS = "import cholup; print(cholup.show_config(mode='dicts')['threads'])"


@needs_openmp
@pytest.mark.parametrize("count", ["1", "3"])
def test_follows_omp_num_threads(tmp_path, count):
    assert run_python(PRINT_THREADS, tmp_path, OMP_NUM_THREADS=count) == count


@needs_openmp
def test_follows_threadpoolctl(cpu_backend):
    before = cholup.show_config(mode="dicts")["threads"]
    for count in [1, os.cpu_count() + 1]:
        with threadpool_limits(count, user_api="openmp"):
            assert cholup.show_config(mode="dicts")["threads"] == count
    assert cholup.show_config(mode="dicts")["threads"] == before


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity masks")
@pytest.mark.parametrize("first", ["pass", "import cholup"], ids=["before-import", "after-import"])
def test_default_keeps_to_the_affinity(tmp_path, first):
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run_python(f"{first}; {pin}; {PRINT_THREADS}", tmp_path) == "1"


@needs_openmp
@pytest.mark.parametrize(("environment", "expected"), [({}, "1"), ({"OMP_NUM_THREADS": "3"}, "3")])
def test_quota_limits_the_default_but_not_a_request(tmp_path, environment, expected):
    quota = "from cholup._cpu import loader, threads; threads.cgroup_quota = lambda: 1; loader.choose_variant()"
    assert run_python(f"{quota}; {PRINT_THREADS}", tmp_path, **environment) == expected


def version_1(quota):
    return {"cpu,cpuacct/job/cpu.cfs_quota_us": f"{quota}\n", "cpu,cpuacct/job/cpu.cfs_period_us": "100000\n"}


CGROUPS = {
    "container": ("0::/\n", {"cpu.max": "400000 100000\n"}, 4),
    "unlimited": ("0::/\n", {"cpu.max": "max 100000\n"}, None),
    "rounds-down": ("0::/\n", {"cpu.max": "250000 100000\n"}, 2),
    "at-least-one": ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
    "ancestor-is-tighter": ("0::/a/b\n", {"a/cpu.max": "2000 1000", "a/b/cpu.max": "8000 1000"}, 2),
    "own-is-tighter": ("0::/a/b\n", {"a/cpu.max": "8000 1000", "a/b/cpu.max": "3000 1000"}, 3),
    "sibling-does-not-count": ("0::/a\n", {"b/cpu.max": "2000 1000"}, None),
    "host-path-in-a-container": ("0::/docker/a:b\n", {"cpu.max": "2000 1000"}, 2),
    "version-1": ("5:cpuset:/other\n4:cpu,cpuacct:/job\n0::/\n", version_1(300000), 3),
    "version-1-in-another-order": ("4:cpuacct,cpu:/job\n", version_1(300000), 3),
    "version-1-unlimited": ("4:cpu,cpuacct:/job\n", version_1(-1), None),
    "garbled-quota": ("0::/\n", {"cpu.max": "what"}, None),
    "zero-period": ("0::/\n", {"cpu.max": "1000 0"}, None),
    "garbled-membership": ("what\n", {}, None),
    "no-cgroups": (None, {}, None),
}


@pytest.mark.parametrize("name", CGROUPS)
def test_cgroup_quota(tmp_path, name):
    membership, files, expected = CGROUPS[name]
    if membership is not None:
        (tmp_path / "cgroup").write_text(membership)
    for path, text in files.items():
        file = tmp_path / "mount" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    assert cgroup_quota(tmp_path / "cgroup", tmp_path / "mount") == expected
