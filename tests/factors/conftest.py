"""Factors may be complex, so here ``dtype`` covers those types too."""

from pathlib import Path

import pytest

# Complex references are slow, so the two types share out the rarer layouts, and make fewer copies.
LEFT_OUT = {
    "complex64": {"hold": {"copy", "backwards"}, "hold_anywhere": {"copy", "transposed-upper", "padded", "backwards"}},
    "complex128": {"hold": {"copy"}, "hold_anywhere": {"copy-upper-padded", "F", "transposed", "strided"}},
}


def _is_left_out(item):
    chosen = item.callspec.params if hasattr(item, "callspec") else {}
    holders = LEFT_OUT.get(chosen.get("any_dtype"), {})
    return any(chosen.get(name) in holders[name] for name in holders) and Path(__file__).parent in item.path.parents


def pytest_ignore_collect(collection_path, config):
    return True if collection_path.name == "test_complex.py" and config.getoption("cuda") else None


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not _is_left_out(item)]


@pytest.fixture
def dtype(any_dtype):
    return any_dtype
