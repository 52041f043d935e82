"""What was pickled with a released cholup still opens. The files are never written again."""

import functools
import importlib
import pickle

import pytest
from support.checks import assert_status
from support.paths import FIXTURES
from support.processes import run_python

import cholup


def test_every_public_function_class_and_method():
    """The file maps each one's public path to the object."""
    found = pickle.loads((FIXTURES / "functions_format_1.pickle").read_bytes())
    assert len(found) > 50
    for path, value in found.items():
        module, _, name = path.partition(":")
        assert value == functools.reduce(getattr, name.split("."), importlib.import_module(module)), path


def test_they_open_before_cholup_is_imported(tmp_path):
    code = f"""
        import pathlib, pickle
        found = pickle.loads(pathlib.Path({str(FIXTURES / "functions_format_1.pickle")!r}).read_bytes())
        print(found["cholup:update"]([[3]], [4]).item())
    """
    assert run_python(code, tmp_path) == "5.0"


def test_an_error():
    error = pickle.loads((FIXTURES / "error_format_1.pickle").read_bytes())
    assert type(error) is cholup.FactorError
    assert "NOT_POSITIVE_DEFINITE at item 1" in str(error)
    assert_status(error.status, [0, 1])
    assert error.result.tolist() == [[[4]], [[5]]]


@pytest.mark.parametrize("module", ["cholup", "cholup.rules", "cholup.dask", "cholup.nengo"])
def test_new_pickles_name_public_paths(module):
    names = vars(importlib.import_module(module))
    assert {names[name].__module__ for name in names["__all__"] if callable(names[name])} == {module}
