"""Imports Nengo, and keeps its settings from leaking between tests."""

import warnings

import pytest

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "numpy.core is deprecated", DeprecationWarning)  # Nengo 4.1 still uses it
    import nengo


@pytest.fixture(autouse=True)
def nengo_settings(monkeypatch):
    """No progress bars, and no decoder cache in the user's home."""
    monkeypatch.setitem(nengo.rc["decoder_cache"], "enabled", "False")
    monkeypatch.setitem(nengo.rc["progress"], "progress_bar", "none")


@pytest.fixture
def precision(dtype, monkeypatch):
    """Makes Nengo build in each dtype."""
    monkeypatch.setitem(nengo.rc["precision"], "bits", str(8 * dtype.itemsize))
    return dtype
